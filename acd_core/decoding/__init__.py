"""Turns files, streams and arrays into blocks of samples."""
