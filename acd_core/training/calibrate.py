"""Fits the score: matches edited clips of held-out audio, and learns which evidence means a copy."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pluggy
import torch

from acd_core.audio import Floats
from acd_core.engine import Storage
from acd_core.errors import UsageError
from acd_core.neural.calibration import Calibration, evidence, log_chances
from acd_core.neural.engine import NeuralEngine
from acd_core.neural.features import extract
from acd_core.neural.fitting import fit
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.matcher import AudioMatcher
from acd_core.neural.sketch import ROW_FRAMES, window
from acd_core.neural.track import Doubles, Run
from acd_core.tally import Tally
from acd_core.training import edits
from acd_core.training.corpus import QUIET_POWER, Corpus, power_table
from acd_core.training.edits import Dice

COPY_PRIOR = 0.2
QUERY_FRAMES = round(4 / FRAME_S)
LONG_QUERY_SHARE = 0.1
MIN_EXAMPLES = 5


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


def calibrate(
    model: bytes, corpus: Corpus, n_queries: int, seed: int, plugins: pluggy.PluginManager, tally: Tally
) -> tuple[Calibration, float]:
    """Return the calibration for `model`, and the share of the edited copies that score over one half."""
    indexed = {number for number in range(len(corpus)) if number % 3}
    rows: list[tuple[Doubles, float, float, float, int]] = []
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(":memory:")) as database:
        engine = NeuralEngine(Storage(database, Path(folder)), plugins)
        engine.create(model)
        for number in indexed:
            engine.store(number, extract(engine.descriptor, [power_table()[corpus[number]]]))
        engine.settle()
        references = engine.references(None)
        queries = _queries(corpus, indexed, n_queries, seed)
        for number, query in enumerate(tally.track(queries, "Calibrating", n_queries)):
            # Half the queries are copies, and are weighted to stand for the prior.
            weight = 2 * (COPY_PRIOR if query.recording in indexed else 1 - COPY_PRIOR)
            chances = log_chances(len(query.power) * FRAME_S, references.duration_s)
            for run in AudioMatcher(engine.descriptor, lambda: references).runs(query.power):
                is_copy = run.seed.candidate.recording == query.recording
                # Another place in the right recording may be a repeat or a fluke, so it teaches nothing.
                if not is_copy or query.is_found_by(run):
                    rows.append((evidence(run), is_copy, weight, chances, number))
    n_true = sum(row[1] for row in rows)
    if min(n_true, len(rows) - n_true) < MIN_EXAMPLES:
        raise UsageError(
            f"too little to calibrate on ({n_true} true and {len(rows) - n_true} false candidates): "
            "use more audio, steps or queries"
        )
    features, labels, weights, offsets, numbers = map(np.array, zip(*rows, strict=True))
    calibration = fit(features, labels, weights, -offsets)
    found = (features @ calibration.weights + calibration.bias > offsets) & labels
    return calibration, len(set(numbers[found])) / (n_queries // 2)


def _queries(corpus: Corpus, indexed: set[int], n_queries: int, seed: int) -> Iterator[Query]:
    """Yield edited clips, alternately of recordings outside the library and in it."""
    rng, dice = np.random.default_rng(seed), Dice(torch.Generator().manual_seed(seed), 1)
    chances = np.diff(corpus.bounds) ** 0.75
    inside = np.isin(np.arange(len(corpus)), list(indexed))

    def crop(wanted: np.ndarray, n_frames: int) -> tuple[torch.Tensor, int, int]:
        """Return `n_frames` centred on a loud frame, the recording, and the first frame's place in it."""
        number = int(rng.choice(len(corpus), p=chances * wanted / (chances * wanted).sum()))
        centres = rng.integers(len(corpus[number]), size=8)
        loud = power_table()[corpus[number][centres]].sum(axis=1) > QUIET_POWER
        start = int(centres[loud.argmax()]) - n_frames // 2
        return torch.from_numpy(power_table()[window(corpus[number], start, start + n_frames)])[None], number, start

    for number in range(n_queries):
        n_frames = QUERY_FRAMES * (5 if rng.random() < LONG_QUERY_SHARE else 1)
        source, recording, start = crop(inside == number % 2, 2 * n_frames)
        tempo, pitch_octaves = edits.draw_warp(dice)
        frames = n_frames + (dice.steps(n_frames)[:, None] - n_frames / 2) * tempo
        warped = edits.warp(source, frames, pitch_octaves, dice)
        copy = edits.degrade(warped, crop(~inside, n_frames)[0], dice, harsh=False)
        frames = frames[0, :, 0] + start
        kept = (frames >= 0) & (frames < len(corpus[recording]))
        if rng.random() < (0.2 if n_frames == QUERY_FRAMES else 0.5):
            # Only 2 to 6 s of the query is a copy.
            half_frames = rng.uniform(1, 1.5 if n_frames == QUERY_FRAMES else 3) / FRAME_S
            kept &= (dice.steps(n_frames) - n_frames / 2 - rng.uniform(-1, 1) / FRAME_S).abs() < half_frames
            yield Query(
                torch.where(kept[:, None], copy, crop(~inside, n_frames)[0])[0].numpy(), recording, frames.numpy()
            )
        else:
            yield Query(copy[0, kept].numpy(), recording, frames[kept].numpy())
