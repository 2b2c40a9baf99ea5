"""Transforms that move audio in time or pitch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acd_core.audio import Floats
from acd_core.edits.ffmpeg import filtered, resampled
from acd_core.edits.overlays import bed
from acd_core.transform import Studio, Take

# Takes samples, their rate and a tempo.
Stretcher = Callable[[Floats, int, float, np.random.Generator], Floats]


def atempo(samples: Floats, rate_hz: int, tempo: float, _: np.random.Generator) -> Floats:
    # The filter drops the last of its input.
    return filtered(np.pad(samples, (0, rate_hz // 4)), rate_hz, f"atempo={tempo}")


def stretch(take: Take, octaves: float, studio: Studio, stretcher: Stretcher = atempo) -> Take:
    return _warped(take, stretcher(take.samples, take.rate_hz, 2**octaves, studio.rng), 2**octaves, 0)


def pitch(take: Take, semitones: float, studio: Studio, stretcher: Stretcher = atempo) -> Take:
    ratio = 2 ** (semitones / 12)
    slowed = stretcher(take.samples, take.rate_hz, 1 / ratio, studio.rng)
    return _warped(take, resampled(slowed, take.rate_hz * ratio, take.rate_hz), 1, semitones)


def speed(take: Take, semitones: float, studio: Studio) -> Take:
    ratio = 2 ** (semitones / 12)
    return _warped(take, resampled(take.samples, take.rate_hz * ratio, take.rate_hz), ratio, semitones)


def shift(take: Take, share: float, studio: Studio) -> Take:
    """Start later, or with a negative share earlier, by so much of the copy's length. What falls outside is lost."""
    n_samples = round(share * (take.end_s - take.start_s) * take.rate_hz)
    by_s = n_samples / take.rate_hz
    lost_s = max(0, -(take.start_s + by_s))
    moved = replace(
        take,
        start_s=take.start_s + by_s + lost_s,
        end_s=take.end_s + by_s,
        original_start_s=take.original_start_s + lost_s * take.tempo,
    )
    return moved.sounding(np.pad(take.samples, (max(0, n_samples), 0))[max(0, -n_samples) :])


def partial(take: Take, share: float, studio: Studio) -> Take:
    """Keep this share of the copy, with other audio around it."""
    length_s = take.end_s - take.start_s
    skipped_s = studio.rng.uniform(0, (1 - share) * length_s)
    start_s = take.start_s + skipped_s
    inside = slice(round(start_s * take.rate_hz), round((start_s + share * length_s) * take.rate_hz))
    samples = bed(take, studio.other)
    samples[inside] = take.samples[inside]
    original_start_s = take.original_start_s + skipped_s * take.tempo
    return replace(
        take, samples=samples, start_s=start_s, end_s=start_s + share * length_s, original_start_s=original_start_s
    )


def _warped(take: Take, samples: Floats, tempo: float, semitones: float) -> Take:
    times = {"start_s": take.start_s / tempo, "end_s": take.end_s / tempo, "tempo": take.tempo * tempo}
    return replace(take, **times, semitones=take.semitones + semitones).sounding(samples)  # type: ignore[arg-type]
