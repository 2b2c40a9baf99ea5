"""The Python API: a library of recordings, and `compare`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from threadpoolctl import threadpool_limits

from acd_core.audio import Audio, Raw, Readable
from acd_core.decoding.sources import AudioLike, Clip, File, PathLike, absolute, gather, reading_cost_s
from acd_core.duplicates.groups import DuplicateFinder
from acd_core.duplicates.keeper_policy import KeeperPolicy, Key, MissingLabels
from acd_core.engine import ClipDescriptor
from acd_core.errors import DecodeError, UsageError, cause_of
from acd_core.plugins import CLIP_ENGINE, DEFAULT_ENGINE
from acd_core.records import DEFAULT_THRESHOLD, Comparison, Duplicate, Effort, Match
from acd_core.storage import catalogue
from acd_core.storage.catalogue import Entry
from acd_core.storage.reader import Reader
from acd_core.storage.upgrade import upgrade
from acd_core.storage.verdicts import Verdict, mark
from acd_core.storage.writer import Writer
from acd_core.tally import Tally
from acd_core.watch import Watch
from acd_core.workers.parallel import Jobs, parallel_map

Inputs = AudioLike | Iterable[AudioLike]

# Matching a second of audio costs about this many times as much as indexing it.
_MATCH_COST = 5


class Library:
    """Recordings to search among, kept in `directory` (by default, the user's data folder).

    A new library is filled by `engine` with the `model` file, and keeps both until `upgrade`. `effort` applies
    to every search, `jobs` limits the number of processes or names a Cluster, and `plugins` are used beside the
    installed ones. Use a Library from one thread at a time.
    """

    def __init__(
        self,
        directory: PathLike | None = None,
        *,
        create: bool = True,
        engine: str | None = None,
        model: PathLike | None = None,
        effort: Effort | str = Effort.NORMAL,
        jobs: Jobs = None,
        plugins: Sequence[object] = (),
    ) -> None:
        self.jobs = jobs
        model_bytes = _read_model(model)
        if effort not in set(Effort):
            raise UsageError(f"the effort is one of {', '.join(Effort)}; not {effort!r}")
        self.directory = catalogue.locate(directory, create=create)
        self._reader = Reader(self.directory, plugins, Effort(effort))
        self._catalogue, self._writer = self._reader.catalogue, Writer(self._reader)
        try:
            if self._catalogue.is_blank:
                if not create:
                    raise catalogue.absence(self.directory)
                self._writer.create(engine or self._engine_for(model_bytes), model_bytes)
            self._check_choices(engine, model_bytes)
        except Exception:
            self.close()
            raise

    @classmethod
    @contextmanager
    def temporary(
        cls,
        *,
        engine: str | None = None,
        model: PathLike | None = None,
        effort: Effort | str = Effort.NORMAL,
        jobs: Jobs = None,
    ) -> Iterator[Self]:
        """Open a library that is deleted at the end of the `with` block."""
        with (
            tempfile.TemporaryDirectory(prefix="acd-") as directory,
            cls(directory, engine=engine, model=model, effort=effort, jobs=jobs) as library,
        ):
            yield library

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()

    def add(self, audio: Inputs, *, sample_rate_hz: int | None = None, tally: Tally | None = None) -> Tally:
        """Add files, folders or clips. Unchanged files are skipped, and moved ones are not analysed again.

        What cannot be read is logged and listed in the returned tally, and the rest carries on.
        """
        tally = tally or Tally()
        self._writer.add(gather(audio, self._reader.plugins, tally, sample_rate_hz), self.jobs, tally)
        return tally

    def use_index(self, name: str) -> None:
        """Search with another nearest-neighbour index from now on. Building it needs no decoding."""
        self._writer.use_index(name)

    def match(
        self, query: Inputs, *, sample_rate_hz: int | None = None, threshold: float = DEFAULT_THRESHOLD
    ) -> list[Match]:
        """Find the library's audio inside `query`, best pair first. Raise DecodeError if it cannot be read."""
        return list(self.match_many(query, sample_rate_hz=sample_rate_hz, threshold=threshold, tally=_Strict()))

    def match_many(
        self,
        queries: Inputs,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        tally: Tally | None = None,
    ) -> Iterator[Match]:
        """Yield matches as they are found. What cannot be read goes to `tally`, and the rest carries on."""
        _check_threshold(threshold)
        tally = tally or Tally()
        sources = gather(queries, self._reader.plugins, tally, sample_rate_hz)
        work, cost_s = partial(Reader.match, threshold=threshold), _MATCH_COST * reading_cost_s(sources)
        with self._reader.shared(self.jobs) as reader:
            results = zip(sources, parallel_map(work, sources, reader, jobs=self.jobs, cost_s=cost_s), strict=True)
            for source, result in tally.track(results, "Matching", len(sources)):
                if isinstance(result, Exception):
                    tally.fail(source.name, result)
                else:
                    matches, is_damaged = result
                    tally.read(source.name, damaged=is_damaged)
                    yield from matches

    def watch(
        self, stream: Readable | PathLike | Clip, *, raw: Raw | None = None, threshold: float = DEFAULT_THRESHOLD
    ) -> Watch:
        """Follow a binary stream as it arrives, or a file or clip. Iterating the result yields events.

        If the audio cannot be read, open occurrences are ended, and then DecodeError is raised.
        """
        _check_threshold(threshold)
        if isinstance(stream, Readable):
            from acd_core.decoding.stream import decode_stream

            return Watch(self._reader, "-", Audio(decode_stream(stream, raw)), threshold)
        if raw:
            raise UsageError("raw audio must come as a binary stream")
        source = stream if isinstance(stream, Clip) else File.at(absolute(stream))
        return Watch(self._reader, source.name, source.audio(self._reader.plugins), threshold)

    def duplicates(
        self,
        audio: Inputs | None = None,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        prefer: Key = KeeperPolicy.prefer,
        seniority: Key = KeeperPolicy.seniority,
        missing_labels: MissingLabels | None = None,
        tally: Tally | None = None,
    ) -> list[Duplicate]:
        """Add `audio` and group the copies within it; by default, within the whole library.

        Files are looked at again first, so that none is called a copy of one that has changed or gone. Among
        complete, unedited copies the greatest `prefer(entry)` is the best, and the least `seniority(entry)` wins a tie.
        A host that keeps tags itself passes `missing_labels(copy, keeper)`, which names those that only the copy has.
        """
        _check_threshold(threshold)
        tally = tally or Tally()
        names = set()
        if audio is None:
            held = self.entries()
            names = {entry.path for entry in held if entry.modified_ns is None}
            audio = [entry.path for entry in held if entry.path not in names]
        sources = gather(audio, self._reader.plugins, tally, sample_rate_hz)
        self._writer.add(sources, self.jobs, tally)
        names |= {source.name for source in sources} - tally.failures.keys()
        policy = KeeperPolicy(prefer, seniority, missing_labels)
        clips = {source.name: source for source in sources if isinstance(source, Clip)}

        def search() -> list[Duplicate]:
            entries = [entry for entry in self.entries() if entry.path in names]
            finder = DuplicateFinder(self._reader, policy, clips, threshold=threshold, jobs=self.jobs, tally=tally)
            return finder.duplicates(entries)

        return self._catalogue.with_fixed_numbers(search)

    def compare(
        self,
        pairs: Iterable[tuple[Entry, Entry]],
        *,
        threshold: float = DEFAULT_THRESHOLD,
        missing_labels: MissingLabels | None = None,
        tally: Tally | None = None,
    ) -> list[Duplicate]:
        """Judge each (query, reference) pair of entries as `duplicates` would, unless it is marked distinct."""
        _check_threshold(threshold)
        tally, held, policy = tally or Tally(), list(pairs), KeeperPolicy(missing_labels=missing_labels)

        def search() -> list[Duplicate]:
            now = self._as_now({entry for pair in held for entry in pair}, tally)
            current = [(now[one], now[other]) for one, other in held if one in now and other in now]
            finder = DuplicateFinder(self._reader, policy, {}, threshold=threshold, jobs=self.jobs, tally=tally)
            return finder.compare(current)

        return self._catalogue.with_fixed_numbers(search)

    def entries(self, under: Iterable[PathLike] | None = None) -> list[Entry]:
        """List the library's files, or those that the paths in `under` name or hold."""
        with self._catalogue.transaction():
            entries = self._catalogue.entries()
        if under is None:
            return entries
        places = {name for path in _listed(under) for name in (os.fspath(path), str(absolute(path)))}
        held = {entry.path for entry in entries}
        folders = tuple(os.path.join(place, "") for place in places - held if os.path.isabs(place))
        return [entry for entry in entries if entry.path in places or entry.path.startswith(folders)]

    def missing(self, under: Iterable[PathLike] | None = None) -> list[Entry]:
        """List the files that are no longer where they were. Those on a drive that is not mounted do not count."""
        return [entry for entry in self.entries(under) if entry.drive.has_lost(entry.path)]

    def remove(self, paths: PathLike | Iterable[PathLike]) -> list[str]:
        """Forget files, folders or named clips, whether or not they still exist, and return their names."""
        names = [entry.path for entry in self.entries(_listed(paths))]
        self._writer.remove(names)
        return names

    def mark_distinct(self, one: PathLike, other: PathLike, *, distinct: bool = True) -> None:
        """Remember that two files are not duplicates, or take that back. It holds through moves and tag edits."""
        if absolute(one) == absolute(other):
            raise UsageError("a verdict needs two different files")
        (first, first_links), (second, second_links) = map(self._reader.identify, (one, other))
        self.add_verdicts([Verdict.of((first, second), first_links | second_links)], distinct=distinct)

    def are_distinct(self, one: Entry, other: Entry) -> bool:
        """Say whether two files are marked distinct. It is cheap enough to ask of many pairs."""
        with self._catalogue.transaction():
            return self._catalogue.verdicts().are_distinct(one.samples_hash, other.samples_hash)

    def add_verdicts(self, verdicts: Iterable[frozenset[bytes]], *, distinct: bool = True) -> None:
        """Take over what `verdicts` gives for another library."""
        given = list(verdicts)
        with self._writer.lock(), self._catalogue.transaction(write=True):
            mark(self._catalogue.database, given, distinct=distinct)

    def verdicts(self) -> set[frozenset[bytes]]:
        """Return the pairs that are marked distinct, each as its entries' `samples_hash`."""
        with self._catalogue.transaction():
            return self._catalogue.verdicts().pairs()

    def model(self) -> bytes | None:
        """Return the model file that the library carries."""
        with self._catalogue.transaction():
            return self._reader.engine.model()

    def info(self) -> dict[str, str | int | float]:
        entries = self.entries()
        with self._catalogue.transaction():
            engine, folder = self._catalogue.settings()
            size_bytes = 0
            for path in (self.directory / catalogue.FILE_NAME, *(self.directory / folder).rglob("*")):
                # A writer may be replacing it.
                with suppress(FileNotFoundError):
                    size_bytes += path.stat().st_size
            return {
                "directory": str(self.directory),
                "format_version": self._catalogue.format_version,
                "files": len(entries),
                "duration_s": round(sum(entry.duration_s for entry in entries), 3),
                "size_bytes": size_bytes,
                "engine": engine,
                **self._reader.engine.facts(),
            }

    def upgrade(self, model: PathLike | None = None, *, tally: Tally | None = None) -> bool:
        """Analyse every file again with `model`, by default the shipped one. Return False if it is in use already.

        The library answers as before until the very end, and an interrupted upgrade resumes.
        """
        return upgrade(self._writer, _read_model(model), self.jobs, tally or Tally())

    def _as_now(self, entries: Iterable[Entry], tally: Tally) -> dict[Entry, Entry]:
        """Find the recording that each entry has now. The caller may have held it since before an upgrade."""
        found = {}
        with self._catalogue.transaction():
            for held in entries:
                named = self._catalogue.entry(held.path)
                is_untouched = named and held.modified_ns is not None and named.stamp == held.stamp
                if named and (is_untouched or named.samples_hash == held.samples_hash):
                    found[held] = named
                elif same := self._catalogue.with_samples(held.samples_hash):
                    found[held] = replace(held, recording=same[0])
                else:
                    tally.fail(held.path, "the library no longer holds the audio that was listed under this name")
        return found

    def _engine_for(self, model: bytes | None) -> str:
        descriptor = model and self._reader.plugins.hook.acd_descriptor(model=model)
        return CLIP_ENGINE if isinstance(descriptor, ClipDescriptor) else DEFAULT_ENGINE

    def _check_choices(self, engine: str | None, model: bytes | None) -> None:
        with self._catalogue.transaction():
            if engine not in (None, own := self._catalogue.settings()[0]):
                raise UsageError(f"the library in {self.directory} uses the {own!r} engine, not {engine!r}")
            if model is not None and not self._reader.engine.is_current(model):
                raise UsageError(
                    f"the library in {self.directory} uses another model: `acd upgrade --model` changes it"
                )


def compare(
    a: AudioLike,
    b: AudioLike,
    *,
    sample_rate_hz: int | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    engine: str | None = None,
    model: PathLike | None = None,
    effort: Effort | str = Effort.NORMAL,
) -> list[Comparison]:
    """Say where `a` (the query) copies `b`, and how they differ. Raise DecodeError if either cannot be read."""
    for side in (a, b):
        if isinstance(side, list | tuple):
            raise UsageError("compare takes two recordings, not lists")
        if isinstance(side, str | os.PathLike) and os.path.isdir(side):
            raise UsageError(f"{os.fspath(side)} is a folder, and compare takes two files")
    _check_threshold(threshold)
    with Library.temporary(engine=engine, model=model, effort=effort) as library:
        reader = library._reader
        (reference,), (query,) = (gather(side, reader.plugins, _Strict(), sample_rate_hz) for side in (b, a))
        library._writer.add([reference], library.jobs, _Strict())
        with threadpool_limits(1, "blas"):
            found = reader.compare(query, reference, threshold)
    if isinstance(found, Exception):
        _Strict().fail(query.name, found)
    records, is_damaged = found
    Tally().read(query.name, damaged=is_damaged)
    return records


class _Strict(Tally):
    def fail(self, name: str, cause: str | Exception) -> NoReturn:
        raise DecodeError(f"cannot read {name}: {cause_of(cause)}")


def _listed(paths: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _read_model(path: PathLike | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


def _check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UsageError(f"the threshold is a probability, from 0 to 1, not {threshold}")
