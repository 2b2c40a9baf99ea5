"""Code that the CLAP baseline and the spoofing countermeasure share. This package registers no hooks itself."""

# A frozen encoder is cut to this share of its layers by default, because the last layers of a speech encoder keep the
# words and little of the sound. The value was set by hand.
FROZEN_DEPTH = 0.5
