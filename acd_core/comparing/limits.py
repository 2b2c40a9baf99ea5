"""Close comparison: how far each measure may go in a plain re-encode.

The values are in limits.json, which recipes/close_limits.py fits and writes.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio

# Sounds shorter than this have limits of their own, since a codec's errors do not average out in them. Set by hand.
_BRIEF_S = 10.0
# FFmpeg's encoders for these codecs make larger occasional errors than the rest. They have limits of their own, because
# limits wide enough for them would hide real changes beside any other codec.
UNEVEN_CODECS = ("aac", "wma")


@cache
def _fitted_limits() -> dict[str, dict[str, dict[str, float]]]:
    """Return the limits by length class, codec family and measure. An uneven codec lists only its wider limits."""
    text = resources.files(__package__).joinpath("limits.json").read_text()
    return dict(json.loads(text))


def length_class(length_s: float) -> str:
    """Return the first key into limits.json."""
    return "brief" if length_s < _BRIEF_S else "long"


def codec_family(codec: str) -> str:
    """Return the second key into limits.json, for a codec as FFmpeg names it."""
    return next((family for family in UNEVEN_CODECS if codec.startswith(family)), "common")


class Limits:
    """The limits for one comparison. For each measure, the widest limit of the two files' codecs holds."""

    def __init__(self, length_s: float, audios: Sequence[Audio] = ()) -> None:
        by_family = _fitted_limits()[length_class(length_s)]
        families = [codec_family(audio.codec) for audio in audios]
        if audios and all(audio.lossless for audio in audios):
            # Either file may once have been AAC. The wider limits hide no edit here, because noise between lossless
            # files is only excused once a codec's frames have been found in one of them.
            families = ["aac"]
        self.values = dict(by_family["common"])
        for family in families:
            for measure, limit in by_family[family].items():
                self.values[measure] = max(self.values[measure], limit)
        # The highest value that each measure has reached. The limits are fitted to these peaks.
        self.peaks: dict[str, float] = {}

    def exceeded(self, measure: str, values: NDArray[np.floating] | np.floating | float) -> NDArray[np.bool_]:
        """Flag the values that are over the measure's limit, and record the highest in `peaks`."""
        self.peaks[measure] = float(np.max(values, initial=self.peaks.get(measure, -math.inf)))
        return np.greater(values, self.values[measure])
