"""Small helpers that know nothing about audio: files, processes, text for people, and privacy settings."""
