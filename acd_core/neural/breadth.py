"""How widely one chunk of a query is searched."""

from __future__ import annotations

from dataclasses import dataclass, replace

from acd_core.neural.frontend import BINS_PER_OCTAVE
from acd_core.neural.retrieve import Probe
from acd_core.records import Effort


@dataclass(frozen=True)
class Breadth:
    """How many candidates each stage of the search keeps for the next."""

    # The changes of pitch and tempo that are undone, in turn, before the chunk is described.
    probes: tuple[Probe, ...]
    # How many neighbours are fetched for each descriptor, and how many places in the library their votes select.
    n_neighbours: int
    n_places: int
    # The places are verified in the descriptors' order until this many have failed.
    n_long_shots: int
    # Then the best `n_screened` places are screened, and verified in the screen's order until `n_finalists` fail.
    n_screened: int = 0
    n_finalists: int = 0
    # This many of the best seeds are followed even if they are weak.
    n_hopefuls: int = 1
    # The strength of the seed at this rank is taken as what chance gives. A wider search needs a later rank.
    crowd_rank: int = 3
    # The stretches that are screened, each from one share of the chunk to another. A brief copy stands out more in a
    # short stretch.
    parts: tuple[tuple[float, float], ...] = ((0, 1),)
    # The search of a chunk stops after the vote unless some place has more votes than this.
    min_votes: float = 0.0
    # It stops before verification unless the best place's similarity and surplus add up to this.
    min_promise: float = -1.0


_NEAR = (Probe(),)
# The two further probes are 3.5 semitones up and down. A shift in pitch usually comes with either the same change of
# tempo or none, so each probe supposes a tempo half way between the two.
_FAR = (*_NEAR, *(Probe(2 ** (bins / BINS_PER_OCTAVE / 2), bins) for bins in (7, -7)))

# All the numbers below were set by hand. Larger counts and smaller minimums find fainter copies, and take more time.
# docs/measurements/accuracy.md compares the three efforts.

# For the quick searches between chunks, which let a stream announce a copy early.
GLANCE = Breadth(_NEAR, 16, 24, 2, min_votes=0.15, n_hopefuls=0, min_promise=0.75)
# For a chunk that is already known to hold a close copy, and for a short stored recording.
QUICK = Breadth(_NEAR, 24, 48, 3)
# For a long stored recording. A copy needs to be noticed in only one of its chunks, and is followed from there.
SKIM = Breadth(_NEAR, 8, 16, 1, n_hopefuls=0, min_votes=0.25, min_promise=0.75)
# For the first chunks of a query.
THOROUGH = {
    Effort.LOW: Breadth(_NEAR, 16, 48, 2),
    Effort.NORMAL: Breadth(_FAR, 32, 192, 2, 192, 4, 2),
    Effort.HIGH: Breadth(_FAR, 96, 1000, 4, 1000, 6, 8, 22, ((0, 1), (0, 0.55), (0.22, 0.78), (0.45, 1))),
}
# For the later chunks. A long query has more chances of a false match, so its faintest copies would score too low to be
# reported even if a wider search found them.
ONWARD = THOROUGH | {
    Effort.LOW: replace(THOROUGH[Effort.LOW], n_hopefuls=0, min_promise=0.6),
    Effort.NORMAL: Breadth(_FAR, 24, 80, 1, 80, 2, n_hopefuls=0),
}
