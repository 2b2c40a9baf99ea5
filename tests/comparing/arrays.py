"""Runs the stages of the close comparison on small arrays, which are shaped (n_channels, n_samples)."""

import numpy as np

from acd_core.audio import Audio, split
from acd_core.comparing.alignment import Aligner
from acd_core.comparing.cells import Cells
from acd_core.comparing.close import compare_closely
from acd_core.comparing.frames import frame_samples
from acd_core.comparing.kinds import Line
from acd_core.comparing.mixing import Mixer
from acd_core.comparing.sample_reader import SampleReader

RATE_HZ = 44_100


def noise(length_s=1.0, *, n_channels=1, seed=0, rate_hz=RATE_HZ):
    """Return white noise at -20 dB of full scale, which is unrelated between its channels."""
    return np.random.default_rng(seed).normal(0, 0.1, (n_channels, round(length_s * rate_hz)))


def span(start_s, end_s):
    return slice(round(start_s * RATE_HZ), round(end_s * RATE_HZ))


def lowpassed(samples, top_hz):
    spectra = np.fft.rfft(samples)
    spectra[:, np.fft.rfftfreq(samples.shape[1], 1 / RATE_HZ) > top_hz] = 0
    return np.fft.irfft(spectra, samples.shape[1])


def advanced(samples, n_samples):
    """Move a sound earlier by any number of samples, whole or not. Its start wraps round to its end."""
    turns = np.exp(2j * np.pi * n_samples * np.fft.rfftfreq(samples.shape[1]))
    return np.fft.irfft(np.fft.rfft(samples) * turns, samples.shape[1])


def rounded(samples, bit_depth):
    step = 2.0 ** (1 - bit_depth)
    return np.round(samples / step) * step


def audio(samples, rate_hz=RATE_HZ, **encoding):
    return Audio(split(samples.astype(np.float32), rate_hz), **encoding)


def reader(samples, rate_hz=RATE_HZ):
    return SampleReader(audio(samples, rate_hz).blocks)


def only_piece(query, reference):
    """Align two sounds that are short enough to fit in one piece, and return that piece."""
    (piece,) = Aligner(reader(query), reader(reference), offset_s=0, span_s=None)
    return piece


def mixer_for(query, reference):
    return Mixer(len(query), len(reference), frame_samples(RATE_HZ))


def cells_of(query, reference):
    mixed = mixer_for(query, reference).mix(only_piece(query, reference))
    return Cells.of(mixed, RATE_HZ, rounding_powers=(0, 0))


def nothing_changed(cells):
    """Return the flags that the first finder of changed moments is given."""
    return np.zeros(len(cells.is_inside), bool)


def compare(query, reference):
    return compare_closely(audio(query), audio(reference), Line(query.shape[1] / RATE_HZ))
