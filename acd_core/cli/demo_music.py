"""A small synthetic collection with copies and edits in it, for `acd demo` and the tests."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from acd_core.audio import Floats

RATE_HZ = 22_050
# The numbers in this file were set by hand, to give something like music. Many tests depend on the exact samples.
_MINOR_SCALE_SEMITONES = np.array([0, 2, 3, 5, 7, 8, 10])


class _Voice(NamedTuple):
    octave: int
    # The length of each note is drawn from these.
    lengths_beats: tuple[float, ...]
    gain: float


_MELODY = _Voice(octave=2, lengths_beats=(0.5, 0.5, 1), gain=0.11)
_HARMONY = _Voice(octave=1, lengths_beats=(0.5, 1, 1.5), gain=0.07)
_BASS = _Voice(octave=0, lengths_beats=(1, 2), gain=0.1)
_DRUM_GAINS = (0.01, 0.03, 0.07)


def compose(seed: int, duration_s: float, *, key_hz: float | None = None) -> Floats:
    """Return a tune with a melody, a bass line and drums, which differs with the seed and never repeats."""
    rng = np.random.default_rng(seed)
    beat_s = rng.uniform(0.38, 0.62)
    # A key is drawn even if one is given, so that the notes are the same in any key.
    drawn_key_hz = 110 * 2 ** rng.uniform(0, 1)
    key_hz = key_hz or drawn_key_hz
    # Each note rings for a second, so the last ones need room past the end.
    tune = np.zeros(round((duration_s + 2) * RATE_HZ), np.float32)
    times_s = np.arange(RATE_HZ, dtype=np.float32) / RATE_HZ

    def play(start_s: float, sound: Floats) -> None:
        tune[round(start_s * RATE_HZ) :][: len(sound)] += sound

    for voice in (_MELODY, _HARMONY, _BASS):
        # A note is a sine that modulates its own phase. A greater modulation index gives it more harmonics.
        modulation_index = rng.uniform(0.8, 3)
        decay_per_s = rng.uniform(4, 8)
        start_s = 0.0
        while start_s < duration_s:
            pitch_hz = key_hz * 2 ** (voice.octave - 0.5 + rng.choice(_MINOR_SCALE_SEMITONES) / 12)
            phase = np.float32(2 * np.pi * pitch_hz) * times_s
            envelope = np.minimum(times_s * 200, 1) * np.exp(-decay_per_s * times_s) * (1 - times_s)
            gain = voice.gain * rng.uniform(0.6, 1)
            play(start_s, gain * envelope * np.sin(phase + modulation_index * np.sin(phase)))
            start_s += beat_s * rng.choice(voice.lengths_beats)
    # A drum hit is a quarter of a second of decaying noise, on every half beat.
    for start_s in np.arange(0, duration_s, beat_s / 2):
        hit = rng.standard_normal(RATE_HZ // 4, np.float32) * np.exp(-30 * times_s[: RATE_HZ // 4])
        play(start_s, hit * rng.choice(_DRUM_GAINS))
    return tune[: round(duration_s * RATE_HZ)]


def sped_up(audio: Floats, factor: float) -> Floats:
    """Play `audio` faster by `factor`, which raises its pitch too."""
    faster: Floats = soxr.resample(audio, RATE_HZ * factor, RATE_HZ)
    return faster


def write_collection(folder: Path) -> Iterator[tuple[str, str]]:
    """Write the files, yielding each one's name and how it was made."""
    sunrise, harbour, lantern, chatter = (compose(seed, duration_s) for seed, duration_s in enumerate((40, 35, 30, 32)))
    muffled = np.convolve(harbour, np.full(6, 1 / 6), "same")
    mixtape = chatter.copy()
    mixtape[10 * RATE_HZ : 22 * RATE_HZ] *= 0.4
    mixtape[10 * RATE_HZ : 22 * RATE_HZ] += sped_up(harbour[5 * RATE_HZ :], 0.9)[: 12 * RATE_HZ]
    collection: dict[str, tuple[NDArray[np.floating], str]] = {
        "sunrise.flac": (sunrise, "a tune"),
        "sunrise-copy.wav": (sunrise, "the same samples"),
        "sunrise-quiet.ogg": (sunrise / 2, "quieter, and encoded with loss"),
        "sunrise-fast.flac": (sped_up(sunrise, 1.2), "played 20% faster"),
        "harbour.flac": (harbour, "another tune"),
        "harbour-muffled.flac": (muffled, "with its treble cut"),
        "mixtape.flac": (mixtape, "other music, with 12 s of harbour slowed down and mixed in at 0:10"),
        "lantern.flac": (lantern, "an unrelated tune"),
        "silence.wav": (np.zeros(5 * RATE_HZ), "nothing at all"),
    }
    for name, (audio, description) in collection.items():
        # The samples are rounded here, because libsndfile rounds floats differently for each format.
        soundfile.write(folder / name, np.rint(audio * 32_767).astype(np.int16), RATE_HZ)
        yield name, description
