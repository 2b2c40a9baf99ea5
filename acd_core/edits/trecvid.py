"""The seven audio transformations of TRECVID's copy detection task.

The task only names the transformations, so their amounts were set by hand.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from acd_core.edits import colours, overlays
from acd_core.edits.ffmpeg import filtered
from acd_core.transform import Studio, Take

type Step = Callable[[Take, Studio], Take]

# The compander's transfer curve, as points of input and output level in dB.
_CURVE = "-80/-80,-50/-32,-20/-14,0/-8"
# The crossover frequencies of the multiband compander.
_BAND_TOPS_HZ = (200, 800, 2000)
# Audio is brought to this level before companding, so that the curve treats quiet and loud recordings alike.
_COMPANDER_INPUT_RMS = 0.1


def _mp3(take: Take, studio: Studio) -> Take:
    return colours.codec("mp3", take, 32, studio)


def _speech(take: Take, studio: Studio) -> Take:
    return overlays.talk(take, studio.rng.uniform(-3, 6), studio)


def _band_limit(take: Take, studio: Studio) -> Take:
    return colours.band_pass(take, 500, 3000)


def _compand(take: Take, studio: Studio) -> Take:
    return _companded(take, f"compand=attacks=0.005:decays=0.1:points={_CURVE.replace(',', '|')}")


def _multiband(take: Take, studio: Studio) -> Take:
    # Each band has an attack and a decay in seconds, a knee in dB, the curve, and its upper frequency.
    bands = (f"0.005,0.1 6 {_CURVE} {top_hz}" for top_hz in (*_BAND_TOPS_HZ, take.rate_hz // 2 - 1))
    return _companded(take, f"mcompand={' | '.join(bands)}")


def _companded(take: Take, filter_: str) -> Take:
    levelled = take.samples * np.float32(_COMPANDER_INPUT_RMS / (take.rms + 1e-9))
    return take.sounding(filtered(levelled, take.rate_hz, filter_))


def _chain(*steps: Step) -> Step:
    return lambda take, studio: reduce(lambda so_far, step: step(so_far, studio), steps, take)


TREATMENTS = {
    "t1": _chain(),
    "t2": _chain(_mp3),
    "t3": _chain(_mp3, _multiband),
    "t4": _chain(_band_limit, _compand),
    "t5": _chain(_speech),
    "t6": _chain(_speech, _multiband),
    "t7": _chain(_speech, _band_limit, _compand),
}
