"""Parallel work that resumes: each result is appended to a file as it comes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acd_core.tally import Tally
from acd_core.workers.parallel import Context, Item, Jobs, parallel_map


@dataclass(frozen=True)
class Journal:
    folder: Path
    jobs: Jobs
    tally: Tally

    def run(
        self, stage: str, work: Callable[[Context, Item], Any], items: Sequence[Item], context: Context
    ) -> list[Any]:
        """Return each item's result, which must suit JSON. The items must be the same on every run."""
        with (self.folder / f"{stage}.jsonl").open("ab+") as file:
            file.seek(0)
            # A last line without its end was cut short.
            *lines, torn = file.read().split(b"\n")
            file.truncate(file.tell() - len(torn))
            left = items[len(lines) :]
            results = parallel_map(work, left, context, jobs=self.jobs, cost_s=0.02 * len(left))
            for result in self.tally.track(results, stage, len(left)):
                lines.append(json.dumps(result).encode())
                file.write(lines[-1] + b"\n")
                file.flush()
        return list(map(json.loads, lines))
