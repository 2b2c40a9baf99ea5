"""Close comparison: finds a filter that was applied to the whole of a file, such as EQ or a change of stereo width."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles
from acd_core.comparing.cells import (
    BINS_PER_COLUMN,
    INNER,
    MID_CHANNEL,
    SIDE_CHANNEL,
    WAVEFORM_TOP_HZ,
    Cells,
    column_power,
)
from acd_core.comparing.decibels import decibels_in_words
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import QUERY, REFERENCE, Observations

_REGION_TOPS_HZ = {"bass": 300, "midrange": 3000, "treble": np.inf}
# Codecs merge the channels above this frequency, so the width is only measured under it.
_WIDTH_TOP_HZ = 2400
# Codecs filter out rumble, which shifts the phase under this frequency.
_PHASE_FROM_HZ = 90

# The remaining values were set by hand, and the fitted limits depend on them.
# For speed, at most this many frames of a piece are used. A steady gain needs no more.
_MAX_FRAMES = 12
# A band's weight is 1 over the uncertainty of its gain in decibels, plus this much. Its phase is only judged if that
# weight is over this, since a noisy band has a random phase.
_MIN_UNCERTAINTY_DB = 0.1
_MIN_PHASE_WEIGHT = 2
# The bounds of a gain are widened by this many times the error that chance may give.
_CHANCE_ALLOWANCE = 3


class EqDetector:
    """Measures the steady gain from the reference to the query at each frequency, in the mid and the side channel."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Four sums over frames, each shaped (n_channels, n_columns): the query's power, the reference's power, their
        # cross-spectrum, and the square of the query's power.
        self._sums: NDArray[np.complex128] | None = None
        self._hz = np.empty(0)
        self._n_frames = 0
        # How far apart the gains of any two bands surely are. This is set by `report`.
        self.tilt_db = 0.0

    def feed(self, cells: Cells, is_changed: NDArray[np.bool_]) -> None:
        frames = np.flatnonzero((cells.is_inside & ~is_changed)[INNER]) + INNER.start
        if not len(frames):
            # A strong filter makes every frame count as changed.
            frames = np.flatnonzero(cells.is_inside)
        spectra = cells.spectra[:, :2, frames[:: 1 + len(frames) // _MAX_FRAMES]]
        if not spectra.size:
            return
        _, n_channels, n_frames, _ = spectra.shape
        cross_by_bin = (spectra[QUERY] * spectra[REFERENCE].conj()).sum(axis=1)
        cross = cross_by_bin.reshape(n_channels, -1, BINS_PER_COLUMN).sum(axis=2)
        power = column_power(spectra).astype(float)
        sums = np.stack([*power.sum(axis=2), cross, np.square(power[QUERY]).sum(axis=1)])
        # The sums are kept at the files' own levels, because the gain between the sides is refined with each piece.
        ours, theirs = cells.mixed.scales
        sums /= np.array([ours**2, theirs**2, ours * theirs, ours**4])[:, None, None]
        self._sums = sums if self._sums is None else self._sums + sums
        self._hz = cells.hz
        self._n_frames += n_frames

    def report(self, found: Observations, top_hz: float, level_change_db: float) -> None:
        """Add any change of tone, phase or width under `top_hz`, above which codecs and resamplers roll off.

        `level_change_db` is how far the gain has moved over time.
        """
        hz = self._hz[self._hz < top_hz]
        if self._sums is None or not len(hz):
            return
        # The bands are thirds of an octave, or single columns where those are wider.
        _, first_columns = np.unique(np.floor(3 * np.log2(hz)), return_index=True)
        band_hz = hz[first_columns]
        band_sums = np.add.reduceat(self._sums[:, :, : len(hz)].sum(axis=1), first_columns, axis=1)
        least_db, most_db = _gain_bounds_db(band_sums, self._n_frames)
        weights = 1 / (most_db - least_db + _MIN_UNCERTAINTY_DB)
        self.tilt_db = float(least_db.max() - most_db.min())
        # A level that moves while the music changes also gives each band a different mean gain, though by far less.
        if self._limits.exceeded("eq_db", self.tilt_db) and self.tilt_db > level_change_db / 2:
            found.differences += _describe_eq(band_hz, least_db, most_db, weights)
        else:
            _, _, cross, _ = band_sums
            is_judged = (weights > _MIN_PHASE_WEIGHT) & (band_hz > _PHASE_FROM_HZ) & (band_hz < WAVEFORM_TOP_HZ)
            if self._limits.exceeded("phase_radians", np.abs(np.angle(cross))[is_judged]).any():
                found.differences.append("phase shifted")
        if self._sums.shape[1] > 1:
            self._report_width(found, self._sums[:, :, self._hz < min(top_hz, _WIDTH_TOP_HZ)].sum(axis=2))

    def _report_width(self, found: Observations, channel_sums: NDArray[np.complex128]) -> None:
        least_db, most_db = _gain_bounds_db(channel_sums, self._n_frames)
        wider_db = least_db[SIDE_CHANNEL] - most_db[MID_CHANNEL]
        narrower_db = least_db[MID_CHANNEL] - most_db[SIDE_CHANNEL]
        change_db = max(wider_db, narrower_db)
        if self._limits.exceeded("width_db", change_db):
            found.differences.append(f"stereo {decibels_in_words(change_db)} {'wider' if wider_db > 0 else 'narrower'}")


def _describe_eq(band_hz: Doubles, least_db: Doubles, most_db: Doubles, weights: Doubles) -> list[str]:
    """Return a phrase for each region whose gain has moved at least half as far from the median gain as any has."""
    median_db = float(np.quantile((least_db + most_db) / 2, 0.5, weights=weights, method="inverted_cdf"))
    changes_db = np.minimum(np.maximum(least_db, median_db), most_db) - median_db
    regions = np.searchsorted(list(_REGION_TOPS_HZ.values()), band_hz)
    phrases = []
    for number, region in enumerate(_REGION_TOPS_HZ):
        change_db = max(changes_db[regions == number], key=abs, default=0)
        if abs(change_db) >= np.abs(changes_db).max() / 2:
            phrases.append(f"{decibels_in_words(change_db)} {'more' if change_db > 0 else 'less'} {region}")
    return phrases


def _gain_bounds_db(sums: NDArray[np.complex128], n_frames: int) -> tuple[Doubles, Doubles]:
    """Return the least and the greatest gain that fit the four sums.

    The noise between two files may be in either, and the two cases give the H1 and H2 estimates of a transfer function.
    """
    ours, theirs, cross, squares = np.abs(sums) + 1e-30
    # In a band far under the loudest, a few frames hold little but what an attack has spilled there.
    floor = max(1e-7, 1e-3 / n_frames**2) * (ours + theirs).max() + 1e-20
    least_db = 20 * np.log10(cross / (theirs + floor))
    most_db = 20 * np.log10((ours + floor) / cross)
    # Where a few cells hold all the power, as in one drum hit, the noise may by chance be in step with the sound.
    chance_db = _CHANCE_ALLOWANCE * np.sqrt(np.maximum(most_db - least_db, 0) * np.minimum(squares / ours**2, 1))
    return least_db - chance_db, most_db + chance_db
