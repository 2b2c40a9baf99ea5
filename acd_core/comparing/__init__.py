"""Says how a copy differs from its reference: roughly from stored profiles, and closely from both files' audio."""
