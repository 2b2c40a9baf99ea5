"""The two networks that judge a candidate against the stored sketch: the restorer and the scorer.

They come with acd and are not kept in a library. A sketch does not depend on the library's model, so every library
gains when they improve, however old it is. The same holds for the examiner (examiner.py), which reads the audio.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.model import shipped_session
from acd_core.neural.sketch import window

# The restorer halves the time axis three times, so its input must be a multiple of this many frames.
RESTORED_FRAMES = 8


def to_whole_strides(power: Floats) -> Floats:
    """Pad the spectrogram with silence to a length that the restorer accepts."""
    return window(power, 0, -(-len(power) // RESTORED_FRAMES) * RESTORED_FRAMES)


def restore(power: Floats) -> Floats:
    """Map a query's power, shaped (n_frames, N_BINS), to two planes shaped (2, n_frames, N_BINS).

    The first plane holds the weights to search sketches with, and the second the signs that the sketch of the query's
    original should have.
    """
    inputs = {"power": to_whole_strides(power)[None]}
    planes: Floats = shipped_session("neural/restorer.onnx").run(None, inputs)[0][0, :, : len(power)]
    return planes


def score(cells: Floats, measures: Sequence[float]) -> float:
    """Return the log odds that a run is a copy, from its `Track.cells` and its `evidence.measure`."""
    inputs = {"cells": cells[None], "measures": np.array([measures], np.float32)}
    return float(shipped_session("neural/scorer.onnx").run(None, inputs)[0][0])
