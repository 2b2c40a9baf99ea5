"""Creates a library, and adds and removes its files."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from acd_core.decoding.sources import File, Source, reading_cost_s
from acd_core.errors import DecodeError, LibraryError
from acd_core.storage import connection
from acd_core.storage.drives import Drive, drive_finder
from acd_core.storage.reader import Analysed, Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# While a cluster reads a frozen library, everything that is written piles up in SQLite's log. Files are therefore
# analysed in batches, and the log is emptied between them. A batch of this size makes a log of about 2 GB.
_FILES_PER_BATCH = 10_000
# A writer that has waited this long for another tells the user why. It is set by hand, to keep short waits quiet.
_SILENT_WAIT_S = 1


class Writer:
    """Changes the library that `reader` has open."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._catalogue = reader.catalogue

    def create(self, engine: str, model: bytes | None) -> None:
        """Make a blank catalogue into an empty library, unless another process has just done so."""
        with self._catalogue.transaction(write=True):
            if self._catalogue.is_blank:
                folder = f"engine-{uuid.uuid4().hex[:8]}"
                self._catalogue.create(engine, folder)
                self.reader.engine.create(model)
                (self.reader.directory / folder).mkdir(exist_ok=True)

    def add(self, sources: Sequence[Source], jobs: Jobs, tally: Tally) -> None:
        """Analyse and store the new and changed sources. Each is committed alone, so an interruption loses little."""
        with self._changing_files(tally):
            changed = self._new_or_changed(sources, tally)
            drive_of = drive_finder()
            results = zip(changed, self._analyse(changed, jobs), strict=True)
            for source, result in tally.track(results, "Indexing", len(changed)):
                with self._catalogue.transaction(write=True):
                    if isinstance(result, DecodeError):
                        # Whatever was stored under this name describes bytes that have since been replaced.
                        self._catalogue.forget_files([source.name])
                    elif not isinstance(result, Exception):
                        drive = drive_of(source.name) if isinstance(source, File) else Drive()
                        recording = self._store(source, result, drive)
                        is_damaged = self._catalogue.is_damaged(recording)
                if isinstance(result, Exception):
                    tally.fail(source.name, result)
                else:
                    tally.read(source.name, damaged=is_damaged)

    def remove(self, names: Iterable[str]) -> None:
        """Forget files, and the recordings that no other file holds."""
        with self._changing_files(Tally()), self._catalogue.transaction(write=True):
            self._catalogue.forget_files(names)

    def use_index(self, name: str) -> None:
        """Change to another nearest-neighbour index, and build it from what is stored."""
        with self.lock(), self._catalogue.transaction(write=True):
            self.reader.engine.use_index(name)
            self.reader.engine.settle(Tally())

    def lock(self, tally: Tally | None = None) -> AbstractContextManager[None]:
        """Keep other writers out of the library for the length of a `with` block."""
        return writer_lock(self.reader.directory, tally or Tally())

    @contextmanager
    def _changing_files(self, tally: Tally) -> Iterator[None]:
        """Hold the lock. After the block, delete the recordings that no file holds and update the engine's index."""
        with self.lock(tally):
            yield
            with self._catalogue.transaction(write=True):
                for recording in self._catalogue.delete_orphans():
                    self.reader.engine.forget(recording)
                self.reader.engine.settle(tally)

    def _new_or_changed(self, sources: Sequence[Source], tally: Tally) -> list[Source]:
        changed = []
        with self._catalogue.transaction():
            for source in sources:
                if isinstance(source, File) and self._catalogue.holds_as_it_is(source):
                    tally.skip_unchanged(source.name)
                else:
                    changed.append(source)
        return changed

    def _analyse(self, sources: Sequence[Source], jobs: Jobs) -> Iterator[Analysed | Exception]:
        for start in range(0, len(sources), _FILES_PER_BATCH):
            batch = sources[start : start + _FILES_PER_BATCH]
            with self.reader.for_workers(jobs) as reader:
                yield from parallel_map(Reader.analyse, batch, reader, jobs=jobs, cost_s=reading_cost_s(batch))

    def _store(self, source: Source, result: Analysed, drive: Drive) -> int:
        """Enter `source` in the catalogue with the result of `Reader.analyse`, and return its recording's number."""
        if isinstance(result.recording, int):
            recording = result.recording
        elif (known := self._catalogue.find(result.recording.hashes)) is not None:
            # Another file with the same audio was stored while this one was being analysed.
            recording = known
        else:
            recording = self._catalogue.insert(result.recording)
            self.reader.engine.store(recording, result.analysis)
        if isinstance(source, File):
            # If the same audio is listed under a name that no longer exists, the file was moved from there.
            drives = self._catalogue.drives(recording)
            self._catalogue.forget_files(name for name, old_drive in drives.items() if old_drive.is_deleted(name))
        self._catalogue.add_file(source, recording, drive, result.tags)
        return recording


@contextmanager
def writer_lock(directory: Path, tally: Tally) -> Iterator[None]:
    """Wait for any other writer to finish, and then keep others waiting. Readers do not take this lock."""
    # This import brings asyncio with it, which a command that only reads should not wait for.
    import filelock

    if not connection.may_write(directory):
        raise LibraryError(connection.read_only_refusal(directory))
    lock = filelock.FileLock(directory / "writer.lock")
    try:
        held = lock.acquire(timeout=_SILENT_WAIT_S)
    except filelock.Timeout:
        tally.warn(f"waiting for another process to finish writing to {directory}")
        held = lock.acquire()
    with held:
        yield
