"""Makes a file's spectrogram and excerpts in one pass, small enough to embed in a page."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Block, Floats, listen
from acd_core.comparing.quality import QualityMeter
from acd_core.decoding.sources import File
from acd_core.edits.ffmpeg import encode
from acd_core.errors import DecodeError, cause_of
from acd_core.excerpts import cut
from acd_core.plugins import installed_plugins
from acd_core.records import Span
from acd_core.report.formats import Format
from acd_core.spectra import Spectra, band_weights, mel

# The excerpts are encoded as Opus, which works at this rate.
_RATE_HZ = 48_000
# The encoder's effort, from 0 to 10. It is set low by hand, because a page may have thousands of excerpts.
_OPUS_COMPRESSION_LEVEL = "2"

# The settings of the spectrogram are set by hand, and affect only how the picture looks.
_WINDOW_SAMPLES = 2048
_N_BANDS = 112
_LOW_HZ = 30
_HIGH_HZ = 20_000
_AXIS_HZ = (200, 1000, 3000, 8000, 16_000)
# The colours, as red, green and blue, run from this far under the loudest point up to that point.
_RANGE_DB = 75
_COLOURS = np.array([(8, 8, 24), (62, 22, 104), (164, 48, 104), (240, 124, 48), (252, 246, 184)])
# The first floor avoids the logarithm of 0. The second keeps a silent file dark, instead of scaling it up.
_MIN_POWER = 1e-12
_MIN_LOUDEST_POWER = 1e-6
# Up to this many columns are kept for each one in the picture, so that scaling them down gives a smooth result.
_OVERSAMPLING = 8


@dataclass(frozen=True)
class Quality:
    """How much room each file's media may take up."""

    n_columns: int
    # From 2 to 31. A higher value gives a smaller and coarser picture.
    jpeg_quantiser: int
    kbps: int
    excerpt_s: float


@dataclass(frozen=True)
class Media:
    """What reading a file gave. The picture and the excerpts are data URLs."""

    format: Format
    content_hash: bytes
    picture: str
    excerpts: list[str]


def make_media(quality: Quality, task: tuple[str, str, Sequence[Span]]) -> Media | DecodeError:
    """Draw a file's track and encode its spans. An error is returned, so that the other files carry on."""
    path, track, spans_s = task
    spectrogram = _Spectrogram(quality.n_columns)
    meter = _FormatMeter()
    try:
        file = File.at(Path(path), track=track)
        audio = file.audio(installed_plugins())
        sounds = listen(map(meter.measured, audio.blocks), _RATE_HZ)
        parts = spectrogram.add_in_passing(sound.narrowband for sound in sounds)
        # The padding keeps the two sides of a difference in step where one of them has not begun, or has ended.
        excerpts = cut(parts, spans_s, _RATE_HZ, padded=True)
        # The picture also needs the audio after the last excerpt.
        for _ in parts:
            pass
        # A plan knows a file by its bytes alone.
        content_hash = replace(file, track="").content_hash()
    except (DecodeError, OSError) as error:
        return DecodeError(cause_of(error))
    if file.has_changed():
        return DecodeError("it changed while it was being read")
    duration_s = spectrogram.n_samples / _RATE_HZ
    return Media(
        format=Format(
            codec=audio.codec,
            lossless=audio.lossless,
            bitrate_kbps=(audio.coded or file.stamp).size_bytes * 8 / 1000 / max(duration_s, 1 / _RATE_HZ),
            sample_rate_hz=meter.rate_hz,
            bit_depth=meter.quality.bit_depth,
            n_channels=meter.n_channels,
            duration_s=duration_s,
            size_bytes=file.stamp.size_bytes,
        ),
        content_hash=content_hash,
        picture=_data_url("image/jpeg", spectrogram.jpeg(quality.jpeg_quantiser)),
        excerpts=[_excerpt_url(excerpt, quality.kbps) for excerpt in excerpts],
    )


def frequency_axis() -> list[tuple[int, float]]:
    """Return the frequencies to label on a picture, each with its height as a share of the picture's."""
    centres_hz = _mel_weights().T @ np.fft.rfftfreq(_WINDOW_SAMPLES, 1 / _RATE_HZ) / _mel_weights().sum(axis=0)
    heights = (np.arange(_N_BANDS) + 0.5) / _N_BANDS
    return [(hz, float(np.interp(hz, centres_hz, heights))) for hz in _AXIS_HZ]


class _FormatMeter:
    """Notes the format of the blocks that pass it. A query is in no library, so nothing else knows its format."""

    def __init__(self) -> None:
        self.quality = QualityMeter()
        self.rate_hz = self.n_channels = 0

    def measured(self, block: Block) -> Block:
        self.quality.feed(block)
        self.rate_hz, self.n_channels = block.sample_rate_hz, len(block.samples)
        return block


class _Spectrogram:
    """A mel spectrogram that takes the same memory for any length. When it is full, each two columns become one."""

    def __init__(self, n_columns: int) -> None:
        self._n_columns = n_columns
        self._spectra = Spectra(_WINDOW_SAMPLES, _WINDOW_SAMPLES // 2)
        self._columns = np.zeros((_OVERSAMPLING * n_columns, _N_BANDS), np.float32)
        self._frames_per_column = 1
        self._n_frames = 0
        self.n_samples = 0

    def add_in_passing(self, parts: Iterable[Floats]) -> Iterator[Floats]:
        """Yield the parts unchanged, and add each one to the spectrogram."""
        for part in parts:
            self.n_samples += len(part)
            self._add(self._spectra.feed(part))
            yield part

    def jpeg(self, quantiser: int) -> bytes:
        frame = av.VideoFrame.from_ndarray(self._pixels(), "rgb24")
        file = io.BytesIO()
        with av.open(file, "w", "mjpeg") as output:
            options = {"qmin": str(quantiser), "qmax": str(quantiser), "threads": "1"}
            stream = output.add_stream("mjpeg", options=options)
            stream.cctx.width = self._n_columns
            stream.cctx.height = _N_BANDS
            stream.cctx.pix_fmt = "yuvj420p"
            output.mux(stream.encode(frame.reformat(self._n_columns, _N_BANDS, "yuvj420p", interpolation="AREA")))
            # This flushes the encoder.
            output.mux(stream.encode(None))
        return file.getvalue()

    def _pixels(self) -> NDArray[np.uint8]:
        """Return colours shaped (n_bands, n_filled_columns, 3), with the highest band at the top."""
        n_filled = max(1, math.ceil(self._n_frames / self._frames_per_column))
        power = self._columns[:n_filled] + _MIN_POWER
        levels_db = 10 * np.log10(power / power.max(initial=_MIN_LOUDEST_POWER))
        shades = (levels_db / _RANGE_DB + 1).T[::-1]
        planes = [np.interp(shades, np.linspace(0, 1, len(_COLOURS)), channel) for channel in _COLOURS.T]
        return np.ascontiguousarray(np.stack(planes, axis=2), np.uint8)

    def _add(self, power: Floats) -> None:
        while self._n_frames + len(power) > len(self._columns) * self._frames_per_column:
            merged = self._columns[::2] + self._columns[1::2]
            self._columns = np.vstack([merged, np.zeros_like(merged)])
            self._frames_per_column *= 2
        column_of_frame = (self._n_frames + np.arange(len(power))) // self._frames_per_column
        np.add.at(self._columns, column_of_frame, power @ _mel_weights())
        self._n_frames += len(power)


@cache
def _mel_weights() -> Floats:
    return band_weights(mel(_N_BANDS, _LOW_HZ, _HIGH_HZ), _WINDOW_SAMPLES, _RATE_HZ)


def _excerpt_url(samples: Floats, kbps: int) -> str:
    if not len(samples):
        return ""
    return _data_url("audio/ogg", encode(samples, _RATE_HZ, "opus", kbps, compression_level=_OPUS_COMPRESSION_LEVEL))


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
