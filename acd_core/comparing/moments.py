"""Close comparison: collects the moments at which two files differ, such as a changed word, a dropout or a click."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles
from acd_core.comparing.cells import Cells
from acd_core.comparing.frames import runs
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.observations import Observations
from acd_core.records import clock

# These values were set by hand. They decide how changes are worded and listed, and not whether a pair differs.
# Changes that are closer together than this are one moment.
_JOINED_WITHIN_S = 0.2
# Times are shown in tenths of a second, so a moment is shown as at least this long.
_SHORTEST_SHOWN_S = 0.1
_MAX_LISTED = 40
# A change that lasts throughout also stands out at many moments. Unnamed moments are therefore left out beside EQ of
# more than this, or if there are more than this many beside any other difference.
_STRONG_EQ_DB = 6
_MAX_BESIDE_OTHER_DIFFERENCES = 5
# A moment is the same sound at another level if the two sides correlate this well and their levels differ this much.
_SAME_SOUND_CORRELATION = 0.9
_MIN_LEVEL_CHANGE_DB = 1
# Otherwise sound was added or is missing if the levels differ by more than this, and was replaced if they do not.
_ADDED_DB = 9
ADDED = "added"
MISSING = "missing"


@dataclass
class Moment:
    """A short span of the query in which the two sides differ."""

    start_s: float
    end_s: float
    # The energy of the query, the reference and the residual, in the cells that stand out.
    energies: Doubles
    # What happened, if the detector knows. Otherwise that is inferred from the energies.
    phrase: str = ""
    # How much of the moment the phrase applies to, which is less than all once moments have been joined.
    phrase_s: float = 0.0

    @classmethod
    def named(cls, start_s: float, end_s: float, phrase: str) -> Moment:
        return cls(start_s, end_s, energies=np.zeros(3), phrase=phrase, phrase_s=end_s - start_s)

    @property
    def is_named(self) -> bool:
        """Whether there is a phrase that applies to about half of the moment or more."""
        return bool(self.phrase) and self.end_s - self.start_s < 2 * self.phrase_s + _JOINED_WITHIN_S

    def extend(self, later: Moment) -> None:
        self.end_s = max(self.end_s, later.end_s)
        self.energies = self.energies + later.energies
        self.phrase = self.phrase or later.phrase
        self.phrase_s += later.phrase_s

    def __str__(self) -> str:
        start_s = max(self.start_s, 0)
        end_s = max(self.end_s, start_s + _SHORTEST_SHOWN_S)
        return f"{clock(start_s, 1)}-{clock(end_s, 1)} {self.phrase if self.is_named else self._inferred_phrase()}"

    def _inferred_phrase(self) -> str:
        ours, theirs, residual = self.energies + 1e-20
        change_db = 10 * np.log10(ours / theirs)
        correlation = (ours + theirs - residual) / 2 / np.sqrt(ours * theirs)
        if correlation > _SAME_SOUND_CORRELATION and abs(change_db) >= _MIN_LEVEL_CHANGE_DB:
            return f"{abs(change_db):.0f} dB {'louder' if change_db > 0 else 'quieter'}"
        if abs(change_db) > _ADDED_DB:
            return ADDED if change_db > 0 else MISSING
        return "replaced"


# A finder returns the moments of one kind in a piece. It is given a flag for each frame in which an earlier finder saw
# a change, and may set more flags so that later finders do not report the same change again.
type Finder = Callable[[Cells, NDArray[np.bool_]], list[Moment]]


class ChangedMoments:
    """Runs finders on each piece in the given order, and joins what they find into one list."""

    def __init__(self, *finders: Finder) -> None:
        self._finders = finders
        self._moments: list[Moment] = []
        self._n_unlisted = 0

    def feed(self, cells: Cells) -> NDArray[np.bool_]:
        """Search one piece, and return a flag for each of its frames that has changed."""
        is_changed = np.zeros(len(cells.is_inside), bool)
        moments = [moment for find in self._finders for moment in find(cells, is_changed)]
        for moment in sorted(moments, key=lambda moment: moment.start_s):
            if self._moments and moment.start_s < self._moments[-1].end_s + _JOINED_WITHIN_S:
                self._moments[-1].extend(moment)
            elif len(self._moments) < _MAX_LISTED:
                self._moments.append(moment)
            else:
                self._n_unlisted += 1
        return is_changed

    def report(self, found: Observations, tilt_db: float) -> None:
        """Add the moments that are worth listing. `tilt_db` is the strength of any EQ between the two sides."""
        is_filtered = tilt_db > _STRONG_EQ_DB
        is_crowded = is_filtered or (bool(found.differences) and len(self._moments) > _MAX_BESIDE_OTHER_DIFFERENCES)
        listed = [moment for moment in self._moments if moment.is_named or not is_crowded]
        if is_filtered:
            # Strong EQ adds to some bands or takes from them throughout, and it has been reported as EQ.
            listed = [moment for moment in listed if moment.phrase not in (ADDED, MISSING)]
        found.differences += map(str, listed)
        if (self._n_unlisted or len(listed) < len(self._moments)) and not is_filtered:
            found.differences.append("changes at many other moments")


def block_moments(cells: Cells, is_flagged: NDArray[np.bool_], phrase: str) -> Iterator[tuple[slice, Moment]]:
    """For each run of flagged blocks, yield the frames that it disturbs and a moment with the given phrase."""
    for start, stop in runs(is_flagged):
        frames = slice(start // BLOCKS_PER_FRAME - 1, stop // BLOCKS_PER_FRAME + 2)
        start_s, end_s = cells.time_s(start / BLOCKS_PER_FRAME), cells.time_s(stop / BLOCKS_PER_FRAME)
        yield frames, Moment.named(start_s, end_s, phrase)
