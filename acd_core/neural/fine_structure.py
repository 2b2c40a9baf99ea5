"""Measures how well the fine structure of two excerpts agrees, patch by patch.

Two takes of one word, or two strikes of one drum, can have nearly the same sketch. They differ in what nobody could
repeat: the exact waveform, and the random ripple in the level of each band. Filters, rooms, noise and most codecs keep
the waveform. Some time-stretchers keep short pieces of it, and vocoders keep only the ripple.

The values in this file were set by hand. The examiner is trained on the planes exactly as they are, so changing any of
them needs a new examiner.
"""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.sketch import window
from acd_core.spectra import band_weights, mel, periodic_window

type ComplexSpectra = NDArray[np.complex64]

RATE_HZ = 16_000
N_PLANES = 15
# One plane says how far the two waveforms keep one phase throughout, from about 0 by chance to 1. Another holds the
# log of the reference's power, divided by _LEVEL_SCALE.
IN_PHASE, _REFERENCE_LEVEL, _LEVEL_SCALE = 1, 12, 8
# A patch is 96 ms long, and covers one of the bands between these edges.
_HOP_SAMPLES, _PATCH_FRAMES = 256, 6
_BAND_EDGES_HZ = np.array([60, 400, 900, 1600, 2500, 3700, 5500, 7800])
N_BANDS = len(_BAND_EDGES_HZ) - 1
# Waveforms are compared in frames of 32 ms, which is about the shortest piece that a time-stretcher keeps whole.
_FRAME_SAMPLES = 2 * _HOP_SAMPLES
# The search's line may be out by up to 48 ms either way.
_REACH_SAMPLES = 768
# Ripple is compared at two resolutions, each a length of frame and a number of mel bands. The first is also used to
# line the ripples up, in steps of 4 ms.
_BRIEF, _NARROW = (384, 40), (1024, 96)
_STEP_SAMPLES = 64
# The search's pitch may be out by up to half a semitone either way.
_PITCH_ERRORS = np.exp2(np.linspace(-0.5, 0.5, 81) / 12)
# It is measured again from this many bins of frames of 128 ms, which reach 4 kHz.
_N_PITCH_BINS = 512
# The original pitch is kept unless another fits this many times as well, and lies this far from it.
_BETTER_PITCH, _LEAST_RATIO_CHANGE = 1.02, 0.001
# The pitch is then out by less than this share, which is allowed for between this many parts of the excerpt.
_MAX_DRIFT_SHARE, _N_PARTS = 0.001, 6
# Cells with less than this power are taken to be empty, when the excerpt's peak is 1, and once it has been whitened.
_FLOOR_POWER = 1e-8
_WHITE_FLOOR_POWER = np.float32(1e-3)


def planes(query: Floats, reference: Floats, tempo: float, semitones: float) -> Floats:
    """Return measures shaped (N_PLANES, n_patches, N_BANDS) for two excerpts at RATE_HZ.

    The excerpts must begin at the same moment. `tempo` and `semitones` are the query's, as far as the search can tell.
    """
    query, reference = (each / (np.abs(each).max(initial=0) + np.float32(1e-9)) for each in (query, reference))
    is_unchanged = tempo == 1 and semitones == 0
    ratio = 1.0 if is_unchanged else _pitch_ratio(query, reference, tempo, 2 ** (semitones / 12))
    query = soxr.resample(query, RATE_HZ, RATE_HZ * ratio, "LQ") if ratio != 1 else query
    n_patches = max(1, len(query) // (_HOP_SAMPLES * _PATCH_FRAMES))
    centres = _HOP_SAMPLES * np.arange(n_patches * _PATCH_FRAMES)
    line = np.rint(centres * tempo / ratio).astype(int)
    return np.stack([*_of_waveforms(query, reference, centres, line), *_of_levels(query, reference, centres, line)])


def share_in_phase(planes: Floats) -> float:
    """Return how far the waveforms keep one phase where the reference is loud, with every band counting alike."""
    amplitudes = np.exp(planes[_REFERENCE_LEVEL] * _LEVEL_SCALE / 2)
    return float(np.average(planes[IN_PHASE], axis=0, weights=amplitudes).mean())


def _pitch_ratio(query: Floats, reference: Floats, tempo: float, rough_ratio: float) -> float:
    """Return the ratio of the query's frequencies to the reference's, from where their spectral peaks lie."""
    centres = np.arange(0, len(query), 2 * _FRAME_SAMPLES)
    one, other = (
        _detail(np.log(_floored(_power(_spectra(samples, at, 4 * _FRAME_SAMPLES)[:, :_N_PITCH_BINS]))), 1, 15)
        for samples, at in ((query, centres), (reference, np.rint(centres * tempo).astype(int)))
    )
    bins = np.arange(8, int((_N_PITCH_BINS - 1) / max(rough_ratio * _PITCH_ERRORS[-1], 1)))
    ratios = np.append(rough_ratio * _PITCH_ERRORS, 1.0)
    below, share = np.divmod(ratios[:, None] * bins, 1)
    products = one.T @ other
    fits = ((1 - share) * products[below.astype(int), bins] + share * products[below.astype(int) + 1, bins]).sum(axis=1)
    best = float(ratios[fits.argmax()])
    return best if fits.max() > _BETTER_PITCH * fits[-1] and abs(best - 1) > _LEAST_RATIO_CHANGE else 1.0


def _of_waveforms(query: Floats, reference: Floats, centres: Integers, line: Integers) -> list[Floats]:
    """Measure coherence along one straight line, and at the best lag for each frame."""
    query, reference = _whitened(query), _whitened(reference)
    own = _spectra(query, centres, _FRAME_SAMPLES)
    straight, prominence = _straight_line(query, reference, centres, int(np.mean(line - centres)))
    steady = _spectra(reference, straight, _FRAME_SAMPLES)
    frames = _frames(query, centres, _FRAME_SAMPLES) * periodic_window(_FRAME_SAMPLES)
    places = line + np.abs(_correlations(frames, reference, line)).argmax(axis=1) - _REACH_SAMPLES
    pieces = _spectra(reference, places, _FRAME_SAMPLES)
    # A frame's own best lag flatters it. The lag of the frame before the last does not, as they share no samples.
    continued = _spectra(reference, np.roll(places, 2) + 2 * _HOP_SAMPLES, _FRAME_SAMPLES)

    bands = _bands(np.fft.rfftfreq(_FRAME_SAMPLES, 1 / RATE_HZ))
    own_power = _power(own) @ bands

    def coherence(other: ComplexSpectra) -> Floats:
        greatest = own_power * (_power(other) @ bands) + _WHITE_FLOOR_POWER
        return _in_patches(_power((own * other.conj()) @ bands) / greatest).astype(np.float32)

    lasting = _in_patches((own * steady.conj()) @ bands)
    lasting /= np.sqrt(_in_patches(own_power) * _in_patches(_power(steady) @ bands) + _WHITE_FLOOR_POWER)
    # A faint copy shows only in that its patches all have the same phase.
    in_phase = (lasting * np.sign(lasting.sum(axis=0)).conj()).real
    of_whole = np.full_like(in_phase, np.log(prominence / 4 + 0.1))
    return [np.abs(lasting), in_phase, of_whole, coherence(steady), coherence(pieces), coherence(continued)]


def _straight_line(query: Floats, reference: Floats, centres: Integers, offset: int) -> tuple[Integers, float]:
    """Return the reference's samples on the line near `offset` that fits best, and how far that line stands out.

    The query is correlated in a few parts, which are then added up with each drift that an error in its pitch allows.
    """
    n_samples = len(centres) * _HOP_SAMPLES // _N_PARTS
    middles = np.arange(_N_PARTS) * n_samples + n_samples // 2
    correlations = _correlations(_frames(query, middles, n_samples), reference, middles + offset)
    leads = middles - middles.mean()
    max_drift = max(1, round(_MAX_DRIFT_SHARE * leads[-1]))
    drifts = np.arange(-2 * max_drift, 2 * max_drift + 1) / (2 * leads[-1])
    shifted = sliding_window_view(correlations, 2 * (_REACH_SAMPLES - max_drift), axis=1)
    sums = shifted[np.arange(_N_PARTS), np.rint(np.outer(drifts, leads)).astype(int) + max_drift].sum(axis=1)
    drift, lag = np.unravel_index(np.abs(sums).argmax(), sums.shape)
    lags = offset + lag + max_drift - _REACH_SAMPLES + np.rint(drifts[drift] * (centres - middles.mean())).astype(int)
    return centres + lags, float(abs(sums[drift, lag]) / (sums[drift].std() + 1e-9))


def _of_levels(query: Floats, reference: Floats, centres: Integers, line: Integers) -> list[Floats]:
    """Measure how the levels of the two excerpts, and the ripples on them, agree."""
    places = _lined_up(query, reference, centres, line)
    measures = []
    for n_samples, n_mels in (_BRIEF, _NARROW):
        one, other = _levels(query, centres, n_samples, n_mels), _levels(reference, places, n_samples, n_mels)
        bands = _bands(_mel_centres_hz(n_mels))
        measures += [_cosines(_ripple(one), _ripple(other), bands), _in_patches(np.abs(_ripple(one)) @ bands)]
    # The rest are measured at the finer resolution in frequency.
    difference = one - other
    weights = np.exp(np.minimum(one - one.max(axis=0), other - other.max(axis=0)) / 2)
    unfiltered = difference - (weights * difference).sum(axis=0) / weights.sum(axis=0)
    return [
        *measures,
        _cosines(_detail(one, 1, 7), _detail(other, 1, 7), bands),
        _in_patches(one @ bands) / _LEVEL_SCALE,
        _in_patches(other @ bands) / _LEVEL_SCALE,
        np.arcsinh(_in_patches(unfiltered @ bands)),
        np.arcsinh(_in_patches(np.abs(_detail(unfiltered, 1, 7)) @ bands)),
    ]


def _lined_up(query: Floats, reference: Floats, centres: Integers, line: Integers) -> Integers:
    """Return the sample of the reference, near the `line`, whose ripple fits each frame of the query best."""
    stride, reach = _HOP_SAMPLES // _STEP_SAMPLES, _REACH_SAMPLES // _STEP_SAMPLES
    steps = np.arange(-reach, line[-1] // _STEP_SAMPLES + reach + stride)
    dense = _levels(reference, steps * _STEP_SAMPLES, *_BRIEF)
    ripples = np.empty_like(dense)
    for phase in range(stride):
        ripples[phase::stride] = _ripple(dense[phase::stride])
    near = sliding_window_view(np.tanh(ripples), 2 * reach + 1, axis=0)[line // _STEP_SAMPLES]
    fits = np.vecmat(np.tanh(_ripple(_levels(query, centres, *_BRIEF))), near)
    # The lag may drift, as it does in a stretched copy, but is drawn towards the best lag for the whole excerpt.
    smoothed = _box(len(fits), 13) @ fits + fits.mean(axis=0) / 2
    places: Integers = (line // _STEP_SAMPLES + smoothed.argmax(axis=1) - reach) * _STEP_SAMPLES
    return places


def _whitened(samples: Floats) -> Floats:
    """Give every moment and frequency that holds sound about the same level, so that each counts alike."""
    spectra = _spectra(samples, np.arange(0, len(samples) + _HOP_SAMPLES, _HOP_SAMPLES), _FRAME_SAMPLES)
    power = _floored(_power(spectra))
    flat = spectra / np.sqrt(power + _box(len(power), 3) @ power)
    halves = np.fft.irfft(flat, norm="ortho").reshape(-1, 2, _HOP_SAMPLES)
    return np.ravel(halves[:-1, 1] + halves[1:, 0]).astype(np.float32, copy=False)


def _correlations(frames: Floats, reference: Floats, centres: Integers) -> Floats:
    """Correlate each frame with the reference, at each lag up to _REACH_SAMPLES to either side of its centre."""
    n_samples = frames.shape[1] + 2 * _REACH_SAMPLES
    one, other = (
        np.fft.rfft(each, n_samples, norm="ortho") for each in (frames, _frames(reference, centres, n_samples))
    )
    return np.fft.irfft(one.conj() * other)[:, : 2 * _REACH_SAMPLES].astype(np.float32, copy=False)


def _frames(samples: Floats, centres: Integers, n_samples: int) -> Floats:
    first = int(centres.min())
    padded = window(samples, first - n_samples // 2, int(centres.max()) + n_samples // 2)
    return sliding_window_view(padded, n_samples)[centres - first]


def _spectra(samples: Floats, centres: Integers, n_samples: int) -> ComplexSpectra:
    return np.fft.rfft(_frames(samples, centres, n_samples) * periodic_window(n_samples), norm="ortho")


def _power(spectra: ComplexSpectra) -> Floats:
    return np.square(np.abs(spectra))


def _floored(power: Floats) -> Floats:
    return power + np.float32(_FLOOR_POWER)


def _levels(samples: Floats, centres: Integers, n_samples: int, n_mels: int) -> Floats:
    """Return the log power in mel bands, shaped (n_frames, n_mels)."""
    return np.log(_floored(_power(_spectra(samples, centres, n_samples)) @ _mel_weights(n_samples, n_mels)))


def _detail(cells: Floats, axis: int, width: int) -> Floats:
    """Subtract from each cell the mean of the `width` cells around it along one axis."""
    box = _box(cells.shape[axis], width)
    return cells - (cells @ box.T if axis else box @ cells)


def _ripple(levels: Floats) -> Floats:
    return _detail(_detail(levels, 0, 7), 1, 5)


def _cosines(one: Floats, other: Floats, bands: Floats) -> Floats:
    both, first, second = (_in_patches(each @ bands) for each in (one * other, one**2, other**2))
    cosines: Floats = both / np.sqrt(first * second + 1e-4)
    return cosines


def _in_patches[Cell: np.inexact](frames: NDArray[Cell]) -> NDArray[Cell]:
    means: NDArray[Cell] = frames.reshape(-1, _PATCH_FRAMES, N_BANDS).mean(axis=1)
    return means


def _bands(frequencies_hz: NDArray[np.floating]) -> Floats:
    """Return weights, shaped (n_frequencies, N_BANDS), that take the mean of each band."""
    inside = np.digitize(frequencies_hz, _BAND_EDGES_HZ)[:, None] == np.arange(1, N_BANDS + 1)
    weights: Floats = (inside / inside.sum(axis=0)).astype(np.float32)
    return weights


@lru_cache(32)
def _box(length: int, width: int) -> Floats:
    """Return the matrix that takes a moving mean of `width` over `length` values."""
    near = np.abs(np.subtract.outer(range(length), range(length))) <= width // 2
    box: Floats = (near / near.sum(axis=1, keepdims=True)).astype(np.float32)
    return box


@cache
def _mel_weights(n_samples: int, n_mels: int) -> Floats:
    return band_weights(mel(n_mels, *_BAND_EDGES_HZ[[0, -1]]), n_samples, RATE_HZ)


@cache
def _mel_centres_hz(n_mels: int) -> Floats:
    frequencies_hz = np.fft.rfftfreq(_NARROW[0], 1 / RATE_HZ)
    return frequencies_hz[_mel_weights(_NARROW[0], n_mels).argmax(axis=0)].astype(np.float32)
