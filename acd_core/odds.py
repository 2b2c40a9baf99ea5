"""What makes scores comparable across queries, libraries and engines."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable

from acd_core.engine import Alignment

# A score is for a query of this length against this much audio; more of either is more chances to be wrong.
BASE_QUERY_S = 4.0
# A smaller library gets no further credit, since what little it holds is often much like the query.
BASE_LIBRARY_S = 3600.0
# Only the same samples score 1.
MAX_LOG_ODDS = 30.0
# Anything less likely, in a small library, is not worth a record.
MIN_SCORE = 1e-4
SURE_SCORE = 0.99
# A score is a probability, so from this score up an alignment is more likely to be a copy than not. Only such
# alignments may lengthen or displace others. The value is not tuned, and is not the threshold for reporting a match.
EVEN_ODDS_SCORE = 0.5
# Only this much of the past counts against a score, or an endless stream would slowly go deaf.
MAX_QUERY_S = 3600.0


class Chances:
    """Counts one query's chances to be wrong."""

    def __init__(self) -> None:
        self._copy_ends_s: deque[float] = deque()

    def note(self, alignments: Iterable[Alignment]) -> None:
        for alignment in alignments:
            # One passage may be in many references, and counts once.
            if alignment.score >= SURE_SCORE and all(abs(alignment.query_end_s - end) > 4 for end in self._copy_ends_s):
                self._copy_ends_s.append(alignment.query_end_s)

    def log(self, heard_s: float, library_s: float) -> float:
        """Return what to take off the log odds of a match."""
        while self._copy_ends_s and self._copy_ends_s[0] < heard_s - MAX_QUERY_S:
            self._copy_ends_s.popleft()
        # Where copies keep coming, the next is no surprise: the chances are those from one copy to the next.
        query_s = min(heard_s, MAX_QUERY_S) / (1 + len(self._copy_ends_s))
        return math.log(max(query_s / BASE_QUERY_S, 1) * max(library_s / BASE_LIBRARY_S, 1))


def least_score(library_s: float) -> float:
    """Return the score that a record needs. The same evidence is enough in a library of any size."""
    return MIN_SCORE * BASE_LIBRARY_S / max(library_s, BASE_LIBRARY_S)


def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(log_odds, -500), MAX_LOG_ODDS)))
