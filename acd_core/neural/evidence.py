"""Measures of a run that tell a copy from a sound that is merely alike."""

from __future__ import annotations

import math

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.history import TEMPLATE
from acd_core.neural.sketch import ROW_FRAMES, ROW_S
from acd_core.neural.track import Run

N_EVIDENCE = 49
_PATCH_ROWS, _PATCH_BINS = 6, 16
_NEAR_ROWS = 2


def evidence(run: Run, planes: Floats, signs: Floats, *, stored: bool) -> Doubles:
    """Return N_EVIDENCE measures. A model is fitted to this order, so a change needs a new METHOD."""
    return np.array(
        [
            *_of_run(run),
            *_of_search(run),
            stored,
            *_of_warp(run),
            *_of_cells(planes, signs),
            *_of_moments(planes[TEMPLATE], signs),
        ]
    )


def _log(value: float, floor: float) -> float:
    return math.log(max(value, 0) + floor)


def _of_run(run: Run) -> list[float]:
    """How well and how long the two agree. A chance match stops short, and rests on a few moments."""
    mass = run.masses.sum() + 1e-9
    n_rows = mass**2 / (run.masses @ run.masses + 1e-9)
    per_row = run.products / (run.masses + 0.2 * mass / n_rows)
    return [
        _log(run.agreement * math.sqrt(n_rows), 0.1),
        _log(run.agreement, 0.02),
        _log(n_rows * ROW_S, 0.05),
        _log(len(run.frames) * ROW_S, 0.05),
        run.missed_share,
        per_row.std() / max(run.agreement, 0.02),
        np.sort(per_row)[len(per_row) // 5],
    ]


def _of_search(run: Run) -> list[float]:
    """What the descriptors think, and how well the query also fits wrong lines and other places."""
    seed = run.seed
    strength = max(seed.strength, 1)
    return [
        _log(strength, 1),
        _log(seed.spread, 0.1),
        seed.other_pitch / strength,
        seed.other_time / strength,
        _log(seed.crowd, 1),
        seed.similarity,
        seed.candidate.similarity,
        seed.candidate.surplus,
        seed.screened,
    ]


def _of_warp(run: Run) -> list[float]:
    """Real copies tend to keep their tempo or pitch, or to change both as one speed."""
    tempo_octaves = math.log2(ROW_FRAMES * max(len(run.frames) - 1, 1) / max(np.ptp(run.frames), 1))
    pitch_octaves = run.pitch_bins() / BINS_PER_OCTAVE
    return [
        min(abs(tempo_octaves), abs(pitch_octaves) * 3, abs(tempo_octaves - pitch_octaves), 0.1),
        min(abs(tempo_octaves), 0.05),
        min(abs(pitch_octaves), 0.02),
        min(abs(tempo_octaves - pitch_octaves), 0.05),
        max(abs(tempo_octaves), abs(pitch_octaves)),
    ]


def _of_cells(planes: Floats, signs: Floats) -> list[float]:
    """A like sound shares the broad shapes. A copy also shares the fine grain, wherever the query is clear."""
    template, expected, contrast = planes
    sure = expected * np.abs(expected) ** 2
    patches = _patches(np.stack([template * signs, template**2, expected * signs, expected**2, contrast * signs]))
    standings = patches[0] / np.sqrt(patches[1] + 0.1 * patches[1].mean() + 1e-6)
    shortfalls = (patches[3] - patches[2]) / np.sqrt(patches[3] + 1)
    bands = np.sort(standings.sum(axis=0).reshape(4, -1).sum(axis=1)) / math.sqrt(2 * len(standings))
    own = _cosine(contrast, signs)
    return [
        _log(_standing(template, signs), 1),
        # The share of the agreement that the restorer expected, and how clear it found the query.
        min(np.vdot(expected, signs) / (np.vdot(expected, expected) + 1), 2),
        min(np.vdot(sure, signs) / (np.vdot(sure, expected) + 1), 2),
        _log(np.mean(expected**2), 0.01),
        _log(np.mean(template**2), 0.01),
        _log(np.mean(contrast**2), 0.01),
        own,
        _cosine(expected, signs),
        *(math.asinh(_standing(grain(template), grain(signs)) / 4) for grain in (_in_time, _in_pitch, _in_both)),
        _cosine(_in_time(contrast), _in_time(signs)),
        _cosine(_in_both(contrast), _in_both(signs)),
        # Steady sound agrees with itself a moment later.
        (_cosine(contrast[3:], signs[:-3]) + _cosine(contrast[:-3], signs[3:])) / 2,
        _cosine(signs[1:], signs[:-1]),
        _cosine(signs[:, 2:], signs[:, :-2]),
        *np.arcsinh(bands[[0, 1, 3]] / 2),
        math.asinh(np.sort(shortfalls, axis=None)[-3:].mean()),
        math.asinh(np.sort(standings, axis=None)[standings.size // 4]),
        np.abs(signs).mean(),
    ]


def _of_moments(template: Floats, signs: Floats) -> list[float]:
    """In a copy each moment fits its own best. Two things that merely tick alike fit as well a tick later."""
    n_rows = len(signs)
    fits, own_fits = template @ signs.T, signs @ signs.T
    scale = math.sqrt((np.vdot(template, template) + 1e-3) * (np.trace(own_fits) + 1e-3)) / n_rows
    lags = np.arange(n_rows)[:, None] - np.arange(n_rows)
    far = np.abs(lags) > _NEAR_ROWS
    # A line that covers under half of the rows is judged as if it covered half.
    counts = np.maximum(n_rows - np.abs(np.arange(1 - n_rows, n_rows)), n_rows / 2)
    rival, period = (
        (np.bincount((lags + n_rows - 1).ravel(), (each * far).ravel()) / counts).max() for each in (fits, own_fits)
    )
    margins = fits.diagonal() - (fits * far).max(axis=1)
    return [
        rival / scale,
        min(rival / max(fits.diagonal().mean(), 0.02 * scale), 1.5),
        margins.mean() / scale,
        period * n_rows / (np.trace(own_fits) + 1e-3),
        # How many different moments the reference holds.
        _log(np.trace(own_fits) ** 2 / (np.vdot(own_fits, own_fits) + 1e-3), 1),
    ]


def _standing(weights: Floats, signs: Floats) -> float:
    """Return the sum in units of what independent cells would give by chance."""
    return _cosine(weights, signs) * math.sqrt(signs.size)


def _cosine(one: Floats, other: Floats) -> float:
    return float(np.vdot(one, other)) / math.sqrt((np.vdot(one, one) + 1e-3) * (np.vdot(other, other) + 1e-3))


def _in_time(cells: Floats) -> Floats:
    return cells[1:] - cells[:-1]


def _in_pitch(cells: Floats) -> Floats:
    return cells[:, 1:] - cells[:, :-1]


def _in_both(cells: Floats) -> Floats:
    return _in_time(_in_pitch(cells))


def _patches(cells: Floats) -> Floats:
    """Sum (n_planes, n_rows, N_BINS) over small rectangles."""
    bands = cells.reshape(-1, _PATCH_BINS) @ np.ones(_PATCH_BINS, np.float32)
    bands = bands.reshape(len(cells), -1, N_BINS // _PATCH_BINS)
    return np.add.reduceat(bands, np.arange(0, bands.shape[1], _PATCH_ROWS), axis=1)
