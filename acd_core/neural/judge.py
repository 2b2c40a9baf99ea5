"""The two networks that judge a candidate against the stored sketch: the restorer and the scorer.

They come with acd and are not kept in a library. A sketch does not depend on the library's model, so every library
gains when they improve, however old it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
import onnxruntime

from acd_core.audio import Floats
from acd_core.neural.model import open_session
from acd_core.neural.sketch import window

# The restorer halves the time axis three times, so its input must be a multiple of this many frames.
RESTORED_FRAMES = 8


@cache
def _session(name: str) -> onnxruntime.InferenceSession:
    return open_session(resources.files(__package__).joinpath(f"{name}.onnx").read_bytes())


def to_whole_strides(power: Floats) -> Floats:
    """Pad the spectrogram with silence to a length that the restorer accepts."""
    return window(power, 0, -(-len(power) // RESTORED_FRAMES) * RESTORED_FRAMES)


def restore(power: Floats) -> Floats:
    """Map a query's power, shaped (n_frames, N_BINS), to two planes shaped (2, n_frames, N_BINS).

    The first plane holds the weights to search sketches with, and the second the signs that the sketch of the query's
    original should have.
    """
    planes: Floats = _session("restorer").run(None, {"power": to_whole_strides(power)[None]})[0][0, :, : len(power)]
    return planes


def score(cells: Floats, measures: Sequence[float]) -> float:
    """Return the log odds that a run is a copy, from its `Track.cells` and its `evidence.measure`."""
    inputs = {"cells": cells[None], "measures": np.array([measures], np.float32)}
    return float(_session("scorer").run(None, inputs)[0][0])
