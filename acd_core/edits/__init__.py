"""Cuts clips and edits their waveforms, keeping track of where the original audio went.

Datasets and training both use these edits. Plugins import the names below from this package, and not from its modules.
"""

from acd_core.edits.clips import Cutter, save_flac
from acd_core.edits.drawing import draw_edits, edit, installed_transforms
from acd_core.transform import Stage, Studio, Take, Transform

__all__ = ["Cutter", "Stage", "Studio", "Take", "Transform", "draw_edits", "edit", "installed_transforms", "save_flac"]
