"""Searches a query of any length in overlapping windows, and joins the runs that the windows find into tracks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from acd_classical.bands import Bands, Filterbank
from acd_classical.lines import Candidate, Line, Run, Window
from acd_core import Alignment, Sound
from acd_core.audio import Floats
from acd_core.engine import find_continued
from acd_core.odds import Chances, least_score, probability

# The windows are just long enough to search a snippet of 10 s in one piece. Each begins half way through the last.
WINDOW_S = 10.4

# The remaining values were set by hand, like those in lines.py.
# Music repeats itself, so the line that a track is following wins unless another is this many times as good. With a
# smaller ratio, a track would hop between repeats.
_TRACK_ADVANTAGE = 1.25
# Among the repeats of a loop, the line on which both files start together has this smaller advantage.
_COMMON_START_ADVANTAGE = 1.03
# A run with this score, which is the default threshold, extends a track without any further test. A track with this
# score is not overlapped by a later one.
_CONVINCING_SCORE = 0.9
# A run that lies where a track was expected to go on has had only one chance of being false, so it extends the track
# from these low log odds up. It must also be near the track's tempo, and keep a third of the track's fidelity. Looser
# limits would let a track run on past the end of its copy.
_MIN_EXPECTED_LOG_ODDS = -2.0
_MAX_TEMPO_CHANGE = 0.01
_MAX_FIDELITY_DROP_RATIO = 3
# What is left of a run beside other tracks must last this long to start a track of its own.
_MIN_REMAINDER_S = 1.0
# If a track's lengths in the query and the reference differ by less than this, about two frames, its tempo is 1.
_SAME_LENGTH_S = 0.03


@dataclass(eq=False)
class _Track:
    """A copy that is being followed from window to window."""

    alignment: Alignment
    # The line of the latest run, in frames from the start of the query.
    line: Line
    # The evidence of all the runs so far, before the allowance for the query's length and the library's size.
    log_odds: float

    def expects(self, piece: Alignment, log_odds: float) -> bool:
        """Say whether a piece that is too faint to be reported alone is still enough to extend this track."""
        return (
            log_odds > _MIN_EXPECTED_LOG_ODDS
            and abs(piece.tempo - self.line.tempo) < _MAX_TEMPO_CHANGE
            and piece.fidelity > self.alignment.fidelity / _MAX_FIDELITY_DROP_RATIO
        )

    def extend(self, piece: Alignment, line: Line, log_odds: float, log_chances: float) -> None:
        # Windows overlap, so only the part that the last window did not cover is further evidence.
        new_part = piece.after(self.alignment.query_end_s)
        new_share = new_part.query_duration_s / piece.query_duration_s
        self.log_odds = max(log_odds, self.log_odds + new_share * max(log_odds, 0))
        whole = self.alignment.joined(replace(new_part, score=probability(self.log_odds - log_chances)))
        # The ends of the whole track give the tempo more exactly than any one window does.
        query_s, reference_s = whole.query_duration_s, whole.reference_duration_s
        tempo = 1.0 if abs(query_s - reference_s) < _SAME_LENGTH_S else reference_s / query_s
        self.alignment = replace(whole, tempo=tempo)
        self.line = line


def best_runs(window: Window, expected: Iterable[Line] = (), *, is_first: bool = False) -> Iterator[Run]:
    """Yield the window's runs, best first, except those that a better run through the same reference half covers.

    `expected` holds the lines that earlier windows have followed. `is_first` says that the window starts the query.
    """
    proposed = _proposed(window)
    favoured = [(line, _TRACK_ADVANTAGE) for line in expected]
    if is_first:
        for recording in sorted({candidate.line.recording for candidate in proposed if candidate.is_strong}):
            favoured.append((Line(recording, query_frame=0, reference_frame=0, tempo=1.0), _COMMON_START_ADVANTAGE))
    candidates = [(Candidate.of(window, line), advantage) for line, advantage in favoured]
    candidates += [(candidate, 1.0) for candidate in proposed]

    ranked = []
    for candidate, advantage in candidates:
        if candidate and (run := candidate.run()):
            ranked.append((run, run.evidence.log_total + np.log(advantage)))
    taken: list[Run] = []
    for run, _ in sorted(ranked, key=lambda pair: -pair[1]):
        if not any(_half_covers(better, run) for better in taken):
            taken.append(run)
            yield run


def _half_covers(better: Run, run: Run) -> bool:
    if better.line.recording != run.line.recording:
        return False
    overlap_frames = min(run.edges[-1], better.edges[-1]) - max(run.edges[0], better.edges[0])
    return overlap_frames >= (run.edges[-1] - run.edges[0]) / 2


def _proposed(window: Window) -> list[Candidate]:
    """Return the window's candidates that are worth fitting, within its budget."""
    n_tried, n_fitted, finds_all = window.budget
    candidates = []
    last_number = n_tried
    for number, line in enumerate(window.lines(), 1):
        if candidate := Candidate.of(window, line):
            candidates.append(candidate)
            if finds_all and candidate.is_strong:
                last_number = max(last_number, number + n_tried // 2)
        if number == last_number:
            break
    candidates.sort(key=lambda candidate: -candidate.initial_gain)
    return candidates[:n_fitted] + [candidate for candidate in candidates[n_fitted:] if candidate.is_strong]


class WindowMatcher:
    """The matcher of every classical engine.

    `open_window` turns some seconds of band energies into the engine's own `Window`, or None if they are silent.
    """

    def __init__(self, bank: Filterbank, open_window: Callable[[Floats], Window | None]) -> None:
        self._bands = Bands(bank)
        self._frame_s = bank.frame_s
        self._open_window = open_window
        self._hop_frames = round(WINDOW_S / 2 / bank.frame_s)
        # The next window starts at `_origin_frame` of the query, and `_pending` holds the energies from there on.
        self._origin_frame = 0
        self._pending: list[Floats] = []
        self._tracks: list[_Track] = []
        self._chances = Chances()

    def feed(self, sound: Sound) -> list[Alignment]:
        energies = np.concatenate([*self._pending, self._bands.feed(sound)])
        finals = []
        while len(energies) >= 2 * self._hop_frames:
            self._search(energies[: 2 * self._hop_frames])
            finals += self._close(self._origin_frame * self._frame_s)
            energies = energies[self._hop_frames :]
            self._origin_frame += self._hop_frames
        self._pending = [energies]
        return finals

    def flush(self) -> list[Alignment]:
        self._search(np.concatenate([*self._pending, self._bands.flush()]))
        return self._close(np.inf)

    def ongoing(self) -> list[Alignment]:
        return [track.alignment for track in self._tracks]

    def _close(self, before_s: float) -> list[Alignment]:
        """Stop following the tracks that ended before `before_s`, and return their alignments."""
        ended = [track.alignment for track in self._tracks if track.alignment.query_end_s < before_s]
        self._tracks = [track for track in self._tracks if track.alignment.query_end_s >= before_s]
        self._chances.note(ended)
        return ended

    def _search(self, energies: Floats) -> None:
        """Search one window, and let each of its runs extend a track or start a new one."""
        if not (window := self._open_window(energies)):
            return
        origin_frame = self._origin_frame
        log_chances = self._chances.log((origin_frame + len(energies)) * self._frame_s, window.library_s)
        expected = [track.line.delayed(-origin_frame) for track in self._tracks]
        for run in best_runs(window, expected, is_first=origin_frame == 0):
            log_odds = window.log_odds(run)
            line = run.line.delayed(origin_frame)
            piece = self._alignment(run, probability(log_odds - log_chances))
            index = find_continued(self.ongoing(), piece)
            if index is None:
                if piece.score >= least_score(window.library_s) and (rest := _remainder(piece, self.ongoing())):
                    self._tracks.append(_Track(rest, line, log_odds))
            elif piece.score >= _CONVINCING_SCORE or self._tracks[index].expects(piece, log_odds):
                self._tracks[index].extend(piece, line, log_odds, log_chances)

    def _alignment(self, run: Run, score: float) -> Alignment:
        start_s, *gap_edges_s, end_s = ((self._origin_frame + frame) * self._frame_s for frame in run.edges)
        return Alignment(
            recording=run.line.recording,
            score=score,
            query_start_s=start_s,
            query_end_s=end_s,
            reference_start_s=run.line.at(run.edges[0]) * self._frame_s,
            reference_end_s=run.line.at(run.edges[-1]) * self._frame_s,
            tempo=run.line.tempo,
            fidelity=run.evidence.fidelity,
            gaps_s=tuple(zip(gap_edges_s[::2], gap_edges_s[1::2], strict=True)),
            evidence=tuple(run.evidence),
        )


def _remainder(piece: Alignment, tracks: Iterable[Alignment]) -> Alignment | None:
    """Return the part of `piece` after the earlier, surer tracks through its reference, or None if little is left."""
    ends_s = [
        track.query_end_s
        for track in tracks
        if track.recording == piece.recording
        and track.score >= min(piece.score, _CONVINCING_SCORE)
        and track.query_start_s < piece.query_start_s + _MIN_REMAINDER_S
    ]
    rest = piece.after(max(ends_s, default=0))
    return rest if rest.query_duration_s >= min(_MIN_REMAINDER_S, piece.query_duration_s) else None
