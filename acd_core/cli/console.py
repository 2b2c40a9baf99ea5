"""Shows progress, warnings and the closing count of files, all on stderr."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.text import Text

from acd_core.support.text import printable
from acd_core.tally import Tally

if TYPE_CHECKING:
    from rich.progress import Progress

stderr = Console(stderr=True, soft_wrap=True, highlight=False)


def say(message: str) -> None:
    """Print one line of news, with any control characters spelt out."""
    stderr.print(Text(printable(message)))


def complain(message: str) -> None:
    """Print a warning or an error, which may have several lines, after the program's name."""
    stderr.print(Text.assemble(("acd: ", "bold red"), "\n".join(map(printable, message.split("\n")))))


class Complaints(logging.Handler):
    """A logging handler that shows the warnings of the Python API as complaints."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(printable(record.getMessage()))


def count(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" or "1,200 matches"."""
    plural = f"{noun}es" if noun.endswith("ch") else re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def _progress_bars() -> Progress:
    # A script that runs acd once for each clip has no terminal, and should not wait for this import.
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=stderr, transient=True, redirect_stdout=False)


class ShownTally(Tally):
    """A tally that prints its warnings, and shows a progress bar if stderr is a terminal."""

    def __init__(self) -> None:
        super().__init__()
        # This is called each time that the job has finished with a step of a stage.
        self.after_step: Callable[[], None] = lambda: None
        self._bars = _progress_bars() if stderr.is_terminal else None

    def warn(self, message: str) -> None:
        complain(printable(message))

    def track[T](self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        for step in self._with_bar(self._bars, steps, stage, total) if self._bars else steps:
            yield step
            self.after_step()

    def _with_bar[T](self, bars: Progress, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        task = bars.add_task(stage, total=total)
        bars.start()
        try:
            for step in steps:
                yield step
                bars.advance(task)
        finally:
            bars.remove_task(task)
            self.hide()

    @property
    def found_audio(self) -> bool:
        """Whether the job had any audio to work on, either read now or known from an earlier run."""
        return self.n_read > 0 or self.n_skipped > self.n_not_audio + self.n_second_links

    def summary(self) -> str:
        """Return the closing count, such as "3 files read, 12 unchanged, 1 not audio, 0 failed"."""
        read = f"{count(self.n_read, 'file')} read"
        if self.damaged:
            read += f" ({len(self.damaged):,} damaged)"
        parts = [read]
        if self.n_unchanged:
            parts.append(f"{self.n_unchanged:,} unchanged")
        if self.n_not_audio:
            parts.append(f"{self.n_not_audio:,} not audio")
        if self.n_second_links:
            parts.append(count(self.n_second_links, "second link"))
        if n_unexplained := self.n_skipped - self.n_unchanged - self.n_not_audio - self.n_second_links:
            parts.append(f"{n_unexplained:,} skipped")
        return ", ".join([*parts, f"{len(self.failures):,} failed"])

    def hide(self) -> None:
        """Take the progress bar off the terminal."""
        if self._bars and self._bars.live.is_started:
            self._bars.stop()


@contextmanager
def counted() -> Iterator[ShownTally]:
    """Show a job's progress, close with its count of files, and exit with status 1 if any file failed."""
    tally = ShownTally()
    try:
        yield tally
    finally:
        tally.hide()
    say(tally.summary())
    if tally.failures:
        raise typer.Exit(1)
