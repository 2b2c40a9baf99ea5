"""Says what was done to the channels: swapped, inverted, silenced, rebalanced, mixed down or padded."""

from __future__ import annotations

import numpy as np

from acd_core.comparing.cells import Cells
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side

_NAMES = ("left", "right")
# A channel with less than this share of its neighbour's power is silent, but for what a codec leaks into it.
_DEAD_SHARE = 0.01
# Codecs turn two equal channels into two that differ by less than this share of their power.
_CODEC_SIDE_SHARE = 1e-3


class Channels:
    def __init__(self, limits: Limits, mixer: Mixer) -> None:
        self._limits, self._mixer = limits, mixer
        # In the piece where it matters most: the power of the mid and of the side channel that each side has lost.
        self._lost = np.zeros((2, 2))

    def feed(self, cells: Cells) -> None:
        for side in np.flatnonzero(cells.is_mono):
            power = cells.mixed.block_power[1 - side, :2].mean(axis=1) / cells.mixed.scales[1 - side] ** 2
            self._lost[side] = max(self._lost[side], power, key=lambda each: each[1])

    def report(self, found: Observations, lossless: tuple[bool, bool], rounding_powers: tuple[float, float]) -> None:
        self._report_routing(found)
        if self._mixer.n_channels > 1:
            self._report_balance(found)
        for side in SIDES:
            mid_power, side_power = self._lost[side]
            noise = 4 * rounding_powers[1 - side] if lossless[1 - side] else _CODEC_SIDE_SHARE * mid_power
            if side_power > noise + 1e-10 * mid_power:
                found.shortfalls[side].append("mixed down to mono")
                found.flawed[side] = True

    def _report_routing(self, found: Observations) -> None:
        routing = self._mixer.routing
        own = routing[: max(routing.shape[1], min(2, len(routing)))]
        if routing.shape[1] > 1 and np.any((own != 0) & ~np.eye(len(own), dtype=bool)):
            found.differences.append("channels swapped")
        if (is_inverted := own.sum(axis=1) < 0).any():
            found.differences.append("polarity inverted" + " in one channel" * (not is_inverted.all()))

    def _report_balance(self, found: Observations) -> None:
        covariances = [self._mixer.channel_covariance(side, side)[:2, :2] for side in SIDES]
        powers = np.array([np.resize(np.diag(covariance), 2) for covariance in covariances]) + 1e-12
        shares = powers / powers[:, ::-1]
        for side, channel in np.argwhere((shares < _DEAD_SHARE) & (shares[::-1] > 10 * _DEAD_SHARE)):
            if "channels swapped" not in found.differences:
                found.differences.append(on_side(f"{_NAMES[channel]} channel silent", side))
                found.flawed[side] = True
        # Mixing down moves everything to the middle, so beside a mono file only one sound that is panned counts.
        correlations = [abs(each[0, -1]) / np.sqrt(each[0, 0] * each[-1, -1] + 1e-30) for each in covariances]
        is_downmix = self._lost.any() and min(correlations) < 0.999
        left_db = 10 * np.log10(shares[QUERY, 0] / shares[REFERENCE, 0])
        if not found.differences and not is_downmix and self._limits.exceeded("balance_db", abs(left_db)):
            found.differences.append(f"balance {abs(left_db):.1f} dB to the {_NAMES[int(left_db < 0)]}")
