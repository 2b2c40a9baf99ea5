"""Rough judgement: tells a re-encode from an edit by comparing two profiles.

A codec adds noise that comes and goes with the music, and that hides in the valleys of its spectrum. An edit does
neither. It changes a band steadily (EQ), the level over time (a fade, compression) or a few moments (a bleep), or it
ripples the peaks of the fine spectrum (reverb, echo). A doubtful pair counts as an edit.

Where both files are at hand, the close comparison overrules this judgement. In this module `ours` is always the
query's value, and `theirs` is the reference's.
"""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.decibels import to_db
from acd_core.comparing.profile import FRAME_S, N_BANDS, N_LOW_BANDS, SMEAR_S, Profile
from acd_core.comparing.treble import BAND_CORNERS_HZ
from acd_core.engine import Alignment

# A resampler leaves frequencies untouched up to about this share of the lower sample rate.
_PASSBAND_SHARE = 0.44
# The range from 60 to 1,300 Hz, in the envelope and in the fine spectrum. Higher up, codecs merge the stereo channels.
_TRUSTED_BANDS = slice(1, 8)
_TRUSTED_BINS = slice(15, 490)
# Merging two unrelated channels doubles the power of the mono mix, and they have a side share of 0.5. A share much
# over that takes channels in opposite phase, so it excuses no further gain.
_MAX_MERGED_SIDE_SHARE = 0.6

# The thresholds below were set by hand. Each allows for something that codecs do, so a smaller allowance calls
# re-encodes edits, and a larger one lets faint edits pass.

# On a pure tone, codecs go up to this many times beyond their usual limits.
_PURE_TONE_ALLOWANCE = 2
# A sound shorter than this has too few frames to show how unsteady a codec left each band.
_BRIEF_S = 3.0
# Tilt is only measured under this length. In a longer sound a codec's noise averages out, and looks like EQ.
_MAX_TILT_DURATION_S = 10.0
# The fine spectrum is cut at these bins to measure its tilt.
_FINE_EDGE_BINS = (0, 16, 40, 70, 110, 160, 220, 300, 400, 520, 660, 820, 1000, 1120, 1240)
# Bins with less than this share of the strongest bin's power are left out of the tilt.
_FAINTEST_BIN_SHARE = 1e-6
# A change in a band of the fine spectrum is excused by this many times its roughness.
_ROUGHNESS_ALLOWANCE = 1.5
# In a brief sound, roughness excuses at most this much change in the treble.
_MAX_ROUGH_TREBLE_DB = 2.0

# A band's mean change is excused by this many standard deviations of that change.
_SPREAD_ALLOWANCE = 2.5
# Codecs drop or roughen a low band, or a treble band, that has less than this share of its frame's power.
_FAINT_LOW_SHARE = 1e-3
_FAINT_TREBLE_SHARE = 5e-6
# A sound is all treble if the low bands together have less than this share of its power.
_EMPTY_LOW_SHARE = 1e-6
# A change in treble that faint still counts if its standard deviation is under this.
_VERY_STEADY_DB = 0.4

# An echo is looked for up to this many frames (1.15 s) after its cause.
_ECHO_FRAMES = 9
# Ridge regression keeps a short or steady sound, in which all lags fit alike, from showing an echo.
_ECHO_RIDGE = 3
# Echo is only measured at offsets under this, because interpolating between frames looks like an echo itself.
_MAX_ECHO_OFFSET_S = 0.003

# Ripple in the trusted bins weighs this many times as much as ripple elsewhere.
_TRUSTED_BIN_WEIGHT = 100
# Chance leaves this much ripple in one second of sound, and less with the square root of the length.
_CHANCE_RIPPLE_DB = 0.4
# This is added to both side shares, so that a change between two nearly mono files does not count.
_SIDE_SHARE_FLOOR = 0.02


@dataclass(frozen=True)
class ProfileDifferences:
    """The largest differences between two aligned recordings, once their overall levels have been made equal."""

    # The steady change in any low band, in any treble band but the top one, and in the top band. The top band lies
    # around 10 kHz, where codecs begin to cut off.
    low_band_db: float
    treble_band_db: float
    top_band_db: float
    # The change in level at any time.
    level_db: float
    # The brief change in any low band, and in any treble band.
    low_moment_db: float
    treble_moment_db: float
    # The power of an echo that is too late to ripple the spectrum, as a share of the sound's power.
    echo_share: float
    # The ripple on the peaks of the fine spectrum, and how far its bands have moved apart.
    ripple_db: float
    tilt_db: float
    # The change in stereo width.
    width_db: float

    def are_within(self, limits: ProfileDifferences) -> bool:
        return all(value <= limit for value, limit in zip(astuple(self), astuple(limits), strict=True))


class _FineBand(NamedTuple):
    """The change in one band of the fine spectrum. EQ changes a band smoothly, and a codec roughly."""

    change_db: float
    roughness_db: float


def sounds_the_same(query: Profile, reference: Profile, alignment: Alignment, *, whole_file: bool) -> bool:
    """Say whether a codec alone accounts for the differences along an alignment at the original speed and pitch."""
    differences = measure_differences(query, reference, alignment, whole_file=whole_file)
    duration_s = alignment.query_end_s - alignment.query_start_s
    return differences.are_within(codec_limits(duration_s, differences.level_db))


def have_like_envelopes(query: Profile, reference: Profile, alignment: Alignment) -> bool:
    """Say whether the levels of the low bands are close enough for a codec at its worst, which is on a pure tone."""
    found = measure_differences(query, reference, alignment, whole_file=False)
    limits = codec_limits(alignment.query_duration_s, found.level_db)
    shares = found.level_db / limits.level_db, found.low_moment_db / limits.low_moment_db
    return max(shares) < _PURE_TONE_ALLOWANCE


def codec_limits(duration_s: float, level_db: float) -> ProfileDifferences:
    """Return the differences that codecs at 96 kbps stay within, given the pair's length and its change in level.

    The numbers were set by hand. tests/comparing/test_kinds.py holds re-encodes that must pass, and edits that must
    not. A longer recording shows a steady change more exactly, but its worst moment is worse.
    """
    # The first rises from 0 to 1 at about a minute. The second falls from 1 to 0 at the end of a brief sound.
    length = min(max(math.log1p(duration_s) / math.log(60), 0), 1)
    shortness = max(0, 1 - duration_s / _BRIEF_S) ** 2
    return ProfileDifferences(
        low_band_db=0.5 - 0.2 * length,
        # A codec that is coarse enough to shift the treble also makes the level waver.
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


def measure_differences(
    query: Profile, reference: Profile, alignment: Alignment, *, whole_file: bool
) -> ProfileDifferences:
    """Compare two profiles along an alignment.

    The fine spectrum and the stereo width describe a whole recording, so they are only compared if `whole_file` is set.
    """
    passband_hz = _PASSBAND_SHARE * min(query.sample_rate_hz, reference.sample_rate_hz)
    n_bands = N_LOW_BANDS + sum(top_hz <= passband_hz for top_hz in BAND_CORNERS_HZ[2:])
    is_brief = whole_file and max(query.duration_s, reference.duration_s) < _BRIEF_S
    envelopes = _aligned_envelopes(query, reference, alignment, to_edges=is_brief)
    ours, theirs = (_normalised(power[:, :n_bands]) for power in envelopes)

    merging_db = _merging_db(query, reference) if whole_file else np.zeros(N_BANDS, np.float32)
    bands_db = _steady_changes_db(ours, theirs, merging_db[:n_bands])
    moments_db = _brief_changes_db(ours, theirs)
    fine_bands = _fine_bands(query, reference) if whole_file and query.duration_s < _MAX_TILT_DURATION_S else []
    if is_brief and fine_bands:
        # The tilt judges the low bands instead, and the top of the fine spectrum shows how rough the treble is.
        bands_db[:N_LOW_BANDS] = 0
        bands_db[N_LOW_BANDS:] -= min(2 * max(band.roughness_db for band in fine_bands[-3:]), _MAX_ROUGH_TREBLE_DB)
    start_together = abs(alignment.query_start_s - alignment.reference_start_s) < _MAX_ECHO_OFFSET_S
    # Under a sound that is all treble, the low bands and the fine spectrum hold only the codec's noise.
    has_low_sound = max(power[:, :N_LOW_BANDS].sum() / power.sum() for power in (ours, theirs)) > _EMPTY_LOW_SHARE
    level_bands = slice(N_LOW_BANDS if has_low_sound else None)
    return ProfileDifferences(
        low_band_db=float(bands_db[:N_LOW_BANDS].max()),
        treble_band_db=float(bands_db[N_LOW_BANDS : N_BANDS - 1].max(initial=0)),
        top_band_db=float(bands_db[N_BANDS - 1 :].max(initial=0)),
        level_db=_level_change_db(ours[:, level_bands], theirs[:, level_bands]),
        low_moment_db=float(moments_db[:N_LOW_BANDS].max()),
        treble_moment_db=float(moments_db[N_LOW_BANDS:].max(initial=0)),
        echo_share=_echo_share(ours, theirs) if start_together else 0.0,
        ripple_db=_ripple_db(query, reference) if whole_file and has_low_sound else 0.0,
        tilt_db=_tilt_db(fine_bands) if has_low_sound else 0.0,
        width_db=_width_change_db(query, reference) if whole_file else 0.0,
    )


def _normalised(power: Floats) -> Floats:
    """Scale an envelope by the mean power of its trusted bands. The other bands only count where those are empty."""
    mean_power = (power[:, _TRUSTED_BANDS].sum(axis=1) + 1e-3 * power.sum(axis=1)).mean()
    return (power / mean_power).astype(np.float32, copy=False)


def _merging_db(query: Profile, reference: Profile) -> Floats:
    """Return how much each band of the mono mix gains if a codec narrowed the query's treble but kept its power."""
    gain_db = np.zeros(N_BANDS, np.float32)
    if query.n_channels == reference.n_channels:
        ours, theirs = (
            to_db(1 - np.minimum(profile.side_shares[1:], _MAX_MERGED_SIDE_SHARE)) for profile in (query, reference)
        )
        gain_db[N_LOW_BANDS:] = ours - theirs
    return gain_db


def _steady_changes_db(ours: Floats, theirs: Floats, merging_db: Floats) -> Floats:
    """Return each band's mean change in level, less what merged channels and the change's own spread excuse."""
    ours, theirs = _smooth(ours, n_rows=7), _smooth(theirs, n_rows=7)
    louder = np.maximum(ours, theirs)
    # The frames in which a band is quieter than usual count for less.
    weights = (louder / (louder + 0.3 * louder.mean(axis=0) + 1e-20)) ** 2 + 1e-9

    def change_and_spread_db(floor: Floats | float) -> tuple[Floats, Floats]:
        change_db = to_db(ours + floor) - to_db(theirs + floor)
        mean_db = np.average(change_db, axis=0, weights=weights)
        spread_db = np.sqrt(np.average((change_db - mean_db) ** 2, axis=0, weights=weights))
        mean_db -= np.clip(mean_db, np.minimum(merging_db, 0), np.maximum(merging_db, 0))
        return (np.abs(mean_db) - _SPREAD_ALLOWANCE * spread_db).astype(np.float32), spread_db

    is_low = np.arange(ours.shape[1]) < N_LOW_BANDS
    faint_shares = np.where(is_low, _FAINT_LOW_SHARE, _FAINT_TREBLE_SHARE).astype(np.float32)
    clear_db, _ = change_and_spread_db(faint_shares * louder.sum(axis=1, keepdims=True) + 1e-9)
    faint_db, spread_db = change_and_spread_db(0.0)
    return np.where(is_low | (spread_db > _VERY_STEADY_DB), clear_db, np.maximum(clear_db, faint_db))


def _level_change_db(ours: Floats, theirs: Floats) -> float:
    """Return the largest change in the level of these bands together, over about a second."""
    ours, theirs = (_smooth(power.sum(axis=1, keepdims=True), n_rows=9) for power in (ours, theirs))
    # The floor hides changes in a pause beside a loud passage, and in the faintest parts of the recording.
    floor = 0.05 * _smooth(ours + theirs, n_rows=9) + 3e-3 * theirs.mean()
    return float(np.abs(to_db(ours + floor) - to_db(theirs + floor)).max())


def _brief_changes_db(ours: Floats, theirs: Floats) -> Floats:
    """Return each band's largest change over three frames."""
    ours, theirs = _smooth(ours, n_rows=3), _smooth(theirs, n_rows=3)
    # Interpolation and codecs both err where louder sound masks a band. The floor's three terms stand for masking by
    # the same band nearby, by all bands nearby, and by the recording as a whole.
    nearby = _smooth(np.minimum(ours, theirs), n_rows=5)
    floor = 0.2 * nearby + 1e-2 * nearby.sum(axis=1, keepdims=True) + 3e-4 * theirs.sum(axis=1).mean()
    largest_db: Floats = np.abs(to_db(ours + floor) - to_db(theirs + floor)).max(axis=0)
    return largest_db


def _echo_share(ours: Floats, theirs: Floats) -> float:
    """Predict each frame's difference from the frames around it, and return the weight of the past less the future."""
    ours, theirs = ours[:, _TRUSTED_BANDS], theirs[:, _TRUSTED_BANDS]
    n_lags = 2 * _ECHO_FRAMES + 1
    both = (ours + theirs) / 2
    # Dividing by the local power keeps the loud frames from deciding the fit alone.
    scale = both + 0.2 * _smooth(both, n_rows=n_lags) + 1e-3
    padded = np.pad(both, ((_ECHO_FRAMES, _ECHO_FRAMES), (0, 0)))
    around = (np.lib.stride_tricks.sliding_window_view(padded, n_lags, axis=0) / scale[:, :, None]).reshape(-1, n_lags)
    difference = ((ours - theirs) / scale).ravel()
    shares = np.linalg.solve(around.T @ around + _ECHO_RIDGE * np.eye(n_lags), around.T @ difference)
    # The nearest frame on each side is left out, because it takes up any error in the alignment.
    return abs(float(shares[: _ECHO_FRAMES - 1].sum() - shares[_ECHO_FRAMES + 2 :].sum()))


def _ripple_db(query: Profile, reference: Profile) -> float:
    """Return the root mean square difference of the fine spectra's peaks, less what chance leaves in a short file."""
    ours, theirs = (profile.spectrum_power[:, None] / profile.spectrum_power.mean() for profile in (query, reference))
    both = np.sqrt(ours * theirs)
    # This weight is near 1 on a peak, and near 0 in the valleys, where a codec puts its noise.
    peaks = (both / (both + _smooth(both, n_rows=61) + 0.02)) ** 4
    change_db = to_db(ours) - to_db(theirs)
    # A broad change is taken out, because the bands of the envelope already judge it.
    change_db -= _smooth(change_db * peaks, n_rows=81) / (_smooth(peaks, n_rows=81) + 1e-20)
    weights = peaks + 1e-20
    weights[_TRUSTED_BINS] *= _TRUSTED_BIN_WEIGHT
    chance_db = _CHANCE_RIPPLE_DB / math.sqrt(len(reference.audible_times_s) * FRAME_S)
    return math.sqrt(np.average(change_db**2, weights=weights)) - chance_db


def _fine_bands(query: Profile, reference: Profile) -> list[_FineBand]:
    """Measure each band of the fine spectrum that holds enough audible bins."""
    change_db = to_db(query.spectrum_power) - to_db(reference.spectrum_power)
    is_audible = reference.spectrum_power > _FAINTEST_BIN_SHARE * reference.spectrum_power.max()
    bands = []
    for low, high in pairwise(_FINE_EDGE_BINS):
        band_db = change_db[low:high][is_audible[low:high]]
        # Roughness is how far a bin lies from the mean of the two bins that are four places away from it.
        bends_db = band_db[4:-4] - (band_db[:-8] + band_db[8:]) / 2
        if len(bends_db) > 4:
            bands.append(_FineBand(float(np.median(band_db)), float(np.quantile(np.abs(bends_db), 0.75))))
    return bands


def _tilt_db(bands: list[_FineBand]) -> float:
    """Return how far apart the bands have moved, less what their roughness excuses."""
    rises_db = [band.change_db - _ROUGHNESS_ALLOWANCE * band.roughness_db for band in bands]
    falls_db = [-band.change_db - _ROUGHNESS_ALLOWANCE * band.roughness_db for band in bands]
    return max(rises_db, default=0.0) + max(falls_db, default=0.0)


def _width_change_db(query: Profile, reference: Profile) -> float:
    """Return the change in stereo width under the treble. A downmix has no width to compare, and gives 0."""
    if query.n_channels != reference.n_channels:
        return 0.0
    ours, theirs = (profile.side_shares[0] + _SIDE_SHARE_FLOOR for profile in (query, reference))
    return abs(10 * math.log10(ours / theirs))


def _aligned_envelopes(
    query: Profile, reference: Profile, alignment: Alignment, *, to_edges: bool
) -> tuple[Floats, Floats]:
    """Return both envelopes at the same moments of the alignment, equally blurred by interpolation.

    The frames at the ends are left out, unless `to_edges` is set and the two recordings start together.
    """
    if to_edges and alignment.query_start_s == alignment.reference_start_s:
        n_frames = min(len(query.band_power), len(reference.band_power))
        return query.band_power[:n_frames], reference.band_power[:n_frames]
    length_s = alignment.query_end_s - alignment.query_start_s
    # A frame that straddles an end includes what only one file holds: the audio beyond a cut, or a codec's padding.
    margin_s = min(1.25 * SMEAR_S, length_s / 3)
    starts = np.array([alignment.query_start_s, alignment.reference_start_s]) / FRAME_S
    # The first step is chosen so that both recordings are read equally far from their own frames.
    first = math.ceil((starts.mean() + margin_s / FRAME_S) * 2) / 2 - starts.mean()
    steps = first + np.arange(max(1, int((length_s - margin_s) / FRAME_S - first) + 1))
    return _interpolate(query.band_power, starts[0] + steps), _interpolate(reference.band_power, starts[1] + steps)


def _interpolate(power: Floats, frames: Floats) -> Floats:
    """Read an envelope at fractional frame numbers."""
    before = np.clip(frames.astype(int), 0, len(power) - 2)
    share = np.clip(frames - before, 0, 1).astype(np.float32)[:, None]
    between: Floats = power[before] * (1 - share) + power[before + 1] * share
    return between


def _smooth(columns: Floats, *, n_rows: int) -> Floats:
    """Smooth each column with a Hann window over an odd number of rows."""
    kernel = np.hanning(n_rows + 2)[1:-1].astype(np.float32)
    padded = np.pad(columns, ((n_rows // 2, n_rows // 2), (0, 0)))
    smooth: Floats = np.lib.stride_tricks.sliding_window_view(padded, n_rows, axis=0) @ (kernel / kernel.sum())
    return smooth
