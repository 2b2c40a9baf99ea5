"""The Philips fingerprint: a code of 32 bits every 11.6 ms.

Each bit says whether the difference in energy between two neighbouring bands has grown since the last frame.
"""

from __future__ import annotations

import numpy as np

from acd_classical.bands import SILENT_POWER, Filterbank, logarithmic
from acd_classical.hashed import Method
from acd_classical.inverted import Codes, Fingerprints
from acd_core import Effort
from acd_core.audio import Floats, Integers

N_BITS = 32
# As in the paper, there are 33 bands from 300 to 2,000 Hz, and frames of 0.37 s that are a 32nd of their length apart.
BANK = Filterbank(logarithmic(N_BITS + 1, 300, 2000), np.hanning, window_samples=2976, hop_samples=93, fft_samples=3072)
# This many of a code's least reliable bits are looked up both ways, and each one doubles the look-ups. The paper uses
# ten. The smaller numbers were set by hand, for speed.
N_FLIPPED = {Effort.LOW: 3, Effort.NORMAL: 7, Effort.HIGH: 10}
# The agreement is 1 minus twice the bit error rate, so that unrelated codes have about 0.
AGREEMENT_BY_DISTANCE = (1 - 2 * np.arange(N_BITS + 1) / N_BITS).astype(np.float32)
# recipes/classical_odds.py fitted these on the training audio.
_LOG_ODDS_WEIGHTS = (4.06, 3.32, 12.38, 0.42, 1.23, 3.13, -1.03, -27.36)


def fingerprints(energies: Floats) -> Fingerprints:
    """Return a code for each frame of `energies` that is not silent, except the first."""
    return _signs(*_changes(energies))


def probes(energies: Floats, effort: Effort) -> tuple[Fingerprints, Codes]:
    """Return the fingerprints, and every variant of each code with some of its least reliable bits flipped."""
    frames, changes = _changes(energies)
    found = _signs(frames, changes)
    variants = found.codes[:, None]
    # The nearer a change is to zero, the more easily an edit flips its sign.
    for bits in np.abs(changes).argsort(axis=1)[:, : N_FLIPPED[effort]].astype(np.uint32).T:
        variants = np.hstack([variants, variants ^ (1 << bits[:, None])])
    return found, variants


def _changes(energies: Floats) -> tuple[Integers, Floats]:
    """Return the frames that are not silent, and the changes whose signs are their bits, shaped (n_frames, N_BITS)."""
    frames = np.flatnonzero(energies[1:].sum(axis=1) > SILENT_POWER) + 1
    return frames, -np.diff(energies[frames] - energies[frames - 1], axis=1)


def _signs(frames: Integers, changes: Floats) -> Fingerprints:
    return Fingerprints(frames, np.packbits(changes > 0, axis=1, bitorder="little").view("<u4")[:, 0])


METHOD = Method(
    BANK,
    fingerprints,
    probes,
    reach_frames=0,
    same_bits=0,
    agreement_by_distance=AGREEMENT_BY_DISTANCE,
    log_odds_weights=_LOG_ODDS_WEIGHTS,
)
