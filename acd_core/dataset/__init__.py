"""Builds test sets of references, edited copies and distractors from any audio. Matching never imports this package."""
