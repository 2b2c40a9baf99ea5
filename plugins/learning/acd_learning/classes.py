"""Reads sets of files that each belong to a class, either from one folder for each class or from a table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from acd_core import InputError, Tally
from acd_core.audio import Floats
from acd_core.tables import read_table
from acd_learning.files import absolute, audio_among, find_audio, has_audio_suffix

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
_LABEL_COLUMNS = ("label", "class", "category")


@dataclass(frozen=True)
class Example:
    path: str
    # The label is in lower case, and is empty if the file has none.
    label: str
    # Clips that were cut from one recording share this name, so that they are never used to test each other.
    recording: str


def read_examples(path: Path, tally: Tally) -> list[Example]:
    """Read a table, or a folder whose subfolders name the classes. Audio outside the subfolders has no label."""
    if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir():
        return _read_table(path)
    root = absolute(path)
    if root.is_file() and not has_audio_suffix(root):
        raise InputError(f"{path} is neither a folder, a CSV nor audio")
    children = sorted(root.iterdir()) if root.is_dir() else [root]
    # Each class is searched by itself, so that a link to a file counts for the class whose folder holds the link.
    classes = [([child], child.name.casefold()) for child in children if child.is_dir()]
    classes.append((audio_among(children), ""))
    return [Example(name, label, name) for paths, label in classes for name in find_audio(paths, tally)]


def first_with_same_audio(names: Iterable[str], vectors: Mapping[str, Floats]) -> dict[str, str]:
    """Map each file to the first file that has exactly the same vector, which is usually the file itself."""
    firsts: dict[bytes, str] = {}
    return {name: firsts.setdefault(vectors[name].tobytes(), name) for name in names}


def require_agreement(labels: Mapping[str, str], vectors: Mapping[str, Floats]) -> None:
    """Raise InputError if two files have the same audio but different labels."""
    for name, first in first_with_same_audio(labels, vectors).items():
        if labels[name] != labels[first]:
            raise InputError(
                f"{first} is labelled {labels[first]!r} and {name} {labels[name]!r}, and they are the same audio"
            )


def merged(examples: Iterable[Example]) -> list[Example]:
    """Return each file once, with its label if any of its listings has one. Raise InputError if its labels differ."""
    by_path: dict[str, Example] = {}
    for example in examples:
        earlier = by_path.setdefault(example.path, example)
        if not earlier.label:
            by_path[example.path] = example
        elif example.label not in ("", earlier.label):
            raise InputError(f"{example.path} is labelled both {earlier.label!r} and {example.label!r}")
    return list(by_path.values())


def _read_table(path: Path) -> list[Example]:
    table = read_table(path, ("file",), (*_LABEL_COLUMNS, "recording"))
    if len(columns := [name for name in _LABEL_COLUMNS if name in table.columns]) > 1:
        raise InputError(f"{path} has columns for both {columns[0]} and {columns[1]}: rename one")
    if not len(table):
        raise InputError(f"{path} lists no files")
    labels = table.texts(columns[0] if columns else "label")
    rows = zip(table.texts("file"), labels, table.texts("recording"), strict=True)
    examples = []
    for row, (name, label, recording) in enumerate(rows):
        if not name or "\0" in name:
            table.refuse(row, "the file has no usable name")
        found = path.parent / os.path.expanduser(name)
        if not os.path.exists(found):
            # A table that was written on Windows has backslashes in its paths.
            found = path.parent / os.path.expanduser(name.replace("\\", "/"))
        file = str(absolute(found))
        examples.append(Example(file, label.casefold(), recording or file))
    return examples
