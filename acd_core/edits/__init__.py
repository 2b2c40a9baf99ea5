"""Edits of waveforms that keep track of where the original went. Datasets and training both use them."""

from acd_core.edits.drawing import draw_edits, edit, installed_transforms
from acd_core.transform import Stage, Studio, Take, Transform

__all__ = ["Stage", "Studio", "Take", "Transform", "draw_edits", "edit", "installed_transforms"]
