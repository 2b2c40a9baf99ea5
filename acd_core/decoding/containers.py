"""Opens media containers with FFmpeg, and chooses the audio stream to read."""

from __future__ import annotations

import warnings
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from acd_core.errors import DecodeError
from acd_core.support.text import listed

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
_UNDETERMINED_LANGUAGE = "und"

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


def audio_stream(container: InputContainer, track: str = "") -> AudioStream:
    """Return the default audio stream, or else the one with the most channels, among those that `track` names.

    The ffmpeg program chooses in the same way, so a script that is made from the matches acts on the same track.
    If there is no such audio that can be decoded, the container is closed and DecodeError is raised.
    """
    tracks = container.streams.audio
    languages = [_language(stream) for stream in tracks]
    named = [stream for number, stream in enumerate(tracks) if _is_track(track, number, languages)]
    if decodable := [stream for stream in named if stream.codec_context is not None]:
        return max(decodable, key=lambda each: (bool(each.disposition & Disposition.default), each.cctx.channels))
    container.close()
    if named:
        raise DecodeError("its audio is in a codec that is not known")
    if not tracks:
        raise DecodeError("it has no audio stream")
    present = [f"{number} ({language})" if language else str(number) for number, language in enumerate(languages)]
    raise DecodeError(f"it has no audio track {track!r}, only {listed(present)}")


def _is_track(track: str, number: int, languages: list[str]) -> bool:
    """Say whether the user's choice names the track with this number, in a file whose tracks have these languages."""
    if track.isdecimal():
        return int(track) == number
    # A plain audio file states no language, and is read whichever is asked for.
    return track in ("", languages[number]) or languages == [""]


def _language(stream: AudioStream) -> str:
    language = (stream.language or "").lower()
    return "" if language == _UNDETERMINED_LANGUAGE else language
