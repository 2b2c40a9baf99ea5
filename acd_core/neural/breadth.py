"""How widely one chunk of a query is searched."""

from __future__ import annotations

from dataclasses import dataclass, replace

from acd_core.neural.frontend import BINS_PER_OCTAVE
from acd_core.neural.retrieve import Probe
from acd_core.records import Effort


@dataclass(frozen=True)
class Breadth:
    """Each stage's count is a part of the one before."""

    probes: tuple[Probe, ...]
    n_neighbours: int
    n_places: int
    # The descriptors' best places are verified until this many have failed.
    n_long_shots: int
    # Then their best are screened, and the screen's best are verified in the same way.
    n_screened: int = 0
    n_finalists: int = 0
    # How many seeds are followed although they are weak.
    n_hopefuls: int = 1
    # The seed of this rank shows what chance reaches. The more places are tried, the further down it lies.
    crowd_rank: int = 3
    # The stretches of the chunk that are screened, as shares of it. A brief copy stands out in a short one.
    parts: tuple[tuple[float, float], ...] = ((0, 1),)
    # The search stops early unless a place has these votes, and then unless its similarity and surplus add up to this.
    min_votes: float = 0.0
    min_promise: float = -1.0


_NEAR = (Probe(),)
# A shift in pitch comes with the same change of tempo or with none, so these go half way.
_FAR = (*_NEAR, *(Probe(2 ** (bins / BINS_PER_OCTAVE / 2), bins) for bins in (7, -7)))

# Between chunks, to be early in a stream.
GLANCE = Breadth(_NEAR, 16, 24, 2, min_votes=0.15, n_hopefuls=0, min_promise=0.75)
# For a chunk that a close copy already explains, and for a short stored recording.
QUICK = Breadth(_NEAR, 24, 48, 3)
# For a long stored recording. A copy needs to be noticed in only one of its chunks, and is followed from there.
SKIM = Breadth(_NEAR, 8, 16, 1, n_hopefuls=0, min_votes=0.25, min_promise=0.75)
THOROUGH = {
    Effort.LOW: Breadth(_NEAR, 16, 48, 2),
    Effort.NORMAL: Breadth(_FAR, 32, 192, 2, 192, 4, 2),
    Effort.HIGH: Breadth(_FAR, 96, 1000, 4, 1000, 6, 8, 22, ((0, 1), (0, 0.55), (0.22, 0.78), (0.45, 1))),
}
# After a query's first chunks. It has had more chances to be wrong, so the faintest copies would not be believed.
ONWARD = THOROUGH | {
    Effort.LOW: replace(THOROUGH[Effort.LOW], n_hopefuls=0, min_promise=0.6),
    Effort.NORMAL: Breadth(_FAR, 24, 80, 1, 80, 2, n_hopefuls=0),
}
