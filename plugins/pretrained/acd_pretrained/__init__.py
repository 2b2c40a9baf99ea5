"""What the CLAP baseline and the spoofing countermeasure share. It registers nothing itself."""

# The last layers of a speech encoder keep the words, and little of the sound.
FROZEN_DEPTH = 0.5
