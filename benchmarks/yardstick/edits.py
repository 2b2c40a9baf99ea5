"""The edits of the easy, hard and long suites. Each changes a query in place, and returns its setting as text.

The ranges were set by hand. They define the test, and are not tuned to suit any system.
"""

from collections.abc import Callable

import numpy as np
from scipy.signal import istft, stft

from .queries import Query
from .sources import RATE_HZ

# Each codec as sox names it, with its compression setting and its sample rate in Hz.
EASY_CODECS = [("mp3", 32, RATE_HZ), ("mp3", 64, RATE_HZ), ("vorbis", 0, RATE_HZ)]
HARD_CODECS = [("mp3", 8, 8000), ("mp3", 16, RATE_HZ), ("gsm", None, 8000), ("amr-nb", None, 8000)]
N_MEL_BANDS = 80
N_GRIFFIN_LIM_ROUNDS = 12


def _draw_semitones(query: Query) -> float:
    return query.with_random_sign(query.draw(easy=(0.3, 2), hard=(2, 5)))


def tempo(query: Query) -> str:
    """Change the tempo and keep the pitch."""
    octaves = query.with_random_sign(query.draw(easy=(0.02, 0.15), hard=(0.15, 0.5)))
    query.tempo = 2**octaves
    if query.rng.random() < 0.5:
        query.sox("tempo", query.tempo)
    else:
        query.rubberband("--tempo", query.tempo)
    return f"{query.tempo:.3f}"


def pitch(query: Query) -> str:
    """Change the pitch and keep the tempo."""
    query.semitones = _draw_semitones(query)
    if query.rng.random() < 0.5:
        cents = round(query.semitones * 100)
        query.sox("pitch", cents)
    else:
        query.rubberband("--pitch", query.semitones)
    return f"{query.semitones:+.1f}"


def speed(query: Query) -> str:
    """Change the tempo and the pitch together."""
    query.change_speed(_draw_semitones(query))
    return f"{query.tempo:.3f}"


def crop(query: Query) -> str:
    """Keep only one band of frequencies."""
    low_hz = query.draw(easy=(80, 300), hard=(300, 700))
    high_hz = query.draw(easy=(3400, 7000), hard=(1800, 3400))
    band = f"{low_hz:.0f}-{high_hz:.0f}"
    query.sox("sinc", band)
    return f"{band}Hz"


def downsample(query: Query) -> str:
    rate_hz = round(query.draw(easy=(7000, 11025), hard=(4000, 7000)))
    query.sox("rate", rate_hz, "rate", RATE_HZ)
    return f"{rate_hz}Hz"


def equalise(query: Query) -> str:
    """Raise or lower one octave in each of the bass, the middle and the treble."""
    for range_hz in ((100, 400), (400, 1500), (1500, 5000)):
        centre_hz = query.rng.uniform(*range_hz)
        gain_db = query.with_random_sign(query.draw(easy=(2, 8), hard=(8, 15)))
        query.sox("equalizer", centre_hz, "1o", gain_db)
    return ""


def reverb(query: Query) -> str:
    reverberance_percent = query.draw(easy=(20, 55), hard=(60, 95))
    pre_delay_ms = query.draw(easy=(0, 15), hard=(10, 50))
    wet_gain_db = query.draw(easy=(-3, 0), hard=(0, 5))
    # The three fixed settings are the damping of the treble, the room's scale and the stereo depth, all in per cent.
    query.sox("reverb", reverberance_percent, 50, 100, 0, pre_delay_ms, wet_gain_db)
    return f"{reverberance_percent:.0f}"


def echo(query: Query) -> str:
    delay_ms = query.draw(easy=(40, 150), hard=(100, 400))
    echo_gain = query.draw(easy=(0.15, 0.35), hard=(0.4, 0.7))
    # The two fixed settings are the gains of the input and of the output.
    query.sox("echo", 0.8, 0.8, delay_ms, echo_gain)
    return f"{delay_ms:.0f}ms"


def compand(query: Query) -> str:
    """Compress the dynamic range: sound at -50 dB is raised to the level drawn, and full scale falls to -10 dB."""
    level_db = query.draw(easy=(-40, -32), hard=(-30, -18))
    query.sox("compand", "0.005,0.15", f"6:-80,-80,-50,{level_db:.0f},0,-10")
    return ""


def distort(query: Query) -> str:
    gain_db = query.draw(easy=(8, 18), hard=(20, 35))
    query.sox("overdrive", gain_db)
    return f"{gain_db:.0f}dB"


def resynthesise(query: Query) -> str:
    """Rebuild the audio from its mel spectrogram, as a vocoder does, with phases from the Griffin-Lim method."""
    framing = {"fs": RATE_HZ, "nperseg": 1024, "noverlap": 768}
    frequencies_hz, _, spectrogram = stft(query.samples, **framing)
    bands = np.log1p(frequencies_hz / 700) * (N_MEL_BANDS + 1) / np.log1p(frequencies_hz[-1] / 700)
    filters = np.maximum(0, 1 - np.abs(bands - np.arange(1, N_MEL_BANDS + 1)[:, None]))
    magnitudes = np.maximum(0, np.linalg.pinv(filters) @ (filters @ np.abs(spectrogram)))
    phases = query.rng.uniform(0, 2 * np.pi, magnitudes.shape)
    for _ in range(N_GRIFFIN_LIM_ROUNDS):
        _, samples = istft(magnitudes * np.exp(1j * phases), **framing)
        phases = np.angle(stft(samples, **framing)[2])
    query.samples = samples[: len(query.samples)]
    return ""


def _overlay(query: Query, other: np.ndarray, *, easy: tuple[float, float], hard: tuple[float, float]) -> str:
    snr_db = query.draw(easy=easy, hard=hard)
    query.overlay(other, snr_db)
    return f"{snr_db:.0f}dB"


def noise(query: Query) -> str:
    """Add white, pink or brown noise."""
    n_samples = len(query.samples)
    white = np.fft.rfft(query.rng.standard_normal(n_samples))
    # The spectrum is flat under 50 Hz, or inaudible rumble would take most of brown noise's power.
    frequencies_hz = np.maximum(np.fft.rfftfreq(n_samples, 1 / RATE_HZ), 50)
    slope = query.rng.choice([0, 0.5, 1])
    return _overlay(query, np.fft.irfft(white * frequencies_hz**-slope, n_samples), easy=(12, 25), hard=(0, 10))


def voiceover(query: Query) -> str:
    return _overlay(query, query.background("speech"), easy=(6, 15), hard=(-5, 5))


def mix(query: Query) -> str:
    """Add other music, or a sound effect."""
    kind = str(query.rng.choice(["music", "effects"]))
    return _overlay(query, query.background(kind), easy=(10, 20), hard=(0, 8))


def codec(query: Query) -> str:
    codecs = HARD_CODECS if query.is_hard else EASY_CODECS
    name, compression, rate_hz = codecs[query.rng.integers(len(codecs))]
    query.reencode(name, compression, rate_hz)
    return name


# The stages of editing in the order that a person would apply them, each with its weight in the draw and its edits.
# The functions' names appear in the tables of right answers, and so in the scorer's figures by edit.
STAGES: list[tuple[float, list[Callable[[Query], str]]]] = [
    (0.36, [tempo, pitch, speed]),
    (0.27, [crop, downsample, equalise, reverb, echo, compand, distort, resynthesise]),
    (0.25, [noise, voiceover, mix]),
    (0.12, [codec]),
]


def apply_random_edits(query: Query) -> list[str]:
    """Apply one or two easy edits, or two or three hard ones, each from another stage. Return them as NAME=SETTING."""
    n_edits = query.rng.integers(1, 3) + (1 if query.is_hard else 0)
    chosen = query.rng.choice(len(STAGES), n_edits, replace=False, p=[weight for weight, _ in STAGES])
    applied = []
    for stage in sorted(chosen):
        _, edits = STAGES[stage]
        edit = edits[query.rng.integers(len(edits))]
        setting = edit(query)
        applied.append(f"{edit.__name__}={setting}" if setting else edit.__name__)
    return applied
