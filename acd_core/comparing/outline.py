"""Rough judgement: finds whole, unedited copies from the profiles alone, whatever the engine can hear.

An engine needs detail to know a sound by. It finds little in a tone, a click or a metronome, and nothing in a sound
that lies outside its band. A re-encode of such a sound still has the same length and the same outline.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.decibels import to_db
from acd_core.comparing.judge import laid_over
from acd_core.comparing.profile import FRAME_S, Profile
from acd_core.engine import Alignment

# All the values in this file were set by hand. Looser ones send more pairs on to the slower comparisons.
# A codec's delay and padding change the length of a file by less than this.
MAX_PADDING_S = 0.25
# A band that holds less than this share of the power is too faint to compare.
_FAINT_SHARE = 0.01
# Between an original and a re-encode, a band's share of the power differs by less than this.
_MAX_SHARE_CHANGE_DB = 2.0
# The middle of a band's sound moves by less than the first time plus this share of the length.
_MAX_MOVE_S, _MAX_MOVE_SHARE = 0.02, 0.01
# A sound is steady if its frames at these two quantiles of power are within this ratio.
_QUIET_AND_LOUD_QUANTILES, _STEADY_POWER_RATIO = (0.25, 0.85), 3


class Outline(NamedTuple):
    """How much of a recording's power each band holds, and when."""

    shares_db: Floats
    # The mean time of all the power, and how much later that of each band is. A faint band is drawn towards 0.
    middle_s: float
    lags_s: Floats

    @classmethod
    def of(cls, profile: Profile) -> Outline:
        shares = profile.band_power / profile.band_power.sum()
        times_s = np.arange(len(shares), dtype=np.float32) * np.float32(FRAME_S)
        middle_s = float(times_s @ shares.sum(axis=1))
        totals = shares.sum(axis=0) + np.float32(_FAINT_SHARE)
        return cls(to_db(totals), middle_s, (times_s - np.float32(middle_s)) @ shares / totals)

    def alike(self, others: Sequence[Outline], duration_s: float) -> list[int]:
        """Return the places of those among `others` that a re-encode could have, the most alike first."""
        shares_db, _, lags_s = map(np.array, zip(*others, strict=True))
        distances = np.maximum(
            np.abs(shares_db - self.shares_db).max(axis=1) / _MAX_SHARE_CHANGE_DB,
            np.abs(lags_s - self.lags_s).max(axis=1) / (_MAX_MOVE_S + _MAX_MOVE_SHARE * duration_s),
        )
        return [place for place in np.argsort(distances).tolist() if distances[place] < 1]


def is_steady(profile: Profile) -> bool:
    """Say whether a recording keeps about one level from its first sound to its last."""
    quiet, loud = np.quantile(profile.band_power[profile.sounding_frames].sum(axis=1), _QUIET_AND_LOUD_QUANTILES)
    return bool(loud < _STEADY_POWER_RATIO * quiet)


def end_to_end_alignments(query: Profile, reference: Profile, recording: int, score: float) -> list[Alignment]:
    """Return the ways in which a re-encode could lie over its original: with no delay, or with that of its outline."""
    delay_s = Outline.of(query).middle_s - Outline.of(reference).middle_s
    offsets_s = [0.0, delay_s] if abs(delay_s) < MAX_PADDING_S else [0.0]
    return [laid_over(query, reference, offset_s, recording, score) for offset_s in offsets_s]
