"""Walks along A, and collects the anchors of each line that maps it onto B."""

from __future__ import annotations

import math

import numpy as np

from acd_core.syncing.probes import Anchor, LevelProber, Line, WaveformProber
from acd_core.syncing.rough import QUERY_S, Found, RoughSearch
from acd_core.syncing.samples import Samples
from acd_core.syncing.trail import ALIKE_SHARE, STEP_S, Trail

# The values in this file were set by hand.
# Where the line holds, the walk leaps, with a few tries to land.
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
# A closer line is looked for when the fit drops from at least this, which only near-identical audio gives.
_IDENTICAL_FIT = 0.7


class Walker:
    def __init__(self, a: Samples, b: Samples, search: RoughSearch) -> None:
        self._duration_s = a.duration_s
        self._search = search
        self._waveforms, self._levels = WaveformProber(a, b), LevelProber(a, b)
        self._trails: list[Trail] = []
        self._next_search_s = 0.0

    def trails(self) -> list[Trail]:
        """Return the trails in order of time."""
        a_s = stepping_until_s = 0.0
        while a_s < self._duration_s:
            current = self._trails[-1] if self._trails else None
            measured = current.prober.measure(a_s, current.line) if current else None
            if current and current.add(measured):
                if a_s >= stepping_until_s:
                    stepping_until_s = self._leap_on(current)
                if _has_weakened(current) and (trail := self._closer_trail(current)):
                    self._append(trail)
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
            if _has_weakened(trail):
                return trail.end_s

    def _closer_trail(self, current: Trail) -> Trail | None:
        trail = self._searched(current.end_s)
        return trail if trail and self._fits_better(trail, current, trail.start_s) else None

    def _fits_better(self, one: Trail, other: Trail, a_s: float) -> bool:
        """Say whether a moment plainly fits the line of one trail better than that of another."""
        return ALIKE_SHARE * one.fit_at(a_s) > other.fit_at(a_s)

    def _other_trail(self, a_s: float, current: Trail | None, measured: Anchor | None) -> Trail | None:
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
                trail = Trail(prober, fits.anchor_at(int(fits.values.argmax())), None)
                if fits.heights.max() >= prober.min_heights[1] and self._confirmed(trail):
                    return trail
        return None

    def _beside(self, trail: Trail, measured: Anchor | None, direction: int) -> Trail | None:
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
        if self._trails and self._trails[-1].end_s > new[0].start_s:
            self._trails[-1].cut(new[0].start_s, 1)
        self._trails += new
        self._next_search_s = 0

    def _walk_back(self, trail: Trail) -> Trail | None:
        """Follow a trail back to its start, and return the one before it if that is still unknown."""
        explained_s = self._trails[-1].end_s if self._trails else 0
        a_s, n_misses = trail.start_s - STEP_S, 0
        while a_s > 0 and n_misses < _N_TRIES:
            rival = next((each for each in self._trails if each.start_s - STEP_S <= a_s <= each.end_s), None)
            measured = trail.prober.measure(a_s, trail.line)
            if not (rival and self._fits_better(rival, trail, a_s)) and trail.add(measured):
                n_misses = 0
            elif a_s < explained_s + STEP_S:
                n_misses += 1
            elif earlier := self._beside(trail, measured, -1):
                return earlier
            a_s -= STEP_S
        return None


def _has_weakened(trail: Trail) -> bool:
    """Say whether a trail's last anchor fits far worse than those before it, which were of near-identical audio."""
    *earlier, last = trail.latest_fits
    return bool(earlier) and last < ALIKE_SHARE * (usual := float(np.median(earlier))) and usual >= _IDENTICAL_FIT
