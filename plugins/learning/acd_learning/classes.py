"""Files that each belong to a class, from a folder for each class or from a CSV."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from acd_core.audio import Floats
from acd_core.decoding.sources import absolute, audio_suffixes, gather, looks_like_audio
from acd_core.errors import InputError
from acd_core.plugins import installed_plugins
from acd_core.tables import read_table
from acd_core.tally import Tally

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
_LABEL_COLUMNS = ("label", "class", "category")


@dataclass(frozen=True)
class Example:
    path: str
    # Empty if it has none.
    label: str
    # Clips that were cut from one take share this, and are never taken as a test of each other.
    recording: str


def read_examples(path: Path, tally: Tally) -> list[Example]:
    """Read a table, or a folder whose own folders name the classes. Audio outside of those has no label."""
    if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir():
        return _listed(path)
    root, plugins = absolute(path), installed_plugins()
    suffixes = audio_suffixes(plugins)
    if root.is_file() and root.suffix.lower() not in suffixes:
        raise InputError(f"{path} is neither a folder, a CSV nor audio")
    children = sorted(root.iterdir()) if root.is_dir() else [root]
    # Class by class, so that a link counts for the class that it is in.
    sets = [([each], each.name.casefold()) for each in children if each.is_dir()]
    sets.append(([each for each in children if looks_like_audio(each, suffixes) and not each.is_dir()], ""))
    return [Example(file.name, label, file.name) for paths, label in sets for file in gather(paths, plugins, tally)]


def twins(names: Iterable[str], vectors: Mapping[str, Floats]) -> dict[str, str]:
    """Map each file to the first that was described alike, and so holds the same audio."""
    firsts: dict[bytes, str] = {}
    return {name: firsts.setdefault(vectors[name].tobytes(), name) for name in names}


def require_agreement(labels: Mapping[str, str], vectors: Mapping[str, Floats]) -> None:
    for name, first in twins(labels, vectors).items():
        if labels[name] != labels[first]:
            raise InputError(
                f"{first} is labelled {labels[first]!r} and {name} {labels[name]!r}, and they are the same audio"
            )


def merged(examples: Iterable[Example]) -> list[Example]:
    """Return each file once. A label counts for more than none, and two that differ are refused."""
    by_path: dict[str, Example] = {}
    for example in examples:
        earlier = by_path.setdefault(example.path, example)
        if not earlier.label:
            by_path[example.path] = example
        elif example.label not in ("", earlier.label):
            raise InputError(f"{example.path} is labelled both {earlier.label!r} and {example.label!r}")
    return list(by_path.values())


def _listed(path: Path) -> list[Example]:
    table = read_table(path, ("file",), (*_LABEL_COLUMNS, "recording"))
    if len(columns := [name for name in _LABEL_COLUMNS if name in table.columns]) > 1:
        raise InputError(f"{path} has columns for both {columns[0]} and {columns[1]}: rename one")
    if not len(table):
        raise InputError(f"{path} lists no files")
    labels, examples = table.texts(columns[0] if columns else "label"), []
    for row, (name, label, take) in enumerate(zip(table.texts("file"), labels, table.texts("recording"), strict=True)):
        if not name or "\0" in name:
            table.refuse(row, "the file has no usable name")
        if not os.path.exists(found := path.parent / os.path.expanduser(name)):
            # A list from Windows has backslashes.
            found = path.parent / os.path.expanduser(name.replace("\\", "/"))
        file = str(absolute(found))
        examples.append(Example(file, label.casefold(), take or file))
    return examples
