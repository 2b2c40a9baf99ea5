"""How far each measure of a close comparison may go in a plain re-encode. recipes/close_limits.py fits them."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acd_core.audio import Audio

# Sounds shorter than this have limits of their own, since a codec's errors do not average out in them.
BRIEF_S = 10.0
# FFmpeg's encoders for these are less even than the rest. Their wider limits would hide changes beside other codecs.
UNEVEN_CODECS = ("aac", "wma")


@cache
def _fitted() -> dict[str, dict[str, dict[str, float]]]:
    """Return the limits by length, and then by family of codecs. An uneven family lists only those that are wider."""
    text = resources.files(__package__).joinpath("limits.json").read_text()
    return dict(json.loads(text))


def length_class(length_s: float) -> str:
    return "brief" if length_s < BRIEF_S else "long"


def codec_family(codec: str) -> str:
    return next(filter(codec.startswith, UNEVEN_CODECS), "common")


class Limits:
    """Checks one comparison's measures, and notes the highest value of each, which is what the limits are fitted to."""

    def __init__(self, length_s: float, audios: Sequence[Audio] = ()) -> None:
        by_family = _fitted()[length_class(length_s)]
        self.values = dict(by_family["common"])
        families = [codec_family(audio.codec) for audio in audios]
        if audios and all(audio.lossless for audio in audios):
            # Either may once have been AAC. Nothing slips through, since only a proven codec excuses their noise.
            families = ["aac"]
        for family in families:
            for measure, limit in by_family[family].items():
                self.values[measure] = max(self.values[measure], limit)
        self.peaks: dict[str, float] = {}

    def exceeded(self, measure: str, values: ArrayLike) -> NDArray[np.bool_]:
        self.peaks[measure] = float(np.max(values, initial=self.peaks.get(measure, -math.inf)))
        return np.greater(values, self.values[measure])
