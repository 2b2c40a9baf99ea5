"""Reads sets of real and synthetic speech from class folders, tables, and ASVspoof's protocol files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from acd_core import InputError, Tally
from acd_learning.classes import Example, merged, read_examples
from acd_learning.files import find_audio

BONAFIDE = "bonafide"
SPOOF = "spoof"
# The detector's logits are in this order.
CLASSES = (BONAFIDE, SPOOF)
# Each word that a folder, a table or a protocol may use for a class.
_WORDS = dict.fromkeys((BONAFIDE, "bona fide", "bona-fide", "genuine", "human", "real"), BONAFIDE)
_WORDS |= dict.fromkeys((SPOOF, "fake", "synthetic"), SPOOF)
_PROTOCOL_SUFFIXES = (".txt", ".trl", ".trn", ".ndx")


def read_set(paths: Iterable[Path], audio: Path | None, tally: Tally, *, labelled: bool) -> dict[str, str]:
    """Return the class of each file in the sets `paths`. The files of a protocol are looked for under `audio`.

    A file without a class is an error if the set must be `labelled`, and otherwise gets the class "".
    """
    examples = []
    for path in paths:
        is_protocol = path.suffix.lower() in _PROTOCOL_SUFFIXES or path.name.startswith("ASVspoof5.")
        if is_protocol and path.is_file():
            found = list(_read_protocol(path, audio or path.parent))
        else:
            found = read_examples(path, tally)
        if not found:
            raise InputError(f"there is no audio in {path}")
        # The folder that was named may itself be the folder of a class.
        folder_label = _WORDS.get(path.name.casefold(), "")
        for example in found:
            label = _WORDS.get(example.label, folder_label)
            # A subfolder can have any name, but an unknown word in a table's label column must be a mistake.
            is_mislabelled = example.label and not path.is_dir()
            if not label and (labelled or is_mislabelled):
                said = f"is labelled {example.label!r}" if example.label else "has no label"
                raise InputError(f"{example.path} {said} in {path}: the classes are {BONAFIDE} and {SPOOF}")
            examples.append(replace(example, label=label))
    return {example.path: example.label for example in merged(examples)}


def require_both(name: str, labels: Mapping[str, str]) -> None:
    """Raise InputError unless the set called `name` holds both classes."""
    if missing := [label for label in CLASSES if label not in labels.values()]:
        raise InputError(
            f"the {name} set needs both classes, and has no {' or '.join(missing)} speech that can be heard"
        )


def _read_protocol(path: Path, audio: Path) -> Iterator[Example]:
    """Read an ASVspoof protocol of any edition.

    A line begins with the speaker and then the name of the trial's file, or in 2017 with the file itself. The class is
    in one of the later columns.
    """
    by_stem = defaultdict(list)
    for name in find_audio([audio], Tally()):
        by_stem[Path(name).stem].append(name)
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    for number, line in enumerate(lines, 1):
        cells = line.split()
        if not cells:
            continue
        trial = Path(cells[0]).stem if cells[0].endswith((".wav", ".flac")) else cells[:2][-1]
        keys = [cell.casefold() for cell in cells[1:] if cell.casefold() in _WORDS]
        files = by_stem[trial]
        if len(files) != 1:
            cause = "several files" if files else "no file"
            raise InputError(f"{path}, line {number}: {audio} has {cause} called {trial}: name its folder with --audio")
        yield Example(files[0], keys[-1] if keys else "", files[0])
