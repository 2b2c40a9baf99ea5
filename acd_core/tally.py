"""Counts what happened to each file of a job. Subclass it to show progress."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from acd_core.errors import cause_of

T = TypeVar("T")


@dataclass
class Tally:
    n_read: int = 0
    # Unchanged files, second links to a file, and files that are not audio.
    n_skipped: int = 0
    # The cause for each file that could not be read.
    failures: dict[str, str] = field(default_factory=dict)
    # Of those that were read, the ones that have lost some of their audio.
    damaged: list[str] = field(default_factory=list)

    def read(self, name: str, *, damaged: bool = False) -> None:
        self.n_read += 1
        if damaged:
            self.damaged.append(name)
            self.warn(f"{name} is damaged or cut short, and is used as far as it goes")

    def skip(self, name: str) -> None:
        self.n_skipped += 1

    def fail(self, name: str, cause: str | Exception) -> None:
        self.failures[name] = cause_of(cause)
        self.warn(f"cannot read {name}: {self.failures[name]}")

    def warn(self, message: str) -> None:
        logging.getLogger("acd").warning(message)

    def track(self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        """Pass on the steps of one stage of the job."""
        return iter(steps)
