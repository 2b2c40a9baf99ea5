"""Measures of a run that tell a copy from a sound that is merely alike.

The floors, caps and scales in this file were set by hand to keep each measure within a modest range. The scorer is
trained on the measures exactly as they are, so changing any of them needs a new scorer. Users' models hold a weight for
each measure by its place in the list, so a new measure goes at the end.
"""

from __future__ import annotations

import math

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.history import TEMPLATE
from acd_core.neural.sketch import ROW_FRAMES, ROW_S
from acd_core.neural.track import CONTEXT_ROWS, LEVEL, SIGN, Run

N_MEASURES = 53
# The places of the measures that calibration.py reads: the log of the run's significance (its agreement times the root
# of its length), the log of its length in seconds, and how well the best wrong lag fits, as a share of the right one.
LOG_SIGNIFICANCE, LOG_LENGTH, RIVAL_SHARE = 0, 3, 45
# Local agreement is summed over patches of this size, about 0.4 s by 8 semitones.
_PATCH_ROWS, _PATCH_BINS = 6, 16
# Rows that are at most this far apart count as the same moment.
_NEAR_ROWS = 2


def measure(run: Run, cells: Floats, *, stored: bool) -> list[float]:
    """Return N_MEASURES measures, in the order that the scorer and users' calibrations were fitted to.

    `cells` come from `Track.cells`. `stored` says that the query is a stored recording and not audio.
    """
    planes, signs = cells[:LEVEL, CONTEXT_ROWS:-CONTEXT_ROWS], cells[SIGN, CONTEXT_ROWS:-CONTEXT_ROWS]
    measures = (
        *_of_run(run),
        *_of_search(run),
        stored,
        *_of_warp(run),
        *_of_cells(planes, signs),
        *_of_rivals(planes[TEMPLATE], signs),
        *_of_rarity(run),
    )
    return list(map(float, measures))


def _log(value: float, floor: float) -> float:
    return math.log(max(value, 0) + floor)


def _of_run(run: Run) -> list[float]:
    """Measure how well and how long the two agree. A chance match ends early, and rests on a few moments."""
    total = run.max_products.sum() + 1e-9
    n_rows = total**2 / (run.max_products @ run.max_products + 1e-9)
    per_row = run.products / (run.max_products + 0.2 * total / n_rows)
    return [
        _log(run.agreement * math.sqrt(n_rows), 0.1),
        _log(run.agreement, 0.02),
        _log(float(n_rows) * ROW_S, 0.05),
        _log(len(run.frames) * ROW_S, 0.05),
        run.missed_share,
        per_row.std() / max(run.agreement, 0.02),
        np.sort(per_row)[len(per_row) // 5],
    ]


def _of_search(run: Run) -> list[float]:
    """Measure the descriptors' similarity, and how well the query also fits wrong lines and other places."""
    seed = run.seed
    z_score = max(seed.z_score, 1)
    return [
        _log(z_score, 1),
        _log(seed.spread, 0.1),
        seed.other_pitch / z_score,
        seed.other_time / z_score,
        _log(seed.background, 1),
        seed.similarity,
        seed.candidate.similarity,
        seed.candidate.margin,
        seed.screened,
    ]


def _of_rarity(run: Run) -> list[float]:
    """Measure how far the match stands out in this library. What many recordings share says little about any one."""
    seed = run.seed
    return [
        min(seed.runner_up / max(seed.z_score, 1), 2),
        _log(seed.n_twins, 1),
        _log(seed.scan_height, 1),
        _log(seed.scan_lead, 1),
    ]


def _of_warp(run: Run) -> list[float]:
    """Measure the changes of tempo and pitch. Real copies tend to keep one of the two, or to change both equally."""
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
    """Measure agreement cell by cell. A similar sound shares only broad shapes, while a copy also shares detail."""
    template, expected, contrast = planes
    sure = expected * np.abs(expected) ** 2
    patches = _patches(np.stack([template * signs, template**2, expected * signs, expected**2, contrast * signs]))
    z_scores = patches[0] / np.sqrt(patches[1] + 0.1 * patches[1].mean() + 1e-6)
    shortfalls = (patches[3] - patches[2]) / np.sqrt(patches[3] + 1)
    bands = np.sort(z_scores.sum(axis=0).reshape(4, -1).sum(axis=1)) / math.sqrt(2 * len(z_scores))
    own = _cosine(contrast, signs)
    return [
        _log(_z_score(template, signs), 1),
        # The share of the agreement that the restorer expected, and how clear it found the query.
        min(np.vdot(expected, signs) / (np.vdot(expected, expected) + 1), 2),
        min(np.vdot(sure, signs) / (np.vdot(sure, expected) + 1), 2),
        _log(np.mean(expected**2), 0.01),
        _log(np.mean(template**2), 0.01),
        _log(np.mean(contrast**2), 0.01),
        own,
        _cosine(expected, signs),
        *(
            math.asinh(_z_score(difference(template), difference(signs)) / 4)
            for difference in (_in_time, _in_pitch, _in_both)
        ),
        _cosine(_in_time(contrast), _in_time(signs)),
        _cosine(_in_both(contrast), _in_both(signs)),
        # A steady sound agrees with the reference even when the two are shifted by three rows.
        (_cosine(contrast[3:], signs[:-3]) + _cosine(contrast[:-3], signs[3:])) / 2,
        _cosine(signs[1:], signs[:-1]),
        _cosine(signs[:, 2:], signs[:, :-2]),
        *np.arcsinh(bands[[0, 1, 3]] / 2),
        math.asinh(np.sort(shortfalls, axis=None)[-3:].mean()),
        math.asinh(np.sort(z_scores, axis=None)[z_scores.size // 4]),
        np.abs(signs).mean(),
    ]


def _of_rivals(template: Floats, signs: Floats) -> list[float]:
    """Measure whether each moment of the query fits its own moment of the reference better than any other.

    That holds for a copy. Two sounds that only share a rhythm fit just as well when shifted by a beat.
    """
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


def _z_score(weights: Floats, signs: Floats) -> float:
    """Return the sum of the products, in standard deviations of what random signs would give."""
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
