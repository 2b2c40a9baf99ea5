"""Takes people's own edited pairs, and labelled ones, into a dataset as the query set `pairs`."""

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


def files(pairs: Sequence[Pair]) -> list[str]:
    names = list(dict.fromkeys(name for pair in pairs for name in (pair.query, pair.reference) if name))
    if missing := [name for name in names if not os.path.isfile(name)]:
        raise InputError(
            f"the pairs name {len(missing)} of {len(names)} files that are not there, such as {missing[0]}"
        )
    return names


def add(layout: Layout, journal: Journal, pairs: Sequence[Pair], rate_hz: int) -> tuple[int, float]:
    """Copy the files whole, so that their spans hold. Return the number of queries, and the references' seconds."""
    sides = [dict.fromkeys(filter(None, side)) for side in zip(*((p.query, p.reference) for p in pairs), strict=True)]
    queries = {path: f"queries/pairs/pairs{number:05}.flac" for number, path in enumerate(sides[0])}
    references = {path: f"references/p{number:06}.flac" for number, path in enumerate(sides[1])}
    (layout.folder / "queries/pairs").mkdir(parents=True, exist_ok=True)
    copies = [(path, layout.folder / name) for side in (queries, references) for path, name in side.items()]
    lengths_s = journal.run("Copying", _convert, copies, rate_hz)
    length_s = dict(zip(queries, lengths_s, strict=False))
    # A file that plays both parts is a true copy of itself.
    listed = {(pair.query, pair.reference) for pair in pairs}
    selves = [
        Pair(path, path, True, (0, length_s[path]) * 2)
        for path in queries
        if path in references and (path, path) not in listed
    ]
    rows = [
        {
            "query": queries[pair.query],
            "reference": references.get(pair.reference, ""),
            "is_copy": int(pair.is_copy),
            "difficulty": "-".join(filter(None, ["own", pair.difficulty])) * pair.is_copy,
            "edits": _inert(pair.edits),
            **dict(zip(SPAN_COLUMNS, pair.spans or (), strict=False)),
            "query_duration": round(length_s[pair.query], 4),
            "source": pair.query,
        }
        for pair in (*pairs, *selves)
    ]
    write_table(layout.truth("pairs"), COLUMNS, rows)
    return len(queries), sum(lengths_s[len(queries) :])


def _convert(rate_hz: int, copy: tuple[str, Path]) -> float:
    with soundfile.SoundFile(os.fsencode(copy[1]), "w", rate_hz, 1) as file:
        for part in read_mono(copy[0], rate_hz):
            file.write(part.clip(-1, 1))
        return float(file.frames / rate_hz)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts with one of these."""
    return re.sub(r"^[=+@-]", r"'\g<0>", text)
