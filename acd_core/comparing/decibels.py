"""Converts between power and decibels, for both the rough judgement and the close comparison."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# Decibels are taken from the natural logarithm, which numpy computes several times as fast as `log10` on most CPUs.
_DB_PER_LOG_UNIT = 10 / math.log(10)


def to_db(power: NDArray[np.floating] | np.floating) -> Floats:
    """Return powers, or ratios of powers, in decibels. Zero becomes -200 dB."""
    level_db: Floats = (_DB_PER_LOG_UNIT * np.log(power + 1e-20)).astype(np.float32, copy=False)
    return level_db


def to_power(level_db: NDArray[np.floating]) -> Floats:
    """Undo `to_db`."""
    power: Floats = np.exp(level_db.astype(np.float32) * np.float32(1 / _DB_PER_LOG_UNIT))
    return power


def decibels_in_words(change_db: float) -> str:
    """Return the size of a change as text, with a decimal only if it is small: "1.4 dB" or "3 dB"."""
    size_db = abs(change_db)
    return f"{size_db:.1f} dB" if size_db < 2 else f"{size_db:.0f} dB"
