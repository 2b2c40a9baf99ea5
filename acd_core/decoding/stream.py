"""Decodes bytes as they arrive, with no way back but a short memory."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import av
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet

from acd_core.audio import Block, Raw, Readable
from acd_core.decoding.ffmpeg import CONTAINERS, LINK_START, LINK_WITHIN_BYTES, audio_stream, to_blocks
from acd_core.decoding.timestamps import on_time
from acd_core.errors import DecodeError

STREAM_BLOCK_S = 0.512


def decode_stream(stream: Readable, raw: Raw | None) -> Iterator[Block]:
    """Yield short blocks as the bytes arrive. Where they are cut depends only on the audio."""
    # A writer on a pipe cannot know the length that it puts in a header, and probing is time that nobody hears.
    options = {"format_whitelist": CONTAINERS, "ignore_length": "1", "max_probe_packets": "1", "analyzeduration": "1"}
    format_ = raw.encoding if raw else None
    if raw:
        options |= {
            "format_whitelist": raw.encoding,
            "sample_rate": str(raw.rate_hz),
            "ch_layout": f"{raw.n_channels}C",
        }
    source = _Rewindable(stream)
    while True:
        try:
            container = av.open(cast(BinaryIO, source), "r", format_, container_options=options)
        except av.FFmpegError as error:
            raise DecodeError("it is not in a known audio format") from error
        with container:
            try:
                yield from to_blocks(on_time(_frames(source.packets(container)), container), STREAM_BLOCK_S)
            except av.FFmpegError as error:
                cause = f"it is damaged, or needs `ffmpeg -f wav -` in front, as MP4 does ({error.strerror})"
                raise DecodeError(cause) from error
        if not source.is_rewound:
            return


class _Rewindable:
    """Keeps a stream's latest bytes, because FFmpeg has read into an Ogg link before it finds that it cannot follow."""

    def __init__(self, stream: Readable) -> None:
        self._stream, self._recent, self._again = stream, bytearray(), io.BytesIO()
        self._n_bytes, self.is_rewound = 0, False

    def read(self, size: int, /) -> bytes:
        data = self._again.read(size) or self._stream.read(size)
        self._recent += data
        self._n_bytes += len(data)
        del self._recent[:-LINK_WITHIN_BYTES]
        return data

    def packets(self, container: InputContainer) -> Iterator[Packet[AudioStream]]:
        last_byte, self.is_rewound = 0, False
        try:
            for packet in container.demux(audio_stream(container)):
                last_byte = packet.pos or last_byte
                yield packet
        except av.error.PatchWelcomeError:
            if (start := self._recent.find(LINK_START, max(0, last_byte + 1 - self._n_bytes + len(self._recent)))) < 0:
                raise
            self._again = io.BytesIO(self._recent[start:] + self._again.read())
            self._recent, self._n_bytes, self.is_rewound = bytearray(), 0, True


def _frames(packets: Iterable[Packet[AudioStream]]) -> Iterator[AudioFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):
            yield from packet.decode()
