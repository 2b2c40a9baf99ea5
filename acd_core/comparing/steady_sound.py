"""Close comparison: finds steady sound that only one file has, such as hiss, hum or a whistle."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acd_core.comparing.bandwidth import MeanSpectrum
from acd_core.comparing.cells import BAND_TOPS_HZ, FAINTEST_POWER, Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import Observations, on_side

# These values were set by hand, and the fitted limits depend on them. A larger floor or share hides fainter sounds,
# and a smaller one lets a codec's noise stand out.
# It takes this many frames, or about a second, to call a sound steady.
_MIN_FRAMES = 20
# Codecs leave out a band that has under this share of the power in all bands.
_DROPPED_BAND_SHARE = 3e-5
# A tone is measured against the residual in this many columns around it.
_N_NEIGHBOURS = 11
# A tone with under this share of the music's power is not heard. At the top of the band the ear needs more.
_TONE_SHARE = 1e-6
_HIGH_TONE_SHARE = 1e-5
# A tone is also masked by this share of the music in its own column.
_SAME_COLUMN_SHARE = 2e-3


class SteadySoundDetector:
    """Finds noise by the level of each band in quiet frames, and tones as peaks in the mean spectrum."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # For each side and wide band, the most by which its quiet frames have been louder than the other side's.
        self._raised_db = np.zeros((2, len(BAND_TOPS_HZ)))

    def feed(self, cells: Cells) -> None:
        power = cells.band_power[:, cells.is_counted]
        n_frames = power.shape[1]
        if n_frames < _MIN_FRAMES:
            return
        # A fifth of the frames are under this level.
        quiet = np.sort(power, axis=1)[:, n_frames // 5]
        floor = 3 * cells.faintest_power + _DROPPED_BAND_SHARE * quiet.min(axis=0).sum()
        self._raised_db = np.maximum(self._raised_db, to_db(quiet / (quiet[::-1] + floor)))

    def report(self, found: Observations, spectrum: MeanSpectrum, top_hz: float) -> None:
        """Add a tone or noise, unless there is a difference already. Codecs keep each column's level up to `top_hz`."""
        if spectrum.n_frames < _MIN_FRAMES:
            return
        self._report_tone(found, spectrum, top_hz)
        is_judged = np.array(BAND_TOPS_HZ) <= top_hz
        # Opus filters the lowest band.
        is_judged[0] = False
        raised_db = self._raised_db[:, is_judged].max(axis=1, initial=0)
        if self._limits.exceeded("hiss_db", raised_db).any() and not found.differences:
            found.differences.append(on_side("more noise", int(raised_db.argmax())))

    def _report_tone(self, found: Observations, spectrum: MeanSpectrum, top_hz: float) -> None:
        hz = spectrum.hz[spectrum.hz < BAND_TOPS_HZ[-1]]
        ours, theirs, residual = spectrum.power[:, : len(hz)]
        is_high = hz >= top_hz
        around = np.median(sliding_window_view(np.pad(residual, _N_NEIGHBOURS // 2, "reflect"), _N_NEIGHBOURS), axis=1)
        floor = FAINTEST_POWER + np.where(is_high, _HIGH_TONE_SHARE, _TONE_SHARE) * ours.sum()
        # A codec's noise also peaks at a loud note, but it adds nothing to the power of either side.
        added = np.minimum(np.abs(ours - theirs), residual)
        tones_db = to_db(added / (around + floor + _SAME_COLUMN_SHARE * np.minimum(ours, theirs)))
        # In the high columns, codecs drop the music's own overtones, so those columns have a limit of their own.
        for measure, is_judged in (("tone_db", ~is_high), ("high_tone_db", is_high)):
            if self._limits.exceeded(measure, tones_db[is_judged]).any() and not found.differences:
                column = np.flatnonzero(is_judged)[tones_db[is_judged].argmax()]
                place = f"{hz[column] / 1000:.1f} kHz" if hz[column] > 1000 else f"{round(hz[column], -1):.0f} Hz"
                found.differences.append(f"{'more' if ours[column] > theirs[column] else 'less'} sound near {place}")
