"""Decodes audio from bytes that are still arriving, such as a pipe, in which it is not possible to seek."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

import av
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet

from acd_core.audio import Block, Raw, Readable
from acd_core.decoding.containers import ALLOWED_FORMATS, OGG_LINK_SEARCH_BYTES, OGG_LINK_START, audio_stream
from acd_core.decoding.frames import to_blocks
from acd_core.decoding.timestamps import fill_gaps
from acd_core.errors import DecodeError
from acd_core.support.processes import keep_memory

# This is 4,096 samples at the narrowband rate, and was set by hand. Longer blocks delay the report of a copy, and
# shorter ones cost more time for each second of audio.
STREAM_BLOCK_S = 0.512


def decode_stream(stream: Readable, raw: Raw | None, track: str = "") -> Iterator[Block]:
    """Yield short blocks as the bytes arrive. `raw` describes a stream that has no header.

    Where the blocks are cut depends only on the audio, and not on how the bytes happened to arrive.
    """
    keep_memory()
    source = _RewindableStream(stream)
    while True:
        with _open(source, raw) as container:
            try:
                frames = _decode_packets(source.packets(container, track))
                yield from to_blocks(fill_gaps(frames, container), STREAM_BLOCK_S)
            except av.FFmpegError as error:
                cause = f"it is damaged, or needs `ffmpeg -f wav -` in front, as MP4 does ({error.strerror})"
                raise DecodeError(cause) from error
        if not source.is_at_new_link:
            return


def _open(source: _RewindableStream, raw: Raw | None) -> InputContainer:
    options = {
        "format_whitelist": ALLOWED_FORMATS,
        # A program that writes to a pipe cannot know the length that it puts in the header.
        "ignore_length": "1",
        # No audio is matched while FFmpeg probes the stream, so it probes as little as it can.
        "max_probe_packets": "1",
        "analyzeduration": "1",
    }
    if raw:
        options |= {
            "format_whitelist": raw.encoding,
            "sample_rate": str(raw.rate_hz),
            "ch_layout": f"{raw.n_channels}C",
        }
    try:
        return av.open(cast(BinaryIO, source), "r", raw.encoding if raw else None, container_options=options)
    except av.FFmpegError as error:
        raise DecodeError("it is not in a known audio format") from error


class _RewindableStream:
    """Keeps the latest bytes of a stream, so that it can go back to the start of a link of a chained Ogg.

    FFmpeg has already read into a new link by the time that it finds that it cannot decode the link.
    """

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        # The latest reads. They are joined only for a rewind, which is rare.
        self._recent: deque[bytes] = deque()
        self._first_kept_byte = 0
        # After a rewind, these bytes are read again before any new ones.
        self._replayed = io.BytesIO()
        # FFmpeg counts the positions of packets from where it opened the container, and so does this.
        self._n_bytes_read = 0
        self.is_at_new_link = False

    def read(self, size: int, /) -> bytes:
        data = self._replayed.read(size) or self._stream.read(size)
        self._recent.append(data)
        self._n_bytes_read += len(data)
        while self._n_bytes_read - self._first_kept_byte - len(self._recent[0]) >= OGG_LINK_SEARCH_BYTES:
            self._first_kept_byte += len(self._recent.popleft())
        return data

    def packets(self, container: InputContainer, track: str) -> Iterator[Packet[AudioStream]]:
        """Yield the audio packets up to the end of the stream, or up to a link that must be opened by itself."""
        self.is_at_new_link = False
        last_packet_byte = 0
        try:
            for packet in container.demux(audio_stream(container, track)):
                last_packet_byte = packet.pos or last_packet_byte
                yield packet
        except av.error.PatchWelcomeError:
            recent = b"".join(self._recent)
            link_start = recent.find(OGG_LINK_START, max(0, last_packet_byte + 1 - self._first_kept_byte))
            if link_start < 0:
                raise
            self._replayed = io.BytesIO(recent[link_start:] + self._replayed.read())
            self._recent.clear()
            self._first_kept_byte = self._n_bytes_read = 0
            self.is_at_new_link = True


def _decode_packets(packets: Iterable[Packet[AudioStream]]) -> Iterator[AudioFrame]:
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            continue
        yield from frames
