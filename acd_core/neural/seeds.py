"""Verifies one chunk's candidates, and chooses the seeds that are worth following."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.budgets import SearchBudget
from acd_core.neural.features import to_vectors
from acd_core.neural.query import UNCHANGED, QueryVectors
from acd_core.neural.retrieve import Candidate, Candidates, References
from acd_core.neural.scan import Peak
from acd_core.neural.screen import Screen
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.verify import NARROW_STEPS, WIDE_STEPS, Seed, Verifier

# All the values in this file were set by hand. Looser values verify and follow more lines, which finds fainter copies
# and takes more time.
# At most this many candidates are verified from one ranking, and this many in one recording from all rankings.
MAX_VERIFIED = 20
MAX_VERIFIED_PER_RECORDING = 4
# A candidate with this similarity is worth verifying wherever it ranks.
LIKELY_SIMILARITY = 0.68
# A seed is never followed unless its z-score is this many times the spread of the lines around it.
MIN_SPREADS = 3.5
# The best seed is followed, however weak, if its z-score is this many times the geometric mean of that spread and the
# background.
CLEAR_LEAD = 2.4
# Three levels of `Seed.z_score`. A fair seed is followed if another recording has a twin of it. A strong seed needs
# no twin. A sure seed may count as a close copy, which narrows the search while its track lasts.
FAIR_Z_SCORE = 8.0
STRONG_Z_SCORE = 14.0
SURE_Z_SCORE = 26.0
# The tempos of twins are so close that their lines drift apart by less than this over the length of a seed.
_TWIN_SLIP_FRAMES = 4
# This much more of the descriptors' similarity or margin is worth as much as a doubled z-score.
DOUBLING_SIMILARITY = 0.35
# A seed covers a candidate if their lines are within this many frames, and their tempos within this share.
_SAME_LINE_FRAMES = 5
_SAME_LINE_TEMPO_SHARE = 0.15
# A peak of a scan is followed if it has the first height, and is so many times as high as the peak at the rank
# _CHANCE_PEAK. A peak with the second height needs no lead, since many recordings may hold the same passage.
MIN_PEAK_HEIGHT, STRONG_PEAK_HEIGHT = 4.6, 7.0
MIN_PEAK_LEAD = 1.17
_CHANCE_PEAK = 3
# This is about that peak's height in a library of some hours. It stands in where there are too few recordings.
_USUAL_CHANCE_HEIGHT = 4.15


def find_seeds(
    references: References,
    candidates: Candidates,
    query: Sequence[QueryVectors],
    template: Floats,
    start: int,
    budget: SearchBudget,
) -> list[Seed]:
    """Return the seeds to follow, best first. `template` begins at query frame `start`."""
    verifier, seeds = Verifier(template, start), list[Seed]()

    def has_enough() -> bool:
        return references.are_enough(seed.candidate.recording for seed in seeds if seed.z_score > SURE_Z_SCORE)

    def verify(ranked: Iterable[Candidate], n_tries: int, reach_steps: int) -> None:
        """Verify in order until `n_tries` have failed. Successes do not count, as many references may hold a copy."""
        n_before = len(seeds)
        for candidate in islice(_not_yet_verified(ranked, seeds), MAX_VERIFIED):
            seeds.append(verifier.verify(candidate, references.store.features(candidate.recording).sketch, reach_steps))
            if sum(not _is_likely(seed, seeds) for seed in seeds[n_before:]) >= n_tries or has_enough():
                return

    is_likely = (candidates.similarities > LIKELY_SIMILARITY) | (np.arange(len(candidates)) < budget.n_unscreened)
    verify((candidates[number] for number in np.flatnonzero(is_likely).tolist()), budget.n_unscreened, WIDE_STEPS)
    for part in budget.screened_parts if budget.n_screened and not has_enough() else ():
        first, last = (round(share * len(template)) for share in part)
        screen = Screen(candidates, start + first, start + last)
        verify(screen.ranked(template[first:last]), budget.n_screened, NARROW_STEPS)

    for seed in seeds:
        seed.similarity = _similarity(seed, query, references)
        seed.screened = bool(budget.n_screened)
    seeds.sort(key=lambda seed: -seed.z_score * 2 ** (seed.similarity / DOUBLING_SIMILARITY))
    for seed in seeds:
        _note_rivals(seed, seeds, budget.background_rank)
    return [seed for rank, seed in enumerate(seeds) if _is_worth_following(seed, rank, seeds, budget)]


def scanned_seeds(
    references: References, peaks: Sequence[Peak], query: Sequence[QueryVectors], template: Floats, start: int
) -> Iterator[Seed]:
    """Yield a seed for each peak of a scan that stands out. `template` begins at query frame `start`."""
    if not peaks or peaks[0].height < MIN_PEAK_HEIGHT:
        return
    chance_height = peaks[_CHANCE_PEAK].height if len(peaks) > _CHANCE_PEAK else _USUAL_CHANCE_HEIGHT
    for peak in peaks:
        lead = peak.height / max(chance_height, 1)
        if peak.height < MIN_PEAK_HEIGHT or (lead < MIN_PEAK_LEAD and peak.height < STRONG_PEAK_HEIGHT):
            continue
        seed = _verified(peak, references, template, start)
        seed.similarity = _similarity(seed, query, references)
        seed.scan_height, seed.scan_lead = peak.height, lead
        # The other peaks are not verified, so their z-scores are estimated from their heights.
        others = [other.height for other in peaks if other is not peak]
        seed.background = seed.z_score / lead
        seed.runner_up = seed.z_score * max(others, default=0) / peak.height
        seed.n_twins = sum(height > STRONG_PEAK_HEIGHT for height in others)
        yield seed


def _verified(peak: Peak, references: References, template: Floats, start: int) -> Seed:
    # The verifier reads every second frame, so it is given those that lie on the sketch's rows.
    past_row = peak.reference_frame % ROW_FRAMES
    pivot, reference_frame = len(template) // 2 - past_row, peak.reference_frame - past_row
    first = pivot % ROW_FRAMES
    candidate = Candidate(peak.recording, start + pivot, reference_frame, peak.probe.tempo, similarity=0)
    sketch, reach_steps = references.store.features(peak.recording).sketch, int(peak.probe != UNCHANGED)
    return Verifier(template[first:], start + first).verify(candidate, sketch, reach_steps)


def _is_worth_following(seed: Seed, rank: int, seeds: Sequence[Seed], budget: SearchBudget) -> bool:
    if seed.z_score <= max(MIN_SPREADS * seed.spread, budget.min_z_score):
        return False
    if _is_likely(seed, seeds):
        return True
    if rank == 0 and seed.z_score > CLEAR_LEAD * math.sqrt(seed.spread * max(seed.background, 0)):
        return True
    lead = seed.z_score / max(seed.background, 1) * 2 ** (seed.candidate.margin / DOUBLING_SIMILARITY)
    return rank < budget.n_weak_seeds and lead > budget.min_weak_lead


def _is_likely(seed: Seed, seeds: Sequence[Seed]) -> bool:
    """Say whether the seed is strong, or else is fair and has a twin that is fair too."""
    return seed.z_score > STRONG_Z_SCORE or (
        seed.z_score > FAIR_Z_SCORE and any(other.z_score > FAIR_Z_SCORE and _are_twins(seed, other) for other in seeds)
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


def _note_rivals(seed: Seed, seeds: Sequence[Seed], rank: int) -> None:
    """Fill in how the other recordings fit. The background is the z-score at `rank` among those that are no twins."""
    holders = {each.candidate.recording for each in seeds if each is seed or _are_twins(seed, each)}
    z_scores = {each.candidate.recording: each.z_score for each in reversed(seeds)}
    others = sorted(z_score for recording, z_score in z_scores.items() if recording not in holders)
    seed.background = others[-rank:][0] if len(others) > 1 else seed.other_pitch
    seed.runner_up = max((z_scores[each] for each in z_scores.keys() - {seed.candidate.recording}), default=0)
    seed.n_twins = len(holders) - 1


def _not_yet_verified(candidates: Iterable[Candidate], seeds: Sequence[Seed]) -> Iterator[Candidate]:
    """Yield the candidates that no seed covers. The caller may add to `seeds` in the meantime."""
    for candidate in candidates:
        same = [seed for seed in seeds if seed.candidate.recording == candidate.recording]
        if len(same) < MAX_VERIFIED_PER_RECORDING and not any(
            abs(seed.reference_frame_at(candidate.query_frame) - candidate.reference_frame) < _SAME_LINE_FRAMES
            and abs(seed.tempo / candidate.tempo - 1) < _SAME_LINE_TEMPO_SHARE
            for seed in same
        ):
            yield candidate


def _similarity(seed: Seed, query: Sequence[QueryVectors], references: References) -> float:
    """Return the mean cosine along the seed's line, for the best view of the probes that are near its pitch."""
    stored = references.store.features(seed.candidate.recording).descriptors
    nearest_bins = min(abs(series.probe.pitch_bins - seed.pitch_bins) for series in query)
    means = [0.0]
    for series in query:
        if abs(series.probe.pitch_bins - seed.pitch_bins) <= nearest_bins + 1:
            windows = seed.reference_frame_at(series.frames) / references.store.window_frames
            inside = (series.frames >= seed.start_frame) & (series.frames < seed.stop_frame)
            inside &= (windows > -0.5) & (windows < len(stored) - 0.5)
            total = np.vdot(series.vectors[inside], to_vectors(stored[np.rint(windows[inside]).astype(int)]))
            means.append(float(total) / (inside.sum() + 0.5))
    return max(means)
