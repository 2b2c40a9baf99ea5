"""Builds test sets from any audio. Matching never imports this."""
