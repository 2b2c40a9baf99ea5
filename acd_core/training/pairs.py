"""Turns labelled pairs of an original and its copy into examples, which join the usual edits in fine-tuning."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from acd_core.audio import NARROWBAND_HZ
from acd_core.errors import DecodeError, InputError
from acd_core.excerpts import excerpts
from acd_core.library import compare
from acd_core.neural.sketch import window
from acd_core.odds import EVEN_ODDS_SCORE
from acd_core.pairs import Pair
from acd_core.training.batch import Batch
from acd_core.training.corpus import QUIET_POWER, Levels, power_table, quantise
from acd_core.training.network import HOP_FRAMES, LOUDNESS_FRAMES
from acd_core.training.randomness import BatchRandom
from acd_core.training.reading import MIN_RECORDING_S, power_of


@dataclass(frozen=True)
class Example:
    """The spectrograms of an original and its copy, cut so that they begin together and end together."""

    original: Levels
    copy: Levels


def labelled_example(model: Path | None, pair: Pair) -> Example | None:
    """Align a pair by the matcher, which is precise, or failing that by the pair's own spans.

    Return None if the pair cannot be aligned either way, or is too short.
    """
    try:
        found = compare(pair.query, pair.reference, threshold=EVEN_ODDS_SCORE, model=model)
        spans = pair.spans
        if found:
            best = max(found, key=lambda match: match.query_end - match.query_start)
            spans = (best.query_start, best.query_end, best.reference_start, best.reference_end)
        if spans is None:
            return None
        (copy,) = excerpts(pair.query, [spans[:2]], NARROWBAND_HZ)
        (original,) = excerpts(pair.reference, [spans[2:]], NARROWBAND_HZ)
    except DecodeError as error:
        raise InputError(f"cannot use the pair of {pair.query} and {pair.reference}: {error}") from error
    if min(len(original), len(copy)) < MIN_RECORDING_S * NARROWBAND_HZ:
        return None
    powers = (power_of(each, NARROWBAND_HZ) for each in (original, copy))
    return Example(*(quantise(power / (power.sum(axis=1).max() + 1e-12)) for power in powers))


class PairSampler:
    """Draws crops of labelled examples."""

    def __init__(self, examples: Iterable[Example], device: torch.device) -> None:
        self._examples: Sequence[Example] = list(examples)
        self._device = device

    def __len__(self) -> int:
        return len(self._examples)

    def crops(self, n_frames: int, random: BatchRandom) -> Batch:
        """Return a batch in which no example occurs twice, because it would then be its own wrong answer."""
        chosen = torch.randperm(len(self), generator=random.generator, device=self._device)[
            : random.batch_size
        ].tolist()
        places = random.uniform(0, 1).flatten().tolist()
        crops = [self._crop(number, place, n_frames) for number, place in zip(chosen, places, strict=False)]
        return Batch.join(*crops)

    def _crop(self, number: int, place: float, n_frames: int) -> Batch:
        """Return a batch of one crop. `place` runs from 0 at the start of the copy to 1 at its end."""
        original, copy = self._examples[number].original, self._examples[number].copy
        tempo = len(original) / len(copy)
        start = round(place * (len(copy) - n_frames))
        original_start = round((start + n_frames / 2) * tempo - n_frames / 2)
        centres = start + np.arange(0, n_frames, HOP_FRAMES)
        positions = (centres * tempo - original_start) / HOP_FRAMES
        original_power = power_table()[window(original, original_start, original_start + n_frames)]
        copy_power = power_table()[window(copy, start, start + n_frames)]
        loudness = np.convolve(copy_power.sum(axis=1), np.ones(LOUDNESS_FRAMES) / LOUDNESS_FRAMES, "same")
        inside = (centres >= 0) & (centres < len(copy)) & (positions > -0.5) & (positions < len(centres) - 0.5)

        def as_row(value: object) -> torch.Tensor:
            return torch.from_numpy(np.array([value])).to(self._device)

        return Batch(
            originals=as_row(original_power),
            copies=as_row(copy_power),
            positions=as_row(positions.astype(np.float32)),
            usable=as_row((loudness[::HOP_FRAMES] > QUIET_POWER) & inside),
            # Examples have negative numbers, to tell them from the recordings of the corpus.
            recordings=as_row(-1 - number),
            talkers=as_row(-1),
            heads=as_row([True, True]),
        )
