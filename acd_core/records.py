"""One match is one record, with the same names in Python, JSON and CSV."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal, Self

DEFAULT_THRESHOLD = 0.9


class Kind(StrEnum):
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
class Match:
    """A stretch of `query` that copies a stretch of `reference`. Times are in seconds."""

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
    # Whether the pair's matches leave under 1 s and under 2% of either file uncovered.
    whole_file: bool = field(kw_only=True, metadata={"derived": True})
    # The engine's grounds for the kind and the score, which `acd_core.tuning` learns from.
    fidelity: float = field(default=1.0, kw_only=True, repr=False, compare=False, metadata={"derived": True})
    evidence: Sequence[float] = field(default=(), kw_only=True, repr=False, compare=False, metadata={"derived": True})

    @classmethod
    def field_names(cls) -> list[str]:
        return [column.name for column in fields(cls) if not column.metadata]

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """Undo `dataclasses.asdict`, also after a trip through JSON."""
        return cls(**{**values, "kind": Kind(values["kind"])})

    def record(self) -> dict[str, Any]:
        """Return the fields that JSON and CSV output hold."""
        values = {name: getattr(self, name) for name in self.field_names()}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def changes(self) -> list[str]:
        """Say how the query's tempo and pitch differ from the reference's."""
        phrases = []
        percent = abs(self.tempo - 1) * 100
        if percent >= 0.05:
            phrases.append(f"{percent:.{int(percent < 3)}f}% {'faster' if self.tempo > 1 else 'slower'}")
        if abs(self.semitones) >= 0.05:
            phrases.append(f"{abs(self.semitones):.1f} semitones {'up' if self.semitones > 0 else 'down'}")
        return phrases

    def edit(self) -> str:
        """Say what was done to the reference, as far as that is known."""
        if not self.kind.is_edited:
            return "the same samples" if self.kind == Kind.EXACT else "the same audio, re-encoded or at another level"
        return ", ".join(self.changes()) or "cut, filtered or mixed with other sound, at the same speed and pitch"

    def sentence(self, query: str | None = None, reference: str | None = None) -> str:
        """Describe the match in words, under other names for the files if they are given."""
        query, reference = query or self.query, reference or self.reference
        places = (
            f"{span(self.query_start, self.query_end)} of {query} is "
            f"{span(self.reference_start, self.reference_end)} of {reference}"
        )
        return ", ".join([places, *self.changes()])

    def __str__(self) -> str:
        return self.sentence()


@dataclass(frozen=True)
class Comparison(Match):
    """A match between two recordings whose audio was at hand."""

    # Where and how the query differs from the reference. An edit has at least one, and nothing else has any.
    differences: tuple[str, ...] = ()

    def as_match(self) -> Match:
        return Match(**{column.name: getattr(self, column.name) for column in fields(Match)})

    def edit(self) -> str:
        return ", ".join(self.differences) or super().edit()


@dataclass(frozen=True)
class Duplicate(Match):
    """A member of a group against its reference or, with no `group`, a shared passage."""

    group: int | None = None
    # Whether the reference holds everything that the query holds, at least as well; and a sentence that says why.
    removable: bool = False
    reason: str = ""
    differences: tuple[str, ...] = ()
    # Why the query must stay even for a user who accepts changed or poorer audio, as when it alone has a video.
    obstacle: str = field(default="", kw_only=True, metadata={"derived": True})

    def edit(self) -> str:
        return ", ".join(self.differences) or super().edit()


@dataclass(frozen=True)
class Event(Match):
    """An occurrence in a stream, as it stands when it is first sure ("start") and when it is over ("end")."""

    event: Literal["start", "end"]
    # Counts from 1, and is the same in the two events.
    occurrence: int
    # How much of the stream had been heard.
    stream_time: float


def clock(time_s: float, decimals: int = 0) -> str:
    minutes, seconds = divmod(round(time_s, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    shown = f"{seconds:0{2 + decimals + bool(decimals)}.{decimals}f}"
    return f"{hours}:{minutes:02}:{shown}" if hours else f"{minutes}:{shown}"


def span(start_s: float, end_s: float) -> str:
    decimals = int(end_s - start_s < 3)
    return f"{clock(start_s, decimals)}-{clock(end_s, decimals)}"
