"""Verifies one chunk's candidates, and chooses the seeds that are worth following."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.breadth import Breadth
from acd_core.neural.features import to_vectors
from acd_core.neural.retrieve import Candidate, Places, Questions, References
from acd_core.neural.screen import screen
from acd_core.neural.verify import NARROW_STEPS, WIDE_STEPS, Seed, Verifier

# All the values in this file were set by hand. Looser values verify and follow more lines, which finds fainter copies
# and takes more time.
# At most this many candidates are verified from one ranking, and this many in one recording from all rankings.
MAX_VERIFIED = 20
MAX_VERIFIED_PER_RECORDING = 4
# A candidate with this similarity is worth verifying wherever it ranks.
LIKELY_SIMILARITY = 0.68
# A seed is never followed unless its strength is this many times the spread of the lines around it.
MIN_STANDING = 3.5
# The best seed is followed, however weak, if its strength is this many times the geometric mean of that spread and the
# strength of the other seeds.
CLEAR_LEAD = 2.4
# Three levels of `Seed.strength`. A fair seed is followed if another recording has a twin of it. A plain seed is always
# followed. A sure seed may count as a close copy, which narrows the search while its track lasts.
FAIR_STRENGTH = 8.0
PLAIN_STRENGTH = 14.0
SURE_STRENGTH = 26.0
# The tempos of twins are so close that their lines drift apart by less than this over the length of a seed.
_TWIN_SLIP_FRAMES = 4
# In the ranking, this much more of the descriptors' similarity is worth as much as a doubled strength.
DOUBLING_SIMILARITY = 0.35


def find_seeds(
    references: References, places: Places, asked: Sequence[Questions], template: Floats, start: int, breadth: Breadth
) -> list[Seed]:
    """Return seeds, strongest first. `template` begins at query frame `start`."""
    verifier, seeds = Verifier(template, start), list[Seed]()

    def verify(ranked: Iterable[Candidate], n_tries: int, reach_steps: int) -> None:
        """Verify in order until `n_tries` have failed. Successes do not count, as many references may hold a copy."""
        n_before = len(seeds)
        for candidate in islice(_fresh(ranked, seeds), MAX_VERIFIED):
            seeds.append(verifier.verify(candidate, references.store.features(candidate.recording).sketch, reach_steps))
            if sum(not _is_likely(seed, seeds) for seed in seeds[n_before:]) >= n_tries:
                return

    likely = (places.similarities > LIKELY_SIMILARITY) | (np.arange(len(places)) <= breadth.n_long_shots)
    verify(map(places.candidate, np.flatnonzero(likely).tolist()), breadth.n_long_shots, WIDE_STEPS)
    if screened := bool(breadth.n_screened):
        for part in breadth.parts:
            first, last = (round(share * len(template)) for share in part)
            ranked = screen(template[first:last], start + first, places.only(slice(breadth.n_screened)))
            verify(ranked, breadth.n_finalists, NARROW_STEPS)

    seeds = [replace(seed, similarity=_similarity(seed, asked, references), screened=screened) for seed in seeds]
    seeds.sort(key=lambda seed: -_promise(seed))
    seeds = [replace(seed, crowd=_crowd(seed, seeds, breadth.crowd_rank)) for seed in seeds]
    return [
        seed
        for rank, seed in enumerate(seeds)
        if (rank < breadth.n_hopefuls or _is_likely(seed, seeds) or (rank == 0 and _stands_out(seed)))
        and seed.strength > MIN_STANDING * seed.spread
    ]


def _stands_out(seed: Seed) -> bool:
    return seed.strength > CLEAR_LEAD * math.sqrt(seed.spread * max(seed.crowd, 0))


def _is_likely(seed: Seed, seeds: Sequence[Seed]) -> bool:
    """Say whether the seed is strong, or else is fair and has a twin that is fair too."""
    return seed.strength > PLAIN_STRENGTH or (
        seed.strength > FAIR_STRENGTH
        and any(other.strength > FAIR_STRENGTH and _are_twins(seed, other) for other in seeds)
    )


def _are_twins(one: Seed, other: Seed) -> bool:
    """Say whether two seeds are in different recordings, but at the same tempo and pitch.

    Recordings that hold the same passage give such twins. Chance would give each recording another tempo and pitch.
    """
    return (
        one.candidate.recording != other.candidate.recording
        and abs(one.pitch_bins - other.pitch_bins) <= 1
        and abs(one.tempo / other.tempo - 1) * (one.stop_frame - one.start_frame) < _TWIN_SLIP_FRAMES
    )


def _promise(seed: Seed) -> float:
    return float(seed.strength * 2 ** (seed.similarity / DOUBLING_SIMILARITY))


def _crowd(seed: Seed, seeds: Sequence[Seed], rank: int) -> float:
    """Return the strength at `rank` among the recordings that do not hold the same passage."""
    holders = {each.candidate.recording for each in seeds if each is seed or _are_twins(seed, each)}
    strengths = {each.candidate.recording: each.strength for each in reversed(seeds)}
    others = sorted(strength for recording, strength in strengths.items() if recording not in holders)
    return others[-rank:][0] if len(others) > 1 else seed.other_pitch


def _fresh(candidates: Iterable[Candidate], seeds: Sequence[Seed]) -> Iterator[Candidate]:
    """Yield the candidates that no seed has covered yet. The caller may add to `seeds` in the meantime."""
    for candidate in candidates:
        same = [seed for seed in seeds if seed.candidate.recording == candidate.recording]
        if len(same) < MAX_VERIFIED_PER_RECORDING and not any(
            abs(seed.reference_frame_at(candidate.query_frame) - candidate.reference_frame) < 5
            and abs(seed.tempo / candidate.tempo - 1) < 0.15
            for seed in same
        ):
            yield candidate


def _similarity(seed: Seed, asked: Sequence[Questions], references: References) -> float:
    """Return the mean cosine along the seed's line, for the best view of the probes that are near its pitch."""
    stored = references.store.features(seed.candidate.recording).descriptors
    nearest = min(abs(questions.probe.pitch_bins - seed.pitch_bins) for questions in asked)
    means = [0.0]
    for questions in asked:
        if abs(questions.probe.pitch_bins - seed.pitch_bins) <= nearest + 1:
            places = (
                seed.reference_frame + (questions.frames - seed.query_frame) * seed.tempo
            ) / references.store.window_frames
            inside = (questions.frames >= seed.start_frame) & (questions.frames < seed.stop_frame)
            inside &= (places > -0.5) & (places < len(stored) - 0.5)
            products = np.vdot(questions.vectors[inside], to_vectors(stored[np.rint(places[inside]).astype(int)]))
            means.append(float(products) / (inside.sum() + 0.5))
    return max(means)
