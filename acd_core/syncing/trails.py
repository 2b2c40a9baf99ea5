"""Walks along A, and collects the anchors of each line that maps it onto B. The anchors of one line are a *trail*."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acd_core.syncing.probes import LevelProber, Line, Prober, WaveformProber
from acd_core.syncing.rough import QUERY_S, Found, RoughSearch
from acd_core.syncing.samples import Samples

# The values in this file were set by hand.
# Where the line is in doubt, A is probed at every step. Where it holds, the walk leaps, with a few tries to land.
STEP_S = 1.0
_LONGEST_LEAP_S, _N_TRIES = 12.0, 4
# A new line needs this many anchors, among so many probes.
_MIN_ANCHORS, _N_CONFIRMING_PROBES = 3, 6
# The library is searched once the line has been lost for this long. It is then searched more and more rarely, but at
# least this often.
_LOST_S, _LONGEST_UNSEARCHED_S = 3.0, 30.0
# The search's tempo is too rough for waveforms, so these corrections are tried, within this reach of its line.
_TEMPO_CORRECTIONS = 2.5e-4 * np.arange(-24, 25)
_ROUGH_REACH_S = 0.128
# A's pitch follows from its speed if it is within this of what the speed gives.
_PITCH_ERROR_SEMITONES = 0.4
# A trail's first tempo counts as much as anchors that are spread over this share of a probe's length.
_PRIOR_SHARE = 0.5
# A trail takes the tempo that all of them share if that is within this many standard errors of its own.
_MAX_STANDARD_ERRORS = 3


class Trail:
    """Anchors in order of time, and the line that fits them. `semitones` is None if A's pitch follows its speed."""

    def __init__(self, prober: Prober, first: Line, semitones: float | None) -> None:
        self.prober, self.semitones = prober, semitones
        self.line = first
        self._prior_tempo = first.tempo
        self._anchors = np.array([first[:2]])

    def __len__(self) -> int:
        return len(self._anchors)

    @property
    def start_s(self) -> float:
        return float(self._anchors[0, 0])

    @property
    def end_s(self) -> float:
        return float(self._anchors[-1, 0])

    @property
    def spread(self) -> float:
        """The sum of the anchors' squared distances from their middle, which says how well they fix the tempo."""
        return float(len(self) * self._anchors[:, 0].var())

    def probe(self, a_s: float) -> bool:
        """Probe a moment beyond either end, and say whether that has added an anchor."""
        return self.add(self.prober.measure(a_s, self.line))

    def add(self, measured: Line | None) -> bool:
        if measured is None or abs(measured.b_s - self.line.in_b(measured.a_s)) > self.prober.tolerance_s:
            return False
        self._anchors = np.insert(self._anchors, 0 if measured.a_s < self.start_s else len(self), measured[:2], axis=0)
        middle = self._anchors.mean(axis=0)
        a_s, b_s = (self._anchors - middle).T
        prior = (_PRIOR_SHARE * self.prober.length_s) ** 2
        tempo = (a_s @ b_s + prior * self._prior_tempo) / (self.spread + prior)
        self.line = Line(float(middle[0]), float(middle[1]), float(tempo))
        return True


class Walker:
    def __init__(self, a: Samples, b: Samples, search: RoughSearch) -> None:
        self._duration_s = a.duration_s
        self._search = search
        self._waveforms, self._levels = WaveformProber(a, b), LevelProber(a, b)
        self._trails: list[Trail] = []
        self._next_search_s = 0.0

    def trails(self) -> list[Trail]:
        """Return the trails in order of time. Each may overlap the next a little."""
        a_s = stepping_until_s = 0.0
        while a_s < self._duration_s:
            current = self._trails[-1] if self._trails else None
            measured = current.prober.measure(a_s, current.line) if current else None
            if current and current.add(measured):
                if a_s >= stepping_until_s:
                    stepping_until_s = self._leap_on(current)
            elif (
                current and measured and (trail := self._confirmed(Trail(current.prober, measured, current.semitones)))
            ) or (self._is_time_to_search(a_s) and (trail := self._searched(a_s))):
                self._append(trail)
            a_s = max([a_s, *(trail.end_s for trail in self._trails[-1:])]) + STEP_S
        _share_tempo(self._trails)
        return self._trails

    def _leap_on(self, trail: Trail) -> float:
        """Leap along a trail for as long as that lands on its line. Return where the leap that failed came down."""
        while True:
            # A line is exact enough only for about as far ahead as it has been followed.
            landing_s = trail.end_s + min(_LONGEST_LEAP_S, max(STEP_S, trail.end_s - trail.start_s))
            if not any(trail.probe(landing_s + number * STEP_S) for number in range(_N_TRIES)):
                return landing_s

    def _is_time_to_search(self, a_s: float) -> bool:
        lost_s = a_s - self._trails[-1].end_s if self._trails else a_s + _LOST_S
        if lost_s < _LOST_S or a_s < self._next_search_s:
            return False
        self._next_search_s = a_s + min(max(QUERY_S / 2, lost_s / 8), _LONGEST_UNSEARCHED_S)
        return True

    def _searched(self, a_s: float) -> Trail | None:
        """Start a trail from the library's search. If it finds the present line, the trail goes on by itself."""
        current = self._trails[-1] if self._trails else None
        found = self._search.find(a_s, current.line.in_b(a_s) if current else a_s)
        if found is None or (current and abs(found.line.b_s - current.line.in_b(found.line.a_s)) < _ROUGH_REACH_S / 4):
            return None
        follows_speed = abs(found.semitones - 12 * math.log2(found.line.tempo)) < _PITCH_ERROR_SEMITONES
        if follows_speed and (trail := self._by_waveforms(found)):
            return trail
        measured = self._levels.measure(found.line.a_s, found.line)
        return measured and self._confirmed(Trail(self._levels, measured, None if follows_speed else found.semitones))

    def _by_waveforms(self, found: Found) -> Trail | None:
        """Try the tempo so far, and then those near what the search's pitch and its tempo give."""
        line, prober = found.line, self._waveforms
        known = self._trails[-1].line.tempo if self._trails else 1.0
        guesses = dict.fromkeys([2 ** (found.semitones / 12), line.tempo])
        for tempos in ([known], *((guess * (1 + _TEMPO_CORRECTIONS)).tolist() for guess in guesses)):
            for a_s in (line.a_s, line.a_s - STEP_S, line.a_s + STEP_S):
                tried = (prober.fits(a_s, Line(a_s, line.in_b(a_s), tempo), _ROUGH_REACH_S) for tempo in tempos)
                fits = max(tried, key=lambda each: each.values.max())
                trail = Trail(prober, fits.line_at(int(fits.values.argmax())), None)
                if fits.heights.max() >= prober.min_heights[1] and self._confirmed(trail):
                    return trail
        return None

    def _confirmed(self, trail: Trail) -> Trail | None:
        """Return a trail of one anchor if the probes around it lie on its line too."""
        first_s, distance_s = trail.start_s, max(STEP_S, trail.prober.length_s / 2)
        steps = [*range(1, _N_CONFIRMING_PROBES), -1, -2]
        for step in steps:
            if trail.probe(first_s + step * distance_s) and len(trail) == _MIN_ANCHORS:
                return trail
        return None

    def _append(self, trail: Trail) -> None:
        """Follow a new trail back to its start. It replaces any that it covers, which lay on a mere repeat."""
        a_s, n_misses = trail.start_s - STEP_S, 0
        while a_s > 0 and n_misses < _N_TRIES:
            is_unexplained = not self._trails or a_s > self._trails[-1].end_s
            n_misses = 0 if trail.probe(a_s) or is_unexplained else n_misses + 1
            a_s -= STEP_S
        while self._trails and self._trails[-1].start_s >= trail.start_s - STEP_S:
            self._trails.pop()
        self._trails.append(trail)
        self._next_search_s = 0


def _share_tempo(trails: Sequence[Trail]) -> None:
    """Give short trails the tempo of them all, where they agree with it. One recording seldom changes its speed."""
    if not trails:
        return
    weights = [trail.spread / trail.prober.error_s**2 for trail in trails]
    shared = float(np.average([trail.line.tempo for trail in trails], weights=weights))
    for trail, weight in zip(trails, weights, strict=True):
        if abs(trail.line.tempo - shared) * math.sqrt(weight) < _MAX_STANDARD_ERRORS:
            trail.line = trail.line._replace(tempo=shared)
