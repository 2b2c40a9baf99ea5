"""The close comparison: both files' audio, aligned to the sample, in every channel and over the whole band.

It reads each file once, a few seconds at a time. The search finds and places a copy; this decides what it is.
"""

from __future__ import annotations

from functools import partial

from acd_core.audio import Audio
from acd_core.comparing.additions import Additions
from acd_core.comparing.alignment import Aligner
from acd_core.comparing.bandwidth import Cut, Spectrum
from acd_core.comparing.cells import Cells
from acd_core.comparing.channels import Channels
from acd_core.comparing.clicks import find_clicks
from acd_core.comparing.clipping import Clipping
from acd_core.comparing.critical_bands import find_louder_bands
from acd_core.comparing.dropouts import Dropouts
from acd_core.comparing.echoes import Echoes
from acd_core.comparing.ends import Ends
from acd_core.comparing.generations import Generations
from acd_core.comparing.kinds import Line
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.moments import Moments
from acd_core.comparing.noise import Noise
from acd_core.comparing.observations import SIDES, Observations, on_side
from acd_core.comparing.quantisation import Probes
from acd_core.comparing.rounding import MULTIPLES, Encoding, shaped_side
from acd_core.comparing.stretches import Stretches
from acd_core.comparing.tape import Tape, frame_samples
from acd_core.comparing.tone import Equaliser, Levels
from acd_core.comparing.waveforms import Waveforms
from acd_core.comparing.width import Width

# EQ is judged up to here, where the lowpass filters of codecs begin.
_EQ_TOP_HZ = 14_500
# Above this, Opus keeps nothing of a sound but its level in one wide band.
_ADDITIONS_TOP_HZ = 15_600
# As shares of the frequency at which a lowpass leaves nothing: how far up it is exact, and about keeps the level.
_FLAT_SHARE, _LEVEL_SHARE = 0.75, 0.85
# Shaped dither is no stronger than plain dither under this frequency.
_UNSHAPED_TOP_HZ = 8000


def compare_closely(query: Audio, reference: Audio, line: Line, limits: Limits | None = None) -> Observations:
    """Compare two recordings at the same speed and pitch. Raise DecodeError if either cannot be read."""
    limits = limits or Limits(line.length_s, (query, reference))
    comparison = _Comparison((query, reference), line, limits)
    comparison.listen()
    return comparison.report()


class _Comparison:
    def __init__(self, audios: tuple[Audio, Audio], line: Line, limits: Limits) -> None:
        self._audios, self._line, self._limits = audios, line, limits
        self._tapes = query, reference = Tape(audios[0].blocks), Tape(audios[1].blocks)
        self._aligner = Aligner(query, reference, line.offset_s, line.span_s)
        self._rate_hz = self._aligner.rate_hz
        self._mixer = Mixer(query.n_channels, reference.n_channels, frame_samples(self._rate_hz))
        self._dropouts = Dropouts()
        self._stretches = Stretches(limits, audios)
        self._moments = Moments(
            Waveforms(limits, audios).find,
            self._stretches.find_bursts,
            self._dropouts.find,
            partial(find_clicks, limits),
            self._stretches.find_losses,
            partial(find_louder_bands, limits),
        )
        self._ends = Ends(self._rate_hz, limits, audios)
        self._channels = Channels(limits, self._mixer)
        self._width = Width()
        self._equaliser = Equaliser(limits)
        self._levels = Levels(limits)
        self._echoes = Echoes(limits)
        self._clipping = Clipping(limits)
        self._additions = Additions(limits)
        self._spectrum = Spectrum()
        self._noise = Noise()
        self._probes = Probes()

    def listen(self) -> None:
        for piece in self._aligner:
            cells = Cells.of(mixed := self._mixer.mix(piece), self._rate_hz, self._rounding_powers)
            changed = self._moments.feed(cells)
            self._equaliser.feed(cells, changed)
            self._levels.feed(cells, changed)
            self._echoes.feed(mixed, self._rate_hz)
            self._clipping.feed(mixed, any(cells.is_mono))
            self._additions.feed(cells)
            self._channels.feed(cells)
            self._width.feed(cells)
            self._ends.feed(cells, self._rounding_powers)
            self._spectrum.feed(cells)
            self._noise.feed(cells)
            self._probes.feed(mixed)

    def report(self) -> Observations:
        found = Observations()
        shared_hz, cut = self._spectrum.find_cut(self._tapes, self._audios)
        query, reference = map(Encoding.of, self._audios, self._tapes, self._mixer.scales)
        self._report_edits(found, shared_hz)
        if not found.differences and (shaped := self._shaped_side(query, reference)) is not None:
            found.shortfalls[shaped].append(f"only {(query, reference)[shaped].bit_depth} bits")
            self._report_clipping(found, is_decoded=[False, False])
        else:
            self._report_quality(found, (query, reference), shared_hz, cut)
        if any(tape.changes_format for tape in self._tapes):
            found.doubt = "the sample rate or the channels change within one of the two"
        return found

    def _report_quality(
        self, found: Observations, sides: tuple[Encoding, Encoding], shared_hz: float, cut: Cut | None
    ) -> None:
        is_rounding = self._is_rounding(sum(side.rounding_density for side in sides), shared_hz)
        level_top_hz = min(_LEVEL_SHARE * shared_hz, _ADDITIONS_TOP_HZ)
        if not is_rounding:
            self._additions.report(found, self._spectrum, level_top_hz)
        if cut:
            found.shortfalls[cut.side].insert(0, str(cut))
            found.flawed[cut.side] |= cut.hz < _EQ_TOP_HZ
        n_shortfalls = list(map(len, found.shortfalls))
        if not found.differences:
            top_hz = _FLAT_SHARE * shared_hz
            generations = Generations(sides, self._noise, self._probes, self._limits, top_hz=top_hz, cut=cut)
            generations.report(found, is_rounding=is_rounding, is_clipped=self._clipping.is_clipped)
        self._report_clipping(found, is_decoded=[len(found.shortfalls[side]) > n_shortfalls[side] for side in SIDES])
        self._channels.report_dullness(found, min(shared_hz, _ADDITIONS_TOP_HZ))

    def _report_clipping(self, found: Observations, is_decoded: list[bool]) -> None:
        """Encoding and decoding clip a few peaks, so a later generation may be clipped and still be a plain copy."""
        for side in SIDES:
            if self._clipping.is_clipped[side] and not is_decoded[side]:
                found.flawed[side] = True
                found.differences.insert(0, on_side("clipped", side))

    def _report_edits(self, found: Observations, shared_hz: float) -> None:
        """The order matters: a measure says less once an earlier one has named a change that would also move it."""
        lossless = self._audios[0].lossless, self._audios[1].lossless
        self._channels.report(found, has_mono_side=self._width.has_mono_side)
        self._width.report(found, lossless, self._rounding_powers)
        self._equaliser.report(found, min(_FLAT_SHARE * shared_hz, _EQ_TOP_HZ), self._levels.change_db)
        self._echoes.report(found)
        self._levels.report(found)
        self._moments.report(found, self._equaliser.tilt_db)
        self._dropouts.report(found)
        self._stretches.report(found, shared_hz)
        self._aligner.report(found)
        if self._line.span_s is None:
            self._ends.report(found)

    @property
    def _rounding_powers(self) -> tuple[float, float]:
        return self._tapes[0].rounding_power, self._tapes[1].rounding_power

    def _shaped_side(self, *sides: Encoding) -> int | None:
        dithered = max(MULTIPLES) * sum(side.rounding_density for side in sides)
        is_faint = sides[0].rate_hz == sides[1].rate_hz and self._noise.stays_within(dithered, _UNSHAPED_TOP_HZ)
        return shaped_side((sides[0], sides[1]), self._spectrum) if is_faint else None

    def _is_rounding(self, density: float, shared_hz: float) -> bool:
        """Say whether rounding noise of this density is all that parts the two, as far up as they can agree."""
        dithered = max(MULTIPLES) * density
        if not self._noise.stays_within(dithered, _FLAT_SHARE * shared_hz):
            return False
        if shared_hz < self._rate_hz / 2 or self._tapes[0].own_rate_hz != self._tapes[1].own_rate_hz:
            return True
        # No filter has been at either, so they must also agree at their very ends and in the very top of the band.
        if self._ends.worst_residual > 3 * dithered * self._rate_hz / 2:
            return False
        (ours, _, residual), hz = self._spectrum.power, self._spectrum.hz
        return bool(residual.mean() < 1.3 * dithered * (hz[1] - hz[0]) + 1e-9 * ours.mean())
