"""Adds the user's own pairs, whether edited by hand or labelled, to a dataset as the query set `pairs`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import soundfile

from acd_core.dataset.journal import Journal
from acd_core.dataset.layout import Layout
from acd_core.dataset.queries import COLUMNS
from acd_core.errors import InputError
from acd_core.excerpts import read_mono
from acd_core.pairs import SPAN_COLUMNS, Pair
from acd_core.tables import write_table


def existing_files(pairs: Sequence[Pair]) -> list[str]:
    """Return each file that the pairs name, once. Raise InputError if any is missing."""
    names = list(dict.fromkeys(name for pair in pairs for name in (pair.query, pair.reference) if name))
    if missing := [name for name in names if not os.path.isfile(name)]:
        raise InputError(
            f"the pairs name {len(missing)} of {len(names)} files that are not there, such as {missing[0]}"
        )
    return names


def add(layout: Layout, journal: Journal, pairs: Sequence[Pair], rate_hz: int) -> tuple[int, float]:
    """Copy the pairs' files into the dataset and write their truth table.

    The files are copied whole, so that the pairs' spans stay valid. Return the number of queries, and the total length
    of the references in seconds.
    """
    query_paths = dict.fromkeys(pair.query for pair in pairs if pair.query)
    reference_paths = dict.fromkeys(pair.reference for pair in pairs if pair.reference)
    queries = {path: f"queries/pairs/pairs{number:05}.flac" for number, path in enumerate(query_paths)}
    references = {path: f"references/p{number:06}.flac" for number, path in enumerate(reference_paths)}
    (layout.folder / "queries/pairs").mkdir(parents=True, exist_ok=True)
    copies = [(path, layout.folder / name) for side in (queries, references) for path, name in side.items()]
    lengths_s = journal.run("Copying", _convert, copies, rate_hz)
    length_s = dict(zip(queries, lengths_s, strict=False))
    # A file that is both a query and a reference is a true copy of itself.
    listed = {(pair.query, pair.reference) for pair in pairs}
    self_pairs = [
        Pair(path, path, True, (0, length_s[path], 0, length_s[path]))
        for path in queries
        if path in references and (path, path) not in listed
    ]
    rows = [
        {
            "query": queries[pair.query],
            "reference": references.get(pair.reference, ""),
            "is_copy": int(pair.is_copy),
            "difficulty": _difficulty(pair),
            "edits": _escape_formula(pair.edits),
            **dict(zip(SPAN_COLUMNS, pair.spans or (), strict=False)),
            "query_duration": round(length_s[pair.query], 4),
            "source": pair.query,
        }
        for pair in (*pairs, *self_pairs)
    ]
    write_table(layout.truth("pairs"), COLUMNS, rows)
    return len(queries), sum(lengths_s[len(queries) :])


def _convert(rate_hz: int, copy: tuple[str, Path]) -> float:
    """Copy a file as mono FLAC, and return its length in seconds."""
    source, target = copy
    with soundfile.SoundFile(os.fsencode(target), "w", rate_hz, 1) as file:
        for part in read_mono(source, rate_hz):
            file.write(part.clip(-1, 1))
        return float(file.frames / rate_hz)


def _difficulty(pair: Pair) -> str:
    if not pair.is_copy:
        return ""
    return f"own-{pair.difficulty}" if pair.difficulty else "own"


def _escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return re.sub(r"^[=+@-]", r"'\g<0>", text)
