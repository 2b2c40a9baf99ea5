"""What the core keeps of any recording, whatever the engine: enough to tell most edits from a re-encode."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import NDArray

from acd_core.audio import NARROWBAND_HZ, SILENCE_DB, Block, Floats, Sound, join
from acd_core.comparing.quality import QualityMeter
from acd_core.comparing.stereo import StereoMeter
from acd_core.comparing.treble import KNOTS_HZ, TrebleMeter
from acd_core.spectra import Spectra

# Hann windows a third apart weigh every sample alike, so sums do not depend on where a file starts.
_WINDOW_SAMPLES, _HOP_SAMPLES = 3072, 1024
FRAME_S = _HOP_SAMPLES / NARROWBAND_HZ
# The envelope smears a sound this far to each side.
SMEAR_S = 0.2
_LOW_EDGES_HZ = (20, 60, 120, 200, 300, 450, 650, 900, 1300, 1800, 2500, 3400)
N_LOW_BANDS = len(_LOW_EDGES_HZ) - 1
N_BANDS = N_LOW_BANDS + len(KNOTS_HZ) - 2
_LOW_EDGE_BINS = np.rint(np.array(_LOW_EDGES_HZ) * _WINDOW_SAMPLES / NARROWBAND_HZ).astype(int)

# Sounds wait until there is this much: a stream's are small, and most clips match nothing and need no profile.
_BATCH_S = 4.5
_STEP_DB, _FLOOR_DB = 0.5, -120.0
# Sound this far under a recording's loudest moment counts as silence too.
AUDIBLE_RANGE_DB = 50.0


def to_db(power: NDArray[np.floating]) -> Floats:
    level_db: Floats = (10 * np.log10(power + 1e-20)).astype(np.float32)
    return level_db


def to_power(level_db: NDArray[np.floating]) -> Floats:
    power: Floats = np.exp(level_db.astype(np.float32) * np.float32(np.log(10) / 10))
    return power


@dataclass(frozen=True)
class Profile:
    duration_s: float
    sample_rate_hz: int
    n_channels: int
    # As measured, not as the file claims: 8, 16, or 24 for anything finer.
    bit_depth: int
    bandwidth_hz: int
    samples_hash: bytes
    # 16-bit floats: see `side_shares`.
    stereo: bytes
    # One byte for each frame and band.
    envelope: bytes
    # The whole recording's spectrum in fine steps, as 16-bit decibels. Reverb and EQ leave ripples in it.
    spectrum: bytes

    @cached_property
    def band_power(self) -> Floats:
        """Shaped (n_frames, N_BANDS); frame i is at i * FRAME_S."""
        return to_power(np.arange(256) * _STEP_DB + _FLOOR_DB)[
            np.frombuffer(self.envelope, np.uint8).reshape(-1, N_BANDS)
        ]

    @property
    def side_shares(self) -> Floats:
        """The share of power that lies in the channels' difference: under the treble, then in each treble band."""
        return np.frombuffer(self.stereo, "<f2").astype(np.float32)

    @property
    def spectrum_power(self) -> Floats:
        return to_power(np.frombuffer(self.spectrum, "<f2"))

    @property
    def detuning_cents(self) -> float:
        """How far the spectrum's peaks lie from the notes of concert pitch, or NaN if they keep to no scale."""
        hz = np.arange(_LOW_EDGE_BINS[0], _LOW_EDGE_BINS[-1]) * NARROWBAND_HZ / _WINDOW_SAMPLES
        level_db = to_db(self.spectrum_power)
        peaks = np.maximum(level_db - np.convolve(level_db, np.full(21, 1 / 21), "same"), 0) ** 2
        # Lower notes are too close to tell apart, and higher peaks are overtones, which leave the scale.
        peaks *= (hz > 250) & (hz < 1500)
        pull = peaks @ np.exp(2j * np.pi * 12 * np.log2(hz / 440)) / (peaks.sum() + 1e-9)
        return abs(float(np.angle(pull))) * 100 / (2 * np.pi) if abs(pull) > 0.4 else np.nan

    @property
    def sounding_s(self) -> float:
        """The time from the first clear sound to the last. Fainter sound moves with the level and the codec."""
        power = self.band_power.sum(axis=1)
        return float(np.ptp(np.flatnonzero(power >= 1e-3 * power.max())) * FRAME_S)

    @cached_property
    def audible_times_s(self) -> NDArray[np.floating]:
        """The times of the frames that are not silent."""
        level_db = to_db(self.band_power.sum(axis=1))
        audible = level_db > max(SILENCE_DB, level_db.max() - AUDIBLE_RANGE_DB)
        return np.flatnonzero(audible[: int(self.duration_s / FRAME_S) + 1]) * FRAME_S


class Profiler:
    """Builds a Profile from sounds as they pass on to an engine."""

    def __init__(self) -> None:
        self.duration_s = self._measured_s = 0.0
        self._waiting: list[Sound] = []
        self._sample_rate_hz = self._n_channels = 0
        self._hashes: list[xxhash.xxh3_128] = []
        self._quality = QualityMeter()
        self._stereo = StereoMeter()
        self._low = Spectra(_WINDOW_SAMPLES, _HOP_SAMPLES)
        self._treble: TrebleMeter | None = None
        self._spectrum = np.zeros(_WINDOW_SAMPLES // 2 + 1)
        # Power by frame and band from frame `_first` on, with room to grow. The low bands reach frame `_stop`.
        self._bands = np.zeros((64, N_BANDS), np.float32)
        self._first = self._stop = 0

    def tap(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        for sound in sounds:
            self._waiting.append(sound)
            if sound.block.duration_s:
                self._note(sound.block)
            if self.duration_s - self._measured_s > _BATCH_S:
                self._measure()
            yield sound

    @property
    def samples_hash(self) -> bytes:
        return xxhash.xxh3_128_digest(b"".join(channel.digest() for channel in self._hashes), seed=self._sample_rate_hz)

    def profile(self) -> Profile:
        """Call this once, at the end."""
        self._measure()
        self._add_low(self._low.flush())
        return self.since(0)[1]

    def forget(self, before_s: float) -> None:
        """Let go of early frames, so that an endless stream takes no more memory."""
        if (n_frames := min(int(before_s / FRAME_S), self._stop) - self._first) > 0:
            self._bands, self._first = self._bands[n_frames:], self._first + n_frames

    def since(self, start_s: float) -> tuple[float, Profile]:
        """Return a time near `start_s`, and a profile whose envelope and duration count from there."""
        self._measure()
        first = max(int(start_s / FRAME_S), self._first)
        levels = (to_db(self._rows(first, self._stop - first)) - _FLOOR_DB) / _STEP_DB
        return first * FRAME_S, Profile(
            duration_s=self.duration_s - first * FRAME_S,
            sample_rate_hz=self._sample_rate_hz,
            n_channels=self._n_channels,
            bit_depth=self._quality.bit_depth,
            bandwidth_hz=self._quality.bandwidth_hz,
            samples_hash=self.samples_hash,
            stereo=self._stereo.side_shares.astype("<f2").tobytes(),
            envelope=np.rint(levels).clip(0, 255).astype(np.uint8).tobytes(),
            spectrum=to_db(self._spectrum[_LOW_EDGE_BINS[0] : _LOW_EDGE_BINS[-1]]).astype("<f2").tobytes(),
        )

    def _rows(self, first: int, count: int) -> Floats:
        if (stop := first - self._first + count) > len(self._bands):
            self._bands = np.pad(self._bands, ((0, 2 * stop - len(self._bands)), (0, 0)))
        return self._bands[stop - count : stop]

    def _add_low(self, power: Floats) -> None:
        self._spectrum += power.sum(axis=0)
        self._rows(self._stop, len(power))[:, :N_LOW_BANDS] = np.add.reduceat(power, _LOW_EDGE_BINS, axis=1)[:, :-1]
        self._stop += len(power)

    def _note(self, block: Block) -> None:
        n_channels = len(block.samples)
        self._sample_rate_hz = min(block.sample_rate_hz, self._sample_rate_hz or block.sample_rate_hz)
        self._n_channels = max(n_channels, self._n_channels)
        # A hash for each channel, so that the result does not depend on the size of the blocks.
        self._hashes += [xxhash.xxh3_128() for _ in range(n_channels - len(self._hashes))]
        for hash_, channel in zip(self._hashes, block.samples, strict=False):
            hash_.update(np.ascontiguousarray(channel).data)
        self.duration_s += block.duration_s

    def _measure(self) -> None:
        sounds, self._waiting = self._waiting, []
        if sounds:
            self._add_low(self._low.feed(np.concatenate([sound.narrowband for sound in sounds])))
        for block in join(sound.block for sound in sounds):
            self._add_block(block)

    def _add_block(self, block: Block) -> None:
        if self._treble is None or self._treble.sample_rate_hz != block.sample_rate_hz:
            self._treble = TrebleMeter(block.sample_rate_hz, FRAME_S)
        first, power = self._treble.feed(block.mono, self._measured_s)
        self._rows(first, len(power))[:, N_LOW_BANDS:] += power
        self._quality.feed(block)
        self._stereo.feed(block)
        self._measured_s += block.duration_s
