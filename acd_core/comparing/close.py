"""The close comparison: both files' audio, aligned to the sample, in every channel and over the whole band.

It reads each file once, a few seconds at a time. The search finds and places a copy; this decides what it is.
"""

from __future__ import annotations

from acd_core.audio import Audio
from acd_core.comparing.additions import Additions
from acd_core.comparing.alignment import Aligner
from acd_core.comparing.bandwidth import Spectrum
from acd_core.comparing.cells import BAND_TOPS_HZ, Cells
from acd_core.comparing.channels import Channels
from acd_core.comparing.ends import Ends
from acd_core.comparing.generations import Encoding, Generations, Noise
from acd_core.comparing.kinds import Line
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.moments import Moments
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.comparing.quantisation import Probes
from acd_core.comparing.tape import Tape, frame_samples
from acd_core.comparing.tone import Clipping, Echoes, Equaliser, Levels
from acd_core.records import clock

# EQ is judged up to here, where the lowpass filters of codecs begin.
_EQ_TOP_HZ = 14_500
# Those filters, and resamplers, are flat up to this share of the frequency at which nothing is left.
_FLAT_SHARE = 0.75


def compare_closely(query: Audio, reference: Audio, line: Line, limits: Limits | None = None) -> Observations:
    """Compare two recordings at the same speed and pitch. Raise DecodeError if either cannot be read."""
    comparison = _Comparison((query, reference), line, limits or Limits(line.length_s))
    comparison.listen()
    return comparison.report()


class _Comparison:
    def __init__(self, audios: tuple[Audio, Audio], line: Line, limits: Limits) -> None:
        self._audios, self._line, self._limits = audios, line, limits
        self._tapes = query, reference = Tape(audios[0].blocks), Tape(audios[1].blocks)
        self._aligner = Aligner(query, reference, line.offset_s, line.span_s)
        self._rate_hz = self._aligner.rate_hz
        self._mixer = Mixer(query.n_channels, reference.n_channels, frame_samples(self._rate_hz))
        self._moments, self._ends, self._channels = (
            Moments(limits, (audios[0].lossless, audios[1].lossless)),
            Ends(self._rate_hz),
            Channels(limits, self._mixer),
        )
        self._equaliser, self._levels = Equaliser(limits), Levels(limits)
        self._echoes, self._clipping, self._additions = Echoes(limits), Clipping(limits), Additions(limits)
        self._spectrum, self._noise, self._probes = Spectrum(), Noise(), Probes()

    def listen(self) -> None:
        for piece in self._aligner:
            cells = Cells.of(mixed := self._mixer.mix(piece), self._rate_hz)
            changed = self._moments.feed(cells)
            self._equaliser.feed(cells, changed)
            self._levels.feed(cells, changed)
            self._echoes.feed(mixed, self._rate_hz)
            self._clipping.feed(mixed, any(cells.is_mono))
            self._additions.feed(cells)
            self._channels.feed(cells)
            self._ends.feed(mixed, self._rounding_powers)
            self._spectrum.feed(cells)
            self._noise.feed(cells)
            self._probes.feed(mixed)

    def report(self) -> Observations:
        found, (query, reference) = Observations(), self._audios
        shared_hz, cut = self._spectrum.find_cut(self._tapes, self._audios)
        top_hz = _FLAT_SHARE * shared_hz
        self._channels.report(found, (query.lossless, reference.lossless), self._rounding_powers)
        self._equaliser.report(found, min(top_hz, _EQ_TOP_HZ))
        self._echoes.report(found)
        self._levels.report(found)
        self._moments.report(found)
        found.differences += _jump_phrases(self._aligner)
        if self._line.span_s is None:
            self._ends.report(found, (query.lossless, reference.lossless))
        encodings = self._encoding(QUERY), self._encoding(REFERENCE)
        if not (is_rounding := self._is_rounding(sum(each.rounding_density for each in encodings), shared_hz)):
            self._additions.report(found, self._spectrum, min(0.95 * shared_hz, BAND_TOPS_HZ[-2]))
        if cut:
            found.shortfalls[cut.side].insert(0, str(cut))
            found.flawed[cut.side] |= cut.hz < _EQ_TOP_HZ
        n_shortfalls = list(map(len, found.shortfalls))
        if not found.differences:
            Generations(encodings, self._noise, self._probes, top_hz, self._limits).report(found, cut, is_rounding)
        for side in SIDES:
            # Encoding and decoding clip a few peaks, so a later generation may be clipped and still be a plain copy.
            if self._clipping.is_clipped[side] and len(found.shortfalls[side]) == n_shortfalls[side]:
                found.flawed[side] = True
                found.differences.insert(0, on_side("clipped", side))
        if any(tape.changes_format for tape in self._tapes):
            found.doubt = "the sample rate or the channels change within one of the two"
        return found

    @property
    def _rounding_powers(self) -> tuple[float, float]:
        return self._tapes[0].rounding_power, self._tapes[1].rounding_power

    def _is_rounding(self, density: float, shared_hz: float) -> bool:
        """Say whether rounding noise of this density is all that parts the two, as far up as they can agree."""
        if not self._noise.is_within(density, _FLAT_SHARE * shared_hz):
            return False
        if shared_hz < self._rate_hz / 2 or self._tapes[0].own_rate_hz != self._tapes[1].own_rate_hz:
            return True
        ours, _, residual = self._spectrum.power
        return bool(residual.mean() < 4 * density * (self._spectrum.hz[1] - self._spectrum.hz[0]) + 1e-9 * ours.mean())

    def _encoding(self, side: int) -> Encoding:
        audio, tape = self._audios[side], self._tapes[side]
        bitrate_kbps = (audio.coded.size_bytes if audio.coded else 0) * 8 / 1000 / (
            (tape.n_samples or 1) / tape.rate_hz
        ) or 1
        density = tape.rounding_power * self._mixer.scales[side] ** 2 / (tape.own_rate_hz / 2)
        return Encoding(audio.codec.partition("+")[0], audio.lossless, bitrate_kbps, tape.bit_depth, density)


def _jump_phrases(aligner: Aligner) -> list[str]:
    jumps, rate_hz = aligner.jumps, aligner.rate_hz
    if len(jumps) > 5 or aligner.n_slips > 2:
        return ["timing drifts"]
    return [
        f"{abs(jump.skipped_samples) * 1000 / rate_hz:.1f} ms {'cut' if jump.skipped_samples > 0 else 'inserted'} "
        f"at {clock(max(jump.position, 0) / rate_hz, 1)}"
        for jump in jumps
    ]
