"""Everything that changes which files a library holds."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from acd_core.decoding.sources import File, Source, reading_cost_s
from acd_core.errors import DecodeError, LibraryError
from acd_core.storage import connection
from acd_core.storage.drives import Drive, drive_finder
from acd_core.storage.reader import Analysed, Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# While a cluster reads a library, all that is written piles up in its log. This many files make about 2 GB.
_FILES_PER_ROUND = 10_000


class Writer:
    def __init__(self, reader: Reader) -> None:
        self.reader, self._catalogue = reader, reader.catalogue

    def create(self, engine: str, model: bytes | None) -> None:
        with self._catalogue.transaction(write=True):
            # Another process may have got there first.
            if self._catalogue.is_blank:
                folder = f"engine-{uuid.uuid4().hex[:8]}"
                self._catalogue.create(engine, folder)
                self.reader.engine.create(model)
                (self.reader.directory / folder).mkdir(exist_ok=True)

    def add(self, sources: Sequence[Source], jobs: Jobs, tally: Tally) -> None:
        with self._writing(tally):
            changed, drive_of = [], drive_finder()
            with self._catalogue.transaction():
                for source in sources:
                    if isinstance(source, File) and self._catalogue.stamp(source.name) == source.stamp:
                        tally.skip(source.name)
                    else:
                        changed.append(source)
            results = zip(changed, self._analyses(changed, jobs), strict=True)
            for source, result in tally.track(results, "Indexing", len(changed)):
                with self._catalogue.transaction(write=True):
                    if isinstance(result, DecodeError):
                        # What was stored under this name describes bytes that have been replaced.
                        self._catalogue.unlink([source.name])
                    elif not isinstance(result, Exception):
                        is_damaged = self._store(
                            source, result, drive_of(source.name) if isinstance(source, File) else Drive()
                        )
                if isinstance(result, Exception):
                    tally.fail(source.name, result)
                else:
                    tally.read(source.name, damaged=is_damaged)

    def remove(self, names: Iterable[str]) -> None:
        with self._writing(), self._catalogue.transaction(write=True):
            self._catalogue.unlink(names)

    def use_index(self, name: str) -> None:
        with self.lock(), self._catalogue.transaction(write=True):
            self.reader.engine.use_index(name)
            self.reader.engine.settle(Tally())

    def lock(self, tally: Tally | None = None) -> AbstractContextManager[None]:
        return taking_turns(self.reader.directory, tally or Tally())

    @contextmanager
    def _writing(self, tally: Tally | None = None) -> Iterator[None]:
        with self.lock(tally):
            yield
            with self._catalogue.transaction(write=True):
                for recording in self._catalogue.delete_orphans():
                    self.reader.engine.forget(recording)
                self.reader.engine.settle(tally or Tally())

    def _analyses(self, sources: Sequence[Source], jobs: Jobs) -> Iterator[Analysed | int | Exception]:
        for start in range(0, len(sources), _FILES_PER_ROUND):
            some = sources[start : start + _FILES_PER_ROUND]
            with self.reader.shared(jobs) as reader:
                yield from parallel_map(Reader.analyse, some, reader, jobs=jobs, cost_s=reading_cost_s(some))

    def _store(self, source: Source, result: Analysed | int, drive: Drive) -> bool:
        """Return whether the audio is damaged."""
        if isinstance(result, int):
            recording = result
        elif (known := self._catalogue.find(result.recording.hashes)) is not None:
            recording = known
        else:
            recording = self._catalogue.insert(result.recording)
            self.reader.engine.store(recording, result.analysis)
        if isinstance(source, File):
            # The same bytes under a name that has gone: the file was moved.
            held = self._catalogue.drives(recording)
            self._catalogue.unlink(name for name in held if held[name].has_lost(name))
        self._catalogue.link(source.name, recording, source.stamp, drive)
        return self._catalogue.is_damaged(recording)


@contextmanager
def taking_turns(directory: Path, tally: Tally) -> Iterator[None]:
    """Writers wait for each other. Readers never wait."""
    if not connection.may_write(directory):
        raise LibraryError(connection.read_only_refusal(directory))
    lock = filelock.FileLock(directory / "writer.lock")
    try:
        held = lock.acquire(timeout=1)
    except filelock.Timeout:
        tally.warn(f"waiting for another process to finish writing to {directory}")
        held = lock.acquire()
    with held:
        yield
