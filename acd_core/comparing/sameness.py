"""Tells a re-encode from an edit by what a library stores, which is all there is for a stream or for absent audio.

Doubt means an edit. Where both files are at hand, the close comparison has the last word.

A codec adds noise that comes and goes with the music and hides in the valleys of its spectrum. An edit leaves a mark
that does neither: a steady change in a band (EQ), in level over time (a fade, compression), in some moments (a bleep),
or ripples on the peaks of the fine spectrum (reverb, echo).
"""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.profile import FRAME_S, N_BANDS, N_LOW_BANDS, SMEAR_S, Profile, to_db
from acd_core.comparing.treble import KNOTS_HZ
from acd_core.engine import Alignment

# What a resampler leaves untouched, as a share of the lower sample rate.
PASSBAND = 0.44
# The bands from 60 to 1,300 Hz, and the same in the fine spectrum. Higher up, codecs merge the stereo channels.
_TRUSTED_BANDS = slice(1, 8)
_TRUSTED_BINS = slice(15, 490)
_ECHO_FRAMES = 9
_VERY_STEADY_DB = 0.4
# A sound this short has too few frames to show how unsteady a codec left each band, but its fine spectrum shows it.
BRIEF_S = 3.0
# In a longer one a codec's noise averages out, and would pass for EQ of the faint bands.
_FINE_BANDS_S = 10.0
_FINE_EDGE_BINS = (0, 16, 40, 70, 110, 160, 220, 300, 400, 520, 660, 820, 1000, 1120, 1240)


@dataclass(frozen=True)
class Marks:
    """The largest differences between two aligned recordings once their overall levels agree."""

    low_band_db: float
    treble_band_db: float
    # Around 10 kHz, where codecs begin to cut off.
    top_band_db: float
    level_db: float
    low_moment_db: float
    treble_moment_db: float
    # The power of an echo too late to ripple the spectrum, as a share of the sound's.
    echo_share: float
    ripple_db: float
    tilt_db: float
    width_db: float


def limits(duration_s: float, level_db: float) -> Marks:
    """Return what codecs at 96 kbps stay within. The worst moment of a longer recording is worse."""
    length = min(max(math.log1p(duration_s) / math.log(60), 0), 1)
    shortness = max(0, 1 - duration_s / BRIEF_S) ** 2
    return Marks(
        low_band_db=0.5 - 0.2 * length,
        # A codec coarse enough to shift the treble also makes the level waver.
        treble_band_db=min(max(12 * level_db, 0.3), 1.1) + 0.6 * shortness,
        top_band_db=min(max(35 * level_db, 1.0 + shortness), 4.0),
        level_db=0.5 + 0.7 * length,
        low_moment_db=1.0 + 2.8 * length,
        treble_moment_db=8.0,
        echo_share=0.007 + 0.5 / (duration_s + 1) ** 1.5,
        ripple_db=0.18,
        tilt_db=1.0 + 0.8 * length,
        width_db=1.5,
    )


def sounds_the_same(query: Profile, reference: Profile, alignment: Alignment, *, whole_file: bool) -> bool:
    """Judge an alignment at the original speed and pitch."""
    found = marks(query, reference, alignment, whole_file=whole_file)
    return all(
        mark <= limit
        for mark, limit in zip(
            astuple(found),
            astuple(limits(alignment.query_end_s - alignment.query_start_s, found.level_db)),
            strict=True,
        )
    )


def marks(query: Profile, reference: Profile, alignment: Alignment, *, whole_file: bool) -> Marks:
    limit_hz = PASSBAND * min(query.sample_rate_hz, reference.sample_rate_hz)
    n_bands = N_LOW_BANDS + sum(top_hz <= limit_hz for top_hz in KNOTS_HZ[2:])
    short = whole_file and max(query.duration_s, reference.duration_s) < BRIEF_S
    ours, theirs = (power[:, :n_bands] for power in _aligned(query, reference, alignment, to_edges=short))
    ours, theirs = (
        power / (power[:, _TRUSTED_BANDS].sum(axis=1) + 1e-3 * power.sum(axis=1)).mean() for power in (ours, theirs)
    )
    merging_db = _merging_db(query, reference)[:n_bands] * whole_file
    bands_db, moments_db = _steady_db(ours, theirs, merging_db), _moments_db(ours, theirs)
    fine = _fine_bands(query, reference) if whole_file and query.duration_s < _FINE_BANDS_S else []
    if short and fine:
        # The fine spectrum judges the low bands, and its top shows how roughly the treble was coded.
        bands_db[:N_LOW_BANDS] = 0
        bands_db[N_LOW_BANDS:] -= min(2 * max(rough_db for _, rough_db in fine[-3:]), 2.0)
    return Marks(
        low_band_db=float(bands_db[:N_LOW_BANDS].max()),
        treble_band_db=float(bands_db[N_LOW_BANDS : N_BANDS - 1].max(initial=0)),
        top_band_db=float(bands_db[N_BANDS - 1 :].max(initial=0)),
        level_db=_level_db(ours, theirs),
        low_moment_db=float(moments_db[:N_LOW_BANDS].max()),
        treble_moment_db=float(moments_db[N_LOW_BANDS:].max(initial=0)),
        # Between frames, interpolation itself looks like an echo.
        echo_share=_echo_share(ours, theirs)
        if abs(alignment.query_start_s - alignment.reference_start_s) < 0.003
        else 0.0,
        ripple_db=_ripple_db(query, reference) if whole_file else 0.0,
        tilt_db=_tilt_db(fine),
        width_db=_width_db(query, reference) if whole_file else 0.0,
    )


def _merging_db(query: Profile, reference: Profile) -> Floats:
    """Return how much each band of the mono mix gains if the query's narrower treble kept its power, as codecs do."""
    gain_db = np.zeros(N_BANDS, np.float32)
    if query.n_channels == reference.n_channels:
        # Merging unrelated channels doubles the mix. More than that takes channels in opposite phase.
        ours, theirs = (to_db(1 - np.minimum(profile.side_shares[1:], 0.6)) for profile in (query, reference))
        gain_db[N_LOW_BANDS:] = ours - theirs
    return gain_db


def _steady_db(ours: Floats, theirs: Floats, merging_db: Floats) -> Floats:
    """Return each band's change in level, less what merged channels and its unsteadiness let a codec account for."""
    ours, theirs = _smooth(ours, 7), _smooth(theirs, 7)
    louder = np.maximum(ours, theirs)
    weights = (louder / (louder + 0.3 * louder.mean(axis=0) + 1e-20)) ** 2 + 1e-9

    def measure(floor: Floats | float) -> tuple[Floats, Floats]:
        change_db = to_db(ours + floor) - to_db(theirs + floor)
        mean_db = np.average(change_db, axis=0, weights=weights)
        spread_db = np.sqrt(np.average((change_db - mean_db) ** 2, axis=0, weights=weights))
        mean_db -= np.clip(mean_db, np.minimum(merging_db, 0), np.maximum(merging_db, 0))
        return (np.abs(mean_db) - 2.5 * spread_db).astype(np.float32), spread_db

    # Codecs drop or roughen what is this faint, so under it only a very steady change in the treble counts.
    is_low = np.arange(ours.shape[1]) < N_LOW_BANDS
    clear_db, _ = measure(np.where(is_low, 1e-3, 5e-6).astype(np.float32) * louder.sum(axis=1, keepdims=True) + 1e-9)
    faint_db, spread_db = measure(0.0)
    return np.where(is_low | (spread_db > _VERY_STEADY_DB), clear_db, np.maximum(clear_db, faint_db))


def _level_db(ours: Floats, theirs: Floats) -> float:
    ours, theirs = (_smooth(power[:, :N_LOW_BANDS].sum(axis=1, keepdims=True), 9) for power in (ours, theirs))
    floor = 0.05 * _smooth(ours + theirs, 9) + 3e-3 * theirs.mean()
    return float(np.abs(to_db(ours + floor) - to_db(theirs + floor)).max())


def _moments_db(ours: Floats, theirs: Floats) -> Floats:
    """Return each band's largest passing change."""
    ours, theirs = _smooth(ours, 3), _smooth(theirs, 3)
    # The floor hides what louder sound close by masks, where interpolation and codecs both err.
    nearby = _smooth(np.minimum(ours, theirs), 5)
    floor = 0.2 * nearby + 1e-2 * nearby.sum(axis=1, keepdims=True) + 3e-4 * theirs.sum(axis=1).mean()
    largest_db: Floats = np.abs(to_db(ours + floor) - to_db(theirs + floor)).max(axis=0)
    return largest_db


def _echo_share(ours: Floats, theirs: Floats) -> float:
    """Fit the difference from the frames around, and return how much more the past explains than the future."""
    ours, theirs = ours[:, _TRUSTED_BANDS], theirs[:, _TRUSTED_BANDS]
    both = (ours + theirs) / 2
    scale = both + 0.2 * _smooth(both, 2 * _ECHO_FRAMES + 1) + 1e-3
    padded = np.pad(both, ((_ECHO_FRAMES, _ECHO_FRAMES), (0, 0)))
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _ECHO_FRAMES + 1, axis=0) / scale[:, :, None]
    around, difference = around.reshape(-1, around.shape[2]), ((ours - theirs) / scale).ravel()
    # The ridge keeps a short or steady sound, which cannot tell lags apart, from showing an echo.
    shares = np.linalg.solve(around.T @ around + 3 * np.eye(around.shape[1]), around.T @ difference)
    # The next frame to each side is left out: it takes up any error in the alignment.
    return abs(float(shares[: _ECHO_FRAMES - 1].sum() - shares[_ECHO_FRAMES + 2 :].sum()))


def _ripple_db(query: Profile, reference: Profile) -> float:
    """Return the root mean square difference of the fine spectra's peaks, less what chance leaves in a short file."""
    ours, theirs = (profile.spectrum_power[:, None] / profile.spectrum_power.mean() for profile in (query, reference))
    both = np.sqrt(ours * theirs)
    peaks = (both / (both + _smooth(both, 61) + 0.02)) ** 4
    change_db = to_db(ours) - to_db(theirs)
    # A broad change is for the bands to judge.
    change_db -= _smooth(change_db * peaks, 81) / (_smooth(peaks, 81) + 1e-20)
    weights = peaks + 1e-20
    weights[_TRUSTED_BINS] *= 100
    chance_db = 0.4 / math.sqrt(len(reference.audible_times_s) * FRAME_S)
    return math.sqrt(np.average(change_db**2, weights=weights)) - chance_db


def _fine_bands(query: Profile, reference: Profile) -> list[tuple[float, float]]:
    """Return the change in each band of the fine spectrum, and its roughness: EQ is smooth, and a codec is not."""
    change_db = to_db(query.spectrum_power) - to_db(reference.spectrum_power)
    heard = reference.spectrum_power > 1e-6 * reference.spectrum_power.max()
    bands = (change_db[low:high][heard[low:high]] for low, high in pairwise(_FINE_EDGE_BINS))
    bends = ((band, band[4:-4] - (band[:-8] + band[8:]) / 2) for band in bands if len(band) > 12)
    return [(float(np.median(band)), float(np.quantile(np.abs(bend), 0.75))) for band, bend in bends]


def _tilt_db(bands: list[tuple[float, float]]) -> float:
    """Return how far apart the bands have moved, less what their roughness accounts for."""
    rises, falls = ([way * change_db - 1.5 * rough_db for change_db, rough_db in bands] for way in (1, -1))
    return max(rises, default=0.0) + max(falls, default=0.0)


def _width_db(query: Profile, reference: Profile) -> float:
    """Return the change in stereo width. A downmix has none to compare."""
    if query.n_channels != reference.n_channels:
        return 0.0
    return abs(10 * math.log10((query.side_shares[0] + 0.02) / (reference.side_shares[0] + 0.02)))


def _aligned(query: Profile, reference: Profile, alignment: Alignment, *, to_edges: bool) -> tuple[Floats, Floats]:
    """Return both envelopes at the same moments of the alignment, equally blurred by interpolation."""
    if to_edges and alignment.query_start_s == alignment.reference_start_s:
        n_frames = min(len(query.band_power), len(reference.band_power))
        return query.band_power[:n_frames], reference.band_power[:n_frames]
    length_s = alignment.query_end_s - alignment.query_start_s
    # Frames that straddle an end hear what only one file holds: the audio beyond a cut, or a codec's padding.
    margin_s = min(1.25 * SMEAR_S, length_s / 3)
    starts = np.array([alignment.query_start_s, alignment.reference_start_s]) / FRAME_S
    # A phase at which the two fall equally far from their frames.
    first = math.ceil((starts.mean() + margin_s / FRAME_S) * 2) / 2 - starts.mean()
    steps = first + np.arange(max(1, int((length_s - margin_s) / FRAME_S - first) + 1))
    return _interpolate(query.band_power, starts[0] + steps), _interpolate(reference.band_power, starts[1] + steps)


def _interpolate(power: Floats, frames: Floats) -> Floats:
    before = np.clip(frames.astype(int), 0, len(power) - 2)
    share = np.clip(frames - before, 0, 1).astype(np.float32)[:, None]
    between: Floats = power[before] * (1 - share) + power[before + 1] * share
    return between


def _smooth(columns: Floats, n_rows: int) -> Floats:
    kernel = np.hanning(n_rows + 2)[1:-1].astype(np.float32)
    padded = np.pad(columns, ((n_rows // 2, n_rows // 2), (0, 0)))
    smooth: Floats = np.lib.stride_tricks.sliding_window_view(padded, n_rows, axis=0) @ (kernel / kernel.sum())
    return smooth
