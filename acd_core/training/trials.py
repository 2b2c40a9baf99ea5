"""Runs the real matcher on edited clips of a corpus, and notes which of its candidates are true.

The scorer and a model's calibration are fitted to these outcomes. The values in this file were set by hand.
"""

from __future__ import annotations

import math
import sqlite3
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from acd_core.engine import Storage
from acd_core.neural.engine import NeuralEngine
from acd_core.neural.features import STORED_HOPS, Features, describe, extract
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.matcher import AudioMatcher, stored_runs
from acd_core.neural.model import OnnxDescriptor
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import Run
from acd_core.plugins import installed_plugins
from acd_core.records import Effort
from acd_core.training import augmentation
from acd_core.training.corpus import Copy, Corpus, Recording, power_table
from acd_core.training.randomness import BatchRandom
from acd_core.training.sampler import Sampler
from acd_core.training.trial_queries import CLIPS, Query, QueryDrawer, QueryMix

QUERIES_PER_TASK = 50
# Scores assume that one query in five holds a copy, as in a dataset.
COPY_PRIOR = 0.2
# A recording is a duplicate if its windows typically reach this cosine with those of earlier recordings. The limit is
# higher for a recording of under SHORT_WINDOWS, because two different words in one voice can be very alike.
DUPLICATE_COSINE = 0.86
SHORT_DUPLICATE_COSINE = 0.96
SHORT_WINDOWS = 8
# This share of the queries is searched from its stored features without its audio, as when finding duplicates.
STORED_SHARE = 0.08
# This share of the queries is searched against one reference alone, as in `compare`.
ALONE_SHARE = 0.08
# This share is searched without a scan, as in a large library.
UNSCANNED_SHARE = 0.25
# One short recording in JINGLE_EVERY is put into the library up to MAX_HOLDERS times, as a jingle would be. Only the
# outcomes for its first holder are kept.
JINGLE_EVERY = 10
MAX_HOLDERS = 16
MAX_JINGLE_S = 20
# One short recording in EDITED_EVERY is in the library only as an edited copy, since the search for duplicates meets a
# pair in either order.
EDITED_EVERY = 7
MAX_EDITED_S = 6
# A candidate in the right recording is true if it is within this many frames (256 ms) of the right place.
_TOLERANCE_FRAMES = 8


def without_duplicates(corpus: Corpus, model: bytes) -> list[Recording]:
    """Leave out each recording that an earlier one largely holds, since their true match would count as false."""
    descriptor = OnnxDescriptor.load(model)
    assert descriptor
    stored = [describe(descriptor, power_table()[corpus[n].levels])[0, ::STORED_HOPS] for n in range(len(corpus))]
    vectors = np.concatenate(stored)
    firsts = np.cumsum([0, *map(len, stored)])
    kept: list[Recording] = []
    for number, own in enumerate(stored):
        # At most eight windows of each recording are compared.
        cosines = (own[:: math.ceil(len(own) / 8)] @ vectors[: firsts[number]].T).max(axis=1, initial=0)
        limit = SHORT_DUPLICATE_COSINE if len(own) < SHORT_WINDOWS else DUPLICATE_COSINE
        # A model that has hardly been trained finds everything alike, so about half of the recordings always stay.
        if np.median(cosines) < limit or len(kept) <= max(1, number // 2):
            kept.append(corpus[number])
    return kept


class Stretch(NamedTuple):
    """Some frames of one of the corpus's recordings."""

    recording: int
    start_frame: float
    stop_frame: float

    @property
    def middle_frame(self) -> float:
        return (self.start_frame + self.stop_frame) / 2


class Outcome(NamedTuple):
    """One candidate that the matcher found, with the evidence that it measured."""

    is_copy: bool
    measures: tuple[float, ...]
    # Half of the trials' queries hold a copy, so the outcomes are weighted to match COPY_PRIOR.
    weight: float
    # The stretch that the query was made from, and the one that the matcher took it for.
    stretches: tuple[Stretch, Stretch]


def insiders(corpus: Corpus) -> Corpus:
    """Return the two thirds of the recordings that trials put in their library."""
    return Corpus.join(corpus[number] for number in _numbers(corpus, inside=True))


def outsiders(corpus: Corpus) -> Corpus:
    """Return the third of the recordings that trials leave out of their library."""
    return Corpus.join(corpus[number] for number in _numbers(corpus, inside=False))


def _numbers(corpus: Corpus, *, inside: bool) -> list[int]:
    return [number for number in range(len(corpus)) if bool(number % 3) == inside]


@dataclass(frozen=True)
class Trials:
    """Searches a library of two thirds of a corpus for queries from all of it.

    `backgrounds` are mixed into the queries, and must not be in the library. The library is built on first use, so that
    each worker process builds its own.
    """

    model: bytes
    corpus: Corpus
    backgrounds: Corpus
    seed: int
    folder: Path
    mix: QueryMix = CLIPS

    def run(self, task: int) -> list[Outcome]:
        """Search for QUERIES_PER_TASK queries, half of which copy a recording in the library."""
        torch.set_num_threads(1)
        rng = np.random.default_rng([self.seed, task])
        outcomes = []
        for number in range(QUERIES_PER_TASK):
            inside = number % 2 == 1
            drawer, numbers = self._drawers[inside]
            query = drawer.draw(rng)
            original = numbers[query.recording]
            for run in self._runs(query, original, rng):
                if (recording := run.seed.candidate.recording) >= len(self.corpus):
                    # This is a further holder of a jingle.
                    continue
                made_from, taken_for = self._stretches(run, query, original)
                # Another place in the right recording may be a true repeat or a coincidence, so it is left out.
                if recording != original or abs(made_from.middle_frame - taken_for.middle_frame) < _TOLERANCE_FRAMES:
                    weight = 2 * (COPY_PRIOR if inside else 1 - COPY_PRIOR)
                    outcomes.append(Outcome(recording == original, run.measures, weight, (made_from, taken_for)))
        return outcomes

    def _runs(self, query: Query, original: int, rng: np.random.Generator) -> list[Run]:
        descriptor = self._engine.descriptor
        among = None
        if rng.random() < ALONE_SHARE:
            # A query from outside the library meets the next file in its folder, which is often much like it.
            among = [self._indexed[np.searchsorted(self._indexed, original) % len(self._indexed)]]
        references = self._engine.references(among)
        if rng.random() < UNSCANNED_SHARE:
            references = replace(references, scanner=lambda _: None)
        if rng.random() < STORED_SHARE:
            stored = Features.unpack(*extract(descriptor, [query.power]), descriptor.n_dimensions)
            return stored_runs(descriptor, references, stored)
        return AudioMatcher(descriptor, lambda: references, Effort.NORMAL).runs(query.power)

    def _stretches(self, run: Run, query: Query, original: int) -> tuple[Stretch, Stretch]:
        recording = run.seed.candidate.recording
        stored, frames = self._stored(recording), np.array([0, len(run.frames) - 1])
        # A run may reach a little beyond the copy, so only its middle is looked up in the query.
        middle_frame = np.interp(run.frames[len(run.frames) // 2], np.arange(len(query.power)), query.source_frames)
        found = stored.start_frame + (run.start_row + frames) * ROW_FRAMES * stored.tempo
        return Stretch(original, *(found - found.mean() + middle_frame)), Stretch(recording, *found)

    def _stored(self, number: int) -> Copy:
        """Return the form in which the library holds a recording."""
        recording = self.corpus[number]
        if number % EDITED_EVERY == 0 and recording.copies and len(recording.levels) < MAX_EDITED_S / FRAME_S:
            return recording.copies[-1]
        return Copy(recording.levels, start_frame=0, tempo=1, pitch_bins=0)

    @cached_property
    def _indexed(self) -> list[int]:
        return _numbers(self.corpus, inside=True)

    @cached_property
    def _drawers(self) -> dict[bool, tuple[QueryDrawer, list[int]]]:
        """Hold a drawer for the recordings in the library (True), and one for the others (False).

        Each drawer comes with its recordings' numbers in the whole corpus.
        """
        backgrounds, drawers = Sampler(self.backgrounds, torch.device("cpu")), {}
        for inside in (True, False):
            numbers = _numbers(self.corpus, inside=inside)
            part = Corpus.join(self.corpus[number] for number in numbers)
            drawers[inside] = QueryDrawer(part, backgrounds, self.mix), numbers
        return drawers

    @cached_property
    def _engine(self) -> NeuralEngine:
        # The engine's index is never settled, so it is searched exactly and writes no file.
        engine = NeuralEngine(Storage(sqlite3.connect(":memory:"), self.folder), installed_plugins())
        engine.create(self.model)
        random = BatchRandom(torch.Generator().manual_seed(self.seed), 1)
        for number in self._indexed:
            power = torch.from_numpy(power_table()[self._stored(number).levels])[None]
            if number % EDITED_EVERY == 0 and power.shape[1] < MAX_EDITED_S / FRAME_S:
                power = augmentation.mix_and_filter(power, power, gain=random.uniform(0, 0), random=random)
            analysis = extract(engine.descriptor, [(power * random.gain(-26, -6))[0].numpy()])
            is_jingle = number % JINGLE_EVERY == 0 and power.shape[1] < MAX_JINGLE_S / FRAME_S
            for holder in range(1 + int(random.uniform(0, 1) ** 3 * MAX_HOLDERS + 1) * is_jingle):
                engine.store(number + holder * len(self.corpus), analysis)
        return engine
