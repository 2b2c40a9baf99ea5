"""Measures how far up each file's sound really goes, whatever its sample rate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Audio, Doubles
from acd_core.comparing.cells import BAND_TOPS_HZ, Cells
from acd_core.comparing.observations import SIDES
from acd_core.comparing.tape import Tape, is_steady

# A side lacks a band in which the other has this many times its power.
_LACKING = 30
# A resampler leaves a mirror image of the sound up to this many times half the old sample rate.
_IMAGE_REACH = 1.1
# And it keeps the level up to this share of it.
_PASSBAND = 0.91
# Dither that is shaped into the treble has up to this many times the usual density there.
_SHAPED_DITHER = 5000
# Codecs spill noise of up to -90 dB of full scale in each kilohertz into bands that held nothing.
_FAINTEST_CODED_DENSITY = 1e-12


@dataclass(frozen=True)
class Cut:
    """Where one side's sound stops, though the other's goes on."""

    side: int
    hz: float
    # Whether what the other side has there may be only dither or a converter's noise.
    may_be_noise: bool
    # Whether the top of the other side's band keeps one level, as hiss does and music does not.
    is_steady: bool = False

    def __str__(self) -> str:
        return f"nothing above {self.hz / 1000:.0f} kHz"


class Spectrum:
    """The mean power in each column, which shows the bandwidth and any steady tone."""

    def __init__(self) -> None:
        # The query, the reference and the residual, at the levels at which the sides were last compared.
        self._sums: Doubles | float = 0.0
        self.n_frames = 0
        # The sum of each side's power in the highest wide band, and the sum of its square.
        self._top_sums = np.zeros((2, 2))
        self.hz, self._scales = np.empty(0), (1.0, 1.0)

    def feed(self, cells: Cells) -> None:
        weights = cells.is_counted.astype(np.float32)
        power = np.vstack([(weights @ cells.power).sum(axis=1), (weights @ cells.residual).sum(axis=0)])
        self.hz, self._scales = cells.hz, cells.mixed.scales
        self._sums = self._sums + power / self._squared_scales
        self.n_frames += int(weights.sum())
        top = cells.band_power[:, cells.is_counted, -1] / self._squared_scales[:2]
        self._top_sums += top.sum(axis=1), np.vecdot(top, top)

    @property
    def power(self) -> Doubles:
        """Shaped (3, n_columns): the query, the reference and the residual."""
        return self._sums * self._squared_scales / max(self.n_frames, 1)

    @property
    def _squared_scales(self) -> Doubles:
        return np.square([*self._scales, self._scales[0]])[:, None]

    def find_cut(self, tapes: tuple[Tape, Tape], audios: tuple[Audio, Audio]) -> tuple[float, Cut | None]:
        """Return the frequency up to which both sides agree in level, and the cut there if it loses real sound."""
        shared_hz = nyquist_hz = tapes[0].rate_hz / 2
        if not self.n_frames:
            return shared_hz, None
        is_resampled = tapes[0].own_rate_hz != tapes[1].own_rate_hz
        hz = self.hz[self.hz < (_PASSBAND if is_resampled else 1) * nyquist_hz]
        column_hz = hz[1] - hz[0]
        density = self.power[:2, : len(hz)] / column_hz
        # Rounding noise, even dithered, is no sound. Nor is what lies 110 dB under the whole.
        floors = [
            _dither_floor(tape) * scale**2 + 1e-13 * density.mean(axis=0).sum() * column_hz
            for tape, scale in zip(tapes, self._scales, strict=True)
        ]
        cuts = []
        for side in SIDES:
            own, other = density[side], density[1 - side]
            if (first := _first_lacking(own, other, floors[side], floors[1 - side])) is not None:
                shared_hz = min(shared_hz, hz[first])
                under = np.median(other[max(first - 12, 0) : first + 1])
                if _is_real(hz, other - floors[1 - side], hz[first], under, audios[1 - side]):
                    is_hiss = is_steady(self.n_frames, *self._top_sums[:, 1 - side])
                    is_faint = other[first:].max() < _SHAPED_DITHER * floors[1 - side]
                    cuts.append(Cut(side, float(hz[first]), is_faint, is_hiss))
            if tapes[1 - side].own_rate_hz > tapes[side].own_rate_hz and _goes_above(tapes[1 - side], audios[1 - side]):
                cuts.append(Cut(side, nyquist_hz, tapes[1 - side].has_steady_top))
        return shared_hz, min(cuts, key=lambda cut: cut.hz, default=None)


def _dither_floor(tape: Tape) -> float:
    return 6 * tape.rounding_density


def _goes_above(tape: Tape, audio: Audio) -> bool:
    """Say whether a file has real sound above half of the lower sample rate, at which the two were compared."""
    hz, density = tape.spectrum()
    nyquist_hz = tape.rate_hz / 2
    under = np.median(density[(hz > 0.8 * nyquist_hz) & (hz < _PASSBAND * nyquist_hz)])
    above_floor = density - _dither_floor(tape) - 1e-13 * density.sum() * hz[1]
    # An image is weaker than what it mirrors, so close to the old limit only a strong sound counts.
    above_floor -= 0.2 * under * (hz < _IMAGE_REACH * nyquist_hz)
    return _is_real(hz, above_floor, 1.03 * nyquist_hz, under, audio)


def _is_real(hz: Doubles, density: Doubles, cut_hz: float, density_under_cut: float, audio: Audio) -> bool:
    """Tell sound above a cut from the skirts of filters, and from the noise that a codec spills there."""
    if audio.codec.startswith("opus"):
        # Opus fills the whole of a band with noise, however little of it the sound reached.
        cut_hz = next((top_hz for top_hz in BAND_TOPS_HZ if top_hz >= cut_hz - 800), cut_hz) + 800
    least = 3e-3 * density_under_cut if audio.lossless else 0.03 * density_under_cut + _FAINTEST_CODED_DENSITY
    return bool(np.sum(density[hz > cut_hz] > least) * (hz[1] - hz[0]) > (150 if audio.lossless else 500))


def _first_lacking(own: Doubles, other: Doubles, own_floor: float, other_floor: float) -> int | None:
    """Return the band from which on a side has next to nothing of what the other has, if there is one."""
    lacking = (other > _LACKING * own) & (other > other_floor)
    holding = (own > own_floor) & (other < _LACKING * own) & (own > 1e-3 * other[lacking].max(initial=0))
    first = int(np.flatnonzero(holding).max(initial=-1)) + 1
    return first + int(lacking[first:].argmax()) if lacking[first:].any() else None
