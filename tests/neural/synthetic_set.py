"""A small, seeded test set of synthesised music, speech-like and noisy sounds, with hard edited copies of them."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from acd_core import Clip
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.edits import Studio, Take, draw_edits, edit
from acd_core.edits.builtin import TRANSFORMS
from acd_core.edits.overlays import talk

SOURCE_S = 10
QUERY_S = 4
N_REFERENCES = 36
N_OUTSIDERS = 15
N_VOICES = 6
N_COPIES = 144
N_DISTRACTORS = 45
# The vocoder is left out, because it takes longer than all the other transforms together.
_QUICK_TRANSFORMS = {name: transform for name, transform in TRANSFORMS.items() if name != "vocoder"}


@dataclass(frozen=True)
class Query:
    take: Take
    # The name of the reference that the query copies, or None for a distractor.
    reference: str | None


def tune(rng):
    """Return a tune in the same key as all the others, so that the tunes sound alike."""
    return compose(int(rng.integers(1 << 30)), SOURCE_S, key_hz=130)


def babble(rng):
    """Return syllables from one voice, each a gliding buzz with three random formants."""
    voice_hz = rng.uniform(95, 230)

    def syllable(times_s):
        pitch_hz = voice_hz * 2 ** (rng.normal(0, 0.15) + rng.normal(0, 0.8) * times_s)
        buzz = np.cumsum(pitch_hz) / RATE_HZ % 1 - 0.5 + rng.normal(0, 0.02, len(times_s))
        formants_hz = rng.uniform([300, 900, 2200], [850, 2200, 3200])
        return _resonate(buzz, formants_hz, width_hz=80) * np.hanning(len(times_s)) ** 0.5

    return _in_turn(syllable, rng, shortest_s=0.1, longest_s=0.35)


def clatter(rng):
    """Return bursts of noise that all ring at the same three frequencies, like one object being knocked about."""
    resonances_hz = rng.uniform(200, 3500, 3)

    def knock(times_s):
        noise = rng.standard_normal(len(times_s)) * np.exp(-rng.uniform(5, 25) * times_s)
        return _resonate(noise, resonances_hz, width_hz=200)

    return _in_turn(knock, rng, shortest_s=0.15, longest_s=0.7)


def _resonate(samples, centres_hz, *, width_hz):
    hz = np.fft.rfftfreq(len(samples), 1 / RATE_HZ)[:, None]
    gains = (1 / np.hypot(1, (hz - centres_hz) / width_hz)).sum(axis=1)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))


def _in_turn(make_event, rng, *, shortest_s, longest_s):
    """Fill SOURCE_S with events of random lengths and levels, end to end."""
    events = []
    while sum(map(len, events)) < SOURCE_S * RATE_HZ:
        n_samples = next_fast_len(round(rng.uniform(shortest_s, longest_s) * RATE_HZ), real=True)
        times_s = np.arange(n_samples) / RATE_HZ
        events.append(rng.uniform(0.3, 1) * make_event(times_s))
    samples = np.concatenate(events)[: SOURCE_S * RATE_HZ]
    return (0.05 * samples / samples.std()).astype(np.float32)


def make_set(seed):
    """Return the references as clips, and the queries. A distractor is an edited outsider, which is in no library."""
    kinds = (tune, babble, clatter)
    sources = [kinds[n % 3](np.random.default_rng([seed, 0, n])) for n in range(N_REFERENCES + N_OUTSIDERS)]
    references = [Clip(samples, RATE_HZ, str(n)) for n, samples in enumerate(sources[:N_REFERENCES])]
    outsiders = sources[N_REFERENCES:]
    voices = [babble(np.random.default_rng([seed, 2, n])) for n in range(N_VOICES)]
    originals = [(references[n % N_REFERENCES].samples, str(n % N_REFERENCES)) for n in range(N_COPIES)]
    originals += [(outsiders[n % N_OUTSIDERS], None) for n in range(N_DISTRACTORS)]
    # Each query has a generator of its own, so that a change to one transform leaves the other queries as they were.
    queries = [
        Query(_hard_edit(samples, outsiders, voices, np.random.default_rng([seed, 1, n])), name)
        for n, (samples, name) in enumerate(originals)
    ]
    return references, queries


def _hard_edit(source, outsiders, voices, rng):
    """Cut a random excerpt, give it two or three hard edits, and talk over half of such excerpts."""
    first = int(rng.integers(len(source) - QUERY_S * RATE_HZ))
    samples = source[first : first + QUERY_S * RATE_HZ]
    take = Take(samples, RATE_HZ, start_s=0, end_s=QUERY_S, original_start_s=first / RATE_HZ)
    studio = Studio(
        rng, other=lambda: outsiders[rng.integers(len(outsiders))], speech=lambda: voices[rng.integers(len(voices))]
    )
    take, _ = edit(take, draw_edits(_QUICK_TRANSFORMS, rng, hard=True), studio)
    return talk(take, rng.uniform(-6, 3), studio) if rng.random() < 0.5 else take
