"""Trains a model for the default engine. This needs torch, and matching never imports it."""
