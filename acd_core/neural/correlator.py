"""Correlates a template roughly with every moment of a long sketch.

The sketch is cut into overlapping blocks, and the correlation is a product of Fourier transforms, block by block (the
overlap-save method). It uses only the coarser part of the detail.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.neural.budgets import SCANNED_FRAMES
from acd_core.neural.frontend import N_BINS
from acd_core.neural.product import as_left, multiply
from acd_core.neural.sketch import ROW_FRAMES, window

# A block is 16 s long. A template is cut into parts of 5.6 s, and each block gives the lags at which a part fits in it.
_BLOCK_ROWS = 256
PART_ROWS = SCANNED_FRAMES // ROW_FRAMES // 2
_HOP_ROWS = _BLOCK_ROWS - PART_ROWS
# Only these Fourier components are kept, which are those from 0.3 to 3.9 Hz, and the bins are summed in pairs. On
# the frontier's tuning set, keeping less loses faint copies. What is left varies slowly, so every second lag will do.
_COMPONENTS = slice(5, 64)
_N_BANDS = N_BINS // 2
LAG_ROWS = 2
# The waves have this amplitude, and their sums with a block's bands lose this many bits. The results fit in 7 bits.
_WAVE_AMPLITUDE, _DROPPED_BITS = 48, 7
# Blocks are transformed and kept in batches of this many. The size affects only the speed.
_BATCH_BLOCKS = 128


class Correlator:
    """Holds the transformed blocks of one packed sketch."""

    def __init__(self) -> None:
        self._batches: list[NDArray[np.int8]] = []

    def change_to(self, packed: NDArray[np.uint8], n_kept_rows: int = 0) -> None:
        """Transform a sketch, whose first `n_kept_rows` are the same as the last one's."""
        batch_rows = _BATCH_BLOCKS * _HOP_ROWS
        del self._batches[max(0, n_kept_rows - PART_ROWS) // batch_rows :]
        for start in range(len(self._batches) * batch_rows, len(packed), batch_rows):
            self._batches.append(_transformed(packed, range(start, len(packed), _HOP_ROWS)[:_BATCH_BLOCKS]))

    def correlations(self, rows: Floats) -> Floats:
        """Lay templates shaped (n_probes, n_rows, N_BINS) on every LAG_ROWS-th row, and return (n_probes, n_lags)."""
        bands, waves = _in_bands(rows.transpose(1, 2, 0)), _waves()
        n_parts, n_probes = -(-len(bands) // PART_ROWS), len(rows)
        parts = window(bands, 0, n_parts * PART_ROWS).reshape(n_parts, PART_ROWS, _N_BANDS, n_probes).swapaxes(2, 3)
        # Both are shaped (n_components, n_parts, n_probes, _N_BANDS).
        cosines, sines = np.tensordot(waves[..., :PART_ROWS], parts, (2, 1)).swapaxes(0, 1)
        # Multiplied by a block's cosine and sine sums, these two give the real and the imaginary part.
        factors = np.stack([np.concatenate(pair, axis=3) for pair in ((cosines, sines), (sines, -cosines))], axis=1)
        left = as_left(np.rint(factors * (127 / (np.abs(factors).max() + 1e-9))).astype(np.int8))
        products = np.dstack([multiply(left.reshape(len(waves), -1, 2 * _N_BANDS), batch) for batch in self._batches])

        spectra = np.zeros((n_parts, n_probes, products.shape[2], _BLOCK_ROWS // LAG_ROWS // 2 + 1), np.complex64)
        kept = spectra[..., _COMPONENTS]
        kept.real, kept.imag = np.moveaxis(products.reshape(len(waves), 2, n_parts, n_probes, -1), 0, -1)
        sums, *later = np.fft.irfft(spectra)[..., : _HOP_ROWS // LAG_ROWS].reshape(n_parts, n_probes, -1)
        for number, part_sums in enumerate(later, 1):
            n_lags = number * PART_ROWS // LAG_ROWS
            sums[:, :-n_lags] += part_sums[:, n_lags:]
        correlations: Floats = sums
        return correlations


@cache
def _waves() -> Floats:
    """Return the cosine and the sine of each component over a block, shaped (n_components, 2, _BLOCK_ROWS)."""
    radians = 2 * np.pi / _BLOCK_ROWS * np.outer(np.arange(_BLOCK_ROWS)[_COMPONENTS], np.arange(_BLOCK_ROWS))
    return np.stack([np.cos(radians), np.sin(radians)], axis=1, dtype=np.float32)


def _in_bands[Cell: np.number](cells: NDArray[Cell]) -> NDArray[Cell]:
    """Sum the bins in pairs. The bins are the second axis."""
    return np.asarray(cells[:, ::2] + cells[:, 1::2], cells.dtype)


def _transformed(packed: NDArray[np.uint8], starts: range) -> NDArray[np.int8]:
    """Return the cosine and sine sums of the blocks at `starts`, shaped (n_components, 2 * _N_BANDS, n_blocks)."""
    blocks = np.stack([window(packed, start, start + _BLOCK_ROWS) for start in starts], axis=2)
    bits = (blocks[:, :, None] >> np.arange(7, -1, -1, dtype=np.uint8)[:, None]) & np.uint8(1)
    bands = _in_bands(bits.view(np.int8).reshape(_BLOCK_ROWS, N_BINS, len(starts)))
    waves = as_left(np.rint(_waves() * _WAVE_AMPLITUDE).astype(np.int8))
    sums = multiply(waves.reshape(1, -1, _BLOCK_ROWS), bands.reshape(1, _BLOCK_ROWS, -1))
    sums >>= _DROPPED_BITS
    return sums.astype(np.int8).reshape(len(waves), 2 * _N_BANDS, len(starts))
