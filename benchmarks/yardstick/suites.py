"""Builds the main set, whose suites of queries are called easy, hard and long."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import sources
from .edits import apply_random_edits
from .programs import new_folder, require_editors
from .queries import Query, Truth, excerpt_start, random_source, write_suite
from .sources import RATE_HZ, Pool, rms

# The chance that a query is cut from each kind of recording.
MIXED_KINDS = {"music": 0.5, "speech": 0.25, "effects": 0.25}
# In this share of the queries the excerpt fills only a half to three quarters of the length, and other music the rest.
PARTIAL_SHARE = 0.2
# Recordings whose names hold the same one of these patterns share audio. The scorer ignores matches between them.
RELATED = ["drum_splash_", "loop_amen"]


@dataclass(frozen=True)
class Suite:
    name: str
    length_s: float
    n_copies: int
    n_distractors: int
    hard_share: float
    kinds: dict[str, float]


# The counts of the two short suites are those of the copy-detection paper's test set.
SUITES = [
    Suite("easy", length_s=4, n_copies=370, n_distractors=1482, hard_share=0.0, kinds=MIXED_KINDS),
    Suite("hard", length_s=4, n_copies=370, n_distractors=1482, hard_share=1.0, kinds=MIXED_KINDS),
    Suite("long", length_s=20, n_copies=150, n_distractors=150, hard_share=0.5, kinds={"music": 1.0}),
]


def make_query(suite: Suite, pool: Pool, outsiders: Pool, rng: np.random.Generator) -> tuple[np.ndarray, Truth]:
    """Cut an excerpt from one of the pool's recordings and edit it. Return its samples and the right answer."""
    kind = str(rng.choice(list(suite.kinds), p=list(suite.kinds.values())))
    source = random_source(pool[kind], rng)
    n_samples = int(suite.length_s * RATE_HZ)
    is_partial = rng.random() < PARTIAL_SHARE
    n_cut = int(n_samples * rng.uniform(0.5, 0.75)) if is_partial else n_samples
    start = excerpt_start(source.samples, n_cut, rng)
    excerpt = source.samples[start : start + n_cut]

    query = Query(excerpt, rng, outsiders, is_hard=rng.random() < suite.hard_share)
    edits = apply_random_edits(query)
    # An edit that slows or delays the audio pushes its end out of the query.
    samples = query.samples[:n_samples]
    copied_s = min(len(excerpt) / RATE_HZ / query.tempo, len(samples) / RATE_HZ - query.delay_s)

    n_before = 0
    if is_partial:
        n_before = int(rng.integers(0, n_samples - len(samples) + 1))
        music = query.background("music", n_samples)
        music = music * rms(samples) / rms(music)
        samples = np.concatenate([music[:n_before], samples, music[n_before + len(samples) :]])
        edits.append("partial")

    peak = rng.uniform(0.2, 0.9)
    query_start_s = n_before / RATE_HZ + query.delay_s
    reference_start_s = start / RATE_HZ
    return samples * peak / np.abs(samples).max(), query.truth(
        source,
        kind,
        edits,
        query_span_s=(query_start_s, query_start_s + copied_s),
        reference_span_s=(reference_start_s, reference_start_s + copied_s * query.tempo),
    )


def _write(suite: Suite, references: Pool, outsiders: Pool, seed: int, folder: Path, n_jobs: int | None) -> None:
    print(f"Making the {suite.name} queries", file=sys.stderr)
    seeds = [seed, SUITES.index(suite)]
    is_copy = np.random.default_rng(seeds).permutation(suite.n_copies + suite.n_distractors) < suite.n_copies

    def make(number: int) -> tuple[np.ndarray, Truth]:
        # Each query has a generator of its own, so the number of threads does not change the set.
        rng = np.random.default_rng([*seeds, number])
        return make_query(suite, references if is_copy[number] else outsiders, outsiders, rng)

    write_suite(folder, suite.name, is_copy.tolist(), make, n_jobs)


def build(target: Path, *, esc10: Path, cache: Path, seed: int, fold: int, n_jobs: int | None = None) -> None:
    """Build the set in the new folder `target`. `cache` keeps the Debian packages."""
    require_editors()
    with new_folder(target) as folder:
        clips = sources.esc10_files(esc10)
        collections = {
            "music": [sources.package_files(package, cache) for package in sources.MUSIC_PACKAGES],
            "speech": [sources.package_files(sources.SPEECH_PACKAGE, cache)],
            "effects": [sources.package_files(sources.EFFECTS_PACKAGE, cache), clips],
        }
        references: Pool = {}
        outsiders: Pool = {}
        for kind, files in collections.items():
            references[kind], outsiders[kind] = sources.split(sources.load(kind, *files), fold)
        sources.copy_files(references, folder / "references")
        sources.copy_files(outsiders, folder / "outsiders")
        (folder / "related.json").write_text(json.dumps(RELATED))
        for suite in SUITES:
            _write(suite, references, outsiders, seed, folder, n_jobs)
