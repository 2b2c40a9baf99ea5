"""Measures how much of a copy's length the records cover, when the copy fades in and out under noise."""

import argparse
from pathlib import Path

import numpy as np
from search import add_yardstick_argument
from yardstick import edits
from yardstick.queries import Query, excerpt_start
from yardstick.sources import RATE_HZ, Source, load, rms

import acd_core

N_COPIES = 40
# Each copy has a length in this range, with other music before and after it.
LENGTHS_S = 12, 30
AROUND_S = 8
# For each condition: the range of the length of both fades, whether the other music fades across, and the range of the
# copy's level over that of noise throughout.
CONDITIONS = {
    "cut": ((0, 0), False, None),
    "fades": ((1, 5), False, None),
    "crossfades": ((1, 5), True, None),
    "noise": ((0, 0), False, (-3, 10)),
    "fades and noise": ((1, 5), False, (0, 15)),
}


def music_in(folder: Path) -> list[Source]:
    return load("music", {path.stem: path for path in sorted(folder.glob("*music*"))})


def excerpt(source: Source, length_s: float, rng: np.random.Generator) -> np.ndarray:
    n_samples = round(length_s * RATE_HZ)
    samples = np.resize(source.samples[excerpt_start(source.samples, n_samples, rng) :], n_samples)
    return samples / rms(samples)


def make_query(condition: str, source: Source, other: Source, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return a query, and the length of its copy, which starts after AROUND_S."""
    fades_s, is_crossfaded, snrs_db = CONDITIONS[condition]
    copy = Query(excerpt(source, rng.uniform(*LENGTHS_S), rng), rng, outsiders={})
    rng.choice([edits.equalise, edits.codec, edits.speed, edits.compand])(copy)
    length_s = len(copy.samples) / RATE_HZ
    around = excerpt(other, length_s + 2 * AROUND_S, rng)
    times_s = np.arange(len(around)) / RATE_HZ - AROUND_S
    gains = (np.minimum(times_s, length_s - times_s) / (rng.uniform(*fades_s) + 1e-6)).clip(0, 1)
    samples = np.resize(np.pad(copy.samples / rms(copy.samples), AROUND_S * RATE_HZ), len(around)) * gains
    samples += around * (1 - gains if is_crossfaded else gains == 0)
    if snrs_db:
        samples += rng.standard_normal(len(samples)) * 10 ** (-rng.uniform(*snrs_db) / 20)
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32), length_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    yardstick = parser.parse_args().yardstick
    originals, others = music_in(yardstick / "references"), music_in(yardstick / "outsiders")
    with acd_core.Library.temporary() as library:
        library.add([source.path for source in originals])
        print(f"{'':16}{'found':>8}{'covered':>10}{'overshoot':>12}")
        for condition in CONDITIONS:
            rng, shares, overshoots_s = np.random.default_rng(0), [], []
            for _ in range(N_COPIES):
                source, other = (pool[rng.integers(len(pool))] for pool in (originals, others))
                samples, length_s = make_query(condition, source, other, rng)
                found = library.match(samples, sample_rate_hz=RATE_HZ)
                spans_s = [
                    (each.query_start, each.query_end) for each in found if Path(each.reference).stem == source.name
                ]
                if spans_s:
                    covered_s = np.ptp(np.clip(spans_s, AROUND_S, AROUND_S + length_s), axis=1).sum()
                    shares.append(covered_s / length_s)
                    overshoots_s.append(np.ptp(spans_s, axis=1).sum() - covered_s)
            print(f"{condition:16}{len(shares):8}{np.mean(shares):10.3f}{np.mean(overshoots_s):10.2f} s")


if __name__ == "__main__":
    main()
