"""Close comparison: fits how one file's channels and level map onto the other's.

Once both are in the same channels and at the same level, whatever is left between them is a real difference.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES, Piece, clipped_slice
from acd_core.comparing.observations import QUERY, REFERENCE

# This makes a block about 3 ms long, which is short enough to show a click or a dropout.
BLOCKS_PER_FRAME = 16

# The remaining values were set by hand.
# The covariance uses about half this many samples of a piece, which give nearly the same result as all of them.
_COVARIANCE_SAMPLES = 16_384
# It is taken of the change over about this many samples. That leaves out rumble, which some codecs remove.
_CHANGE_SAMPLES = 32
# A channel is taken from an unusual source only if the usual one leaves this many times as much unexplained, plus this
# share. Otherwise a codec's noise could make two nearly equal channels look swapped.
_REROUTING_RATIO = 2
_REROUTING_MARGIN = 1e-4
# A further channel doubles one of the other side's if that leaves less than this share of it unexplained.
_MAX_DOUBLED_UNEXPLAINED = 0.5


@dataclass(frozen=True)
class MixedPiece:
    """A piece in common channels and at a common level. The first two channels are the mid and the side channel."""

    # The query's position at the first sample, which is in the margin.
    position: int
    # The samples, shaped (2 sides, n_channels, n_frames, n_samples). Both sides are silent outside `shared`.
    frames: Floats
    # The same as `Piece.bounds`.
    bounds: tuple[float, float]
    # The gain that has been applied to each side.
    scales: tuple[float, float]
    # The mean square of each side, shaped (2 sides, n_channels, n_blocks).
    block_power: Floats
    # The mean square of the residual, shaped (n_channels, n_blocks).
    residual_block_power: Floats

    @property
    def block_samples(self) -> Floats:
        """The same samples as `frames`, shaped (2 sides, n_channels, n_blocks, n_samples)."""
        return self.frames.reshape(*self.block_power.shape, -1)

    @cached_property
    def shared(self) -> slice:
        """The samples that both files reach."""
        return clipped_slice(self.bounds, self.frames[0, 0].size)

    @property
    def inner(self) -> slice:
        """The shared samples that are not in a margin."""
        _, _, n_frames, length = self.frames.shape
        first, stop = MARGIN_FRAMES * length, (n_frames - MARGIN_FRAMES) * length
        return slice(max(self.shared.start, first), min(self.shared.stop, stop))


class Mixer:
    """Fits the routing of channels and the gain to all the pieces so far, so a later change shows in the residual.

    The *wide* side is the one with more channels, or else the query. The other is the *narrow* side.
    """

    def __init__(self, n_query_channels: int, n_reference_channels: int, frame_samples: int) -> None:
        self._n_query_channels = n_query_channels
        self._frame_samples = frame_samples
        self.n_channels = max(n_query_channels, n_reference_channels)
        self.wide_side = REFERENCE if n_reference_channels > n_query_channels else QUERY
        # This matrix makes the wide side's channels from the narrow side's.
        self.routing = np.eye(self.n_channels, min(n_query_channels, n_reference_channels))
        # The covariance of all the channels as the files hold them, with the query's first.
        n_all_channels = n_query_channels + n_reference_channels
        self._covariance = np.zeros((n_all_channels, n_all_channels))
        self._to_mid_side = np.eye(self.n_channels)
        if self.n_channels > 1:
            self._to_mid_side[:2, :2] = [[0.5, 0.5], [0.5, -0.5]]
        self._log_gain_sum = 0.0
        self._gain_weight = 1e-9

    @property
    def scales(self) -> tuple[float, float]:
        """The gain for each side. The quieter side is brought up, so that its faint sounds are still compared."""
        gain = float(np.exp(self._log_gain_sum / self._gain_weight))
        return max(1, 1 / gain), max(1, gain)

    def channel_covariance(self, row_side: int, column_side: int) -> Doubles:
        """Return the covariance of one side's own channels with another side's, before any routing or gain."""
        channels = slice(self._n_query_channels), slice(self._n_query_channels, None)
        return self._covariance[channels[row_side], channels[column_side]]

    def mix(self, piece: Piece) -> MixedPiece:
        """Refine the fit with a piece, and return that piece in common channels and at a common level."""
        self._add_covariance(piece)
        self.routing = self._fit_routing()
        old_scales = self.scales
        samples = np.empty((2, self.n_channels, piece.query.shape[1]), np.float32)
        for side, channels in enumerate((piece.query, piece.reference)):
            matrix = self._to_mid_side if side == self.wide_side else self._to_mid_side @ self.routing
            np.matmul((matrix * old_scales[side]).astype(np.float32), channels, out=samples[side])
        length = self._frame_samples // BLOCKS_PER_FRAME
        blocks = samples.reshape(2, self.n_channels, -1, length)
        power = np.vecdot(blocks, blocks) / length
        cross = np.vecdot(blocks[QUERY], blocks[REFERENCE]) / length

        self._fit_gain(power, cross, old_scales)
        corrections = np.divide(self.scales, old_scales).astype(np.float32)
        for side in np.flatnonzero(corrections != 1).tolist():
            samples[side] *= corrections[side]
        power *= np.square(corrections)[:, None, None]
        residual = np.maximum(power[QUERY] + power[REFERENCE] - 2 * corrections.prod() * cross, 0)

        samples[:, :, : piece.shared.start] = 0
        samples[:, :, piece.shared.stop :] = 0
        return MixedPiece(
            position=piece.start - MARGIN_FRAMES * self._frame_samples,
            frames=samples.reshape(2, self.n_channels, -1, self._frame_samples),
            bounds=piece.bounds,
            scales=self.scales,
            block_power=power,
            residual_block_power=residual,
        )

    def _add_covariance(self, piece: Piece) -> None:
        step = 1 + 2 * (piece.query.shape[1] // _COVARIANCE_SAMPLES)
        some = np.vstack([side[:, piece.shared][:, ::step] for side in (piece.query, piece.reference)], dtype=float)
        gap = 1 + _CHANGE_SAMPLES // step
        changes = some[:, gap:] - some[:, :-gap]
        self._covariance += changes @ changes.T

    def _fit_gain(self, power: Floats, cross: Floats, applied_scales: tuple[float, float]) -> None:
        """Add each frame's gain to a weighted mean, given the power and the product of the sides in each block."""
        ours, theirs, both = (
            blocks.reshape(self.n_channels, -1, BLOCKS_PER_FRAME).sum(axis=2, dtype=float) + 1e-15
            for blocks in (*power, cross)
        )
        # The frames that agree best count most, so that a bleep or a dropout does not move the gain. A faint channel
        # or a faint frame counts for little.
        coherence = np.minimum(both**2 / (ours * theirs), 1)
        share = ours / (ours.sum(axis=0) + 1e-2 * ours.mean() + 1e-9)
        weights = share * coherence**4 / (1.000001 - coherence)
        log_gains = np.log(ours / theirs) / 2 + np.log(applied_scales[REFERENCE] / applied_scales[QUERY])
        self._log_gain_sum += float(np.sum(weights * log_gains))
        self._gain_weight += float(weights.sum())

    def _fit_routing(self) -> Doubles:
        """Choose a source among the narrow side's channels, and its sign, for each of the wide side's channels."""
        wide, narrow = self.wide_side, 1 - self.wide_side
        cross = self.channel_covariance(wide, narrow)
        wide_power, narrow_power = (np.diag(self.channel_covariance(side, side)) + 1e-12 for side in (wide, narrow))
        unexplained = 1 - cross**2 / np.outer(wide_power, narrow_power)
        channels, n_narrow = np.arange(self.n_channels), len(narrow_power)
        best, usual = unexplained.argmin(axis=1), channels % n_narrow
        is_rerouted = _REROUTING_RATIO * unexplained[channels, best] + _REROUTING_MARGIN < unexplained[channels, usual]
        sources = np.where(is_rerouted, best, usual)
        if len(set(sources[:n_narrow])) < n_narrow:
            # Every channel of the narrow side must be used.
            sources = usual
        gains = np.where(cross[channels, sources] < 0, -1.0, 1.0)
        if self.n_channels > 2:
            # A further channel either doubles one of the narrow side's at some level, or is left to the residual.
            is_doubled = unexplained[channels, sources] < _MAX_DOUBLED_UNEXPLAINED
            levels = np.where(is_doubled, np.sqrt(wide_power / narrow_power[sources]), 0)
            if n_narrow > 1:
                gains[n_narrow:] *= levels[n_narrow:] / (levels[:n_narrow].max() or 1)
            else:
                gains *= levels / (levels.max() or 1)
        routing: Doubles = np.eye(n_narrow)[sources] * gains[:, None]
        return routing
