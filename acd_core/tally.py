"""Counts what happened to each file of a job."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from acd_core.errors import DecodeError, cause_of


@dataclass
class Tally:
    """The numbers of files that a job has read, skipped and failed to read.

    Subclass it to show progress: a job calls `read`, `skip` or `fail` for each file, and `track` for each stage.
    A job that knows why it skips a file calls one of the `skip_...` methods, which counts the reason and calls `skip`.
    """

    n_read: int = 0
    # Every skipped file counts here, whatever the reason.
    n_skipped: int = 0
    # Maps the name of each file that could not be read to the cause.
    failures: dict[str, str] = field(default_factory=dict)
    # The names of the files that were read, but have lost some of their audio.
    damaged: list[str] = field(default_factory=list)
    # These three counts are parts of `n_skipped`.
    n_unchanged: int = field(default=0, kw_only=True)
    n_not_audio: int = field(default=0, kw_only=True)
    n_second_links: int = field(default=0, kw_only=True)

    def read(self, name: str, *, damaged: bool = False) -> None:
        """Count a file that was read, and warn if some of its audio was lost."""
        self.n_read += 1
        if damaged:
            self.damaged.append(name)
            self.warn(f"{name} is damaged or cut short, and is used as far as it goes")

    def skip(self, name: str) -> None:
        """Count a file that was skipped, for any reason."""
        self.n_skipped += 1

    def skip_unchanged(self, name: str) -> None:
        """Count a file that was analysed earlier and has not changed since."""
        self.n_unchanged += 1
        self.skip(name)

    def skip_not_audio(self, name: str) -> None:
        """Count a file whose name shows that it is not audio, such as a cover or a cue sheet."""
        self.n_not_audio += 1
        self.skip(name)

    def skip_second_link(self, name: str) -> None:
        """Count a hard or symbolic link to a file that the job has already found under another name."""
        self.n_second_links += 1
        self.skip(name)

    def fail(self, name: str, cause: str | Exception) -> None:
        """Record why a file could not be read, and warn of it."""
        self.failures[name] = cause_of(cause)
        self.warn(f"cannot read {name}: {self.failures[name]}")

    def warn(self, message: str) -> None:
        """Tell the user of a problem that does not stop the job. By default the message goes to the "acd" logger."""
        logging.getLogger("acd").warning(message)

    def track[T](self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        """Yield the `total` steps of one stage of the job unchanged. A subclass can show their progress."""
        return iter(steps)


class RaisingTally(Tally):
    """A tally that raises DecodeError for a file that cannot be read, instead of carrying on."""

    def fail(self, name: str, cause: str | Exception) -> NoReturn:
        raise DecodeError(f"cannot read {name}: {cause_of(cause)}")
