"""Reads training audio and makes really edited copies, since a spectrogram cannot truly be stretched or encoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acd_core.audio import Floats, listen, split
from acd_core.edits import Studio, Take, colours, effects, timing
from acd_core.errors import DecodeError
from acd_core.excerpts import read_mono
from acd_core.neural.frontend import BINS_PER_SEMITONE, FRAME_S, spectrogram
from acd_core.training.corpus import QUIET_POWER, Copy, Recording, name_hash, quantise

# As in a dataset, so that the codecs have their usual range.
RATE_HZ = 16_000
COPY_S = 6.0
MIN_RECORDING_S = 0.5
# A recording of n seconds gets n ** FAVOUR / SPACING copies, so that short sounds count for more.
FAVOUR, SPACING = 0.75, 3.6

# A transform, its weight among the others of its stage, and the range of its amount.
Choice = tuple[Callable[[Take, float, Studio], Take], float, tuple[float, float]]

_STRETCHERS = ((timing.atempo, 1), (effects.spliced, 2), (effects.phase_vocoded, 3))
_WARPS: list[Choice] = [
    *((partial(timing.stretch, stretcher=each), weight, (-0.52, 0.52)) for each, weight in _STRETCHERS),
    *((partial(timing.pitch, stretcher=each), weight, (-5.3, 5.3)) for each, weight in _STRETCHERS),
    (timing.speed, 5, (-5.3, 5.3)),
]
_COLOURS: list[Choice] = [
    (colours.reverb, 1, (0.15, 2)),
    (effects.hall, 2, (0.5, 3.5)),
    (effects.echo, 2, (0.15, 0.8)),
    (effects.overdrive, 2, (0, 28)),
    (effects.compress, 1, (0.3, 0.8)),
    (colours.vocoder, 1.2, (150, 64)),
]
_CODECS: list[Choice] = [
    (partial(colours.codec, "mp3"), 3, (4, 30)),
    (partial(colours.codec, "aac"), 0.5, (10, 30)),
    (partial(colours.codec, "opus"), 2, (6, 12)),
]
# Each stage, and the chance that a copy goes through it. Overlays and filters are cheap to add later.
_STAGES = ((_WARPS, 0.72), (_COLOURS, 0.5), (_CODECS, 0.3))


def read_recording(seed: int, path: str) -> Recording | Exception | None:
    """Decode one file, in any process."""
    try:
        samples = np.concatenate(list(read_mono(path, RATE_HZ)))
    except DecodeError as error:
        return error
    return recording_of(path, samples, np.random.default_rng([seed, name_hash(path), len(samples)]))


def recording_of(name: str, samples: Floats, rng: np.random.Generator) -> Recording | None:
    """Put the loudest frame at 0 dB, and trim the quiet ends. With too little sound, return None."""
    if len(samples) < MIN_RECORDING_S * RATE_HZ:
        return None
    power = power_of(samples, RATE_HZ)
    peak = power.sum(axis=1).max() + 1e-12
    loud = np.flatnonzero(power.sum(axis=1) > QUIET_POWER * peak)
    if not len(loud) or np.ptp(loud) * FRAME_S < MIN_RECORDING_S:
        return None
    start, stop = max(0, loud[0] - 4), loud[-1] + 5
    kept = samples[round(start * FRAME_S * RATE_HZ) : round(stop * FRAME_S * RATE_HZ)]
    copies = [
        Copy(
            quantise(power_of(take.samples, RATE_HZ) / peak),
            take.original_start_s / FRAME_S,
            take.tempo,
            take.semitones * BINS_PER_SEMITONE,
        )
        for take in _edited(kept, rng)
    ]
    return Recording(name, quantise(power[start:stop] / peak), copies)


def power_of(samples: Floats, rate_hz: int) -> Floats:
    return np.concatenate(list(spectrogram(listen(split(samples[None], rate_hz)))))


def _edited(samples: Floats, rng: np.random.Generator) -> Iterator[Take]:
    """Yield copies of random stretches of a recording at RATE_HZ, each as loud as its original."""
    studio = Studio(rng, lambda: samples, lambda: samples)
    length = min(len(samples), round(COPY_S * RATE_HZ))
    quiet = 0.02 * samples.std()
    for _ in range(int((len(samples) / RATE_HZ) ** FAVOUR / SPACING + rng.random())):
        start = int(rng.integers(len(samples) - length + 1))
        # There is room for the slowest tempo.
        clip = np.pad(samples[start : start + length], (0, length // 2))
        original = take = Take(clip, RATE_HZ, 0.0, length / RATE_HZ, start / RATE_HZ)
        if original.rms <= quiet:
            continue
        for choices, chance in _STAGES:
            if rng.random() < chance:
                weights = np.array([weight for _, weight, _ in choices])
                apply, _, (first, last) = choices[rng.choice(len(choices), p=weights / weights.sum())]
                take = apply(take, first + (last - first) * rng.random(), studio)
            take = replace(take, samples=take.samples[: round(take.end_s * RATE_HZ)])
        yield take.sounding(take.samples * original.rms / (take.rms + 1e-9))
