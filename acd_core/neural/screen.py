"""Tries the query's template on many candidates at once, at a twentieth of the cost of verifying them.

It allows a change of tempo, of pitch, or of both as one speed. In the spectrum along time, every offset comes free.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.features import Features
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.retrieve import Candidate
from acd_core.neural.sketch import ROW_FRAMES, window
from acd_core.neural.verify import MAX_PITCH_BINS

# Tempo moves in the same steps as pitch, so that a change of speed is the same number of each.
_MAX_TEMPO_STEPS = 12
_TEMPOS = np.exp2(np.arange(-_MAX_TEMPO_STEPS, _MAX_TEMPO_STEPS + 1) / BINS_PER_OCTAVE)
_SHIFTS = [bins for bins in range(-MAX_PITCH_BINS, MAX_PITCH_BINS + 1) if bins]
_WARPS = [
    *((steps, 0) for steps in range(-_MAX_TEMPO_STEPS, _MAX_TEMPO_STEPS + 1)),
    *((0, bins) for bins in _SHIFTS),
    *((bins, bins) for bins in _SHIFTS),
]
_OFFSET_ROWS = np.linspace(-7, 7, 21)
# Quicker changes than this many cycles a row carry little.
_TOP_CYCLES = 0.25
# In the ranking, this much more of the descriptors' similarity is worth a doubled sum.
DOUBLING_SIMILARITY = 0.35
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8).astype(np.float32)
_BATCH = 32


def screen(
    template: Floats, start: int, candidates: Sequence[Candidate], features: Callable[[int], Features]
) -> Iterator[Candidate]:
    """Yield the candidates on their best lines, the most promising first. `template` begins at frame `start`."""
    n_frames = -(-len(template) // 16) * 16
    lead = (n_frames - len(template)) // 2
    middle = start - lead + n_frames // 2
    warping, forward, inverse = _bases(n_frames)
    n_rows, n_waves = forward.shape[1], len(forward) // 2
    warped = (warping[:, lead:][:, : len(template)] @ template).reshape(len(_TEMPOS), 2, n_waves, N_BINS)
    waves = np.zeros((2, n_waves, len(_WARPS), N_BINS), np.float32)
    for n, (steps, bins) in enumerate(_WARPS):
        kept = warped[steps + _MAX_TEMPO_STEPS, ..., max(bins, 0) : N_BINS + min(bins, 0)]
        waves[:, :, n, max(-bins, 0) : N_BINS - max(bins, 0)] = kept
    # With no mean over frequency, a sketch's bits serve as its signs, and its silent rows add nothing.
    waves -= waves.mean(axis=3, keepdims=True)

    rows = [round(each.reference_frame_at(middle) / ROW_FRAMES) for each in candidates]
    packed = [
        window(features(each.recording).sketch.packed, row - n_rows // 2, row + n_rows // 2)
        for each, row in zip(candidates, rows, strict=True)
    ]
    waves, lines = np.ascontiguousarray(waves.swapaxes(2, 3)), []
    for first in range(0, len(packed), _BATCH):
        bits = _BITS.take(np.concatenate(packed[first : first + _BATCH], axis=1), axis=0).reshape(n_rows, -1)
        products = (forward @ bits).reshape(n_waves, -1, N_BINS) @ waves
        lines.append((inverse @ products.reshape(4 * n_waves, -1)).reshape(len(_OFFSET_ROWS), -1, len(_WARPS)))
    peaks = np.concatenate([sums.max(axis=0) for sums in lines])
    promises = peaks.max(axis=1) * np.exp2(np.array([each.surplus for each in candidates]) / DOUBLING_SIMILARITY)
    for n in np.argsort(-promises).tolist():
        warp = peaks[n].argmax()
        row = rows[n] + _OFFSET_ROWS[lines[n // _BATCH][:, n % _BATCH, warp].argmax()]
        tempo = _TEMPOS[_WARPS[warp][0] + _MAX_TEMPO_STEPS]
        yield replace(candidates[n], query_frame=middle, reference_frame=row * ROW_FRAMES, tempo=tempo)


@lru_cache(16)
def _bases(n_frames: int) -> tuple[Floats, Floats, Floats]:
    """Return Fourier transforms as real matrices: of the query at each tempo, of a sketch, and back to offsets."""
    n_rows = 2 * round((n_frames / ROW_FRAMES * 1.3 + _OFFSET_ROWS[-1]) / 2)
    turns = 2 * np.pi * np.arange(1, round(_TOP_CYCLES * n_rows))[:, None] / n_rows

    def waves(rows: np.ndarray) -> Floats:
        return np.stack([np.cos(turns * rows), np.sin(turns * rows)]).astype(np.float32)

    warping = np.stack([waves((np.arange(n_frames) - n_frames // 2) * tempo / ROW_FRAMES) for tempo in _TEMPOS])
    forward = waves(np.arange(n_rows) - n_rows // 2).swapaxes(0, 1)
    cos, sin = waves(_OFFSET_ROWS)
    # By the query's part, the wave, and the sketch's part.
    inverse = np.stack([np.stack([cos, sin], axis=1), np.stack([-sin, cos], axis=1)])
    return warping.reshape(-1, n_frames), forward.reshape(-1, n_rows), inverse.reshape(-1, len(_OFFSET_ROWS)).T.copy()
