"""Reads the commonest kind of WAV file directly, because FFmpeg takes far longer to open a short one than to read it.

Only whole files of 16-bit mono or stereo samples are read here, and they give the samples and hashes that FFmpeg gives.
Anything unusual about a file leaves it to FFmpeg.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from acd_core.audio import BLOCK_SAMPLES, Audio, Block, check_limits, to_floats
from acd_core.decoding.packets import header_digest
from acd_core.extras import Extras

_CODEC = "pcm_s16le"
_SAMPLE_BYTES = 2
# A plain file starts with these fields: "RIFF", the size of the rest, _PCM_SIGNATURE, the number of channels, the rate,
# the bytes in a second, the bytes in one sample of all channels, and the bits in a sample.
_HEADER = struct.Struct("<4sI14sHIIHH")
# This ends with the size of a format chunk that has no extension, and the tag of integer samples.
_PCM_SIGNATURE = b"WAVEfmt \x10\0\0\0\1\0"
# A chunk starts with its name and size.
_CHUNK = struct.Struct("<4sI")

# A WAV file may hold coded audio in place of samples. FFmpeg looks this far into the file for it.
_HEAD_BYTES = 1 << 16
# These are the sync words of DTS, in 16 and 14 bits and both byte orders, and of S/PDIF bursts, as pairs of samples.
_SYNC_WORDS = np.frombuffer(bytes.fromhex("7ffe8001 fe7f0180 1fffe800 ff1f00e8 72f81f4e"), "<i2").reshape(-1, 2, 1)
# Other codecs fill the file with what looks like white noise at full scale, in which a quarter of the steps between
# samples span over half of the range. Recorded sound has next to none of those. The limit is set by hand.
_MAX_LEAP_SHARE = 0.01


def decode(path: Path, extras: Callable[[], Extras]) -> Audio | None:
    """Open `path`, or return None unless it is a plain WAV file."""
    # A pipe has no size, and must not lose its first bytes here.
    if not (file_bytes := path.stat().st_size):
        return None
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    if len(head) < _HEADER.size:
        return None
    magic, riff_bytes, signature, n_channels, rate_hz, _, frame_bytes, n_bits = _HEADER.unpack_from(head)
    is_pcm = (magic, signature, n_bits, frame_bytes) == (b"RIFF", _PCM_SIGNATURE, 16, n_channels * _SAMPLE_BYTES)
    if not is_pcm or n_channels not in (1, 2) or not rate_hz:
        return None
    start_byte, size_bytes = _find_samples(head)
    is_whole = start_byte + size_bytes == _CHUNK.size + riff_bytes == file_bytes
    if not size_bytes or not is_whole or size_bytes % frame_bytes or _may_be_coded(head[start_byte:]):
        return None
    check_limits(rate_hz, n_channels)
    reader = _Reader(path, start_byte, size_bytes, rate_hz, n_channels)
    return Audio(reader.blocks(), _CODEC, True, reader, reader.damaged, extras)


def _find_samples(head: bytes) -> tuple[int, int]:
    """Return the start and size of the samples in bytes, or zeros unless only tags come before them."""
    position = _HEADER.size
    while position + _CHUNK.size <= len(head):
        name, size_bytes = _CHUNK.unpack_from(head, position)
        position += _CHUNK.size
        if name == b"data":
            return position, size_bytes
        if name != b"LIST":
            break
        position += size_bytes + size_bytes % 2
    return 0, 0


def _may_be_coded(data: bytes) -> bool:
    samples = np.frombuffer(data, "<i2", len(data) // _SAMPLE_BYTES)
    # Halving the samples keeps the steps between them within 16 bits.
    halves = samples >> 1
    n_leaps = np.count_nonzero(np.abs(halves[1:] - halves[:-1]) > 1 << 14)
    is_sync_word = (samples[:-1] == _SYNC_WORDS[:, 0]) & (samples[1:] == _SYNC_WORDS[:, 1])
    return bool(n_leaps >= _MAX_LEAP_SHARE * len(samples) or is_sync_word.any())


class _Reader:
    """One pass through the samples. It follows the `audio.Coded` protocol."""

    def __init__(self, path: Path, start_byte: int, size_bytes: int, rate_hz: int, n_channels: int) -> None:
        self._rate_hz = rate_hz
        self._n_channels = n_channels
        self._stated_bytes = size_bytes
        times = (None, size_bytes // (n_channels * _SAMPLE_BYTES))
        self._digest = header_digest(_CODEC, rate_hz, f"{n_channels} channels", None, times)
        self.header_hash = self._digest.digest()
        self.size_bytes = 0
        self._has_ended = False
        self._unread = self._read(path, start_byte)

    def blocks(self) -> Iterator[Block]:
        for data in self._unread:
            shape = (len(data) // (self._n_channels * _SAMPLE_BYTES), self._n_channels)
            yield Block(to_floats(np.ndarray(shape, "<i2", data).T), self._rate_hz)

    def damaged(self) -> bool:
        # The file was whole when it was opened, but another program may have cut it since.
        return self._has_ended and self.size_bytes < self._stated_bytes

    def hash(self) -> bytes:
        # Reading the samples hashes them.
        for _ in self._unread:
            pass
        return self._digest.digest()

    def _read(self, path: Path, start_byte: int) -> Iterator[bytes]:
        block_bytes = BLOCK_SAMPLES * self._n_channels * _SAMPLE_BYTES
        with path.open("rb") as file:
            file.seek(start_byte)
            while data := file.read(min(block_bytes, self._stated_bytes - self.size_bytes)):
                self.size_bytes += len(data)
                self._digest.update(data)
                yield data
        self._has_ended = True
