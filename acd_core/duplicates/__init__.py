"""Finds the copies within one collection, sorts them into groups, and decides which may be removed."""
