"""Sums up a query's matches in one verdict: whether the library has its audio, and how well."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from acd_core.comparing.kinds import MIN_CUT_COVERAGE, refined, whole_line
from acd_core.comparing.observations import SIDES, Observations
from acd_core.comparing.replay import replayable
from acd_core.decoding.sources import Source
from acd_core.errors import DecodeError, cause_of
from acd_core.records import NOT_HELD, Holding, Kind, Match, Summary, all_differences, longest_match, span, uncovered
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader, SearchResult

# Where references give different verdicts, the first of these wins.
_PRECEDENCE = (Holding.HELD, Holding.BETTER, Holding.EDIT, Holding.PART)


class _Query(NamedTuple):
    """A query that has matched, and what is known of its file."""

    source: Source
    duration_s: float
    is_damaged: bool
    lossless: bool

    @property
    def bitrate_kbps(self) -> float:
        return self.source.stamp.size_bytes * 8 / 1000 / self.duration_s


@dataclass(frozen=True)
class Summariser:
    """Gives verdicts in any process. `queries` holds the names of all the job's queries."""

    reader: Reader
    queries: frozenset[str]
    threshold: float
    min_passage_s: float

    def summarise(self, source: Source) -> tuple[Summary, bool] | Exception:
        """Return the verdict on `source`, and whether `source` is damaged."""
        with replayable(source) as source, self.reader.catalogue.transaction():
            found = self.reader.search(source, self.threshold, self.reader.unchanged_file)
            if isinstance(found, Exception):
                return found
            try:
                return self._best(source, found), found.is_query_damaged
            except (DecodeError, OSError) as error:
                return error

    def _best(self, source: Source, found: SearchResult) -> Summary:
        lasting = {
            recording: own
            for recording, matches in found.matches.items()
            if (own := [match for match in matches if not match.is_briefer_than(self.min_passage_s)])
        }
        if not lasting:
            reason = "the library holds only brief passages of it" if found.matches else NOT_HELD
            return Summary(source.name, Holding.NEW, reason=reason)
        query = _Query(
            source, found.query_duration_s, found.is_query_damaged, source.audio(self.reader.plugins).lossless
        )
        of_others = {
            reference: matches
            for recording, matches in lasting.items()
            if (reference := min(self._references(recording), key=Entry.has_changed, default=None))
        }
        summaries = [self._against(query, reference, matches) for reference, matches in of_others.items()]
        reason = "the library holds it only in the files that are being asked about"
        best = min(summaries, key=_rank, default=Summary(source.name, Holding.NEW, reason=reason))
        if best.verdict != Holding.PART or len(summaries) == 1:
            return best
        # An album image is only a part against each of its tracks, although the library may have all of them.
        spans = [(match.query_start, match.query_end) for matches in of_others.values() for match in matches]
        share = 1 - sum(end_s - start_s for start_s, end_s in uncovered(spans, query.duration_s)) / query.duration_s
        return replace(best, reason=f"{best.reason}; {len(summaries)} files hold {share:.0%} of it between them")

    def _references(self, recording: int) -> Iterator[Entry]:
        """Yield a recording's entries, except for the queries themselves and links to them."""
        for name in self.reader.catalogue.names(recording):
            entry = self.reader.catalogue.entry(name)
            if entry and self.queries.isdisjoint([name] if entry.is_clip else [name, os.path.realpath(name)]):
                yield entry

    def _against(self, query: _Query, reference: Entry, matches: Sequence[Match]) -> Summary:
        line, file = whole_line(matches), reference.unchanged_file()
        observations = self.reader.compare_closely(query.source, file, line) if line and file else None
        if isinstance(observations, Exception):
            # Going by the formats instead could call an edit held.
            raise DecodeError(f"it could not be compared with {reference.path}: {cause_of(observations)}")
        durations_s = query.duration_s, reference.duration_s
        records = refined(matches, {line: observations}.get, self.reader.engine.boundary(), durations_s)
        best = longest_match(records)
        differences = all_differences(records)
        if differences and min(best.query_coverage, best.reference_coverage) >= MIN_CUT_COVERAGE:
            verdict, reason = Holding.EDIT, differences
        elif best.whole_file:
            verdict, reason = _by_quality(best.kind, reference, observations, query)
        else:
            verdict, reason = Holding.PART, _describe_part(best, len(records))
        coverages = best.query_coverage, best.reference_coverage
        return Summary(query.source.name, verdict, reference.path, reason, best.score, best.kind, *coverages)


def _by_quality(kind: Kind, reference: Entry, observations: Observations | None, query: _Query) -> tuple[Holding, str]:
    """Judge an unedited copy. It is better if the library's file falls short of it in any respect."""
    is_offline = reference.is_clip or reference.drive.is_unmounted_file(reference.path)
    if not is_offline and reference.has_changed():
        # The query may be that very file, moved. People delete what is held, and it would then be lost.
        return Holding.BETTER, "the same audio, but the library's file has changed or gone since it was indexed"
    if kind == Kind.EXACT:
        return Holding.HELD, "the same samples"
    if reference.damaged and not query.is_damaged:
        return Holding.BETTER, "the library's file is damaged"
    if observations is None:
        is_better = (query.lossless, query.bitrate_kbps) > (reference.lossless, reference.bitrate_kbps)
        return Holding.BETTER if is_better else Holding.HELD, "judged by its format, without the library's audio"
    own_shortfalls, shortfalls = (", ".join(observations.shortfalls[side]) for side in SIDES)
    if shortfalls:
        also = f"; but so does this one: {own_shortfalls}" if own_shortfalls else ""
        return Holding.BETTER, f"the library's file falls short: {shortfalls}{also}"
    if observations.doubt and not own_shortfalls:
        return Holding.BETTER if query.lossless > reference.lossless else Holding.HELD, observations.doubt
    return Holding.HELD, own_shortfalls or "the same audio, with nothing that the library's file lacks"


def _describe_part(longest: Match, n_records: int) -> str:
    own, theirs = span(longest.query_start, longest.query_end), span(longest.reference_start, longest.reference_end)
    more = [f"the longest of {n_records} passages"] if n_records > 1 else []
    return ", ".join([f"its {own} is {theirs} of the library's file", *longest.changes(), *more])


def _rank(summary: Summary) -> tuple[int, float, float]:
    """Return a key that is least for the best reference. Within a verdict, that is the one that covers the most."""
    return _PRECEDENCE.index(summary.verdict), -round(summary.query_coverage or 0, 2), -(summary.score or 0)
