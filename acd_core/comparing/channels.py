"""Close comparison: finds channels that were swapped, inverted, silenced, rebalanced, dulled or added."""

from __future__ import annotations

import numpy as np

from acd_core.comparing.cells import BAND_TOPS_HZ, MID_CHANNEL, SIDE_CHANNEL, WAVEFORM_TOP_HZ, Cells, column_sums
from acd_core.comparing.decibels import to_db
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side

_CHANNEL_NAMES = ("left", "right")
_SWAPPED = "channels swapped"
# From 5.1 on, the fourth channel holds the low-frequency effects, of which codecs keep only the deepest bass.
_LFE_CHANNEL = 3
_MIN_CHANNELS_WITH_LFE = 6
# For speed, the mean power of left and right is taken from one frame in this many.
_EVERY_FRAMES = 8

# The remaining values were set by hand, to allow for what codecs do. Stricter ones would call re-encodes edits.
# A channel with under this share of its counterpart's power is silent, but for what a codec leaks into it.
_SILENT_SHARE = 0.01
# In the treble, a codec leaks up to this share of each channel into the other, and drops what is under this share of
# the whole power.
_LEAK_SHARE = 0.05
_DROPPED_SHARE = 1e-6
# A codec leaves a channel with at least this squared correlation to itself, and within this ratio of its power.
_MIN_LIKENESS = 0.8
_MAX_POWER_RATIO = 1.6
# A surround channel with under this share of the loudest channel's power is empty.
_EMPTY_SHARE = 1e-5
# Left and right hold one panned sound if they correlate at least this well.
_PANNED_CORRELATION = 0.999


class ChannelDetector:
    """Reads most changes from what the mixer has fitted, and measures the treble of left and right itself."""

    def __init__(self, limits: Limits, mixer: Mixer) -> None:
        self._limits = limits
        self._mixer = mixer
        # The summed power, shaped (2 sides, left and right, n_bands), and the sum that would still be no sound.
        self._band_power = np.zeros((2, 2, len(BAND_TOPS_HZ)))
        self._faintest_sum = 0.0

    def feed(self, cells: Cells) -> None:
        if self._mixer.n_channels < 2 or any(cells.is_mono):
            return
        frames = np.flatnonzero(cells.is_counted)[::_EVERY_FRAMES]
        if not len(frames):
            return
        # Left and right are the mid plus and minus the side channel, so their powers are `mean` plus and minus
        # `imbalance`. The counted frames are consecutive, so a slice selects these ones without a copy.
        some = slice(frames[0], frames[-1] + 1, _EVERY_FRAMES)
        parts = cells.spectra[:, :, some].view(np.float32)
        mean = cells.power[:, :2, some].sum(axis=(1, 2))
        imbalance = 2 * column_sums(np.einsum("sfp,sfp->sp", parts[:, MID_CHANNEL], parts[:, SIDE_CHANNEL]))
        self._band_power += np.maximum(np.stack([mean + imbalance, mean - imbalance], axis=1), 0) @ cells.to_bands
        self._faintest_sum += len(frames) * cells.faintest_power

    def report(self, found: Observations, *, has_mono_side: bool) -> None:
        """Add the differences in routing, in balance and in the surround channels."""
        self._report_routing(found)
        if self._mixer.n_channels > 1:
            self._report_balance(found, has_mono_side)
        if self._mixer.n_channels > 2:
            self._report_surround(found)

    def report_dullness(self, found: Observations, top_hz: float) -> None:
        """Add a shortfall for treble under `top_hz` that a side has lost in only one channel.

        Call this last. It says nothing of a side that is already known to be poorer, which may well have such a loss.
        """
        is_judged = (np.array(BAND_TOPS_HZ) > WAVEFORM_TOP_HZ) & (np.array(BAND_TOPS_HZ) <= top_hz)
        for side in SIDES:
            own, other = self._band_power[side], self._band_power[1 - side]
            floor = self._faintest_sum + _DROPPED_SHARE * own.sum() + _LEAK_SHARE * own[::-1]
            losses_db = to_db(other + floor) - to_db(own + floor)
            uneven_db = (losses_db - np.maximum(losses_db[::-1], 0))[:, is_judged].max(axis=1, initial=0)
            is_dull = self._limits.exceeded("dull_channel_db", uneven_db).any()
            if is_dull and not found.differences and not found.shortfalls[side]:
                found.shortfalls[side].append(f"less treble in the {_CHANNEL_NAMES[uneven_db.argmax()]} channel")

    def _report_routing(self, found: Observations) -> None:
        n_sources = self._mixer.routing.shape[1]
        # Only the channels that both sides have are judged here. A mono side counts as having left and right.
        routing = self._mixer.routing[: max(n_sources, 2)]
        if n_sources > 1 and np.any((routing != 0) & ~np.eye(n_sources, dtype=bool)):
            found.differences.append(_SWAPPED)
        is_inverted = routing.sum(axis=1) < 0
        if is_inverted.all():
            found.differences.append("polarity inverted")
        elif is_inverted.any():
            found.differences.append("polarity inverted in one channel")

    def _report_balance(self, found: Observations, has_mono_side: bool) -> None:
        covariances = [self._mixer.channel_covariance(side, side)[:2, :2] for side in SIDES]
        # A mono side's one power is repeated for left and right.
        powers = np.array([np.resize(np.diag(covariance), 2) for covariance in covariances]) + 1e-12
        shares = powers / powers[:, ::-1]
        if _SWAPPED not in found.differences:
            for side, channel in np.argwhere((shares < _SILENT_SHARE) & (shares[::-1] > 10 * _SILENT_SHARE)):
                found.differences.append(on_side(f"{_CHANNEL_NAMES[channel]} channel silent", side))
                found.flawed[side] = True
        # A downmix moves everything to the middle, so beside a mono file only a single panned sound has a balance.
        correlations = [abs(each[0, -1]) / np.sqrt(each[0, 0] * each[-1, -1] + 1e-30) for each in covariances]
        is_downmix = has_mono_side and min(correlations) < _PANNED_CORRELATION
        left_db = 10 * np.log10(shares[QUERY, 0] / shares[REFERENCE, 0])
        if not found.differences and not is_downmix and self._limits.exceeded("balance_db", abs(left_db)):
            found.differences.append(f"balance {abs(left_db):.1f} dB to the {'right' if left_db < 0 else 'left'}")

    def _report_surround(self, found: Observations) -> None:
        """Judge each channel after the first two by itself, because a sum over all channels would hide it."""
        mixer = self._mixer
        powers = [np.diag(mixer.channel_covariance(side, side)) * mixer.scales[side] ** 2 + 1e-30 for side in SIDES]
        cross = mixer.channel_covariance(QUERY, REFERENCE) * np.prod(mixer.scales)
        # For each channel of the wide side, this is its best squared correlation with any channel of the other side.
        likeness = np.max(np.square(cross) / np.outer(*powers), axis=1 - mixer.wide_side)
        is_unlike = likeness < _MIN_LIKENESS
        floor = _EMPTY_SHARE * powers[mixer.wide_side].max()
        n_ours, n_theirs = map(len, powers)
        if n_ours != n_theirs:
            if np.any(is_unlike[2:] & (powers[mixer.wide_side][2:] > floor)):
                found.differences.append(f"channels: {n_ours}, where the reference has {n_theirs}")
            return
        for channel, power in enumerate(np.transpose(powers)[2:], start=2):
            if power.max() <= floor:
                continue
            is_lfe = channel == _LFE_CHANNEL and n_ours >= _MIN_CHANNELS_WITH_LFE
            if power.min() < _SILENT_SHARE * power.max():
                silent_side = int(power.argmin())
                found.differences.append(on_side(f"channel {channel + 1} silent", silent_side))
                found.flawed[silent_side] = True
            elif not is_lfe and (is_unlike[channel] or power.max() > _MAX_POWER_RATIO * power.min()):
                found.differences.append(f"channel {channel + 1} changed")
