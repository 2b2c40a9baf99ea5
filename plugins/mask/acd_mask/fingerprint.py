"""MASK's fingerprint: a code for each salient peak of the mel spectrogram.

The high bits of a code are the peak's band. Each of the low 22 bits compares the energy of two regions around the peak.
"""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from acd_classical.bands import SILENT_POWER, Filterbank
from acd_classical.hashed import Method
from acd_classical.inverted import Codes, Fingerprints
from acd_core import Effort
from acd_core.audio import Floats, Integers
from acd_core.spectra import mel
from acd_mask.regions import REACH_BANDS, REACH_FRAMES, comparisons

# A peak sets a threshold that later peaks in its band must pass. These two say how that threshold falls with time, and
# are the paper's alpha and sigma.
DECAY = 0.98
WIDTH_FRAMES = 40
N_BITS = 22
# Two codes agree fully if fewer than 4 of their bits differ, and otherwise not at all.
AGREEMENT_BY_DISTANCE = (np.arange(33) < 4).astype(np.float32)
# An edit can move a peak a little, so a code is compared with those up to this far from its place. Set by hand: a
# longer reach also raises the agreement by chance.
_MAX_PEAK_SHIFT_FRAMES = 2
# recipes/classical_odds.py fitted these on the training audio, for each number of bands.
_LOG_ODDS_WEIGHTS = {
    18: (1.62, 1.5, 6.7, 0.14, -0.43, 3.09, -0.83, -8.25),
    34: (1.48, 1.21, 5.23, 0.81, -1.67, 1.68, -0.66, -6.46),
}
_MASK = comparisons().reshape(N_BITS, -1).T
# Peaks are coded in batches, so that a long recording needs little memory.
_PEAKS_AT_ONCE = 4096


def method(n_bands: int) -> Method:
    """Return MASK with 18 or 34 mel bands. The bands, and the windows of 100 ms every 10 ms, follow the paper."""
    bank = Filterbank(mel(n_bands, 300, 3000), np.hamming, window_samples=800, hop_samples=80, fft_samples=1024)
    return Method(
        bank,
        fingerprints,
        _probes,
        reach_frames=_MAX_PEAK_SHIFT_FRAMES,
        # Only peaks in the same band are compared.
        same_bits=-1 << N_BITS,
        agreement_by_distance=AGREEMENT_BY_DISTANCE,
        log_odds_weights=_LOG_ODDS_WEIGHTS[n_bands],
    )


def fingerprints(energies: Floats) -> Fingerprints:
    """Return a code for each salient peak of `energies`, which is shaped (n_frames, n_bands)."""
    frames, bands = salient_peaks(energies)
    # The fourth root keeps one loud cell from dominating its region. The outer frames and bands are repeated, so that a
    # peak near an edge has a whole patch around it.
    padded = np.pad(np.sqrt(np.sqrt(energies)), [(REACH_FRAMES,) * 2, (REACH_BANDS,) * 2], mode="edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (2 * REACH_FRAMES + 1, 2 * REACH_BANDS + 1))
    codes = ((bands - 1) << N_BITS).astype(np.uint32)
    for first in range(0, len(codes), _PEAKS_AT_ONCE):
        batch = slice(first, first + _PEAKS_AT_ONCE)
        bits = patches[frames[batch], bands[batch]].reshape(-1, len(_MASK)) @ _MASK > 0
        codes[batch] |= bits @ (1 << np.arange(N_BITS, dtype=np.uint32))
    return Fingerprints(frames, codes)


def _probes(energies: Floats, effort: Effort) -> tuple[Fingerprints, Codes]:
    """Look up each code only as it is, whatever the effort."""
    found = fingerprints(energies)
    return found, found.codes[:, None]


@njit(cache=True)
def salient_peaks(energies: Floats) -> tuple[Integers, Integers]:
    """Return the frames and bands of the local maxima that pass the threshold set by their band's last salient peak."""
    n_frames, n_bands = energies.shape
    last_frames = np.zeros(n_bands, np.int64)
    last_energies = np.zeros(n_bands)
    cells = []
    for frame in range(1, n_frames - 1):
        for band in range(1, n_bands - 1):
            energy = energies[frame, band]
            in_time = max(energies[frame - 1, band], energies[frame + 1, band])
            in_frequency = max(energies[frame, band - 1], energies[frame, band + 1])
            if energy > max(in_time, in_frequency, SILENT_POWER / n_bands):
                lag = frame - last_frames[band]
                if energy > last_energies[band] * DECAY**lag * math.exp(-(lag**2) / (2 * WIDTH_FRAMES**2)):
                    last_frames[band], last_energies[band] = frame, energy
                    cells.append(frame * n_bands + band)
    flat = np.array(cells, np.int64)
    return flat // n_bands, flat % n_bands
