"""Trains a model for the default engine. This package needs torch, and matching never imports it.

`pipeline` runs the stages in order, and is the place to start reading. Plugins import only `toolkit`.
"""
