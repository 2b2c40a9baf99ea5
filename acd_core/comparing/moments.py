"""The list of moments at which two files differ: a changed word, a bleep, a dropout, a click."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.comparing.cells import Cells
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.observations import Observations
from acd_core.records import clock

# Changes this close together are one.
_JOINED_WITHIN_S = 0.2
_MAX_LISTED = 40
_STRONG_EQ_DB = 6


@dataclass
class Moment:
    start_s: float
    end_s: float
    # Where it stands out: the energy of the query, the reference and the residual.
    energies: Doubles
    # Set where a finer measure knows better than those energies what happened.
    phrase: str = ""
    # For how much of the moment that holds.
    phrase_s: float = 0.0

    @classmethod
    def named(cls, start_s: float, end_s: float, phrase: str) -> Moment:
        return cls(start_s, end_s, np.zeros(3), phrase, end_s - start_s)

    @property
    def is_named(self) -> bool:
        return bool(self.phrase) and self.end_s - self.start_s < 2 * self.phrase_s + _JOINED_WITHIN_S

    def __str__(self) -> str:
        start_s = max(self.start_s, 0)
        span = f"{clock(start_s, 1)}-{clock(max(self.end_s, start_s + 0.1), 1)}"
        return f"{span} {self.phrase if self.is_named else self._guess()}"

    def _guess(self) -> str:
        ours, theirs, residual = self.energies + 1e-20
        change_db, correlation = 10 * np.log10(ours / theirs), (ours + theirs - residual) / 2 / np.sqrt(ours * theirs)
        if correlation > 0.9 and abs(change_db) >= 1:
            return f"{abs(change_db):.0f} dB {'louder' if change_db > 0 else 'quieter'}"
        return "added" if change_db > 9 else "missing" if change_db < -9 else "replaced"


# A finder is given a flag for each frame that earlier finders have seen to change, and sets the flags of its own.
Finder = Callable[[Cells, NDArray[np.bool_]], list[Moment]]


class Moments:
    def __init__(self, *finders: Finder) -> None:
        self._finders = finders
        self._moments: list[Moment] = []
        self._n_unlisted = 0

    def feed(self, cells: Cells) -> NDArray[np.bool_]:
        """Return a flag for each frame that has changed."""
        changed = np.zeros(len(cells.is_inside), bool)
        found = [moment for find in self._finders for moment in find(cells, changed)]
        for moment in sorted(found, key=lambda moment: moment.start_s):
            if self._moments and moment.start_s < (last := self._moments[-1]).end_s + _JOINED_WITHIN_S:
                last.end_s, last.energies = max(last.end_s, moment.end_s), last.energies + moment.energies
                last.phrase, last.phrase_s = last.phrase or moment.phrase, last.phrase_s + moment.phrase_s
            elif len(self._moments) < _MAX_LISTED:
                self._moments.append(moment)
            else:
                self._n_unlisted += 1
        return changed

    def report(self, found: Observations, tilt_db: float) -> None:
        # A change that lasts throughout, such as strong EQ, also stands out at many moments that are not worth listing.
        is_filtered = tilt_db > _STRONG_EQ_DB
        is_crowded = is_filtered or (found.differences and len(self._moments) > 5)
        listed = [moment for moment in self._moments if moment.is_named or not is_crowded]
        found.differences += map(str, listed)
        if (self._n_unlisted or len(listed) < len(self._moments)) and not is_filtered:
            found.differences.append("changes at many other moments")


def block_moments(cells: Cells, is_flagged: NDArray[np.bool_], phrase: str) -> Iterator[tuple[slice, Moment]]:
    """Yield each run of flagged blocks as a moment, after the frames that it disturbs."""
    for start, stop in runs(is_flagged):
        start_s, end_s = (cells.time_s(block / BLOCKS_PER_FRAME) for block in (start, stop))
        yield slice(start // BLOCKS_PER_FRAME - 1, stop // BLOCKS_PER_FRAME + 2), Moment.named(start_s, end_s, phrase)


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Return the start and the stop of each run of flags."""
    if not flags.any():
        return []
    edges: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges


def averaged(frames: Floats, count: int) -> Floats:
    """Return the mean of each run of `count` rows."""
    n_runs = max(len(frames) - count + 1, 0)
    return np.asarray(sum(frames[first : first + n_runs] for first in range(count)) / count, np.float32)
