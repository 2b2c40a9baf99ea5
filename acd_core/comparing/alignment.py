"""Close comparison: lines two files up to a fraction of a sample, piece by piece.

It starts from the offset that the search found, and follows short cuts and insertions. Positions are in samples. The
*lag* is the reference's position minus the query's, and a *probe* is a short stretch of the query that is used to
measure it. The *misfit* at a lag is the share of the query's power that the reference does not explain there.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acd_core.audio import Block, Floats
from acd_core.comparing.delay import MAX_SLIP_SAMPLES, correlation, find_delay, spectrum
from acd_core.comparing.frames import frame_samples
from acd_core.comparing.observations import Observations
from acd_core.comparing.sample_reader import SampleReader
from acd_core.records import clock

# A piece also has a margin at each end, which overlaps the next piece, so that every frame has its neighbours. With
# both margins it lasts about 9 s. Longer pieces would take more memory.
PIECE_FRAMES = 184
MARGIN_FRAMES = 4
# With many channels or a high rate a piece is shorter, so that it holds no more values than this.
_MAX_PIECE_VALUES = 2_400_000

# The remaining values were set by hand. Stricter ones miss a cut, and looser ones find cuts in tones and loops, which
# fit at several lags.
_PROBE_FRAMES = 4
# A probe is used if it has this share of the treble of the piece's best probe. This many are tried for the first lag.
_MIN_PROBE_TREBLE_SHARE = 0.03
_N_FIRST_PROBES = 3
# A new lag is looked for this far from the last one. The search reports a longer cut as two matches.
_REACH_S = 1.5
# With a misfit under this, the lag is right and no other is looked for.
_SURE_MISFIT = 0.1
# The rough lag of a whole piece replaces the probes' lags if it leaves less than this share of their misfit.
_ROUGH_MISFIT_SHARE = 0.8
# Two lags that are closer than this are the same.
_SAME_LAG_SAMPLES = 0.6
# A lag clearly fits better than another if it leaves at most this share of the other's squared error.
_CLEARLY_BETTER_SHARE = 0.5
# With more jumps or slips than this, the timing is said to drift and the jumps are not listed.
_MAX_JUMPS = 5
_MAX_SLIPS = 2


@dataclass(frozen=True)
class Piece:
    """The same stretch of both files, shaped (n_channels, n_samples), in whole frames and with its margins."""

    # The query's position at the end of the first margin.
    start: int
    query: Floats
    reference: Floats
    # Where the later file starts and the earlier one ends, counted from the piece's first sample. Either may be far
    # outside the piece.
    bounds: tuple[float, float]

    @property
    def shared(self) -> slice:
        """The samples that both files reach. Outside this slice, one of the two is only padding."""
        return clipped_slice(self.bounds, self.query.shape[1])


def clipped_slice(bounds: tuple[float, float], n_samples: int) -> slice:
    """Return the part of `bounds` that lies between 0 and `n_samples`."""
    start, stop = (int(min(max(bound, 0), n_samples)) for bound in bounds)
    return slice(start, stop)


@dataclass(frozen=True)
class _Jump:
    """At `position` the query skips some of the reference's samples. A negative number means that it adds its own."""

    position: int
    skipped_samples: float


class Aligner:
    """Yields aligned pieces at the lower of the two sample rates. It can be iterated only once.

    `offset_s` and `span_s` are those of a `Line`.
    """

    def __init__(
        self, query: SampleReader, reference: SampleReader, offset_s: float, span_s: tuple[float, float] | None
    ) -> None:
        self._query = query
        self._reference = reference
        self._span_s = span_s
        self.rate_hz = min(query.own_rate_hz, reference.own_rate_hz)
        query.rate_hz = reference.rate_hz = self.rate_hz
        self._frame_samples = frame_samples(self.rate_hz)
        self._margin_samples = MARGIN_FRAMES * self._frame_samples
        self._reach_samples = round(_REACH_S * self.rate_hz)
        frame_values = self._frame_samples * max(query.n_channels, reference.n_channels)
        self._piece_frames = max(min(PIECE_FRAMES, _MAX_PIECE_VALUES // frame_values), 4 * MARGIN_FRAMES)
        self.lag = float(round(offset_s * self.rate_hz))
        # The lag is locked once a probe has measured it exactly.
        self._is_locked = False
        self._jumps: list[_Jump] = []
        # A slip is a change of lag that is too small to be a cut.
        self._n_slips = 0

    def __iter__(self) -> Iterator[Piece]:
        start, stop = self._range()
        first_start, margin = start, self._margin_samples
        while start < stop and not self._is_past_both_ends(start):
            self._query.release(start - self._reach_samples)
            self._reference.release(start + round(self.lag) - 2 * self._reach_samples)
            count = int(min(self._piece_frames * self._frame_samples, stop - start))
            query = self._query.read(start - margin, count + 2 * margin)
            # The padding beyond the query's ends is left out, since any two abrupt edges look alike.
            first, last = max(start, 0), min(start + count, self._query.n_samples or start + count)
            jump = self._follow(query[:, first - start + margin : max(first, last) - start + margin], first)
            corrected_start, _ = self._range()
            if start == first_start and corrected_start < start - self._frame_samples:
                # The search's offset was far out, and the reference starts before this piece.
                start = corrected_start
            elif jump is None:
                yield self._piece(query, start, count)
                start += count
            else:
                # The margin must not reach over the jump, or the jump would be reported again as changed sound.
                yield self._piece(query, start, jump.position - start - margin - self._frame_samples)
                self._jumps.append(jump)
                start = jump.position + max(0, round(-jump.skipped_samples)) + margin + self._frame_samples
                self.lag += jump.skipped_samples

    def report(self, found: Observations) -> None:
        """Add the cuts and insertions that were followed."""
        if len(self._jumps) > _MAX_JUMPS or self._n_slips > _MAX_SLIPS:
            found.differences.append("timing drifts")
            return
        for jump in self._jumps:
            length_ms = abs(jump.skipped_samples) * 1000 / self.rate_hz
            time_s = max(jump.position, 0) / self.rate_hz
            what = "cut" if jump.skipped_samples > 0 else "inserted"
            found.differences.append(f"{length_ms:.1f} ms {what} at {clock(time_s, 1)}")

    def _range(self) -> tuple[int, float]:
        """Return the query's positions at which the comparison starts and stops."""
        if self._span_s is None:
            # The start is a little before the earlier file's, since the lag may not be exact yet.
            return min(0, -round(self.lag)) - 2 * self._frame_samples, math.inf
        start, stop = (round(time_s * self.rate_hz) for time_s in self._span_s)
        return start + self._margin_samples, stop - self._margin_samples - self._frame_samples

    def _is_past_both_ends(self, position: int) -> bool:
        return self._query.has_ended_by(position) and self._reference.has_ended_by(position + round(self.lag))

    def _piece(self, query: Floats, start: int, count: int) -> Piece:
        """Pair about `count` samples of the query, which has been read with its margins, with the reference's."""
        first, whole_lag = start - self._margin_samples, round(self.lag)
        length = (max(count, 0) // self._frame_samples + 2 * MARGIN_FRAMES) * self._frame_samples
        reference = self._reference.read(first + whole_lag, length)
        if self.lag != whole_lag:
            reference = _advanced(reference, self.lag - whole_lag)
        earlier_end = min(self._query.n_samples or math.inf, (self._reference.n_samples or math.inf) - whole_lag)
        bounds = max(0, -whole_lag) - first, earlier_end - first
        if self._span_s is None and self._is_past_both_ends(start + count):
            later_end = max(self._query.n_samples or 0, (self._reference.n_samples or 0) - whole_lag)
            n_frames = max(0, later_end - start) // self._frame_samples + 1 + 2 * MARGIN_FRAMES
            length = min(length, n_frames * self._frame_samples)
        return Piece(start, query[:, :length], reference[:, :length], bounds)

    def _follow(self, query: Floats, start: int) -> _Jump | None:
        """Lock the lag if that is still to do, and return a jump if the lag does not hold to the end of `query`."""
        length = min(_PROBE_FRAMES * self._frame_samples, query.shape[1])
        if length < self._frame_samples // 4:
            return None
        probes = query[:, : query.shape[1] // length * length].reshape(len(query), -1, length)
        # Treble places a sound most exactly, so the probes are ranked by a sample of the steps between their samples.
        treble = np.square(probes[:, :, 1::32] - probes[:, :, :-1:32]).sum(axis=(0, 2))
        usable = np.flatnonzero(treble > _MIN_PROBE_TREBLE_SHARE * treble.max())
        if not len(usable):
            return None
        was_locked = self._is_locked
        if not was_locked:
            best = np.argsort(-treble)[: min(len(usable), _N_FIRST_PROBES)]
            self._lock(query, start, [self._find_lag(probes[:, number], start + number * length) for number in best])
        if not self._is_locked:
            return None
        last_probe, last_start = probes[:, usable[-1]], start + usable[-1] * length
        if self._misfit(last_probe, last_start, self.lag) < _SURE_MISFIT:
            return None
        lag = self._find_lag(last_probe, last_start)
        if lag is None or abs(lag - self.lag) < _SAME_LAG_SAMPLES:
            return None
        return self._find_jump(query, start, lag, is_newly_locked=not was_locked)

    def _lock(self, query: Floats, start: int, lags: list[float | None]) -> None:
        """Take the lag that fits the whole piece best, since a tone or a loop fits one probe in several places."""
        misfits = {lag: self._misfit(query, start, lag) for lag in set(lags) if lag is not None}
        least_misfit = min(misfits.values(), default=1)
        if least_misfit > _SURE_MISFIT:
            rough_lag = self._rough_lag(query, start)
            if self._misfit(query, start, rough_lag) < _ROUGH_MISFIT_SHARE * least_misfit:
                # The lag stays unlocked, so that a later piece with more treble can improve on it.
                self.lag = rough_lag
                return
        if misfits:
            self.lag = min(misfits, key=lambda lag: misfits[lag])
            self._is_locked = True

    def _rough_lag(self, query: Floats, start: int) -> float:
        """Correlate the whole piece without whitening. This can place a rumble, which a probe cannot."""
        reach = 2 * self._frame_samples
        ours = self._mono(query)
        theirs = self._mono_reference(start + round(self.lag) - reach, len(ours) + 2 * reach)
        energies = np.cumsum(np.append(0, np.square(theirs)), dtype=float)
        fits = np.square(correlation(ours, theirs)) / (energies[len(ours) :] - energies[: 2 * reach + 1] + 1e-12)
        return float(round(self.lag) + fits.argmax() - reach)

    def _misfit(self, query: Floats, start: int, lag: float) -> float:
        ours, theirs = self._mono(query), self._mono_reference(start + round(lag), query.shape[1])
        return 1 - float(ours @ theirs) ** 2 / (float(ours @ ours) * float(theirs @ theirs) + 1e-30)

    def _find_lag(self, probe: Floats, start: int) -> float | None:
        """Look for a probe in the reference, first close to the present lag and then as far as the reach allows."""
        for reach in (self._frame_samples * _PROBE_FRAMES // 2, self._reach_samples):
            around = self._mono_reference(start + round(self.lag) - reach, probe.shape[1] + 2 * reach)
            delay = find_delay(self._mono(probe), around, expected=reach if self._is_locked else None)
            if delay is not None:
                return round(self.lag) + delay - reach
        return None

    def _find_jump(self, query: Floats, start: int, new_lag: float, *, is_newly_locked: bool) -> _Jump | None:
        """Return where `new_lag` takes over from the present lag. If it only corrects that lag, adopt it instead."""
        ours = self._mono(query)
        old, new = (self._mono_reference(start + round(lag), len(ours)) for lag in (self.lag, new_lag))
        gain = np.sqrt((ours @ ours) / (old @ old + 1e-20)) * np.sign(ours @ (old + new))
        # These are the squared errors at each lag, summed from the start up to each sample.
        old_error, new_error = (np.cumsum(np.square(ours - gain * theirs), dtype=float) for theirs in (old, new))
        # Samples that the query has inserted fit neither lag, so they are skipped.
        n_inserted = min(max(0, round(self.lag - new_lag)), len(ours) - 1)
        at = int(np.argmin(old_error[: len(ours) - n_inserted] - new_error[n_inserted:]))
        old_error_after, new_error_after = (error[-1] - error[at + n_inserted] for error in (old_error, new_error))
        if new_error_after > _CLEARLY_BETTER_SHARE * old_error_after or at > len(ours) - self._frame_samples:
            return None
        if abs(new_lag - self.lag) < MAX_SLIP_SAMPLES:
            # Either the lag was measured badly, or it drifts.
            self.lag = new_lag
            self._n_slips += 1
            return None
        if is_newly_locked and (old_error[at] > _CLEARLY_BETTER_SHARE * new_error[at] or at < self._frame_samples):
            # The old lag was never clearly the better one.
            self.lag = new_lag
            return None
        return _Jump(start + at, new_lag - self.lag)

    def _mono_reference(self, start: int, count: int) -> Floats:
        return self._mono(self._reference.read(start, count))

    def _mono(self, samples: Floats) -> Floats:
        return Block(samples, self.rate_hz).mono


def _advanced(samples: Floats, fraction: float) -> Floats:
    """Move each channel earlier by a fraction of a sample, by turning the phase of its spectrum."""
    length = samples.shape[1]
    turns = np.exp(2j * np.pi * fraction * np.fft.rfftfreq(length)).astype(np.complex64)
    return np.fft.irfft(spectrum(samples, length) * turns, norm="ortho").astype(np.float32, copy=False)
