"""Fits how one file's channels and level map onto the other's, so that what is left over is a real difference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES, Piece, within

# Short enough to show a click or a dropout: about 3 ms.
BLOCKS_PER_FRAME = 16


@dataclass(frozen=True)
class Mixed:
    """A piece in common channels and at a common level. The first two channels are the mid and the side."""

    # The query's position at the first sample, which is in the margin.
    position: int
    # Shaped (2, n_channels, n_frames, n_samples): the query, then the reference. Silent where either file has ended.
    frames: Floats
    # Where the later file starts and the earlier one ends, which may be far outside the piece.
    bounds: tuple[float, float]
    # What each side has been multiplied by.
    scales: tuple[float, float]
    # The mean square of each side, and of their difference, shaped (n_channels, n_blocks).
    block_power: Floats
    residual_block_power: Floats

    @property
    def block_samples(self) -> Floats:
        """The same samples as `frames`, shaped (2, n_channels, n_blocks, n_samples)."""
        return self.frames.reshape(*self.block_power.shape, -1)

    @property
    def shared(self) -> slice:
        """The samples that both files reach."""
        return within(self.bounds, self.frames[0, 0].size)

    @property
    def inner(self) -> slice:
        """The shared samples that are not in a margin."""
        _, _, n_frames, length = self.frames.shape
        first, stop = MARGIN_FRAMES * length, (n_frames - MARGIN_FRAMES) * length
        return slice(max(self.shared.start, first), min(self.shared.stop, stop))


class Mixer:
    """Each piece refines the fit, which rests on all pieces so far: a change that comes later shows as a residual."""

    def __init__(self, n_query_channels: int, n_reference_channels: int, frame_samples: int) -> None:
        self._counts, self._frame_samples = (n_query_channels, n_reference_channels), frame_samples
        self.n_channels = max(self._counts)
        # Which side has more channels: 0 for the query, 1 for the reference.
        self.wide = int(n_reference_channels > n_query_channels)
        # Of the channels as the files hold them, the query's first.
        self.covariance = np.zeros((sum(self._counts), sum(self._counts)))
        # Makes the wide side's channels from the other's.
        self.routing = np.eye(self.n_channels, min(self._counts))
        self._to_mid_side = np.eye(self.n_channels)
        if self.n_channels > 1:
            self._to_mid_side[:2, :2] = [[0.5, 0.5], [0.5, -0.5]]
        self._log_gain_sum, self._gain_weight = 0.0, 1e-9

    @property
    def scales(self) -> tuple[float, float]:
        """What each side is multiplied by. The quieter is brought up, so that its faint sounds are still compared."""
        gain = float(np.exp(self._log_gain_sum / self._gain_weight))
        return max(1, 1 / gain), max(1, gain)

    def channel_covariance(self, one: int, other: int) -> Doubles:
        sides = slice(self._counts[0]), slice(self._counts[0], None)
        return self.covariance[sides[one], sides[other]]

    def mix(self, piece: Piece) -> Mixed:
        self._add_covariance(piece)
        self.routing = self._route()
        samples, scales = np.empty((2, self.n_channels, piece.query.shape[1]), np.float32), self.scales
        for side, channels in enumerate((piece.query, piece.reference)):
            matrix = self._to_mid_side if side == self.wide else self._to_mid_side @ self.routing
            np.matmul((matrix * scales[side]).astype(np.float32), channels, out=samples[side])
        length = self._frame_samples // BLOCKS_PER_FRAME
        blocks = samples.reshape(2, self.n_channels, -1, length)
        power, cross = np.vecdot(blocks, blocks) / length, np.vecdot(blocks[0], blocks[1]) / length
        self._fit_gain(power, cross, scales)
        corrections = np.divide(self.scales, scales).astype(np.float32)
        for side in np.flatnonzero(corrections != 1).tolist():
            samples[side] *= corrections[side]
        power *= np.square(corrections)[:, None, None]
        residual = np.maximum(power[0] + power[1] - 2 * corrections.prod() * cross, 0)
        samples[:, :, : piece.shared.start] = samples[:, :, piece.shared.stop :] = 0
        frames = samples.reshape(2, self.n_channels, -1, self._frame_samples)
        position = piece.start - MARGIN_FRAMES * self._frame_samples
        return Mixed(position, frames, piece.bounds, self.scales, power, residual)

    def _add_covariance(self, piece: Piece) -> None:
        # Some thousands of samples give the same covariance as all of them.
        step = 1 + 2 * (piece.query.shape[1] // 16_384)
        some = np.vstack([side[:, piece.shared][:, ::step] for side in (piece.query, piece.reference)], dtype=float)
        # Taking the change over a millisecond or so leaves out rumble, which some codecs remove.
        gap = 1 + 32 // step
        changes = some[:, gap:] - some[:, :-gap]
        self.covariance += changes @ changes.T

    def _fit_gain(self, power: Floats, cross: Floats, scales: tuple[float, float]) -> None:
        """Frames that agree best count most, so that a bleep or a dropout does not move the gain."""
        ours, theirs, both = (
            each.reshape(self.n_channels, -1, BLOCKS_PER_FRAME).sum(axis=2, dtype=float) + 1e-15
            for each in (*power, cross)
        )
        coherence = np.minimum(both**2 / (ours * theirs), 1)
        share = ours / (ours.sum(axis=0) + 1e-2 * ours.mean() + 1e-9)
        weights = share * coherence**4 / (1.000001 - coherence)
        self._log_gain_sum += float(np.sum(weights * (np.log(ours / theirs) / 2 + np.log(scales[1] / scales[0]))))
        self._gain_weight += float(weights.sum())

    def _route(self) -> Doubles:
        wide, narrow = self.wide, 1 - self.wide
        cross = self.channel_covariance(wide, narrow)
        wide_power, narrow_power = (np.diag(self.channel_covariance(side, side)) + 1e-12 for side in (wide, narrow))
        unexplained = 1 - cross**2 / np.outer(wide_power, narrow_power)
        rows, n_narrow = np.arange(self.n_channels), len(narrow_power)
        sources, usual = unexplained.argmin(axis=1), rows % n_narrow
        # Channels that are nearly alike are taken in their usual order.
        sources = np.where(2 * unexplained[rows, sources] + 1e-4 < unexplained[rows, usual], sources, usual)
        if len(set(sources[:n_narrow])) < n_narrow:
            sources = usual
        gains = np.where(cross[rows, sources] < 0, -1.0, 1.0)
        if self.n_channels > 2:
            # A further channel is silent, or doubles one of the other side's at some level, or is left as a residual.
            levels = np.sqrt(wide_power / narrow_power[sources]) * (unexplained[rows, sources] < 0.5)
            further = rows >= (n_narrow if n_narrow > 1 else 0)
            gains[further] *= levels[further] / (levels[: n_narrow if n_narrow > 1 else None].max() or 1)
        routing: Doubles = np.eye(n_narrow)[sources] * gains[:, None]
        return routing
