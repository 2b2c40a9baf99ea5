"""Close comparison: finds moments at which the two files' levels differ in a wide band or in the side channel.

Unlike a comparison of waveforms, this reaches the treble, where some codecs keep only the level.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import BAND_TOPS_HZ, INNER, SIDE_CHANNEL, Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.frames import local_max, local_min, moving_mean, runs
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import Moment
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.records import clock

# The treble runs from 4 kHz to where the lowpass filters of codecs begin.
_TREBLE_BANDS = slice(BAND_TOPS_HZ.index(5600), BAND_TOPS_HZ.index(15_600) + 1)
# A slice is empty for mono audio, where an index would fail.
_SIDE_CHANNEL_IF_ANY = slice(SIDE_CHANNEL, SIDE_CHANNEL + 1)

# The remaining values were set by hand, and the fitted limits depend on them. A larger masking share hides fainter
# changes, and a smaller one lets a codec's errors stand out.
# A band that usually has this many times the other side's power is left to bandwidth.py, and is no burst.
_USUALLY_LOUDER_RATIO = 10
# A burst is masked by this share of the power in all bands.
_BURST_MASKING_SHARE = 3e-3
# A faint sound is masked by these shares of the neighbouring bands and of all bands, and must stand out by this much.
_FAINT_NEIGHBOUR_SHARE = 1e-3
_FAINT_MASKING_SHARE = 1e-6
_FAINT_SOUND_DB = 15
# A change of the treble or the width must last this long, since codecs move both from frame to frame.
_LASTING_FRAMES = 8
# The side channel, and a treble band, are masked by these shares of the power in all bands.
_SIDE_CHANNEL_MASKING_SHARE = 5e-4
_TREBLE_MASKING_SHARE = 3e-5
# Unrelated side channels leave a residual of 1 times their summed power, and opposite ones, as after a swap, 2 times.
_SWAPPED_RATIO = 1.4
# A band is missing from a piece if the other side has this many times its power.
_MISSING_RATIO = 100


class BandLevelDetector:
    """Finds bursts of sound that only one side has, and passing losses of treble or of stereo width."""

    def __init__(self, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._limits = limits
        self._lossy_sides = [side for side in SIDES if not audios[side].lossless]
        # The time at which each side first lacks a faint sound that the other has.
        self._lacks_at_s: list[float | None] = [None, None]
        # The first whole piece in which the lossless side lacked a band, by that band's top edge in hertz.
        self._missing_bands: dict[int, Moment] = {}

    def find_bursts(self, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
        """Return the new moments at which only one side has a sound, and flag their frames."""
        clear_db, faint_db = _excess_db(cells)
        moments = []
        for side in SIDES:
            for start, stop in runs(self._limits.exceeded("burst_db", clear_db[side, INNER])):
                frames = slice(start + MARGIN_FRAMES - 1, stop + MARGIN_FRAMES + 1)
                if not is_changed[frames].any():
                    is_changed[frames] = True
                    # These token energies make the moment read "added" or "missing", unless it joins a measured one.
                    energies = np.array([side == QUERY, side == REFERENCE, True]) * cells.faintest_power
                    moments.append(Moment(cells.time_s(frames.start), cells.time_s(frames.stop), energies))
            lacking = np.flatnonzero(faint_db[1 - side, INNER] > _FAINT_SOUND_DB)
            if len(lacking) and self._lacks_at_s[side] is None:
                self._lacks_at_s[side] = cells.time_s(lacking[0] + MARGIN_FRAMES)
        return moments

    def find_losses(self, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
        """Return changes to the treble or the stereo image that hide in a codec's noise, but that no codec makes."""
        is_judged = (cells.is_clear & ~is_changed)[:, None]
        power = _side_channel_and_treble_power(cells)
        side_residual = cells.residual[_SIDE_CHANNEL_IF_ANY, :, cells.waveform_columns].sum(axis=(0, 2))
        opposition = side_residual / power[:, :, 0].sum(axis=0)
        is_swapped = moving_mean(opposition[:, None] * is_judged, _LASTING_FRAMES)[:, 0] > _SWAPPED_RATIO
        flags = {"channels swapped": is_swapped}
        if len(self._lossy_sides) == 1:
            flags |= self._flag_lossless_losses(cells, power, is_judged)
        moments = []
        for phrase, is_flagged in flags.items():
            for start, stop in runs(is_flagged):
                start_s, end_s = cells.time_s(start + _LASTING_FRAMES / 2), cells.time_s(stop + _LASTING_FRAMES / 2)
                moments.append(Moment.named(start_s, end_s, phrase))
        return moments

    def report(self, found: Observations, shared_hz: float) -> None:
        """Add a band that was missing for a while, and any faint sound that a side lacks.

        Both files reach up to `shared_hz`, so a band under that frequency cannot have been missing throughout.
        """
        missing = [moment for top_hz, moment in self._missing_bands.items() if top_hz <= shared_hz]
        if missing and not found.differences:
            found.differences.append(str(missing[0]))
        for side, time_s in enumerate(self._lacks_at_s):
            if time_s is not None:
                found.shortfalls[side].append(f"a faint sound at {clock(max(time_s, 0), 1)} is missing")

    def _flag_lossless_losses(
        self, cells: Cells, power: Floats, is_judged: NDArray[np.bool_]
    ) -> dict[str, NDArray[np.bool_]]:
        """Flag where the lossless side is narrower or duller. A codec loses width and treble, but adds little."""
        (lossy,) = self._lossy_sides
        lossless = 1 - lossy
        surplus_db = moving_mean(to_db(power[lossy] / power[lossless]) * is_judged, _LASTING_FRAMES)
        side_surplus_db, treble_surplus_db = surplus_db[:, 0], surplus_db[:, 1:]

        # A band that is missing from the whole piece may be missing from the whole file, so `report` judges it.
        sums = cells.band_power[:, cells.is_counted, _TREBLE_BANDS].sum(axis=1)
        is_missing = sums[lossy] > _MISSING_RATIO * sums[lossless]
        is_audible = treble_surplus_db.max(axis=0, initial=0) > self._limits.values["treble_surplus_db"]
        start_s, end_s = cells.time_s(MARGIN_FRAMES), cells.time_s(len(is_judged) - MARGIN_FRAMES)
        for top_hz in np.array(BAND_TOPS_HZ)[_TREBLE_BANDS][is_missing & is_audible].tolist():
            self._missing_bands.setdefault(top_hz, Moment.named(start_s, end_s, on_side("duller", lossless)))
        # The band under a missing one holds the cutoff, so it is left out too.
        treble_surplus_db[:, is_missing | np.append(is_missing[1:], False)] = 0

        return {
            on_side("narrower", lossless): self._limits.exceeded("side_surplus_db", side_surplus_db),
            on_side("duller", lossless): self._limits.exceeded("treble_surplus_db", treble_surplus_db.max(axis=1)),
        }


def _excess_db(cells: Cells) -> tuple[Floats, Floats]:
    """Return by how much each side exceeds the other in any band, shaped (2 sides, n_frames).

    The first result counts only clearly audible sound, and the second also counts faint sound.
    """
    power = cells.band_power * cells.is_inside[:, None]
    other = local_max(power[::-1], axis=1)
    total = other.sum(axis=2, keepdims=True)
    # This is the median of every fourth frame.
    usual = np.sort(cells.band_power[:, ::4], axis=1)[:, power.shape[1] // 8] + cells.faintest_power
    power = power * (usual < _USUALLY_LOUDER_RATIO * usual[::-1])[:, None]
    clear = power / (other + _BURST_MASKING_SHARE * total + 10 * cells.faintest_power)
    faint_masking = other + _FAINT_NEIGHBOUR_SHARE * local_max(other, axis=2) + _FAINT_MASKING_SHARE * total
    faint = power / (faint_masking + cells.faintest_power / 10)
    # The lowest band is skipped, because Opus filters it. An excess must last three frames, since a codec's errors are
    # over within one or two.
    clear_db = to_db(local_min(clear[:, :, 1 : _TREBLE_BANDS.stop], axis=1).max(axis=2))
    faint_db = to_db(local_min(faint[:, :, 1:], axis=1).max(axis=2))
    return clear_db, faint_db


def _side_channel_and_treble_power(cells: Cells) -> Floats:
    """Return the power of the side channel under the treble, and then of each treble band, plus what masks them.

    The shape is (2 sides, n_frames, 1 + n_treble_bands).
    """
    side_power = cells.power[:, _SIDE_CHANNEL_IF_ANY, :, cells.waveform_columns].sum(axis=(1, 3))[..., None]
    power = np.concatenate([side_power, cells.band_power[:, :, _TREBLE_BANDS]], axis=2)
    total = local_max(cells.band_power.min(axis=0).sum(axis=1, keepdims=True), axis=0)
    masking_shares = np.append(_SIDE_CHANNEL_MASKING_SHARE, np.full(power.shape[2] - 1, _TREBLE_MASKING_SHARE))
    power += total * masking_shares + 10 * cells.faintest_power
    return power
