"""The tables in which `dupes` keeps its results between runs. Everything in them can be worked out again.

`acd_core.storage.schema` creates the tables, and their names are part of the library's format. The columns
`recording`, `query` and `reference` hold recordings' numbers. In each table, `rules` says what produced the row: the
code version and, for a search, the effort. A result with other rules than the present run's is not used.

- `searched` has a row for each recording that has been searched. `circle` is a random label, and all the recordings
  with the same label have been searched against each other. Runs on different folders make different labels.
- `compared` has a row for each candidate pair, which is one that scored well enough in a search to be judged, or that
  was compared on request. `records` is a JSON list of the pair's matches at `threshold`, and may be empty.
  A mix that has been searched by its audio has a row with itself as the reference.
- `compared_closely` has a row for each close comparison. `span` is the start and end in seconds of the compared part
  of the query, or null for the whole of both files, and `observations` is the result. Both are JSON. For an album
  image, `reference` is its first track, and `span` lists the numbers of all its tracks. Where it is compared with
  one track alone, `span` ends with its bitrate.

The triggers `forget_findings` and `forget_close_findings` delete a recording's rows when the recording is deleted.
Rows of `compared` that have it as the reference stay, to show that their queries must be searched again.
"""

from __future__ import annotations

import json
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from acd_core.comparing.observations import Observations
from acd_core.records import Effort, Match
from acd_core.storage.cached_records import parse_records

# The numbers of two recordings: a query and its reference.
type Pair = tuple[int, int]
# What a close comparison of a pair covered, as the column `span` has it.
type Scope = tuple[float, ...] | None


class PairCache:
    """The tables `searched` and `compared`. Use it inside a transaction."""

    def __init__(self, database: sqlite3.Connection, code_version: str, effort: Effort) -> None:
        self._database = database
        self._rules = f"{code_version} {effort}"

    def search_labels(self) -> dict[int, bytes]:
        """Map each searched recording to a label. Recordings that share one have been searched against each other."""
        return dict(self._database.execute("SELECT recording, circle FROM searched WHERE rules = ?", (self._rules,)))

    def candidate_pairs(self) -> list[Pair]:
        """List every pair that has been compared, whatever its rules and threshold."""
        return self._database.execute("SELECT query, reference FROM compared").fetchall()

    def records(self, threshold: float) -> dict[Pair, list[Match]]:
        """Return the records of the pairs that were judged at `threshold`."""
        statement = "SELECT query, reference, records FROM compared WHERE rules = ? AND threshold = ?"
        return {
            (query, reference): parse_records(records)
            for query, reference, records in self._database.execute(statement, (self._rules, threshold))
        }

    def forget_pairs_of(self, queries: Iterable[int]) -> None:
        """Delete the pairs in which these recordings are the query."""
        self._database.executemany("DELETE FROM compared WHERE query = ?", [(query,) for query in queries])

    def mark_searched_together(self, recordings: Iterable[int]) -> None:
        """Record that all of these recordings have been searched against each other."""
        label = uuid.uuid4().bytes[:8]
        rows = [(recording, label, self._rules) for recording in recordings]
        self._database.executemany("INSERT OR REPLACE INTO searched VALUES (?, ?, ?)", rows)

    def store(self, records: Mapping[Pair, Iterable[Match]], threshold: float) -> None:
        """Store each pair's records, in place of those from any other threshold or rules."""
        rows = [
            (*pair, self._rules, threshold, json.dumps(list(map(asdict, matches)))) for pair, matches in records.items()
        ]
        self._database.executemany("INSERT OR REPLACE INTO compared VALUES (?, ?, ?, ?, ?)", rows)


class CloseComparisonCache:
    """The table `compared_closely`. Use it inside a transaction."""

    TABLE = "compared_closely"

    def __init__(self, database: sqlite3.Connection, code_version: str) -> None:
        self._database = database
        self._rules = code_version

    def load(self, pair: Pair, scope: Scope) -> Observations | None:
        """Return a stored result, or None if it is absent or damaged. The pair is then simply compared again."""
        statement = "SELECT observations FROM compared_closely WHERE (query, reference, span, rules) = (?, ?, ?, ?)"
        row = self._database.execute(statement, (*pair, json.dumps(scope), self._rules)).fetchone()
        try:
            return Observations(**json.loads(row[0])) if row else None
        except (ValueError, TypeError):
            return None

    def store(self, pair: Pair, scope: Scope, observations: Observations) -> None:
        row = (*pair, json.dumps(scope), self._rules, json.dumps(asdict(observations)))
        self._database.execute("INSERT OR REPLACE INTO compared_closely VALUES (?, ?, ?, ?, ?)", row)
