"""Says what was done to the channels: swapped, inverted, silenced, rebalanced, dulled or padded."""

from __future__ import annotations

import numpy as np

from acd_core.comparing.cells import BAND_TOPS_HZ, WAVEFORM_TOP_HZ, Cells, in_columns
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.comparing.profile import to_db

_NAMES = ("left", "right")
# A channel with less than this share of its neighbour's power is silent, but for what a codec leaks into it.
_DEAD_SHARE = 0.01
# A mean needs only some of the frames.
_EVERY_FRAMES = 8
# A codec's noise leaves a channel at least this much like itself, as a squared correlation.
_MIN_LIKENESS = 0.8
# Codecs keep only the deepest bass of this channel of surround sound.
_LFE = 3


class Channels:
    def __init__(self, limits: Limits, mixer: Mixer) -> None:
        self._limits, self._mixer = limits, mixer
        # The summed power of each side's left and right channel, in the wide bands.
        self._band_power = np.zeros((2, 2, len(BAND_TOPS_HZ)))
        self._floor = 0.0

    def feed(self, cells: Cells) -> None:
        if self._mixer.n_channels > 1 and not any(cells.is_mono):
            frames = np.flatnonzero(cells.is_counted)[::_EVERY_FRAMES]
            mid, side = cells.spectra[:, 0, frames], cells.spectra[:, 1, frames]
            self._band_power += in_columns(np.stack([mid + side, mid - side], axis=1)).sum(axis=2) @ cells.to_bands
            self._floor += len(frames) * cells.faintest_power

    def report(self, found: Observations, *, has_mono_side: bool) -> None:
        self._report_routing(found)
        if self._mixer.n_channels > 1:
            self._report_balance(found, has_mono_side)
        if self._mixer.n_channels > 2:
            self._report_further(found)

    def report_dullness(self, found: Observations, top_hz: float) -> None:
        """Find treble that a side has lost in only one channel. Call this last: a poorer copy may well have that."""
        is_judged = (np.array(BAND_TOPS_HZ) > WAVEFORM_TOP_HZ) & (np.array(BAND_TOPS_HZ) <= top_hz)
        for side in SIDES:
            own, other = self._band_power[side], self._band_power[1 - side]
            # Codecs leak some of each channel into the other.
            floor = self._floor + 1e-6 * own.sum() + 0.05 * own[::-1]
            losses_db = to_db(other + floor) - to_db(own + floor)
            uneven_db = (losses_db - np.maximum(losses_db[::-1], 0))[:, is_judged].max(axis=1, initial=0)
            is_dull = self._limits.exceeded("dull_channel_db", uneven_db).any()
            if is_dull and not found.differences and not found.shortfalls[side]:
                found.shortfalls[side].append(f"less treble in the {_NAMES[uneven_db.argmax()]} channel")

    def _report_routing(self, found: Observations) -> None:
        routing = self._mixer.routing
        own = routing[: max(routing.shape[1], min(2, len(routing)))]
        if routing.shape[1] > 1 and np.any((own != 0) & ~np.eye(len(own), dtype=bool)):
            found.differences.append("channels swapped")
        if (is_inverted := own.sum(axis=1) < 0).any():
            found.differences.append("polarity inverted" + " in one channel" * (not is_inverted.all()))

    def _report_further(self, found: Observations) -> None:
        """Judge each channel after the first two by itself, because the others would hide it."""
        mixer = self._mixer
        powers = [np.diag(mixer.channel_covariance(side, side)) * mixer.scales[side] ** 2 + 1e-30 for side in SIDES]
        cross = mixer.channel_covariance(QUERY, REFERENCE) * np.prod(mixer.scales)
        # How much of each of the wider side's channels the likest of the other's accounts for.
        likeness = np.max(np.square(cross) / np.outer(*powers), axis=1 - mixer.wide)
        floor = 1e-5 * powers[mixer.wide].max()
        if (counts := list(map(len, powers)))[QUERY] != counts[REFERENCE]:
            if np.any((likeness < _MIN_LIKENESS)[2:] & (powers[mixer.wide][2:] > floor)):
                found.differences.append(f"channels: {counts[QUERY]}, where the reference has {counts[REFERENCE]}")
            return
        for channel, power in list(enumerate(np.transpose(powers)))[2:]:
            is_changed = likeness[channel] < _MIN_LIKENESS or power.max() > 1.6 * power.min()
            if power.max() > floor and power.min() < _DEAD_SHARE * power.max():
                found.differences.append(on_side(f"channel {channel + 1} silent", int(power.argmin())))
                found.flawed[power.argmin()] = True
            elif power.max() > floor and is_changed and (channel != _LFE or len(likeness) < 6):
                found.differences.append(f"channel {channel + 1} changed")

    def _report_balance(self, found: Observations, has_mono_side: bool) -> None:
        covariances = [self._mixer.channel_covariance(side, side)[:2, :2] for side in SIDES]
        powers = np.array([np.resize(np.diag(covariance), 2) for covariance in covariances]) + 1e-12
        shares = powers / powers[:, ::-1]
        for side, channel in np.argwhere((shares < _DEAD_SHARE) & (shares[::-1] > 10 * _DEAD_SHARE)):
            if "channels swapped" not in found.differences:
                found.differences.append(on_side(f"{_NAMES[channel]} channel silent", side))
                found.flawed[side] = True
        # Mixing down moves everything to the middle, so beside a mono file only one sound that is panned counts.
        correlations = [abs(each[0, -1]) / np.sqrt(each[0, 0] * each[-1, -1] + 1e-30) for each in covariances]
        is_downmix = has_mono_side and min(correlations) < 0.999
        left_db = 10 * np.log10(shares[QUERY, 0] / shares[REFERENCE, 0])
        if not found.differences and not is_downmix and self._limits.exceeded("balance_db", abs(left_db)):
            found.differences.append(f"balance {abs(left_db):.1f} dB to the {_NAMES[int(left_db < 0)]}")
