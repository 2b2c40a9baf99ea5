"""Close comparison: the power of both sides and of the residual, in cells of time and frequency."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.frames import frame_spectra, local_max
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, MixedPiece
from acd_core.comparing.observations import QUERY, REFERENCE

MID_CHANNEL = 0
SIDE_CHANNEL = 1
# This makes a column about 86 Hz wide, which is narrow enough to hold one harmonic of a voice.
BINS_PER_COLUMN = 4
# The middle of a column's four bins lies about this far into it.
COLUMN_MIDDLE = 0.4
# Codecs keep the waveform under this frequency. Above it, some keep only the level.
WAVEFORM_TOP_HZ = 4100
# The top edges of the *wide bands*. From 4 kHz on they follow the bands in which Opus keeps the level but may invent
# the detail. The lowest band holds the rumble that Opus filters out, so several detectors skip it.
BAND_TOPS_HZ = (130, 300, 600, 1200, 2400, 4000, 5600, 8000, 9600, 12_000, 15_600, 20_000)
# This mean square is 85 dB under full scale, which is about as faint as anything that 16 bits or a codec will keep.
FAINTEST_POWER = 3e-9
# The frames of a piece that are not in its margins.
INNER = slice(MARGIN_FRAMES, -MARGIN_FRAMES)
# Resamplers disagree above about this share of the sample rate.
_PASSBAND_SHARE = 0.42
# A side is mono where its side channel has under this share of the other's power. Set by hand: with a larger share,
# narrowed stereo would pass for a downmix.
_MONO_SHARE = 1e-3
# Codecs either filter out infrasound or smear it upwards. That leaves up to this share of its power in each column
# under this frequency. Both were set by hand, on Opus and Vorbis. With larger ones, rumble would hide changed bass.
_SPILLED_SHARE = 1e-3
_SPILLED_UNDER_HZ = 200
# Multiplying by this sums the squared real and imaginary parts of one column's bins.
_COLUMN_SUMMER = np.ones(2 * BINS_PER_COLUMN, np.float32)


@dataclass(frozen=True)
class Cells:
    """The spectrograms of one piece, with the flags and sums that several detectors need."""

    mixed: MixedPiece
    rate_hz: int
    # Anything under this power is no sound. It is FAINTEST_POWER, or more if a side is rounded coarsely.
    faintest_power: float
    # Shaped (2 sides, n_channels, n_frames, n_bins).
    spectra: NDArray[np.complex64]
    # Shaped (2 sides, n_channels, n_frames, n_columns).
    power: Floats
    # The residual's power, shaped (n_channels, n_frames, n_columns).
    residual: Floats
    # Whether each side lacks, in this piece, a side channel that the other has. That channel is then zeroed in both.
    is_mono: tuple[bool, bool]
    # The power that the zeroed side channel had, shaped (n_frames, n_columns). It is empty if neither side is mono.
    unshared_side_power: Floats
    # The mean power of the DC offset and of other infrasound, in the side that has more. `spectra` leaves it out.
    infrasound_power: float

    @classmethod
    def of(cls, mixed: MixedPiece, rate_hz: int, rounding_powers: tuple[float, float]) -> Cells:
        # Taking a slice gives an energy of zero where there is no side channel.
        side_energies = mixed.block_power.sum(axis=2)[:, SIDE_CHANNEL : SIDE_CHANNEL + 1].sum(axis=1)
        is_mono = side_energies < _MONO_SHARE * side_energies[::-1]
        spectra = frame_spectra(mixed.frames)
        infrasound_power = np.square(spectra[..., 0].real).mean(axis=2).sum(axis=1).max()
        # A DC offset cannot be heard, and Opus removes it. The window has spread half of it into the next bin.
        spectra[..., 1] += spectra[..., 0] / 2
        spectra[..., 0] = 0
        unshared_side_power = np.empty(0, np.float32)
        if is_mono.any():
            unshared_side_power = column_power(spectra[is_mono.argmin(), SIDE_CHANNEL])
            spectra[:, SIDE_CHANNEL] = 0
        return cls(
            mixed=mixed,
            rate_hz=rate_hz,
            faintest_power=max(FAINTEST_POWER, *(np.square(mixed.scales) * rounding_powers).tolist()),
            spectra=spectra,
            power=column_power(spectra),
            residual=column_power(spectra[QUERY] - spectra[REFERENCE]),
            is_mono=tuple(is_mono.tolist()),
            unshared_side_power=unshared_side_power,
            infrasound_power=float(infrasound_power),
        )

    @property
    def hz(self) -> Doubles:
        """The middle frequency of each column."""
        return _middles_hz(self.rate_hz, self.residual.shape[-1])

    @property
    def column_hz(self) -> np.float64:
        """The width of a column."""
        return np.float64(self.hz[1] - self.hz[0])

    @property
    def frame_s(self) -> float:
        return float(self.mixed.frames.shape[-1] / self.rate_hz)

    def time_s(self, frame: float) -> float:
        """Return the query's time at the start of a frame."""
        return self.mixed.position / self.rate_hz + frame * self.frame_s

    @cached_property
    def waveform_columns(self) -> slice:
        """The columns in which codecs and resamplers keep the waveform."""
        return slice(int(np.searchsorted(self.hz, min(WAVEFORM_TOP_HZ, _PASSBAND_SHARE * self.rate_hz))))

    @cached_property
    def spilled_power(self) -> Floats:
        """For each of the `waveform_columns`, the power that a codec may have put there because of infrasound."""
        is_low = self.hz[self.waveform_columns] < _SPILLED_UNDER_HZ
        return np.where(is_low, _SPILLED_SHARE * self.infrasound_power, 0).astype(np.float32)

    @cached_property
    def is_inside(self) -> NDArray[np.bool_]:
        """A flag for each frame that both files fill."""
        _, _, n_frames, length = self.mixed.frames.shape
        starts = np.arange(n_frames) * length
        is_inside: NDArray[np.bool_] = (starts >= self.mixed.shared.start) & (starts + length <= self.mixed.shared.stop)
        return is_inside

    @cached_property
    def is_clear(self) -> NDArray[np.bool_]:
        """A flag for each frame that is a whole frame away from the files' ends, where codecs and resamplers ring."""
        is_outside = (~self.is_inside).astype(np.float32)
        return np.less(local_max(is_outside, axis=0), 1)

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        """A flag for each frame that counts in sums over the whole file.

        Those are the clear frames outside the margins. A sound too short to have a clear frame uses all that it fills.
        """
        is_very_short = self.mixed.bounds[0] >= 0 and not self.is_clear.any()
        return _without_margins(self.is_inside if is_very_short else self.is_clear)

    @cached_property
    def is_judged_block(self) -> NDArray[np.bool_]:
        """A flag for each block of the clear frames outside the margins."""
        return np.repeat(_without_margins(self.is_clear), BLOCKS_PER_FRAME)

    @property
    def block_samples(self) -> Floats:
        """The samples by block, as in `MixedPiece`, but only of the mid if one side is mono."""
        return self.mixed.block_samples[:, :1] if any(self.is_mono) else self.mixed.block_samples

    @cached_property
    def block_power(self) -> Floats:
        """The power of all compared channels together, shaped (2 sides, n_blocks)."""
        power: Floats = self.mixed.block_power[:, self._is_compared_channel].sum(axis=1)
        return power

    @cached_property
    def residual_block_power(self) -> Floats:
        """The residual's power in all compared channels together, shaped (n_blocks,)."""
        power: Floats = self.mixed.residual_block_power[self._is_compared_channel].sum(axis=0)
        return power

    @cached_property
    def loudest_block_nearby(self) -> Floats:
        """For each block, the greatest power that both sides reach in its own frame or a neighbouring one."""
        loudest = np.minimum(*self.block_power).reshape(-1, BLOCKS_PER_FRAME).max(axis=1)
        return np.repeat(local_max(loudest, axis=0), BLOCKS_PER_FRAME)

    @cached_property
    def band_power(self) -> Floats:
        """The power of all channels together in the wide bands, shaped (2 sides, n_frames, n_bands)."""
        power: Floats = (self.power @ self.to_bands).sum(axis=1)
        return power

    @property
    def to_bands(self) -> Floats:
        """The matrix that sums columns into the wide bands, shaped (n_columns, n_bands)."""
        return _to_bands(self.rate_hz, self.residual.shape[-1])

    @property
    def _is_compared_channel(self) -> NDArray[np.bool_]:
        is_compared = np.ones(len(self.residual), bool)
        if any(self.is_mono):
            is_compared[SIDE_CHANNEL] = False
        return is_compared


def column_power(spectra: NDArray[np.complex64]) -> Floats:
    """Sum the power of the bins along the last axis into columns."""
    return column_sums(np.square(spectra.view(np.float32)))


def column_sums(parts: Floats) -> Floats:
    """Sum into columns an array whose last axis has two values for each bin, for its real and its imaginary part."""
    sums: Floats = parts.reshape(-1, len(_COLUMN_SUMMER)) @ _COLUMN_SUMMER
    return sums.reshape(*parts.shape[:-1], parts.shape[-1] // len(_COLUMN_SUMMER))


def _without_margins(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    inner_flags = np.zeros_like(flags)
    inner_flags[INNER] = flags[INNER]
    return inner_flags


@cache
def _middles_hz(rate_hz: int, n_columns: int) -> Doubles:
    return np.linspace(COLUMN_MIDDLE, n_columns - (1 - COLUMN_MIDDLE), n_columns) * (rate_hz / 2 / n_columns)


@cache
def _to_bands(rate_hz: int, n_columns: int) -> Floats:
    hz = _middles_hz(rate_hz, n_columns)
    bands = np.where(hz < _PASSBAND_SHARE * rate_hz, np.searchsorted(BAND_TOPS_HZ, hz), -1)
    return np.equal.outer(bands, np.arange(len(BAND_TOPS_HZ))).astype(np.float32)
