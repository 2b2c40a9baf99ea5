"""Matches a query of any length, a few seconds at a time: retrieve, verify, follow, score."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import sketch
from acd_core.neural.calibration import Calibration
from acd_core.neural.chunks import Chunk, Chunker
from acd_core.neural.features import Features, to_vectors
from acd_core.neural.frontend import FRAME_S, FrontEnd
from acd_core.neural.resolve import resolve
from acd_core.neural.retrieve import PROBES, Candidate, Probe, Questions, References, ask, retrieve
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import History, Run, Track
from acd_core.neural.verify import Seed, Verifier

CHUNK_FRAMES = 128
# The verifier sees this much of the neighbouring chunks, for copies that straddle two.
OVERLAP_FRAMES = 16
N_VERIFIED = 10
N_VERIFIED_PER_RECORDING = 3
MIN_SIMILARITY = 0.0
# A seed weaker than this, or than this share of the chunk's best, is not worth following.
MIN_STRENGTH = 8.0
# Above this agreement a track is as good as any other line through its reference could be.
CLOSE_AGREEMENT = 0.7
SAME_LINE_FRAMES = 24
# A reference's runs are kept this long after the last one ends, in case a better line grows back over them.
HOLD_FRAMES = 2 * CHUNK_FRAMES
# Under this score a run is not reported at any threshold, nor followed into later audio.
MIN_SCORE = 1e-4


class Follower:
    """The tracks of one query, and what becomes of them."""

    def __init__(self, references: References, calibration: Calibration) -> None:
        self._references, self._calibration = references, calibration
        self.history = History()
        self._tracks: defaultdict[int, list[Track]] = defaultdict(list)
        self._finished: defaultdict[int, list[Run]] = defaultdict(list)
        self._told_until_frame: dict[int, float] = {}

    def explained(self, *, last: bool) -> bool:
        """Grow every track through the history, and say whether one of them is a close copy."""
        live = [track for tracks in self._tracks.values() for track in tracks if not track.ended]
        for track in live:
            track.grow(last=last)
        return any(track.agreement > CLOSE_AGREEMENT and not track.ended for track in live)

    def search(self, asked: Sequence[Questions], start: int, stop: int, *, last: bool) -> None:
        """Start tracks from the query frames `start` to `stop`."""
        start, stop = max(0, start - OVERLAP_FRAMES), min(self.history.stop, stop + OVERLAP_FRAMES)
        verifier = Verifier(self.history.read(start, stop), start)
        candidates = self._worth_verifying(retrieve(self._references, asked))
        seeds = [verifier.verify(each, self._references.features(each.recording).sketch) for each in candidates]
        for seed in sorted(seeds, key=lambda seed: -seed.strength):
            if seed.strength > MIN_STRENGTH:
                self._start(seed, last=last)

    def collect(self, *, last: bool) -> list[list[Run]]:
        """Return the runs of each reference that has no more to come."""
        for recording, tracks in list(self._tracks.items()):
            self._finished[recording] += [track.run() for track in tracks if track.ended]
            self._tracks[recording] = [track for track in tracks if not track.ended]
            if not self._tracks[recording]:
                del self._tracks[recording]
        ready = [
            recording
            for recording, runs in self._finished.items()
            if recording not in self._tracks
            and (last or all(run.frames[-1] + HOLD_FRAMES < self.history.stop for run in runs))
        ]
        return [self._finished.pop(recording) for recording in ready]

    def alignments(self, *, last: bool) -> list[Alignment]:
        alignments = []
        for runs in self.collect(last=last):
            alignments += resolve([(run, score) for run in runs if (score := self._score(run)) > MIN_SCORE])
        for alignment in alignments:
            if alignment.score >= 0.5:
                self._told_until_frame[alignment.recording] = alignment.query_end_s / FRAME_S
        return alignments

    def _score(self, run: Run) -> float:
        return self._calibration.probability(run, self.history.stop * FRAME_S, self._references.duration_s)

    def _worth_verifying(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        chosen: list[Candidate] = []
        counts: Counter[int] = Counter()
        for candidate in candidates:
            tracks = self._tracks.get(candidate.recording, [])
            if (
                candidate.similarity > MIN_SIMILARITY
                and counts[candidate.recording] < N_VERIFIED_PER_RECORDING
                and not any(track.agreement > CLOSE_AGREEMENT and not track.ended for track in tracks)
                and not any(_same_place(candidate, other) for other in chosen)
            ):
                counts[candidate.recording] += 1
                chosen.append(candidate)
        return chosen[:N_VERIFIED]

    def _start(self, seed: Seed, *, last: bool) -> None:
        recording = seed.candidate.recording
        rivals = self._tracks[recording]
        if any(_is_on(track, seed) for track in rivals):
            return
        reference = self._references.features(recording).sketch
        tracks = [Track(seed, self.history, reference)]
        if any(not rival.ended and tracks[0].agreement < 1.15 * rival.agreement for rival in rivals):
            return
        # In music made of loops any repeat may be found first, so try the line on which both files start together.
        together = replace(seed, reference_frame=seed.query_frame * tracks[0].line.tempo)
        if together.reference_frame < len(reference) * ROW_FRAMES and not any(_is_on(each, together) for each in rivals + tracks):
            track = Track(together, self.history, reference)
            tracks += [track] * (track.agreement > 0.6 * tracks[0].agreement > 0.15)
        for track in tracks:
            track.grow_back(self._told_until_frame.get(recording, 0))
            track.grow(last=last)
            rivals.append(track)


def _same_place(one: Candidate, other: Candidate) -> bool:
    expected = other.reference_frame + (one.query_frame - other.query_frame) * other.tempo
    return one.recording == other.recording and abs(one.reference_frame - expected) < 8


def _is_on(track: Track, seed: Seed) -> bool:
    frame = (seed.start_frame + seed.stop_frame) / 2
    reference_frame = seed.reference_frame + (frame - seed.query_frame) * seed.tempo
    return abs(track.line.row_at(frame) * ROW_FRAMES - reference_frame) < 3 and abs(track.pitch_bins - seed.pitch_bins) < 1.5


class AudioMatcher:
    def __init__(self, descriptor: Descriptor, references: References) -> None:
        self._descriptor = descriptor
        self._front_end = FrontEnd()
        self._chunker = Chunker(CHUNK_FRAMES, descriptor.context_frames)
        self.follower = Follower(references, Calibration(**descriptor.calibration))

    def feed(self, sound: Sound) -> list[Alignment]:
        alignments = []
        for chunk in self._chunker.feed(self._front_end.feed(sound.narrowband)):
            self.search(chunk, last=False)
            alignments += self.follower.alignments(last=False)
        return alignments

    def flush(self) -> list[Alignment]:
        alignments = []
        for chunk in self._chunker.feed(self._front_end.flush()):
            self.search(chunk, last=False)
            alignments += self.follower.alignments(last=False)
        self.search(self._chunker.flush(), last=True)
        return alignments + self.follower.alignments(last=True)

    def search(self, chunk: Chunk, *, last: bool) -> None:
        self.follower.history.write(chunk.start, sketch.contrast(chunk.frames)[chunk.n_lead :])
        probes = PROBES[:1] if self.follower.explained(last=last) else PROBES
        asked = [ask(self._descriptor, chunk, probe) for probe in probes]
        self.follower.search(asked, chunk.start, chunk.stop, last=last)


def match_features(descriptor: Descriptor, references: References, query: Features) -> list[Alignment]:
    """Match a stored recording, with its sketch standing in for the contrast."""
    follower = Follower(references, Calibration(**descriptor.calibration))
    n_frames = len(query.sketch) * ROW_FRAMES
    alignments = []
    for start in range(0, n_frames, CHUNK_FRAMES):
        stop, heard = min(start + CHUNK_FRAMES, n_frames), min(start + CHUNK_FRAMES + descriptor.context_frames, n_frames)
        follower.history.write(start, _frames_from_rows(query.sketch.rows(start // ROW_FRAMES, heard // ROW_FRAMES + 1)))
        follower.explained(last=stop == n_frames)
        windows = np.arange(start // references.window_frames, -(-stop // references.window_frames))
        windows = windows[windows < len(query.descriptors)]
        windows = windows[query.descriptors[windows].any(axis=1)]
        asked = Questions(to_vectors(query.descriptors[windows]), windows * float(references.window_frames), Probe())
        follower.search([asked], start, stop, last=stop == n_frames)
        alignments += follower.alignments(last=stop == n_frames)
    return alignments


def _frames_from_rows(rows: Floats) -> Floats:
    frames = np.repeat(rows[:-1], ROW_FRAMES, axis=0)
    frames[1::ROW_FRAMES] = (rows[:-1] + rows[1:]) / 2
    return frames
