"""The records that describe matches. Their fields have the same names in Python, JSON and CSV."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import chain
from typing import Any, Literal, Self

from acd_core.support.text import listed

# The lowest score that is reported by default. A score estimates the probability that a match is a real copy, and
# this level is set by hand. A lower one finds more of the hard copies, and reports more false ones.
DEFAULT_THRESHOLD = 0.9

# The four numbers below are set by hand, and affect only the wording.
# A smaller change of tempo or pitch is not mentioned, since it would be shown as 0.0.
_MIN_SHOWN_PERCENT = 0.05
_MIN_SHOWN_SEMITONES = 0.05
# A change of tempo or a span that is smaller than this is shown with one decimal.
_DECIMAL_BELOW_PERCENT = 3
_DECIMAL_BELOW_S = 3

# The usual reason in the summary of a new query.
NOT_HELD = "the library holds none of it"

# This marks a field that is for Python only, and is left out of JSON and CSV output.
NOT_IN_OUTPUT = {"derived": True}
# This marks a field that is output after those of every subclass, so that the columns before it keep their places.
_LAST_IN_OUTPUT = {"last": True}

# A start and an end, in seconds.
type Span = tuple[float, float]


class Kind(StrEnum):
    """How much a copy differs: not at all, only by its encoding or level, by a mild edit, or by a severe one."""

    EXACT = "exact"
    NEAR_EXACT = "near-exact"
    EDITED_EASY = "edited-easy"
    EDITED_HARD = "edited-hard"

    @property
    def is_edited(self) -> bool:
        return self in (Kind.EDITED_EASY, Kind.EDITED_HARD)


class Effort(StrEnum):
    """How hard to look for copies that are hard to recognise."""

    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


@dataclass(frozen=True)
class Record:
    """A result that can be written as JSON or CSV."""

    @classmethod
    def field_names(cls) -> list[str]:
        """Return the names of the fields that JSON and CSV output hold, in order."""
        return [each.name for mark in ({}, _LAST_IN_OUTPUT) for each in fields(cls) if each.metadata == mark]

    def record(self) -> dict[str, Any]:
        """Return the fields that JSON and CSV output hold."""
        return {name: _plain(getattr(self, name)) for name in self.field_names()}


@dataclass(frozen=True)
class Match(Record):
    """A stretch of `query` that copies a stretch of `reference`. Times are in seconds.

    `score` estimates the probability that it is a real copy. Each coverage is the share of that file that the pair's
    matches cover. `tempo` is the query's speed as a multiple of the reference's, and `semitones` is how much higher
    the query is.
    """

    query: str
    reference: str
    score: float
    kind: Kind
    query_start: float
    query_end: float
    reference_start: float
    reference_end: float
    query_coverage: float
    reference_coverage: float
    tempo: float
    semitones: float
    # The stretches of the query, inside the match, that hold something else.
    gaps: tuple[Span, ...] = field(default=(), kw_only=True, metadata=_LAST_IN_OUTPUT)
    # How much of the reference's detail the stretch keeps, from 0 to 1. It tells which of two mixes was played.
    closeness: float = field(default=1.0, kw_only=True, metadata=_LAST_IN_OUTPUT)
    # Whether the pair's matches leave under 1 s and under 2% of either file uncovered.
    whole_file: bool = field(kw_only=True, metadata=NOT_IN_OUTPUT)
    # The engine's measurements behind the kind and the score, which `acd_core.tuning` learns from.
    fidelity: float = field(default=1.0, kw_only=True, repr=False, compare=False, metadata=NOT_IN_OUTPUT)
    evidence: Sequence[float] = field(default=(), kw_only=True, repr=False, compare=False, metadata=NOT_IN_OUTPUT)

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a match from the result of `dataclasses.asdict`, which may have been stored as JSON meanwhile."""
        # A labelling project of format 1 holds matches without gaps.
        gaps = tuple(map(tuple, values.get("gaps", ())))
        return cls(**{**values, "kind": Kind(values["kind"]), "gaps": gaps})

    def as_match(self) -> Match:
        """Return the match without the fields that a subclass adds."""
        return Match(**{column.name: getattr(self, column.name) for column in fields(Match)})

    def matched_spans(self) -> list[Span]:
        """Return the stretches of the query that lie between the gaps."""
        edges_s = [self.query_start, *chain.from_iterable(self.gaps), self.query_end]
        return list(zip(edges_s[::2], edges_s[1::2], strict=True))

    def turned(self) -> Self:
        """Return the same match with the query and the reference exchanged."""

        def in_reference_s(time_s: float) -> float:
            return round(self.reference_start + (time_s - self.query_start) * self.tempo, 3)

        return replace(
            self,
            gaps=tuple((in_reference_s(start_s), in_reference_s(end_s)) for start_s, end_s in self.gaps),
            query=self.reference,
            reference=self.query,
            query_start=self.reference_start,
            query_end=self.reference_end,
            reference_start=self.query_start,
            reference_end=self.query_end,
            query_coverage=self.reference_coverage,
            reference_coverage=self.query_coverage,
            tempo=1 / self.tempo,
            semitones=0 - self.semitones,
        )

    def is_briefer_than(self, min_s: float) -> bool:
        """Say whether this is a passage of under `min_s`. A copy of a whole file is no passage, however short."""
        return not self.whole_file and self.query_end - self.query_start < min_s

    def changes(self) -> list[str]:
        """Return phrases, such as "4% faster", for how the query's tempo and pitch differ from the reference's."""
        phrases = []
        percent = abs(self.tempo - 1) * 100
        if percent >= _MIN_SHOWN_PERCENT:
            decimals = 1 if percent < _DECIMAL_BELOW_PERCENT else 0
            direction = "faster" if self.tempo > 1 else "slower"
            phrases.append(f"{percent:.{decimals}f}% {direction}")
        if abs(self.semitones) >= _MIN_SHOWN_SEMITONES:
            direction = "up" if self.semitones > 0 else "down"
            phrases.append(f"{abs(self.semitones):.1f} semitones {direction}")
        return phrases

    def edit(self) -> str:
        """Say in words what was done to the reference to make the query, as far as that is known."""
        if self.kind == Kind.EXACT:
            return "the same samples"
        if self.kind == Kind.NEAR_EXACT:
            return "the same audio, re-encoded or at another level"
        return ", ".join(self.changes()) or "cut, filtered or mixed with other sound, at the same speed and pitch"

    def sentence(self, query: str | None = None, reference: str | None = None) -> str:
        """Describe the match in words. `query` and `reference` are names to show in place of the files' own."""
        query, reference = query or self.query, reference or self.reference
        places = (
            f"{span(self.query_start, self.query_end)} of {query} is "
            f"{span(self.reference_start, self.reference_end)} of {reference}"
        )
        gaps = [f"except {listed([span(*gap) for gap in self.gaps])}"] if self.gaps else []
        return ", ".join([places, *self.changes(), *gaps])

    def __str__(self) -> str:
        return self.sentence()


@dataclass(frozen=True)
class Comparison(Match):
    """A match whose two recordings were also compared closely, to say how they differ."""

    # Phrases for where and how the query differs. An edited copy has at least one, and other kinds have none.
    differences: tuple[str, ...] = ()

    def edit(self) -> str:
        return ", ".join(self.differences) or super().edit()


@dataclass(frozen=True)
class Duplicate(Match):
    """A match within a collection.

    With a `group`, the query is a member of that group of copies, and the reference is the copy that the group is
    compared with. With no `group`, the two files only share a passage, unless the query is an `image`.
    """

    group: int | None = None
    # Whether the query can be deleted, because the reference holds everything that it holds, at least as well.
    removable: bool = False
    # A sentence that says why the query is removable, or why it is not.
    reason: str = ""
    # As in `Comparison`.
    differences: tuple[str, ...] = ()
    # Whether the query is an album image, and the reference one of the tracks that together hold its audio. The image
    # has a record for each track, and all of them agree on `removable`.
    image: bool = False
    query_size_bytes: int = 0
    reference_size_bytes: int = 0
    # Why the query must stay even for a user who accepts changed or poorer audio, as when it alone has a video.
    obstacle: str = field(default="", kw_only=True, metadata=NOT_IN_OUTPUT)
    # Why the reference was chosen as the keeper, if the query is removable although its audio is just as good.
    preference: str = field(default="", kw_only=True, metadata=NOT_IN_OUTPUT)

    def is_briefer_than(self, min_s: float) -> bool:
        return not self.image and super().is_briefer_than(min_s)

    def edit(self) -> str:
        return ", ".join(self.differences) or super().edit()


@dataclass(frozen=True)
class Play(Match):
    """A match with a library's recording, with what a play log needs to know."""

    # These two come from the reference's tags, and are empty if it has none.
    artist: str = field(default="", kw_only=True, metadata=_LAST_IN_OUTPUT)
    title: str = field(default="", kw_only=True, metadata=_LAST_IN_OUTPUT)
    # When the match starts and ends by the clock, if that is known.
    clock_start: datetime | None = field(default=None, kw_only=True, compare=False, metadata=_LAST_IN_OUTPUT)
    clock_end: datetime | None = field(default=None, kw_only=True, compare=False, metadata=_LAST_IN_OUTPUT)

    @classmethod
    def of(cls, match: Match, query: str, reference: str, tags: Mapping[str, str], **more: Any) -> Self:
        """Name a match's two files. `tags` are the reference's, and `more` holds the fields of a subclass."""
        names: dict[str, Any] = {
            "query": query,
            "reference": reference,
            "artist": tags.get("artist", ""),
            "title": tags.get("title", ""),
        }
        return cls(**vars(match) | names | more)

    def timed(self, clock_at: Callable[[float], datetime]) -> Self:
        """Add the times by the clock. `clock_at` gives that for a time in the query."""
        return replace(self, clock_start=clock_at(self.query_start), clock_end=clock_at(self.query_end))


@dataclass(frozen=True)
class Event(Play):
    """A copy in a live stream. It is reported once as soon as it is certain ("start"), and again when it ends."""

    event: Literal["start", "end"]
    # The copies in a stream are numbered from 1. The two events of one copy have the same number.
    occurrence: int
    # How many seconds of the stream had been heard when the event was reported.
    stream_time: float


class Holding(StrEnum):
    """What a library holds of a query."""

    # Nothing.
    NEW = "new"
    # The same audio, at least as well.
    HELD = "held"
    # The same audio, in a file that falls short of the query.
    BETTER = "better"
    # Another version.
    EDIT = "edit"
    # Only a part, or else the query is only a part of what it holds.
    PART = "part"


@dataclass(frozen=True)
class Summary(Record):
    """The verdict on one query, and the reference that it rests on. A new query has no reference."""

    query: str
    verdict: Holding
    reference: str | None = None
    # A sentence that explains the verdict.
    reason: str = ""
    # These four are those of the best match with the reference.
    score: float | None = None
    kind: Kind | None = None
    query_coverage: float | None = None
    reference_coverage: float | None = None


@dataclass(frozen=True)
class Airing(Record):
    """One place where a recurring segment is heard. Times are in seconds."""

    # The airings of one segment share this number.
    segment: int
    file: str
    start: float
    end: float
    # Whether the segment's other airings were compared with this one, which is among the clearest.
    is_model: bool = field(default=False, kw_only=True, repr=False, metadata=NOT_IN_OUTPUT)


@dataclass(frozen=True)
class Piece(Record):
    """A stretch of the recording `a` that runs in step with a stretch of `b`. Times are in seconds."""

    a: str
    b: str
    a_start: float
    a_end: float
    b_start: float
    b_end: float
    # B's time less A's, at the piece's start.
    offset: float
    # Each second of A holds this many millionths more than a second of B.
    drift_ppm: float
    # How far A's pitch lies above B's. It follows from the drift, unless one was stretched with its pitch kept.
    semitones: float

    @property
    def tempo(self) -> float:
        """The seconds of B in each second of A."""
        return 1 + self.drift_ppm / 1e6


def _plain(value: object) -> object:
    """Return a field's value in the types that JSON has."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def longest_match[M: Match](matches: Iterable[M]) -> M:
    """Return the match that spans the most of its query."""
    return max(matches, key=lambda match: match.query_end - match.query_start)


def overlap_s(one: Span, other: Span) -> float:
    return max(0.0, min(one[1], other[1]) - max(one[0], other[0]))


def uncovered(spans: Iterable[Span], duration_s: float) -> Iterator[Span]:
    """Yield the stretches of a recording that none of the spans covers."""
    reached_s = 0.0
    for start_s, end_s in [*sorted(spans), (duration_s, duration_s)]:
        if start_s > reached_s:
            yield reached_s, start_s
        reached_s = max(reached_s, end_s)


def all_differences(records: Iterable[Comparison]) -> str:
    """Join the differences of one pair's records into a phrase, each once."""
    return ", ".join(dict.fromkeys(each for record in records for each in record.differences))


def credit(artist: str, title: str) -> str:
    """Return an artist and a title as one phrase, or "" if there is no title."""
    return f"{artist} - {title}" if artist and title else title


def clock(time_s: float, decimals: int = 0) -> str:
    """Format a time as "3:07", or as "1:03:07" from one hour on."""
    minutes, seconds = divmod(round(time_s, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    width = len("00.") + decimals if decimals else len("00")
    shown = f"{seconds:0{width}.{decimals}f}"
    return f"{hours}:{minutes:02}:{shown}" if hours else f"{minutes}:{shown}"


def time_of_day(time: datetime) -> str:
    """Format a time by the clock for people, to the nearest second, as "2027-01-31 18:00:05"."""
    return f"{time + timedelta(seconds=0.5):%Y-%m-%d %H:%M:%S}"


def span(start_s: float, end_s: float) -> str:
    """Format a span as "0:10-0:25", with tenths of a second if it is short."""
    decimals = 1 if end_s - start_s < _DECIMAL_BELOW_S else 0
    return f"{clock(start_s, decimals)}-{clock(end_s, decimals)}"
