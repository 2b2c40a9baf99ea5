"""Manages the tracks of one query: starts them from seeds, grows them as audio arrives, and scores their runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from acd_core.audio import Floats
from acd_core.engine import Alignment
from acd_core.neural.breadth import Breadth
from acd_core.neural.calibration import Calibration
from acd_core.neural.evidence import evidence
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.history import TEMPLATE, History
from acd_core.neural.resolve import Scored, resolve
from acd_core.neural.retrieve import Places, Questions, References, retrieve
from acd_core.neural.seeds import FAIR_STRENGTH, SURE_STRENGTH, find_seeds
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import Track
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
LOOP_AGREEMENT = 0.3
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

    def __init__(self, references: References, calibration: Calibration, *, stored: bool) -> None:
        self.references, self._calibration, self._stored = references, calibration, stored
        self._history = History()
        self._tracks: defaultdict[int, list[Track]] = defaultdict(list)
        self._finished: defaultdict[int, list[Scored]] = defaultdict(list)
        self._told_until_frame: dict[int, float] = {}
        self._chances = Chances()
        self._certain: dict[Track, tuple[float, ...]] = {}
        self._ongoing: list[Alignment] | None = None

    def hear(self, start: int, planes: Floats, *, last: bool) -> bool:
        """Grow every track through more of the query, and say whether one of them is a close copy."""
        self._history.write(start, planes)
        self._ongoing = None
        live = [track for tracks in self._tracks.values() for track in tracks if not track.ended]
        for track in live:
            track.grow(last=last)
        return any(map(_is_close, live))

    def propose(self, asked: Sequence[Questions], breadth: Breadth) -> Places | None:
        """Return places in the references that have no close copy yet, or None if even the best place is poor."""
        places = retrieve(self.references, asked, breadth.n_neighbours, breadth.n_places, breadth.min_votes)
        if places and (explained := [each for each, tracks in self._tracks.items() if any(map(_is_close, tracks))]):
            places = places.only(~np.isin(places.recordings, explained))
        return places if places and places.similarities[0] + places.surpluses[0] >= breadth.min_promise else None

    def search(
        self, places: Places, asked: Sequence[Questions], start: int, stop: int, breadth: Breadth, *, last: bool
    ) -> None:
        """Start tracks from the query frames `start` to `stop`."""
        start, stop = max(0, start - OVERLAP_FRAMES), min(self._history.stop, stop + OVERLAP_FRAMES)
        template = self._history.read(np.arange(start, stop), TEMPLATE)
        for seed in find_seeds(self.references, places, asked, template, start, breadth):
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
        alignments = [alignment for scored in self.collect(last=last) for alignment in resolve(scored)]
        for alignment in alignments:
            if alignment.score >= EVEN_ODDS_SCORE:
                self._told_until_frame[alignment.recording] = alignment.query_end_s / FRAME_S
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

    def _is_over(self, recording: int) -> bool:
        scored, now = self._finished[recording], self._history.stop
        # Unlikely runs that come later must not delay the report of a likely one.
        likely = [run for run, score in scored if score >= EVEN_ODDS_SCORE]
        ends = [run.frames[-1] for run in likely or [run for run, _ in scored]]
        if min(ends) < self._history.start:
            return True
        horizon = max(ends) + HOLD_FRAMES
        hopeful = [track for track in self._tracks.get(recording, []) if track.seed.strength > FAIR_STRENGTH]
        return bool(horizon < now and all(track.start_frame > horizon for track in hopeful))

    def _scored(self, tracks: Iterable[Track]) -> list[Scored]:
        chances = self._chances.log(self._history.stop * FRAME_S, self.references.duration_s)
        scored = []
        for track in tracks:
            run = track.run()
            if track.ended or not (measures := self._certain.get(track)):
                measures = (*evidence(run, *track.cells(run), stored=self._stored).tolist(), chances)
            if (score := self._calibration.probability(measures)) > least_score(self.references.duration_s):
                scored.append((replace(run, measures=measures), score))
            if score > CERTAIN_SCORE and not track.ended:
                self._certain[track] = measures
        return scored

    def _start(self, seed: Seed, *, last: bool) -> None:
        """Start a track from the seed, unless an existing track through its reference is about as good."""
        recording = seed.candidate.recording
        rivals = self._tracks[recording]
        same = next((track for track in rivals if _is_on(track, seed)), None)
        if same and seed.strength < BETTER_LINE * same.seed.strength:
            return
        if same and same.seed.stop_frame < seed.start_frame - CHUNK_FRAMES:
            same.seed = seed
            return
        reference = self.references.store.features(recording).sketch
        tracks = [Track(seed, self._history, reference)]
        if same:
            # The old track began from a brief stretch at the edge of the last chunk, so its line is less exact.
            rivals.remove(same)
        elif any(not rival.ended and tracks[0].agreement < BETTER_LINE * rival.agreement for rival in rivals):
            return
        # In music made of loops any repeat may be found first, so try the line on which both files start together.
        together = replace(seed, reference_frame=seed.query_frame * tracks[0].line.tempo)
        worth_trying = tracks[0].agreement > LOOP_AGREEMENT and together.reference_frame < len(reference) * ROW_FRAMES
        if worth_trying and not any(_is_on(each, together) for each in rivals + tracks):
            track = Track(together, self._history, reference)
            if track.agreement > 0.6 * tracks[0].agreement:
                tracks.append(track)
        for track in tracks:
            track.grow_back(self._told_until_frame.get(recording, 0))
            track.grow(last=last)
            rivals.append(track)


def _is_close(track: Track) -> bool:
    return not track.ended and track.fidelity > CLOSE_FIDELITY and track.seed.strength > SURE_STRENGTH


def _is_on(track: Track, seed: Seed) -> bool:
    """Say whether the seed lies on the track's line, and at its pitch."""
    frame = (seed.start_frame + seed.stop_frame) / 2
    return (
        abs(track.line.row_at(frame) * ROW_FRAMES - seed.reference_frame_at(frame)) < 3
        and abs(track.pitch_bins - seed.pitch_bins) < 1.5
    )
