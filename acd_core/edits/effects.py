"""Studio effects, and two more ways to stretch, so that a model hears the marks that different editors leave."""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage, signal

from acd_core.audio import Floats
from acd_core.transform import Studio, Take


def spliced(samples: Floats, rate_hz: int, tempo: float, rng: np.random.Generator) -> Floats:
    """Stretch by playing pieces at their own speed, each begun where it best continues the last."""
    hop, reach, fade = (
        round(rng.uniform(*span_s) * rate_hz) for span_s in ((0.02, 0.085), (0.004, 0.012), (0.008, 0.014))
    )
    margin = 4 * hop
    padded, out = np.pad(samples, margin + reach), np.zeros(round(len(samples) / tempo) + hop + fade, np.float32)
    rise = np.linspace(0, 1, fade, dtype=np.float32)
    for at in range(0, len(out) - hop - fade, hop):
        first = round((at + hop / 2) * tempo - hop / 2) + margin
        first += int(np.correlate(padded[first : first + 2 * reach + fade], out[at : at + fade]).argmax())
        out[at : at + fade] += rise * (padded[first : first + fade] - out[at : at + fade])
        out[at + fade : at + hop + fade] = padded[first + fade : first + hop + fade]
    return out


def phase_vocoded(samples: Floats, rate_hz: int, tempo: float, rng: np.random.Generator) -> Floats:
    """Stretch each partial, and unevenly in time, as stretchers that spare the attacks do."""
    size = 2 ** round(np.log2(rng.uniform(0.03, 0.11) * rate_hz))
    hop, window = size // 4, signal.get_window("hann", size).astype(np.float32)
    n_frames = int(len(samples) / tempo / hop) + 4
    knots = np.arange(0, n_frames + 1, 0.25 * rate_hz / hop)
    wobble = np.interp(np.arange(n_frames), knots, rng.uniform(-1, 1, len(knots))) * rng.uniform(0, 0.03) * rate_hz
    starts = np.rint(np.arange(n_frames) * hop * tempo + wobble).astype(int).clip(0, len(samples) + size // 2)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (size // 2 + hop, size)), size)
    now, before = (fft.rfft(frames[starts + lead] * window) for lead in (hop, 0))
    turns = np.angle(np.roll(now, 1, axis=0) * before.conj())
    # The bins around a peak turn with it, which keeps a partial in one piece.
    magnitude = np.abs(now)
    peaks = magnitude >= ndimage.maximum_filter1d(magnitude, 3, axis=1)
    leaders = ndimage.distance_transform_edt(~peaks, (size, 1), return_distances=False, return_indices=True)[1]
    turns[0] = 0
    for frame in range(1, n_frames):
        turns[frame] = (turns[frame] + turns[frame - 1])[leaders[frame]]
    quarters = (fft.irfft(now * np.exp(1j * turns)) * window / 1.5).reshape(n_frames, 4, hop)
    out: Floats = sum(np.pad(quarters[:, n], ((n, 3 - n), (0, 0))) for n in range(4)).ravel()[size // 2 :]  # type: ignore[union-attr]
    return out


def hall(take: Take, decay_s: float, studio: Studio) -> Take:
    """Add a late tail that may be louder than the sound itself, and in which the treble dies first."""
    rng = studio.rng
    times_s = np.arange(round(decay_s * take.rate_hz)) / take.rate_hz
    hiss = rng.standard_normal(len(times_s)) * 1e-3 ** (times_s / decay_s) * (times_s > rng.uniform(0.01, 0.06))
    response = signal.lfilter([0.4], [1, -0.6], hiss) + hiss * 1e-3 ** (times_s / decay_s)
    response *= 10 ** (rng.uniform(-9, 5) / 20) / np.linalg.norm(response)
    response[0] = 1
    return take.sounding(signal.fftconvolve(take.samples, response.astype(np.float32)))


def echo(take: Take, gain: float, studio: Studio) -> Take:
    delay = round(studio.rng.uniform(0.03, 0.45) * take.rate_hz)
    return take.sounding(take.samples + gain * np.pad(take.samples, (delay, 0))[:-delay])


def overdrive(take: Take, gain_db: float, studio: Studio) -> Take:
    """Clip softly and a little off centre, with some of the clean sound left in."""
    clean = take.samples / (np.abs(take.samples).max() + 1e-9)
    driven = np.tanh(clean * 10 ** (gain_db / 20) + studio.rng.uniform(0, 0.3))
    return take.sounding(driven - driven.mean() + studio.rng.uniform(0, 0.3) * clean)


def compress(take: Take, strength: float, studio: Studio) -> Take:
    """Even out the level, by this share of each change in decibels."""
    keep = np.exp(-1 / (studio.rng.uniform(0.01, 0.15) * take.rate_hz))
    power = signal.lfilter([1 - keep], [1, -keep], np.square(take.samples / (take.rms + 1e-9)))
    return take.sounding(take.samples * (power + 1e-3) ** (-strength / 2))
