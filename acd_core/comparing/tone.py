"""Finds what was done to the whole of a file: EQ, a change of width, or a change of level over time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles
from acd_core.comparing.cells import BINS_PER_CELL, FAINTEST_POWER, INNER, WAVEFORM_TOP_HZ, Cells, in_columns
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import Observations
from acd_core.comparing.profile import to_db
from acd_core.records import clock

_REGION_TOPS_HZ = {"bass": 300, "midrange": 3000, "treble": np.inf}
# Codecs merge the channels above this, so the width is only measured under it.
_WIDTH_TOP_HZ = 2400
# A piece has far more frames than a steady gain needs.
_MAX_GAIN_FRAMES = 12
# The level is averaged over this many frames, since a codec moves it in a single one.
_LEVEL_FRAMES = 5


class Equaliser:
    """Measures the steady gain from the reference to the query at each frequency, in the mid and the side."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Summed over frames: each column's power in each side, the sides' product, and the query's power squared.
        self._sums: NDArray[np.complex128] | None = None
        self._hz, self._n_frames = np.empty(0), 0
        # How far the bands have surely moved apart. It is known after the report.
        self.tilt_db = 0.0

    def feed(self, cells: Cells, changed: NDArray[np.bool_]) -> None:
        frames = np.flatnonzero((cells.is_inside & ~changed)[INNER]) + INNER.start
        if not len(frames):
            # A strong filter makes every frame stand out.
            frames = np.flatnonzero(cells.is_inside)
        spectra = cells.spectra[:, :2, frames[:: 1 + len(frames) // _MAX_GAIN_FRAMES]]
        if not spectra.size:
            return
        cross = (spectra[0] * spectra[1].conj()).sum(axis=1).reshape(spectra.shape[1], -1, BINS_PER_CELL).sum(axis=2)
        ours, theirs = cells.mixed.scales
        power = in_columns(spectra).astype(float)
        sums = np.stack([*power.sum(axis=2), cross, np.square(power[0]).sum(axis=1)])
        sums /= np.array([ours**2, theirs**2, ours * theirs, ours**4])[:, None, None]
        self._n_frames += spectra.shape[2]
        self._sums, self._hz = sums if self._sums is None else self._sums + sums, cells.hz

    def report(self, found: Observations, top_hz: float, level_change_db: float) -> None:
        """Judge what lies under `top_hz`. Above it, codecs and resamplers roll off."""
        if self._sums is None or not len(hz := self._hz[self._hz < top_hz]):
            return
        # Thirds of an octave, or single columns where those are wider.
        firsts = np.unique(np.floor(3 * np.log2(hz)), return_index=True)[1]
        bands = np.add.reduceat(self._sums[:, :, : len(hz)].sum(axis=1), firsts, axis=1)
        least_db, most_db = _gain_bounds_db(bands, self._n_frames)
        weights = 1 / (most_db - least_db + 0.1)
        middles_db = (least_db + most_db) / 2
        usual_db = float(np.quantile(middles_db, 0.5, weights=weights, method="inverted_cdf"))
        # A level that moves while the music changes also gives each band another mean gain, though by far less.
        self.tilt_db = float(least_db.max() - most_db.min())
        if self._limits.exceeded("eq_db", self.tilt_db) and self.tilt_db > level_change_db / 2:
            changes_db = np.minimum(np.maximum(least_db, usual_db), most_db) - usual_db
            regions = np.searchsorted(list(_REGION_TOPS_HZ.values()), hz[firsts])
            for number, region in enumerate(_REGION_TOPS_HZ):
                change_db = max(changes_db[regions == number], key=abs, default=0)
                if abs(change_db) >= np.abs(changes_db).max() / 2:
                    found.differences.append(f"{_decibels(change_db)} {'more' if change_db > 0 else 'less'} {region}")
        elif self._limits.exceeded(
            "phase_radians",
            np.abs(np.angle(bands[2]))[(weights > 2) & (hz[firsts] > 90) & (hz[firsts] < WAVEFORM_TOP_HZ)],
        ).any():
            found.differences.append("phase shifted")
        if self._sums.shape[1] > 1:
            least_db, most_db = _gain_bounds_db(
                self._sums[:, :, self._hz < min(top_hz, _WIDTH_TOP_HZ)].sum(axis=2), self._n_frames
            )
            wider_db, narrower_db = least_db[1] - most_db[0], least_db[0] - most_db[1]
            if self._limits.exceeded("width_db", change_db := max(wider_db, narrower_db)):
                found.differences.append(f"stereo {_decibels(change_db)} {'wider' if wider_db > 0 else 'narrower'}")


class Levels:
    """Follows the gain over time, which a fade, a compressor, a limiter or a tremolo moves."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # The least and the greatest gain, each with its time.
        self._lowest, self._highest = (np.inf, 0.0), (-np.inf, 0.0)
        # For the gains of single frames, weighted by their power: the sum of weights, of gains, and of their squares.
        self._sums = np.zeros(3)

    def feed(self, cells: Cells, changed: NDArray[np.bool_]) -> None:
        # The first column is left out, because Opus removes rumble.
        power = cells.power[..., 1 : cells.waveform_columns.stop].sum(axis=(1, 3)) * (cells.is_clear & ~changed)
        unscaling = (cells.mixed.scales[1] / cells.mixed.scales[0]) ** 2
        frame_gains_db = to_db(power[0, INNER] * unscaling) - to_db(power[1, INNER])
        self._sums += power[:, INNER].min(axis=0) @ np.vander(frame_gains_db.astype(float), 3, increasing=True)
        ours, theirs = (np.convolve(side, np.hanning(_LEVEL_FRAMES + 2)[1:-1], "same")[INNER] for side in power)
        whole = np.convolve(cells.band_power.min(axis=0).sum(axis=1), np.ones(_LEVEL_FRAMES), "same")[INNER]
        frames = np.flatnonzero(np.minimum(ours, theirs) > 1000 * FAINTEST_POWER + 0.02 * whole)
        if len(frames):
            gains_db = to_db(ours[frames] / theirs[frames] * unscaling)
            lowest, highest = (
                (float(gains_db[each]), cells.time_s(frames[each] + INNER.start))
                for each in (gains_db.argmin(), gains_db.argmax())
            )
            self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    @property
    def change_db(self) -> float:
        return self._highest[0] - self._lowest[0]

    def report(self, found: Observations) -> None:
        if self._limits.exceeded("level_db", change_db := self.change_db) and not found.differences:
            high, low = (clock(max(time_s, 0), 1) for _, time_s in (self._highest, self._lowest))
            found.differences.append(f"level changed over time: {_decibels(change_db)} higher at {high} than at {low}")
        mean_db, mean_square = self._sums[1:] / (self._sums[0] + FAINTEST_POWER)
        if self._limits.exceeded("wavering_db", max(mean_square - mean_db**2, 0) ** 0.5) and not found.differences:
            found.differences.append("level wavers")


def _gain_bounds_db(sums: NDArray[np.complex128], n_frames: int) -> tuple[Doubles, Doubles]:
    """Return the least and the greatest gain that fit, since the noise between two files may be in either."""
    ours, theirs, cross, squares = np.abs(sums) + 1e-30
    # In a band far under the loudest, a few frames hold little but what an attack has spilled there.
    floor = max(1e-7, 1e-3 / n_frames**2) * (ours + theirs).max() + 1e-20
    least_db, most_db = 20 * np.log10(cross / (theirs + floor)), 20 * np.log10((ours + floor) / cross)
    # Where a few cells hold all the power, as in one drum hit, the noise may by chance be in step with the sound.
    chance_db = 3 * np.sqrt(np.maximum(most_db - least_db, 0) * np.minimum(squares / ours**2, 1))
    return least_db - chance_db, most_db + chance_db


def _decibels(change_db: float) -> str:
    return f"{abs(change_db):.{int(abs(change_db) < 2)}f} dB"
