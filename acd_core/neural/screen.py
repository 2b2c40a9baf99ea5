"""Tries the query's template on many candidates at once, at a thirtieth of the cost of verifying them.

Each candidate is tried with a change of tempo, a change of pitch, or both together as a change of speed. Each such
change is called a warp. The correlation uses Fourier transforms along time, which give all offsets at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.retrieve import Candidate, Places
from acd_core.neural.sketch import BITS, ROW_BYTES, ROW_FRAMES, window
from acd_core.neural.verify import MAX_PITCH_BINS

# Tempo moves in steps of the same ratio as a bin of pitch, so a change of speed is an equal number of steps and bins.
_MAX_TEMPO_STEPS = 12
_TEMPOS = np.exp2(np.arange(-_MAX_TEMPO_STEPS, _MAX_TEMPO_STEPS + 1) / BINS_PER_OCTAVE)
_SHIFTS = [bins for bins in range(-MAX_PITCH_BINS, MAX_PITCH_BINS + 1) if bins]
_WARP_STEPS, _WARP_BINS = np.transpose(
    [
        *((steps, 0) for steps in range(-_MAX_TEMPO_STEPS, _MAX_TEMPO_STEPS + 1)),
        *((0, bins) for bins in _SHIFTS),
        *((bins, bins) for bins in _SHIFTS),
    ]
)
# The next four settings were set by hand. Wider ranges of offsets and of cycles take more time.
_OFFSET_ROWS = np.linspace(-5, 5, 15)
# Only the Fourier components between these frequencies, in cycles for each row, are used. The others carry little.
_LOW_CYCLES, _TOP_CYCLES = 0.02, 0.28
# In the ranking, this much more surplus from the descriptors is worth as much as a doubled correlation.
_DOUBLING_SURPLUS = 0.22
# A place that fits well under every warp is probably no copy. So a place's best correlation is divided by this power of
# its mean over the warps.
_COMMON_POWER = 0.4
# Neighbouring bins are much alike, so they are summed in pairs to halve the work.
_N_PAIRS = N_BINS // 2
_PAIRED_BITS = BITS.reshape(256, 4, 2).sum(axis=2, dtype=np.float32)
# This many places are correlated at a time, which keeps the arrays small.
_BATCH = 32


def screen(template: Floats, start: int, places: Places) -> Iterator[Candidate]:
    """Yield the candidates on their best lines, the most promising first. `template` begins at frame `start`."""
    n_frames = -(-len(template) // 16) * 16
    lead = (n_frames - len(template)) // 2
    middle = start - lead + n_frames // 2
    warping, forward, inverse = _bases(n_frames)
    n_rows, n_waves = forward.shape[1], len(forward) // 2
    waves = _warps(warping, window(template, -lead, n_frames - lead))

    rows = np.rint((places.reference_frames + (middle - places.query_frames) * places.tempos) / ROW_FRAMES).astype(int)
    wanted = np.arange(n_rows)[:, None] - n_rows // 2 + rows - places.first_frames // ROW_FRAMES
    n_held = places.sketches.shape[1]
    packed = places.sketches.reshape(-1, ROW_BYTES).take(wanted + np.arange(len(places)) * n_held, axis=0, mode="clip")
    packed[(wanted < 0) | (wanted >= n_held)] = 0
    lines = []
    for first in range(0, len(places), _BATCH):
        bits = _PAIRED_BITS.take(packed[:, first : first + _BATCH], axis=0).reshape(n_rows, -1)
        products = (forward @ bits).reshape(n_waves, -1, _N_PAIRS) @ waves
        lines.append((inverse @ products.reshape(4 * n_waves, -1)).reshape(len(_OFFSET_ROWS), -1, len(_WARP_BINS)))
    peaks = np.concatenate([sums.max(axis=0) for sums in lines])
    standings = peaks.max(axis=1) / np.maximum(peaks.mean(axis=1), 1e-3) ** _COMMON_POWER
    for n in np.argsort(-standings * np.exp2(places.surpluses / _DOUBLING_SURPLUS)).tolist():
        warp = peaks[n].argmax()
        row = rows[n] + _OFFSET_ROWS[lines[n // _BATCH][:, n % _BATCH, warp].argmax()]
        tempo = _TEMPOS[_WARP_STEPS[warp] + _MAX_TEMPO_STEPS]
        yield replace(places.candidate(n), query_frame=middle, reference_frame=row * ROW_FRAMES, tempo=tempo)


def _warps(warping: Floats, template: Floats) -> Floats:
    """Return the template's Fourier components under every warp, shaped (2, n_waves, _N_PAIRS, n_warps)."""
    padded = np.zeros((len(template) // ROW_FRAMES, N_BINS + 2 * MAX_PITCH_BINS), np.float32)
    padded[:, MAX_PITCH_BINS:-MAX_PITCH_BINS] = template[::ROW_FRAMES] + template[1::ROW_FRAMES]
    warped = (warping @ (padded[:, :-1] + padded[:, 1:])).reshape(len(_TEMPOS), -1, padded.shape[1] - 1)
    shifted = np.lib.stride_tricks.sliding_window_view(warped, N_BINS - 1, axis=2)[..., ::2]
    waves = shifted[_WARP_STEPS + _MAX_TEMPO_STEPS, :, _WARP_BINS + MAX_PITCH_BINS]
    # Once the mean over frequency is removed, a sketch's 0 and 1 work like -1 and 1, and its silent rows add nothing.
    waves -= waves @ np.full((_N_PAIRS, 1), 1 / _N_PAIRS, np.float32)
    return waves.reshape(len(waves), 2, -1, _N_PAIRS).transpose(1, 2, 3, 0)


@lru_cache(16)
def _bases(n_frames: int) -> tuple[Floats, Floats, Floats]:
    """Return Fourier transforms as real matrices: of the query at each tempo, of a sketch, and back to offsets."""
    n_rows = 2 * round((n_frames / ROW_FRAMES * 1.3 + _OFFSET_ROWS[-1]) / 2)
    turns = 2 * np.pi * np.arange(max(1, round(_LOW_CYCLES * n_rows)), round(_TOP_CYCLES * n_rows))[:, None] / n_rows

    def waves(rows: np.ndarray) -> Floats:
        return np.stack([np.cos(turns * rows), np.sin(turns * rows)]).astype(np.float32)

    query_rows = (np.arange(0.5, n_frames, ROW_FRAMES) - n_frames // 2) / ROW_FRAMES
    warping = np.stack([waves(query_rows * tempo) for tempo in _TEMPOS])
    forward = waves(np.arange(n_rows) - n_rows // 2).swapaxes(0, 1)
    cos, sin = waves(_OFFSET_ROWS)
    # The first three axes are the query's cosine or sine part, the component, and the sketch's cosine or sine part.
    inverse = np.stack([np.stack([cos, sin], axis=1), np.stack([-sin, cos], axis=1)])
    return (
        warping.reshape(-1, len(query_rows)),
        forward.reshape(-1, n_rows),
        inverse.reshape(-1, len(_OFFSET_ROWS)).T.copy(),
    )
