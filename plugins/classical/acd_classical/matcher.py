"""Searches a query of any length in overlapping windows, and joins what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from acd_classical.bands import Bands, Filterbank
from acd_classical.lines import Line, Run, Trial, Window
from acd_core import Alignment, Sound
from acd_core.audio import Floats
from acd_core.engine import find_continued
from acd_core.odds import Chances, least_score, probability

# A snippet of 10 s is searched in one piece. Each window begins half way through the last.
WINDOW_S = 10.4
# Where a copy was expected to go on there was only one chance to be wrong, so less evidence will do.
_EXPECTED_LOG_ODDS = -2.0
# Music repeats itself, so another line through a reference must be this many times as good as the one being followed.
_BETTER_LINE, _BETTER_START = 1.25, 1.03
_BELIEVED_SCORE, _LEAST_S = 0.9, 1.0
# Under this, a difference between the lengths of two spans is rounding.
_SAME_LENGTH_S = 0.03


@dataclass(eq=False)
class _Track:
    alignment: Alignment
    # The latest, in frames from the start of the query.
    line: Line
    log_odds: float


def runs(window: Window, expected: Iterable[Line] = (), *, is_first: bool = False) -> Iterator[Run]:
    """Yield the best runs. Those through one reference hardly overlap."""
    proposed = _proposed(window)
    # Of a loop's repeats, the likeliest is the one at which both files begin.
    together = {Line(trial.line.recording, 0, 0, 1.0) for trial in proposed if trial.is_plain and is_first}
    favoured = [(line, _BETTER_LINE) for line in expected] + [(line, _BETTER_START) for line in sorted(together)]
    trials = [(Trial.of(window, line), favour) for line, favour in favoured] + [(trial, 1.0) for trial in proposed]
    found = [
        (run, run.evidence.log_total + np.log(favour)) for trial, favour in trials if trial and (run := trial.run())
    ]
    taken: list[Run] = []
    for run, _ in sorted(found, key=lambda pair: -pair[1]):
        first, stop = run.edges[0], run.edges[-1]
        rivals = [other.edges for other in taken if other.line.recording == run.line.recording]
        if all(min(stop, edges[-1]) - max(first, edges[0]) < (stop - first) / 2 for edges in rivals):
            taken.append(run)
            yield run


def _proposed(window: Window) -> list[Trial]:
    n_tried, n_fitted, finds_all = window.breadth
    trials, stop = [], n_tried
    for number, line in enumerate(window.lines(), 1):
        if trial := Trial.of(window, line):
            trials.append(trial)
            stop = max(stop, number + n_tried // 2) if finds_all and trial.is_plain else stop
        if number == stop:
            break
    trials.sort(key=lambda trial: -trial.promise)
    return trials[:n_fitted] + [trial for trial in trials[n_fitted:] if trial.is_plain]


class WindowMatcher:
    def __init__(self, bank: Filterbank, open_window: Callable[[Floats], Window | None]) -> None:
        self._bands, self._frame_s, self._open_window = Bands(bank), bank.frame_s, open_window
        self._hop_frames = round(WINDOW_S / 2 / bank.frame_s)
        # The energies from the start of the next window, which is at `_origin_frame`.
        self._pending: list[Floats] = []
        self._origin_frame = 0
        self._tracks: list[_Track] = []
        self._chances = Chances()

    def feed(self, sound: Sound) -> list[Alignment]:
        energies, finals = np.concatenate([*self._pending, self._bands.feed(sound)]), []
        while len(energies) >= 2 * self._hop_frames:
            self._search(energies[: 2 * self._hop_frames])
            finals += self._close(self._origin_frame * self._frame_s)
            energies, self._origin_frame = energies[self._hop_frames :], self._origin_frame + self._hop_frames
        self._pending = [energies]
        return finals

    def flush(self) -> list[Alignment]:
        self._search(np.concatenate([*self._pending, self._bands.flush()]))
        return self._close(np.inf)

    def ongoing(self) -> list[Alignment]:
        return [track.alignment for track in self._tracks]

    def _close(self, before_s: float) -> list[Alignment]:
        over = [track.alignment for track in self._tracks if track.alignment.query_end_s < before_s]
        self._tracks = [track for track in self._tracks if track.alignment.query_end_s >= before_s]
        self._chances.note(over)
        return over

    def _search(self, energies: Floats) -> None:
        if not (window := self._open_window(energies)):
            return
        origin = self._origin_frame
        chances = self._chances.log((origin + len(energies)) * self._frame_s, window.library_s)
        expected = [track.line._replace(query_frame=track.line.query_frame - origin) for track in self._tracks]
        for run in runs(window, expected, is_first=not origin):
            log_odds, line = window.log_odds(run), run.line._replace(query_frame=run.line.query_frame + origin)
            part = self._alignment(run, probability(log_odds - chances))
            own = [track for track in self._tracks if track.alignment.recording == line.recording]
            index = find_continued([track.alignment for track in own], part)
            if index is None:
                if part.score >= least_score(window.library_s) and (rest := _untold(part, own)):
                    self._tracks.append(_Track(rest, line, log_odds))
            elif part.score >= _BELIEVED_SCORE or (log_odds > _EXPECTED_LOG_ODDS and _is_like(part, own[index])):
                track = own[index]
                # Only what was not in the last window is further evidence.
                new_share = _length_s(part.after(track.alignment.query_end_s)) / _length_s(part)
                track.log_odds = max(log_odds, track.log_odds + new_share * max(log_odds, 0))
                part = replace(part, score=probability(track.log_odds - chances))
                track.alignment, track.line = _joined(track.alignment, part), line

    def _alignment(self, run: Run, score: float) -> Alignment:
        start_s, *gaps_s, end_s = ((self._origin_frame + frame) * self._frame_s for frame in run.edges)
        return Alignment(
            run.line.recording,
            score,
            start_s,
            end_s,
            run.line.at(run.edges[0]) * self._frame_s,
            run.line.at(run.edges[-1]) * self._frame_s,
            tempo=run.line.tempo,
            fidelity=run.evidence.fidelity,
            gaps_s=tuple(zip(gaps_s[::2], gaps_s[1::2], strict=True)),
            evidence=tuple(run.evidence),
        )


def _is_like(part: Alignment, track: _Track) -> bool:
    return abs(part.tempo - track.line.tempo) < 0.01 and part.fidelity > track.alignment.fidelity / 3


def _untold(part: Alignment, others: Iterable[_Track]) -> Alignment | None:
    """Return what is left of `part` after the surer alignments that begin before it, if that is much."""
    ends_s = [
        track.alignment.query_end_s
        for track in others
        if track.alignment.score >= min(part.score, _BELIEVED_SCORE)
        and track.alignment.query_start_s < part.query_start_s + _LEAST_S
    ]
    rest = part.after(max(ends_s, default=0))
    return rest if _length_s(rest) >= min(_LEAST_S, _length_s(part)) else None


def _length_s(part: Alignment) -> float:
    return part.query_end_s - part.query_start_s


def _joined(earlier: Alignment, later: Alignment) -> Alignment:
    """The further apart the ends are, the better they tell the tempo."""
    both = earlier.joined(later.after(earlier.query_end_s))
    query_s, reference_s = _length_s(both), both.reference_end_s - both.reference_start_s
    return replace(both, tempo=1.0 if abs(query_s - reference_s) < _SAME_LENGTH_S else reference_s / query_s)
