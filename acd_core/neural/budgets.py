"""How much work the search may spend on one chunk of a query."""

from __future__ import annotations

from dataclasses import dataclass, replace

from acd_core.neural.query import (
    FAR_EITHER_WAY,
    FAR_FASTER,
    FAR_HIGHER,
    FAR_LOWER,
    HIGHER,
    LOWER,
    OTHER_SPEEDS,
    UNCHANGED,
    Probe,
)
from acd_core.records import Effort

# A scan looks for at most the last 11 s of a query. A longer stretch finds fainter copies, and dilutes brief ones.
SCANNED_FRAMES = 352


@dataclass(frozen=True, kw_only=True)
class ScanBudget:
    """What one scan looks for (see scan.py)."""

    # A longer library is not scanned.
    max_library_s: float
    # The scan looks for this many of the query's latest frames, all of which must first be restored.
    n_frames: int = SCANNED_FRAMES
    probes: tuple[Probe, ...] = (UNCHANGED,)


@dataclass(frozen=True, kw_only=True)
class SearchBudget:
    """How many candidates each stage of the search passes on to the next, and how good they must be."""

    # The changes of pitch and tempo that are undone, in turn, before the chunk is described.
    probes: tuple[Probe, ...] = (UNCHANGED,)
    # How many neighbours are fetched for each descriptor, and how many candidates their votes select.
    n_neighbours: int
    n_candidates: int
    # Neighbours are fetched for only one descriptor in this many. All of the descriptors still rank the candidates.
    lookup_stride: int = 1
    # The candidates are verified in the descriptors' order until this many have failed.
    n_unscreened: int
    # If this is not 0, they are then screened, and verified in the screen's order until this many have failed.
    n_screened: int = 0
    # This many of the best seeds are followed even if they are weak.
    n_weak_seeds: int = 0
    # A weak seed's z-score must still be this many times the background, once its candidate's margin is allowed for.
    min_weak_lead: float = 1.3
    # No seed is followed unless its z-score is above this.
    min_z_score: float = 0.0
    # The z-score of the seed at this rank is taken as what chance gives. A wider search needs a later rank.
    background_rank: int = 3
    # The stretches that are screened, each from one share of the chunk to another. A brief copy stands out more in a
    # short stretch.
    screened_parts: tuple[tuple[float, float], ...] = ((0, 1),)
    # Whether a chunk without a sure copy is searched again in brief stretches, unless it is the query's only chunk.
    retries_briefly: bool = False
    # These are made in turn, for as long as the chunk holds no sure copy.
    scans: tuple[ScanBudget, ...] = ()
    # If the chunk still has none, its middle is searched for large changes of pitch and tempo, with this budget.
    far: SearchBudget | None = None
    # The search of a chunk stops after the vote unless some place has more votes than this.
    min_votes: float = 0.0
    # It stops at a gate, before the restorer runs, unless the best candidate's similarity and margin add up to this.
    min_similarity: float = -1.0
    # If this is given, the chunk also passes the gate when its plain contrast has this `Screen.lead`.
    min_screen_lead: float | None = None

    def ungated(self) -> SearchBudget:
        return replace(self, min_similarity=-1)


# All the numbers below were set by hand. Larger counts and smaller minimums find fainter copies, and take more time.
# docs/measurements/accuracy.md compares the three efforts.

_ALL_PROBES = UNCHANGED, HIGHER, LOWER
# Only a copy that is otherwise fairly clean is sought at a far pitch or tempo.
_FAR = SearchBudget(
    probes=(FAR_HIGHER, FAR_LOWER, FAR_FASTER),
    n_neighbours=8,
    lookup_stride=2,
    n_candidates=16,
    n_unscreened=2,
    min_votes=0.1,
    min_similarity=0.64,
    min_z_score=10,
)
_WIDELY_FAR = replace(_FAR.ungated(), probes=(*FAR_EITHER_WAY, FAR_FASTER), n_candidates=24, n_unscreened=3)
# Each hour of the library adds about 0.7 ms to a scan, and 3.4 MB of memory.
_SCAN = ScanBudget(max_library_s=5 * 3600)
_SHORT_SCAN = replace(_SCAN, n_frames=SCANNED_FRAMES // 2)
_SPEEDS_SCAN = replace(_SHORT_SCAN, probes=OTHER_SPEEDS)

# For the first chunks of a query.
OPENING = {
    Effort.LOW: SearchBudget(n_neighbours=16, n_candidates=48, n_unscreened=2, n_weak_seeds=1),
    Effort.NORMAL: SearchBudget(
        probes=_ALL_PROBES,
        n_neighbours=32,
        n_candidates=192,
        n_unscreened=1,
        n_screened=3,
        n_weak_seeds=2,
        scans=(_SCAN,),
        far=_WIDELY_FAR,
        retries_briefly=True,
    ),
    Effort.HIGH: SearchBudget(
        probes=_ALL_PROBES,
        n_neighbours=96,
        n_candidates=1000,
        n_unscreened=4,
        n_screened=6,
        n_weak_seeds=8,
        min_weak_lead=0,
        background_rank=22,
        scans=(replace(_SCAN, max_library_s=50 * 3600), _SPEEDS_SCAN),
        far=replace(_WIDELY_FAR, n_neighbours=32, lookup_stride=1, n_candidates=96, n_unscreened=8, min_votes=0),
        retries_briefly=True,
        screened_parts=((0, 1), (0, 0.55), (0.22, 0.78), (0.45, 1)),
    ),
}
# For the last of those chunks. A scan at other speeds is too dear to be made more than once.
END_OF_OPENING = OPENING | {Effort.NORMAL: replace(OPENING[Effort.NORMAL], scans=(_SCAN, _SPEEDS_SCAN))}
# For the only chunk of a brief query. It is all that such a query costs, so less is spent on rare edits.
ONLY = OPENING | {Effort.NORMAL: replace(OPENING[Effort.NORMAL], far=_FAR)}

# On the tuning set, this gate stops nine in ten chunks of unrelated music, and passes nine in ten of the hard copies
# that would score enough to be reported in a long query.
_GATED = SearchBudget(
    n_neighbours=24,
    n_candidates=48,
    n_unscreened=1,
    n_screened=2,
    min_similarity=0.85,
    min_screen_lead=1.37,
    min_z_score=6.5,
)
_PROBING = [
    replace(_GATED, probes=(UNCHANGED, HIGHER)),
    replace(_GATED, far=replace(_FAR, probes=(FAR_LOWER,))),
    replace(_GATED, probes=(UNCHANGED, LOWER)),
    replace(_GATED, far=replace(_FAR, probes=(FAR_HIGHER, FAR_FASTER))),
]
# The later chunks take these budgets in rotation. A long copy needs to be noticed in only one of its chunks, and is
# followed from there. A long query also has more chances of a false match, so its faintest copies would score too low
# to be reported even if a wider search found them.
LATER = {
    Effort.LOW: [replace(OPENING[Effort.LOW], n_weak_seeds=0, min_similarity=0.6)],
    # Only the restorer reveals music under loud talk, so one chunk in nine is let through the gate.
    Effort.NORMAL: [
        replace(_GATED.ungated(), scans=(_SHORT_SCAN,)),
        *_PROBING,
        *_PROBING,
    ],
    Effort.HIGH: [OPENING[Effort.HIGH]],
}
# For a chunk that is already known to hold a close copy.
BESIDE_CLOSE_COPY = SearchBudget(n_neighbours=24, n_candidates=48, n_unscreened=2, min_similarity=0.7, min_z_score=6.5)
# For a brief stretch, whether it is a part of a chunk or a stream's glance at its latest audio.
BRIEF = replace(BESIDE_CLOSE_COPY, n_neighbours=16, n_candidates=24, min_votes=0.15, min_similarity=0.75)

# For recordings that are searched by their stored descriptors, which cannot be probed at other pitches.
SHORT_STORED = [SearchBudget(n_neighbours=24, n_candidates=48, n_unscreened=3, n_weak_seeds=1, min_weak_lead=0)]
# Two sketches of the same audio give high z-scores, and each false candidate would make `dupes` decode a file again.
_GATED_STORED = SearchBudget(
    n_neighbours=8, lookup_stride=3, n_candidates=16, n_unscreened=1, min_votes=0.08, min_similarity=0.8, min_z_score=12
)
# The chunks of a long recording take these in turn, so that two or three of those in a passage of 20 s are screened.
# This search is most of the cost of `dupes`. On the tuning set, a wider one finds no more of those passages.
LONG_STORED = [
    SearchBudget(n_neighbours=16, lookup_stride=2, n_candidates=32, n_unscreened=0, n_screened=1, min_z_score=9),
    _GATED_STORED,
]
