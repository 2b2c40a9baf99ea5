"""Transforms that move audio in time or pitch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acd_core.audio import Floats
from acd_core.edits.ffmpeg import filtered, resampled
from acd_core.edits.overlays import backing_track
from acd_core.transform import Studio, Take

# A stretcher takes samples, their rate in hertz, a tempo and a generator, and changes the tempo but not the pitch.
type Stretcher = Callable[[Floats, int, float, np.random.Generator], Floats]


def atempo(samples: Floats, rate_hz: int, tempo: float, _: np.random.Generator) -> Floats:
    """Change the tempo with FFmpeg's `atempo` filter."""
    # The filter drops the end of its input, so silence is added for it to drop.
    return filtered(np.pad(samples, (0, rate_hz // 4)), rate_hz, f"atempo={tempo}")


def stretch(take: Take, octaves: float, studio: Studio, stretcher: Stretcher = atempo) -> Take:
    """Multiply the tempo by 2 ** `octaves`, and keep the pitch."""
    return _warped(take, stretcher(take.samples, take.rate_hz, 2**octaves, studio.rng), 2**octaves, 0)


def pitch(take: Take, semitones: float, studio: Studio, stretcher: Stretcher = atempo) -> Take:
    """Transpose by `semitones`, and keep the tempo."""
    ratio = 2 ** (semitones / 12)
    slowed = stretcher(take.samples, take.rate_hz, 1 / ratio, studio.rng)
    return _warped(take, resampled(slowed, take.rate_hz * ratio, take.rate_hz), 1, semitones)


def speed(take: Take, semitones: float, studio: Studio) -> Take:
    """Change the tempo and the pitch together, as playing a tape faster or slower does."""
    ratio = 2 ** (semitones / 12)
    return _warped(take, resampled(take.samples, take.rate_hz * ratio, take.rate_hz), ratio, semitones)


def shift(take: Take, share: float, studio: Studio) -> Take:
    """Delay the copy by a `share` of its length, or advance it if that is negative. What no longer fits is lost."""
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
    """Keep a `share` of the copy, from a random place, and put other audio around it."""
    length_s = take.end_s - take.start_s
    skipped_s = studio.rng.uniform(0, (1 - share) * length_s)
    start_s = take.start_s + skipped_s
    inside = slice(round(start_s * take.rate_hz), round((start_s + share * length_s) * take.rate_hz))
    samples = backing_track(take, studio.other)
    samples[inside] = take.samples[inside]
    original_start_s = take.original_start_s + skipped_s * take.tempo
    return replace(
        take, samples=samples, start_s=start_s, end_s=start_s + share * length_s, original_start_s=original_start_s
    )


def _warped(take: Take, samples: Floats, tempo: float, semitones: float) -> Take:
    warped = replace(
        take,
        start_s=take.start_s / tempo,
        end_s=take.end_s / tempo,
        tempo=take.tempo * tempo,
        semitones=take.semitones + semitones,
    )
    return warped.sounding(samples)
