"""Analyses, matches and compares single files. This work only reads the library, so it can run in any process."""

from __future__ import annotations

import os
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from acd_core.audio import Audio, Sound, listen
from acd_core.comparing.judge import judge, whole
from acd_core.comparing.kinds import Line, lines_to_compare, refined, whole_line
from acd_core.comparing.observations import Observations
from acd_core.comparing.profile import Profile, Profiler
from acd_core.comparing.replay import read_ahead, replayable, stop_keeping
from acd_core.decoding.sources import File, Joined, PathLike, Source, absolute
from acd_core.engine import Alignment, Engine, LiveMatcher, Matcher, Storage, by_recording
from acd_core.errors import DecodeError, UsageError
from acd_core.odds import EVEN_ODDS_SCORE
from acd_core.plugins import load_plugins
from acd_core.records import Comparison, Effort, Match, Play, longest_match
from acd_core.storage.catalogue import Catalogue, freezing
from acd_core.storage.code_version import code_version
from acd_core.storage.examination import AudioOf, examined
from acd_core.storage.recording import Hashes, Recording
from acd_core.storage.reencodes import Reencodes, is_whole_at_same_speed
from acd_core.storage.verdicts import Link, links_of
from acd_core.workers.parallel import Cluster, Jobs

# One query's records, by the number of the recording that they match. The names of the files are not filled in yet.
type MatchesByRecording = dict[int, list[Match]]

# References are ranked by their score rounded to this many decimals, which was set by hand. Near certainty, finer
# differences say nothing about which copy is closer.
_RANKED_SCORE_DECIMALS = 3
# A copy of the whole query has nearly always been noticed this far into it. It is set by hand, and affects only speed.
_WHOLE_COPY_NOTICED_S = 20


@dataclass(frozen=True)
class Analysed:
    """A file's tags and its recording, ready to be stored. A recording that the library has is given by its number."""

    tags: dict[str, str]
    recording: Recording | int
    # What `Engine.analyse` made of a new recording.
    analysis: Any = None


class SearchResult(NamedTuple):
    """What the search finds for one query, before any close comparison."""

    matches: MatchesByRecording
    # The duration is 0 if no recording could match, because the query's profile is then never made.
    query_duration_s: float
    is_query_damaged: bool


class Reader:
    """A library's catalogue and engine. It is pickled as its place on disk, and opens the library again on first use.

    Methods that work on one file return the exception if the file cannot be read, so that the job can carry on.
    """

    def __init__(
        self,
        directory: Path,
        extra_plugins: Sequence[object],
        effort: Effort,
        frozen: bool = False,
        expected_engine_folder: str | None = None,
    ) -> None:
        """Load the plugins. `frozen` and `expected_engine_folder` are passed on to the Catalogue."""
        self.directory = directory
        self.extra_plugins = extra_plugins
        self.effort = effort
        self.plugins = load_plugins(extra_plugins)
        self._frozen = frozen
        self._expected_engine_folder = expected_engine_folder
        self._cached_engine: dict[object, Engine] = {}
        self._cached_reencodes: dict[object, Reencodes] = {}

    def __reduce__(self) -> tuple[type[Reader], tuple[Path, Sequence[object], Effort, bool, str | None]]:
        # A worker is sent recordings' numbers, so it too must notice when an upgrade changes them.
        is_open = "catalogue" in vars(self)
        engine_folder = self.catalogue.expected_engine_folder if is_open else self._expected_engine_folder
        return Reader, (self.directory, self.extra_plugins, self.effort, self._frozen, engine_folder)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.directory, frozen=self._frozen, expected_engine_folder=self._expected_engine_folder)

    @cached_property
    def code_version(self) -> str:
        """A hash of every code or data file that could change a result. Each cached result is stored with it."""
        return code_version(self.plugins)

    def close(self) -> None:
        self.catalogue.database.close()

    @contextmanager
    def for_workers(self, jobs: Jobs) -> Iterator[Reader]:
        """Yield a reader to send to workers. A cluster gets a frozen one, as SQLite's locks do not reach its hosts."""
        # Freezing needs the right to write. Without it, each worker looks out for changes as any read-only user does.
        if isinstance(jobs, Cluster) and not self.catalogue.database.write_refusal:
            with freezing(self.directory):
                engine_folder = self.catalogue.expected_engine_folder
                yield Reader(
                    self.directory, self.extra_plugins, self.effort, frozen=True, expected_engine_folder=engine_folder
                )
        else:
            yield self

    @property
    def engine(self) -> Engine:
        """The library's engine, opened afresh after an upgrade or a new connection. Use it inside a transaction."""
        name, folder = self.catalogue.settings()
        key = (self.catalogue.database, folder)
        if key not in self._cached_engine:
            storage = Storage(self.catalogue.database, self.directory / folder)
            engine = self.plugins.hook.acd_engine(name=name, storage=storage, plugins=self.plugins)
            if engine is None:
                raise UsageError(f"no installed plugin has an engine called {name!r}")
            self._cached_engine = {key: engine}
        return self._cached_engine[key]

    @property
    def _reencodes(self) -> Reencodes:
        # An upgrade gives the recordings new numbers, and the engine a new folder.
        if (folder := self.catalogue.settings().engine_folder) not in self._cached_reencodes:
            self._cached_reencodes = {folder: Reencodes(self.catalogue)}
        return self._cached_reencodes[folder]

    def analyse(self, source: Source) -> Analysed | Exception:
        """Read the tags of `source`, and analyse it unless the library has the same bytes or coded audio."""
        try:
            content_hash = source.content_hash()
            audio = source.audio(self.plugins)
            try:
                tags = audio.extras().texts()
            except DecodeError:
                # The tags may have crashed the decoder, which says nothing about the audio.
                tags, audio = {}, source.audio(self.plugins)
            with self.catalogue.transaction():
                if (known := self.catalogue.find(Hashes(content_hash))) is not None:
                    return Analysed(tags, known)
                engine = self.engine
                # Hashing the coded audio reads the whole file, which is worthwhile only if its header is familiar.
                if audio.coded and self.catalogue.has_header(audio.coded.header_hash):
                    if (known := self.catalogue.find(_hashes(content_hash, audio))) is not None:
                        return Analysed(tags, known)
                    audio = source.audio(self.plugins)
            profiler = Profiler()
            analysis = engine.analyse(profiler.tap(listen(audio.blocks)))
        except (DecodeError, OSError) as error:
            return error
        profile = profiler.profile()
        bitrate_kbps = (audio.coded or source.stamp).size_bytes * 8 / 1000 / profile.duration_s
        hashes = _hashes(content_hash, audio)
        recording = Recording(hashes, audio.codec, audio.lossless, audio.damaged(), bitrate_kbps, profile)
        return Analysed(tags, recording, analysis)

    def identify(self, name: PathLike, track: str) -> tuple[bytes, set[Link]]:
        """Return the hash of a file's samples, and its links (see `acd_core.storage.verdicts`).

        The library's record is used for a clip, and for a file that is unchanged or absent. Any other file is decoded.
        """
        path = absolute(name)
        with self.catalogue.transaction():
            known = self.catalogue.entry(os.fspath(name)) or self.catalogue.entry(str(path))
            if known and not (os.path.exists(known.path) and known.has_changed()):
                return known.samples_hash, self.catalogue.links(known)
        if not path.is_file():
            raise UsageError(f"{os.fspath(name)} is neither a file nor in the library")
        file = File.at(path, track=track)
        profiler = Profiler()
        try:
            audio = file.audio(self.plugins)
            for _ in profiler.tap(listen(audio.blocks)):
                pass
        except DecodeError as error:
            raise DecodeError(f"cannot read {path}: {error}") from error
        coded_hash = audio.coded.hash() if audio.coded else None
        return profiler.samples_hash, links_of(profiler.samples_hash, coded_hash, file.content_hash())

    def match(self, source: Source, threshold: float) -> tuple[list[Play], bool] | Exception:
        """Return the records of the files that hold some of `source`, best first, and whether `source` is damaged."""
        with replayable(source) as source, self.catalogue.transaction():
            found = self.search(source, threshold, self.unchanged_file)
            if isinstance(found, Exception):
                return found
            checked = {
                recording: self._check_whole_copy(source, recording, matches)
                for recording, matches in found.matches.items()
            }
            ranked = sorted(checked, key=lambda recording: _rank(checked[recording]), reverse=True)
            records = [
                Play.of(match, source.name, name, tags)
                for recording in ranked
                for name, tags in self.tags_by_name(recording).items()
                for match in checked[recording]
            ]
        return records, found.is_query_damaged

    def compare(self, query: Source, reference: Source, threshold: float) -> tuple[list[Comparison], bool] | Exception:
        """Work as `match` does, and add the differences to each record. The library must hold only `reference`."""
        with replayable(query) as query, self.catalogue.transaction():
            found = self.search(query, threshold, lambda _: reference)
            if isinstance(found, Exception):
                return found
            named = [
                replace(match, query=query.name, reference=reference.name)
                for matches in found.matches.values()
                for match in matches
            ]
            durations_s = (found.query_duration_s, self.catalogue.entries()[0].duration_s)
            records = self._with_differences(query, reference, named, durations_s)
        return records if isinstance(records, Exception) else (records, found.is_query_damaged)

    def compare_closely(self, query: Source, reference: Source | Joined, line: Line) -> Observations | Exception:
        """Read both sides, and compare their samples where `line` says that they line up."""
        from acd_core.comparing.close import compare_closely

        try:
            query_audio = read_ahead(query.audio(self.plugins))
            observations = compare_closely(query_audio, reference.audio(self.plugins), line)
        except (DecodeError, OSError) as error:
            return error
        if any(isinstance(source, File | Joined) and source.has_changed() for source in (query, reference)):
            return DecodeError(f"it or {reference.name} changed while the two were compared")
        return observations

    def align(self, source: Source, among: Collection[int]) -> list[Alignment]:
        """Align `source` with the recordings in `among`. Use it inside a transaction. Errors are raised."""
        alignments = _aligned(self.engine.matcher(among, self.effort), listen(source.audio(self.plugins).blocks))
        return self._examined(alignments, source, self.unchanged_file)

    def would_examine(self, alignments: Iterable[Alignment]) -> bool:
        """Say whether the audio could change the score of any of these alignments. Use it inside a transaction."""
        examiner = self.engine.examiner()
        return examiner is not None and any(
            examiner.spans(alignment, of_pair) for of_pair in by_recording(alignments).values() for alignment in of_pair
        )

    def judge(self, query: Profile, alignments: Iterable[Alignment], threshold: float) -> MatchesByRecording:
        """Turn the alignments that reach `threshold` into records. Use it inside a transaction."""
        reaching = by_recording(alignment for alignment in alignments if alignment.score >= threshold)
        boundary = self.engine.boundary()
        judged = {}
        for recording, own_alignments in reaching.items():
            reference = self.catalogue.profile(recording)
            if reference and (matches := judge(query, reference, own_alignments, boundary)):
                judged[recording] = matches
        return judged

    def tags_by_name(self, recording: int) -> dict[str, dict[str, str]]:
        """Map each file that holds a recording to its tags. Use it inside a transaction."""
        return {name: self._tags(name) for name in self.catalogue.names(recording)}

    def _tags(self, name: str) -> dict[str, str]:
        if (stored := self.catalogue.tags(name)) is not None:
            return stored
        # An older format held no tags, so they are read from the file if that is still there.
        with suppress(DecodeError, OSError):
            if (entry := self.catalogue.entry(name)) and (file := entry.unchanged_file()):
                return file.audio(self.plugins).extras().texts()
        return {}

    def unchanged_file(self, recording: int) -> File | None:
        """Return a file that still holds the recording, if there is one. Use it inside a transaction."""
        return next(self._unchanged_files(recording), None)

    def _unchanged_files(self, recording: int) -> Iterator[File]:
        entries = filter(None, map(self.catalogue.entry, self.catalogue.names(recording)))
        return filter(None, (entry.unchanged_file() for entry in entries))

    def reencodes(
        self, query: Profile, source: Source | None, wanted: Container[int], audio_of: AudioOf
    ) -> Iterator[tuple[int, Match]]:
        """Yield each `wanted` recording that the query is a re-encode of, by its profile. Use it inside a transaction.

        `source` is the query's audio, if that is at hand.
        """

        def compare(recording: int, line: Line) -> Observations | None:
            reference = audio_of(recording)
            observations = self.compare_closely(source, reference, line) if source and reference else None
            return None if isinstance(observations, Exception) else observations

        return self._reencodes.of(query, wanted, compare)

    def search(self, source: Source, threshold: float, audio_of: AudioOf) -> SearchResult | Exception:
        """Search the whole library for `source`. Use it inside a transaction."""
        try:
            # The matcher is made first, so that the engine loads while the decoder process is still starting.
            matcher = self.engine.matcher(None, self.effort)
            audio = source.audio(self.plugins)
            profiler = Profiler()
            sounds = _kept_if_promising(profiler.tap(listen(audio.blocks)), source, matcher)
            alignments = self._examined(_aligned(matcher, sounds), source, audio_of)
        except (DecodeError, OSError) as error:
            return error
        # Identical samples are a copy even where the engine finds nothing to match, as in a click or a hum.
        identical = self.catalogue.with_samples(profiler.samples_hash)
        as_long = set(self._reencodes.as_long_as(profiler.duration_s))
        if not (identical or as_long) and all(alignment.score < threshold for alignment in alignments):
            return SearchResult({}, 0, audio.damaged())
        profile = profiler.profile()
        alignments += [whole(profile, recording) for recording in identical]
        matches = self.judge(profile, alignments, threshold)
        unexplained = {recording for recording in as_long if not is_whole_at_same_speed(matches.get(recording, []))}
        for recording, match in self.reencodes(profile, source, unexplained, audio_of):
            if match.score >= threshold:
                matches[recording] = [match]
        return SearchResult(matches, profile.duration_s, audio.damaged())

    def _examined(self, alignments: list[Alignment], source: Source, audio_of: AudioOf) -> list[Alignment]:
        examiner = self.engine.examiner()
        return examined(examiner, alignments, source, audio_of, self.plugins) if examiner else alignments

    def _with_differences(
        self, query: Source, reference: Source, matches: Sequence[Match], durations_s: tuple[float, float]
    ) -> list[Comparison] | Exception:
        """Compare a pair closely, and correct its records by what that shows."""
        observed = {}
        for line in lines_to_compare(matches):
            observations = self.compare_closely(query, reference, line)
            if isinstance(observations, Exception):
                return observations
            observed[line] = observations
        return refined(matches, observed.get, self.engine.boundary(), durations_s)

    def _check_whole_copy(self, source: Source, recording: int, matches: list[Match]) -> list[Match]:
        """Correct the records of a whole-file copy by a close comparison, if the reference file can still be read.

        A stored profile is too coarse to show a small edit, such as one changed word.
        """
        if not (matches[0].whole_file and whole_line(matches)):
            return matches
        for file in self._unchanged_files(recording):
            # The durations only serve to name parts that one side lacks, and whole-file copies have none.
            records = self._with_differences(source, file, matches, durations_s=(0, 0))
            if not isinstance(records, Exception):
                return [record.as_match() for record in records]
        return matches


def _aligned(matcher: Matcher, sounds: Iterable[Sound]) -> list[Alignment]:
    return [found for sound in sounds for found in matcher.feed(sound)] + list(matcher.flush())


def _kept_if_promising(sounds: Iterator[Sound], source: Source, matcher: Matcher) -> Iterator[Sound]:
    """Yield the sounds, and stop keeping the source's samples if the matcher follows no copy in the opening.

    It asks from the start, because scoring a copy costs least while that copy is still short.
    """
    heard_s = 0.0
    for sound in sounds:
        yield sound
        heard_s += sound.block.duration_s
        if not isinstance(matcher, LiveMatcher) or any(each.score >= EVEN_ODDS_SCORE for each in matcher.ongoing()):
            break
        if heard_s >= _WHOLE_COPY_NOTICED_S:
            stop_keeping(source)
            break
    yield from sounds


def _hashes(content_hash: bytes, audio: Audio) -> Hashes:
    return Hashes(content_hash, audio.coded.header_hash, audio.coded.hash()) if audio.coded else Hashes(content_hash)


def _rank(matches: list[Match]) -> tuple[float, bool, float]:
    """Return a key that is greatest for the surest reference, then for an unedited one, then for the best fit."""
    best = max(matches, key=lambda match: match.score)
    fit = best.query_coverage * longest_match(matches).closeness
    return round(best.score, _RANKED_SCORE_DECIMALS), not best.kind.is_edited, fit + best.score
