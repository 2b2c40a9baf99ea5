"""Builds the frontier set: music under conditions that are at or beyond the limits of today's systems.

The conditions follow those in published comparisons, but the rooms and phones are simulated. Their ranges were set by
hand.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from . import sources
from .edits import codec
from .programs import new_folder, require_editors
from .queries import Query, Truth, excerpt_start, random_source, write_suite
from .sources import RATE_HZ, Pool, rms

# Each condition has this many queries of either sort.
N_COPIES = 50
N_DISTRACTORS = 25
PEAK = 0.7


def _unbroken_speech(query: Query) -> np.ndarray:
    """Return speech as long as the query, joined from excerpts of 2 s at an even level."""
    n_each = 2 * RATE_HZ
    excerpts = [query.background("speech", n_each) for _ in range(len(query.samples) // n_each + 1)]
    return np.concatenate([excerpt / rms(excerpt) for excerpt in excerpts])[: len(query.samples)]


def _crowd(query: Query) -> np.ndarray:
    """Return a field recording as long as the query, with three people talking over it."""
    ambience = query.background("effects")
    return ambience / rms(ambience) + sum(_unbroken_speech(query) for _ in range(3)) / 2


def _reverberate(query: Query, *, rt60_s: float, direct_to_reverberant_db: float) -> None:
    """Play the query in a room, whose reflections are noise that starts after 3 ms and falls by 60 dB in `rt60_s`."""
    times_s = np.arange(int(rt60_s * RATE_HZ)) / RATE_HZ
    reflections = query.rng.standard_normal(len(times_s)) * 10 ** (-3 * times_s / rt60_s) * (times_s > 0.003)
    response = reflections / np.linalg.norm(reflections)
    response[0] = 10 ** (direct_to_reverberant_db / 20)
    query.samples = fftconvolve(query.samples, response)[: len(query.samples)]


def noisy_room(query: Query) -> None:
    query.overlay(_crowd(query), snr_db=query.rng.uniform(0, 10))
    _reverberate(query, rt60_s=query.rng.uniform(0.2, 0.8), direct_to_reverberant_db=query.rng.uniform(-3, 6))


def far_phone(query: Query) -> None:
    """Play the query through a small loudspeaker, and record it from across a large and noisy room."""
    query.sox("highpass", query.rng.uniform(200, 500), "overdrive", 6)
    _reverberate(query, rt60_s=query.rng.uniform(0.6, 1.5), direct_to_reverberant_db=query.rng.uniform(-12, -5))
    query.overlay(_crowd(query), snr_db=query.rng.uniform(-5, 5))
    codec(query)


def under_speech(query: Query, *, under_db: float) -> None:
    """Make the query a music bed, which is what broadcasters call quiet music under a speaker."""
    query.overlay(_unbroken_speech(query), snr_db=-under_db)
    codec(query)


def extreme_tempo(query: Query) -> None:
    query.tempo = 2 ** query.with_random_sign(query.rng.uniform(0.5, 1))
    query.sox("tempo", query.tempo)


def extreme_pitch(query: Query) -> None:
    query.semitones = query.with_random_sign(query.rng.uniform(5, 12))
    query.rubberband("--pitch", query.semitones)


def extreme_speed(query: Query) -> None:
    query.change_speed(query.with_random_sign(query.rng.uniform(5, 12)))


def independent_tempo_and_pitch(query: Query) -> None:
    query.tempo = query.rng.uniform(0.7, 1.5)
    query.semitones = query.rng.uniform(-5, 5)
    query.rubberband("--tempo", query.tempo, "--pitch", query.semitones)


def sampled(query: Query) -> None:
    """Use the query as a producer uses a sample: at another speed, and under other music."""
    query.change_speed(query.rng.uniform(-3, 3))
    query.overlay(query.background("music"), snr_db=query.rng.uniform(-9, -3))


def midband(query: Query) -> None:
    query.sox("sinc", "300-1800")


def bass_only(query: Query) -> None:
    """Keep what is under 200 Hz, as a wall does, and add a crowd."""
    query.sox("sinc", "-200")
    query.overlay(_crowd(query), snr_db=10)


@dataclass(frozen=True)
class Condition:
    name: str
    edit: Callable[[Query], None]
    # The length of the excerpt before it is edited.
    length_s: float = 10


CONDITIONS = [
    Condition("room_1s", noisy_room, length_s=1),
    Condition("room_2s", noisy_room, length_s=2),
    Condition("room_10s", noisy_room),
    Condition("far_phone", far_phone),
    Condition("bed_10dB", partial(under_speech, under_db=10)),
    Condition("bed_15dB", partial(under_speech, under_db=15)),
    Condition("bed_20dB", partial(under_speech, under_db=20)),
    Condition("stretch", extreme_tempo),
    Condition("transpose", extreme_pitch),
    Condition("respeed", extreme_speed),
    Condition("apart", independent_tempo_and_pitch),
    Condition("sampled", sampled),
    Condition("midband", midband),
    Condition("bass_only", bass_only),
]


def make_query(condition: Condition, pool: Pool, outsiders: Pool, rng: np.random.Generator) -> tuple[np.ndarray, Truth]:
    """Cut an excerpt from the pool's music and put it under the condition. Return its samples and the right answer."""
    source = random_source(pool["music"], rng)
    n_samples = int(condition.length_s * RATE_HZ)
    start = excerpt_start(source.samples, n_samples, rng)
    query = Query(source.samples[start : start + n_samples], rng, outsiders)
    condition.edit(query)
    return query.samples * PEAK / np.abs(query.samples).max(), query.truth(
        source,
        "music",
        [condition.name],
        query_span_s=(query.delay_s, query.delay_s + condition.length_s / query.tempo),
        reference_span_s=(start / RATE_HZ, start / RATE_HZ + condition.length_s),
    )


def build(
    target: Path, *, esc10: Path, songs: Path, cache: Path, seed: int, fold: int, n_jobs: int | None = None
) -> None:
    """Build the set in the new folder `target`. `cache` keeps the Debian packages."""
    require_editors()
    with new_folder(target) as folder:
        clips = sources.esc10_files(esc10)
        song_files = sources.song_files(songs)
        game_music = [sources.package_files(package, cache) for package in sources.MUSIC_PACKAGES]
        reference_music, other_music = sources.split(sources.load("music", *game_music, song_files), fold)
        references = {"music": reference_music}
        outsiders = {
            "music": other_music,
            "speech": sources.load("speech", sources.package_files(sources.SPEECH_PACKAGE, cache)),
            "effects": sources.load("effects", clips),
        }
        sources.copy_files(references, folder / "references")
        (folder / "related.json").write_text("[]")

        print("Making the frontier queries", file=sys.stderr)
        n_each = N_COPIES + N_DISTRACTORS
        is_copy = [number % n_each < N_COPIES for number in range(n_each * len(CONDITIONS))]

        def make(number: int) -> tuple[np.ndarray, Truth]:
            pool = references if is_copy[number] else outsiders
            return make_query(CONDITIONS[number // n_each], pool, outsiders, np.random.default_rng([seed, number]))

        write_suite(folder, "frontier", is_copy, make, n_jobs)
