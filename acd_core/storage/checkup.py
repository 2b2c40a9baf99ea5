"""The work of `acd check`: reads all of a library, and rebuilds whatever is damaged and can be rebuilt."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from acd_core.decoding.sources import File, PathLike
from acd_core.errors import LibraryError
from acd_core.records import Effort
from acd_core.storage import cached_records, catalogue, salvage
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader
from acd_core.storage.upgrade import delete_stale_folders
from acd_core.storage.writer import Writer, writer_lock
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs


@dataclass
class Checkup:
    """What `check` found, as lists of sentences. The library is sound if there are no `faults`."""

    # The damage that was found and repaired.
    repairs: list[str] = field(default_factory=list)
    # The damage that could not be repaired.
    faults: list[str] = field(default_factory=list)
    # Advice, mostly about absent audio files. Those are not faults, because a library answers without them.
    notes: list[str] = field(default_factory=list)


def check(
    directory: PathLike | None = None, *, jobs: Jobs = None, plugins: Sequence[object] = (), tally: Tally | None = None
) -> Checkup:
    """Verify and repair a library, even one that will not open. No file is forgotten for being absent."""
    directory = catalogue.locate(directory, create=False)
    tally = tally or Tally()
    checkup = Checkup()
    with writer_lock(directory, tally):
        if not salvage.is_sound(directory):
            kept = salvage.salvage(directory)
            checkup.repairs.append(
                f"The catalogue was damaged, and is rebuilt from what could be read: {kept} has the rest"
            )
            checkup.notes.append("Files and verdicts may have been lost with it: run `acd index` on your folders")
    with closing(Reader(directory, plugins, Effort.NORMAL)) as reader:
        if reader.catalogue.is_blank:
            raise catalogue.no_library_error(directory)
        writer = Writer(reader)
        with writer.lock(tally):
            with reader.catalogue.transaction(write=True):
                to_reanalyse = _check_contents(reader, checkup, tally)
                tracks = {entry.path: entry.track for entry in reader.catalogue.entries()}
            if delete_stale_folders(reader):
                checkup.repairs.append("What an upgrade left behind is deleted")
        # Even with no files to add, this call rebuilds any of the engine's index files that are missing.
        files = [File.at(Path(name), track=tracks.get(name, "")) for name in to_reanalyse if Path(name).is_file()]
        writer.add(files, jobs, tally)
        with reader.catalogue.transaction():
            for name in to_reanalyse:
                if name in tally.failures or not Path(name).is_file():
                    checkup.faults.append(f"What was stored of {name} is damaged: restore the file, or `acd remove` it")
                else:
                    checkup.repairs.append(f"What was stored of {name} was damaged, and it is analysed again")
            checkup.notes += _notes_on_absent_files(reader.catalogue.entries())
    return checkup


def _check_contents(reader: Reader, checkup: Checkup, tally: Tally) -> list[str]:
    """Check the profiles, the engine's data and the cache. Mark and return the files that must be analysed again."""
    recordings = reader.catalogue.recordings()
    damaged_profiles = set()
    for recording in tally.track(recordings, "Checking", len(recordings)):
        try:
            reader.catalogue.profile(recording)
        except LibraryError:
            damaged_profiles.add(recording)
    engine_damage = reader.engine.check(set(recordings))
    checkup.repairs += engine_damage.repairs
    if not cached_records.are_readable(reader.catalogue.database, reader.code_version):
        cached_records.forget_all(reader.catalogue.database)
        checkup.repairs.append("What `dupes` remembered was damaged, and it will search afresh")
    return reader.catalogue.mark_for_reanalysis(damaged_profiles | engine_damage.recordings)


def _notes_on_absent_files(entries: Sequence[Entry]) -> list[str]:
    unmounted = Counter(entry.drive.folder for entry in entries if entry.drive.is_unmounted_file(entry.path))
    notes = [
        f"The drive at {folder} is not mounted; files kept from it: {n_files:,}"
        for folder, n_files in unmounted.items()
    ]
    if n_gone := sum(entry.drive.is_deleted(entry.path) for entry in entries):
        notes.append(f"Files that are gone, and that `acd remove --missing` would forget: {n_gone:,}")
    return notes
