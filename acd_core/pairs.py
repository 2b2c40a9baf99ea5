"""Reads lists of pairs of recordings that are known to be copies, or known not to be.

A dataset's ground truth, a user's own edited copies and exported labels are all lists of this kind.
"""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acd_core.errors import InputError
from acd_core.tables import Table, read_table

SPAN_COLUMNS = ("query_start", "query_end", "reference_start", "reference_end")
# One query in this many is held back. The share is set by hand, as a usual one for a test split.
_HOLD_BACK_ONE_IN = 4

# Times in seconds, in the order of SPAN_COLUMNS.
type Spans = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Pair:
    """One row of a list, which says whether `query` copies `reference` and, if that is known, where and how."""

    query: str
    # This may be empty for a distractor, which is a query that copies nothing.
    reference: str
    is_copy: bool
    spans: Spans | None = None
    difficulty: str = ""
    edits: str = ""
    query_duration_s: float = float("nan")

    @property
    def edit_names(self) -> list[str]:
        """The names in `edits` without their amounts, such as ["tempo", "mp3"] for "tempo=1.1 mp3=64"."""
        return re.findall(r"([^\s=;,]+)(?:=[^\s;]*)?", self.edits)


def is_held_back(query: str) -> bool:
    """Say whether a query is kept out of learning, so that it can test what is learnt from the others.

    The choice depends only on the file's name, so it stays the same as more pairs are labelled.
    """
    return zlib.crc32(Path(query).name.encode(errors="replace")) % _HOLD_BACK_ONE_IN == 0


def hold_back[T](things: Sequence[T], names: Callable[[T], tuple[str, str]]) -> tuple[list[T], list[T]]:
    """Return the things to learn from, and those that are held back. `names` gives a thing's query and reference.

    The reverse of a held-back pair is not learnt from either, since it would give away the answer.
    """
    held_back = [thing for thing in things if is_held_back(names(thing)[0])]
    reversed_pairs = {names(thing)[::-1] for thing in held_back}
    others = [thing for thing in things if not is_held_back(names(thing)[0])]
    return [thing for thing in others if names(thing) not in reversed_pairs], held_back


def read_spans(table: Table) -> NDArray[np.float64]:
    """Return the SPAN_COLUMNS in seconds, shaped (n_rows, 4). A row that lacks any of the four is all NaN."""
    spans = np.column_stack([table.numbers(name) for name in SPAN_COLUMNS])
    starts_s, ends_s = spans[:, ::2], spans[:, 1::2]
    is_backwards = (starts_s > ends_s).any(axis=1)
    if is_backwards.any():
        table.refuse(int(is_backwards.argmax()), "a span ends before it starts")
    spans[np.isnan(spans).any(axis=1)] = np.nan
    return spans


def read_pairs(path: Path) -> list[Pair]:
    """Read a list of pairs from CSV or JSON Lines. With no `is_copy` column, every row with a reference is a copy."""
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
    pairs = []
    verdicts: dict[tuple[str, str], bool] = {}
    for row, (query, reference, flag, spans, difficulty, edits, duration_s) in enumerate(rows):
        if not query:
            table.refuse(row, "the query is empty")
        if flag and not reference:
            table.refuse(row, "a copy needs its reference")
        if flag is None and reference and "is_copy" in table.columns:
            table.refuse(row, "is_copy is empty: say 1 or 0")
        is_copy = bool(reference) and flag is not False
        if verdicts.setdefault((query, reference), is_copy) != is_copy:
            table.refuse(row, f"an earlier line says the opposite of {query} and {reference}")
        known_spans = None if math.isnan(spans[0]) else tuple(spans)
        pairs.append(Pair(query, reference, is_copy, known_spans, difficulty.lower(), edits, duration_s))
    if not pairs:
        raise InputError(f"{path} lists no pairs")
    return pairs


def read_file_pairs(path: Path) -> list[Pair]:
    """Read a list of pairs of audio files, and make their paths absolute. Relative ones start at the list's folder."""

    def locate(name: str) -> str:
        return str((path.parent / Path(name).expanduser()).resolve()) if name else ""

    return [replace(pair, query=locate(pair.query), reference=locate(pair.reference)) for pair in read_pairs(path)]
