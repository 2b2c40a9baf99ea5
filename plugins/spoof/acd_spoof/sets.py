"""Sets of real and synthetic speech: class folders, CSV, and ASVspoof's protocol files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from acd_core import InputError, Tally
from acd_core.decoding.sources import gather
from acd_core.plugins import installed_plugins
from acd_learning.classes import Example, merged, read_examples

# In the order of the detector's logits.
BONAFIDE, SPOOF = CLASSES = ("bonafide", "spoof")
_WORDS = dict.fromkeys((BONAFIDE, "bona fide", "bona-fide", "genuine", "human", "real"), BONAFIDE)
_WORDS |= dict.fromkeys((SPOOF, "fake", "synthetic"), SPOOF)
_PROTOCOL_SUFFIXES = (".txt", ".trl", ".trn", ".ndx")


def read_set(paths: Iterable[Path], audio: Path | None, tally: Tally, *, labelled: bool) -> dict[str, str]:
    """Return each file's class, or "" if it has none and need not be `labelled`. A protocol's files are in `audio`."""
    examples = []
    for path in paths:
        is_protocol = path.suffix.lower() in _PROTOCOL_SUFFIXES or path.name.startswith("ASVspoof5.")
        found = _protocol(path, audio or path.parent) if is_protocol and path.is_file() else read_examples(path, tally)
        if not (found := list(found)):
            raise InputError(f"there is no audio in {path}")
        # The folder may itself be a class's.
        own = _WORDS.get(path.name.casefold(), "")
        for example in found:
            # Any folder may hold speech to be scored, but a label in a table was meant as one.
            if not (label := _WORDS.get(example.label, own)) and (labelled or (example.label and not path.is_dir())):
                said = f"is labelled {example.label!r}" if example.label else "has no label"
                raise InputError(f"{example.path} {said} in {path}: the classes are {BONAFIDE} and {SPOOF}")
            examples.append(replace(example, label=label))
    return {example.path: example.label for example in merged(examples)}


def require_both(name: str, labels: Mapping[str, str]) -> None:
    if missing := [label for label in CLASSES if label not in labels.values()]:
        raise InputError(
            f"the {name} set needs both classes, and has no {' or '.join(missing)} speech that can be heard"
        )


def _protocol(path: Path, audio: Path) -> Iterator[Example]:
    """A line has the speaker and then the trial (or in 2017 a file), and the key somewhere after those."""
    by_stem = defaultdict(list)
    for file in gather(audio, installed_plugins(), Tally()):
        by_stem[Path(file.name).stem].append(file.name)
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    for number, line in enumerate(lines, 1):
        if not (cells := line.split()):
            continue
        trial = Path(cells[0]).stem if cells[0].endswith((".wav", ".flac")) else cells[:2][-1]
        keys = [cell.casefold() for cell in cells[1:] if cell.casefold() in _WORDS]
        if len(files := by_stem[trial]) != 1:
            cause = "several files" if files else "no file"
            raise InputError(f"{path}, line {number}: {audio} has {cause} called {trial}: name its folder with --audio")
        yield Example(files[0], keys[-1] if keys else "", files[0])
