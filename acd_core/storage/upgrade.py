"""Moves a library to another model, by filling a second library beside it and switching over at the end."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from acd_core.decoding.sources import File
from acd_core.errors import LibraryError
from acd_core.storage import verdicts
from acd_core.storage.catalogue import FILE_NAME, Catalogue
from acd_core.storage.reader import Reader
from acd_core.storage.writer import Writer
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs


def upgrade(writer: Writer, model: bytes | None, jobs: Jobs, tally: Tally) -> bool:
    """Return False if the library uses `model` already."""
    old = writer.reader
    with writer.lock(tally):
        with old.catalogue.transaction():
            is_current = old.engine.is_current(model)
            engine, old_folder = old.catalogue.settings()
            entries, index = old.catalogue.entries(), old.engine.index()
        sweep(old)
        if is_current:
            return False
        _refuse_without(entry.path for entry in entries if entry.modified_ns is None or not os.path.isfile(entry.path))
        # Named after the engine's random folder, so that it cannot be one of the user's.
        staged = _staged(old, engine, model, old.directory / f"{old_folder}-upgrade")
        new = staged.reader
        with closing(new):
            if index:
                staged.use_index(index)
            staged.add([File.at(Path(entry.path)) for entry in entries], jobs, tally)
            _refuse_without(tally.failures)
            staged.remove({entry.path for entry in new.catalogue.entries()} - {entry.path for entry in entries})
            with old.catalogue.transaction(), new.catalogue.transaction(write=True):
                _copy_verdicts(old.catalogue, new.catalogue)
                _, folder = new.catalogue.settings()
            shutil.copytree(new.directory / folder, old.directory / folder, dirs_exist_ok=True)
            new.catalogue.overwrite(old.catalogue)
        sweep(old)
    return True


def sweep(reader: Reader) -> bool:
    """Delete the folders of earlier models, and say whether there were any. The caller holds the writers' lock."""
    with reader.catalogue.transaction():
        _, own = reader.catalogue.settings()
    folders = [path for path in reader.directory.iterdir() if re.fullmatch(r"engine-[0-9a-f]{8}(-upgrade)?", path.name)]
    for path in (stale := [path for path in folders if not path.name.startswith(own)]):
        shutil.rmtree(path, ignore_errors=True)
    return bool(stale)


def _copy_verdicts(old: Catalogue, new: Catalogue) -> None:
    # An interrupted upgrade may have left verdicts that have since been taken back.
    verdicts.mark(new.database, new.verdicts().pairs(), distinct=False)
    pairs = old.verdicts().pairs()
    marked = {samples_hash for pair in pairs for samples_hash in pair}
    for before in old.entries():
        # An untouched file holds the same audio, even if another decoder gives it none of the hashes that it had.
        if before.samples_hash in marked and (after := new.entry(before.path)) and after.stamp == before.stamp:
            sources = [source_hash for _, source_hash in new.links(after)]
            verdicts.store_links(new.database, verdicts.links_of(before.samples_hash, *sources))
    verdicts.mark(new.database, pairs)


def _staged(old: Reader, engine: str, model: bytes | None, directory: Path) -> Writer:
    """Open the half-built library of an earlier upgrade to the same model, or else a new one."""
    if (directory / FILE_NAME).exists():
        with closing(Reader(directory, old.extra_plugins, old.effort)) as left, left.catalogue.transaction():
            resumable = not left.catalogue.is_blank and left.engine.is_current(model)
        if not resumable:
            shutil.rmtree(directory)
    directory.mkdir(exist_ok=True)
    staged = Writer(Reader(directory, old.extra_plugins, old.effort))
    staged.create(engine, model)
    return staged


def _refuse_without(names: Iterable[str]) -> None:
    if listed := "".join(f"\n  {name}" for name in names):
        raise LibraryError(
            f"nothing was changed, because an upgrade reads every file. Restore or `acd remove`:{listed}"
        )
