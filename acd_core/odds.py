"""Makes scores comparable across queries, libraries and engines.

A score is the probability that an alignment is a copy. An engine works out the log odds for a short query against a
small library. A longer query or a larger library has more chances of a false match, so the odds are divided by that
number of chances before they become a score.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable

from acd_core.engine import Alignment

# Engines give their odds for a query of BASE_QUERY_S against a library of BASE_LIBRARY_S. These two are conventions
# that every fitted model depends on. A smaller library does not raise the odds, because it often holds sounds of
# the same kind as the query, such as one speaker's lines, and those are the likeliest false matches.
BASE_QUERY_S = 4.0
BASE_LIBRARY_S = 3600.0
# Log odds are capped where a 64-bit float still tells the score from 1, which is reserved for identical samples.
MAX_LOG_ODDS = 30.0
# The lower cap keeps the exponential from overflowing.
_MIN_LOG_ODDS = -500
# A score is a probability, so from this score up an alignment is more likely to be a copy than not. Engines and the
# judge let only such alignments lengthen or displace others. The value is not tuned, and is not the threshold for
# reporting a match.
EVEN_ODDS_SCORE = 0.5

# The remaining values were set by hand.
# In a library of up to BASE_LIBRARY_S, an alignment that scores less than this is dropped. A smaller value gives more
# records at a threshold of 0, nearly all of them false.
MIN_SCORE = 1e-4
# An alignment with this score counts as a copy that the query is known to hold. A smaller value would let false matches
# raise the scores of later ones.
SURE_SCORE = 0.99
# Sure alignments that end within this time of each other count once. They are one passage of the query that
# several references hold.
_SAME_PASSAGE_S = 4
# Only this much of a query's past counts against a score. Otherwise the scores in an endless stream would keep falling.
MAX_QUERY_S = 3600.0


class Chances:
    """Counts the chances of a false match that one query has had so far.

    They grow with the library's size to the power of `library_exponent`. That is under 1 for an engine whose odds
    already fall where the rest of the library fits the query well, as it does more often in a large library.
    """

    def __init__(self, library_exponent: float = 1.0) -> None:
        self._library_exponent = library_exponent
        self._copy_ends_s: deque[float] = deque()

    def note(self, alignments: Iterable[Alignment]) -> None:
        """Remember the sure copies among these final alignments."""
        for alignment in alignments:
            end_s = alignment.query_end_s
            if alignment.score >= SURE_SCORE and all(abs(end_s - each) > _SAME_PASSAGE_S for each in self._copy_ends_s):
                self._copy_ends_s.append(end_s)

    def log(self, heard_s: float, library_s: float) -> float:
        """Return the log of the chances after `heard_s` of the query. Subtract it from a match's log odds."""
        while self._copy_ends_s and self._copy_ends_s[0] < heard_s - MAX_QUERY_S:
            self._copy_ends_s.popleft()
        # In a query that is full of copies, another copy is likely. So only the mean time between copies counts.
        query_s = min(heard_s, MAX_QUERY_S) / (1 + len(self._copy_ends_s))
        return math.log(max(query_s / BASE_QUERY_S, 1) * max(library_s / BASE_LIBRARY_S, 1) ** self._library_exponent)


def least_score(library_s: float) -> float:
    """Return the lowest score that is worth keeping in a library of `library_s`.

    The limit falls as scores do when a library grows, so that the same evidence is enough in a library of any size.
    """
    return MIN_SCORE * BASE_LIBRARY_S / max(library_s, BASE_LIBRARY_S)


def log_odds(score: float) -> float:
    """Undo `probability`."""
    return math.log(score / (1 - score))


def probability(log_odds: float) -> float:
    """Turn log odds into a score, which is always under 1."""
    return 1 / (1 + math.exp(-min(max(log_odds, _MIN_LOG_ODDS), MAX_LOG_ODDS)))
