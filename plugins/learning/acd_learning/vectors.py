"""Caches vectors that are slow to compute from audio, so that a long run resumes and the next run is quick."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acd_core import AcdError, DecodeError, Tally
from acd_core.audio import Floats
from acd_core.workers.parallel import Jobs, parallel_map
from acd_learning.files import content_hash

_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (method TEXT, key BLOB, numbers BLOB, UNIQUE (method, key))"


@dataclass(frozen=True)
class VectorCache:
    """Keeps what `describe` returns for each file in the SQLite database `path`, or only in memory if that is None.

    `method` names the way of describing, and must change whenever `describe` would give other vectors.
    """

    path: Path | None
    method: str
    describe: Callable[[str], Floats]

    def of_files(self, names: list[str], tally: Tally) -> dict[str, Floats]:
        """Return the vectors of the files that can be read. They are keyed by content and computed in this process."""
        keys = {}
        for name in tally.track(names, "Hashing", len(names)):
            try:
                keys[name] = content_hash(name)
            except OSError as error:
                tally.fail(name, error)
        return self.of(keys, tally)

    def of(self, keys: Mapping[str, bytes], tally: Tally, *, jobs: Jobs = 1, cost_s: float = 0) -> dict[str, Floats]:
        """Return a flat array for each file that can be read.

        `keys` maps each file's name to bytes that identify its audio. `cost_s` is the rough time to describe one file.
        """
        try:
            with closing(sqlite3.connect(self.path or ":memory:", timeout=60, isolation_level=None)) as database:
                for statement in ("PRAGMA journal_mode = WAL", "PRAGMA synchronous = NORMAL", _SCHEMA):
                    database.execute(statement)
                known = dict(database.execute("SELECT key, numbers FROM vectors WHERE method = ?", (self.method,)))
                new = [name for name, key in keys.items() if key not in known]
                results = parallel_map(_attempt, new, self.describe, jobs=jobs, cost_s=cost_s * len(new))
                for name, result in tally.track(zip(new, results, strict=True), "Describing", len(new)):
                    if isinstance(result, DecodeError):
                        tally.fail(name, result)
                    else:
                        known[keys[name]] = result.astype(np.float32).tobytes()
                        row = (self.method, keys[name], known[keys[name]])
                        database.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", row)
                        tally.read(name)
        except sqlite3.Error as error:
            raise AcdError(f"cannot use {self.path}, which is safe to delete: {error}") from error
        for name in keys.keys() - new:
            tally.skip_unchanged(name)
        return {name: np.frombuffer(known[key], np.float32) for name, key in keys.items() if key in known}


def _attempt(describe: Callable[[str], Floats], name: str) -> Floats | DecodeError:
    try:
        return describe(name)
    except DecodeError as error:
        return error
