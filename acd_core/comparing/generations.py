"""Explains the noise between two copies of the same audio, and so says which of them is further from the original.

Each side can only account for so much: a lossless file for its rounding, and a lossy one for its codec's steps. The
side that accounts for the noise is the poorer copy. Noise that neither accounts for is an edit.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from acd_core.comparing.bandwidth import Cut
from acd_core.comparing.limits import Limits
from acd_core.comparing.noise import Noise
from acd_core.comparing.observations import SIDES, UNDECIDED, Observations
from acd_core.comparing.quantisation import Grid, Probes
from acd_core.comparing.rounding import Encoding, is_just_rounding, report_rounding

# The fitted limits say how far an encode can be from its source. The values here follow from how rounding works, and
# were checked on pairs from recipes/close_corpus.py.

# Decoders, resamplers and clipped peaks leave a decoded file at least this close to the lossy one.
_DECODED_WITHIN_DB = -45
# The range of Grid.distance that rounding gives, and how many zeros it takes to measure that.
_MIN_ROUNDED, _MAX_ROUNDED, _SURE_ZEROS = 0.3, 0.47, 100
# The share of lines that fall outside their steps beside a codec's source, and beside a finer encode of that source.
_SOURCE_OUTFLOW, _FINER_OUTFLOW = 0.025, 0.06
# An encode keeps about 0.6 bits of its source's detail for each bit that it spends, and seldom more than this.
_SOURCE_SHARE = 0.85
# Two encodes of one source and of equal quality are 1.4 times as far apart as each is from it.
_EQUAL_DISTANCE, _EQUAL_SHARE = 0.5, 0.4
# Further apart than this, they are not both plain encodes of it.
_FAR_DISTANCE, _FAR_SHARE = 0.7, 0.25
_MASKING_CODECS = {
    "mp3",
    "mp2",
    "aac",
    "opus",
    "vorbis",
    "ac3",
    "eac3",
    "wmav2",
    "wmapro",
    "musepack7",
    "musepack8",
    "dts",
}
_CLEARLY_MORE_BITS = 1.25
# Encoders keep sound above this frequency at any bitrate that is clearly over this one.
_LOW_BITRATE_TOP_HZ, _LOW_BITRATE_KBPS = 17_500, 128
# A codec spends about this many seconds' worth of bits on starting and ending, which tells on a brief sound.
_OVERHEAD_S = 1.0


class Generations:
    """Judges a pair in which no difference was found. `top_hz` is how far up the two can be expected to agree."""

    def __init__(
        self,
        sides: tuple[Encoding, Encoding],
        noise: Noise,
        probes: Probes,
        limits: Limits,
        *,
        top_hz: float,
        cut: Cut | None,
    ) -> None:
        self._sides, self._noise, self._limits, self._top_hz, self._cut = sides, noise, limits, top_hz, cut
        self._lossy = [side for side in SIDES if not sides[side].lossless]
        self._grid = cache(lambda side: probes.grid(side, None if sides[side].lossless else sides[side].codec))

    def report(self, found: Observations, *, is_rounding: bool, is_clipped: Sequence[bool]) -> None:
        """`is_rounding` says that the noise is never stronger than the rounding of samples could make it."""
        densities = self._noise.densities(self._top_hz)
        if is_rounding and len(self._lossy) != 1:
            report_rounding(found, self._sides, densities)
            if self._cut and (self._cut.may_be_noise or self._cut.is_steady):
                found.doubt = UNDECIDED
        elif not all(self._sides[side].bitrate_kbps for side in self._lossy):
            found.doubt = UNDECIDED
        elif sources := [side for side in self._lossy if self._limits.exceeded("detail_share", self._share(side))]:
            copy = 1 - max(sources, key=self._share)
            self._report_copying(found, copy, is_rounding or (is_clipped[copy] and self._is_very_close()))
        elif is_rounding and is_just_rounding(densities, self._sides):
            # A quiet file that was decoded from the lossy one looks like this, and so does a very exact encode.
            found.doubt = UNDECIDED
        elif self._lossy and (coarse := self._coarse_side(float(densities.min()))) is not None:
            own = self._sides[coarse]
            found.shortfalls[coarse].append(f"only {8 if own.has_eight_bit_values else own.bit_depth} bits")
            found.doubt = UNDECIDED
        elif len(poorer := self._lossy if is_rounding else self._poorer_sides()) == 1:
            found.shortfalls[poorer[0]].append(self._how_made(poorer[0]))
        elif poorer or any(map(self._may_be_sibling, SIDES)):
            found.doubt = UNDECIDED
        else:
            level_db = max(-self._noise.level_db(self._top_hz), 0)
            found.differences.append(f"differs throughout, by a sound {level_db:.0f} dB under the rest")

    def _share(self, side: int) -> float:
        """Return the detail on which the two agree, as a share of the bits that a lossy side spends."""
        return self._noise.agreed_kbps / self._sides[side].bitrate_kbps

    def _report_copying(self, found: Observations, copy: int, is_plain_decode: bool) -> None:
        """The two agree in more detail than the other side has bits for, which only a file made from it can."""
        if self._sides[copy].lossless and not is_plain_decode:
            found.doubt = UNDECIDED
        else:
            found.shortfalls[copy].append(f"made from the {self._sides[1 - copy].codec_name} file")

    def _coarse_side(self, density: float) -> int | None:
        """Return a side with fewer than 16 bits whose rounding may be part of the noise, which has this density."""
        for side, own in enumerate(self._sides):
            if density > 0.5 * own.rounding_density if own.bit_depth < 16 else own.has_eight_bit_values:
                return side
        return None

    def _poorer_sides(self) -> list[int]:
        """Return the sides whose own codec accounts for the noise."""
        if len(self._lossy) == 2:
            # Others, such as ADPCM, add plain hiss, which is heard more than a stronger noise that follows the music.
            return [side for side in SIDES if self._sides[1 - side].codec in _MASKING_CODECS and self._is_coarser(side)]
        return list(filter(self._accounts_for_noise, self._lossy)) or list(filter(self._was_laundered, SIDES))

    def _accounts_for_noise(self, side: int) -> bool:
        """Say whether a lossy side is as far from the other as an encode is from its source, and no further."""
        own, share, grid = self._sides[side], self._share(side), self._sure_grid(side)
        lacks_treble = self._is_cut(side, _LOW_BITRATE_TOP_HZ) and not (self._cut and self._cut.is_steady)
        if lacks_treble and own.bitrate_kbps > _CLEARLY_MORE_BITS * _LOW_BITRATE_KBPS:
            # It was made from a file of a low bitrate, whose noise it has too.
            grid, share = None, self._noise.agreed_kbps / _LOW_BITRATE_KBPS
        if grid:
            is_too_far = self._limits.exceeded("step_distance", grid.distance)
            # The other codecs merge channels, which moves some lines far even from their source.
            has_hiss = own.codec == "mp3" and self._limits.exceeded("mp3_finest_overflow", grid.finest_overflow)
            if self._limits.exceeded("underflow", grid.underflow) or is_too_far or has_hiss:
                return False
            # A less exact fit may be the trace of an earlier codec, which a high bitrate passes on.
            if grid.distance > _MIN_ROUNDED and grid.outflow < _SOURCE_OUTFLOW:
                return True
        share *= 1 + _OVERHEAD_S / self._noise.duration_s
        return self._is_very_close() or not self._limits.exceeded("bits_per_detail", 1 / max(share, 1e-3))

    def _is_coarser(self, side: int) -> bool:
        """The same for two lossy sides, where the other must not be closer than a source would be, either."""
        grid = self._sure_grid(side)
        is_smaller = _CLEARLY_MORE_BITS * self._sides[side].bitrate_kbps < self._sides[1 - side].bitrate_kbps
        if is_smaller and self._is_cut(side) and (grid is None or grid.distance < _EQUAL_DISTANCE):
            # With more treble the other cannot have been made from this side, so it only has to be about as good.
            return self._share(side) > _EQUAL_SHARE
        if grid:
            is_rounded = _MIN_ROUNDED < grid.distance < _MAX_ROUNDED and grid.outflow < _FINER_OUTFLOW
            return is_rounded and self._accounts_for_noise(side)
        return is_smaller and self._share(side) < _SOURCE_SHARE and self._accounts_for_noise(side)

    def _was_laundered(self, side: int) -> bool:
        """Say whether a lossless side is a decoded lossy file, and the other side is what that codec was given."""
        grid = None if side in self._lossy else self._grid(side)
        if grid is None or grid.n_zeros < 2 * _SURE_ZEROS or grid.distance < _MIN_ROUNDED:
            return False
        if self._is_cut(side):
            # Nothing that was made from this side could have more treble, so a finer encode will do for the source.
            return grid.outflow < _FINER_OUTFLOW
        return bool(self._limits.exceeded("rounding_proof", -grid.outflow))

    def _may_be_sibling(self, side: int) -> bool:
        """Say whether the noise is no more than two encodes of one source have between them."""
        grid = self._grid(side)
        if side in self._lossy:
            return self._share(side) > _FAR_SHARE and (grid is None or grid.distance < _FAR_DISTANCE)
        return grid is not None and grid.distance > _MIN_ROUNDED and grid.outflow < _FINER_OUTFLOW

    def _sure_grid(self, side: int) -> Grid | None:
        return grid if (grid := self._grid(side)) and grid.n_zeros >= _SURE_ZEROS else None

    def _is_cut(self, side: int, under_hz: float = float("inf")) -> bool:
        return self._cut is not None and self._cut.side == side and self._cut.hz < under_hz

    def _is_very_close(self) -> bool:
        return self._noise.level_db(self._top_hz) < _DECODED_WITHIN_DB

    def _how_made(self, side: int) -> str:
        own = self._sides[side]
        if own.lossless and (grid := self._grid(side)):
            return f"made from an {grid.name}"
        return f"re-encoded as {own.codec_name} at {own.bitrate_kbps:.0f} kbps"
