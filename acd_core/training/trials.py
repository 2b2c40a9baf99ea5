"""Puts edited clips of held-out audio to the real matcher, and notes which of its runs are true."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from acd_core.audio import Floats
from acd_core.engine import Storage
from acd_core.neural.engine import NeuralEngine
from acd_core.neural.features import STORED_HOPS, Features, describe, extract
from acd_core.neural.frontend import BINS_PER_OCTAVE, FRAME_S
from acd_core.neural.matcher import AudioMatcher, stored_runs
from acd_core.neural.model import OnnxDescriptor
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import Run
from acd_core.neural.verify import MAX_PITCH_BINS
from acd_core.plugins import installed_plugins
from acd_core.records import Effort
from acd_core.training import edits
from acd_core.training.corpus import QUIET_POWER, Corpus, Recording, power_table
from acd_core.training.edits import Dice
from acd_core.training.sampler import EVEN, SPEECH, Sampler

QUERIES_PER_TASK = 50
# Two words in one voice can be as alike as two copies of a longer recording that start at different times.
DUPLICATE_COSINE, SHORT_DUPLICATE_COSINE, SHORT_WINDOWS = 0.86, 0.96, 8
# A stored recording is searched without its audio, and `compare` searches one reference alone.
STORED_SHARE, ALONE_SHARE = 0.08, 0.08
# Some recordings are in the library many times over, as a jingle is. Only the first of them is learnt from.
JINGLE_EVERY, N_HOLDERS = 20, 16
PLAIN_SHARE = 0.12
# Lengths in seconds, and their shares.
_LENGTHS = {(4, 4): 0.68, (1.5, 4): 0.13, (0.3, 1.5): 0.07, (6, 18): 0.12}


def without_duplicates(corpus: Corpus, model: bytes) -> list[Recording]:
    """Leave out each recording that is largely in an earlier one, where a true match would be counted as false."""
    descriptor = OnnxDescriptor.load(model)
    assert descriptor
    stored = [describe(descriptor, power_table()[corpus[n].levels])[0, ::STORED_HOPS] for n in range(len(corpus))]
    vectors, firsts = np.concatenate(stored), np.cumsum([0, *map(len, stored)])
    kept: list[Recording] = []
    for number, own in enumerate(stored):
        cosines = (own[:: -(-len(own) // 8)] @ vectors[: firsts[number]].T).max(axis=1, initial=0)
        limit = SHORT_DUPLICATE_COSINE if len(own) < SHORT_WINDOWS else DUPLICATE_COSINE
        # A model that has hardly been trained finds everything alike.
        if np.median(cosines) < limit or len(kept) <= max(1, number // 2):
            kept.append(corpus[number])
    return kept


class Outcome(NamedTuple):
    """One run, and whether its query holds any copy."""

    holds_copy: bool
    is_copy: bool
    measures: tuple[float, ...]


@dataclass(frozen=True)
class Query:
    power: Floats
    recording: int
    # The recording's frame for each of the query's.
    source_frames: Floats

    def is_found_by(self, run: Run) -> bool:
        middle = len(run.frames) // 2
        expected = np.interp(run.frames[middle], np.arange(len(self.power)), self.source_frames)
        return bool(abs(expected - (run.start_row + middle) * ROW_FRAMES) < 8)


@dataclass(frozen=True)
class Trials:
    """Two thirds of a corpus as a library, and queries from all of it. It is set up in the process that runs it."""

    model: bytes
    corpus: Corpus
    seed: int
    folder: Path

    def run(self, task: int) -> list[Outcome]:
        """Try QUERIES_PER_TASK clips, of which half are of recordings in the library."""
        torch.set_num_threads(1)
        rng = np.random.default_rng([self.seed, task])
        dice = Dice(torch.Generator().manual_seed(int(rng.integers(2**32))), 1)
        outcomes = []
        for number in range(QUERIES_PER_TASK):
            query = self._query(rng, dice, inside=number % 2 == 1)
            for run in self._runs(query, rng):
                is_copy = run.seed.candidate.recording == query.recording
                # Another place in the right recording may be a repeat or a fluke, so it teaches nothing.
                if run.seed.candidate.recording < len(self.corpus) and (not is_copy or query.is_found_by(run)):
                    outcomes.append(Outcome(number % 2 == 1, is_copy, run.measures))
        return outcomes

    def _runs(self, query: Query, rng: np.random.Generator) -> list[Run]:
        descriptor, among = self._engine.descriptor, None
        if rng.random() < ALONE_SHARE:
            # For a stranger, the next file in its folder, which is often much like it.
            among = [self._indexed[np.searchsorted(self._indexed, query.recording) % len(self._indexed)]]
        references = self._engine.references(among)
        if rng.random() < STORED_SHARE:
            stored = Features.unpack(*extract(descriptor, [query.power]), descriptor.n_dimensions)
            return stored_runs(descriptor, references, stored)
        return AudioMatcher(descriptor, lambda: references, Effort.NORMAL).runs(query.power)

    def _query(self, rng: np.random.Generator, dice: Dice, *, inside: bool) -> Query:
        shortest_s, longest_s = list(_LENGTHS)[rng.choice(len(_LENGTHS), p=list(_LENGTHS.values()))]
        n_frames = round(rng.uniform(shortest_s, longest_s) / FRAME_S)
        plain = rng.random() < PLAIN_SHARE
        power, recording, frames = next(self._copies(n_frames, rng, dice, inside=inside, plain=plain))
        strangers = self._samplers[False][0]
        gain = dice.gain(-18, 8) * dice.chance(0.4 if len(frames) > 1 / FRAME_S else 0.1)
        over = strangers.overlays(len(frames), dice, SPEECH if rng.random() < 0.6 else EVEN)
        if plain:
            power = edits.roughen(power, dice.uniform(0, 4), dice)
        elif rng.random() < 0.9:
            power = edits.cover(power, over, gain, dice)
        if n_frames > 2 / FRAME_S and rng.random() < (0.25 if n_frames < 5 / FRAME_S else 0.6):
            # Only a part of the query is a copy.
            n_kept = min(len(frames), round(n_frames * rng.uniform(0.4, 0.8)))
            first, lead = rng.integers(len(frames) - n_kept + 1), int(rng.integers(n_frames - n_kept + 1))
            around = strangers.overlays(n_frames, dice, 1.0)
            around *= power.mean() / (around.mean() + 1e-12)
            around[:, lead : lead + n_kept] = power[:, first : first + n_kept]
            power, frames = around, np.pad(frames[first : first + n_kept], (lead, n_frames - lead - n_kept), "edge")
        return Query((power / (power.sum(dim=2).max() + 1e-12) * 0.03)[0].numpy(), recording, frames)

    def _copies(
        self, n_frames: int, rng: np.random.Generator, dice: Dice, *, inside: bool, plain: bool
    ) -> Iterator[tuple[torch.Tensor, int, Floats]]:
        """Yield audible copies up to `n_frames` long, each with its recording and the frames that it plays."""
        sampler, numbers, bounds = self._samplers[inside]
        while True:
            if plain:
                edited = sampler.plain(n_frames, dice)
            elif n_frames <= 4 / FRAME_S + 1 and rng.random() < 0.8:
                edited = sampler.real(n_frames, dice)
            else:
                tempo, pitch_bins = edits.draw_warp(dice, MAX_PITCH_BINS)
                kind = rng.choice(4)
                tempo = (tempo**0, tempo, tempo**0, torch.exp2(pitch_bins / BINS_PER_OCTAVE))[kind]
                edited = sampler.faked(n_frames, dice, (tempo, pitch_bins * (kind > 0)), SPEECH + 0.2)
            own = int(edited.recordings)
            frames = edited.frames[0, :, 0] - bounds[own]
            kept = edited.heard[0, :, 0] & (frames >= 0) & (frames < bounds[own + 1] - bounds[own])
            power = edited.power[:, kept]
            if kept.sum() > 4 and power.sum(dim=2).max() > 10 * QUIET_POWER:
                yield power, numbers[own], frames[kept].numpy()

    @cached_property
    def _indexed(self) -> list[int]:
        return [number for number in range(len(self.corpus)) if number % 3]

    @cached_property
    def _samplers(self) -> dict[bool, tuple[Sampler, list[int], list[int]]]:
        """For the recordings in the library and those outside: a sampler, their numbers, and their bounds in it."""
        samplers = {}
        for inside in (True, False):
            numbers = [number for number in range(len(self.corpus)) if bool(number % 3) == inside]
            part = Corpus.join(self.corpus[number] for number in numbers)
            samplers[inside] = Sampler(part, torch.device("cpu")), numbers, part.bounds.tolist()
        return samplers

    @cached_property
    def _engine(self) -> NeuralEngine:
        # It is never settled, so it is searched exactly and writes no file.
        engine = NeuralEngine(Storage(sqlite3.connect(":memory:"), self.folder), installed_plugins())
        engine.create(self.model)
        for number in self._indexed:
            levels = self.corpus[number].levels
            analysis = extract(engine.descriptor, [power_table()[levels]])
            for holder in range(N_HOLDERS if number % JINGLE_EVERY == 0 and len(levels) < 20 / FRAME_S else 1):
                engine.store(number + holder * len(self.corpus), analysis)
        return engine
