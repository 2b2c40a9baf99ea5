"""32 bits every 11.6 ms: whether the difference between each two neighbouring bands has grown since the last frame."""

from __future__ import annotations

import numpy as np

from acd_classical.bands import SILENT_POWER, Filterbank, logarithmic
from acd_classical.hashed import Method
from acd_classical.inverted import Codes, Prints
from acd_core import Effort
from acd_core.audio import Floats, Integers

N_BITS = 32
# A frame of 0.37 s, and a 32nd of it to the next.
BANK = Filterbank(logarithmic(N_BITS + 1, 300, 2000), np.hanning, window_samples=2976, hop_samples=93, fft_samples=3072)
# So many of a code's least reliable bits are tried both ways. The paper tries ten.
N_FLIPPED = {Effort.LOW: 3, Effort.NORMAL: 7, Effort.HIGH: 10}
# One less twice the bit error rate: 0 for chance.
CREDITS = (1 - 2 * np.arange(N_BITS + 1) / N_BITS).astype(np.float32)
_WEIGHTS = (4.06, 3.32, 12.38, 0.42, 1.23, 3.13, -1.03, -27.36)


def prints(energies: Floats) -> Prints:
    return _signs(*_changes(energies))


def probes(energies: Floats, effort: Effort) -> tuple[Prints, Codes]:
    frames, changes = _changes(energies)
    found = _signs(frames, changes)
    variants = found.codes[:, None]
    # The nearer a change is to nothing, the more easily its sign is lost.
    for bits in np.abs(changes).argsort(axis=1)[:, : N_FLIPPED[effort]].astype(np.uint32).T:
        variants = np.hstack([variants, variants ^ (1 << bits[:, None])])
    return found, variants


def _changes(energies: Floats) -> tuple[Integers, Floats]:
    """Return the frames that are not silent, and their changes."""
    frames = np.flatnonzero(energies[1:].sum(axis=1) > SILENT_POWER) + 1
    return frames, -np.diff(energies[frames] - energies[frames - 1], axis=1)


def _signs(frames: Integers, changes: Floats) -> Prints:
    return Prints(frames, np.packbits(changes > 0, axis=1, bitorder="little").view("<u4")[:, 0])


METHOD = Method(BANK, prints, probes, reach_frames=0, same_bits=0, credits=CREDITS, weights=_WEIGHTS)
