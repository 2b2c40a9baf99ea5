"""Labelled pairs of an original and its copy, which join the usual edits in each batch."""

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
from acd_core.pairs import Pair
from acd_core.training.batch import Batch
from acd_core.training.corpus import QUIET_POWER, Levels, power_table, quantise
from acd_core.training.edits import Dice
from acd_core.training.network import HOP_FRAMES
from acd_core.training.reading import MIN_RECORDING_S, power_of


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
    if min(len(original), len(copy)) < MIN_RECORDING_S * NARROWBAND_HZ:
        return None
    powers = (power_of(each, NARROWBAND_HZ) for each in (original, copy))
    return Example(*(quantise(power / (power.sum(axis=1).max() + 1e-12)) for power in powers))


class PairSampler:
    def __init__(self, examples: Iterable[Example], device: torch.device) -> None:
        self._examples: Sequence[Example] = list(examples)
        self._device = device

    def __len__(self) -> int:
        return len(self._examples)

    def crops(self, n_frames: int, dice: Dice) -> Batch:
        """No example is in a batch twice, where it would count against itself."""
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
            rows.append((*crops, positions.astype(np.float32), loud & inside, -1 - number, -1, [True, True]))
        return Batch(*(torch.from_numpy(np.stack(column)).to(self._device) for column in zip(*rows, strict=True)))
