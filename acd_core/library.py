"""The Python API: a library of recordings to search among, and `compare` for two recordings."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from acd_core.audio import Audio, Raw, Readable
from acd_core.clocks import FixedClock, LiveClock
from acd_core.comparing.replay import replayable
from acd_core.decoding.sources import (
    AudioLike,
    Clip,
    File,
    PathLike,
    Source,
    Track,
    absolute,
    gather,
    gather_pair,
    reading_cost_s,
    track_name,
)
from acd_core.duplicates.keeper_policy import KeeperPolicy, Key, MissingLabels, folder_seniority
from acd_core.duplicates.protection import Protection
from acd_core.engine import ClipDescriptor
from acd_core.errors import UsageError
from acd_core.plugins import CLIP_ENGINE, DEFAULT_ENGINE, installed_plugins
from acd_core.records import DEFAULT_THRESHOLD, Comparison, Duplicate, Effort, Play, Summary
from acd_core.storage import catalogue
from acd_core.storage.connection import FILE_NAME
from acd_core.storage.entry import Entry, entries_under
from acd_core.storage.reader import Reader
from acd_core.storage.upgrade import upgrade
from acd_core.storage.verdicts import Verdict, mark
from acd_core.storage.writer import Writer
from acd_core.support.processes import one_blas_thread
from acd_core.tally import RaisingTally, Tally
from acd_core.watch import Watch
from acd_core.workers.parallel import Jobs, parallel_map

if TYPE_CHECKING:
    from acd_core.duplicates.groups import DuplicateFinder

Inputs = AudioLike | Iterable[AudioLike]

# A rough guess at how many times longer matching takes than indexing. It only affects the use of workers.
_MATCH_COST_RATIO = 5


class Library:
    """Recordings to search among, kept in `directory` (by default, the user's data folder).

    A new library analyses its audio with `engine` and the `model` file. It keeps the engine for good, and the model
    until `upgrade`. Without `create`, the library must exist already. `effort` applies to every search, `jobs` limits
    the number of processes or names a Cluster, and `plugins` are used beside the installed ones. `track` chooses
    the audio track of each file that is added or searched for. Use a Library from one thread at a time.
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
        track: Track = None,
    ) -> None:
        self.jobs = jobs
        self._track = track_name(track)
        model_bytes = _read_model(model)
        if effort not in set(Effort):
            raise UsageError(f"the effort is one of {', '.join(Effort)}; not {effort!r}")
        self.directory = catalogue.locate(directory, create=create)
        self._reader = Reader(self.directory, plugins, Effort(effort))
        self._catalogue = self._reader.catalogue
        self._writer = Writer(self._reader)
        try:
            if self._catalogue.is_blank:
                if not create:
                    raise catalogue.no_library_error(self.directory)
                self._writer.create(engine or self._engine_for(model_bytes), model_bytes)
            self._check_engine_and_model(engine, model_bytes)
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
        track: Track = None,
    ) -> Iterator[Self]:
        """Open a library that is deleted at the end of the `with` block."""
        with (
            tempfile.TemporaryDirectory(prefix="acd-") as directory,
            cls(directory, engine=engine, model=model, effort=effort, jobs=jobs, track=track) as library,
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

        A file that cannot be read is logged and listed in the returned tally, and the other files are still added.
        """
        tally = tally or Tally()
        self._writer.add(self._gather(audio, tally, sample_rate_hz), self.jobs, tally)
        return tally

    def use_index(self, name: str) -> None:
        """Search with another nearest-neighbour index from now on. Building it needs no decoding."""
        self._writer.use_index(name)

    def match(
        self,
        query: Inputs,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        start_time: datetime | None = None,
    ) -> list[Play]:
        """Find the library's audio inside `query`, best pair first. Raise DecodeError if it cannot be read."""
        tally = RaisingTally()
        return list(
            self.match_many(
                query, sample_rate_hz=sample_rate_hz, threshold=threshold, start_time=start_time, tally=tally
            )
        )

    def match_many(
        self,
        queries: Inputs,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        start_time: datetime | None = None,
        tally: Tally | None = None,
    ) -> Iterator[Play]:
        """Yield matches as they are found. A query that cannot be read is reported to `tally` and passed over.

        With the `start_time` of the queries, the matches also have their times by the clock.
        """
        _check_threshold(threshold)
        tally = tally or Tally()
        sources = self._gather(queries, tally, sample_rate_hz)
        work = partial(Reader.match, threshold=threshold)
        with self._reader.for_workers(self.jobs) as reader:
            for play in chain.from_iterable(self._for_each_query(work, sources, reader, tally)):
                yield play.timed(FixedClock(start_time).at) if start_time else play

    def summarise(
        self,
        queries: Inputs,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        min_passage_s: float = 0.0,
        tally: Tally | None = None,
    ) -> Iterator[Summary]:
        """Yield a verdict for each query that can be read. Passages of under `min_passage_s` do not count.

        Nor do the queries' own files, if the library has them, since no file can stand in for itself.
        """
        from acd_core.summaries import Summariser

        _check_threshold(threshold)
        tally = tally or Tally()
        sources = self._gather(queries, tally, sample_rate_hz)
        with self._reader.for_workers(self.jobs) as reader:
            summariser = Summariser(reader, frozenset(source.name for source in sources), threshold, min_passage_s)
            yield from self._for_each_query(Summariser.summarise, sources, summariser, tally)

    def watch(
        self,
        stream: Readable | PathLike | Clip,
        *,
        raw: Raw | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        start_time: datetime | None = None,
    ) -> Watch:
        """Follow a binary stream as it arrives, or a file or clip. Iterating the result yields events.

        Their times by the clock count from `start_time`. Without that, a binary stream is taken to be live.
        If the audio breaks off, the open occurrences get their end events, and then DecodeError is raised.
        """
        _check_threshold(threshold)
        clock = FixedClock(start_time) if start_time else None
        if isinstance(stream, Readable):
            from acd_core.decoding.stream import decode_stream

            audio = Audio(decode_stream(stream, raw, self._track))
            return Watch(self._reader, "-", audio, threshold, clock or LiveClock(), is_live=True)
        if raw:
            raise UsageError("raw audio must come as a binary stream")
        source = stream if isinstance(stream, Clip) else File.at(absolute(stream), track=self._track)
        return Watch(self._reader, source.name, source.audio(self._reader.plugins), threshold, clock)

    def duplicates(
        self,
        audio: Inputs | None = None,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        prefer: Key = KeeperPolicy.prefer,
        seniority: Key | None = None,
        missing_labels: MissingLabels | None = None,
        protect: Iterable[PathLike] = (),
        tally: Tally | None = None,
    ) -> list[Duplicate]:
        """Add `audio` and group the copies within it. By default, group the copies within the whole library.

        The files are first checked for changes, so that none is called a copy of one that has changed or gone. Among
        complete, unedited copies, the one with the greatest `prefer(entry)` is kept, and the least `seniority(entry)`
        wins a tie. A host that stores tags itself passes `missing_labels(copy, keeper)`, which names the tags that
        only the copy has. No file in the folders that `protect` names is removable.
        """
        _check_threshold(threshold)
        tally = tally or Tally()
        protection = Protection(_as_iterable(protect))
        stored = []
        if audio is None:
            # Clips that were added from memory take part as they are stored, since they cannot be read again.
            stored = self.entries()
            audio = [entry.path for entry in stored if not entry.is_clip]
        tracks = {entry.path: entry.track for entry in stored if entry.track}
        sources = [
            replace(source, track=tracks[source.name]) if isinstance(source, File) and source.name in tracks else source
            for source in self._gather(audio, tally, sample_rate_hz)
        ]
        self._writer.add(sources, self.jobs, tally)
        names = {entry.path for entry in stored if entry.is_clip}
        names |= {source.name for source in sources} - tally.failures.keys()
        clips = {source.name: source for source in sources if isinstance(source, Clip)}

        def search() -> list[Duplicate]:
            entries = [entry for entry in self.entries() if entry.path in names]
            policy = KeeperPolicy(prefer, seniority or folder_seniority(entries), missing_labels, protection)
            return self._finder(policy, clips, threshold, tally).duplicates(entries)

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
        tally = tally or Tally()
        given = list(pairs)
        policy = KeeperPolicy(missing_labels=missing_labels)

        def search() -> list[Duplicate]:
            fresh = self._refreshed({entry for pair in given for entry in pair}, tally)
            current = [(fresh[one], fresh[other]) for one, other in given if one in fresh and other in fresh]
            return self._finder(policy, {}, threshold, tally).compare(current)

        return self._catalogue.with_fixed_numbers(search)

    def entries(self, under: Iterable[PathLike] | None = None) -> list[Entry]:
        """List the library's files, or only those that `under` names directly or by their folder."""
        with self._catalogue.transaction():
            entries = self._catalogue.entries()
        return entries if under is None else entries_under(entries, _as_iterable(under))

    def missing(self, under: Iterable[PathLike] | None = None) -> list[Entry]:
        """List the files that are no longer where they were. Those on a drive that is not mounted do not count."""
        return [entry for entry in self.entries(under) if entry.drive.is_deleted(entry.path)]

    def remove(self, paths: PathLike | Iterable[PathLike]) -> list[str]:
        """Forget files, folders or named clips, whether or not they still exist, and return their names."""
        names = [entry.path for entry in self.entries(_as_iterable(paths))]
        self._writer.remove(names)
        return names

    def mark_distinct(self, one: PathLike, other: PathLike, *, distinct: bool = True) -> None:
        """Remember that two files are not duplicates, or take that back. The mark survives moves and tag edits."""
        if absolute(one) == absolute(other):
            raise UsageError("a verdict needs two different files")
        one_hash, one_links = self._reader.identify(one, self._track)
        other_hash, other_links = self._reader.identify(other, self._track)
        self.add_verdicts([Verdict.of((one_hash, other_hash), one_links | other_links)], distinct=distinct)

    def are_distinct(self, one: Entry, other: Entry) -> bool:
        """Say whether two files are marked distinct. This is quick enough to call for many pairs."""
        with self._catalogue.transaction():
            return self._catalogue.verdicts().are_distinct(one.samples_hash, other.samples_hash)

    def add_verdicts(self, verdicts: Iterable[frozenset[bytes]], *, distinct: bool = True) -> None:
        """Mark as distinct the pairs that another library's `verdicts()` returned, or take those marks back."""
        given = list(verdicts)
        with self._writer.lock(), self._catalogue.transaction(write=True):
            mark(self._catalogue.database, given, distinct=distinct)

    def verdicts(self) -> set[frozenset[bytes]]:
        """Return the pairs that are marked distinct, each as the set of its two entries' `samples_hash`."""
        with self._catalogue.transaction():
            return self._catalogue.verdicts().pairs()

    def model(self) -> bytes | None:
        """Return the bytes of the library's model file, or None if its engine uses none."""
        with self._catalogue.transaction():
            return self._reader.engine.model()

    def info(self) -> dict[str, str | int | float]:
        """Return the facts about the library and its engine that `acd info` shows."""
        entries = self.entries()
        with self._catalogue.transaction():
            engine, folder = self._catalogue.settings()
            size_bytes = 0
            for path in (self.directory / FILE_NAME, *(self.directory / folder).rglob("*")):
                # A writer may have deleted the file since it was listed.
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

    def _gather(self, audio: Inputs, tally: Tally, sample_rate_hz: int | None) -> list[Source]:
        return gather(audio, self._reader.plugins, tally, sample_rate_hz, self._track)

    def _for_each_query[Context, Result](
        self,
        work: Callable[[Context, Source], tuple[Result, bool] | Exception],
        sources: Sequence[Source],
        context: Context,
        tally: Tally,
    ) -> Iterator[Result]:
        """Yield what `work` makes of each query, and count the query. `work` also says whether it is damaged."""
        cost_s = _MATCH_COST_RATIO * reading_cost_s(sources)
        outcomes = zip(sources, parallel_map(work, sources, context, jobs=self.jobs, cost_s=cost_s), strict=True)
        for source, outcome in tally.track(outcomes, "Matching", len(sources)):
            if isinstance(outcome, Exception):
                tally.fail(source.name, outcome)
            else:
                result, is_damaged = outcome
                tally.read(source.name, damaged=is_damaged)
                yield result

    def _finder(self, policy: KeeperPolicy, clips: dict[str, Clip], threshold: float, tally: Tally) -> DuplicateFinder:
        # Importing this here spares `acd match` the time.
        from acd_core.duplicates.groups import DuplicateFinder

        return DuplicateFinder(self._reader, policy, clips, threshold=threshold, jobs=self.jobs, tally=tally)

    def _refreshed(self, entries: Iterable[Entry], tally: Tally) -> dict[Entry, Entry]:
        """Map entries that may predate an upgrade to current ones. Those whose audio has left go to `tally`."""
        refreshed = {}
        with self._catalogue.transaction():
            for entry in entries:
                if current := self._catalogue.refreshed(entry):
                    refreshed[entry] = current
                else:
                    tally.fail(entry.path, "the library no longer holds the audio that was listed under this name")
        return refreshed

    def _engine_for(self, model: bytes | None) -> str:
        """Choose the engine that can use a model, for a new library whose engine was not named."""
        descriptor = model and self._reader.plugins.hook.acd_descriptor(model=model)
        return CLIP_ENGINE if isinstance(descriptor, ClipDescriptor) else DEFAULT_ENGINE

    def _check_engine_and_model(self, engine: str | None, model: bytes | None) -> None:
        with self._catalogue.transaction():
            own_engine = self._catalogue.settings().engine
            if engine not in (None, own_engine):
                raise UsageError(f"the library in {self.directory} uses the {own_engine!r} engine, not {engine!r}")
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
    track: Track | tuple[Track, Track] = None,
) -> list[Comparison]:
    """Say where `a` (the query) copies `b`, and how they differ. Raise DecodeError if either cannot be read.

    `track` chooses the audio track of both files, or of each.
    """
    _check_threshold(threshold)
    tally = RaisingTally()
    query, reference = gather_pair(a, b, installed_plugins(), sample_rate_hz, track)
    with Library.temporary(engine=engine, model=model, effort=effort) as library, replayable(reference) as reference:
        library._writer.add([reference], library.jobs, tally)
        with one_blas_thread():
            found = library._reader.compare(query, reference, threshold)
    if isinstance(found, Exception):
        tally.fail(query.name, found)
    records, is_damaged = found
    tally.read(query.name, damaged=is_damaged)
    return records


def _as_iterable(paths: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _read_model(path: PathLike | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


def _check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UsageError(f"the threshold is a probability, from 0 to 1, not {threshold}")
