"""The built-in decoder: FFmpeg through PyAV. A file that FFmpeg refuses is passed on to libsndfile."""

from __future__ import annotations

from codecs import BOM_UTF8
from functools import partial
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition, Stream

from acd_core.audio import Audio
from acd_core.decoding.containers import audio_stream, open_container
from acd_core.decoding.frames import to_blocks
from acd_core.decoding.hidden_tags import hidden_tags
from acd_core.decoding.packets import PacketReader
from acd_core.decoding.timestamps import fill_gaps, lateness_s
from acd_core.errors import DecodeError
from acd_core.extras import AUDIO_TRACK, VIDEO, Chapter, Extras
from acd_core.extras.tag_names import RawTag

# How each of FFmpeg's types of stream is described to the user.
_STREAM_PHRASES = {"video": VIDEO, "audio": AUDIO_TRACK, "subtitle": "subtitles", "attachment": "an attachment"}
_APE_TAGGED_FORMATS = ("ape", "wv", "tta", "tak", "mpc", "mpc8")
# The header of a WavPack block has its flags at this byte, and the hybrid flag marks the lossy mode.
_WAVPACK_FLAGS_BYTE = 24
_WAVPACK_HYBRID_FLAG = 0x08


def decode(path: Path, track: str = "") -> Audio:
    """Open `path`. Damaged packets are skipped, and a file with no audio raises DecodeError."""
    try:
        return _decode_with_ffmpeg(path, track)
    except (av.FFmpegError, DecodeError) as error:
        from acd_core.decoding import sndfile

        # libsndfile knows of no tracks, so it would read any file as if the right one had been found.
        if track in ("", "0") and (audio := sndfile.decode(path)):
            return audio
        if isinstance(error, DecodeError):
            raise
        raise DecodeError(_why_unreadable(path)) from error


def _why_unreadable(path: Path) -> str:
    """Tell from a file's first bytes why FFmpeg could not open it, since FFmpeg says only that the data is invalid."""
    with path.open("rb") as file:
        head = file.read(64).removeprefix(BOM_UTF8).lstrip()
    if not path.stat().st_size:
        return "it is empty"
    if head.lower().startswith((b"#extm3u", b"ffconcat", b"[playlist]")):
        return "it is a playlist, and those are never followed"
    if head[4:8] == b"ftyp":
        return "it is damaged: its MP4 index is missing, as when a file is cut short"
    return "it is damaged, or not in a known audio format"


def _decode_with_ffmpeg(path: Path, track: str) -> Audio:
    container = open_container(path)
    stream = audio_stream(container, track)
    codec = stream.codec_context.codec.canonical_name
    # Other streams are named with the codec, because deleting the file as a duplicate would lose them too.
    if not all(map(_is_cover, container.streams.video)):
        codec += "+video"
    if len(container.streams.audio) > 1:
        codec += "+tracks"
    packets = PacketReader(path, container, codec, track)
    blocks = to_blocks(fill_gaps(packets.frames(), container))
    extras = partial(_read_extras, path, track)
    lossless = _is_lossless(path, stream)
    return Audio(blocks, codec, lossless, packets, packets.damaged, extras, lateness_s(container, stream))


def _is_lossless(path: Path, stream: AudioStream) -> bool:
    codec = stream.codec_context.codec
    # WavPack and DTS each have a lossless mode and a lossy one.
    if codec.canonical_name == "wavpack":
        with open_container(path) as container:
            block = bytes(next(container.demux(stream.index), b""))
        return len(block) > _WAVPACK_FLAGS_BYTE and not block[_WAVPACK_FLAGS_BYTE] & _WAVPACK_HYBRID_FLAG
    if codec.canonical_name == "dts":
        return (stream.codec_context.profile or "").startswith("DTS-HD MA")
    # FFmpeg calls DSD lossy because it converts it to PCM, but the file holds the recording as it was made.
    return (codec.lossless and not codec.lossy) or codec.canonical_name.startswith("dsd")


def _read_extras(path: Path, track: str) -> Extras:
    try:
        container = open_container(path)
    except av.FFmpegError as error:
        raise DecodeError(_why_unreadable(path)) from error
    with container:
        audio = audio_stream(container, track)
        chapters = [
            Chapter(float(chapter["start"] * (chapter["time_base"] or 0)), chapter["metadata"].get("title", ""))
            for chapter in container.chapters()
        ]
        others = [stream for stream in container.streams if stream.index != audio.index]
        phrases = [
            _STREAM_PHRASES.get(stream.type, "a data stream")
            for stream in others
            if not _is_metadata(stream, container, has_chapters=bool(chapters))
        ]
        tags: list[RawTag] = [*audio.metadata.items(), *container.metadata.items()]
        # Most muxers fill in a stream's language by themselves. In Ogg, though, the stream's tags are the user's own.
        if container.format.name != "ogg" and "language" in audio.metadata:
            tags.remove(("language", audio.metadata["language"]))
        tags += hidden_tags(path)
        return Extras.of(tags, streams=phrases, chapters=chapters, has_cover=any(map(_is_cover, others)))


def _is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def _is_metadata(stream: Stream, container: InputContainer, *, has_chapters: bool) -> bool:
    """Say whether FFmpeg has made a stream of something that is reported as a cover, a chapter or a tag instead."""
    # MP4 keeps the titles of its chapters in a text track, which FFmpeg gives as a stream of data.
    lists_chapters = has_chapters and stream.type == "data" and stream.name == "bin_data"
    # FFmpeg gives the binary items of an APE tag as attachments, and `hidden_tags` reads them as tags.
    is_ape_item = stream.type == "attachment" and container.format.name in _APE_TAGGED_FORMATS
    return _is_cover(stream) or lists_chapters or is_ape_item
