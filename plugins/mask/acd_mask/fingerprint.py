"""A code for each salient peak of the mel spectrum: its band, and how the energy lies around it."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from acd_classical.bands import SILENT_POWER, Filterbank
from acd_classical.hashed import Method
from acd_classical.inverted import Codes, Prints
from acd_core import Effort
from acd_core.audio import Floats, Integers
from acd_core.spectra import mel
from acd_mask.regions import REACH_BANDS, REACH_FRAMES, comparisons

# The paper's alpha and sigma: how the threshold that a peak sets in its band falls away.
DECAY, WIDTH_FRAMES = 0.98, 40
N_BITS = 22
# Two codes agree if fewer than 4 of their bits differ.
CREDITS = (np.arange(33) < 4).astype(np.float32)
_WEIGHTS = {
    18: (1.62, 1.5, 6.7, 0.14, -0.43, 3.09, -0.83, -8.25),
    34: (1.48, 1.21, 5.23, 0.81, -1.67, 1.68, -0.66, -6.46),
}
_MASK = comparisons().reshape(N_BITS, -1).T
_PEAKS_AT_ONCE = 4096


def method(n_bands: int) -> Method:
    bank = Filterbank(mel(n_bands, 300, 3000), np.hamming, window_samples=800, hop_samples=80, fft_samples=1024)
    return Method(
        bank, prints, _probes, reach_frames=2, same_bits=-1 << N_BITS, credits=CREDITS, weights=_WEIGHTS[n_bands]
    )


def prints(energies: Floats) -> Prints:
    frames, bands = salient_peaks(energies)
    # Roots, so that one loud cell does not speak for its region. Beyond the edges, the outer frames and bands go on.
    padded = np.pad(np.sqrt(np.sqrt(energies)), [(REACH_FRAMES,) * 2, (REACH_BANDS,) * 2], mode="edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (2 * REACH_FRAMES + 1, 2 * REACH_BANDS + 1))
    codes = ((bands - 1) << N_BITS).astype(np.uint32)
    for first in range(0, len(codes), _PEAKS_AT_ONCE):
        some = slice(first, first + _PEAKS_AT_ONCE)
        bits = patches[frames[some], bands[some]].reshape(-1, len(_MASK)) @ _MASK > 0
        codes[some] |= bits @ (1 << np.arange(N_BITS, dtype=np.uint32))
    return Prints(frames, codes)


def _probes(energies: Floats, effort: Effort) -> tuple[Prints, Codes]:
    found = prints(energies)
    return found, found.codes[:, None]


@njit(cache=True)
def salient_peaks(energies: Floats) -> tuple[Integers, Integers]:
    """Return the frames and bands of the maxima that pass the threshold left by the last such peak in their band."""
    n_frames, n_bands = energies.shape
    last_frames, last_energies = np.zeros(n_bands, np.int64), np.zeros(n_bands)
    cells = []
    for frame in range(1, n_frames - 1):
        for band in range(1, n_bands - 1):
            energy = energies[frame, band]
            in_time = max(energies[frame - 1, band], energies[frame + 1, band], SILENT_POWER / n_bands)
            if energy > max(in_time, energies[frame, band - 1], energies[frame, band + 1]):
                lag = frame - last_frames[band]
                if energy > last_energies[band] * DECAY**lag * math.exp(-(lag**2) / (2 * WIDTH_FRAMES**2)):
                    last_frames[band], last_energies[band] = frame, energy
                    cells.append(frame * n_bands + band)
    flat = np.array(cells, np.int64)
    return flat // n_bands, flat % n_bands
