"""Ranks two copies that differ by no more than the rounding of their samples to whole numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Audio, Doubles
from acd_core.comparing.bandwidth import Spectrum
from acd_core.comparing.observations import SIDES, UNDECIDED, Observations
from acd_core.comparing.tape import Tape

# Rounding leaves noise of one of these multiples of Encoding.rounding_density: without dither, and with it.
MULTIPLES = (1, 3)
# The measured power of such noise is within this share of that.
_MAX_MISFIT = 0.25
# Four bits more make rounding 256 times fainter. No change of rate or of channels comes near this ratio.
_OTHER_DEPTH_RATIO = 50
# The strongest shaping raises the noise at the top to this many times that of plain rounding.
_MAX_SHAPED = 10_000
_CODEC_NAMES = {"mp3": "MP3", "aac": "AAC", "opus": "Opus", "vorbis": "Vorbis", "ac3": "AC-3", "wmav2": "WMA"}


@dataclass(frozen=True)
class Encoding:
    """How one side is stored."""

    codec: str
    lossless: bool
    # It is 0 where the decoder does not say, or the file was not read to its end.
    bitrate_kbps: float
    bit_depth: int
    rate_hz: int
    # The power of its rounding noise for each hertz, at the level at which the two sides are compared.
    rounding_density: float
    has_eight_bit_values: bool

    @classmethod
    def of(cls, audio: Audio, tape: Tape, scale: float) -> Encoding:
        size_bytes = audio.coded.size_bytes if audio.coded else 0
        bitrate_kbps = size_bytes * 8 / 1000 * tape.rate_hz / tape.n_samples if tape.n_samples else 0
        density = tape.rounding_density * scale**2
        codec, rate_hz = audio.codec.partition("+")[0], tape.own_rate_hz
        return cls(codec, audio.lossless, bitrate_kbps, tape.bit_depth, rate_hz, density, tape.has_eight_bit_values)

    @property
    def codec_name(self) -> str:
        return _CODEC_NAMES.get(self.codec, self.codec)


def report_rounding(found: Observations, sides: tuple[Encoding, Encoding], densities: Doubles) -> None:
    """The side that was rounded last is the one whose step fits the residual, given as its density in each band."""
    # A resampler's ripple shows in the loudest bands.
    density = float(np.quantile(densities, 0.3))
    coarse, fine = sorted(SIDES, key=lambda side: -sides[side].rounding_density)
    ratio = sides[coarse].rounding_density / sides[fine].rounding_density
    misfits = [_misfit(density / side.rounding_density) for side in sides]
    # Whatever made one side mono, or took its treble, has also rounded it again.
    is_accounted_for = any(found.shortfalls)
    bit_depth = sides[coarse].bit_depth
    has_fewer_bits = bit_depth < sides[fine].bit_depth
    if not has_fewer_bits and sides[coarse].rate_hz < sides[fine].rate_hz and not is_accounted_for:
        # Dither on an upsampled copy can look just like the rounding of a downsampled one.
        if misfits[fine] < min(misfits[coarse], _MAX_MISFIT):
            found.shortfalls[fine].append("rounded a second time")
        elif densities.max() > 0.05 * sides[fine].rounding_density:
            found.doubt = UNDECIDED
    elif density > 0.7 * sides[coarse].rounding_density and ratio > (_OTHER_DEPTH_RATIO if is_accounted_for else 2):
        found.shortfalls[coarse].append(f"only {bit_depth} bits" if has_fewer_bits else "rounded at a lower level")
        # Dither on the finer side may fit better still.
        if misfits[fine] < min(misfits[coarse], _MAX_MISFIT):
            found.doubt = UNDECIDED
    elif sides[coarse].lossless and not is_accounted_for:
        if min(misfits) < _MAX_MISFIT and ratio > 1.05:
            found.shortfalls[np.argmin(misfits)].append("rounded a second time")
        elif ratio < 2 and densities.max() > 0.05 * sides[fine].rounding_density:
            # The two have one step and other samples, and nothing shows which came first.
            found.doubt = UNDECIDED


def shaped_side(sides: tuple[Encoding, Encoding], spectrum: Spectrum) -> int | None:
    """Return the side that was cut to fewer bits with shaped dither, which moves the noise into the top octave."""
    coarse, fine = sorted(SIDES, key=lambda side: sides[side].bit_depth)
    if not (sides[0].lossless and sides[1].lossless) or sides[coarse].bit_depth == sides[fine].bit_depth:
        return None
    power = spectrum.power / (spectrum.hz[1] - spectrum.hz[0]) / sides[coarse].rounding_density
    middle, top = power[:, (spectrum.hz > 1000) & (spectrum.hz < 6000)], power[:, spectrum.hz > 16_000]
    if not top.size or not 0.01 < middle[2].mean() < 1 or not 3 < top[2].mean() < _MAX_SHAPED:
        return None
    # The finer side must not be the one that has more at the top.
    return coarse if top[coarse].mean() > 0.98 * top[fine].mean() else None


def is_just_rounding(densities: Doubles, sides: tuple[Encoding, Encoding]) -> bool:
    """Say whether the residual is, in every band above the lowest, just what rounding would leave."""
    return all(_misfit(each / sum(side.rounding_density for side in sides)) < _MAX_MISFIT for each in densities[1:])


def _misfit(multiple: float) -> float:
    return min(abs(multiple / each - 1) for each in MULTIPLES)
