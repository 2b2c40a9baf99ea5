"""Reads training audio, and edits copies of it as waveforms.

Stretchers and codecs leave artefacts that no edit of a spectrogram can imitate, so these copies are made in advance.
The values in this file were set by hand, and the shipped model was trained with them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from acd_core.audio import Floats, listen, split
from acd_core.edits import Studio, Take, colours, effects, timing
from acd_core.errors import DecodeError
from acd_core.excerpts import read_mono
from acd_core.neural.frontend import BINS_PER_SEMITONE, FRAME_S, spectrogram
from acd_core.training.corpus import QUIET_POWER, Copy, Recording, name_hash, quantise

# This is a dataset's default rate, so that the codecs behave as they do there.
RATE_HZ = 16_000
COPY_S = 6.0
MIN_RECORDING_S = 0.5
# A recording of n seconds gets n ** COPIES_EXPONENT / COPIES_DIVISOR copies on average. The exponent is under 1 so that
# short sounds count for more.
COPIES_EXPONENT = 0.75
COPIES_DIVISOR = 3.6
# A stretch is not copied if its level is under this share of the whole recording's.
_QUIET_SHARE = 0.02
# This many quiet frames are kept at each end of a recording.
_MARGIN_FRAMES = 4


class Choice(NamedTuple):
    """A transform, its weight among the others of its stage, and the range of its amount."""

    apply: Callable[[Take, float, Studio], Take]
    weight: float
    amounts: tuple[float, float]


_STRETCHER_WEIGHTS = {timing.atempo: 1, effects.spliced: 2, effects.phase_vocoded: 3}


def _warps(max_octaves: float, max_semitones: float, share: float) -> Iterator[Choice]:
    """Yield changes of tempo, of pitch, and of both as a change of speed. `share` scales their weights."""
    for stretcher, weight in _STRETCHER_WEIGHTS.items():
        yield Choice(partial(timing.stretch, stretcher=stretcher), share * weight, (-max_octaves, max_octaves))
        yield Choice(partial(timing.pitch, stretcher=stretcher), share * weight, (-max_semitones, max_semitones))
    yield Choice(timing.speed, share * 5, (-max_semitones, max_semitones))


_WARPS = [*_warps(0.52, 5.3, share=0.8), *_warps(1, 12, share=0.2)]
_COLOURS = [
    Choice(colours.reverb, weight=1, amounts=(0.15, 2)),
    Choice(effects.hall, weight=2, amounts=(0.5, 3.5)),
    Choice(effects.distant, weight=1.5, amounts=(0.2, 1.6)),
    Choice(effects.echo, weight=2, amounts=(0.15, 0.8)),
    Choice(effects.overdrive, weight=2, amounts=(0, 28)),
    Choice(effects.compress, weight=1, amounts=(0.3, 0.8)),
    Choice(colours.vocoder, weight=1.2, amounts=(150, 64)),
]
_CODECS = [
    Choice(partial(colours.codec, "mp3"), weight=3, amounts=(4, 30)),
    Choice(partial(colours.codec, "aac"), weight=0.5, amounts=(10, 30)),
    Choice(partial(colours.codec, "opus"), weight=2, amounts=(6, 12)),
]
# Each stage comes with the chance that a copy goes through it. Overlays and filters are left to each training step,
# because they are cheap to apply to a spectrogram.
type Stages = Sequence[tuple[Sequence[Choice], float]]
STAGES: Stages = ((_WARPS, 0.72), (_COLOURS, 0.5), (_CODECS, 0.3))


def read_recording(seed: int, path: str) -> Recording | Exception | None:
    """Decode one file and edit its copies. An error is returned and not raised, so that the other files go on."""
    try:
        samples = np.concatenate(list(read_mono(path, RATE_HZ)))
    except DecodeError as error:
        return error
    return recording_of(path, samples, np.random.default_rng([seed, name_hash(path), len(samples)]))


def recording_of(name: str, samples: Floats, rng: np.random.Generator) -> Recording | None:
    """Return the spectrogram of mono audio at RATE_HZ with its edited copies, or None if it has too little sound.

    The loudest frame is put at 0 dB, and the quiet ends are trimmed.
    """
    if len(samples) < MIN_RECORDING_S * RATE_HZ:
        return None
    power = power_of(samples, RATE_HZ)
    peak = float(power.sum(axis=1).max()) + 1e-12
    if not (frames := kept_frames(power)):
        return None
    start, stop = frames.start, frames.stop
    kept = samples[round(start * FRAME_S * RATE_HZ) : round(stop * FRAME_S * RATE_HZ)]
    # Adding a random fraction rounds the number of copies up or down without bias.
    n_copies = int((len(kept) / RATE_HZ) ** COPIES_EXPONENT / COPIES_DIVISOR + rng.random())
    return Recording(name, quantise(power[start:stop] / peak), edited_copies(kept, peak, n_copies, rng))


def kept_frames(power: Floats) -> range:
    """Return the frames that are left when the quiet ends are trimmed, or none if there is too little sound."""
    loudness = power.sum(axis=1)
    loud = np.flatnonzero(loudness > QUIET_POWER * (loudness.max() + 1e-12))
    if not len(loud) or np.ptp(loud) * FRAME_S < MIN_RECORDING_S:
        return range(0)
    return range(max(0, loud[0] - _MARGIN_FRAMES), loud[-1] + _MARGIN_FRAMES + 1)


def edited_copies(samples: Floats, peak_power: float, n_copies: int, rng: np.random.Generator) -> list[Copy]:
    """Return up to `n_copies` copies of mono audio at RATE_HZ, with their levels relative to `peak_power`."""
    return [
        Copy(
            quantise(power_of(take.samples, RATE_HZ) / peak_power),
            take.original_start_s / FRAME_S,
            take.tempo,
            take.semitones * BINS_PER_SEMITONE,
        )
        for take in _edited(samples, n_copies, rng)
    ]


def power_of(samples: Floats, rate_hz: int) -> Floats:
    """Return the front end's power spectrogram of mono samples, shaped (n_frames, N_BINS)."""
    return np.concatenate(list(spectrogram(listen(split(samples[None], rate_hz)))))


def _edited(samples: Floats, n_copies: int, rng: np.random.Generator) -> Iterator[Take]:
    """Yield copies of random stretches of a recording at RATE_HZ, each as loud as its original."""
    studio = Studio(rng, lambda: samples, lambda: samples)
    length = min(len(samples), round(COPY_S * RATE_HZ))
    quiet = _QUIET_SHARE * samples.std()
    for _ in range(n_copies):
        if (original := random_excerpt(samples, length, rng)).rms > quiet:
            yield edited_at_random(original, STAGES, studio)


def random_excerpt(samples: Floats, n_samples: int, rng: np.random.Generator) -> Take:
    """Return a take of a stretch of a recording at RATE_HZ, with room to grow at the slowest tempo."""
    start = int(rng.integers(len(samples) - n_samples + 1))
    padded = np.pad(samples[start : start + n_samples], (0, n_samples))
    return Take(padded, RATE_HZ, start_s=0.0, end_s=n_samples / RATE_HZ, original_start_s=start / RATE_HZ)


def edited_at_random(original: Take, stages: Stages, studio: Studio) -> Take:
    """Put a take through some of the stages. The result is cut off where the copy ends, and is as loud as it was."""
    take, rng = original, studio.rng
    for choices, chance in stages:
        if rng.random() < chance:
            weights = np.array([choice.weight for choice in choices])
            choice = choices[rng.choice(len(choices), p=weights / weights.sum())]
            first, last = choice.amounts
            take = choice.apply(take, first + (last - first) * rng.random(), studio)
        take = replace(take, samples=take.samples[: round(take.end_s * RATE_HZ)])
    return take.sounding(take.samples * original.rms / (take.rms + 1e-9))
