"""Walks along A, and collects the anchors of each line that maps it onto B. The anchors of one line are a *trail*."""

from __future__ import annotations

import math

import numpy as np

from acd_core.syncing.probes import LevelProber, Line, Prober, WaveformProber
from acd_core.syncing.rough import QUERY_S, Found, RoughSearch
from acd_core.syncing.samples import Samples

# The values in this file were set by hand.
# Where the line is in doubt, A is probed at every step. Where it holds, the walk leaps, with a few tries to land.
STEP_S = 1.0
_LONGEST_LEAP_S, _N_TRIES = 12.0, 4
# A new line needs this many anchors, among the probes that are these numbers of steps from its first.
_MIN_ANCHORS, _CONFIRMING_STEPS = 3, (1, 2, 3, 4, 5, -1, -2)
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
        self._fit()
        return True

    def absorb(self, later: Trail) -> bool:
        """Take over a later trail's anchors if they lie on this one's line, and say whether they do."""
        a_s, b_s = later._anchors.T
        if later.prober is not self.prober or np.abs(b_s - self.line.in_b(a_s)).max() > self.prober.tolerance_s:
            return False
        self._anchors = np.concatenate([self._anchors, later._anchors[a_s > self.end_s]])
        self._fit()
        return True

    def _fit(self) -> None:
        middle = self._anchors.mean(axis=0)
        a_s, b_s = (self._anchors - middle).T
        prior = (_PRIOR_SHARE * self.prober.length_s) ** 2
        tempo = (a_s @ b_s + prior * self._prior_tempo) / (self.spread + prior)
        self.line = Line(float(middle[0]), float(middle[1]), float(tempo))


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
            elif trail := self._other_trail(a_s, current, measured):
                self._append(trail)
            a_s = max([a_s, *(trail.end_s for trail in self._trails[-1:])]) + STEP_S
        return self._trails

    def _leap_on(self, trail: Trail) -> float:
        """Leap along a trail for as long as that lands on its line. Return where the leap that failed came down."""
        while True:
            # A line is exact enough only for about as far ahead as it has been followed.
            landing_s = trail.end_s + min(_LONGEST_LEAP_S, max(STEP_S, trail.end_s - trail.start_s))
            if not any(trail.probe(landing_s + number * STEP_S) for number in range(_N_TRIES)):
                return landing_s

    def _other_trail(self, a_s: float, current: Trail | None, measured: Line | None) -> Trail | None:
        """Look for another line at a moment that is not on the current one: first near it, and then anywhere."""
        if current and (trail := self._beside(current, measured, 1)):
            return trail
        return self._searched(a_s) if self._is_time_to_search(a_s) else None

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

    def _beside(self, trail: Trail, measured: Line | None, direction: int) -> Trail | None:
        """Start a trail from a probe that has missed another's line, as after a short cut."""
        return measured and self._confirmed(Trail(trail.prober, measured, trail.semitones), direction)

    def _confirmed(self, trail: Trail, direction: int = 1) -> Trail | None:
        """Return a trail of one anchor if the probes around it, mostly in one direction, lie on its line too."""
        first_s, distance_s = trail.start_s, direction * max(STEP_S, trail.prober.length_s / 2)
        for step in _CONFIRMING_STEPS:
            if trail.probe(first_s + step * distance_s) and len(trail) == _MIN_ANCHORS:
                return trail
        return None

    def _append(self, trail: Trail) -> None:
        """Add a new trail, and any that lead up to it. They replace those that they cover: mere repeats."""
        if self._trails and trail.end_s <= self._trails[-1].end_s:
            return
        new = [trail]
        while earlier := self._walk_back(new[0]):
            new.insert(0, earlier)
        while self._trails and self._trails[-1].start_s >= new[0].start_s - STEP_S:
            self._trails.pop()
        self._trails += new
        self._next_search_s = 0

    def _walk_back(self, trail: Trail) -> Trail | None:
        """Follow a trail back to its start, and return the one before it if that is still unknown."""
        explained_s = self._trails[-1].end_s if self._trails else 0
        a_s, n_misses = trail.start_s - STEP_S, 0
        while a_s > 0 and n_misses < _N_TRIES:
            if trail.add(measured := trail.prober.measure(a_s, trail.line)):
                n_misses = 0
            elif a_s < explained_s + STEP_S:
                n_misses += 1
            elif earlier := self._beside(trail, measured, -1):
                return earlier
            a_s -= STEP_S
        return None
