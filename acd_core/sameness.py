"""Tells a re-encode from an edit. People delete files on this answer, so doubt means an edit.

A codec adds noise that averages out. An edit leaves a mark that does not: on the level of a band (EQ), on the level
over time (a fade, compression), on some moments (a bleep), or as ripples in the fine spectrum (reverb, echo).
"""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass

import numpy as np

from acd_core.audio import Floats
from acd_core.engine import Alignment
from acd_core.profile import FRAME_S, N_BANDS, N_LOW_BANDS, TREBLE_KNOTS_HZ, Profile, to_db

# What a resampler leaves untouched, as a share of the lower sample rate.
PASSBAND = 0.44
# A part of a file has no fine spectrum of its own to check, so the engine must vouch for its detail.
MIN_PART_FIDELITY = 0.9
MAX_SIDE_DB = 1.5


@dataclass(frozen=True)
class Marks:
    """The largest differences between two aligned recordings once their overall levels agree, in decibels."""

    low_band_db: float
    treble_band_db: float
    level_db: float
    moment_db: float


LIMITS = Marks(low_band_db=0.6, treble_band_db=1.2, level_db=1.0, moment_db=3.0)


def sounds_the_same(query: Profile, reference: Profile, alignment: Alignment, *, whole_file: bool) -> bool:
    if alignment.tempo != 1 or alignment.semitones != 0:
        return False
    if whole_file:
        if ripple_db(query, reference) > ripple_limit_db(reference) or side_db(query, reference) > MAX_SIDE_DB:
            return False
    elif alignment.fidelity < MIN_PART_FIDELITY:
        return False
    found = marks(query, reference, alignment)
    return all(mark <= limit for mark, limit in zip(astuple(found), astuple(LIMITS), strict=True))


def ripple_limit_db(reference: Profile) -> float:
    return 0.15 + 0.8 / math.sqrt(len(reference.audible_times_s) * FRAME_S)


def ripple_db(query: Profile, reference: Profile) -> float:
    """Return how far the fine spectra differ, as a root mean square over the bins that are not faint."""
    ours, theirs = query.spectrum_power, reference.spectrum_power
    difference_db = to_db(ours) - to_db(theirs)
    loudness = ours / ours.mean() + theirs / theirs.mean()
    weights = loudness / (loudness + 0.3)
    difference_db -= np.average(difference_db, weights=weights)
    return float(np.sqrt(np.average(difference_db**2, weights=weights)))


def side_db(query: Profile, reference: Profile) -> float:
    """Return the change in stereo width. A mono copy has none to compare."""
    if min(query.n_channels, reference.n_channels) == 1 or query.n_channels != reference.n_channels:
        return 0.0
    return abs(10 * math.log10((query.side_share + 0.02) / (reference.side_share + 0.02)))


def marks(query: Profile, reference: Profile, alignment: Alignment) -> Marks:
    ours, theirs = _aligned(query, reference, alignment)
    limit_hz = PASSBAND * min(query.sample_rate_hz, reference.sample_rate_hz)
    n_bands = N_LOW_BANDS + sum(top_hz <= limit_hz for top_hz in TREBLE_KNOTS_HZ[2:])
    ours, theirs = ours[:, :n_bands], theirs[:, :n_bands]
    # Levelled by the middle bands, which no codec or resampler touches.
    ours = ours * (theirs[:, 1:N_LOW_BANDS].sum() / ours[:, 1:N_LOW_BANDS].sum())
    average = theirs.sum(axis=1).mean()

    def apart_db(one: Floats, other: Floats, floor: Floats | float) -> Floats:
        return np.abs(to_db(one + floor) - to_db(other + floor), dtype=np.float32)

    band_floors = np.where(np.arange(N_BANDS) < N_LOW_BANDS, 1e-3, 1e-4)[:n_bands].astype(np.float32) * average
    bands_db = apart_db(ours.mean(axis=0), theirs.mean(axis=0), band_floors)
    levels = [_smooth(power[:, :N_LOW_BANDS].sum(axis=1, keepdims=True), 9) for power in (ours, theirs)]
    level_db = apart_db(levels[0], levels[1], 0.1 * _smooth(levels[1], 9) + 3e-3 * average)
    # The floor hides what is masked by louder sound close by, where interpolation and codecs both err.
    moments = [_smooth(power, 3) for power in (ours, theirs)]
    nearby = _smooth(np.minimum(*moments), 5)
    moments_db = apart_db(
        moments[0], moments[1], 0.2 * nearby + 5e-3 * nearby.sum(axis=1, keepdims=True) + 3e-4 * average
    )
    return Marks(
        low_band_db=float(bands_db[:N_LOW_BANDS].max()),
        treble_band_db=float(bands_db[N_LOW_BANDS:].max(initial=0)),
        level_db=float(level_db.max()),
        moment_db=float(moments_db.max()),
    )


def _aligned(query: Profile, reference: Profile, alignment: Alignment) -> tuple[Floats, Floats]:
    """Return both envelopes at the same moments of the alignment, equally blurred by interpolation."""
    # Where the sound is cut off in only one of the two, the frames that straddle the cut differ.
    margin_s = 0.25
    before_s = max(alignment.query_start_s, alignment.reference_start_s)
    after_s = max(query.duration_s - alignment.query_end_s, reference.duration_s - alignment.reference_end_s)
    length_s = alignment.query_end_s - alignment.query_start_s
    start_s, end_s = (
        min(margin_s, length_s / 3) * (before_s > 0.2),
        length_s - min(margin_s, length_s / 3) * (after_s > 0.2),
    )
    starts = np.array([alignment.query_start_s, alignment.reference_start_s]) / FRAME_S
    # A phase at which the two fall equally far from their frames.
    first = math.ceil((starts.mean() + start_s / FRAME_S) * 2) / 2 - starts.mean()
    steps = first + np.arange(max(1, int(end_s / FRAME_S - first) + 1))
    return _interpolate(query.band_power, starts[0] + steps), _interpolate(reference.band_power, starts[1] + steps)


def _interpolate(power: Floats, frames: Floats) -> Floats:
    before = np.clip(frames.astype(int), 0, len(power) - 2)
    share = np.clip(frames - before, 0, 1).astype(np.float32)[:, None]
    between: Floats = power[before] * (1 - share) + power[before + 1] * share
    return between


def _smooth(power: Floats, n_frames: int) -> Floats:
    kernel = np.hanning(n_frames + 2)[1:-1].astype(np.float32)
    padded = np.pad(power, ((n_frames // 2, n_frames // 2), (0, 0)))
    smooth: Floats = np.lib.stride_tricks.sliding_window_view(padded, n_frames, axis=0) @ (kernel / kernel.sum())
    return smooth
