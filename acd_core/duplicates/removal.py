"""Deletes or moves a copy, but only after proving that its keeper is another file.

Two names can lead to one file without any sign of it, through mounts or on a disk that ignores case. The only proof
that works everywhere is to set the copy aside by renaming it, and to see that the keeper is still there and unchanged.
Each step is first written to a journal, so that the next run can put right whatever a killed process left half done.
"""

from __future__ import annotations

import json
import os
import secrets
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from acd_core.decoding.sources import File
from acd_core.errors import AcdError

# No search for audio looks at this suffix, so a copy that is set aside is never taken for a keeper.
ASIDE_SUFFIX = ".acd-aside"
# A character takes up to 4 bytes, so this many leave room for the suffix within the 255 bytes that most disks allow.
_MAX_KEPT_NAME_CHARACTERS = 50


class RemovalError(AcdError):
    """A copy was left where it is. The message is the cause, without the path."""


@dataclass
class _Step:
    """What the journal knows of one file."""

    path: str
    # A step has one of these two paths: where the file is set aside, or where it is being moved.
    aside: str = ""
    destination: str = ""
    # This is set once the keeper is known to be another file. Until then, a missing file was not deleted by acd.
    may_be_deleted: bool = False


class Remover:
    """Deletes and moves copies. `journal` is a folder that outlasts the run, and holds nothing between removals.

    `record(path, destination)` lets the caller update its own database. It is called for each file that has left its
    path, with None as the destination of a deleted file. After a kill, `recover` may call it again for the same file.
    """

    def __init__(self, journal: Path, record: Callable[[Path, Path | None], None] = lambda *_: None) -> None:
        self._journal = journal
        self._record = record
        # The lock is held while files are set aside, or else another run's `recover` would put them back.
        self._lock = FileLock(journal.with_name(f"{journal.name}.lock"))

    def delete(self, copies: Sequence[File], keepers: Collection[File]) -> None:
        """Delete the copies, in order.

        Each `File` has a stamp, which is its size and times when it was compared. If any file no longer matches its
        stamp, raise RemovalError and delete none.
        """
        with self._set_aside(copies, keepers) as (journal_file, steps):
            for step in steps:
                step.may_be_deleted = True
            _write_steps(journal_file, steps)
            for step in steps:
                os.unlink(step.aside)

    def prove(self, copies: Sequence[File], keepers: Collection[File]) -> None:
        """Raise RemovalError where `delete` would, but leave the copies in place.

        Different sizes prove that the files differ. Otherwise the copies are renamed and put back, which updates their
        change times, and so their stamps.
        """
        check_unchanged([*copies, *keepers])
        keeper_sizes = {keeper.stamp.size_bytes for keeper in keepers}
        if keepers and keeper_sizes.isdisjoint(copy.stamp.size_bytes for copy in copies):
            return
        if not all(os.access(copy.path.parent, os.W_OK) for copy in copies):
            raise RemovalError("its folder is read-only, so it cannot be told from its keeper's own file")
        with self._set_aside(copies, keepers):
            pass

    @contextmanager
    def moving(self, path: Path, destination: Path) -> Iterator[None]:
        """Enter in the journal a move that the caller makes inside the block. Call `prove` first."""
        with self._journalled([_Step(str(path.absolute()), destination=str(destination.absolute()))]):
            yield

    def recover(self) -> list[Path]:
        """Put back the files that a killed run left aside, and record those that it deleted or moved.

        Return the files that must stay aside for now, because their name is taken or their disk is not mounted.
        """
        if not self._journal.is_dir():
            return []
        with self._lock:
            journal_files = sorted(self._journal.glob("*.json"))
            return [path for journal_file in journal_files for path in self._resolve(journal_file)]

    @contextmanager
    def _set_aside(self, copies: Sequence[File], keepers: Collection[File]) -> Iterator[tuple[Path, list[_Step]]]:
        """Rename the copies, prove that the keepers remain, and yield the journal's file and its steps."""
        if not keepers:
            raise RemovalError("it has no keeper")
        steps = [_Step(str(copy.path.absolute()), str(_aside_path(copy.path.absolute()))) for copy in copies]
        with self._journalled(steps) as journal_file:
            check_unchanged([*copies, *keepers])
            for step in steps:
                os.rename(step.path, step.aside)
            if any(keeper.has_changed() or not _is_listed(keeper.path) for keeper in keepers):
                raise RemovalError("it is its keeper's own file, under another name")
            yield journal_file, steps

    @contextmanager
    def _journalled(self, steps: Sequence[_Step]) -> Iterator[Path]:
        """Write the steps to a new file in the journal. However the block ends, resolve them as after a kill."""
        self._journal.mkdir(parents=True, exist_ok=True)
        with self._lock:
            journal_file = self._journal / f"{secrets.token_hex(8)}.json"
            _write_steps(journal_file, steps)
            try:
                yield journal_file
            finally:
                if stranded := self._resolve(journal_file):
                    raise RemovalError(f"it cannot be put back, and is now {stranded[0]}")

    def _resolve(self, journal_file: Path) -> list[Path]:
        """Resolve the steps in one file of the journal, and return the copies that are still aside."""
        steps = [_Step(**fields) for fields in json.loads(journal_file.read_bytes())]
        stranded = [Path(step.aside) for step in steps if not self._resolve_step(step)]
        if not stranded:
            journal_file.unlink()
        return stranded

    def _resolve_step(self, step: _Step) -> bool:
        """Put a file back, or record where it has gone. Return False if that must be tried again later."""
        path = Path(step.path)
        if step.destination:
            if os.path.lexists(step.destination) and not os.path.lexists(path):
                self._record(path, Path(step.destination))
        elif os.path.lexists(step.aside):
            # Even a proven copy goes back, because its keeper may have changed since the kill.
            if os.path.lexists(path):
                return False
            os.rename(step.aside, path)
        elif not path.parent.is_dir():
            return False
        elif step.may_be_deleted and not os.path.lexists(path):
            self._record(path, None)
        return True


def check_unchanged(files: Collection[File]) -> None:
    """Raise RemovalError if any file no longer has its stamp."""
    if any(file.has_changed() for file in files):
        raise RemovalError("it or its keeper has changed since they were compared")


def _aside_path(path: Path) -> Path:
    return path.with_name(f"{path.name[:_MAX_KEPT_NAME_CHARACTERS]}.{secrets.token_hex(4)}{ASIDE_SUFFIX}")


def _is_listed(path: Path) -> bool:
    """Say whether its folder lists a file. On an overlay or a network mount, `stat` may still find a renamed one."""
    path = path.resolve()
    names = os.listdir(path.parent)
    return path.name in names or _folded(path.name) in map(_folded, names)


def _folded(name: str) -> str:
    """Normalise a name, because some disks list it in another case or with its accents composed differently."""
    return unicodedata.normalize("NFD", name).casefold()


def _write_steps(journal_file: Path, steps: Sequence[_Step]) -> None:
    # The lock is held, so one temporary name is enough. Killed runs therefore leave at most one such file behind.
    partial = journal_file.with_name("partial")
    with partial.open("w") as file:
        json.dump([asdict(step) for step in steps], file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(journal_file)
