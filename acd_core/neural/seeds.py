"""From one chunk's candidates and template to the lines that are worth following."""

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

MAX_VERIFIED, MAX_VERIFIED_PER_RECORDING = 20, 4
# A candidate this similar is verified although it is not among the long shots.
LIKELY_SIMILARITY = 0.68
# A seed that is not this many times the spread of the lines around it is never followed.
MIN_STANDING = 3.5
# The best is followed, however weak, if it is this many times the mean of that spread and the others' strength.
CLEAR_LEAD = 2.4
FAIR_STRENGTH, PLAIN_STRENGTH, SURE_STRENGTH = 8.0, 14.0, 26.0
_TWIN_SLIP_FRAMES = 4
# In the ranking, this much more of the descriptors' similarity is worth a doubled strength.
DOUBLING_SIMILARITY = 0.35


def find_seeds(
    references: References, places: Places, asked: Sequence[Questions], template: Floats, start: int, breadth: Breadth
) -> list[Seed]:
    """Return seeds, strongest first. `template` begins at query frame `start`."""
    verifier, seeds = Verifier(template, start), list[Seed]()

    def verify(ranked: Iterable[Candidate], n_tries: int, reach_steps: int) -> None:
        """Go down the list until `n_tries` have come to nothing. Many references may hold the same passage."""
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
    """Say whether it is strong, or else is fair and has a twin, as the holders of one passage do."""
    return seed.strength > PLAIN_STRENGTH or (
        seed.strength > FAIR_STRENGTH
        and any(other.strength > FAIR_STRENGTH and _are_twins(seed, other) for other in seeds)
    )


def _are_twins(one: Seed, other: Seed) -> bool:
    """Chance gives each recording another tempo and pitch."""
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
    """Skip the places that `seeds` already hold, as it grows."""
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
