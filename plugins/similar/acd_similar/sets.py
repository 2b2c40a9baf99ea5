"""Labelled sounds, and how well a model sorts them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acd_core import InputError, Tally
from acd_core.audio import Floats
from acd_core.scoring import retrieval
from acd_learning.classes import Example, merged, read_examples, require_agreement, twins
from acd_similar.choices import Distance
from acd_similar.model import distances


def read_set(paths: Iterable[Path], tally: Tally) -> list[Example]:
    examples = []
    for path in paths:
        found = read_examples(path, tally)
        if path.is_dir() and not any(example.label for example in found):
            found = [replace(example, label=path.resolve().name.casefold()) for example in found]
        if stray := next((example for example in found if not example.label), None):
            wanted = "a folder in it" if path.is_dir() else "a column called label, class or category"
            raise InputError(f"{stray.path} has no class in {path}, where {wanted} would give it one")
        examples += found
    return _paired(merged(examples))


def heard(examples: Iterable[Example], vectors: Mapping[str, Floats]) -> list[Example]:
    """Return the examples that have sound. Files with the same audio become one recording."""
    by_path = {each.path: each for each in examples if len(vectors.get(each.path, ()))}
    require_agreement({path: each.label for path, each in by_path.items()}, vectors)
    firsts = twins(by_path, vectors)
    return _paired([replace(each, recording=by_path[firsts[path]].recording) for path, each in by_path.items()])


def describe_classes(examples: Iterable[Example]) -> str:
    sizes = Counter(example.label for example in examples)
    return ", ".join(f"{label} ({size:,})" for label, size in sizes.most_common(12)) + ", ..." * (len(sizes) > 12)


def _paired(examples: list[Example]) -> list[Example]:
    recordings = defaultdict(set)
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
