"""Runs work in parallel and appends each result to a file, so that an interrupted run can resume."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# A rough cost of one item, which only decides whether starting worker processes is worthwhile.
_ITEM_COST_S = 0.02


@dataclass(frozen=True)
class Journal:
    """Keeps the results of each stage in a JSON Lines file in `folder`."""

    folder: Path
    jobs: Jobs
    tally: Tally

    def run[Context, Item](
        self, stage: str, work: Callable[[Context, Item], Any], items: Sequence[Item], context: Context
    ) -> list[Any]:
        """Return `work(context, item)` for each item, and compute only the results that are not yet on file.

        The results must be serialisable as JSON, and `items` must be the same on every run of a stage.
        """
        with (self.folder / f"{stage}.jsonl").open("ab+") as file:
            file.seek(0)
            # A last line without a newline was only partly written, so its item is done again.
            *lines, unfinished = file.read().split(b"\n")
            file.truncate(file.tell() - len(unfinished))
            remaining = items[len(lines) :]
            results = parallel_map(work, remaining, context, jobs=self.jobs, cost_s=_ITEM_COST_S * len(remaining))
            for result in self.tally.track(results, stage, len(remaining)):
                lines.append(json.dumps(result).encode())
                file.write(lines[-1] + b"\n")
                file.flush()
        return list(map(json.loads, lines))
