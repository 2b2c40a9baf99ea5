"""The built-in decoders: FFmpeg through PyAV, then libsndfile for what FFmpeg refuses."""

from __future__ import annotations

import math
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

import av
import xxhash
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet
from av.stream import Disposition

from acd_core.audio import BLOCK_SAMPLES, Audio, Block, Raw, Readable, to_floats
from acd_core.errors import DecodeError
from acd_core.timeline import on_time

# No playlist formats: FFmpeg would decode whatever files they name.
CONTAINERS = (
    "mp3,flac,ogg,wav,w64,aiff,mov,matroska,asf,wv,ape,tta,aac,ac3,eac3,caf,au,avi,mpegts,mpeg,flv,amr,mpc,mpc8,dsf,"
    "g722,nut"
)
LOSSLESS = ("pcm_s", "pcm_f", "flac", "alac", "wavpack", "ape", "tta", "wmalossless", "truehd", "mlp", "dsd")
STREAM_BLOCK_S = 0.512

# Options must be given before the format is known, so some go unused.
warnings.filterwarnings("ignore", "The demuxer did not use", module=__name__)


def decode(path: Path) -> Audio:
    """Open `path`. Damaged packets are skipped; a file with no audio raises DecodeError."""
    try:
        container = _open(path)
    except av.FFmpegError as error:
        return _decode_with_libsndfile(path, error)
    codec = _audio_stream(container).codec_context.codec.canonical_name
    videos = [video for video in container.streams.video if not video.disposition & Disposition.attached_pic]
    # Said with the codec, because deleting such a file as a duplicate loses more than the audio that was compared.
    extras = "+video" * bool(videos) + "+tracks" * (len(container.streams.audio) > 1)
    packets = _Packets(path, container, codec + extras)
    return Audio(_blocks(on_time(packets.frames(), container)), codec + extras, codec.startswith(LOSSLESS), packets)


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
    try:
        container = av.open(cast(BinaryIO, stream), "r", format_, container_options=options)
    except av.FFmpegError as error:
        raise DecodeError("it is not in a known audio format") from error
    with container:
        try:
            frames = _frames(container.demux(_audio_stream(container)))
            yield from _blocks(on_time(frames, container), STREAM_BLOCK_S)
        except av.FFmpegError as error:
            cause = f"it is damaged, or needs `ffmpeg -f wav -` in front, as MP4 does ({error.strerror})"
            raise DecodeError(cause) from error


def _open(path: Path, start_byte: int = 0) -> InputContainer:
    # Absolute, so that a colon in a name is not taken for a protocol.
    options = {"format_whitelist": CONTAINERS, "skip_initial_bytes": str(start_byte)}
    if path.suffix.lower() == ".wav":
        # Looking for another codec inside the samples, and small packets, cost more than analysing a short file.
        options |= {"max_probe_packets": "1", "max_size": "16384"}
    return av.open(str(path.absolute()), container_options=options)


def _audio_stream(container: InputContainer) -> AudioStream:
    """Choose as ffmpeg does, so that a script made from the matches acts on the same track."""
    if not (streams := [stream for stream in container.streams.audio if stream.codec_context is not None]):
        container.close()
        raise DecodeError("it has no audio stream")
    return max(streams, key=lambda stream: (bool(stream.disposition & Disposition.default), stream.cctx.channels))


class _Packets:
    """The audio stream's packets, hashed as they pass."""

    def __init__(self, path: Path, container: InputContainer, codec: str) -> None:
        self._path, self._container = path, container
        stream = _audio_stream(container)
        context = stream.codec_context
        # The times say what a player trims, unless the length is a guess from the file's size, tags and all.
        guessed = container.format.name in ("asf", "aac", "ac3", "eac3", "mp3") and not stream.start_time
        times = (stream.start_time, None if guessed else stream.duration)
        self._n_promised_samples = 0
        if container.format.name == "flac":
            self._n_promised_samples = stream.duration or 0
            context.options = {"err_detect": "crccheck+explode"}
        header = (codec, context.sample_rate, context.layout.name, context.extradata, times)
        self._digest = xxhash.xxh3_128(repr(header).encode())
        self.header_hash = self._digest.digest()
        self._last_byte = self.size_bytes = 0
        self.damaged = False
        self._unread = self._all()

    def frames(self) -> Iterator[AudioFrame]:
        # Runs for every packet, so it does as little as it can.
        n_samples, failed = 0, False
        for packet in self._unread:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                # Before the first frame and after the last, it is usually a tag.
                failed = n_samples > 0
                continue
            for frame in frames:
                if failed:
                    self.damaged = True
                n_samples += frame.samples
                yield frame
        self.damaged |= n_samples < self._n_promised_samples

    def hash(self) -> bytes:
        deque(self._unread, maxlen=0)
        return self._digest.digest()

    def _all(self) -> Iterator[Packet[AudioStream]]:
        try:
            while not (yield from self._link()):
                # FFmpeg cannot follow a chained Ogg into a link with another rate.
                self._last_byte = _next_ogg_link(self._path, self._last_byte)
                self._container = _open(self._path, self._last_byte)
        except av.FFmpegError as error:
            raise DecodeError(f"it is damaged ({error.strerror})") from error

    def _link(self) -> Generator[Packet[AudioStream], None, bool]:
        """Read as far as FFmpeg can go, and say whether that was the end."""
        with self._container as container:
            try:
                for packet in container.demux(_audio_stream(container)):
                    self._last_byte = packet.pos or self._last_byte
                    self.size_bytes += packet.size
                    self._digest.update(packet)
                    yield packet
            except av.error.PatchWelcomeError:
                return False
        return True


def _frames(packets: Iterable[Packet[AudioStream]]) -> Iterator[AudioFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):
            yield from packet.decode()


def _next_ogg_link(path: Path, after_byte: int) -> int:
    with path.open("rb") as file:
        file.seek(after_byte + 1)
        found = file.read(1 << 20).find(b"OggS\0\2")
    if found < 0:
        raise DecodeError("it uses a feature that FFmpeg lacks")
    return after_byte + 1 + found


def _blocks(frames: Iterator[AudioFrame], block_s: float | None = None) -> Iterator[Block]:
    """Gather small frames, because converting each one by itself costs as much as decoding it."""
    fifo, n_samples = av.AudioFifo(), 0
    for frame in frames:
        frame.pts = None
        try:
            fifo.write(frame)
        except ValueError:
            # The rate, format or channels have changed.
            yield from _drain(fifo)
            fifo, n_samples = av.AudioFifo(), 0
            fifo.write(frame)
        n_samples = n_samples or (math.ceil(block_s * frame.sample_rate) if block_s else BLOCK_SAMPLES)
        while fifo.samples >= n_samples:
            yield from _drain(fifo, n_samples if block_s else 0)
    yield from _drain(fifo)


def _drain(fifo: av.AudioFifo, n_samples: int = 0) -> Iterator[Block]:
    frame = fifo.read(n_samples)
    if frame is None:
        return
    samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    yield Block(to_floats(samples), frame.sample_rate)


def _decode_with_libsndfile(path: Path, refusal: av.FFmpegError) -> Audio:
    """Read the healthy Ogg Vorbis files that FFmpeg calls invalid."""
    with path.open("rb") as file:
        magic = file.read(4)
    unreadable = DecodeError("it is damaged, or not in a known audio format" if magic else "it is empty")
    if magic != b"OggS":
        raise unreadable from refusal
    import soundfile

    def blocks() -> Iterator[Block]:
        try:
            with soundfile.SoundFile(os.fsencode(path)) as sound:
                # Not `sound.blocks()`, which invents audio up to the length in the header.
                while len(samples := sound.read(BLOCK_SAMPLES, dtype="float32", always_2d=True)):
                    yield Block(to_floats(samples.T), sound.samplerate)
        except soundfile.LibsndfileError as error:
            raise unreadable from error

    return Audio(blocks(), "vorbis", lossless=False)
