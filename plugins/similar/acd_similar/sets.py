"""Labelled sounds, and how well a model sorts them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from acd_core import InputError, Tally
from acd_core.audio import Floats
from acd_core.classes import Example, merged, read_examples
from acd_core.scoring.ranking import retrieval
from acd_similar.choices import Distance
from acd_similar.model import distances


def read_set(paths: Iterable[Path], tally: Tally) -> list[Example]:
    examples = merged(example for path in paths for example in read_examples(path, tally))
    if stray := next((example for example in examples if not example.label), None):
        raise InputError(f"{stray.path} has no class: put it in a class's folder, or give it a label in the CSV")
    return heard(examples, {example.path: np.ones(1, np.float32) for example in examples})


def heard(examples: Iterable[Example], vectors: Mapping[str, Floats]) -> list[Example]:
    """Return the examples that have sound, if those give pairs of both kinds."""
    examples, recordings = [each for each in examples if len(vectors.get(each.path, ()))], defaultdict(set)
    for example in examples:
        recordings[example.label].add(example.recording)
    if len(recordings) < 2:
        raise InputError(
            f"two classes are needed, and there is {'only ' + repr(*recordings) if recordings else 'none'}"
        )
    if all(len(each) < 2 for each in recordings.values()):
        raise InputError("no class has two recordings, so there are no pairs of the same kind")
    return examples


def measure(examples: Sequence[Example], vectors: Mapping[str, Floats], distance: Distance) -> dict[str, float]:
    examples = heard(examples, vectors)
    rows = np.array([vectors[example.path] for example in examples])
    apart = (distances(row, rows, distance) for row in rows)
    return retrieval(apart, [each.label for each in examples], [each.recording for each in examples])
