"""Finds what was done to the whole of a file: EQ, a change of level over time, echo or reverb, and clipping."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.comparing.cells import BINS_PER_CELL, FAINTEST_POWER, INNER, WAVEFORM_TOP_HZ, Cells, in_columns
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, Mixed
from acd_core.comparing.observations import SIDES, Observations
from acd_core.profile import to_db
from acd_core.records import clock

_REGION_TOPS_HZ = {"bass": 300, "midrange": 3000, "treble": np.inf}
# Codecs merge the channels above this, so the width is only measured under it.
_WIDTH_TOP_HZ = 2400
# A piece has far more frames than a steady gain needs.
_MAX_GAIN_FRAMES = 12
_LEVEL_FRAMES = 5
_ECHO_SAMPLES, _ECHO_FROM_S, _ECHO_TO_S = 1 << 17, 0.004, 0.7
_LOUDEST_BLOCKS = 24


class Equaliser:
    """Measures the steady gain from the reference to the query at each frequency, in the mid and the side."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Summed over frames: each column's power in each side, the sides' product, and the query's power squared.
        self._sums: NDArray[np.complex128] | None = None
        self._hz = np.empty(0)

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
        self._sums, self._hz = sums if self._sums is None else self._sums + sums, cells.hz

    def report(self, found: Observations, top_hz: float) -> None:
        """Judge what lies under `top_hz`. Above it, codecs and resamplers roll off."""
        if self._sums is None:
            return
        hz = self._hz[self._hz < top_hz]
        # Thirds of an octave, or single columns where those are wider.
        firsts = np.unique(np.floor(3 * np.log2(hz)), return_index=True)[1]
        bands = np.add.reduceat(self._sums[:, :, : len(hz)].sum(axis=1), firsts, axis=1)
        least_db, most_db = _gain_bounds_db(bands)
        weights = 1 / (most_db - least_db + 0.1)
        middles_db = (least_db + most_db) / 2
        usual_db = float(np.quantile(middles_db, 0.5, weights=weights, method="inverted_cdf"))
        if self._limits.exceeded("eq_db", least_db.max() - most_db.min()):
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
            least_db, most_db = _gain_bounds_db(self._sums[:, :, self._hz < min(top_hz, _WIDTH_TOP_HZ)].sum(axis=2))
            wider_db, narrower_db = least_db[1] - most_db[0], least_db[0] - most_db[1]
            if self._limits.exceeded("width_db", change_db := max(wider_db, narrower_db)):
                found.differences.append(f"stereo {_decibels(change_db)} {'wider' if wider_db > 0 else 'narrower'}")


class Levels:
    """Follows the gain over time, which a fade, a compressor or a limiter moves."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # The least and the greatest gain, each with its time.
        self._lowest, self._highest = (np.inf, 0.0), (-np.inf, 0.0)

    def feed(self, cells: Cells, changed: NDArray[np.bool_]) -> None:
        # The first column is left out, because Opus removes rumble.
        power = cells.power[..., 1 : cells.waveform_columns.stop].sum(axis=(1, 3)) * (cells.is_inside & ~changed)
        ours, theirs = (np.convolve(side, np.hanning(_LEVEL_FRAMES + 2)[1:-1], "same")[INNER] for side in power)
        whole = np.convolve(cells.band_power.min(axis=0).sum(axis=1), np.ones(_LEVEL_FRAMES), "same")[INNER]
        frames = np.flatnonzero(np.minimum(ours, theirs) > 1000 * FAINTEST_POWER + 0.02 * whole)
        if len(frames):
            gains_db = to_db(ours[frames] / theirs[frames] * (cells.mixed.scales[1] / cells.mixed.scales[0]) ** 2)
            lowest, highest = (
                (float(gains_db[each]), cells.time_s(frames[each] + INNER.start))
                for each in (gains_db.argmin(), gains_db.argmax())
            )
            self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def report(self, found: Observations) -> None:
        if self._limits.exceeded("level_db", change_db := self._highest[0] - self._lowest[0]) and not found.differences:
            high, low = (clock(max(time_s, 0), 1) for _, time_s in (self._highest, self._lowest))
            found.differences.append(f"level changed over time: {_decibels(change_db)} higher at {high} than at {low}")


class Echoes:
    """An echo in the residual follows the sound that caused it. A codec's noise is as likely to come before."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._n_pieces = 0
        self._has_echo = False

    def feed(self, mixed: Mixed, rate_hz: int) -> None:
        mids = mixed.frames[:, 0].reshape(2, -1)[:, mixed.shared]
        # A shorter sound is mostly one attack, and then a codec's noise follows it too.
        if mids.shape[1] < _ECHO_SAMPLES or mixed.block_power[:, 0].mean() < 1000 * FAINTEST_POWER:
            return
        self._n_pieces += 1
        # Reverb is in every piece, so the second, the eighth and ever fewer of the rest will do beside the first.
        if self._n_pieces not in (1, 4, 16, 64):
            return
        # Averaging in fours keeps the range in which codecs keep the waveform.
        low = mids[:, -_ECHO_SAMPLES:].reshape(2, -1, 4) @ np.ones(4, np.float32)
        ours, theirs = np.fft.rfft(low * np.sqrt(np.hanning(low.shape[1]), dtype=np.float32), norm="ortho")[:, :-1]
        sound, residual = (ours + theirs) / 2, ours - theirs
        power = np.square(np.abs(sound))
        # Dividing by the sound leaves the filter that made the residual. The floor keeps out the faintest bins.
        floor = (0.1 * power + np.square(np.abs(residual))).reshape(-1, 64).mean(axis=1).repeat(
            64
        ) + 1e-5 * power.mean()
        response = np.square(np.fft.irfft(residual * sound.conj() / (power + floor), low.shape[1]))
        first, stop = (min(round(time_s * rate_hz / 4), len(response) // 2) for time_s in (_ECHO_FROM_S, _ECHO_TO_S))
        after, before = response[first:stop], response[-stop:-first]
        self._has_echo |= bool(
            self._limits.exceeded("reverb_db", to_db((after.sum() + 1e-5) / (before.sum() + 1e-5)))
            | self._limits.exceeded("echo_db", to_db((after.max() + 1e-5) / (before.max() + 1e-5)))
        )

    def report(self, found: Observations) -> None:
        found.differences += ["echo or reverb changed"] * self._has_echo


class Clipping:
    """A side is clipped if the other goes on rising where it has reached its peak."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.is_clipped = [False, False]

    def feed(self, mixed: Mixed, is_folded: bool) -> None:
        blocks = mixed.frames[:, :2].reshape(2, min(2, mixed.frames.shape[1]), mixed.block_power.shape[2], -1)
        loudness = mixed.block_power[:, :2].sum(axis=(0, 1))[
            : mixed.shared.stop * BLOCKS_PER_FRAME // mixed.frames.shape[-1]
        ]
        loudest = blocks[:, : 1 if is_folded else 2, np.argsort(loudness)[-_LOUDEST_BLOCKS:]]
        mid, side_channel = loudest[:, 0], loudest[:, 1:].sum(axis=1)
        samples: Floats = np.stack([mid + side_channel, mid - side_channel], axis=1).reshape(2, -1)
        for side in SIDES if samples.size else ():
            own, excess = np.abs(samples[side]), (samples[1 - side] - samples[side]) * np.sign(samples[side])
            under_peak = own < 0.8 * own.max()
            noise = np.sqrt(np.sum(np.square(excess[under_peak])) / (under_peak.sum() + 1)) + 2e-3 * own.max() + 1e-9
            # A codec ripples the flat tops. Where they are still exact, less of an excess is enough.
            for measure, share, min_count in (("clipping", 0.98, 6), ("exact_clipping", 0.9999, 12)):
                if (at_peak := own > share * own.max()).sum() >= min_count:
                    self.is_clipped[side] |= bool(self._limits.exceeded(measure, excess[at_peak].mean() / noise))


def _gain_bounds_db(sums: NDArray[np.complex128]) -> tuple[Doubles, Doubles]:
    """Return the least and the greatest gain that fit, since the noise between two files may be in either."""
    ours, theirs, cross, squares = np.abs(sums) + 1e-30
    floor = 1e-7 * (ours + theirs).max() + 1e-20
    least_db, most_db = 20 * np.log10(cross / (theirs + floor)), 20 * np.log10((ours + floor) / cross)
    # Where a few cells hold all the power, as in one drum hit, the noise may by chance be in step with the sound.
    chance_db = 3 * np.sqrt(np.maximum(most_db - least_db, 0) * np.minimum(squares / ours**2, 1))
    return least_db - chance_db, most_db + chance_db


def _decibels(change_db: float) -> str:
    return f"{abs(change_db):.{int(abs(change_db) < 2)}f} dB"
