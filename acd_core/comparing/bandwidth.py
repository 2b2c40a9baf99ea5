"""Close comparison: measures how far up each file's sound really goes, whatever its sample rate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Audio, Doubles
from acd_core.comparing.cells import BAND_TOPS_HZ, Cells
from acd_core.comparing.frames import is_steady
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES
from acd_core.comparing.sample_reader import SampleReader

# These are multiples of half the lower sample rate. A resampler keeps the level up to the first, has fallen silent by
# the second, and may leave a mirror image of the sound up to the third.
_PASSBAND = 0.91
_STOPBAND = 1.03
_IMAGE_REACH = 1.1
# Codecs spill noise of up to -90 dB of full scale in each kilohertz into bands that held nothing.
_FAINTEST_CODED_DENSITY = 1e-12

# The remaining values were set by hand. Stricter ones overlook faint treble that a copy has lost, and looser ones take
# noise for treble, which makes the noisier file look like the better one.
# A side lacks a column in which the other has this many times its power.
_LACKING_RATIO = 30
# A column above the cutoff is ignored if it has under this share of the strongest sound that its side lacks.
_NEGLIGIBLE_SHARE = 1e-3
# Sound must have this many times the density of plain rounding, which is twice that of dither.
_DITHER_FLOOR_MULTIPLE = 6
# Its density must also be over this share of the total power, which is 100 dB down in a band of a kilohertz.
_FAINTEST_SHARE_PER_HZ = 1e-13
# Dither that is shaped into the treble reaches up to this many times the floor there.
_SHAPED_DITHER_MULTIPLE = 5000
# The level under a cutoff is the median of this many columns, or of what lies above this share of half the lower rate.
_COLUMNS_UNDER_CUTOFF = 12
_UNDER_NYQUIST_SHARE = 0.8
# A mirror image has at most this share of that level.
_IMAGE_SHARE = 0.2
# Sound above a cutoff is real if it has this share of the level under the cutoff, over this width in all. A lossy file
# needs more, because its codec spills noise there.
_LOSSLESS_SHARE, _LOSSLESS_WIDTH_HZ = 3e-3, 150
_LOSSY_SHARE, _LOSSY_WIDTH_HZ = 0.03, 500
# The noise with which Opus fills a band spreads this far past the band's edge.
_OPUS_SPILL_HZ = 800


@dataclass(frozen=True)
class Cutoff:
    """The frequency at which one side's sound stops, though the other side's goes on."""

    side: int
    hz: float
    # Whether what the other side has above the cutoff may be only dither or a converter's noise.
    may_be_noise: bool
    # Whether the top of the other side's band keeps one level, as hiss does and music does not.
    is_steady: bool = False

    def __str__(self) -> str:
        return f"nothing above {self.hz / 1000:.0f} kHz"


class MeanSpectrum:
    """The mean power in each column over the whole comparison, which shows the bandwidth and any steady tone."""

    def __init__(self) -> None:
        self.n_frames = 0
        # The middle frequency of each column.
        self.hz = np.empty(0)
        # The sums are kept at the files' own levels, because the gain between the sides is refined with each piece.
        self._sums: Doubles | float = 0.0
        self._scales = (1.0, 1.0)
        # The first row sums each side's power in the highest wide band, and the second sums its square.
        self._top_sums = np.zeros((2, 2))

    def feed(self, cells: Cells) -> None:
        self.hz = cells.hz
        self._scales = cells.mixed.scales
        weights = cells.is_counted.astype(np.float32)
        power = np.vstack([(weights @ cells.power).sum(axis=1), (weights @ cells.residual).sum(axis=0)])
        self._sums = self._sums + power / self._squared_scales
        self.n_frames += int(weights.sum())
        top = cells.band_power[:, cells.is_counted, -1] / self._squared_scales[:2]
        self._top_sums += top.sum(axis=1), np.vecdot(top, top)

    @property
    def power(self) -> Doubles:
        """The query, the reference and the residual at their common level, shaped (3, n_columns)."""
        return self._sums * self._squared_scales / max(self.n_frames, 1)

    @property
    def column_hz(self) -> np.float64:
        """The width of a column."""
        return np.float64(self.hz[1] - self.hz[0])

    def find_cutoff(
        self, readers: tuple[SampleReader, SampleReader], audios: tuple[Audio, Audio]
    ) -> tuple[float, Cutoff | None]:
        """Return the frequency up to which both sides agree in level, and the lowest cutoff that loses real sound."""
        nyquist_hz = readers[QUERY].rate_hz / 2
        if not self.n_frames:
            return nyquist_hz, None
        is_resampled = readers[QUERY].own_rate_hz != readers[REFERENCE].own_rate_hz
        hz = self.hz[self.hz < (_PASSBAND * nyquist_hz if is_resampled else nyquist_hz)]
        density = self.power[:2, : len(hz)] / self.column_hz
        faintest = _FAINTEST_SHARE_PER_HZ * density.mean(axis=0).sum() * self.column_hz
        floors = [_dither_floor(readers[side]) * self._scales[side] ** 2 + faintest for side in SIDES]
        shared_hz = nyquist_hz
        cutoffs = []
        for side in SIDES:
            other = 1 - side
            first = _first_lacking_column(density[side], density[other], floors[side], floors[other])
            if first is not None:
                shared_hz = min(shared_hz, hz[first])
                under = np.median(density[other, max(first - _COLUMNS_UNDER_CUTOFF, 0) : first + 1])
                if _has_real_sound_above(hz[first], hz, density[other] - floors[other], under, audios[other]):
                    is_faint = bool(density[other, first:].max() < _SHAPED_DITHER_MULTIPLE * floors[other])
                    is_hiss = is_steady(self.n_frames, *self._top_sums[:, other])
                    cutoffs.append(Cutoff(side, float(hz[first]), may_be_noise=is_faint, is_steady=is_hiss))
            has_lower_rate = readers[side].own_rate_hz < readers[other].own_rate_hz
            if has_lower_rate and _has_sound_above_nyquist(readers[other], audios[other]):
                cutoffs.append(Cutoff(side, nyquist_hz, may_be_noise=readers[other].has_steady_top))
        return shared_hz, min(cutoffs, key=lambda cutoff: cutoff.hz, default=None)

    @property
    def _squared_scales(self) -> Doubles:
        """The gain in power for each row of `power`. The residual follows the query."""
        return np.square([*self._scales, self._scales[QUERY]])[:, None]


def _dither_floor(reader: SampleReader) -> float:
    return _DITHER_FLOOR_MULTIPLE * reader.rounding_density


def _has_sound_above_nyquist(reader: SampleReader, audio: Audio) -> bool:
    """Say whether a file has real sound above half of the lower sample rate, at which the two were compared."""
    hz, density = reader.spectrum()
    nyquist_hz, bin_hz = reader.rate_hz / 2, hz[1]
    under = np.median(density[(hz > _UNDER_NYQUIST_SHARE * nyquist_hz) & (hz < _PASSBAND * nyquist_hz)])
    above_floor = density - _dither_floor(reader) - _FAINTEST_SHARE_PER_HZ * density.sum() * bin_hz
    above_floor[hz < _IMAGE_REACH * nyquist_hz] -= _IMAGE_SHARE * under
    return _has_real_sound_above(_STOPBAND * nyquist_hz, hz, above_floor, under, audio)


def _has_real_sound_above(cutoff_hz: float, hz: Doubles, density: Doubles, density_under: float, audio: Audio) -> bool:
    """Say whether a file has more above a cutoff than the skirt of a filter, or the noise that its codec spills."""
    if audio.codec.startswith("opus"):
        # Opus fills the whole of a band with noise, however little of that band the sound reached.
        band_top_hz = next((top_hz for top_hz in BAND_TOPS_HZ if top_hz >= cutoff_hz - _OPUS_SPILL_HZ), cutoff_hz)
        cutoff_hz = band_top_hz + _OPUS_SPILL_HZ
    if audio.lossless:
        min_density, min_width_hz = _LOSSLESS_SHARE * density_under, _LOSSLESS_WIDTH_HZ
    else:
        min_density, min_width_hz = _LOSSY_SHARE * density_under + _FAINTEST_CODED_DENSITY, _LOSSY_WIDTH_HZ
    width_hz = np.sum(density[hz > cutoff_hz] > min_density) * (hz[1] - hz[0])
    return bool(width_hz > min_width_hz)


def _first_lacking_column(own: Doubles, other: Doubles, own_floor: float, other_floor: float) -> int | None:
    """Return the column from which on a side has next to nothing of what the other has, if there is such a column."""
    is_lacking = (other > _LACKING_RATIO * own) & (other > other_floor)
    negligible = _NEGLIGIBLE_SHARE * other[is_lacking].max(initial=0)
    is_present = (own > own_floor) & (other < _LACKING_RATIO * own) & (own > negligible)
    first = int(np.flatnonzero(is_present).max(initial=-1)) + 1
    return first + int(is_lacking[first:].argmax()) if is_lacking[first:].any() else None
