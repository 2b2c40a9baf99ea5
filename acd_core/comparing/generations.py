"""Explains the noise between two copies of the same audio, and so says which of them is further from the original.

Each side can only account for so much: a lossless file for its rounding, and a lossy one for its codec's steps. The
side that accounts for the noise is the poorer copy. Noise that neither accounts for is an edit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from acd_core.comparing.bandwidth import Cut
from acd_core.comparing.cells import BAND_TOPS_HZ, BINS_PER_CELL, Cells
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import SIDES, Observations
from acd_core.comparing.quantisation import Probes

# Rounding leaves this many times the power of a twelfth of a step squared: without dither, and with it.
_ROUNDING_MULTIPLES = (1, 3)
# The measured power of such noise is within this share of that.
_ROUNDING_MISFIT = 0.25
# A good resampler or filter changes the sound that it passes by less than this share of its power.
_RESAMPLING_SHARE = 1e-7
# Decoders, resamplers and clipped peaks leave a decoded file at least this close to the lossy one.
_DECODED_WITHIN_DB = -45
# The range of Grid.distance that rounding gives, and how many zeros it takes to measure that.
_ROUNDED, _SURE_ZEROS = (0.3, 0.47), 100
# The share of lines that fall outside their steps beside a codec's source, and beside a finer encode of that source.
_SOURCE_OUTFLOW, _SIBLING_OUTFLOW = 0.025, 0.06
# Two encodes of equal quality are 1.4 times as far apart as each is from their source. These allow a little more.
_SIBLING_DISTANCE, _SIBLING_SHARE = 0.7, 0.25
# An encode keeps about 0.6 bits of its source's detail for each bit that it spends, and seldom more than this.
_SOURCE_SHARE = 0.85
_CLEARLY_MORE_BITS = 1.25
_LOW_BITRATE_KBPS, _LOW_BITRATE_TOP_HZ = 128, 17_500
_BRIEF_S = 1.0
_UNDECIDED = "neither can be shown to be the better copy"
_CODEC_NAMES = {"mp3": "MP3", "aac": "AAC", "opus": "Opus", "vorbis": "Vorbis", "ac3": "AC-3", "wmav2": "WMA"}


@dataclass(frozen=True)
class Encoding:
    """How one side is stored."""

    codec: str
    lossless: bool
    bitrate_kbps: float
    bit_depth: int
    # At the level at which the two are compared, and for each hertz.
    rounding_density: float

    @property
    def codec_name(self) -> str:
        return _CODEC_NAMES.get(self.codec, self.codec)


class Noise:
    """Sums up the residual."""

    def __init__(self) -> None:
        self._n_frames, self._frame_s, self._agreed_bits = 0, 1.0, 0.0
        self._sound, self._residual, self._worst, self._widths_hz = np.zeros((4, len(BAND_TOPS_HZ)))

    def feed(self, cells: Cells) -> None:
        if not len(frames := np.flatnonzero(cells.is_counted)):
            return
        residual = (cells.residual @ cells.to_bands).sum(axis=0)[frames]
        sound = cells.band_power[:, frames].min(axis=0)
        self._sound += sound.sum(axis=0)
        self._residual += residual.sum(axis=0)
        unexplained = residual - _RESAMPLING_SHARE * sound.sum(axis=1, keepdims=True)
        self._worst = np.maximum(self._worst, unexplained.max(axis=0))
        self._n_frames, self._frame_s = self._n_frames + len(frames), cells.frame_s
        # Rounding is independent in each channel, so the mid and the side each get half of it.
        self._widths_hz = cells.to_bands.sum(axis=0) * (cells.hz[1] - cells.hz[0]) * max(1, len(cells.residual) - 1)
        some = frames[:: 1 + len(frames) // 24]
        ratios = np.minimum(*cells.power[:, :, some]) / (cells.residual[:, some] + 1e-16)
        self._agreed_bits += BINS_PER_CELL * float(np.log2(np.maximum(ratios, 1)).sum()) * len(frames) / len(some)

    @property
    def duration_s(self) -> float:
        return self._frame_s * max(self._n_frames, 1)

    @property
    def agreed_kbps(self) -> float:
        """How many bits a second it takes to describe the sound as exactly as the two sides agree on it."""
        return self._agreed_bits / 1000 / self.duration_s

    def level_db(self, top_hz: float) -> float:
        """The residual's power beside the sound's."""
        bands = self._bands(top_hz)
        return float(10 * np.log10((self._residual[bands].sum() + 1e-20) / (self._sound[bands].sum() + 1e-20)))

    def density(self, top_hz: float, quantile: float = 0.3) -> float:
        """The residual's power for each hertz. The default passes over the bands where a resampler's ripple shows."""
        bands = self._bands(top_hz)
        return float(np.quantile(self._residual[bands] / self._widths_hz[bands], quantile) / self._n_frames)

    def is_within(self, density: float, top_hz: float) -> bool:
        """Say whether rounding noise of this density accounts for the residual at every moment."""
        bands = self._bands(top_hz)
        # Noise in a narrow band swings widely from frame to frame.
        allowed = max(_ROUNDING_MULTIPLES) * density * (2 * self._widths_hz[bands] + 600)
        return self._n_frames > 0 and bool(np.all(self._worst[bands] <= allowed))

    def is_white(self, density: float, top_hz: float) -> bool:
        """Say whether the residual is, in every band, just what rounding noise of this density would be."""
        bands = self._bands(top_hz) & (np.array(BAND_TOPS_HZ) > BAND_TOPS_HZ[0])
        multiples = self._residual[bands] / self._widths_hz[bands] / self._n_frames / density
        return max(map(_rounding_misfit, multiples)) < _ROUNDING_MISFIT

    def _bands(self, top_hz: float) -> np.typing.NDArray[np.bool_]:
        return (np.array(BAND_TOPS_HZ) <= max(top_hz, BAND_TOPS_HZ[1])) & (self._widths_hz > 0)


class Generations:
    """Judges a pair in which no difference was found."""

    def __init__(
        self, sides: tuple[Encoding, Encoding], noise: Noise, probes: Probes, top_hz: float, limits: Limits
    ) -> None:
        self._sides, self._noise, self._top_hz, self._limits = sides, noise, top_hz, limits
        self._grid = cache(lambda side: probes.grid(side, None if sides[side].lossless else sides[side].codec))

    def report(self, found: Observations, cut: Cut | None, is_rounding: bool) -> None:
        query, reference = self._sides
        if is_rounding and query.lossless == reference.lossless:
            # Whatever made one side mono, or took its treble, also accounts for the rounding.
            if not any(found.shortfalls):
                self._report_rounding(found)
            elif cut and cut.may_be_noise:
                found.doubt = _UNDECIDED
        elif sources := [side for side in SIDES if self._is_copied(side)]:
            self._report_copying(found, max(sources, key=self._share))
        elif is_rounding and self._noise.is_white(query.rounding_density + reference.rounding_density, self._top_hz):
            found.doubt = _UNDECIDED
        elif len(poorer := self._poorer_sides(cut, is_rounding)) == 1:
            found.shortfalls[poorer[0]].append(self._how_made(poorer[0]))
        elif poorer or any(map(self._may_be_sibling, SIDES)):
            found.doubt = _UNDECIDED
        else:
            level_db = -self._noise.level_db(self._top_hz)
            found.differences.append(f"differs throughout, by a sound {level_db:.0f} dB under the rest")

    def _report_rounding(self, found: Observations) -> None:
        density, sides = self._noise.density(self._top_hz), self._sides
        coarse, fine = sorted(SIDES, key=lambda side: -sides[side].rounding_density)
        ratio = sides[coarse].rounding_density / sides[fine].rounding_density
        misfits = [_rounding_misfit(density / side.rounding_density) for side in sides]
        if density > 0.7 * sides[coarse].rounding_density and ratio > 2:
            has_fewer = sides[coarse].bit_depth < sides[fine].bit_depth
            found.shortfalls[coarse].append(
                f"only {sides[coarse].bit_depth} bits" if has_fewer else "rounded at a lower level"
            )
            # Dither on the finer side would leave the same noise.
            found.doubt = _UNDECIDED * (misfits[fine] < min(misfits[coarse], _ROUNDING_MISFIT))
        elif sides[coarse].lossless and min(misfits) < _ROUNDING_MISFIT and ratio > 1.05:
            found.shortfalls[np.argmin(misfits)].append("rounded a second time")
        elif (
            ratio < 2
            and sides[coarse].lossless
            and self._noise.density(self._top_hz, 1) > 0.05 * sides[fine].rounding_density
        ):
            found.doubt = _UNDECIDED

    def _report_copying(self, found: Observations, source: int) -> None:
        copy = self._sides[1 - source]
        if copy.lossless and self._noise.level_db(self._top_hz) > _DECODED_WITHIN_DB:
            found.doubt = _UNDECIDED
        else:
            found.shortfalls[1 - source].append(f"made from the {self._sides[source].codec_name} file")

    def _share(self, side: int) -> float:
        """The detail on which the two agree, as a share of the bits that a side spends."""
        return self._noise.agreed_kbps / self._sides[side].bitrate_kbps

    def _is_copied(self, side: int) -> bool:
        return not self._sides[side].lossless and bool(self._limits.exceeded("detail_share", self._share(side)))

    def _poorer_sides(self, cut: Cut | None, is_rounding: bool) -> list[int]:
        """Return the sides whose own codec accounts for the noise."""
        lossy = [side for side in SIDES if not self._sides[side].lossless]
        if len(lossy) == 1 and (is_rounding or self._accounts_for_noise(lossy[0], cut)):
            return lossy
        if len(lossy) == 2:
            return [side for side in SIDES if self._is_coarser(side, cut)]
        return [side for side in SIDES if side not in lossy and self._was_laundered(side, cut)]

    def _accounts_for_noise(self, side: int, cut: Cut | None) -> bool:
        """Say whether a lossy side is as far from the other as an encode is from its source, and no further."""
        bitrate_kbps, grid = self._sides[side].bitrate_kbps, self._grid(side)
        if cut and cut.side == side and cut.hz < _LOW_BITRATE_TOP_HZ and bitrate_kbps > 1.2 * _LOW_BITRATE_KBPS:
            # Its encoder would have kept more treble, so it was made from a file of a low bitrate.
            grid, bitrate_kbps = None, _LOW_BITRATE_KBPS
        # A codec cannot spend its bits well on a brief sound, and WMA needs far more for the same detail than others.
        share = self._noise.agreed_kbps / bitrate_kbps * (1 + _BRIEF_S / self._noise.duration_s)
        measure = "wma_bits_per_detail" if self._sides[side].codec.startswith("wma") else "bits_per_detail"
        is_close = self._noise.level_db(self._top_hz) < _DECODED_WITHIN_DB
        if grid and grid.n_zeros >= _SURE_ZEROS:
            if self._limits.exceeded("step_distance", grid.distance) | self._limits.exceeded(
                "underflow", grid.underflow
            ):
                return False
            # Anything less exact may be the trace of an earlier codec, which a high bitrate passes on.
            is_close |= grid.distance > _ROUNDED[0] and grid.outflow < _SOURCE_OUTFLOW
        return is_close or not self._limits.exceeded(measure, 1 / max(share, 1e-3))

    def _is_coarser(self, side: int, cut: Cut | None) -> bool:
        """The same for two lossy sides, where the other must not be closer than a source would be, either."""
        own, other, grid = self._sides[side], self._sides[1 - side], self._grid(side)
        if grid and grid.n_zeros >= _SURE_ZEROS:
            is_rounded = _ROUNDED[0] < grid.distance < _ROUNDED[1] and grid.outflow < _SIBLING_OUTFLOW
            return is_rounded and self._accounts_for_noise(side, cut)
        is_smaller = _CLEARLY_MORE_BITS * own.bitrate_kbps < other.bitrate_kbps
        return is_smaller and self._share(side) < _SOURCE_SHARE and self._accounts_for_noise(side, cut)

    def _was_laundered(self, side: int, cut: Cut | None) -> bool:
        """Say whether a lossless side is a decoded lossy file, and the other side is what the codec was given."""
        grid = self._grid(side)
        if grid is None or grid.n_zeros < 2 * _SURE_ZEROS or grid.distance < _ROUNDED[0]:
            return False
        if cut and cut.side == side:
            # Nothing that was made from this side could have more treble, so a finer encode will do for the source.
            return grid.outflow < _SIBLING_OUTFLOW
        return bool(self._limits.exceeded("rounding_proof", -grid.outflow))

    def _may_be_sibling(self, side: int) -> bool:
        """Say whether the noise is no more than two encodes of one source have between them."""
        if self._sides[side].lossless:
            grid = self._grid(side)
            return grid is not None and grid.distance > _ROUNDED[0] and grid.outflow < _SIBLING_OUTFLOW
        grid = self._grid(side)
        return self._share(side) > _SIBLING_SHARE and (grid is None or grid.distance < _SIBLING_DISTANCE)

    def _how_made(self, side: int) -> str:
        own = self._sides[side]
        if own.lossless and (grid := self._grid(side)):
            return f"made from {'a Vorbis file' if grid.name == 'Vorbis' else f'an {grid.name}'}"
        return f"re-encoded as {own.codec_name} at {own.bitrate_kbps:.0f} kbps"


def _rounding_misfit(multiple: float) -> float:
    return min(abs(multiple / each - 1) for each in _ROUNDING_MULTIPLES)
