"""Moves a library to another model, by filling a staging library in its folder and switching over at the end."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from acd_core.errors import LibraryError
from acd_core.storage import verdicts
from acd_core.storage.catalogue import Catalogue
from acd_core.storage.connection import FILE_NAME
from acd_core.storage.reader import Reader
from acd_core.storage.writer import Writer
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs

# The names that `Writer.create` gives to an engine's folder, and `upgrade` to a staging library's.
_ENGINE_FOLDER = re.compile(r"engine-[0-9a-f]{8}(-upgrade)?")


def upgrade(writer: Writer, model: bytes | None, jobs: Jobs, tally: Tally) -> bool:
    """Analyse every file again with `model`, or return False if the library uses that model already.

    If any file is absent or cannot be read, raise LibraryError and leave the library as it was.
    """
    old = writer.reader
    with writer.lock(tally):
        with old.catalogue.transaction():
            is_current = old.engine.is_current(model)
            engine, old_folder = old.catalogue.settings()
            entries = old.catalogue.entries()
            index = old.engine.index()
        delete_stale_folders(old)
        if is_current:
            return False
        _refuse_if_any(entry.path for entry in entries if entry.is_clip or not os.path.isfile(entry.path))
        # The name is made from the engine's random one, so that it cannot be the name of one of the user's folders.
        staging = _open_staging_library(old, engine, model, old.directory / f"{old_folder}-upgrade")
        new = staging.reader
        with closing(new):
            if index:
                staging.use_index(index)
            staging.add([entry.current_file() for entry in entries], jobs, tally)
            _refuse_if_any(tally.failures)
            # An interrupted upgrade may have staged files that the user has since removed.
            staging.remove({entry.path for entry in new.catalogue.entries()} - {entry.path for entry in entries})
            with old.catalogue.transaction(), new.catalogue.transaction(write=True):
                _copy_verdicts(old.catalogue, new.catalogue)
                new_folder = new.catalogue.settings().engine_folder
            shutil.copytree(new.directory / new_folder, old.directory / new_folder, dirs_exist_ok=True)
            new.catalogue.overwrite(old.catalogue)
        delete_stale_folders(old)
    return True


def delete_stale_folders(reader: Reader) -> bool:
    """Delete the folders of earlier models, and say whether there were any. The caller holds the writer lock.

    The staging library of an unfinished upgrade is kept, so that the upgrade can resume.
    """
    with reader.catalogue.transaction():
        current = reader.catalogue.settings().engine_folder
    stale = [
        path
        for path in reader.directory.iterdir()
        if _ENGINE_FOLDER.fullmatch(path.name) and not path.name.startswith(current)
    ]
    for path in stale:
        shutil.rmtree(path, ignore_errors=True)
    return bool(stale)


def _copy_verdicts(old: Catalogue, new: Catalogue) -> None:
    # An interrupted upgrade may have staged verdicts that the user has since taken back.
    verdicts.mark(new.database, new.verdicts().pairs(), distinct=False)
    pairs = old.verdicts().pairs()
    marked = {samples_hash for pair in pairs for samples_hash in pair}
    for before in old.entries():
        after = new.entry(before.path) if before.samples_hash in marked else None
        # An untouched file holds the same audio, even if another decoder gives it none of the hashes that it had.
        if after and after.stamp == before.stamp:
            source_hashes = [source_hash for _, source_hash in new.links(after)]
            verdicts.store_links(new.database, verdicts.links_of(before.samples_hash, *source_hashes))
    verdicts.mark(new.database, pairs)


def _open_staging_library(old: Reader, engine: str, model: bytes | None, directory: Path) -> Writer:
    """Open the half-built library of an earlier upgrade to the same model, or else create an empty one."""
    if (directory / FILE_NAME).exists():
        with closing(Reader(directory, old.extra_plugins, old.effort)) as earlier, earlier.catalogue.transaction():
            is_resumable = not earlier.catalogue.is_blank and earlier.engine.is_current(model)
        if not is_resumable:
            shutil.rmtree(directory)
    directory.mkdir(exist_ok=True)
    staging = Writer(Reader(directory, old.extra_plugins, old.effort))
    staging.create(engine, model)
    return staging


def _refuse_if_any(unreadable_names: Iterable[str]) -> None:
    if listed := "".join(f"\n  {name}" for name in unreadable_names):
        raise LibraryError(
            f"nothing was changed, because an upgrade reads every file. Restore or `acd remove`:{listed}"
        )
