"""Close comparison: ranks two copies that differ by no more than the rounding of their samples to whole numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Audio, Doubles
from acd_core.comparing.bandwidth import MeanSpectrum
from acd_core.comparing.observations import SIDES, UNDECIDED, Observations
from acd_core.comparing.sample_reader import SampleReader

# Rounding with triangular dither leaves this many times the noise of plain rounding.
DITHERED_MULTIPLE = 3
# Four bits more make rounding 256 times fainter. No change of rate or of channels comes near this ratio.
_OTHER_DEPTH_RATIO = 50
_CODEC_NAMES = {"mp3": "MP3", "aac": "AAC", "opus": "Opus", "vorbis": "Vorbis", "ac3": "AC-3", "wmav2": "WMA"}

# The remaining values were set by hand. Looser ones would rank two copies on too little evidence.
# The residual's density is this quantile of the bands', because a resampler's ripple raises the loudest bands.
_DENSITY_QUANTILE = 0.3
# A residual fits a side's rounding, with or without dither, if its density is within this share of the expected one.
_MAX_MISFIT = 0.25
# It fits the rounding of both sides if it is within this share of their sum, and twice as far from either side's own.
_MAX_SIBLING_MISFIT = 0.05
# A residual includes a side's rounding if it has this share of that density, and is as good as none under this share.
_INCLUDED_SHARE = 0.7
_NEGLIGIBLE_SHARE = 0.05
# Two sides' rounding densities can be told apart from the first ratio on, and differ clearly from the second.
_DISTINCT_RATIO = 1.05
_CLEARLY_COARSER_RATIO = 2
# Noise shaping lowers the noise in the first range, where the ear is keenest, to between these multiples of plain
# rounding. Above the last frequency it raises the noise to between the other two multiples.
_KEEN_FROM_HZ, _KEEN_TO_HZ = 1000, 6000
_MIN_KEEN_MULTIPLE, _MAX_KEEN_MULTIPLE = 0.01, 1
_TOP_FROM_HZ = 16_000
_MIN_TOP_MULTIPLE, _MAX_TOP_MULTIPLE = DITHERED_MULTIPLE, 10_000
# The shaped side must have at least this share of the other's power at the top, or the noise is not its own.
_MIN_TOP_SHARE = 0.98


@dataclass(frozen=True)
class Encoding:
    """How one side is stored."""

    codec: str
    lossless: bool
    # The bitrate is 0 if the decoder does not give a size, or if the file was not read to its end.
    bitrate_kbps: float
    bit_depth: int
    rate_hz: int
    # The density of this side's rounding noise, at the level at which the two sides are compared.
    rounding_density: float
    has_eight_bit_values: bool

    @classmethod
    def of(cls, audio: Audio, reader: SampleReader, scale: float) -> Encoding:
        """Describe a side that has been read. `scale` is the gain that the mixer gave it."""
        size_bytes = audio.coded.size_bytes if audio.coded else 0
        return cls(
            codec=audio.codec.partition("+")[0],
            lossless=audio.lossless,
            bitrate_kbps=size_bytes * 8 / 1000 * reader.rate_hz / reader.n_samples if reader.n_samples else 0,
            bit_depth=reader.bit_depth,
            rate_hz=reader.own_rate_hz,
            rounding_density=reader.rounding_density * scale**2,
            has_eight_bit_values=reader.has_eight_bit_values,
        )

    @property
    def codec_name(self) -> str:
        """The codec as people write it."""
        return _CODEC_NAMES.get(self.codec, self.codec)


def report_rounding(found: Observations, encodings: tuple[Encoding, Encoding], densities: Doubles) -> None:
    """Add a shortfall for the side that was rounded last, or a doubt, given the residual's density in each band.

    The side that was rounded last is the one whose step fits the residual.
    """
    density = float(np.quantile(densities, _DENSITY_QUANTILE))
    coarse_side, fine_side = sorted(SIDES, key=lambda side: -encodings[side].rounding_density)
    coarse, fine = encodings[coarse_side], encodings[fine_side]
    ratio = coarse.rounding_density / fine.rounding_density
    misfits = [_misfit(density / encoding.rounding_density) for encoding in encodings]
    # Two copies that were each rounded from one source leave the sum of their roundings.
    sibling_misfit = abs(density / (coarse.rounding_density + fine.rounding_density) - 1)
    are_siblings = coarse.rate_hz == fine.rate_hz and sibling_misfit < _MAX_SIBLING_MISFIT < min(misfits) / 2
    fine_side_fits = misfits[fine_side] < min(misfits[coarse_side], _MAX_MISFIT) and not are_siblings
    has_residual = densities.max() > _NEGLIGIBLE_SHARE * fine.rounding_density
    has_fewer_bits = coarse.bit_depth < fine.bit_depth
    # Whatever made one side mono, or took away its treble, has also rounded it again.
    is_explained = any(found.shortfalls)
    min_ratio = _DISTINCT_RATIO if are_siblings else _CLEARLY_COARSER_RATIO
    min_ratio = _OTHER_DEPTH_RATIO if is_explained else min_ratio

    if not has_fewer_bits and coarse.rate_hz < fine.rate_hz and not is_explained:
        # Dither on an upsampled copy can look just like the rounding of a downsampled one.
        if fine_side_fits:
            found.shortfalls[fine_side].append("rounded a second time")
        elif has_residual:
            found.doubt = UNDECIDED
    elif density > _INCLUDED_SHARE * coarse.rounding_density and ratio > min_ratio:
        shortfall = f"only {coarse.bit_depth} bits" if has_fewer_bits else "rounded at a lower level"
        found.shortfalls[coarse_side].append(shortfall)
        if fine_side_fits:
            # Dither on the finer side explains the residual better still.
            found.doubt = UNDECIDED
    elif coarse.lossless and not is_explained:
        if min(misfits) < _MAX_MISFIT and ratio > _DISTINCT_RATIO and sibling_misfit > _MAX_SIBLING_MISFIT:
            found.shortfalls[np.argmin(misfits)].append("rounded a second time")
        elif ratio < _CLEARLY_COARSER_RATIO and has_residual:
            # The two have the same step but different samples, and nothing shows which came first.
            found.doubt = UNDECIDED


def noise_shaped_side(encodings: tuple[Encoding, Encoding], spectrum: MeanSpectrum) -> int | None:
    """Return the side that was cut to fewer bits with noise-shaped dither, if the residual has that shape."""
    coarse_side, fine_side = sorted(SIDES, key=lambda side: encodings[side].bit_depth)
    coarse, fine = encodings[coarse_side], encodings[fine_side]
    if not (coarse.lossless and fine.lossless) or coarse.bit_depth == fine.bit_depth:
        return None
    multiples = spectrum.power / spectrum.column_hz / coarse.rounding_density
    keen = multiples[:, (spectrum.hz > _KEEN_FROM_HZ) & (spectrum.hz < _KEEN_TO_HZ)]
    top = multiples[:, spectrum.hz > _TOP_FROM_HZ]
    if not top.size:
        return None
    # The last row is the residual's.
    is_shaped = (
        _MIN_KEEN_MULTIPLE < keen[-1].mean() < _MAX_KEEN_MULTIPLE
        and _MIN_TOP_MULTIPLE < top[-1].mean() < _MAX_TOP_MULTIPLE
        and top[coarse_side].mean() > _MIN_TOP_SHARE * top[fine_side].mean()
    )
    return coarse_side if is_shaped else None


def is_just_rounding(densities: Doubles, encodings: tuple[Encoding, Encoding]) -> bool:
    """Say whether the residual's density, in every band above the lowest, is just what rounding would leave."""
    rounding_density = sum(encoding.rounding_density for encoding in encodings)
    return all(_misfit(density / rounding_density) < _MAX_MISFIT for density in densities[1:])


def _misfit(multiple: float) -> float:
    """Return the relative error of explaining this multiple of plain rounding noise as rounding, dithered or not."""
    return min(abs(multiple - 1), abs(multiple / DITHERED_MULTIPLE - 1))
