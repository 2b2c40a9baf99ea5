"""Opens media containers with FFmpeg, and chooses the audio stream to read."""

from __future__ import annotations

import warnings
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from acd_core.errors import DecodeError

# The formats that FFmpeg may open. Playlists are left out, because FFmpeg would decode whatever files they name.
ALLOWED_FORMATS = (
    "mp3,flac,ogg,wav,w64,aiff,mov,matroska,asf,wv,ape,tta,aac,ac3,eac3,caf,au,avi,mpegts,mpeg,flv,amr,mpc,mpc8,dsf,"
    "g722,nut,dts,truehd,shn,tak,rm,iff,mxf,loas,voc"
)
# A chained Ogg file is several complete streams, called links, one after another. FFmpeg gives up at a link whose
# sample rate differs from the one before, so such a link is found by its first bytes and opened by itself.
OGG_LINK_START = b"OggS\0\2"
# The link is looked for within this distance of the last packet that was read. An Ogg page is at most 64 KiB.
OGG_LINK_SEARCH_BYTES = 1 << 20

# Options must be given before the format is known, so PyAV would warn of those that the format has no use for.
warnings.filterwarnings("ignore", "The demuxer did not use", module=r"acd_core\.decoding\.")


def open_container(path: Path, start_byte: int = 0) -> InputContainer:
    options = {"format_whitelist": ALLOWED_FORMATS, "skip_initial_bytes": str(start_byte)}
    if path.suffix.lower() == ".wav":
        # By default FFmpeg searches a WAV file's samples for another codec, and reads them in small packets. For a
        # short file, that takes longer than the analysis does.
        options |= {"max_probe_packets": "1", "max_size": "16384"}
    # In a relative path, FFmpeg would take the part before a colon for a protocol.
    return av.open(str(path.absolute()), container_options=options)


def format_name(container: InputContainer) -> str:
    """Return the first of FFmpeg's names for the format, such as "mov" for "mov,mp4,m4a,3gp,3g2,mj2"."""
    return container.format.name.partition(",")[0]


def audio_stream(container: InputContainer) -> AudioStream:
    """Return the default audio stream, or else the one with the most channels.

    The ffmpeg program chooses in the same way, so a script that is made from the matches acts on the same track.
    If no audio can be decoded, the container is closed and DecodeError is raised.
    """
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        cause = "its audio is in a codec that is not known" if container.streams.audio else "it has no audio stream"
        container.close()
        raise DecodeError(cause)
    return max(streams, key=lambda stream: (bool(stream.disposition & Disposition.default), stream.cctx.channels))
