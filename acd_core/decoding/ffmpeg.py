"""The built-in decoders: FFmpeg through PyAV, then libsndfile for what FFmpeg refuses."""

from __future__ import annotations

import errno
import math
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import xxhash
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet
from av.stream import Disposition, Stream
from numpy.typing import NDArray

from acd_core.audio import BLOCK_SAMPLES, Audio, Block, check_limits, to_floats
from acd_core.decoding.hidden_tags import hidden_tags
from acd_core.decoding.timestamps import on_time, opening_s
from acd_core.decoding.truncation import SLACK_S, lacks_its_end, promised_s
from acd_core.errors import DecodeError
from acd_core.extras import AUDIO_TRACK, VIDEO, Chapter, Extras
from acd_core.extras.tag_names import RawTag

# No playlist formats: FFmpeg would decode whatever files they name.
CONTAINERS = (
    "mp3,flac,ogg,wav,w64,aiff,mov,matroska,asf,wv,ape,tta,aac,ac3,eac3,caf,au,avi,mpegts,mpeg,flv,amr,mpc,mpc8,dsf,"
    "g722,nut,dts,truehd,shn,tak,rm,iff,mxf,loas,voc"
)
_OTHER_STREAMS = {"video": VIDEO, "audio": AUDIO_TRACK, "subtitle": "subtitles", "attachment": "an attachment"}
_APE_TAGGED = ("ape", "wv", "tta", "tak", "mpc", "mpc8")
# The header of a WavPack block has its flags at this byte, and this one of them marks the lossy mode.
_WAVPACK_FLAGS_BYTE, _WAVPACK_HYBRID = 24, 0x08
# These pass over what they cannot read without a word, but their times then skip by more than this.
_TIMED_WITHIN_S = {"flac": 0.001, "ogg": SLACK_S}
LINK_START, LINK_WITHIN_BYTES = b"OggS\0\2", 1 << 20
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_DISK_ERRORS = (errno.EIO, errno.ESTALE, errno.ENODEV, errno.ENOTCONN)

# Options must be given before the format is known, so some go unused.
warnings.filterwarnings("ignore", "The demuxer did not use", module=r"acd_core\.decode.*")


def decode(path: Path) -> Audio:
    """Open `path`. Damaged packets are skipped; a file with no audio raises DecodeError."""
    try:
        return _decode_with_ffmpeg(path)
    except (av.FFmpegError, DecodeError) as error:
        from acd_core.decoding import sndfile

        if other := sndfile.decode(path):
            return other
        if isinstance(error, DecodeError):
            raise
        raise DecodeError(_why_unopened(path)) from error


def _why_unopened(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not path.stat().st_size:
        return "it is empty"
    if head.lower().startswith((b"#extm3u", b"ffconcat", b"[playlist]")):
        return "it is a playlist, and those are never followed"
    if head[4:8] == b"ftyp":
        return "it is damaged: its MP4 index is missing, as when a file is cut short"
    return "it is damaged, or not in a known audio format"


def _decode_with_ffmpeg(path: Path) -> Audio:
    container = _open(path)
    codec = audio_stream(container).codec_context.codec.canonical_name
    videos = [video for video in container.streams.video if not video.disposition & Disposition.attached_pic]
    # Said with the codec, because deleting such a file as a duplicate loses more than the audio that was compared.
    extras = "+video" * bool(videos) + "+tracks" * (len(container.streams.audio) > 1)
    packets = _Packets(path, container, codec + extras)
    blocks = to_blocks(on_time(packets.frames(), container))
    lossless = _is_lossless(path, audio_stream(container))
    return Audio(blocks, codec + extras, lossless, packets, packets.damaged, partial(_extras, path))


def _is_lossless(path: Path, stream: AudioStream) -> bool:
    codec = stream.codec_context.codec
    if codec.canonical_name == "wavpack":
        with _open(path) as container:
            block = bytes(next(container.demux(audio_stream(container)), b""))
        return len(block) > _WAVPACK_FLAGS_BYTE and not block[_WAVPACK_FLAGS_BYTE] & _WAVPACK_HYBRID
    if codec.canonical_name == "dts":
        return (stream.codec_context.profile or "").startswith("DTS-HD MA")
    # FFmpeg calls DSD lossy because it converts it to PCM, but the file holds the recording as it was made.
    return (codec.lossless and not codec.lossy) or codec.canonical_name.startswith("dsd")


def _extras(path: Path) -> Extras:
    try:
        container = _open(path)
    except av.FFmpegError as error:
        raise DecodeError(_why_unopened(path)) from error
    with container:
        audio = audio_stream(container)
        chapters = [
            Chapter(float(each["start"] * (each["time_base"] or 0)), each["metadata"].get("title", ""))
            for each in container.chapters()
        ]
        others = [stream for stream in container.streams if stream.index != audio.index]
        covers = [stream for stream in others if stream.disposition & Disposition.attached_pic]
        others = [each for each in others if each not in covers and not (chapters and _lists_chapters(each))]
        # FFmpeg gives the binary items of an APE tag, covers among them, as attachments. They are read as tags below.
        others = [each for each in others if each.type != "attachment" or container.format.name not in _APE_TAGGED]
        tags: list[RawTag] = [*audio.metadata.items(), *container.metadata.items()]
        # Outside Ogg, whose comments FFmpeg gives to the stream, muxers fill in a stream's language by themselves.
        if container.format.name != "ogg" and "language" in audio.metadata:
            tags.remove(("language", audio.metadata["language"]))
        return Extras.of(
            [*tags, *hidden_tags(path)],
            streams=(_OTHER_STREAMS.get(stream.type, "a data stream") for stream in others),
            chapters=chapters,
            has_cover=bool(covers),
        )


def _lists_chapters(stream: Stream) -> bool:
    """MP4 keeps the titles of its chapters in a track of text, which FFmpeg gives as a stream of data."""
    return stream.type == "data" and stream.name == "bin_data"


def _open(path: Path, start_byte: int = 0) -> InputContainer:
    # Absolute, so that a colon in a name is not taken for a protocol.
    options = {"format_whitelist": CONTAINERS, "skip_initial_bytes": str(start_byte)}
    if path.suffix.lower() == ".wav":
        # Looking for another codec inside the samples, and small packets, cost more than analysing a short file.
        options |= {"max_probe_packets": "1", "max_size": "16384"}
    return av.open(str(path.absolute()), container_options=options)


def audio_stream(container: InputContainer) -> AudioStream:
    """Choose as ffmpeg does, so that a script made from the matches acts on the same track."""
    if not (streams := [stream for stream in container.streams.audio if stream.codec_context is not None]):
        cause = "its audio is in a codec that is not known" if container.streams.audio else "it has no audio stream"
        container.close()
        raise DecodeError(cause)
    return max(streams, key=lambda stream: (bool(stream.disposition & Disposition.default), stream.cctx.channels))


class _Packets:
    """The audio stream's packets, hashed as they pass."""

    def __init__(self, path: Path, container: InputContainer, codec: str) -> None:
        self._path, self._container = path, container
        stream = audio_stream(container)
        context = stream.codec_context
        # The times say what a player trims, unless the length is a guess from the file's size, tags and all.
        guessed = container.format.name in ("asf", "aac", "ac3", "eac3", "mp3") and not stream.start_time
        times = (stream.start_time, None if guessed else stream.duration)
        self._promised_s, self._format = promised_s(container, stream), container.format.name
        self._rate_hz = context.sample_rate
        self._start_s = float((stream.start_time or 0) * (stream.time_base or 0))
        if context.sample_rate and context.channels:
            check_limits(context.sample_rate, context.channels, self._promised_s)
        if self._format == "flac":
            context.options = {"err_detect": "crccheck+explode"}
        header = (codec, context.sample_rate, context.layout.name, context.extradata, times)
        self._digest = xxhash.xxh3_128(repr(header).encode())
        self.header_hash = self._digest.digest()
        self._last_byte = self.size_bytes = 0
        self._has_lost = self._broke_off = self._is_chained = False
        self._unread = self._all()

    def frames(self) -> Iterator[AudioFrame]:
        # Runs for every packet, so it does as little as it can.
        n_samples, failed, in_tag, first_s, last_s, frame = 0, False, False, 0.0, None, None
        n_opening_samples = 1 + opening_s(self._format) * self._rate_hz
        for packet in self._unread:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                # Before the first frame and after the last it is usually a tag, as it is where two files were joined.
                in_tag = in_tag or bytes(packet).startswith(_TAGS)
                failed |= n_samples > 0 and not in_tag
                self._promised_s *= not (in_tag and n_samples)
                continue
            for frame in frames:
                if failed:
                    self._has_lost = True
                last_s, in_tag = frame.time, False
                if n_samples < n_opening_samples:
                    first_s = (last_s or 0) - n_samples / frame.sample_rate
                n_samples += frame.samples
                yield frame
        if frame is not None:
            self._judge(
                n_samples / frame.sample_rate, first_s, (last_s or 0) + frame.samples / frame.sample_rate, failed
            )

    def _judge(self, heard_s: float, first_s: float, end_s: float, failed: bool) -> None:
        is_short = max(heard_s, end_s - self._start_s) < self._promised_s - SLACK_S
        if self._format == "flac":
            # A part that was copied out of a FLAC states the length of the whole, but ends with a sound frame.
            is_short = failed and heard_s < self._promised_s - 1e-6
        has_hole = end_s - first_s - heard_s > _TIMED_WITHIN_S.get(self._format, math.inf) and not self._is_chained
        ends_badly = self._broke_off and not self._promised_s
        self._has_lost |= is_short or has_hole or ends_badly or lacks_its_end(self._path)

    def damaged(self) -> bool:
        return self._has_lost

    def hash(self) -> bytes:
        deque(self._unread, maxlen=0)
        return self._digest.digest()

    def _all(self) -> Iterator[Packet[AudioStream]]:
        try:
            while not (yield from self._link()):
                # FFmpeg cannot follow a chained Ogg into a link with another rate.
                self._last_byte = _next_ogg_link(self._path, self._last_byte)
                self._container, self._is_chained = _open(self._path, self._last_byte), True
        except av.FFmpegError as error:
            # A disk that fails says nothing about the file.
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                raise
            if not self.size_bytes:
                raise DecodeError(f"it is damaged ({error.strerror})") from error
            self._broke_off = True

    def _link(self) -> Generator[Packet[AudioStream], None, bool]:
        """Read as far as FFmpeg can go, and say whether that was the end."""
        with self._container as container:
            try:
                for packet in container.demux(audio_stream(container)):
                    self._last_byte = packet.pos or self._last_byte
                    self.size_bytes += packet.size
                    self._digest.update(packet)
                    yield packet
            except av.error.PatchWelcomeError:
                return False
        return True


def _next_ogg_link(path: Path, after_byte: int) -> int:
    with path.open("rb") as file:
        file.seek(after_byte + 1)
        found = file.read(LINK_WITHIN_BYTES).find(LINK_START)
    if found < 0:
        raise DecodeError("it uses a feature that FFmpeg lacks")
    return after_byte + 1 + found


def to_blocks(frames: Iterator[AudioFrame], block_s: float | None = None) -> Iterator[Block]:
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
    samples: NDArray[Any]
    if frame.format.name.startswith("s64"):
        # PyAV knows no array type for these.
        n_values = frame.samples * frame.layout.nb_channels // len(frame.planes)
        samples = np.stack([np.frombuffer(bytes(plane), np.int64, n_values) for plane in frame.planes])
    else:
        samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    yield Block(to_floats(samples), frame.sample_rate)
