"""Reads a file's audio packets with FFmpeg. It hashes them, decodes them, and notices whether any audio was lost."""

from __future__ import annotations

import errno
import math
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import xxhash
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet

from acd_core.audio import check_limits
from acd_core.decoding.containers import OGG_LINK_SEARCH_BYTES, OGG_LINK_START, audio_stream, open_container
from acd_core.decoding.timestamps import unreliable_start_s
from acd_core.decoding.truncation import LENGTH_TOLERANCE_S, lacks_its_end, stated_length_s
from acd_core.errors import DecodeError

# In these formats FFmpeg skips what it cannot read without reporting an error, so a loss shows only as timestamps that
# run ahead of the samples, by more than this. FLAC's timestamps count samples exactly, and Ogg's do not.
_TIMESTAMP_TOLERANCE_S = {"flac": 0.001, "ogg": LENGTH_TOLERANCE_S}
# Two lengths that differ by less than this differ only by rounding.
_ROUNDING_S = 1e-6
# Unless an encoder's header says otherwise, FFmpeg estimates the length of these formats from the size of the file.
_ESTIMATED_LENGTH_FORMATS = ("asf", "aac", "ac3", "eac3", "mp3")
_TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX")
_DISK_ERRORS = (errno.EIO, errno.ESTALE, errno.ENODEV, errno.ENOTCONN)


class PacketReader:
    """One pass through the packets of a file's audio stream. It follows the `audio.Coded` protocol."""

    def __init__(self, path: Path, container: InputContainer, codec: str, track: str) -> None:
        stream = audio_stream(container, track)
        context = stream.codec_context
        self._path, self._track = path, track
        self._container = container
        self._format = container.format.name
        self._rate_hz = context.sample_rate
        self._start_s = float((stream.start_time or 0) * (stream.time_base or 0))
        self._stated_s = stated_length_s(container, stream)
        if context.sample_rate and context.channels:
            check_limits(context.sample_rate, context.channels, self._stated_s)
        if self._format == "flac":
            # This makes a frame with a wrong checksum raise an error.
            context.options = {"err_detect": "crccheck+explode"}

        # The start and the length decide what a player trims, so they are hashed. An estimated length is left out,
        # because it changes with the size of the tags.
        is_estimated = self._format in _ESTIMATED_LENGTH_FORMATS and not stream.start_time
        times = (stream.start_time, None if is_estimated else stream.duration)
        header = (codec, context.sample_rate, context.layout.name, context.extradata, times)
        self._digest = xxhash.xxh3_128(repr(header).encode())
        self.header_hash = self._digest.digest()
        self.size_bytes = 0

        self._last_packet_byte = 0
        self._is_chained = False
        self._ended_in_error = False
        self._is_damaged = False
        self._unread = self._read_packets()

    def frames(self) -> Iterator[AudioFrame]:
        """Yield the decoded frames, skipping any packet that does not decode."""
        # This loop runs for every packet, so it keeps its state in local variables and does as little as it can.
        n_samples = 0
        n_unreliable_samples = 1 + unreliable_start_s(self._format) * self._rate_hz
        has_bad_packet = in_tag = False
        first_s, last_s, frame = 0.0, None, None
        for packet in self._unread:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                # A bad packet before the first frame or after the last is usually a tag, and so is no sign of damage.
                in_tag = in_tag or bytes(packet).startswith(_TAG_SIGNATURES)
                if n_samples and in_tag:
                    # Two files may have been joined at this tag, so the length in the header cannot be trusted.
                    self._stated_s = 0.0
                elif n_samples:
                    has_bad_packet = True
                continue
            for frame in frames:
                if has_bad_packet:
                    self._is_damaged = True
                in_tag = False
                last_s = frame.time
                if n_samples < n_unreliable_samples:
                    first_s = (last_s or 0) - n_samples / frame.sample_rate
                n_samples += frame.samples
                yield frame
        if frame is not None:
            end_s = (last_s or 0) + frame.samples / frame.sample_rate
            self._is_damaged |= self._has_lost_audio(n_samples / frame.sample_rate, first_s, end_s, has_bad_packet)

    def damaged(self) -> bool:
        return self._is_damaged

    def hash(self) -> bytes:
        # Reading a packet hashes it.
        for _ in self._unread:
            pass
        return self._digest.digest()

    def _has_lost_audio(self, decoded_s: float, first_s: float, end_s: float, has_bad_packet: bool) -> bool:
        """Compare the length that was decoded with the header, and with the timestamps from `first_s` to `end_s`."""
        if self._format == "flac":
            # A part that was copied out of a FLAC file states the length of the whole file, but is not damaged. It
            # ends with a complete frame, whereas a file that was cut short does not.
            is_short = has_bad_packet and decoded_s < self._stated_s - _ROUNDING_S
        else:
            is_short = max(decoded_s, end_s - self._start_s) < self._stated_s - LENGTH_TOLERANCE_S
        # Each link of a chained file has timestamps of its own, so they cannot show a gap.
        tolerance_s = _TIMESTAMP_TOLERANCE_S.get(self._format, math.inf)
        has_gap = end_s - first_s - decoded_s > tolerance_s and not self._is_chained
        # Where the header states a length, that shows better than an error does whether any audio is missing.
        ends_badly = self._ended_in_error and not self._stated_s
        return is_short or has_gap or ends_badly or lacks_its_end(self._path)

    def _read_packets(self) -> Iterator[Packet[AudioStream]]:
        try:
            while True:
                is_at_end = yield from self._read_container()
                if is_at_end:
                    return
                self._last_packet_byte = _next_ogg_link(self._path, self._last_packet_byte)
                self._container = open_container(self._path, self._last_packet_byte)
                self._is_chained = True
        except av.FFmpegError as error:
            # An error of the disk does not mean that the file is damaged.
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                raise
            if not self.size_bytes:
                raise DecodeError(f"it is damaged ({error.strerror})") from error
            self._ended_in_error = True

    def _read_container(self) -> Generator[Packet[AudioStream], None, bool]:
        """Yield packets as far as FFmpeg can go. Return False if it stopped early, as at a link of a chained Ogg."""
        with self._container as container:
            try:
                for packet in container.demux(audio_stream(container, self._track)):
                    self._last_packet_byte = packet.pos or self._last_packet_byte
                    self.size_bytes += packet.size
                    self._digest.update(packet)
                    yield packet
            except av.error.PatchWelcomeError:
                # This is FFmpeg's error for a feature that it has not implemented.
                return False
        return True


def _next_ogg_link(path: Path, after_byte: int) -> int:
    with path.open("rb") as file:
        file.seek(after_byte + 1)
        offset = file.read(OGG_LINK_SEARCH_BYTES).find(OGG_LINK_START)
    if offset < 0:
        raise DecodeError("it uses a feature that FFmpeg lacks")
    return after_byte + 1 + offset
