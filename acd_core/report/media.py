"""A file's spectrogram and excerpts, made in one pass and small enough to embed."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import av
import numpy as np

from acd_core.audio import Floats
from acd_core.edits.ffmpeg import encode
from acd_core.errors import DecodeError
from acd_core.excerpts import cut, read_mono
from acd_core.spectra import Spectra, band_weights, mel

# Opus's own.
RATE_HZ = 48_000
N_BANDS, RANGE_DB = 112, 75
_WINDOW_SAMPLES = 2048
# From silence to the loudest cell.
_COLOURS = np.array([(8, 8, 24), (62, 22, 104), (164, 48, 104), (240, 124, 48), (252, 246, 184)])


@dataclass(frozen=True)
class Quality:
    n_columns: int
    # JPEG's quantiser.
    coarseness: int
    kbps: int
    excerpt_s: float


@dataclass(frozen=True)
class Media:
    duration_s: float
    # As data URLs. An excerpt from beyond the file's end is empty.
    picture: str
    excerpts: list[str]


def make_media(quality: Quality, wanted: tuple[str, Sequence[tuple[float, float]]]) -> Media | DecodeError:
    (path, spans_s), picture = wanted, _Spectrogram(quality.n_columns)
    try:
        pieces = cut(parts := picture.tap(read_mono(path, RATE_HZ)), spans_s, RATE_HZ)
        for _ in parts:
            pass
    except DecodeError as error:
        return error
    sounds = [
        encode(piece, RATE_HZ, "opus", quality.kbps, compression_level="2") if len(piece) else b"" for piece in pieces
    ]
    urls = [_url("audio/ogg", sound) if sound else "" for sound in sounds]
    return Media(picture.n_samples / RATE_HZ, _url("image/jpeg", picture.jpeg(quality.coarseness)), urls)


class _Spectrogram:
    """Takes the same memory for any length: whenever it has too many columns, each pair becomes one."""

    def __init__(self, n_columns: int) -> None:
        self._n_columns, self._spectra = n_columns, Spectra(_WINDOW_SAMPLES, _WINDOW_SAMPLES // 2)
        self._columns = np.zeros((8 * n_columns, N_BANDS), np.float32)
        self._frames_per_column, self._n_frames, self.n_samples = 1, 0, 0

    def tap(self, parts: Iterable[Floats]) -> Iterator[Floats]:
        for part in parts:
            self.n_samples += len(part)
            self._add(self._spectra.feed(part))
            yield part

    def jpeg(self, coarseness: int) -> bytes:
        power = self._columns[: max(1, -(-self._n_frames // self._frames_per_column))] + 1e-12
        shades = (10 * np.log10(power / max(power.max(), 1e-6)) / RANGE_DB + 1).T[::-1]
        planes = [np.interp(shades, np.linspace(0, 1, len(_COLOURS)), channel) for channel in _COLOURS.T]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.stack(planes, axis=2), np.uint8), "rgb24")
        with av.open(file := io.BytesIO(), "w", "mjpeg") as output:
            stream = output.add_stream(
                "mjpeg", options={"qmin": str(coarseness), "qmax": str(coarseness), "threads": "1"}
            )
            stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = self._n_columns, N_BANDS, "yuvj420p"
            for each in (frame.reformat(self._n_columns, N_BANDS, "yuvj420p", interpolation="AREA"), None):
                output.mux(stream.encode(each))
        return file.getvalue()

    def _add(self, power: Floats) -> None:
        while self._n_frames + len(power) > len(self._columns) * self._frames_per_column:
            halved = self._columns[::2] + self._columns[1::2]
            self._columns, self._frames_per_column = np.vstack([halved, 0 * halved]), 2 * self._frames_per_column
        np.add.at(self._columns, (self._n_frames + np.arange(len(power))) // self._frames_per_column, power @ _bank())
        self._n_frames += len(power)


@cache
def _bank() -> Floats:
    return band_weights(mel(N_BANDS, 30, 20_000), _WINDOW_SAMPLES, RATE_HZ)


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
