"""The work on one file that only reads the library, and so can run in any process."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from acd_core.audio import Audio, listen
from acd_core.comparing.judge import judge, whole
from acd_core.comparing.kinds import Line, lines_to_compare, refined, whole_line
from acd_core.comparing.observations import Observations
from acd_core.comparing.profile import Profile, Profiler
from acd_core.decoding.sources import File, PathLike, Source, absolute
from acd_core.engine import Alignment, Engine, Matcher, Storage
from acd_core.errors import DecodeError, UsageError
from acd_core.plugins import load_plugins
from acd_core.records import Comparison, Effort, Match
from acd_core.storage.catalogue import Catalogue, Entry, Hashes, Recording, freezing
from acd_core.storage.code_version import code_version
from acd_core.storage.verdicts import Link, links_of
from acd_core.workers.parallel import Cluster, Jobs

# Each related recording's records, without names.
Relations = dict[int, list[Match]]


@dataclass(frozen=True)
class Analysed:
    recording: Recording
    analysis: Any


class Reader:
    """A library's catalogue and engine. It pickles as its place on disk, and opens again on first use."""

    def __init__(
        self,
        directory: Path,
        extra_plugins: Sequence[object],
        effort: Effort,
        frozen: bool = False,
        numbering: str | None = None,
    ) -> None:
        self.directory, self.extra_plugins, self.effort = directory, extra_plugins, effort
        self._frozen, self._numbering = frozen, numbering
        self.plugins = load_plugins(extra_plugins)
        self._engines: dict[object, Engine] = {}

    def __reduce__(self) -> tuple[type[Reader], tuple[Path, Sequence[object], Effort, bool, str | None]]:
        # A worker is sent recordings' numbers, so it too must notice when an upgrade changes them.
        numbering = self.catalogue.numbering if "catalogue" in vars(self) else self._numbering
        return Reader, (self.directory, self.extra_plugins, self.effort, self._frozen, numbering)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.directory, frozen=self._frozen, numbering=self._numbering)

    @cached_property
    def code_version(self) -> str:
        """Changes with any code or data file that could change a result. Every cached result is stored with it."""
        return code_version(self.plugins)

    def close(self) -> None:
        self.catalogue.database.close()

    @contextmanager
    def shared(self, jobs: Jobs) -> Iterator[Reader]:
        """Give a reader for workers. SQLite's locks do not reach other machines, so a cluster gets a frozen view."""
        # Freezing writes. If this process may not, each worker looks out for changes as any other reader does.
        if isinstance(jobs, Cluster) and not self.catalogue.database.write_refusal:
            with freezing(self.directory):
                yield Reader(self.directory, self.extra_plugins, self.effort, True, self.catalogue.numbering)
        else:
            yield self

    @property
    def engine(self) -> Engine:
        """The engine, opened afresh after an upgrade or a new connection. Use it inside a transaction."""
        name, folder = self.catalogue.settings()
        if (key := (self.catalogue.database, folder)) not in self._engines:
            storage = Storage(self.catalogue.database, self.directory / folder)
            engine = self.plugins.hook.acd_engine(name=name, storage=storage, plugins=self.plugins)
            if engine is None:
                raise UsageError(f"no installed plugin has an engine called {name!r}")
            self._engines = {key: engine}
        return self._engines[key]

    def analyse(self, source: Source) -> Analysed | int | Exception:
        """Return the number of the recording if its bytes or its coded audio are known, or why it cannot be read."""
        try:
            content_hash = source.content_hash()
            with self.catalogue.transaction():
                if (known := self.catalogue.find(Hashes(content_hash))) is not None:
                    return known
                engine, audio = self.engine, source.audio(self.plugins)
                if audio.coded and self.catalogue.has_header(audio.coded.header_hash):
                    hashes = Hashes(content_hash, audio.coded.header_hash, audio.coded.hash())
                    if (known := self.catalogue.find(hashes)) is not None:
                        return known
                    audio = source.audio(self.plugins)
            profiler = Profiler()
            analysis = engine.analyse(profiler.tap(listen(audio.blocks)))
        except (DecodeError, OSError) as error:
            return error
        profile, coded = profiler.profile(), audio.coded
        bitrate_kbps = (coded or source.stamp).size_bytes * 8 / 1000 / profile.duration_s
        hashes = Hashes(content_hash, coded.header_hash, coded.hash()) if coded else Hashes(content_hash)
        return Analysed(
            Recording(hashes, audio.codec, audio.lossless, audio.damaged(), bitrate_kbps, profile), analysis
        )

    def identify(self, name: PathLike) -> tuple[bytes, set[Link]]:
        """Return the hash of a file's samples and its links. For a clip or an absent file, they are the library's."""
        path = absolute(name)
        with self.catalogue.transaction():
            known = self.catalogue.entry(os.fspath(name)) or self.catalogue.entry(str(path))
            if known and not (os.path.exists(known.path) and known.has_changed()):
                return known.samples_hash, self.catalogue.links(known)
        if not path.is_file():
            raise UsageError(f"{os.fspath(name)} is neither a file nor in the library")
        file, profiler = File.at(path), Profiler()
        try:
            deque(profiler.tap(listen((audio := file.audio(self.plugins)).blocks)), maxlen=0)
        except DecodeError as error:
            raise DecodeError(f"cannot read {path}: {error}") from error
        coded_hash = audio.coded.hash() if audio.coded else None
        return profiler.samples_hash, links_of(profiler.samples_hash, coded_hash, file.content_hash())

    def match(self, source: Source, threshold: float) -> tuple[list[Match], bool] | Exception:
        """Return the records for every file that holds some of `source`, best pair first, and whether it is damaged."""
        with self.catalogue.transaction():
            if isinstance(found := self._relate(source, threshold), Exception):
                return found
            relations, _, is_damaged = found
            for recording, matches in relations.items():
                relations[recording] = self._checked(source, recording, matches)
            ranked = sorted(relations.items(), key=lambda pair: _rank(pair[1]), reverse=True)
            return [
                replace(match, query=source.name, reference=name)
                for recording, matches in ranked
                for name in self.catalogue.names(recording)
                for match in matches
            ], is_damaged

    def compare(self, query: Source, reference: Source, threshold: float) -> tuple[list[Comparison], bool] | Exception:
        """The same with the differences, for a library that holds only `reference`."""
        with self.catalogue.transaction():
            if isinstance(found := self._relate(query, threshold), Exception):
                return found
            relations, duration_s, is_damaged = found
            matches = [
                replace(m, query=query.name, reference=reference.name) for each in relations.values() for m in each
            ]
            records = self._refined(query, reference, matches, (duration_s, self.catalogue.entries()[0].duration_s))
        return records if isinstance(records, Exception) else (records, is_damaged)

    def compare_closely(self, query: Source, reference: Source, line: Line) -> Observations | Exception:
        from acd_core.comparing.close import compare_closely

        try:
            found = compare_closely(query.audio(self.plugins), reference.audio(self.plugins), line)
        except (DecodeError, OSError) as error:
            return error
        if any(isinstance(source, File) and source.has_changed() for source in (query, reference)):
            return DecodeError(f"it or {reference.name} changed while the two were compared")
        return found

    def _relate(self, source: Source, threshold: float) -> tuple[Relations, float, bool] | Exception:
        """Also return the query's duration, if it matched anything, and whether it is damaged."""
        try:
            # The engine loads while the decoders start.
            matcher = self.engine.matcher(None, self.effort)
            aligned = self._align(audio := source.audio(self.plugins), matcher, None, threshold)
        except (DecodeError, OSError) as error:
            return error
        return (
            (self.judge(*aligned, threshold), aligned[0].duration_s, audio.damaged())
            if aligned
            else ({}, 0, audio.damaged())
        )

    def _refined(
        self, query: Source, reference: Source, matches: Sequence[Match], durations_s: tuple[float, float]
    ) -> list[Comparison] | Exception:
        observed = {}
        for line in lines_to_compare(matches):
            if isinstance(found := self.compare_closely(query, reference, line), Exception):
                return found
            observed[line] = found
        return refined(matches, observed.get, self.engine.boundary(), durations_s)

    def _checked(self, source: Source, recording: int, matches: list[Match]) -> list[Match]:
        """What is stored cannot show a changed word, so a whole file is heard again if it is still at hand."""
        if not (matches[0].whole_file and whole_line(matches)):
            return matches
        entries = filter(None, map(self.catalogue.entry, self.catalogue.names(recording)))
        for file in filter(None, map(Entry.unchanged_file, entries)):
            # Two whole files have no parts of their own, so their durations are not needed.
            if not isinstance(records := self._refined(source, file, matches, (0, 0)), Exception):
                return [record.as_match() for record in records]
        return matches

    def align(
        self, source: Source, among: Collection[int] | None, threshold: float
    ) -> tuple[Profile, list[Alignment]] | None:
        """Return the query's profile and alignments, or None if nothing reaches `threshold`."""
        return self._align(source.audio(self.plugins), self.engine.matcher(among, self.effort), among, threshold)

    def _align(
        self, audio: Audio, matcher: Matcher, among: Collection[int] | None, threshold: float
    ) -> tuple[Profile, list[Alignment]] | None:
        sounds = (profiler := Profiler()).tap(listen(audio.blocks))
        alignments = [found for sound in sounds for found in matcher.feed(sound)] + matcher.flush()
        # The same samples are a copy even where an engine has nothing to go by, as in a click or a hum.
        twins = [each for each in self.catalogue.with_samples(profiler.samples_hash) if among is None or each in among]
        if not twins and all(each.score < threshold for each in alignments):
            return None
        profile = profiler.profile()
        return profile, alignments + [whole(profile, twin) for twin in twins]

    def judge(self, query: Profile, alignments: Iterable[Alignment], threshold: float) -> Relations:
        by_recording = defaultdict(list)
        for alignment in alignments:
            if alignment.score >= threshold:
                by_recording[alignment.recording].append(alignment)
        boundary = self.engine.boundary()
        return {
            recording: matches
            for recording, found in by_recording.items()
            if (reference := self.catalogue.profile(recording))
            and (matches := judge(query, reference, found, boundary))
        }


def _rank(matches: list[Match]) -> tuple[float, bool, float]:
    best = max(matches, key=lambda match: match.score)
    # Scores this close to certainty say nothing about which copy is nearer.
    return round(best.score, 3), not best.kind.is_edited, best.query_coverage + best.score
