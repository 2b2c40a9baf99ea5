"""The power of both files, and of what is left when one is taken from the other, in cells of time and frequency."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, Mixed
from acd_core.comparing.tape import transform

# A cell is a frame long and about 86 Hz wide, which is narrow enough to hold one harmonic of a voice.
BINS_PER_CELL = 4
# Under this frequency codecs keep the waveform. Above it some keep only the level.
WAVEFORM_TOP_HZ = 4100
# The top edges of wide bands. From 4 kHz on they are those in which Opus keeps the level but may invent the detail.
BAND_TOPS_HZ = (130, 300, 600, 1200, 2400, 4000, 5600, 8000, 9600, 12_000, 15_600, 20_000)
# A mean square of -85 dB of full scale, which is about as faint as anything that 16 bits or a codec will keep.
FAINTEST_POWER = 3e-9
# The frames of a piece that are not in its margins.
INNER = slice(MARGIN_FRAMES, -MARGIN_FRAMES)
# A channel is folded away where one side has less than this share of the other's power in it.
_FOLDED_SHARE = 1e-3
_ADD_UP = np.ones(2 * BINS_PER_CELL, np.float32)


@dataclass(frozen=True)
class Cells:
    mixed: Mixed
    rate_hz: int
    # Nothing under this power is sound. It is FAINTEST_POWER, unless a side is rounded coarsely.
    faintest_power: float
    # Shaped (2, n_channels, n_frames, n_bins): the query, then the reference.
    spectra: NDArray[np.complex64]
    # The same in columns, and without the first axis for the residual.
    power: Floats
    residual: Floats
    # Whether each side has lost the side channel here that the other has. That channel is then left out.
    is_mono: tuple[bool, bool]
    # The power that was left out so, shaped (n_frames, n_columns), or else an empty array.
    unshared_side_power: Floats

    @classmethod
    def of(cls, mixed: Mixed, rate_hz: int, rounding_powers: tuple[float, float]) -> Cells:
        energies = mixed.block_power.sum(axis=2)[:, 1:2].sum(axis=1)
        is_mono = energies < _FOLDED_SHARE * energies[::-1]
        spectra = transform(mixed.frames)
        # An offset cannot be heard, and Opus removes it. The window has spread half of it into the next bin.
        spectra[..., 1] += spectra[..., 0] / 2
        spectra[..., 0] = 0
        unshared = np.empty(0, np.float32)
        if is_mono.any():
            unshared = in_columns(spectra[is_mono.argmin(), 1])
            spectra[:, 1] = 0
        power, residual = in_columns(spectra), in_columns(spectra[0] - spectra[1])
        faintest_power = max(FAINTEST_POWER, *(np.square(mixed.scales) * rounding_powers).tolist())
        return cls(mixed, rate_hz, faintest_power, spectra, power, residual, tuple(is_mono.tolist()), unshared)

    @property
    def hz(self) -> Doubles:
        """The middle of each column."""
        return _middles_hz(self.rate_hz, self.residual.shape[-1])

    @property
    def frame_s(self) -> float:
        return float(self.mixed.frames.shape[-1] / self.rate_hz)

    def time_s(self, frame: float) -> float:
        """Return the query's time at the start of a frame."""
        return self.mixed.position / self.rate_hz + frame * self.frame_s

    @property
    def waveform_columns(self) -> slice:
        return slice(int(np.searchsorted(self.hz, min(WAVEFORM_TOP_HZ, 0.42 * self.rate_hz))))

    @cached_property
    def is_inside(self) -> NDArray[np.bool_]:
        """Flag the frames that both files fill."""
        _, _, n_frames, length = self.mixed.frames.shape
        starts = np.arange(n_frames) * length
        is_inside: NDArray[np.bool_] = (starts >= self.mixed.shared.start) & (starts + length <= self.mixed.shared.stop)
        return is_inside

    @cached_property
    def is_clear(self) -> NDArray[np.bool_]:
        """Flag the frames that are a whole frame away from both files' ends, where codecs and resamplers ring."""
        return np.less(widened(1 - self.is_inside.astype(np.float32), axis=0), 1)

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        """Flag the frames that count in sums over the whole file. A very short sound needs all that it has."""
        is_counted = np.zeros_like(self.is_inside)
        is_whole_sound = self.mixed.bounds[0] >= 0 and not self.is_clear.any()
        is_counted[INNER] = (self.is_inside if is_whole_sound else self.is_clear)[INNER]
        return is_counted

    @cached_property
    def blocks(self) -> tuple[Floats, Floats]:
        """The power of all channels in blocks of 3 ms: each side's, shaped (2, n_blocks), and the residual's."""
        is_kept = (np.arange(len(self.residual)) != 1) | (not any(self.is_mono))
        return self.mixed.block_power[:, is_kept].sum(axis=1), self.mixed.residual_block_power[is_kept].sum(axis=0)

    @cached_property
    def is_judged_block(self) -> NDArray[np.bool_]:
        """Flag the blocks that are clear of both files' ends, and not in the piece's margins."""
        is_judged = np.zeros_like(self.is_clear)
        is_judged[INNER] = self.is_clear[INNER]
        return np.repeat(is_judged, BLOCKS_PER_FRAME)

    @cached_property
    def loudest_block_nearby(self) -> Floats:
        """For each block, the greatest power that both sides have in its frame or the next on either side."""
        loudest = np.minimum(*self.blocks[0]).reshape(-1, BLOCKS_PER_FRAME).max(axis=1)
        return np.repeat(widened(loudest, axis=0), BLOCKS_PER_FRAME)

    @cached_property
    def band_power(self) -> Floats:
        """The power of all channels together in the wide bands, shaped (2, n_frames, n_bands)."""
        power: Floats = (self.power @ self.to_bands).sum(axis=1)
        return power

    @property
    def to_bands(self) -> Floats:
        """Multiply by this to sum columns into the wide bands."""
        return _to_bands(self.rate_hz, self.residual.shape[-1])


@cache
def _middles_hz(rate_hz: int, n_columns: int) -> Doubles:
    return np.linspace(0.4, n_columns - 0.6, n_columns) * (rate_hz / 2 / n_columns)


@cache
def _to_bands(rate_hz: int, n_columns: int) -> Floats:
    hz = _middles_hz(rate_hz, n_columns)
    # Resamplers disagree near half the sample rate.
    bands = np.where(hz < 0.42 * rate_hz, np.searchsorted(BAND_TOPS_HZ, hz), -1)
    return np.equal.outer(bands, np.arange(len(BAND_TOPS_HZ))).astype(np.float32)


def in_columns(spectra: NDArray[np.complex64]) -> Floats:
    """Return the power of each column."""
    squares = np.square(spectra.view(np.float32))
    power: Floats = squares.reshape(-1, len(_ADD_UP)) @ _ADD_UP
    return power.reshape(*spectra.shape[:-1], spectra.shape[-1] // BINS_PER_CELL)


def beside(values: Floats, axis: int) -> tuple[Floats, Floats]:
    """Return each value's neighbour before it and after it. The values at the ends stand in for what is beyond."""
    places = np.arange(values.shape[axis])
    return values.take(places - 1, axis, mode="clip"), values.take(places + 1, axis, mode="clip")


def widened(values: Floats, axis: int) -> Floats:
    """Return the greatest of each value and its two neighbours."""
    return np.maximum(values, np.maximum(*beside(values, axis)))
