"""Finds moments at which the levels in wide bands part. This reaches the treble, where codecs keep only the level."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import BAND_TOPS_HZ, INNER, Cells, beside, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import Moment, averaged, runs
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.comparing.profile import to_db
from acd_core.records import clock

# A change of the treble or the width must last this long, since codecs move both from frame to frame.
_STRETCH_FRAMES = 8
_TREBLE_BANDS = slice(BAND_TOPS_HZ.index(5600), BAND_TOPS_HZ.index(15_600) + 1)


class Stretches:
    def __init__(self, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._limits, self._lossy = limits, [side for side in SIDES if not audios[side].lossless]
        # When each side first lacks a faint sound that the other has.
        self._lacks_at_s: list[float | None] = [None, None]
        # By their top edges, the bands that a lossless side has lacked for a whole piece, and where it first did.
        self._missing: dict[int, Moment] = {}

    def find_bursts(self, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
        """Find sound that only one side has."""
        # Rumble is left to the waveforms, because Opus filters it.
        power = cells.band_power * cells.is_inside[:, None]
        around = widened(power[::-1], axis=1)
        # A band that one side lacks all through the piece is a matter of bandwidth.
        usual = np.sort(cells.band_power[:, ::4], axis=1)[:, power.shape[1] // 8] + cells.faintest_power
        power = power * (usual < 10 * usual[::-1])[:, None]
        total = around.sum(axis=2, keepdims=True)
        clear = (power / (around + 3e-3 * total + 10 * cells.faintest_power))[:, :, 1 : BAND_TOPS_HZ.index(15_600) + 1]
        faint = (power / (around + 1e-3 * widened(around, axis=2) + 1e-6 * total + cells.faintest_power / 10))[:, :, 1:]
        # A codec's slips are over within a frame or two.
        clear_db, faint_db = (to_db(np.minimum(x, np.minimum(*beside(x, axis=1))).max(axis=2)) for x in (clear, faint))
        moments = []
        for side in SIDES:
            for start, stop in runs(self._limits.exceeded("burst_db", clear_db[side, INNER])):
                frames = slice(start + MARGIN_FRAMES - 1, stop + MARGIN_FRAMES + 1)
                if not changed[frames].any():
                    changed[frames], energies = (
                        True,
                        np.array([side == QUERY, side == REFERENCE, 1]) * cells.faintest_power,
                    )
                    moments.append(Moment(cells.time_s(frames.start), cells.time_s(frames.stop), energies))
            lacking = np.flatnonzero(faint_db[1 - side, INNER] > 15)
            if len(lacking) and self._lacks_at_s[side] is None:
                self._lacks_at_s[side] = cells.time_s(lacking[0] + MARGIN_FRAMES)
        return moments

    def find_losses(self, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
        """Find changes to the treble or the stereo image that hide in a codec's noise, but that no codec makes."""
        is_judged, low = np.greater(cells.is_clear, changed)[:, None], cells.waveform_columns
        # The side channel under the treble, and then the treble's bands.
        side_power = cells.power[:, 1:2, :, low].sum(axis=(1, 3))[..., None]
        power = np.concatenate([side_power, cells.band_power[:, :, _TREBLE_BANDS]], axis=2)
        total = widened(cells.band_power.min(axis=0).sum(axis=1, keepdims=True), axis=0)
        power += total * np.append(5e-4, np.full(power.shape[2] - 1, 3e-5)) + 10 * cells.faintest_power
        # Side channels that are merely unrelated leave a residual of their sum. It takes opposite ones to leave more.
        opposition = cells.residual[1:2, :, low].sum(axis=(0, 2)) / power[:, :, 0].sum(axis=0)
        flags = {"channels swapped": averaged(opposition[:, None] * is_judged, _STRETCH_FRAMES)[:, 0] > 1.4}
        if len(self._lossy) == 1:
            # A codec loses some of the width and of the treble, but adds little to either.
            lossy, lossless = self._lossy[0], 1 - self._lossy[0]
            surplus_db = averaged(to_db(power[lossy] / power[lossless]) * is_judged, _STRETCH_FRAMES)
            # A band that is missing all through the piece is a matter of bandwidth, and the cut lies in the one below.
            sums = cells.band_power[:, cells.is_counted, _TREBLE_BANDS].sum(axis=1)
            is_missing = sums[lossy] > 100 * sums[lossless]
            is_heard = surplus_db[:, 1:].max(axis=0, initial=0) > self._limits.values["treble_surplus_db"]
            start_s, end_s = (cells.time_s(frame) for frame in (MARGIN_FRAMES, len(changed) - MARGIN_FRAMES))
            for top_hz in np.array(BAND_TOPS_HZ)[_TREBLE_BANDS][is_missing & is_heard].tolist():
                self._missing.setdefault(top_hz, Moment.named(start_s, end_s, on_side("duller", lossless)))
            surplus_db[:, 1:] *= ~(is_missing | np.append(is_missing[1:], False))
            flags[on_side("narrower", lossless)] = self._limits.exceeded("side_surplus_db", surplus_db[:, 0])
            flags[on_side("duller", lossless)] = self._limits.exceeded("treble_surplus_db", surplus_db[:, 1:].max(1))
        moments = []
        for phrase, is_flagged in flags.items():
            for start, stop in runs(is_flagged):
                start_s, end_s = cells.time_s(start + _STRETCH_FRAMES / 2), cells.time_s(stop + _STRETCH_FRAMES / 2)
                moments.append(Moment.named(start_s, end_s, phrase))
        return moments

    def report(self, found: Observations, shared_hz: float) -> None:
        """`shared_hz` is how far up both files go. A band under that was not missing from the whole file."""
        if not found.differences:
            found.differences += [str(moment) for top_hz, moment in self._missing.items() if top_hz <= shared_hz][:1]
        for side, time_s in enumerate(self._lacks_at_s):
            if time_s is not None:
                found.shortfalls[side].append(f"a faint sound at {clock(max(time_s, 0), 1)} is missing")
