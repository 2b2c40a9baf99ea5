"""Studio effects and two more time-stretchers, so that a model is trained on the artefacts of many kinds of editor.

Only training uses these edits. Their random ranges were set by hand.
"""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage, signal

from acd_core.audio import Floats
from acd_core.transform import Studio, Take


def spliced(samples: Floats, rate_hz: int, tempo: float, rng: np.random.Generator) -> Floats:
    """Change the tempo by waveform-similarity overlap-add (WSOLA). The result may run on past the stretched audio.

    Short pieces are played at their own speed, and each begins where it best continues the piece before.
    """
    hop = round(rng.uniform(0.02, 0.085) * rate_hz)
    reach = round(rng.uniform(0.004, 0.012) * rate_hz)
    fade = round(rng.uniform(0.008, 0.014) * rate_hz)
    margin = 4 * hop
    padded = np.pad(samples, margin + reach)
    out = np.zeros(round(len(samples) / tempo) + hop + fade, np.float32)
    rise = np.linspace(0, 1, fade, dtype=np.float32)
    for at in range(0, len(out) - hop - fade, hop):
        first = round((at + hop / 2) * tempo - hop / 2) + margin
        first += int(np.correlate(padded[first : first + 2 * reach + fade], out[at : at + fade]).argmax())
        out[at : at + fade] += rise * (padded[first : first + fade] - out[at : at + fade])
        out[at + fade : at + hop + fade] = padded[first + fade : first + hop + fade]
    return out


def phase_vocoded(samples: Floats, rate_hz: int, tempo: float, rng: np.random.Generator) -> Floats:
    """Change the tempo with a phase vocoder. The result may run on past the stretched audio.

    The tempo wavers a little, as it does in stretchers that preserve attacks.
    """
    size = 2 ** round(np.log2(rng.uniform(0.03, 0.11) * rate_hz))
    hop = size // 4
    window = signal.get_window("hann", size).astype(np.float32)
    n_frames = int(len(samples) / tempo / hop) + 4
    knots = np.arange(0, n_frames + 1, 0.25 * rate_hz / hop)
    wobble = np.interp(np.arange(n_frames), knots, rng.uniform(-1, 1, len(knots))) * rng.uniform(0, 0.03) * rate_hz
    starts = np.rint(np.arange(n_frames) * hop * tempo + wobble).astype(int).clip(0, len(samples) + size // 2)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (size // 2 + hop, size)), size)
    now, before = (fft.rfft(frames[starts + lead] * window) for lead in (hop, 0))
    rotations = np.angle(np.roll(now, 1, axis=0) * before.conj())
    # Each bin takes the phase rotation of its nearest spectral peak (phase locking), which keeps a partial coherent.
    magnitude = np.abs(now)
    peaks = magnitude >= ndimage.maximum_filter1d(magnitude, 3, axis=1)
    nearest_peaks = ndimage.distance_transform_edt(~peaks, (size, 1), return_distances=False, return_indices=True)[1]
    rotations[0] = 0
    for frame in range(1, n_frames):
        rotations[frame] = (rotations[frame] + rotations[frame - 1])[nearest_peaks[frame]]
    # Four squared Hann windows that overlap by three quarters add up to 1.5.
    quarters = (fft.irfft(now * np.exp(1j * rotations)) * window / 1.5).reshape(n_frames, 4, hop)
    overlapped = sum(np.pad(quarters[:, n], ((n, 3 - n), (0, 0))) for n in range(4))
    out: Floats = np.ravel(overlapped)[size // 2 :]
    return out


def hall(take: Take, decay_s: float, studio: Studio) -> Take:
    """Add a late reverberant tail, which may be louder than the direct sound, and in which the treble decays first."""
    rng = studio.rng
    times_s = np.arange(round(decay_s * take.rate_hz)) / take.rate_hz
    hiss = rng.standard_normal(len(times_s)) * 1e-3 ** (times_s / decay_s) * (times_s > rng.uniform(0.01, 0.06))
    response = signal.lfilter([0.4], [1, -0.6], hiss) + hiss * 1e-3 ** (times_s / decay_s)
    response *= 10 ** (rng.uniform(-9, 5) / 20) / np.linalg.norm(response)
    response[0] = 1
    return take.sounding(signal.fftconvolve(take.samples, response.astype(np.float32)))


def distant(take: Take, decay_s: float, studio: Studio) -> Take:
    """Hear the sound from across a room, whose reflections may be far louder than the direct sound."""
    times_s = np.arange(round(decay_s * take.rate_hz)) / take.rate_hz
    response = studio.rng.standard_normal(len(times_s)) * 1e-3 ** (times_s / decay_s)
    response *= 10 ** (studio.rng.uniform(-4, 13) / 20) / np.linalg.norm(response)
    response[0] = 1
    return take.sounding(signal.fftconvolve(take.samples, response.astype(np.float32)))


def echo(take: Take, gain: float, studio: Studio) -> Take:
    """Add one echo at `gain` times the amplitude, after a random delay."""
    delay = round(studio.rng.uniform(0.03, 0.45) * take.rate_hz)
    return take.sounding(take.samples + gain * np.pad(take.samples, (delay, 0))[:-delay])


def overdrive(take: Take, gain_db: float, studio: Studio) -> Take:
    """Amplify by `gain_db` into a soft, slightly asymmetric clipper, and mix some of the clean sound back in."""
    clean = take.samples / (np.abs(take.samples).max() + 1e-9)
    driven = np.tanh(clean * 10 ** (gain_db / 20) + studio.rng.uniform(0, 0.3))
    return take.sounding(driven - driven.mean() + studio.rng.uniform(0, 0.3) * clean)


def compress(take: Take, strength: float, studio: Studio) -> Take:
    """Compress the dynamics. `strength` is the share of each change of level, in decibels, that is removed."""
    pole = np.exp(-1 / (studio.rng.uniform(0.01, 0.15) * take.rate_hz))
    power = signal.lfilter([1 - pole], [1, -pole], np.square(take.samples / (take.rms + 1e-9)))
    return take.sounding(take.samples * (power + 1e-3) ** (-strength / 2))
