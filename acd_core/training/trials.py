"""Runs the real matcher on edited clips of held-out audio, and notes which of its candidates are true.

The calibration is fitted to these outcomes, so the queries imitate the whole range of real use. Their shares and the
other values in this file were set by hand.
"""

from __future__ import annotations

import math
import sqlite3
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
from acd_core.training import augmentation
from acd_core.training.corpus import QUIET_POWER, Corpus, Recording, power_table
from acd_core.training.randomness import BatchRandom
from acd_core.training.sampler import ANY_SOUND_EXPONENT, SPEECH_EXPONENT, Sampler

QUERIES_PER_TASK = 50
# A recording is a duplicate if its windows typically reach this cosine with those of earlier recordings. The limit is
# higher for a recording of under SHORT_WINDOWS, because two different words in one voice can be very alike.
DUPLICATE_COSINE = 0.86
SHORT_DUPLICATE_COSINE = 0.96
SHORT_WINDOWS = 8
# This share of the queries is searched from its stored features without its audio, as when finding duplicates.
STORED_SHARE = 0.08
# This share of the queries is searched against one reference alone, as in `compare`.
ALONE_SHARE = 0.08
# One short recording in JINGLE_EVERY is put into the library N_HOLDERS times, as a jingle would be. Only the outcomes
# for its first holder are kept.
JINGLE_EVERY = 20
N_HOLDERS = 16
MAX_JINGLE_S = 20
# This share of the queries is not edited, apart from a codec's roughness.
UNEDITED_SHARE = 0.12
# Each range of lengths, in seconds, has this share of the queries.
_LENGTH_SHARES = {(4, 4): 0.68, (1.5, 4): 0.13, (0.3, 1.5): 0.07, (6, 18): 0.12}
# A candidate in the right recording is true if it is within this many frames (256 ms) of the right place.
_TOLERANCE_FRAMES = 8
# The loudest frame of a query is given this power.
_PEAK_POWER = 0.03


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


class Outcome(NamedTuple):
    """One candidate that the matcher found, with the evidence that it measured."""

    # Whether the query copies any recording in the library, and whether this candidate is that copy.
    holds_copy: bool
    is_copy: bool
    measures: tuple[float, ...]


@dataclass(frozen=True)
class Query:
    power: Floats
    recording: int
    # For each frame of the query, the frame of the recording that it plays.
    source_frames: Floats

    def is_found_by(self, run: Run) -> bool:
        """Return whether a candidate in the right recording is also at the right place."""
        middle = len(run.frames) // 2
        expected = np.interp(run.frames[middle], np.arange(len(self.power)), self.source_frames)
        return bool(abs(expected - (run.start_row + middle) * ROW_FRAMES) < _TOLERANCE_FRAMES)


@dataclass(frozen=True)
class Trials:
    """Searches a library of two thirds of a corpus for queries from all of it.

    The library is built on first use, so that each worker process builds its own.
    """

    model: bytes
    corpus: Corpus
    seed: int
    folder: Path

    def run(self, task: int) -> list[Outcome]:
        """Search for QUERIES_PER_TASK queries, half of which copy a recording in the library."""
        torch.set_num_threads(1)
        rng = np.random.default_rng([self.seed, task])
        random = BatchRandom(torch.Generator().manual_seed(int(rng.integers(2**32))), 1)
        outcomes = []
        for number in range(QUERIES_PER_TASK):
            inside = number % 2 == 1
            query = self._query(rng, random, inside=inside)
            for run in self._runs(query, rng):
                recording = run.seed.candidate.recording
                is_copy = recording == query.recording
                is_extra_holder = recording >= len(self.corpus)
                # Another place in the right recording may be a true repeat or a coincidence, so it is left out.
                if not is_extra_holder and (not is_copy or query.is_found_by(run)):
                    outcomes.append(Outcome(inside, is_copy, run.measures))
        return outcomes

    def _runs(self, query: Query, rng: np.random.Generator) -> list[Run]:
        descriptor = self._engine.descriptor
        among = None
        if rng.random() < ALONE_SHARE:
            # A query from outside the library meets the next file in its folder, which is often much like it.
            among = [self._indexed[np.searchsorted(self._indexed, query.recording) % len(self._indexed)]]
        references = self._engine.references(among)
        if rng.random() < STORED_SHARE:
            stored = Features.unpack(*extract(descriptor, [query.power]), descriptor.n_dimensions)
            return stored_runs(descriptor, references, stored)
        return AudioMatcher(descriptor, lambda: references, Effort.NORMAL).runs(query.power)

    def _query(self, rng: np.random.Generator, random: BatchRandom, *, inside: bool) -> Query:
        """Draw a query from a recording that is `inside` the library, or from one that is not."""
        ranges_s = list(_LENGTH_SHARES)
        shortest_s, longest_s = ranges_s[rng.choice(len(ranges_s), p=list(_LENGTH_SHARES.values()))]
        n_frames = round(rng.uniform(shortest_s, longest_s) / FRAME_S)
        unedited = rng.random() < UNEDITED_SHARE
        power, recording, frames = self._audible_copy(n_frames, rng, random, inside=inside, unedited=unedited)
        # Whatever is mixed in comes from outside the library, so that it is never a second copy.
        outsiders, _, _ = self._samplers[False]
        gain = random.gain(-18, 8) * random.chance(0.4 if len(frames) > 1 / FRAME_S else 0.1)
        overlay = outsiders.overlays(len(frames), random, SPEECH_EXPONENT if rng.random() < 0.6 else ANY_SOUND_EXPONENT)
        if unedited:
            power = augmentation.roughen(power, random.uniform(0, 4), random)
        elif rng.random() < 0.9:
            power = augmentation.mix_and_filter(power, overlay, gain, random)
        if n_frames > 2 / FRAME_S and rng.random() < (0.25 if n_frames < 5 / FRAME_S else 0.6):
            # Only a part of the query is a copy.
            n_kept = min(len(frames), round(n_frames * rng.uniform(0.4, 0.8)))
            first = rng.integers(len(frames) - n_kept + 1)
            lead = int(rng.integers(n_frames - n_kept + 1))
            around = outsiders.overlays(n_frames, random, length_exponent=1.0)
            around *= power.mean() / (around.mean() + 1e-12)
            around[:, lead : lead + n_kept] = power[:, first : first + n_kept]
            power = around
            frames = np.pad(frames[first : first + n_kept], (lead, n_frames - lead - n_kept), "edge")
        return Query((power / (power.sum(dim=2).max() + 1e-12) * _PEAK_POWER)[0].numpy(), recording, frames)

    def _audible_copy(
        self, n_frames: int, rng: np.random.Generator, random: BatchRandom, *, inside: bool, unedited: bool
    ) -> tuple[torch.Tensor, int, Floats]:
        """Return the power of a copy of up to `n_frames`, its recording, and the recording's frames that it plays."""
        sampler, numbers, bounds = self._samplers[inside]
        while True:
            if unedited:
                edited = sampler.unedited(n_frames, random)
            elif n_frames <= 4 / FRAME_S + 1 and rng.random() < 0.8:
                edited = sampler.waveform_edited(n_frames, random)
            else:
                tempo, pitch_bins = augmentation.draw_warp(random, MAX_PITCH_BINS)
                # The copy changes neither tempo nor pitch, both, only pitch, or both together as a tape does.
                warps = (
                    (torch.ones_like(tempo), torch.zeros_like(pitch_bins)),
                    (tempo, pitch_bins),
                    (torch.ones_like(tempo), pitch_bins),
                    (torch.exp2(pitch_bins / BINS_PER_OCTAVE), pitch_bins),
                )
                edited = sampler.spectrogram_edited(n_frames, random, warps[rng.choice(4)], SPEECH_EXPONENT + 0.2)
            own = int(edited.recordings)
            frames = edited.frames[0, :, 0] - bounds[own]
            kept = edited.present[0, :, 0] & (frames >= 0) & (frames < bounds[own + 1] - bounds[own])
            power = edited.power[:, kept]
            if kept.sum() > 4 and power.sum(dim=2).max() > 10 * QUIET_POWER:
                return power, numbers[own], frames[kept].numpy()

    @cached_property
    def _indexed(self) -> list[int]:
        return [number for number in range(len(self.corpus)) if number % 3]

    @cached_property
    def _samplers(self) -> dict[bool, tuple[Sampler, list[int], list[int]]]:
        """Hold a sampler for the recordings in the library (True), and one for the others (False).

        Each sampler comes with its recordings' numbers in the whole corpus, and their bounds in its own part.
        """
        samplers = {}
        for inside in (True, False):
            numbers = [number for number in range(len(self.corpus)) if bool(number % 3) == inside]
            part = Corpus.join(self.corpus[number] for number in numbers)
            samplers[inside] = Sampler(part, torch.device("cpu")), numbers, part.bounds.tolist()
        return samplers

    @cached_property
    def _engine(self) -> NeuralEngine:
        # The engine's index is never settled, so it is searched exactly and writes no file.
        engine = NeuralEngine(Storage(sqlite3.connect(":memory:"), self.folder), installed_plugins())
        engine.create(self.model)
        for number in self._indexed:
            levels = self.corpus[number].levels
            analysis = extract(engine.descriptor, [power_table()[levels]])
            is_jingle = number % JINGLE_EVERY == 0 and len(levels) < MAX_JINGLE_S / FRAME_S
            for holder in range(N_HOLDERS if is_jingle else 1):
                engine.store(number + holder * len(self.corpus), analysis)
        return engine
