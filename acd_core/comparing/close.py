"""Close comparison: subtracts two recordings sample by sample, in every channel and over the whole band.

The search has found and placed a copy, and this module decides how it differs and which file is the better one. Each
file is read once, a few seconds at a time, and passes through these stages:

1. `sample_reader` and `alignment` give the same stretch of both files, lined up to a fraction of a sample.
2. `mixing` brings the two to the same channels and level, and `cells` takes their spectrograms.
3. Each detector is fed every piece, and at the end reports one kind of edit if it has found it.
4. If there is no edit, `generations` says which file is the poorer copy.

The modules share these terms:

- A *side* is one of the two files. In `ours, theirs`, the first is the query's and the second the reference's. The
  *side channel* is something else: half the difference between left and right, as the *mid* is half their sum.
- The *residual* is the query minus the reference, after alignment and mixing.
- A *piece* lasts about 9 s, a *frame* about 46 ms, and a *block* about 3 ms.
- A *column* is a range of about 86 Hz in a spectrogram, and a *cell* is one column of one frame.
- A *density* is a power for each hertz.
"""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from acd_core.audio import Audio
from acd_core.comparing.alignment import Aligner
from acd_core.comparing.band_levels import BandLevelDetector
from acd_core.comparing.bandwidth import Cutoff, MeanSpectrum
from acd_core.comparing.cells import Cells
from acd_core.comparing.channels import ChannelDetector
from acd_core.comparing.clicks import find_clicks
from acd_core.comparing.clipping import ClippingDetector
from acd_core.comparing.critical_bands import find_louder_bands
from acd_core.comparing.downmix import DownmixDetector
from acd_core.comparing.dropouts import DropoutDetector
from acd_core.comparing.echoes import EchoDetector
from acd_core.comparing.ends import EndDetector
from acd_core.comparing.eq import EqDetector
from acd_core.comparing.frames import frame_samples
from acd_core.comparing.generations import GenerationJudge
from acd_core.comparing.kinds import Line
from acd_core.comparing.levels import LevelDetector
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.moments import ChangedMoments
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.comparing.quantisation import QuantisationMeter
from acd_core.comparing.residual import ResidualMeter
from acd_core.comparing.rounding import DITHERED_MULTIPLE, Encoding, noise_shaped_side
from acd_core.comparing.sample_reader import SampleReader
from acd_core.comparing.steady_sound import SteadySoundDetector
from acd_core.comparing.waveforms import WaveformDetector

# The lowpass filters of codecs begin above this frequency. EQ is judged up to it, and a lower cutoff is a flaw.
_EQ_TOP_HZ = 14_500
# Above this frequency, Opus keeps nothing of a sound but its level in one wide band.
_LEVELS_TOP_HZ = 15_600
# Noise-shaped dither is no stronger than plain dither under this frequency.
_UNSHAPED_TOP_HZ = 8000
# A lowpass filter is exact up to the first share of its cutoff, and roughly keeps the level up to the second. Both were
# set by hand. With higher shares, the slope of a codec's filter would be reported as an edit.
_EXACT_SHARE = 0.75
_LEVEL_SHARE = 0.85
# Two files that differ only by rounding have at most this many times the power of dither between them: in one block
# at either end, and on average. Both were set by hand, and a block needs more room because its power varies more.
_END_DITHER_ALLOWANCE = 3
_MEAN_DITHER_ALLOWANCE = 1.3
# The comparison's own arithmetic may leave this share of the sound's power in the residual.
_ARITHMETIC_ERROR_SHARE = 1e-9
# numpy copies the rows of a sliced or broadcast array into its buffer if they are much shorter than that buffer. With
# one this small, it works on frames and spectra where they lie, in about half the time.
_UFUNC_BUFFER_VALUES = 1024


def compare_closely(query: Audio, reference: Audio, line: Line, limits: Limits | None = None) -> Observations:
    """Compare two recordings at the same speed and pitch. Raise DecodeError if either cannot be read."""
    limits = limits or Limits(line.length_s, (query, reference))
    with closing(SampleReader(query.blocks)) as one, closing(SampleReader(reference.blocks)) as other, np.errstate():
        # Leaving `errstate` restores the buffer's size.
        np.setbufsize(_UFUNC_BUFFER_VALUES)
        comparison = _Comparison((query, reference), (one, other), line, limits)
        comparison.measure()
        return comparison.report()


class _Comparison:
    """Wires the stages of one comparison together."""

    def __init__(
        self, audios: tuple[Audio, Audio], readers: tuple[SampleReader, SampleReader], line: Line, limits: Limits
    ) -> None:
        self._audios = audios
        self._line = line
        self._limits = limits
        self._readers = readers
        query, reference = readers
        self._aligner = Aligner(query, reference, line.offset_s, line.span_s)
        self._rate_hz = self._aligner.rate_hz
        self._mixer = Mixer(query.n_channels, reference.n_channels, frame_samples(self._rate_hz))
        self._dropouts = DropoutDetector()
        self._band_levels = BandLevelDetector(limits, audios)
        self._moments = ChangedMoments(
            WaveformDetector(limits, audios).find,
            self._band_levels.find_bursts,
            self._dropouts.find,
            partial(find_clicks, limits),
            self._band_levels.find_losses,
            partial(find_louder_bands, limits),
        )
        self._ends = EndDetector(self._rate_hz, limits, audios)
        self._channels = ChannelDetector(limits, self._mixer)
        self._downmix = DownmixDetector()
        self._eq = EqDetector(limits)
        self._levels = LevelDetector(limits)
        self._echoes = EchoDetector(limits)
        self._clipping = ClippingDetector(limits)
        self._steady_sound = SteadySoundDetector(limits)
        self._spectrum = MeanSpectrum()
        self._residual = ResidualMeter()
        self._quantisation = QuantisationMeter()

    def measure(self) -> None:
        """Read both files, and feed each piece to every detector."""
        for piece in self._aligner:
            mixed = self._mixer.mix(piece)
            cells = Cells.of(mixed, self._rate_hz, self._rounding_powers)
            is_changed = self._moments.feed(cells)
            self._eq.feed(cells, is_changed)
            self._levels.feed(cells, is_changed)
            self._echoes.feed(mixed, self._rate_hz)
            self._clipping.feed(mixed, has_mono_side=any(cells.is_mono))
            self._steady_sound.feed(cells)
            self._channels.feed(cells)
            self._downmix.feed(cells)
            self._ends.feed(cells, self._rounding_powers)
            self._spectrum.feed(cells)
            self._residual.feed(cells)
            self._quantisation.feed(cells)

    def report(self) -> Observations:
        found = Observations(residual_share=self._residual.share)
        shared_hz, cutoff = self._spectrum.find_cutoff(self._readers, self._audios)
        query, reference = map(Encoding.of, self._audios, self._readers, self._mixer.scales)
        encodings = replace(query, bitrate_kbps=query.bitrate_kbps or self._line.query_kbps), reference
        self._report_edits(found, shared_hz)
        shaped = None if found.differences else self._noise_shaped_side(encodings)
        if shaped is None:
            self._report_quality(found, encodings, shared_hz, cutoff)
        else:
            found.shortfalls[shaped].append(f"only {encodings[shaped].bit_depth} bits")
            self._report_clipping(found, is_later_generation=[False, False])
        if any(reader.changes_format for reader in self._readers):
            found.doubt = "the sample rate or the channels change within one of the two"
        return found

    def _report_edits(self, found: Observations, shared_hz: float) -> None:
        # The order matters. One edit moves several measures, so most detectors stay quiet once it has been named.
        is_lossless = self._audios[QUERY].lossless, self._audios[REFERENCE].lossless
        self._channels.report(found, has_mono_side=self._downmix.has_mono_side)
        self._downmix.report(found, is_lossless, self._rounding_powers)
        self._eq.report(found, min(_EXACT_SHARE * shared_hz, _EQ_TOP_HZ), self._levels.change_db)
        self._echoes.report(found)
        self._levels.report(found)
        self._moments.report(found, self._eq.tilt_db)
        self._dropouts.report(found)
        self._band_levels.report(found, shared_hz)
        self._aligner.report(found)
        if self._line.span_s is None:
            self._ends.report(found)

    def _report_quality(
        self, found: Observations, encodings: tuple[Encoding, Encoding], shared_hz: float, cutoff: Cutoff | None
    ) -> None:
        is_rounding = self._is_only_rounding(_dither_density(encodings), shared_hz)
        if not is_rounding:
            self._steady_sound.report(found, self._spectrum, min(_LEVEL_SHARE * shared_hz, _LEVELS_TOP_HZ))
        if cutoff:
            found.shortfalls[cutoff.side].insert(0, str(cutoff))
            found.flawed[cutoff.side] |= cutoff.hz < _EQ_TOP_HZ
        n_shortfalls = [len(found.shortfalls[side]) for side in SIDES]
        if not found.differences:
            top_hz = _EXACT_SHARE * shared_hz
            judge = GenerationJudge(
                encodings, self._residual, self._quantisation, self._limits, top_hz=top_hz, cutoff=cutoff
            )
            judge.report(found, is_rounding=is_rounding, is_clipped=self._clipping.is_clipped)
        is_later_generation = [len(found.shortfalls[side]) > n_shortfalls[side] for side in SIDES]
        self._report_clipping(found, is_later_generation)
        self._channels.report_dullness(found, min(shared_hz, _LEVELS_TOP_HZ))

    def _report_clipping(self, found: Observations, is_later_generation: list[bool]) -> None:
        # Encoding and decoding clip a few peaks, so a later generation may be clipped and still be a plain copy.
        for side in SIDES:
            if self._clipping.is_clipped[side] and not is_later_generation[side]:
                found.flawed[side] = True
                found.differences.insert(0, on_side("clipped", side))

    @property
    def _rounding_powers(self) -> tuple[float, float]:
        return self._readers[QUERY].rounding_power, self._readers[REFERENCE].rounding_power

    def _noise_shaped_side(self, encodings: tuple[Encoding, Encoding]) -> int | None:
        """Return the side that is the other one cut to fewer bits with noise-shaped dither, if there is one."""
        has_one_rate = encodings[QUERY].rate_hz == encodings[REFERENCE].rate_hz
        if has_one_rate and self._residual.stays_within(_dither_density(encodings), _UNSHAPED_TOP_HZ):
            return noise_shaped_side(encodings, self._spectrum)
        return None

    def _is_only_rounding(self, dither_density: float, shared_hz: float) -> bool:
        """Say whether dither of this density accounts for the whole residual, as far up as the two sides can agree."""
        if not self._residual.stays_within(dither_density, _EXACT_SHARE * shared_hz):
            return False
        is_resampled = self._readers[QUERY].own_rate_hz != self._readers[REFERENCE].own_rate_hz
        if shared_hz < self._rate_hz / 2 or is_resampled:
            return True
        # Neither side has been filtered, so the two must also agree at their very ends and at the top of the band.
        if self._ends.worst_residual > _END_DITHER_ALLOWANCE * dither_density * self._rate_hz / 2:
            return False
        ours, _, residual = self._spectrum.power
        allowed = _MEAN_DITHER_ALLOWANCE * dither_density * self._spectrum.column_hz
        return bool(residual.mean() < allowed + _ARITHMETIC_ERROR_SHARE * ours.mean())


def _dither_density(encodings: tuple[Encoding, Encoding]) -> float:
    """Return the density of the residual that would be left if both sides had been rounded with dither."""
    return DITHERED_MULTIPLE * sum(encoding.rounding_density for encoding in encodings)
