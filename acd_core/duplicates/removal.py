"""Takes a copy away only when its keeper is proven to outlive it.

Two names can be one file without a sign of it, through mounts or on a disk that ignores case. The only proof that
holds everywhere is to try: rename the copy, and see that the keeper is still there and unchanged. Each step is
written to a journal first, so that the next run can put right whatever a kill left half done.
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
# Leaves room for the suffix within the 255 bytes that most disks allow a name.
_MAX_KEPT_NAME_CHARACTERS = 50


class RemovalError(AcdError):
    """A copy was left where it is. The message is the cause, without the path."""


@dataclass
class _Step:
    """What the journal knows of one file."""

    path: str
    # Where it is set aside, or else where it is being moved.
    aside: str = ""
    destination: str = ""
    # Set once the proof is done. Until then, a file that cannot be found was not deleted by acd.
    may_be_deleted: bool = False


class Remover:
    """Deletes and moves copies. `journal` is a folder that outlasts the run, and holds nothing between removals.

    `record(path, destination)` keeps the caller's own books. It is called for each file that has left its path, with
    None if it was deleted. After a kill, `recover` may call it again for the same file.
    """

    def __init__(self, journal: Path, record: Callable[[Path, Path | None], None] = lambda *_: None) -> None:
        self._journal, self._record = journal, record
        # Held while files are set aside, or another run's `recover` would put them back.
        self._lock = FileLock(journal.with_name(f"{journal.name}.lock"))

    def delete(self, copies: Sequence[File], keepers: Collection[File]) -> None:
        """Delete the copies, in order. If any file has changed since its stamp, raise RemovalError and delete none."""
        with self._set_aside(copies, keepers) as (page, steps):
            for step in steps:
                step.may_be_deleted = True
            _write(page, steps)
            for step in steps:
                os.unlink(step.aside)

    def prove(self, copies: Sequence[File], keepers: Collection[File]) -> None:
        """Raise RemovalError where `delete` would, but leave the copies in place. Their stamps change."""
        if all(os.access(copy.path.parent, os.W_OK) for copy in copies):
            with self._set_aside(copies, keepers):
                return
        # These cannot be renamed, but files of different sizes are not one file.
        check_unchanged([*copies, *keepers])
        if {copy.stamp.size_bytes for copy in copies} & {keeper.stamp.size_bytes for keeper in keepers}:
            raise RemovalError("its folder is read-only, so it cannot be told from its keeper's own file")

    @contextmanager
    def moving(self, path: Path, destination: Path) -> Iterator[None]:
        """Journal a move that the caller makes, after `prove`."""
        with self._journalled([_Step(str(path.absolute()), destination=str(destination.absolute()))]):
            yield

    def recover(self) -> list[Path]:
        """Put back the files that a killed run left aside, and record those that it deleted or moved.

        Return the ones that must stay aside for now, because their name is taken or their disk is away.
        """
        if not self._journal.is_dir():
            return []
        with self._lock:
            return [path for page in sorted(self._journal.glob("*.json")) for path in self._settle(page)]

    @contextmanager
    def _set_aside(self, copies: Sequence[File], keepers: Collection[File]) -> Iterator[tuple[Path, list[_Step]]]:
        if not keepers:
            raise RemovalError("it has no keeper")
        steps = [_Step(str(copy.path.absolute()), str(_aside(copy.path.absolute()))) for copy in copies]
        with self._journalled(steps) as page:
            check_unchanged([*copies, *keepers])
            for step in steps:
                os.rename(step.path, step.aside)
            if any(keeper.has_changed() or not _is_listed(keeper.path) for keeper in keepers):
                raise RemovalError("it is its keeper's own file, under another name")
            yield page, steps

    @contextmanager
    def _journalled(self, steps: Sequence[_Step]) -> Iterator[Path]:
        """However the work ends, it is settled in the same way as after a kill."""
        self._journal.mkdir(parents=True, exist_ok=True)
        with self._lock:
            _write(page := self._journal / f"{secrets.token_hex(8)}.json", steps)
            try:
                yield page
            finally:
                if stranded := self._settle(page):
                    raise RemovalError(f"it cannot be put back, and is now {stranded[0]}")

    def _settle(self, page: Path) -> list[Path]:
        steps = [_Step(**fields) for fields in json.loads(page.read_bytes())]
        stranded = [Path(step.aside) for step in steps if not self._settle_step(step)]
        if not stranded:
            page.unlink()
        return stranded

    def _settle_step(self, step: _Step) -> bool:
        """Return False if it must be tried again later."""
        path = Path(step.path)
        if step.destination:
            if os.path.lexists(step.destination) and not os.path.lexists(path):
                self._record(path, Path(step.destination))
        elif os.path.lexists(step.aside):
            # Even a proven copy goes back: its keeper may have changed since the kill.
            if os.path.lexists(path):
                return False
            os.rename(step.aside, path)
        elif not path.parent.is_dir():
            return False
        elif step.may_be_deleted and not os.path.lexists(path):
            self._record(path, None)
        return True


def check_unchanged(files: Collection[File]) -> None:
    if any(file.has_changed() for file in files):
        raise RemovalError("it or its keeper has changed since they were compared")


def _aside(path: Path) -> Path:
    return path.with_name(f"{path.name[:_MAX_KEPT_NAME_CHARACTERS]}.{secrets.token_hex(4)}{ASIDE_SUFFIX}")


def _is_listed(path: Path) -> bool:
    """Ask the folder too, because an overlay or a network mount may go on answering for a name that has gone."""
    path = path.resolve()
    names = os.listdir(path.parent)
    return path.name in names or _folded(path.name) in map(_folded, names)


def _folded(name: str) -> str:
    """Some disks list a name in another case, or with its accents composed differently."""
    return unicodedata.normalize("NFD", name).casefold()


def _write(page: Path, steps: Sequence[_Step]) -> None:
    # One name serves every page, since the lock is held, so a kill leaves no litter that grows.
    partial = page.with_name("partial")
    with partial.open("w") as file:
        json.dump([asdict(step) for step in steps], file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(page)
