"""Lines two files up to a fraction of a sample, piece by piece, starting from the offset that the search found."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acd_core.audio import Block, Floats
from acd_core.comparing.delay import MAX_SLIP_SAMPLES, find_delay, spectrum
from acd_core.comparing.observations import Observations
from acd_core.comparing.tape import Tape, frame_samples
from acd_core.records import clock

# A piece is about 9 s. Successive pieces share this many frames at each end, so that every frame has its neighbours.
PIECE_FRAMES, MARGIN_FRAMES = 184, 4
# With many channels or a high rate a piece is shorter, so that it holds no more samples than this.
_MAX_PIECE_VALUES = 2_400_000
_PROBE_FRAMES = 4
# How far from the last offset a new one is looked for, once nothing is found close by. The search follows longer cuts.
_REACH_S = 1.5
# With less than this share of a probe unexplained, the lag is right and no other is looked for.
_SURE_MISFIT = 0.1


@dataclass(frozen=True)
class Piece:
    """The same stretch of both files, shaped (n_channels, n_samples), in whole frames and with its margins."""

    # The query's position at the end of the first margin.
    start: int
    query: Floats
    reference: Floats
    # Where the later file starts and the earlier one ends, in samples from the first, and perhaps far outside it.
    bounds: tuple[float, float]

    @property
    def shared(self) -> slice:
        """The samples that both files reach. Outside this, one of them is only padding."""
        return within(self.bounds, self.query.shape[1])


def within(bounds: tuple[float, float], n_samples: int) -> slice:
    return slice(*(int(min(max(bound, 0), n_samples)) for bound in bounds))


@dataclass(frozen=True)
class Jump:
    """At `position` the query skips this many of the reference's samples, or adds its own if they are negative."""

    position: int
    skipped_samples: float


class Aligner:
    """Iterate once. `lag` is the reference's position less the query's."""

    def __init__(self, query: Tape, reference: Tape, offset_s: float, span_s: tuple[float, float] | None) -> None:
        self._query, self._reference, self._span_s = query, reference, span_s
        self.rate_hz = query.rate_hz = reference.rate_hz = min(query.own_rate_hz, reference.own_rate_hz)
        self._frame = frame_samples(self.rate_hz)
        frame_values = self._frame * max(query.n_channels, reference.n_channels)
        self._piece_frames = max(min(PIECE_FRAMES, _MAX_PIECE_VALUES // frame_values), 4 * MARGIN_FRAMES)
        self._reach = round(_REACH_S * self.rate_hz)
        self.lag, self._is_locked = float(round(offset_s * self.rate_hz)), False
        self._jumps: list[Jump] = []
        self._n_slips = 0

    def __iter__(self) -> Iterator[Piece]:
        start, stop = self._bounds()
        margin, opening = MARGIN_FRAMES * self._frame, start
        while start < stop and not self._is_past_both(start):
            self._query.release(start - self._reach)
            self._reference.release(start + round(self.lag) - 2 * self._reach)
            count = int(min(self._piece_frames * self._frame, stop - start))
            query = self._query.read(start - margin, count + 2 * margin)
            # The query's own ends are left out, since any two abrupt edges look alike.
            first, last = max(start, 0), min(start + count, self._query.n_samples or start + count)
            jump = self._follow(query[:, first - start + margin : max(first, last) - start + margin], first)
            if start == opening and (earlier := self._bounds()[0]) < start - self._frame:
                # The search was far out, and the reference starts before this piece.
                start = earlier
                continue
            if jump is None:
                yield self._piece(query, start, count)
                start += count
                continue
            # The margin must not reach over the jump, or the jump would be reported again as changed sound.
            yield self._piece(query, start, jump.position - start - margin - self._frame)
            self._jumps.append(jump)
            start = jump.position + max(0, round(-jump.skipped_samples)) + margin + self._frame
            self.lag += jump.skipped_samples

    def report(self, found: Observations) -> None:
        if len(self._jumps) > 5 or self._n_slips > 2:
            found.differences.append("timing drifts")
            return
        for jump in self._jumps:
            length_ms, time_s = abs(jump.skipped_samples) * 1000 / self.rate_hz, max(jump.position, 0) / self.rate_hz
            what = "cut" if jump.skipped_samples > 0 else "inserted"
            found.differences.append(f"{length_ms:.1f} ms {what} at {clock(time_s, 1)}")

    def _bounds(self) -> tuple[int, float]:
        if self._span_s is None:
            # From a little before the earlier file's start, since the offset is not yet exact.
            return min(0, -round(self.lag)) - 2 * self._frame, math.inf
        start, stop = (round(time_s * self.rate_hz) for time_s in self._span_s)
        return start + MARGIN_FRAMES * self._frame, stop - (MARGIN_FRAMES + 1) * self._frame

    def _is_past_both(self, start: int) -> bool:
        return self._query.has_ended_by(start) and self._reference.has_ended_by(start + round(self.lag))

    def _piece(self, query: Floats, start: int, count: int) -> Piece:
        first, whole = start - MARGIN_FRAMES * self._frame, round(self.lag)
        length = (max(count, 0) // self._frame + 2 * MARGIN_FRAMES) * self._frame
        reference = self._reference.read(first + whole, length)
        if fraction := self.lag - whole:
            turns = np.exp(2j * np.pi * fraction * np.fft.rfftfreq(length)).astype(np.complex64)
            reference = np.fft.irfft(spectrum(reference, length) * turns, norm="ortho").astype(np.float32, copy=False)
        stop = min(self._query.n_samples or math.inf, (self._reference.n_samples or math.inf) - whole)
        bounds = max(0, -whole) - first, stop - first
        if self._span_s is None and self._is_past_both(start + count):
            last = max(self._query.n_samples or 0, (self._reference.n_samples or 0) - whole)
            length = min(length, (max(0, last - start) // self._frame + 1 + 2 * MARGIN_FRAMES) * self._frame)
        return Piece(start, query[:, :length], reference[:, :length], bounds)

    def _follow(self, sound: Floats, start: int) -> Jump | None:
        """Lock on to the lag if that is still to do, and see whether it holds to the end of `sound`."""
        length = min(_PROBE_FRAMES * self._frame, sound.shape[1])
        if length < self._frame // 4:
            return None
        probes = sound[:, : sound.shape[1] // length * length].reshape(len(sound), -1, length)
        # Treble places a sound most exactly, so the probes are ranked by their slopes.
        energies = np.square(probes[:, :, 1::32] - probes[:, :, :-1:32]).sum(axis=(0, 2))
        if not len(loud := np.flatnonzero(energies > 0.03 * energies.max())):
            return None
        is_first = not self._is_locked
        if is_first:
            best = np.argsort(-energies)[: min(len(loud), 3)]
            self._lock(sound, start, [self._find_lag(probes[:, number], start + number * length) for number in best])
        if not self._is_locked:
            return None
        if self._misfit(probes[:, loud[-1]], start + loud[-1] * length, self.lag) < _SURE_MISFIT:
            return None
        lag = self._find_lag(probes[:, loud[-1]], start + loud[-1] * length)
        return None if lag is None or abs(lag - self.lag) < 0.6 else self._jump(sound, start, lag, is_first)

    def _lock(self, sound: Floats, start: int, answers: list[float | None]) -> None:
        """A tone or a loop fits one probe in several places, so the whole piece chooses among the probes' answers."""
        misfits = {lag: self._misfit(sound, start, lag) for lag in set(answers) if lag is not None}
        if min(misfits.values(), default=1) > _SURE_MISFIT:
            rough = self._rough_lag(sound, start)
            if self._misfit(sound, start, rough) < 0.8 * min(misfits.values(), default=1):
                # It will do for this piece, and a later one with more treble can do better.
                self.lag = rough
                return
        if misfits:
            self.lag, self._is_locked = min(misfits, key=misfits.__getitem__), True

    def _rough_lag(self, sound: Floats, start: int) -> float:
        """Correlate the whole piece as it is, which places a rumble that gives the probes nothing to hold."""
        reach = 2 * self._frame
        ours = self._mono(sound)
        theirs = self._mono(self._reference.read(start + round(self.lag) - reach, len(ours) + 2 * reach))
        size = 1 << (len(theirs) - 1).bit_length()
        products = np.fft.irfft(spectrum(theirs, size) * spectrum(ours, size).conj(), norm="ortho")[: 2 * reach + 1]
        energies = np.cumsum(np.append(0, np.square(theirs)), dtype=float)
        fits = np.square(products) / (energies[len(ours) :] - energies[: 2 * reach + 1] + 1e-12)
        return float(round(self.lag) + fits.argmax() - reach)

    def _misfit(self, sound: Floats, start: int, lag: float) -> float:
        """Return the share of some of the query's sound that the reference does not explain at this lag."""
        ours, theirs = self._mono(sound), self._mono(self._reference.read(start + round(lag), sound.shape[1]))
        return 1 - float(ours @ theirs) ** 2 / (float(ours @ ours) * float(theirs @ theirs) + 1e-30)

    def _find_lag(self, probe: Floats, start: int) -> float | None:
        for reach in (self._frame * _PROBE_FRAMES // 2, self._reach):
            around = self._reference.read(start + round(self.lag) - reach, probe.shape[1] + 2 * reach)
            if (
                delay := find_delay(self._mono(probe), self._mono(around), reach if self._is_locked else None)
            ) is not None:
                return round(self.lag) + delay - reach
        return None

    def _jump(self, sound: Floats, start: int, lag: float, is_first: bool) -> Jump | None:
        """Find where the old lag stops fitting better than the new one, if it really does."""
        ours = self._mono(sound)
        old, new = (self._mono(self._reference.read(start + round(each), len(ours))) for each in (self.lag, lag))
        gain = np.sqrt((ours @ ours) / (old @ old + 1e-20)) * np.sign(ours @ (old + new))
        old_cost, new_cost = (np.cumsum(np.square(ours - gain * each), dtype=float) for each in (old, new))
        # What the query adds fits neither lag.
        added = min(max(0, round(self.lag - lag)), len(ours) - 1)
        at = int(np.argmin(old_cost[: len(ours) - added] - new_cost[added:]))
        # Tones and loops fit at several lags, and then the new one is no better.
        if (
            new_cost[-1] - new_cost[at + added] > 0.5 * (old_cost[-1] - old_cost[at + added])
            or at > len(ours) - self._frame
        ):
            return None
        if abs(lag - self.lag) < MAX_SLIP_SAMPLES:
            # The lag was measured badly, or it drifts.
            self.lag, self._n_slips = lag, self._n_slips + 1
            return None
        if is_first and (old_cost[at] > 0.5 * new_cost[at] or at < self._frame):
            self.lag = lag
            return None
        return Jump(start + at, lag - self.lag)

    def _mono(self, samples: Floats) -> Floats:
        return Block(samples, self.rate_hz).mono
