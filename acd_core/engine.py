"""What a matching engine is, and what the built-in one is made of.

The core decodes, catalogues files and turns alignments into records. An engine does the rest.
"""

from __future__ import annotations

import math
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Sound
from acd_core.errors import UsageError
from acd_core.records import Effort, Kind
from acd_core.tally import Tally

MAX_PAUSE_S, MAX_SLIP_S = 10.0, 0.15


@dataclass(frozen=True)
class Alignment:
    """One stretch of a query that copies one stretch of a stored recording."""

    recording: int
    score: float
    query_start_s: float
    query_end_s: float
    reference_start_s: float
    reference_end_s: float
    tempo: float = 1.0
    semitones: float = 0.0
    # How much of the reference's detail the query keeps: 0 for chance, 1 for all.
    fidelity: float = 1.0
    # (start, end) in the query of stretches inside that do not match. They do not count as covered.
    gaps_s: tuple[tuple[float, float], ...] = ()
    # Whatever the engine worked the score out from, so that labels can refit it.
    evidence: tuple[float, ...] = ()

    def resumes(self, earlier: Alignment) -> bool:
        """Say whether this carries on where `earlier` would have got to, after a pause for talk or a dropout."""
        pause_s = self.query_start_s - earlier.query_end_s
        slip_s = self.reference_start_s - earlier.reference_end_s - pause_s * earlier.tempo
        return pause_s < MAX_PAUSE_S and abs(slip_s) < MAX_SLIP_S

    def joined(self, later: Alignment) -> Alignment:
        """Return one alignment over both. Tempo, pitch and fidelity are the longer one's."""
        pause = (self.query_end_s, later.query_start_s)
        return replace(
            max(self, later, key=lambda each: each.query_end_s - each.query_start_s),
            score=max(self.score, later.score),
            evidence=(self if self.score >= later.score else later).evidence,
            query_start_s=min(self.query_start_s, later.query_start_s),
            query_end_s=max(self.query_end_s, later.query_end_s),
            reference_start_s=min(self.reference_start_s, later.reference_start_s),
            reference_end_s=max(self.reference_end_s, later.reference_end_s),
            gaps_s=(*self.gaps_s, *[pause] * (pause[1] > pause[0]), *later.gaps_s),
        )

    def delayed(self, by_s: float) -> Alignment:
        return replace(
            self,
            query_start_s=self.query_start_s + by_s,
            query_end_s=self.query_end_s + by_s,
            gaps_s=tuple((start_s + by_s, end_s + by_s) for start_s, end_s in self.gaps_s),
        )


@dataclass(frozen=True)
class Boundary:
    """An edit is easy to recognise while it stays within all of these."""

    tempo_octaves: float = 0.175
    semitones: float = 2.1
    fidelity: float = 0.4

    def margin(self, tempo: float, semitones: float, fidelity: float) -> float:
        """Return the room left under the nearest limit, as a share of it: negative for a hard edit."""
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
        """Return what changes with any write: the first number with other connections', the second with this one's."""
        return self.database.execute("PRAGMA data_version").fetchone()[0], self.database.total_changes


@dataclass(frozen=True)
class Damage:
    # Those that must be analysed again.
    recordings: Set[int] = frozenset()
    # A sentence for each thing that the engine has put right itself, or that `settle` will.
    repairs: Sequence[str] = ()


class Matcher(Protocol):
    """Matches one query. Each call returns the alignments that have become final."""

    def feed(self, sound: Sound) -> list[Alignment]: ...

    def flush(self) -> list[Alignment]: ...


@runtime_checkable
class LiveMatcher(Matcher, Protocol):
    """A matcher that lets a stream announce a copy before it is over."""

    def ongoing(self) -> list[Alignment]:
        """Return every alignment that is not yet final, as it stands. They may overlap."""


class Engine(ABC):
    """Stores recordings and finds them in queries. Each worker process opens its own.

    Recordings are numbered by the core, in rising order, and a number is never used again.
    """

    @abstractmethod
    def create(self, model: bytes | None) -> None:
        """Set up an empty library, with the user's model file if there is one."""

    @abstractmethod
    def analyse(self, sounds: Iterable[Sound]) -> Any:
        """Return what `store` needs, picklable. This may run in a worker, and writes nothing."""

    @abstractmethod
    def store(self, recording: int, analysis: Any) -> None: ...

    @abstractmethod
    def forget(self, recording: int) -> None: ...

    @abstractmethod
    def matcher(self, among: Collection[int] | None, effort: Effort) -> Matcher:
        """Start a query against the recordings in `among`, or against all. An engine may ignore `effort`."""

    def settle(self, tally: Tally) -> None:  # noqa: B027
        """Do the work that pays only after a batch of changes, such as building an index. `tally` shows progress."""

    def check(self, recordings: Set[int]) -> Damage:
        """Verify what is stored of `recordings`, and forget any others. This runs in a transaction that writes."""
        return Damage()

    def index(self) -> str | None:
        """Name the nearest-neighbour index in use, if there is a choice."""
        return None

    def use_index(self, name: str) -> None:
        """Change to another index, which `settle` then builds from what is stored."""
        raise UsageError("this library's engine has no choice of index")

    def match_stored(self, recording: int, among: Collection[int]) -> list[Alignment] | None:
        """Match a stored recording without its audio. With None, `duplicates` decodes the file again."""
        return None

    def is_current(self, model: bytes | None) -> bool:
        """Say whether `create(model)` would give a library like this one, so that upgrading is needless."""
        return True

    def model(self) -> bytes | None:
        """Return the model file that fills the library, if there is one."""
        return None

    def boundary(self) -> Boundary:
        return Boundary()

    def facts(self) -> Mapping[str, str | int | float]:
        """Return what `acd info` should say about the engine."""
        return {}


class Descriptor(Protocol):
    """Turns the front end's spectrogram into unit vectors that copies share."""

    @property
    def hop_frames(self) -> int: ...

    @property
    def context_frames(self) -> int:
        """How far a vector sees to each side of its centre; a multiple of twice the hop."""

    @property
    def n_dimensions(self) -> int: ...

    @property
    def n_views(self) -> int:
        """A library stores view 0. Any others are further guesses at the original of a query."""

    @property
    def calibration(self) -> Mapping[str, Any]:
        """The fields of `acd_core.neural.calibration.Calibration`."""

    def describe(self, power: Floats, views: Sequence[int]) -> Floats:
        """Map (n_frames, 128) to (len(views), ceil(n_frames / hop), n_dimensions), row i centred on frame i * hop."""

    def restore(self, power: Floats) -> Floats:
        """Map (n_frames, 128) to (2, n_frames, 128): weights to search sketches with, and the signs to expect."""


@runtime_checkable
class ClipDescriptor(Protocol):
    """Turns a few seconds of mono audio into one unit vector. The cosine engine matches with nothing else."""

    @property
    def rate_hz(self) -> int: ...

    @property
    def window_s(self) -> float: ...

    def describe_clip(self, samples: Floats) -> Floats:
        """A short file gives less than a window."""

    def log_odds(self, cosine: float) -> float:
        """That a query's nearest window, in an hour of audio, is its original, if one query in five has one."""


class Neighbours(Protocol):
    """A fixed set of unit vectors that can be searched."""

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        """Return row numbers and cosines, each (n_queries, count), in any order; cosine -1 pads a short row."""


class Index(Protocol):
    """A kind of nearest-neighbour index, kept in one file that the engine names and checksums."""

    def build(self, vectors: Floats, path: Path) -> None:
        """The vectors are mapped from a file, and may be more than memory would hold."""

    def open(self, path: Path, n_dimensions: int) -> Neighbours: ...
