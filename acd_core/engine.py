"""The contract between the core and a matching engine, and the contracts for the parts that engines are made of.

The core decodes audio, catalogues files and turns alignments into records. An engine analyses and stores recordings,
and finds the stretches of a query that copy them.
"""

from __future__ import annotations

import math
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Sound
from acd_core.errors import UsageError
from acd_core.records import Effort, Kind
from acd_core.records import Span as Span
from acd_core.tally import Tally

# A copy may be hidden for up to MAX_PAUSE_S, by talk or a dropout, and still count as one copy. It must then come back
# within MAX_SLIP_S of where it would have been. Both were set by hand: larger values join separate uses of a reference,
# and smaller ones split a song at each announcement over it.
MAX_PAUSE_S = 10.0
MAX_SLIP_S = 0.15


@dataclass(frozen=True)
class Alignment:
    """One stretch of a query that copies one stretch of a stored recording."""

    recording: int
    # The probability that the stretch is a copy. `acd_core.odds` makes scores comparable across libraries.
    score: float
    query_start_s: float
    query_end_s: float
    reference_start_s: float
    reference_end_s: float
    # The query plays this many times as fast as the reference, and this many semitones higher.
    tempo: float = 1.0
    semitones: float = 0.0
    # How much of the reference's detail the query keeps: 0 for chance, 1 for all.
    fidelity: float = 1.0
    # The start and end in the query of each stretch inside that does not match. Gaps do not count as covered.
    gaps_s: tuple[tuple[float, float], ...] = ()
    # The measures that the engine computed the score from, kept so that the scoring can be fitted again to labels.
    evidence: tuple[float, ...] = ()

    @property
    def query_duration_s(self) -> float:
        return self.query_end_s - self.query_start_s

    @property
    def reference_duration_s(self) -> float:
        return self.reference_end_s - self.reference_start_s

    def shared_reference_s(self, other: Alignment) -> float:
        """Return how far the two overlap in the reference, which is negative if they are apart."""
        return min(self.reference_end_s, other.reference_end_s) - max(self.reference_start_s, other.reference_start_s)

    def resumes(self, earlier: Alignment) -> bool:
        """Say whether this alignment goes on from where `earlier` would be by now, had it played through the pause."""
        pause_s = self.query_start_s - earlier.query_end_s
        slip_s = self.reference_start_s - earlier.reference_end_s - pause_s * earlier.tempo
        return pause_s < MAX_PAUSE_S and abs(slip_s) < MAX_SLIP_S

    def joined(self, later: Alignment) -> Alignment:
        """Return one alignment that spans this one and `later`, with any pause between them as a gap.

        The score and evidence come from the surer of the two, and the pitch and fidelity from the longer. So does the
        tempo, unless the joined spans disagree with it.
        """
        pauses_s = [(self.query_end_s, later.query_start_s)] if later.query_start_s > self.query_end_s else []
        whole = replace(
            max(self, later, key=lambda each: each.query_duration_s),
            score=max(self.score, later.score),
            evidence=(self if self.score >= later.score else later).evidence,
            query_start_s=min(self.query_start_s, later.query_start_s),
            query_end_s=max(self.query_end_s, later.query_end_s),
            reference_start_s=min(self.reference_start_s, later.reference_start_s),
            reference_end_s=max(self.reference_end_s, later.reference_end_s),
            gaps_s=(*self.gaps_s, *pauses_s, *later.gaps_s),
        )
        slip_s = whole.query_duration_s * whole.tempo - whole.reference_duration_s
        mean_tempo = whole.reference_duration_s / whole.query_duration_s
        return whole if abs(slip_s) < MAX_SLIP_S else replace(whole, tempo=mean_tempo)

    def after(self, time_s: float) -> Alignment:
        """Return the part from `time_s` in the query onwards, which is empty if the alignment has ended by then."""
        start_s = min(max(self.query_start_s, time_s), self.query_end_s)
        return replace(
            self,
            query_start_s=start_s,
            reference_start_s=self.reference_start_s + (start_s - self.query_start_s) * self.tempo,
            gaps_s=tuple((max(first_s, start_s), last_s) for first_s, last_s in self.gaps_s if last_s > start_s),
        )

    def delayed(self, by_s: float) -> Alignment:
        """Return the alignment with all of its times in the query moved `by_s` later."""
        return replace(
            self,
            query_start_s=self.query_start_s + by_s,
            query_end_s=self.query_end_s + by_s,
            gaps_s=tuple((start_s + by_s, end_s + by_s) for start_s, end_s in self.gaps_s),
        )


def by_recording(alignments: Iterable[Alignment]) -> dict[int, list[Alignment]]:
    """Group alignments by their recording, keeping their order."""
    groups: dict[int, list[Alignment]] = {}
    for alignment in alignments:
        groups.setdefault(alignment.recording, []).append(alignment)
    return groups


# An engine often finds a copy in pieces. A track is the alignment that the pieces of one copy have been joined into.
# Each engine has its own rule for whether a piece (the first argument) continues a track (the second).
type Continues = Callable[[Alignment, Alignment], bool]


def find_continued(
    tracks: Sequence[Alignment], piece: Alignment, continues: Continues = Alignment.resumes
) -> int | None:
    """Return the index of the first track through the same recording that `piece` continues, or None."""
    for index, track in enumerate(tracks):
        if track.recording == piece.recording and continues(piece, track):
            return index
    return None


def extend_tracks(
    tracks: Iterable[Alignment], pieces: Iterable[Alignment], continues: Continues = Alignment.resumes
) -> tuple[list[Alignment], list[Alignment]]:
    """Join each of the next `pieces` to the track that it continues, or else start a new track with it.

    Return the tracks that no piece continued, and then the tracks that go on, one for each piece and in their order.
    """
    ended, ongoing = list(tracks), []
    for piece in pieces:
        index = find_continued(ended, piece, continues)
        ongoing.append(piece if index is None else ended.pop(index).joined(piece))
    return ended, ongoing


@dataclass(frozen=True)
class Boundary:
    """The limits that divide easy edits from hard ones. An edit is easy while it stays within all three.

    The defaults were set by hand. The first two lie just beyond the easy ranges of the built-in transforms, which are
    0.15 octaves of tempo and 2 semitones. A library's labels can fit all three again.
    """

    tempo_octaves: float = 0.175
    semitones: float = 2.1
    fidelity: float = 0.4

    def margin(self, tempo: float, semitones: float, fidelity: float) -> float:
        """Return the distance to the nearest limit, as a share of that limit. It is negative for a hard edit."""
        changes = abs(math.log2(tempo)) / self.tempo_octaves, abs(semitones) / self.semitones
        return min(1 - max(changes), fidelity / self.fidelity - 1)

    def kind(self, tempo: float, semitones: float, fidelity: float) -> Kind:
        return Kind.EDITED_EASY if self.margin(tempo, semitones, fidelity) >= 0 else Kind.EDITED_HARD


@dataclass(frozen=True)
class Storage:
    """An engine's part of a library. The core commits `database`; the engine never does."""

    database: sqlite3.Connection
    folder: Path

    def version(self) -> tuple[int, int]:
        """Return a value that changes with every write, for use as the key of a cache.

        The first number changes when another connection writes, and the second when this connection does.
        """
        return self.database.execute("PRAGMA data_version").fetchone()[0], self.database.total_changes


@dataclass(frozen=True)
class Damage:
    """What `Engine.check` found wrong."""

    # The recordings that must be analysed again.
    recordings: Set[int] = frozenset()
    # A sentence for each fault that the engine has repaired itself, or will repair in `settle`.
    repairs: Sequence[str] = ()


class AnyOf(Collection[int]):
    """Recordings to search among, when the best few of those that hold each passage are enough.

    The search for duplicates passes one as `among`, because a file needs only one link to join its group. An engine
    that then stops early keeps the cost of a large group linear. It may also treat this like any other collection.
    """


class Matcher(Protocol):
    """Matches one query. Each call returns the alignments that have become final."""

    def feed(self, sound: Sound) -> list[Alignment]:
        """Take the next piece of the query."""

    def flush(self) -> list[Alignment]:
        """End the query, which makes every remaining alignment final."""


@runtime_checkable
class LiveMatcher(Matcher, Protocol):
    """A matcher that lets a stream announce a copy before it is over."""

    def ongoing(self) -> list[Alignment]:
        """Return every alignment that is not yet final, as it stands so far. These alignments may overlap."""


class Examiner(Protocol):
    """Scores an alignment again from the audio of both sides. The core asks it only where both can still be read.

    `of_pair` is all of the query's alignments with the same recording.
    """

    @property
    def rate_hz(self) -> int: ...

    def spans(self, alignment: Alignment, of_pair: Sequence[Alignment]) -> tuple[Span, Span] | None:
        """Return the spans of the query and of the reference to examine, or None to leave the alignment as it is."""

    def examined(
        self, alignment: Alignment, of_pair: Sequence[Alignment], query: Floats, reference: Floats
    ) -> Alignment:
        """Return the alignment with its new score. The audio is mono at `rate_hz`, and silent beyond a file's end."""


class Engine(ABC):
    """Stores recordings and finds them in queries. Each worker process opens its own.

    Recordings are numbered by the core, in rising order, and a number is never used again.
    """

    @abstractmethod
    def create(self, model: bytes | None) -> None:
        """Set up an empty library, with the user's model file if there is one."""

    @abstractmethod
    def analyse(self, sounds: Iterable[Sound]) -> Any:
        """Return a picklable analysis of one recording, for `store`. This may run in a worker, and must not write."""

    @abstractmethod
    def store(self, recording: int, analysis: Any) -> None:
        """Keep what `analyse` returned, under the recording's number."""

    @abstractmethod
    def forget(self, recording: int) -> None:
        """Delete what is stored of a recording."""

    @abstractmethod
    def matcher(self, among: Collection[int] | None, effort: Effort) -> Matcher:
        """Start a query against the recordings in `among`, or against all. An engine may ignore `effort`."""

    def stream_matcher(self, effort: Effort) -> Matcher:
        """Start a query of the whole library for a live stream, in which it is worth noticing copies early."""
        return self.matcher(None, effort)

    def settle(self, tally: Tally) -> None:  # noqa: B027
        """Do the work that pays only after a batch of changes, such as building an index. `tally` shows progress."""

    def check(self, recordings: Set[int]) -> Damage:
        """Verify what is stored of `recordings`, and forget any others. This runs in a transaction that writes."""
        return Damage()

    def index(self) -> str | None:
        """Name the nearest-neighbour index in use, if there is a choice."""
        return None

    def use_index(self, name: str) -> None:
        """Change to another kind of index. The next `settle` builds the index from what is stored."""
        raise UsageError("this library's engine has no choice of index")

    def match_stored(self, recording: int, among: Collection[int]) -> list[Alignment] | None:
        """Match a stored recording against those in `among`, without its audio.

        Return None if the engine cannot do so. The search for duplicates then decodes the file again.
        """
        return None

    def examiner(self) -> Examiner | None:
        """Return the engine's way of scoring its alignments again from their audio, if it has one."""
        return None

    def is_current(self, model: bytes | None) -> bool:
        """Say whether `create(model)` would give a library like this one, so that upgrading is needless."""
        return True

    def model(self) -> bytes | None:
        """Return the model file that the library's recordings are analysed with, if there is one."""
        return None

    def boundary(self) -> Boundary:
        """Return the limits that divide easy edits from hard ones in this library."""
        return Boundary()

    def facts(self) -> Mapping[str, str | int | float]:
        """Return what `acd info` should say about the engine."""
        return {}


class Descriptor(Protocol):
    """The neural engine's model. It turns a spectrogram into unit vectors that lie close together for copies."""

    @property
    def hop_frames(self) -> int:
        """The number of frames from one vector to the next."""

    @property
    def context_frames(self) -> int:
        """How many frames to each side of its centre a vector depends on. It must be a multiple of twice the hop."""

    @property
    def n_dimensions(self) -> int: ...

    @property
    def n_views(self) -> int:
        """How many vectors, or views, the model gives for each moment.

        A library stores view 0. Any other views are further guesses at a query's original, such as what is under talk.
        """

    @property
    def calibration(self) -> Mapping[str, Any]:
        """The fields of `acd_core.neural.calibration.Calibration`, which correct the scores for this model.

        Fields that are left out correct nothing.
        """

    def describe(self, power: Floats, views: Sequence[int]) -> Floats:
        """Map power shaped (n_frames, 128) to vectors shaped (len(views), ceil(n_frames / hop), n_dimensions).

        Vector i of each view is centred on frame i * hop.
        """


@runtime_checkable
class ClipDescriptor(Protocol):
    """Turns a few seconds of mono audio into one unit vector. The cosine engine needs no other model."""

    @property
    def rate_hz(self) -> int: ...

    @property
    def window_s(self) -> float: ...

    def describe_clip(self, samples: Floats) -> Floats:
        """Return the unit vector for a window of samples at `rate_hz`. A short file gives less than a whole window."""

    def log_odds(self, cosine: float) -> float:
        """Return the log odds that a query's nearest stored window, at this cosine, is the query's original.

        The odds are for a library of one hour, and suppose that one query in five has an original in the library.
        """


class Neighbours(Protocol):
    """A fixed set of unit vectors that can be searched."""

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        """Return the row numbers and cosines of each query's nearest vectors, both shaped (n_queries, count).

        The neighbours may come in any order. Where fewer than `count` are found, the rest have a cosine of -1.
        """


class Index(Protocol):
    """A kind of nearest-neighbour index, kept in one file that the engine names and checksums."""

    def build(self, vectors: Floats, path: Path) -> None:
        """Write an index of `vectors` to `path`. The array is mapped from a file, and may not fit in memory."""

    def open(self, path: Path, n_dimensions: int) -> Neighbours:
        """Open a file that `build` wrote."""
