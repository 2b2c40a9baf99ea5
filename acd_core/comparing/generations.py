"""Close comparison: says which of two copies of the same audio is the poorer one, by explaining their difference.

Each file is a *side*, and what is left when one is subtracted from the other is the *residual*. A side can only account
for so much residual: a lossless file for the rounding of its samples, and a lossy file for its codec's noise. The side
that accounts for the residual is the later generation. A residual that neither accounts for is an edit.

Two measures show whether a codec accounts for it:

- The *fit* (see `quantisation`). A codec rounds transform coefficients to whole steps, and many of them to zero. The
  coefficients of its source lie within about half a step of the rounded ones. The fit's *distance* says how far the
  other side's coefficients are from those zeros, in steps. It is about 0.36 for the source, near 0 for a file that was
  made from the codec's output, and larger for audio that has been through something else.
- The *detail share*. The smaller the residual, the more information the two sides have in common, and that can be
  counted in bits a second. The detail share is that count divided by a lossy side's bitrate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from acd_core.audio import Doubles
from acd_core.comparing.bandwidth import Cutoff
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import SIDES, UNDECIDED, Observations
from acd_core.comparing.quantisation import QuantisationFit, QuantisationMeter
from acd_core.comparing.residual import ResidualMeter
from acd_core.comparing.rounding import Encoding, is_just_rounding, report_rounding

# limits.json says how far an encode can be from its source. The values here follow from how rounding works, and were
# checked on pairs from recipes/close_corpus.py.

# When a lossless file is just a lossy file decoded, the residual is at least this far under the audio. It is not zero,
# because decoders and resamplers differ slightly, and peaks may have been clipped.
_DECODED_WITHIN_DB = -45
# When the other side is the codec's source, `QuantisationFit.distance` is between these two fractions of a step.
_MIN_SOURCE_DISTANCE = 0.3
_MAX_SOURCE_DISTANCE = 0.47
# A fit is trusted only if it rests on at least this many coefficients that the codec rounded to zero.
_MIN_SURE_ZEROS = 100
# An outlier is a coefficient of the other side that the codec would have rounded to another value than it did. The
# codec's source has under the first share of outliers, and a better encode of that source has under the second.
_SOURCE_OUTLIER_SHARE = 0.025
_FINER_OUTLIER_SHARE = 0.06
# An encode that is compared with its source has a detail share of about 0.6, and seldom more than this.
_SOURCE_DETAIL_SHARE = 0.85
# Two equally good encodes of one source each add their own noise, so their residual is 1.4 times as large as that of
# an encode and its source. Their distance is then about 0.5 instead of 0.36, and their detail share about 0.4.
_EQUAL_DISTANCE = 0.5
_EQUAL_DETAIL_SHARE = 0.4
# With a greater distance or a smaller detail share than these, two files are not both plain encodes of one source.
_FAR_DISTANCE = 0.7
_FAR_DETAIL_SHARE = 0.25
# One bitrate is clearly higher than another if it is this many times as high.
_CLEARLY_HIGHER_RATIO = 1.25
# Encoders cut off the sound above _LOW_BITRATE_TOP_HZ only at about _LOW_BITRATE_KBPS or less. A file with that cut-off
# and a clearly higher bitrate was therefore made from a poorer file.
_LOW_BITRATE_TOP_HZ = 17_500
_LOW_BITRATE_KBPS = 128
# A codec spends about this many seconds' worth of bits on starting and ending, which matters in a brief sound.
_OVERHEAD_S = 1.0
# Rounding to few bits adds even noise at all frequencies. It may be part of the residual only if, at every frequency,
# the residual has at least this share of that noise's power.
_ROUNDING_SHARE = 0.5
# These codecs hide their noise under the music. Others, such as ADPCM, add plain hiss, which is heard even when it is
# weaker, so a file in one of those never counts as the better of two lossy files.
_PERCEPTUAL_CODECS = frozenset(
    {"mp3", "mp2", "aac", "opus", "vorbis", "ac3", "eac3", "wmav2", "wmapro", "musepack7", "musepack8", "dts"}
)


class GenerationJudge:
    """Judges a pair in which no detector found an edit. `top_hz` is how far up the two can be expected to agree."""

    def __init__(
        self,
        encodings: tuple[Encoding, Encoding],
        residual: ResidualMeter,
        quantisation: QuantisationMeter,
        limits: Limits,
        *,
        top_hz: float,
        cutoff: Cutoff | None,
    ) -> None:
        self._encodings = encodings
        self._residual = residual
        self._quantisation = quantisation
        self._limits = limits
        self._top_hz = top_hz
        self._cutoff = cutoff
        self._lossy_sides = [side for side in SIDES if not encodings[side].lossless]
        self._fits: dict[int, QuantisationFit | None] = {}

    def report(self, found: Observations, *, is_rounding: bool, is_clipped: Sequence[bool]) -> None:
        """Add the verdict to `found`.

        That is a shortfall (a way in which one side is poorer), a doubt (if the sides cannot be ranked), or a
        difference (if nothing explains the residual).

        `is_rounding` says that the residual is never stronger than the rounding of samples could make it.
        """
        densities = self._residual.densities(self._top_hz)
        if is_rounding and len(self._lossy_sides) != 1:
            report_rounding(found, self._encodings, densities)
            if self._cutoff and (self._cutoff.may_be_noise or self._cutoff.is_steady):
                found.doubt = UNDECIDED
        elif not all(self._encodings[side].bitrate_kbps for side in self._lossy_sides):
            found.doubt = UNDECIDED
        elif (source := self._lossy_source()) is not None:
            copy = 1 - source
            is_plain_decode = is_rounding or (is_clipped[copy] and self._is_very_close())
            if self._encodings[copy].lossless and not is_plain_decode:
                found.doubt = UNDECIDED
            else:
                found.shortfalls[copy].append(f"made from the {self._encodings[source].codec_name} file")
        elif is_rounding and is_just_rounding(densities, self._encodings):
            # This may be a quiet file that was decoded from the lossy one, or the source of a very exact encode.
            found.doubt = UNDECIDED
        elif self._lossy_sides and (coarse := self._coarsely_rounded_side(densities)) is not None:
            encoding = self._encodings[coarse]
            found.shortfalls[coarse].append(f"only {8 if encoding.has_eight_bit_values else encoding.bit_depth} bits")
            found.doubt = UNDECIDED
        else:
            self._report_codec_noise(found, self._lossy_sides if is_rounding else self._poorer_sides())

    def _report_codec_noise(self, found: Observations, poorer_sides: list[int]) -> None:
        if len(poorer_sides) == 1:
            (side,) = poorer_sides
            found.shortfalls[side].append(self._how_it_was_made(side))
        elif poorer_sides or any(map(self._may_share_a_source, SIDES)):
            found.doubt = UNDECIDED
        else:
            under_db = max(-self._residual.level_db(self._top_hz), 0)
            found.differences.append(f"differs throughout, by a sound {under_db:.0f} dB under the rest")

    def _detail_share(self, side: int) -> float:
        """Return the detail on which the two sides agree, as a share of the bits that a lossy side spends."""
        return self._residual.agreed_kbps / self._encodings[side].bitrate_kbps

    def _lossy_source(self) -> int | None:
        """Return the lossy side that the other side was made from, if there is one.

        Two files can have more information in common than a lossy one's bitrate carries only if the other was made
        from it.
        """
        sides = [side for side in self._lossy_sides if self._limits.exceeded("detail_share", self._detail_share(side))]
        return max(sides, key=self._detail_share, default=None)

    def _coarsely_rounded_side(self, densities: Doubles) -> int | None:
        """Return a side that has or once had fewer than 16 bits, if its rounding may be part of the residual."""
        for side, encoding in enumerate(self._encodings):
            if encoding.bit_depth < 16:
                if len(densities) and densities.min() > _ROUNDING_SHARE * encoding.rounding_density:
                    return side
            elif encoding.has_eight_bit_values:
                return side
        return None

    def _poorer_sides(self) -> list[int]:
        """Return the sides whose present or earlier codec accounts for the residual."""
        if len(self._lossy_sides) == 2:
            rivals = [side for side in SIDES if self._encodings[1 - side].codec in _PERCEPTUAL_CODECS]
            return [side for side in rivals if self._is_coarser_encode(side)]
        encodes = [side for side in self._lossy_sides if self._accounts_for_residual(side)]
        return encodes or [side for side in SIDES if self._is_decoded_encode(side)]

    def _accounts_for_residual(self, side: int) -> bool:
        """Say whether a lossy side is no further from the other side than an encode is from its source."""
        encoding, detail_share, fit = self._encodings[side], self._detail_share(side), self._sure_fit(side)
        has_lost_only_hiss = self._cutoff is not None and self._cutoff.is_steady
        lacks_treble = self._has_cutoff(side, under_hz=_LOW_BITRATE_TOP_HZ) and not has_lost_only_hiss
        if lacks_treble and encoding.bitrate_kbps > _CLEARLY_HIGHER_RATIO * _LOW_BITRATE_KBPS:
            # This side was made from a file of a low bitrate, and has that file's noise too.
            detail_share = self._residual.agreed_kbps / _LOW_BITRATE_KBPS
        elif fit:
            is_too_far = self._limits.exceeded("step_distance", fit.distance)
            # If the other side has added hiss, it has coefficients that are too large where this side's steps are
            # smallest. That shows only with MP3, as other codecs merge channels, which has the same effect.
            has_hiss = encoding.codec == "mp3" and self._limits.exceeded("mp3_finest_overflow", fit.finest_overflow)
            if self._limits.exceeded("underflow", fit.underflow) or is_too_far or has_hiss:
                return False
            # With more outliers than a source has, the detail share decides. The steps that were found may be those of
            # an earlier codec, and the other side can be this encode's source without fitting them.
            if fit.distance > _MIN_SOURCE_DISTANCE and fit.outlier_share < _SOURCE_OUTLIER_SHARE:
                return True
        detail_share *= 1 + _OVERHEAD_S / self._residual.duration_s
        return self._is_very_close() or not self._limits.exceeded("bits_per_detail", 1 / max(detail_share, 1e-3))

    def _is_coarser_encode(self, side: int) -> bool:
        """Say whether one of two lossy sides accounts for the residual, without the other having been made from it."""
        fit = self._sure_fit(side)
        is_smaller = _CLEARLY_HIGHER_RATIO * self._encodings[side].bitrate_kbps < self._encodings[1 - side].bitrate_kbps
        if is_smaller and self._has_cutoff(side) and (fit is None or fit.distance < _EQUAL_DISTANCE):
            # With more treble the other cannot have been made from this side, so it only has to be about as good.
            return self._detail_share(side) > _EQUAL_DETAIL_SHARE
        if fit:
            is_like_a_source = _MIN_SOURCE_DISTANCE < fit.distance < _MAX_SOURCE_DISTANCE
            return is_like_a_source and fit.outlier_share < _FINER_OUTLIER_SHARE and self._accounts_for_residual(side)
        return is_smaller and self._detail_share(side) < _SOURCE_DETAIL_SHARE and self._accounts_for_residual(side)

    def _is_decoded_encode(self, side: int) -> bool:
        """Say whether a lossless side is a decoded lossy file, and the other side is that file's source."""
        fit = None if side in self._lossy_sides else self._fit(side)
        if fit is None or fit.n_zeros < 2 * _MIN_SURE_ZEROS or fit.distance < _MIN_SOURCE_DISTANCE:
            return False
        if self._has_cutoff(side):
            # The other side has more treble, so it was not made from this one. It is then enough for it to be a better
            # encode of the same source.
            return fit.outlier_share < _FINER_OUTLIER_SHARE
        # Otherwise it takes very few outliers to prove that the other side is the source. `exceeded` tests for large
        # values, so the share is negated.
        return bool(self._limits.exceeded("rounding_proof", -fit.outlier_share))

    def _may_share_a_source(self, side: int) -> bool:
        """Say whether, for this side's codec, the residual is no more than two encodes of one source would leave."""
        fit = self._fit(side)
        if side in self._lossy_sides:
            return self._detail_share(side) > _FAR_DETAIL_SHARE and (fit is None or fit.distance < _FAR_DISTANCE)
        return fit is not None and fit.distance > _MIN_SOURCE_DISTANCE and fit.outlier_share < _FINER_OUTLIER_SHARE

    def _fit(self, side: int) -> QuantisationFit | None:
        """Look for a lossy side's own codec in it, or for any codec in a lossless side. The result is cached."""
        if side not in self._fits:
            encoding = self._encodings[side]
            self._fits[side] = self._quantisation.fit(side, None if encoding.lossless else encoding.codec)
        return self._fits[side]

    def _sure_fit(self, side: int) -> QuantisationFit | None:
        fit = self._fit(side)
        return fit if fit and fit.n_zeros >= _MIN_SURE_ZEROS else None

    def _has_cutoff(self, side: int, under_hz: float = math.inf) -> bool:
        return self._cutoff is not None and self._cutoff.side == side and self._cutoff.hz < under_hz

    def _is_very_close(self) -> bool:
        return self._residual.level_db(self._top_hz) < _DECODED_WITHIN_DB

    def _how_it_was_made(self, side: int) -> str:
        encoding = self._encodings[side]
        if encoding.lossless and (fit := self._fit(side)):
            return f"made from an {fit.name}"
        return f"re-encoded as {encoding.codec_name} at {encoding.bitrate_kbps:.0f} kbps"
