"""Pairs of an original and a really edited copy, which join the trainer's cheap edits in each batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from acd_core.audio import NARROWBAND_HZ, Floats, listen, split
from acd_core.edits import Studio, Take, draw_edits, edit, installed_transforms
from acd_core.errors import DecodeError, InputError
from acd_core.excerpts import excerpts
from acd_core.library import compare
from acd_core.neural.frontend import FRAME_S, spectrogram
from acd_core.neural.sketch import window
from acd_core.pairs import Pair, Spans
from acd_core.training.corpus import QUIET_POWER, Corpus, Levels, power_table, quantise
from acd_core.training.edits import Dice
from acd_core.training.network import HOP_FRAMES

# As in a dataset, so that the codecs have their usual range.
_EDIT_HZ, _EDIT_S = 16_000, 6.0
_EDITS_PER_RECORDING = 8


@dataclass(frozen=True)
class Example:
    """Two spectrograms that begin together and end together."""

    original: Levels
    copy: Levels


def labelled_example(model: Path | None, pair: Pair) -> Example | None:
    """Line a pair up by the matcher, which is exact, or else by its own spans. With neither, it is of no use."""
    try:
        found = compare(pair.query, pair.reference, threshold=0.5, model=model)
        spans = pair.spans
        if found:
            best = max(found, key=lambda match: match.query_end - match.query_start)
            spans = (best.query_start, best.query_end, best.reference_start, best.reference_end)
        if spans is None:
            return None
        (copy,), (original,) = (
            excerpts(pair.query, [spans[:2]], NARROWBAND_HZ),
            excerpts(pair.reference, [spans[2:]], NARROWBAND_HZ),
        )
    except DecodeError as error:
        raise InputError(f"cannot use the pair of {pair.query} and {pair.reference}: {error}") from error
    return _example(original, copy, NARROWBAND_HZ)


def plan_edits(corpus: Corpus, count: int, seed: int) -> list[tuple[int, list[tuple[str, float]]]]:
    """Return tasks for `edited_examples`: a seed, then a recording and another to mix in, with their lengths."""
    rng, lengths_s = np.random.default_rng(seed), np.diff(corpus.bounds) * FRAME_S
    chances = lengths_s**0.75 / (lengths_s**0.75).sum()
    return [
        (
            int(rng.integers(2**32)),
            [(str(corpus.names[n]), lengths_s[n]) for n in rng.choice(len(corpus), 2, False, chances)],
        )
        for _ in range(0, count, _EDITS_PER_RECORDING)
    ]


def edited_examples(_: None, task: tuple[int, list[tuple[str, float]]]) -> list[Example]:
    """Edit clips of one recording with the dataset's transforms."""
    rng = np.random.default_rng(task[0])
    clips, others = (
        excerpts(
            path,
            [(at_s, at_s + _EDIT_S) for at_s in rng.uniform(0, max(0, length_s - _EDIT_S), _EDITS_PER_RECORDING)],
            _EDIT_HZ,
        )
        for path, length_s in task[1]
    )
    studio = Studio(rng, *[lambda: others[rng.integers(len(others))]] * 2)
    examples = []
    for clip in clips:
        take = Take(clip, _EDIT_HZ, 0.0, len(clip) / _EDIT_HZ)
        take, _edits = edit(take, draw_edits(installed_transforms(), rng, hard=rng.random() < 0.5), studio)
        examples.append(_example(*_cut(clip, take.samples, take.spans), _EDIT_HZ))
    return [example for example in examples if example]


def _cut(original: Floats, copy: Floats, spans: Spans) -> tuple[Floats, Floats]:
    edges = [round(time_s * _EDIT_HZ) for time_s in spans]
    return original[edges[2] : edges[3]], copy[edges[0] : edges[1]]


def _example(original: Floats, copy: Floats, rate_hz: int) -> Example | None:
    if min(len(original), len(copy)) < rate_hz / 2:
        return None
    powers = (np.concatenate(list(spectrogram(listen(split(each[None], rate_hz))))) for each in (original, copy))
    return Example(*(quantise(power / (power.sum(axis=1).max() + 1e-12)) for power in powers))


class PairSampler:
    def __init__(self, examples: Iterable[Example], device: torch.device) -> None:
        self._examples: Sequence[Example] = list(examples)
        self._device = device

    def __len__(self) -> int:
        return len(self._examples)

    def crops(self, n_frames: int, dice: Dice) -> list[torch.Tensor]:
        """Return the fields of a Batch. No example is in it twice, where it would count against itself."""
        chosen = torch.randperm(len(self), generator=dice.generator, device=self._device)[: dice.batch].tolist()
        rows = []
        for number, share in zip(chosen, dice.uniform(0, 1).flatten().tolist(), strict=False):
            original, copy = self._examples[number].original, self._examples[number].copy
            tempo = len(original) / len(copy)
            start = round(share * (len(copy) - n_frames))
            original_start = round((start + n_frames / 2) * tempo - n_frames / 2)
            centres = start + np.arange(0, n_frames, HOP_FRAMES)
            positions = (centres * tempo - original_start) / HOP_FRAMES
            crops = [
                power_table()[window(levels, at, at + n_frames)]
                for levels, at in ((original, original_start), (copy, start))
            ]
            loud = np.convolve(crops[1].sum(axis=1), np.ones(17) / 17, "same")[::HOP_FRAMES] > QUIET_POWER
            inside = (centres >= 0) & (centres < len(copy)) & (positions > -0.5) & (positions < len(centres) - 0.5)
            rows.append((*crops, positions.astype(np.float32), loud & inside))
        return [torch.from_numpy(np.stack(column)).to(self._device) for column in zip(*rows, strict=True)]
