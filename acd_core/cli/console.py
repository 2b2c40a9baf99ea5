"""Progress, warnings and the closing count, all on stderr."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from acd_core.support.text import printable
from acd_core.tally import Tally

T = TypeVar("T")

stderr = Console(stderr=True, soft_wrap=True, highlight=False)


def say(message: str) -> None:
    stderr.print(Text(printable(message)))


def complain(message: str) -> None:
    stderr.print(Text.assemble(("acd: ", "bold red"), "\n".join(map(printable, message.split("\n")))))


class Complaints(logging.Handler):
    """Shows what the Python API logs."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(printable(record.getMessage()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


class ShownTally(Tally):
    def __init__(self) -> None:
        super().__init__()
        self._bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=stderr,
            transient=True,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )

    def warn(self, message: str) -> None:
        complain(printable(message))

    def track(self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        task = self._bars.add_task(stage, total=total)
        self._bars.start()
        try:
            for step in steps:
                yield step
                self._bars.advance(task)
        finally:
            self._bars.remove_task(task)
            self.hide()

    def summary(self) -> str:
        damaged = f" ({len(self.damaged):,} damaged)" * bool(self.damaged)
        return f"{count(self.n_read, 'file')} read{damaged}, {self.n_skipped:,} skipped, {len(self.failures):,} failed"

    def hide(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()


@contextmanager
def counted() -> Iterator[ShownTally]:
    """Show a job's progress, close with its count of files, and exit with 1 if any failed."""
    tally = ShownTally()
    try:
        yield tally
    finally:
        tally.hide()
    say(tally.summary())
    if tally.failures:
        raise typer.Exit(1)
