"""Reads the decisions that a person has saved from the report, and checks that they still hold.

docs/reference/report.md describes the file.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from acd_core.cleaning.plan import Removal
from acd_core.decoding.sources import File, absolute
from acd_core.errors import InputError
from acd_core.support.text import printable

FORMAT_VERSION = 1
# A refusal names at most this many files.
_MAX_NAMED = 10


class Seen(msgspec.Struct):
    """A file as it was when the report was written."""

    # Its size and times, as text, since a browser would round such large numbers.
    stamp: str
    # The hash of its bytes, if the report read them. It shows that a file is the same although its stamp is not, as
    # after an undo.
    hash: str = ""

    @classmethod
    def of(cls, file: File, content_hash: bytes = b"") -> Seen:
        return cls(" ".join(map(str, file.stamp)), content_hash.hex())

    def is_still(self, file: File) -> bool:
        return Seen.of(file).stamp == self.stamp or (bool(self.hash) and file.content_hash().hex() == self.hash)


class _Removal(msgspec.Struct):
    copy: str
    keepers: Annotated[list[str], msgspec.Meta(min_length=1)]
    reason: str = "your choice"


class _Saved(msgspec.Struct):
    acd_plan: int
    searched: list[str]
    files: dict[str, Seen]
    remove: list[_Removal]
    distinct: list[tuple[str, str]] = []
    protect: list[str] = []
    db: str | None = None


@dataclass(frozen=True)
class Decisions:
    removals: list[Removal]
    # The pairs that are not duplicates.
    distinct: list[tuple[str, str]]
    # These three are what the search was given.
    searched: list[str]
    protect: list[str]
    db: Path | None
    # The copies that are no longer there, as when the same decisions have been applied before.
    n_gone: int


def read_decisions(path: Path) -> Decisions:
    """Raise InputError unless every file is as the report saw it, and every removal leaves its keepers in place."""
    saved = _parsed(path)
    remaining = {each.copy: each for each in saved.remove if os.path.lexists(each.copy)}
    leaving = {str(absolute(each.copy)) for each in saved.remove}
    keepers = dict.fromkeys(keeper for each in remaining.values() for keeper in each.keepers)
    lost = [keeper for keeper in keepers if not leaving.isdisjoint([str(absolute(keeper)), os.path.realpath(keeper)])]
    _refuse(path, lost, "it removes the keepers of other copies")

    distinct = [pair for pair in saved.distinct if all(map(os.path.lexists, pair))]
    names = dict.fromkeys([*remaining, *keepers, *(name for pair in distinct for name in pair)])
    files = {name: file for name in names if (file := _unchanged(name, saved.files.get(name)))}
    _refuse(path, [name for name in names if name not in files], "files have changed or gone since the report was made")
    removals = [
        Removal(files[each.copy], tuple(files[keeper] for keeper in each.keepers), each.reason)
        for each in remaining.values()
    ]
    db = Path(saved.db) if saved.db else None
    return Decisions(removals, distinct, saved.searched, saved.protect, db, len(leaving) - len(remaining))


def _parsed(path: Path) -> _Saved:
    try:
        # Unlike msgspec's own decoder, this one reads any encoding of JSON, and names that are not valid UTF-8.
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and fields.get("acd_plan", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{path} was saved by another version of acd")
        saved = msgspec.convert(fields, _Saved)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a plan that the report has saved: {error}") from error
    paths = [*saved.searched, *saved.protect, *saved.files]
    paths += [name for each in saved.remove for name in (each.copy, *each.keepers)]
    _refuse(path, [name for name in paths if not os.path.isabs(name) or "\0" in name], "its paths must be absolute")
    return saved


def _unchanged(name: str, seen: Seen | None) -> File | None:
    try:
        file = File.at(absolute(name))
        return file if seen and file.path.is_file() and seen.is_still(file) else None
    except OSError:
        return None


def _refuse(path: Path, names: Sequence[str], cause: str) -> None:
    if names:
        lines = [f"  {printable(name)}" for name in names[:_MAX_NAMED]]
        more = [f"  and {len(names) - _MAX_NAMED:,} more"] if len(names) > _MAX_NAMED else []
        raise InputError("\n".join([f"nothing of {path} was applied, because {cause}:", *lines, *more]))
