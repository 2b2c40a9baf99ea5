"""Finds steady sound that only one file has: hiss, hum or a whistle."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acd_core.comparing.bandwidth import Spectrum
from acd_core.comparing.cells import BAND_TOPS_HZ, FAINTEST_POWER, Cells
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import Observations, on_side
from acd_core.comparing.profile import to_db

# It takes this many frames to call a sound steady.
_MIN_FRAMES = 20
# A tone is set against the residual in this many columns around it.
_NEIGHBOURS = 11
# A tone with less than this share of the music's power is not heard. At the top of the band the ear needs more.
_TONE_SHARE, _HIGH_TONE_SHARE = 1e-6, 1e-5


class Additions:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # For each side and band, the most by which its quiet moments have been louder than the other's.
        self._raised_db = np.zeros((2, len(BAND_TOPS_HZ)))

    def feed(self, cells: Cells) -> None:
        if (power := cells.band_power[:, cells.is_counted]).shape[1] >= _MIN_FRAMES:
            quiet = np.sort(power, axis=1)[:, power.shape[1] // 5]
            # Codecs leave out what lies far under the sound in the other bands.
            floor = 3 * cells.faintest_power + 3e-5 * quiet.min(axis=0).sum()
            self._raised_db = np.maximum(self._raised_db, to_db(quiet / (quiet[::-1] + floor)))

    def report(self, found: Observations, spectrum: Spectrum, top_hz: float) -> None:
        """`top_hz` is how far up a codec keeps the level of each column."""
        if spectrum.n_frames < _MIN_FRAMES:
            return
        self._report_tone(found, spectrum, top_hz)
        # Opus filters the lowest band.
        is_judged = (np.array(BAND_TOPS_HZ) <= top_hz) & (np.arange(len(BAND_TOPS_HZ)) > 0)
        raised_db = self._raised_db[:, is_judged].max(axis=1, initial=0)
        if self._limits.exceeded("hiss_db", raised_db).any() and not found.differences:
            found.differences.append(on_side("more noise", int(raised_db.argmax())))

    def _report_tone(self, found: Observations, spectrum: Spectrum, top_hz: float) -> None:
        hz = spectrum.hz[spectrum.hz < BAND_TOPS_HZ[-1]]
        ours, theirs, residual = spectrum.power[:, : len(hz)]
        is_high = hz >= top_hz
        around = np.median(sliding_window_view(np.pad(residual, _NEIGHBOURS // 2, "reflect"), _NEIGHBOURS), axis=1)
        floor = FAINTEST_POWER + np.where(is_high, _HIGH_TONE_SHARE, _TONE_SHARE) * ours.sum()
        # A codec's noise also peaks at a loud note, but it adds nothing to the power of either side.
        own = np.minimum(np.abs(ours - theirs), residual)
        tones_db = to_db(own / (around + floor + 2e-3 * np.minimum(ours, theirs)))
        # Higher up, codecs drop the music's own overtones, so a tone must stand out further.
        for measure, columns in (("tone_db", ~is_high), ("high_tone_db", is_high)):
            if self._limits.exceeded(measure, tones_db[columns]).any() and not found.differences:
                at = np.flatnonzero(columns)[tones_db[columns].argmax()]
                place = f"{hz[at] / 1000:.1f} kHz" if hz[at] > 1000 else f"{round(hz[at], -1):.0f} Hz"
                found.differences.append(f"{'more' if ours[at] > theirs[at] else 'less'} sound near {place}")
