"""Lists of pairs that are known to be copies, or known not to be: a set's truth, people's own edits, labels."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from acd_core.errors import InputError
from acd_core.tables import Table, read_table

SPAN_COLUMNS = ("query_start", "query_end", "reference_start", "reference_end")
T = TypeVar("T")
Spans = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Pair:
    query: str
    # May be empty for a distractor.
    reference: str
    is_copy: bool
    spans: Spans | None = None
    difficulty: str = ""
    edits: str = ""
    query_duration_s: float = float("nan")

    @property
    def edit_names(self) -> list[str]:
        return re.findall(r"([^\s=;,]+)(?:=[^\s;]*)?", self.edits)


def is_held_back(query: str) -> bool:
    """A quarter of the queries test what is learnt from the rest. They stay the same as labels are added."""
    return zlib.crc32(Path(query).name.encode(errors="replace")) % 4 == 0


def hold_back(things: Sequence[T], names: Callable[[T], tuple[str, str]]) -> tuple[list[T], list[T]]:
    """Split into what may be learnt from and what is held back, given each thing's query and reference."""
    held_back = [thing for thing in things if is_held_back(names(thing)[0])]
    mirrors = {names(thing)[::-1] for thing in held_back}
    return [each for each in things if not is_held_back(names(each)[0]) and names(each) not in mirrors], held_back


def read_spans(table: Table) -> NDArray[np.float64]:
    """Return (n_rows, 4) seconds, all NaN in a row that lacks any."""
    spans = np.column_stack([table.numbers(name) for name in SPAN_COLUMNS])
    if (backwards := (spans[:, ::2] > spans[:, 1::2]).any(axis=1)).any():
        table.refuse(int(backwards.argmax()), "a span ends before it starts")
    spans[np.isnan(spans).any(axis=1)] = np.nan
    return spans


def read_pairs(path: Path) -> list[Pair]:
    optional = ("is_copy", "difficulty", "edits", "query_duration", *SPAN_COLUMNS)
    table = read_table(path, ("query", "reference"), optional)
    rows = zip(
        table.texts("query"),
        table.texts("reference"),
        table.flags("is_copy"),
        read_spans(table).tolist(),
        table.texts("difficulty"),
        table.texts("edits"),
        table.numbers("query_duration").tolist(),
        strict=True,
    )
    pairs, verdicts = [], dict[tuple[str, str], bool]()
    for row, (query, reference, flag, spans, difficulty, edits, duration_s) in enumerate(rows):
        if not query or (flag and not reference):
            table.refuse(row, "a copy needs its reference" if query else "the query is empty")
        if flag is None and reference and "is_copy" in table.columns:
            table.refuse(row, "is_copy is empty: say 1 or 0")
        is_copy = bool(reference) and flag is not False
        if verdicts.setdefault((query, reference), is_copy) != is_copy:
            table.refuse(row, f"an earlier line says the opposite of {query} and {reference}")
        known = tuple(spans) if spans[0] == spans[0] else None
        pairs.append(Pair(query, reference, is_copy, known, difficulty.lower(), edits, duration_s))
    if not pairs:
        raise InputError(f"{path} lists no pairs")
    return pairs


def read_file_pairs(path: Path) -> list[Pair]:
    """Read pairs that name audio files, from the list's own folder unless they are absolute."""

    def locate(name: str) -> str:
        return name and str((path.parent / Path(name).expanduser()).resolve())

    return [replace(pair, query=locate(pair.query), reference=locate(pair.reference)) for pair in read_pairs(path)]
