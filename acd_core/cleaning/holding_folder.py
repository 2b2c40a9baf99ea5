"""A folder that copies are moved to, under their own folder structure, and that can put them back.

Its subfolder `.acd-clean` holds `moves.json`, which gives each file's place in the folder and where it came from. A
run lists all of its moves there before it makes any, so the list is complete whenever the run is killed. A file that
is listed and absent was therefore never moved, or has been put back or deleted since.
"""

from __future__ import annotations

import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

import msgspec
from filelock import FileLock

from acd_core.cleaning.moving import PARTIAL_NAME, move_file
from acd_core.cleaning.plan import Plan
from acd_core.decoding.discarded import CLEAN_RECORDS_NAME
from acd_core.decoding.sources import File, PathLike, absolute, audio_suffixes, audio_under
from acd_core.duplicates.protection import Protection
from acd_core.duplicates.removal import RemovalError, Remover
from acd_core.errors import InputError, UsageError, cause_of
from acd_core.plugins import installed_plugins
from acd_core.storage.drives import drive_finder
from acd_core.support.files import is_within, remove_empty_folders, replace_file
from acd_core.tally import Tally

_FORMAT_VERSION = 1


class _Origin(msgspec.Struct):
    path: str
    mount_point: str


class _Moves(msgspec.Struct):
    format: int = _FORMAT_VERSION
    # Each file's path within the holding folder, with "/" between its parts, and where it came from.
    files: dict[str, _Origin] = {}


@dataclass
class Undone:
    """What `undo` did. Each file is named by its original path."""

    restored: list[str] = field(default_factory=list)
    # The files that are still in the holding folder, each with the cause.
    failures: dict[str, str] = field(default_factory=dict)
    # The files that are in neither place, because somebody has taken them out of the holding folder.
    absent: list[str] = field(default_factory=list)


class HoldingFolder:
    """The folder at `path`. It is made when the first plan is applied."""

    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        self._records = self.path / CLEAN_RECORDS_NAME
        self._moves_file = self._records / "moves.json"
        self.remover = Remover(self._records / "journal")
        self._destinations: dict[str, Path] = {}

    def check_apart_from(self, searched: Sequence[str], protection: Protection) -> None:
        """Raise UsageError if this folder holds anything that must stay, since its owner may delete it as a whole."""
        if inside := [path for path in searched if is_within(path, [self.path])]:
            raise UsageError(f"the copies cannot go to {self.path}, because {inside[0]} is to be cleaned")
        if protection.covers(str(self.path)) or any(is_within(each, [self.path]) for each in protection.folders):
            raise UsageError(f"the copies cannot go to {self.path}, because it is protected, or a folder in it is")
        if not self._records.is_dir() and self._holds_audio():
            raise UsageError(f"the copies cannot go to {self.path}, because it holds other audio: name a new folder")

    @contextmanager
    def receiving(self, plan: Plan) -> Iterator[None]:
        """List the plan's moves, and keep other runs out for the length of the block, which calls `take`."""
        self._records.mkdir(parents=True, exist_ok=True)
        with FileLock(self._records / "lock"):
            moves = self._read_moves()
            root = os.path.commonpath(
                [os.path.dirname(path) for path in (*plan.searched, *(f.name for f in plan.files))]
            )
            drive_of = drive_finder()
            taken: set[Path] = set()
            for file in plan.files:
                destination = self._free_place(file, self.path / file.path.relative_to(root), moves, taken)
                taken.add(destination)
                self._destinations[file.name] = destination
                moves.files[self._key(destination)] = _Origin(file.name, drive_of(file.name).folder)
            # Unlike msgspec's own encoder, this one can write the names that are not valid UTF-8.
            replace_file(
                self._moves_file, json.dumps(moves, default=msgspec.structs.asdict, indent=1).encode(), durable=True
            )
            yield

    def take(self, file: File) -> None:
        self._move_or_finish(file.path, self._destinations[file.name])

    def undo(self, tally: Tally) -> Undone:
        """Put every file back where it came from, unless another file has taken its place."""
        if not self._records.is_dir():
            raise UsageError(f"{self.path} holds nothing that `acd clean` has moved")
        undone = Undone()
        with FileLock(self._records / "lock"):
            undone.failures = {str(path): "it cannot be given its name back" for path in self.remover.recover()}
            files = self._read_moves().files
            for key, origin in tally.track(files.items(), "Putting back", len(files)):
                self._put_back(self.path / key, origin, undone)
            folders = {(self.path / key).parent for key in files}
            for folder in {*folders, *(Path(origin.path).parent for origin in files.values())}:
                with suppress(OSError):
                    (folder / PARTIAL_NAME).unlink()
            remove_empty_folders(folders, [self.path])
            # A file that is absent may only have been renamed, and can still be put back once it has its name again.
            if not undone.failures and not (undone.absent and self._holds_audio()):
                shutil.rmtree(self._records)
        return undone

    def _put_back(self, held: Path, origin: _Origin, undone: Undone) -> None:
        original = Path(origin.path)
        try:
            if not os.path.lexists(held):
                if not os.path.lexists(original) and os.path.ismount(origin.mount_point):
                    undone.absent.append(origin.path)
                return
            if not (os.path.ismount(origin.mount_point) or original.parent.is_dir()):
                raise RemovalError(f"the drive at {origin.mount_point} is not mounted")
            self._move_or_finish(held, original)
            undone.restored.append(origin.path)
        except (RemovalError, OSError) as error:
            undone.failures[origin.path] = f"{cause_of(error)}, so it stays at {held}"

    def _move_or_finish(self, source: Path, destination: Path) -> None:
        """Move a file. If a move between drives was killed with the file whole in both places, finish that move."""
        if _are_equal_files(source, destination):
            self.remover.delete([File.at(source)], [File.at(destination)])
        else:
            move_file(source, destination)

    def _free_place(self, file: File, wanted: Path, moves: _Moves, taken: set[Path]) -> Path:
        """Return `wanted`, or if another file has that name, the first free one of the form "name (2).mp3"."""

        def is_free(place: Path) -> bool:
            origin = moves.files.get(self._key(place))
            is_half_moved = origin is not None and origin.path == file.name and _are_equal_files(file.path, place)
            return place not in taken and (is_half_moved or not os.path.lexists(place))

        return next(filter(is_free, chain([wanted], (wanted.with_stem(f"{wanted.stem} ({n})") for n in count(2)))))

    def _holds_audio(self) -> bool:
        return any(audio_under(self.path, audio_suffixes(installed_plugins())))

    def _key(self, place: Path) -> str:
        return place.relative_to(self.path).as_posix()

    def _read_moves(self) -> _Moves:
        try:
            moves = msgspec.convert(json.loads(self._moves_file.read_bytes()), _Moves)
        except FileNotFoundError:
            return _Moves()
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self._moves_file} is damaged: {error}") from error
        if moves.format > _FORMAT_VERSION:
            raise InputError(f"{self._moves_file} was written by a newer acd")
        if any(Path(key).is_absolute() or ".." in Path(key).parts for key in moves.files):
            raise InputError(f"{self._moves_file} is damaged: it lists a file outside its folder")
        return moves


def _are_equal_files(one: Path, other: Path) -> bool:
    return other.is_file(follow_symlinks=False) and filecmp.cmp(one, other, shallow=False)
