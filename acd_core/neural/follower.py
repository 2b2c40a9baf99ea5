"""Manages the tracks of one query: starts them from seeds, grows them as audio arrives, and scores their runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from acd_core.engine import Alignment
from acd_core.neural import judge
from acd_core.neural.budgets import ScanBudget, SearchBudget
from acd_core.neural.calibration import UNEXAMINED, Calibration
from acd_core.neural.evidence import measure
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.history import TEMPLATE, History
from acd_core.neural.loops import with_loops_joined
from acd_core.neural.query import QueryVectors
from acd_core.neural.resolve import Scored, resolve
from acd_core.neural.retrieve import Candidates, References, retrieve
from acd_core.neural.screen import Screen
from acd_core.neural.seeds import FAIR_Z_SCORE, SURE_Z_SCORE, find_seeds, scanned_seeds
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import Run, Track
from acd_core.neural.verify import Seed
from acd_core.odds import EVEN_ODDS_SCORE, Chances, least_score

# All the values in this file were set by hand.
# A query is searched about 4 s at a time. Longer chunks make a faint copy stand out more, and a brief one less.
CHUNK_FRAMES = 128
# The verifier also sees this much of the neighbouring chunks, for copies that straddle two.
OVERLAP_FRAMES = 16
# A track above this fidelity is a close copy, and no further line is sought through its reference while it lasts.
CLOSE_FIDELITY = 0.7
# A track that agrees more than this may be on the wrong repeat of a loop, so a second line is tried beside it.
# That line is followed too if it has this share of the first one's agreement.
LOOP_AGREEMENT = 0.3
LOOP_AGREEMENT_SHARE = 0.6
# The descriptors place a candidate to within about this many frames of the true line.
_CANDIDATE_ERROR_FRAMES = 8
# A seed lies on a line if it is within this many frames of it.
_ON_LINE_FRAMES = 3
# A new seed competes with an existing track only if it is this many times as good. A smaller value follows more
# repeats of the same passage, which takes longer.
BETTER_LINE = 1.15
# A reference's runs are held back this long after the last one ends, in case the copy resumes or a better line is
# traced back over them. A larger value delays the end events of a stream.
HOLD_FRAMES = 3 * CHUNK_FRAMES
# To save time, the evidence for a track that has reached this score is not measured again until the track ends.
CERTAIN_SCORE = 0.9999


class Follower:
    """Holds one query's growing tracks, and its finished runs until they can be resolved into alignments."""

    def __init__(self, references: References, calibration: Calibration, history: History, chances: Chances) -> None:
        self.references = references
        self._calibration = calibration
        self._history = history
        # These three are by recording: the tracks, the scored runs of those that have ended, and the frame up to which
        # a copy has already been reported.
        self._tracks: defaultdict[int, list[Track]] = defaultdict(list)
        self._finished: defaultdict[int, list[Scored]] = defaultdict(list)
        self._reported_until_frame: dict[int, float] = {}
        self._chances = chances
        # The measures of the live tracks that have reached CERTAIN_SCORE.
        self._certain: dict[Track, tuple[float, ...]] = {}
        # The result of `ongoing`, until a track changes.
        self._ongoing: list[Alignment] | None = None

    @property
    def has_sure_copy(self) -> bool:
        return bool(self._sure_tracks())

    @property
    def has_met_sure_copy(self) -> bool:
        """Whether a sure copy goes on, or has ended since the tracks were last collected."""
        return any(each.seed.z_score > SURE_Z_SCORE for each in chain(*self._tracks.values()))

    @property
    def has_close_copy(self) -> bool:
        return any(map(_is_close, self._sure_tracks()))

    @property
    def has_enough_holders(self) -> bool:
        """Whether as many references as the caller wants are known to hold this moment of the query, closely."""
        return self.references.are_enough(each.recording for each in self._sure_tracks() if _is_close(each))

    def close_copy_fills(self, history: History, start: int) -> bool:
        """Say whether a close copy goes on from frame `start` to the end of a history that may reach further."""
        return any(each.fidelity_ahead(history, start) > CLOSE_FIDELITY for each in self._sure_tracks())

    def drop_tracks(self, recordings: Collection[int]) -> None:
        """Forget the tracks through `recordings`, and all that have ended, without scoring them."""
        self._ongoing = None
        for recording in list(self._tracks):
            self._tracks[recording] = [track for track in self._tracks[recording] if not track.ended]
            if recording in recordings or not self._tracks[recording]:
                del self._tracks[recording]

    def grow(self, *, last: bool) -> None:
        """Grow every track to the end of the history. `last` says that the query has ended."""
        self._ongoing = None
        for tracks in self._tracks.values():
            for place, track in enumerate(tracks):
                track.grow(last=last)
                if seed := track.clearer_seed():
                    tracks[place] = self._grown(self._track(seed), last=last)

    def search(
        self,
        query: Sequence[QueryVectors],
        start: int,
        stop: int,
        budget: SearchBudget,
        *,
        last: bool,
        ignored: Collection[int] = (),
    ) -> None:
        """Start tracks from the frames `start` to `stop`, which `query` describes, in all but `ignored` recordings."""
        candidates = retrieve(self.references, query, budget)
        if candidates and ignored:
            candidates = candidates.only(~np.isin(candidates.recordings, list(ignored)))
        if candidates and (tracks := self._sure_tracks()):
            candidates = candidates.only(~np.any([_explains(track, candidates) for track in tracks], axis=0))
        if not candidates or not self._passes_gate(candidates, start, stop, budget):
            return
        self.grow(last=last)
        start, stop = max(0, start - OVERLAP_FRAMES), min(self._history.stop, stop + OVERLAP_FRAMES)
        template = self._history.planes(start, stop)[TEMPLATE]
        for seed in find_seeds(self.references, candidates, query, template, start, budget):
            self._start(seed, last=last)

    def scan(self, query: Sequence[QueryVectors], budget: ScanBudget, *, last: bool) -> None:
        """Start tracks from a scan for the latest frames, unless the references are too long for the budget."""
        if not (scan := self.references.scanner(budget.max_library_s)):
            return
        self.grow(last=last)
        start = max(0, self._history.stop - budget.n_frames)
        template = self._history.planes(start, self._history.stop)[TEMPLATE]
        for seed in scanned_seeds(self.references, scan(template, budget.probes), query, template, start):
            self._start(seed, last=last)

    def collect(self, *, last: bool) -> list[list[Scored]]:
        """Score the tracks that have ended, and hand over the runs of each reference whose copies are all over."""
        for recording, tracks in list(self._tracks.items()):
            if scored := self._scored(track for track in tracks if track.ended):
                self._finished[recording] += scored
            self._tracks[recording] = [track for track in tracks if not track.ended]
            if not self._tracks[recording]:
                del self._tracks[recording]
        ready = [recording for recording in self._finished if last or self._is_over(recording)]
        return [self._finished.pop(recording) for recording in ready]

    def alignments(self, *, last: bool) -> list[Alignment]:
        """Return the alignments that have become final."""
        alignments = [alignment for scored in self.collect(last=last) for alignment in self._resolved(scored)]
        for alignment in alignments:
            if alignment.score >= EVEN_ODDS_SCORE:
                self._reported_until_frame[alignment.recording] = alignment.query_end_s / FRAME_S
        self._chances.note(alignments)
        return alignments

    def ongoing(self) -> list[Alignment]:
        """Return what each run that is not yet final would be if the query ended here."""
        if self._ongoing is None:
            live = list(chain(*self._tracks.values()))
            self._certain = {track: self._certain[track] for track in live if track in self._certain}
            scored = [*chain(*self._finished.values()), *self._scored(live)]
            self._ongoing = [alignment for each in scored for alignment in resolve([each])]
        return self._ongoing

    def _resolved(self, scored: Sequence[Scored]) -> list[Alignment]:
        if len(alignments := resolve(scored)) < 2:
            return alignments
        return with_loops_joined(alignments, self.references.store.features(alignments[0].recording).sketch)

    def _passes_gate(self, candidates: Candidates, start: int, stop: int, budget: SearchBudget) -> bool:
        """Say whether a chunk's candidates are worth the restorer and the verifier."""
        if candidates.similarities[0] + candidates.margins[0] >= budget.min_similarity:
            return True
        if budget.min_screen_lead is None:
            return False
        return Screen(candidates, start, stop).lead(self._history.contrast(start, stop)) >= budget.min_screen_lead

    def _sure_tracks(self) -> list[Track]:
        """Return the live tracks that began from a sure seed."""
        return [each for each in chain(*self._tracks.values()) if not each.ended and each.seed.z_score > SURE_Z_SCORE]

    def _is_over(self, recording: int) -> bool:
        scored, now = self._finished[recording], self._history.stop
        # Unlikely runs that come later must not delay the report of a likely one.
        likely = [run for run, score in scored if score >= EVEN_ODDS_SCORE]
        ends = [run.frames[-1] for run in likely or [run for run, _ in scored]]
        if min(ends) < self._history.start:
            return True
        horizon = max(ends) + HOLD_FRAMES
        promising = [track for track in self._tracks.get(recording, []) if track.seed.z_score > FAIR_Z_SCORE]
        return bool(horizon < now and all(track.start_frame > horizon for track in promising))

    def _scored(self, tracks: Iterable[Track]) -> list[Scored]:
        chances = self._chances.log(self._history.stop * FRAME_S, self.references.duration_s)
        scored = []
        for track in tracks:
            run = track.run()
            if track.ended or not (measures := self._certain.get(track)):
                cells = track.cells(run)
                measured = measure(run, cells, stored=self._history.is_stored)
                measures = (*measured, judge.score(cells, measured), UNEXAMINED, chances)
            if (score := self._calibration.probability(measures)) > least_score(self.references.duration_s):
                scored.append((replace(run, measures=measures), score))
            if score > CERTAIN_SCORE and not track.ended:
                self._certain[track] = measures
        return scored

    def _start(self, seed: Seed, *, last: bool) -> None:
        """Start a track from the seed, unless an existing track is about as good."""
        recording = seed.candidate.recording
        if any(score > CERTAIN_SCORE and _begins_on(run, seed) for run, score in self._finished.get(recording, [])):
            # The chunk overlaps the end of a copy that has been followed already.
            return
        rivals = self._tracks[recording]
        same = next((track for track in rivals if _is_on(track, seed)), None)
        if same:
            # Whichever of the two seeds is kept, the line has been found by the scan.
            scanned = max(seed, same.seed, key=lambda each: each.scan_height)
            seed.scan_height = same.seed.scan_height = scanned.scan_height
            seed.scan_lead = same.seed.scan_lead = scanned.scan_lead
        if same and seed.z_score < BETTER_LINE * same.seed.z_score:
            return
        if same and same.seed.stop_frame < seed.start_frame - CHUNK_FRAMES:
            same.seed = seed
            return
        track = self._track(seed)
        if same:
            # The old track began from a brief stretch at the edge of the last chunk, so its line is less exact.
            rivals.remove(same)
        elif self._is_redundant(track):
            return
        rivals += [self._grown(each, last=last) for each in (track, *self._from_the_start(track))]

    def _track(self, seed: Seed) -> Track:
        return Track(seed, self._history, self.references.store.features(seed.candidate.recording).sketch)

    def _grown(self, track: Track, *, last: bool) -> Track:
        """Grow a new track both ways, and return it."""
        track.grow_back(self._reported_until_frame.get(track.recording, 0))
        track.grow(last=last)
        return track

    def _is_redundant(self, track: Track) -> bool:
        """Say whether a new track is no better than one through its reference, or than enough through others."""

        def is_as_good(rival: Track) -> bool:
            return not rival.ended and track.agreement < BETTER_LINE * rival.agreement

        if any(is_as_good(rival) and not _outranks(track.seed, rival.seed) for rival in self._tracks[track.recording]):
            return True
        return self.references.are_enough(each.recording for each in self._sure_tracks() if is_as_good(each))

    def _from_the_start(self, track: Track) -> list[Track]:
        """Return a track on the line where both files start together, if that fits nearly as well as `track`.

        In music made of loops, any repeat may be found first.
        """
        sketch = self.references.store.features(track.recording).sketch
        seed = replace(track.seed, reference_frame=track.seed.query_frame * track.line.tempo)
        if track.agreement <= LOOP_AGREEMENT or seed.reference_frame >= len(sketch) * ROW_FRAMES:
            return []
        if any(_is_on(each, seed) for each in (track, *self._tracks[track.recording])):
            return []
        together = self._track(seed)
        return [together] if together.agreement > LOOP_AGREEMENT_SHARE * track.agreement else []


def _is_close(track: Track) -> bool:
    return track.fidelity > CLOSE_FIDELITY


def _outranks(seed: Seed, other: Seed) -> bool:
    """Say whether two seeds overlap in the query, and the first fits its line better."""
    overlaps = seed.start_frame < other.stop_frame and other.start_frame < seed.stop_frame
    return overlaps and seed.z_score > BETTER_LINE * other.z_score


def _explains(track: Track, candidates: Candidates) -> NDArray[np.bool_]:
    """Say which candidates need no verifying because of a sure track: all in its reference if it is a close copy."""
    in_reference: NDArray[np.bool_] = candidates.recordings == track.recording
    if _is_close(track):
        return in_reference
    distances = track.line.frames(candidates.reference_frames / ROW_FRAMES) - candidates.query_frames
    return in_reference & (np.abs(distances) < _CANDIDATE_ERROR_FRAMES)


def _begins_on(run: Run, seed: Seed) -> bool:
    """Say whether the seed begins within the run, and on its line."""
    row = round(seed.reference_frame_at(seed.start_frame) / ROW_FRAMES) - run.start_row
    return 0 <= row < len(run.frames) and bool(abs(run.frames[row] - seed.start_frame) < _ON_LINE_FRAMES)


def _is_on(track: Track, seed: Seed) -> bool:
    """Say whether the seed lies on the track's line, and at its pitch."""
    frame = (seed.start_frame + seed.stop_frame) / 2
    return (
        abs(track.line.row_at(frame) * ROW_FRAMES - seed.reference_frame_at(frame)) < _ON_LINE_FRAMES
        and abs(track.pitch_bins - seed.pitch_bins) < 1.5
    )
