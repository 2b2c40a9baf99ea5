"""Reads sets of labelled sounds, and measures how well a model retrieves sounds of the same class."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acd_core import InputError, Tally
from acd_core.audio import Floats
from acd_core.scoring import retrieval
from acd_learning.classes import Example, first_with_same_audio, merged, read_examples, require_agreement
from acd_similar.choices import Distance
from acd_similar.model import distances

# A description of the classes names at most this many, to keep to about one line.
_N_CLASSES_SHOWN = 12


def read_set(paths: Iterable[Path], tally: Tally) -> list[Example]:
    """Read labelled sounds from tables and folders. A folder without subfolders is one class, named after itself."""
    examples = []
    for path in paths:
        found = read_examples(path, tally)
        if path.is_dir() and not any(example.label for example in found):
            found = [replace(example, label=path.resolve().name.casefold()) for example in found]
        if unlabelled := next((example for example in found if not example.label), None):
            wanted = "a folder in it" if path.is_dir() else "a column called label, class or category"
            raise InputError(f"{unlabelled.path} has no class in {path}, where {wanted} would give it one")
        examples += found
    examples = merged(examples)
    _require_pairs(examples)
    return examples


def audible_examples(examples: Iterable[Example], vectors: Mapping[str, Floats]) -> list[Example]:
    """Return the examples that have sound. Files with the same audio are counted as one recording."""
    by_path = {each.path: each for each in examples if len(vectors.get(each.path, ()))}
    require_agreement({path: each.label for path, each in by_path.items()}, vectors)
    firsts = first_with_same_audio(by_path, vectors)
    audible = [replace(each, recording=by_path[firsts[path]].recording) for path, each in by_path.items()]
    _require_pairs(audible)
    return audible


def describe_classes(examples: Iterable[Example]) -> str:
    """List the largest classes with their sizes, as in "dog (40), rain (35)"."""
    sizes = Counter(example.label for example in examples)
    parts = [f"{label} ({size:,})" for label, size in sizes.most_common(_N_CLASSES_SHOWN)]
    if len(sizes) > _N_CLASSES_SHOWN:
        parts.append("...")
    return ", ".join(parts)


def _require_pairs(examples: Iterable[Example]) -> None:
    """Raise InputError unless the examples give pairs of different classes, and pairs of the same class."""
    recordings = defaultdict(set)
    for example in examples:
        recordings[example.label].add(example.recording)
    if len(recordings) < 2:
        found = f"only {next(iter(recordings))!r}" if recordings else "none"
        raise InputError(f"two classes are needed, and there is {found}")
    if all(len(each) < 2 for each in recordings.values()):
        raise InputError("no class has two recordings, so there are no pairs of the same kind")


def measure(examples: Sequence[Example], vectors: Mapping[str, Floats], distance: Distance) -> dict[str, float]:
    """Return the retrieval metrics when each example searches the others by its vector."""
    examples = audible_examples(examples, vectors)
    rows = np.array([vectors[example.path] for example in examples])
    to_others = (distances(row, rows, distance) for row in rows)
    return retrieval(to_others, [each.label for each in examples], [each.recording for each in examples])
