"""The tables in which a survey keeps its results. All of it can be worked out again."""

from __future__ import annotations

import json
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from acd_core.comparing.observations import Observations
from acd_core.records import Effort, Match
from acd_core.storage.cached_records import parse_records

Pair = tuple[int, int]


class PairCache:
    def __init__(self, database: sqlite3.Connection, code_version: str, effort: Effort) -> None:
        self._database = database
        # What other code found, or a search at another effort, is set aside.
        self._rules = f"{code_version} {effort}"

    def circles(self) -> dict[int, bytes]:
        """Label recordings. All that share a label have been searched against each other."""
        return dict(self._database.execute("SELECT recording, circle FROM searched WHERE rules = ?", (self._rules,)))

    def suspects(self) -> list[Pair]:
        return self._database.execute("SELECT query, reference FROM compared").fetchall()

    def records(self, threshold: float) -> dict[Pair, list[Match]]:
        query = "SELECT query, reference, records FROM compared WHERE rules = ? AND threshold = ?"
        return {
            (one, other): parse_records(records)
            for one, other, records in self._database.execute(query, (self._rules, threshold))
        }

    def restart(self, found: Mapping[int, Iterable[int]], *, circle: Iterable[int]) -> None:
        """Replace the suspects of each recording in `found`, whose search has completed `circle`."""
        self._database.executemany("DELETE FROM compared WHERE query = ?", [(query,) for query in found])
        label = uuid.uuid4().bytes[:8]
        rows = [(recording, label, self._rules) for recording in circle]
        self._database.executemany("INSERT OR REPLACE INTO searched VALUES (?, ?, ?)", rows)

    def store(self, found: Mapping[Pair, Iterable[Match]], threshold: float) -> None:
        rows = [
            (*pair, self._rules, threshold, json.dumps(list(map(asdict, matches)))) for pair, matches in found.items()
        ]
        self._database.executemany("INSERT OR REPLACE INTO compared VALUES (?, ?, ?, ?, ?)", rows)


class CloseComparisonCache:
    """The results of close comparisons. One that is lost or damaged is simply made again."""

    TABLE = "compared_closely"

    def __init__(self, database: sqlite3.Connection, code_version: str) -> None:
        self._database, self._rules = database, code_version

    def load(self, pair: Pair, span_s: tuple[float, float] | None) -> Observations | None:
        query = "SELECT observations FROM compared_closely WHERE (query, reference, span, rules) = (?, ?, ?, ?)"
        row = self._database.execute(query, (*pair, json.dumps(span_s), self._rules)).fetchone()
        try:
            return Observations(**json.loads(row[0])) if row else None
        except (ValueError, TypeError):
            return None

    def store(self, pair: Pair, span_s: tuple[float, float] | None, found: Observations) -> None:
        row = *pair, json.dumps(span_s), self._rules, json.dumps(asdict(found))
        self._database.execute("INSERT OR REPLACE INTO compared_closely VALUES (?, ?, ?, ?, ?)", row)
