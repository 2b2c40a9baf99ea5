"""Finds the recordings of a corpus that truly share audio, so that a match between them is not taught as false.

Games reuse loops, jingles and takes. The test is whether the phases of the two waveforms agree, which has nothing to do
with how acd matches them. Sounds that are merely alike do not pass it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from acd_core.audio import NARROWBAND_HZ
from acd_core.excerpts import read_mono
from acd_core.neural.frontend import HOP_SAMPLES
from acd_core.training.corpus import Corpus
from acd_core.training.reading import kept_frames, power_of
from acd_core.training.trials import Outcome, Stretch

# Only a false match of this significance is worth decoding for. The log of that is a run's first measure.
MIN_SIGNIFICANCE = 1.0
# On a sample of false matches, the coherence of unrelated recordings stayed under 0.1.
MIN_COHERENCE = 0.13
BAND_HZ = 100, 3400
# A stretch is read with this many frames to each side, which also makes it long enough to measure.
_MARGIN_FRAMES = 6


def coherence(one: np.ndarray, other: np.ndarray, rate_hz: int) -> float:
    """Return the peak of two sounds' cross-correlation with every frequency weighted alike, from 0 to 1."""
    n_samples = fft.next_fast_len(len(one) + len(other))
    cross = fft.rfft(one, n_samples) * fft.rfft(other, n_samples).conj()
    frequencies_hz = fft.rfftfreq(n_samples, 1 / rate_hz)
    in_band = (frequencies_hz > BAND_HZ[0]) & (frequencies_hz < BAND_HZ[1])
    phases = cross / (np.abs(cross) + 1e-20) * in_band
    # The transform is twice as long as it need be, to find a peak that lies between two samples.
    return float(np.abs(fft.ifft(phases, 2 * n_samples, norm="forward")).max() / in_band.sum())


def pair_of(outcome: Outcome) -> frozenset[int]:
    return frozenset(stretch.recording for stretch in outcome.stretches)


def related_pairs(outcomes: Sequence[Outcome], corpus: Corpus) -> set[frozenset[int]]:
    """Return the pairs of recordings for which some false match is in fact the same audio."""

    def samples(stretch: Stretch) -> np.ndarray:
        start, stop = (
            round(max(0, frame) * HOP_SAMPLES)
            for frame in (stretch.start_frame - _MARGIN_FRAMES, stretch.stop_frame + _MARGIN_FRAMES)
        )
        return np.pad(_trimmed(str(corpus.names[stretch.recording]))[start:stop], (0, HOP_SAMPLES))

    related = set()
    # In order of pair, each file is decoded only a few times.
    for outcome in sorted(outcomes, key=lambda outcome: sorted(pair_of(outcome))):
        is_notable = not outcome.is_copy and np.exp(outcome.measures[0]) > MIN_SIGNIFICANCE
        if is_notable and coherence(*map(samples, outcome.stretches), NARROWBAND_HZ) > MIN_COHERENCE:
            related.add(pair_of(outcome))
    return related


@lru_cache(256)
def _trimmed(path: str) -> np.ndarray:
    """Return a file's samples from where its recording in the corpus begins."""
    samples = np.concatenate(list(read_mono(path, NARROWBAND_HZ)))
    return samples[kept_frames(power_of(samples, NARROWBAND_HZ)).start * HOP_SAMPLES :]
