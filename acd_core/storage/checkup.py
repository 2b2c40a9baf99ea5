"""`acd check`: reads all of a library, and makes again whatever is damaged and can be made again."""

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
from acd_core.storage.catalogue import Catalogue
from acd_core.storage.reader import Reader
from acd_core.storage.upgrade import sweep
from acd_core.storage.writer import Writer, taking_turns
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs


@dataclass
class Checkup:
    """Each entry is a sentence. The library is sound if there are no `faults`."""

    repairs: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    # About the audio files, which a library does not need.
    notes: list[str] = field(default_factory=list)


def check(
    directory: PathLike | None = None, *, jobs: Jobs = None, plugins: Sequence[object] = (), tally: Tally | None = None
) -> Checkup:
    """Verify and repair a library, even one that will not open. No file is forgotten for being absent."""
    directory, tally, checkup = catalogue.locate(directory, create=False), tally or Tally(), Checkup()
    with taking_turns(directory, tally):
        if not salvage.is_sound(directory):
            kept = salvage.salvage(directory)
            checkup.repairs.append(
                f"The catalogue was damaged, and is rebuilt from what could be read: {kept} has the rest"
            )
            checkup.notes.append("Files and verdicts may have been lost with it: run `acd index` on your folders")
    with closing(Reader(directory, plugins, Effort.NORMAL)) as reader:
        if reader.catalogue.is_blank:
            raise catalogue.absence(directory)
        writer = Writer(reader)
        with writer.lock(tally):
            with reader.catalogue.transaction(write=True):
                to_reanalyse = _examine(reader, checkup, tally)
            if sweep(reader):
                checkup.repairs.append("What an upgrade left behind is deleted")
        # With nothing to add, this still builds the index files that are wanted.
        writer.add([File.at(Path(name)) for name in to_reanalyse if Path(name).is_file()], jobs, tally)
        with reader.catalogue.transaction():
            for name in to_reanalyse:
                if name in tally.failures or not Path(name).is_file():
                    checkup.faults.append(f"What was stored of {name} is damaged: restore the file, or `acd remove` it")
                else:
                    checkup.repairs.append(f"What was stored of {name} was damaged, and it is analysed again")
            checkup.notes += _absences(reader.catalogue)
    return checkup


def _examine(reader: Reader, checkup: Checkup, tally: Tally) -> list[str]:
    """Return the files that must be analysed again, having seen to it that the next `add` does so."""
    recordings, damaged = reader.catalogue.recordings(), set()
    for recording in tally.track(recordings, "Checking", len(recordings)):
        try:
            reader.catalogue.profile(recording)
        except LibraryError:
            damaged.add(recording)
    damage = reader.engine.check(set(recordings))
    checkup.repairs += damage.repairs
    if not cached_records.are_readable(reader.catalogue.database, reader.code_version):
        cached_records.forget_all(reader.catalogue.database)
        checkup.repairs.append("What `dupes` remembered was damaged, and it will search afresh")
    return reader.catalogue.mark_for_reanalysis(damaged | damage.recordings)


def _absences(held: Catalogue) -> list[str]:
    entries = held.entries()
    away = Counter(entry.drive.folder for entry in entries if entry.drive.is_hiding(entry.path))
    notes = [f"The drive at {folder} is not mounted; files kept from it: {number:,}" for folder, number in away.items()]
    if n_gone := sum(entry.drive.has_lost(entry.path) for entry in entries):
        notes.append(f"Files that are gone, and that `acd remove --missing` would forget: {n_gone:,}")
    return notes
