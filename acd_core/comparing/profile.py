"""Rough judgement: the profile, which a library stores for every recording whichever engine it uses.

A profile is small, but holds enough to tell most edits from a re-encode.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import NDArray

from acd_core.audio import NARROWBAND_HZ, SILENCE_DB, Block, Floats, Sound, join
from acd_core.comparing.decibels import to_db, to_power
from acd_core.comparing.quality import QualityMeter
from acd_core.comparing.stereo import StereoMeter
from acd_core.comparing.treble import N_TREBLE_BANDS, TrebleMeter
from acd_core.spectra import Spectra

# The constants in this group define the stored format, so a change would make every stored profile unreadable.
# Hann windows that are a third of their length apart weigh every sample alike, wherever a file starts.
_WINDOW_SAMPLES = 3072
_HOP_SAMPLES = 1024
FRAME_S = _HOP_SAMPLES / NARROWBAND_HZ
# The low bands come from the narrowband audio, and are followed by the treble bands of treble.py.
_LOW_EDGES_HZ = (20, 60, 120, 200, 300, 450, 650, 900, 1300, 1800, 2500, 3400)
_LOW_EDGE_BINS = np.rint(np.array(_LOW_EDGES_HZ) * _WINDOW_SAMPLES / NARROWBAND_HZ).astype(int)
N_LOW_BANDS = len(_LOW_EDGES_HZ) - 1
N_BANDS = N_LOW_BANDS + N_TREBLE_BANDS
# Each byte of the envelope counts steps up from the floor.
_STEP_DB = 0.5
_FLOOR_DB = -120.0

# The envelope smears a sound by about half a window to each side.
SMEAR_S = 0.2
# Sound this far under a recording's loudest frame counts as silence. Set by hand: with a wider range, a copy would
# have to match even the faint end of a fade to be whole.
AUDIBLE_RANGE_DB = 50.0
# A frame with this share of the loudest frame's power (-30 dB) is clearly sounding. Set by hand: whether a fainter
# frame is there at all depends on the level and the codec.
_CLEAR_POWER_SHARE = 1e-3

# Tuning is read from the peaks in this range. Lower notes are too close together to tell apart, and higher peaks are
# overtones, which leave the scale.
_TUNING_FROM_HZ = 250
_TUNING_TO_HZ = 1500
# A peak is measured against the mean level of this many bins around it. Set by hand.
_PEAK_CONTEXT_BINS = 21
# The peaks keep to a scale if they agree this well on its tuning, from 0 to 1. Set by hand: with less, noise and
# speech would be given a tuning.
_MIN_TUNING_AGREEMENT = 0.4
_CONCERT_PITCH_HZ = 440

# Audio is only measured once this much is waiting. A stream arrives in blocks too small to measure efficiently, and a
# short query that matches nothing never needs its profile.
_BATCH_S = 4.5


@dataclass(frozen=True)
class Profile:
    """A summary of one recording: its format, its level in each band over time, and its mean spectrum."""

    duration_s: float
    sample_rate_hz: int
    n_channels: int
    # The bit depth as measured, whatever the file claims: 8, 16, or 24 for anything finer.
    bit_depth: int
    bandwidth_hz: int
    samples_hash: bytes
    # The stored form of `side_shares`, as 16-bit floats.
    stereo: bytes
    # The stored form of `band_power`, with one byte for each frame and band.
    envelope: bytes
    # The stored form of `spectrum_power`, as decibels in 16-bit floats.
    spectrum: bytes

    @cached_property
    def band_power(self) -> Floats:
        """The envelope, shaped (n_frames, N_BANDS). Frame i is at time i * FRAME_S."""
        power_of_byte = to_power(np.arange(256) * _STEP_DB + _FLOOR_DB)
        return power_of_byte[np.frombuffer(self.envelope, np.uint8).reshape(-1, N_BANDS)]

    @property
    def side_shares(self) -> Floats:
        """The share of power in the difference between left and right: under the treble, then in each treble band."""
        return np.frombuffer(self.stereo, "<f2").astype(np.float32)

    @property
    def spectrum_power(self) -> Floats:
        """The fine spectrum of the whole recording, from 20 to 3,400 Hz in bins of 2.6 Hz. Reverb and EQ ripple it."""
        return to_power(np.frombuffer(self.spectrum, "<f2"))

    @property
    def detuning_cents(self) -> float:
        """How far the spectrum's peaks lie from the notes of concert pitch, or NaN if they keep to no scale."""
        hz = np.arange(_LOW_EDGE_BINS[0], _LOW_EDGE_BINS[-1]) * NARROWBAND_HZ / _WINDOW_SAMPLES
        level_db = to_db(self.spectrum_power)
        context_db = np.convolve(level_db, np.full(_PEAK_CONTEXT_BINS, 1 / _PEAK_CONTEXT_BINS), "same")
        peaks = np.maximum(level_db - context_db, 0) ** 2
        peaks *= (hz > _TUNING_FROM_HZ) & (hz < _TUNING_TO_HZ)
        # This is a circular mean, in which one turn is a semitone. Its length says how well the peaks agree.
        mean = peaks @ np.exp(2j * np.pi * 12 * np.log2(hz / _CONCERT_PITCH_HZ)) / (peaks.sum() + 1e-9)
        return abs(float(np.angle(mean))) * 100 / (2 * np.pi) if abs(mean) > _MIN_TUNING_AGREEMENT else np.nan

    @property
    def sounding_frames(self) -> slice:
        """The frames from the first clear sound to the last."""
        power = self.band_power.sum(axis=1)
        clear = np.flatnonzero(power >= _CLEAR_POWER_SHARE * power.max())
        return slice(int(clear[0]), int(clear[-1]) + 1)

    @property
    def sounding_s(self) -> float:
        """The time from the first clear sound to the last."""
        frames = self.sounding_frames
        return float((frames.stop - 1 - frames.start) * FRAME_S)

    @cached_property
    def audible_times_s(self) -> NDArray[np.floating]:
        """The times of the frames that are not silent."""
        level_db = to_db(self.band_power.sum(axis=1))
        is_audible = level_db > np.maximum(SILENCE_DB, level_db.max() - AUDIBLE_RANGE_DB)
        return np.flatnonzero(is_audible[: int(self.duration_s / FRAME_S) + 1]) * FRAME_S


class Profiler:
    """Builds a Profile from audio while that audio is on its way to an engine."""

    def __init__(self) -> None:
        self.duration_s = 0.0
        self._measured_s = 0.0
        self._waiting: list[Sound] = []
        self._sample_rate_hz = 0
        self._n_channels = 0
        self._channel_hashes: list[xxhash.xxh3_128] = []
        self._quality = QualityMeter()
        self._stereo = StereoMeter()
        self._low_spectra = Spectra(_WINDOW_SAMPLES, _HOP_SAMPLES)
        self._treble: TrebleMeter | None = None
        self._spectrum = np.zeros(_WINDOW_SAMPLES // 2 + 1)
        # Row 0 is frame `_first_frame`, and the array grows as needed. The low bands are filled up to `_stop_frame`.
        self._band_power = np.zeros((64, N_BANDS), np.float32)
        self._first_frame = 0
        self._stop_frame = 0

    def tap(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        """Yield the sounds unchanged, and add each to the profile."""
        for sound in sounds:
            self._waiting.append(sound)
            if sound.block.duration_s:
                self._add_format_and_hash(sound.block)
            if self.duration_s - self._measured_s > _BATCH_S:
                self._measure_waiting()
            yield sound

    @property
    def samples_hash(self) -> bytes:
        """A hash of the samples so far and of their rate."""
        digests = b"".join(channel.digest() for channel in self._channel_hashes)
        return xxhash.xxh3_128_digest(digests, seed=self._sample_rate_hz)

    def profile(self) -> Profile:
        """Return the profile of the whole recording. Call this once, after the last sound."""
        self._measure_waiting()
        self._add_low_bands(self._low_spectra.flush())
        _, profile = self.since(0)
        return profile

    def forget(self, before_s: float) -> None:
        """Drop the frames before a time, so that an endless stream does not take ever more memory."""
        n_frames = min(int(before_s / FRAME_S), self._stop_frame) - self._first_frame
        if n_frames > 0:
            self._band_power = self._band_power[n_frames:]
            self._first_frame += n_frames

    def since(self, start_s: float) -> tuple[float, Profile]:
        """Return the time of a frame near `start_s`, and a profile whose envelope and duration count from there."""
        self._measure_waiting()
        first = max(int(start_s / FRAME_S), self._first_frame)
        steps = (to_db(self._frames(first, self._stop_frame - first)) - _FLOOR_DB) / _STEP_DB
        return first * FRAME_S, Profile(
            duration_s=self.duration_s - first * FRAME_S,
            sample_rate_hz=self._sample_rate_hz,
            n_channels=self._n_channels,
            bit_depth=self._quality.bit_depth,
            bandwidth_hz=self._quality.bandwidth_hz,
            samples_hash=self.samples_hash,
            stereo=self._stereo.side_shares.astype("<f2").tobytes(),
            envelope=np.rint(steps).clip(0, 255).astype(np.uint8).tobytes(),
            spectrum=to_db(self._spectrum[_LOW_EDGE_BINS[0] : _LOW_EDGE_BINS[-1]]).astype("<f2").tobytes(),
        )

    @property
    def _is_whole(self) -> bool:
        """Whether nothing has been forgotten. The hash, the quality and the stereo width matter only until then."""
        return self._first_frame == 0

    def _frames(self, first: int, count: int) -> Floats:
        """Return a writable view of `count` frames of band power, after making room for them."""
        stop = first - self._first_frame + count
        if stop > len(self._band_power):
            self._band_power = np.pad(self._band_power, ((0, 2 * stop - len(self._band_power)), (0, 0)))
        return self._band_power[stop - count : stop]

    def _add_format_and_hash(self, block: Block) -> None:
        self._sample_rate_hz = min(block.sample_rate_hz, self._sample_rate_hz or block.sample_rate_hz)
        self._n_channels = max(len(block.samples), self._n_channels)
        self.duration_s += block.duration_s
        if self._is_whole:
            self._add_to_hash(block)

    def _add_to_hash(self, block: Block) -> None:
        # Each channel has its own hash, so that the result does not depend on the size of the blocks.
        self._channel_hashes += [xxhash.xxh3_128() for _ in range(len(block.samples) - len(self._channel_hashes))]
        for channel_hash, channel in zip(self._channel_hashes, block.samples, strict=False):
            channel_hash.update(np.ascontiguousarray(channel).data)

    def _measure_waiting(self) -> None:
        sounds, self._waiting = self._waiting, []
        if sounds:
            self._add_low_bands(self._low_spectra.feed(np.concatenate([sound.narrowband for sound in sounds])))
        for block in join(sound.block for sound in sounds):
            self._measure_at_full_rate(block)

    def _add_low_bands(self, power: Floats) -> None:
        self._spectrum += power.sum(axis=0)
        band_power = np.add.reduceat(power, _LOW_EDGE_BINS, axis=1)[:, :-1]
        self._frames(self._stop_frame, len(power))[:, :N_LOW_BANDS] = band_power
        self._stop_frame += len(power)

    def _measure_at_full_rate(self, block: Block) -> None:
        if self._treble is None or self._treble.sample_rate_hz != block.sample_rate_hz:
            self._treble = TrebleMeter(block.sample_rate_hz, FRAME_S)
        first, power = self._treble.feed(block.mono, self._measured_s)
        self._frames(first, len(power))[:, N_LOW_BANDS:] += power
        if self._is_whole:
            self._quality.feed(block)
            self._stereo.feed(block)
        self._measured_s += block.duration_s
