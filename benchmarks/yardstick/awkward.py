"""Makes 51 files of the sorts that people really have, and that decoders often get wrong.

Each holds the first 60 s of one recording, as ref.wav does, with two exceptions. A file whose name has _cut is the
first half of another's bytes. The files no_audio.mp4, empty.*, text.mp3 and list_* hold no audio of their own.
"""

import math
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from .programs import new_folder, require

LENGTH_S = 60
RATE_HZ = 44_100
OPUS = "-c:a libopus -compression_level 3"
# Files that ffmpeg makes from ref.wav, with its options.
ENCODINGS = {
    "plain.mp3": "-b:a 192k",
    # Without the Xing header, a file at a variable bit rate does not state its length.
    "vbr_noxing.mp3": "-q:a 2 -write_xing 0",
    "plain.ogg": "-c:a libvorbis",
    "plain.opus": OPUS,
    # The timestamps jump by 10 ms and back, as they often do when ffmpeg makes Opus from Vorbis.
    "jitter.opus": f"""-af "aresample=48000,asetpts='PTS+between(T,30,32)*0.01/TB'" {OPUS}""",
    "aac.m4a": "-c:a aac -aac_coder fast",
    "alac.m4a": "-c:a alac",
    "plain.wma": "-c:a wmav2",
    "plain.wv": "-c:a wavpack",
    "plain.aiff": "",
    "plain.flac": "",
    "24bit_96k.flac": "-ar 96000 -sample_fmt s32 -compression_level 0",
    "5.1.flac": "-af pan=5.1|FL=c0|FR=c1|FC=0.5*c0+0.5*c1|BL=0.5*c0|BR=0.5*c1 -compression_level 0",
    "u8.wav": "-c:a pcm_u8",
    "mulaw.wav": "-c:a pcm_mulaw -ar 8000 -ac 1",
    # The two channels cancel when they are mixed to mono.
    "opposite_polarity.wav": "-af pan=stereo|c0=0.5*c0+0.5*c1|c1=-0.5*c0-0.5*c1",
}
# Files that are cut off half way, as by a broken download, and the files that they are cut from.
TRUNCATED = {
    "flac_cut.flac": "plain.flac",
    "m4a_cut.m4a": "aac.m4a",
    "mp3_cut.mp3": "plain.mp3",
    "ogg_cut.ogg": "plain.ogg",
    "wav_cut.wav": "ref.wav",
}
# Sound files under names that mislead, or that ffmpeg could take for an option or a URL.
RENAMED = {
    "really_flac.mp3": "plain.flac",
    "really_m4a.mp3": "aac.m4a",
    "really_mp3.wav": "plain.mp3",
    "UPPER.MP3": "plain.mp3",
    "live:1999.mp3": "plain.mp3",
    "-dash.mp3": "plain.mp3",
}
# The playlists name a file beside them, which a decoder must not follow.
WITHOUT_AUDIO = {
    "list_concat.mp3": "ffconcat version 1.0\nfile plain.mp3\n",
    "list_hls.mp3": "#EXTM3U\n#EXT-X-TARGETDURATION:60\n#EXTINF:60,\nplain.mp3\n#EXT-X-ENDLIST\n",
    "list_m3u.mp3": "#EXTM3U\n#EXTINF:60,title\nplain.mp3\n",
    "text.mp3": "<html>404 not found</html>\n",
    "empty.flac": "",
    "empty.mp3": "",
}


def _ffmpeg(*arguments: object, stdin: bytes = b"") -> bytes:
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", "-threads", "1", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def _encode(source: Path | str, options: str, target: Path) -> Path:
    _ffmpeg("-i", source, *shlex.split(options), target)
    return target


def _sox(*arguments: object) -> None:
    subprocess.run(["sox", *map(str, arguments)], check=True)


def _write_joined(folder: Path, scratch: Path) -> None:
    """Encode the two halves of the recording apart, and join the files' bytes, as `cat` or a stream recorder does."""
    first, second = scratch / "first.wav", scratch / "second.wav"
    _sox(folder / "ref.wav", first, "trim", 0, LENGTH_S // 2)
    _sox(folder / "ref.wav", second, "trim", LENGTH_S // 2)
    # Each stream in an Ogg file needs a serial number of its own.
    vorbis = "-c:a libvorbis -fflags +bitexact -serial_offset"
    for name, (first_options, second_options) in {
        "cat_same_rate.mp3": ("", ""),
        "cat_two_rates.mp3": ("", "-ar 22050"),
        "chained.ogg": (f"{vorbis} 1", f"{vorbis} 2"),
        "chained_two_rates.ogg": (f"{vorbis} 1", f"{vorbis} 3 -ar 22050"),
    }.items():
        first_bytes = _encode(first, first_options, scratch / name).read_bytes()
        second_bytes = _encode(second, second_options, scratch / name).read_bytes()
        (folder / name).write_bytes(first_bytes + second_bytes)


def _write_wrong_lengths(folder: Path, scratch: Path) -> None:
    """Write files whose length cannot be read, or guessed, from their first bytes."""
    # A burst of noise in place of the first 0.2 s raises the first frame's bit rate, so a guess comes out too short.
    noise, loud = scratch / "noise.wav", scratch / "loud.wav"
    _sox("-R", "-n", "-r", RATE_HZ, "-c", 2, "-b", 16, noise, "synth", 0.2, "whitenoise", "vol", 0.5)
    _sox(noise, folder / "ref.wav", loud, "trim", 0, "=0.2", "=0.4")
    _encode(loud, "-q:a 5 -write_xing 0", folder / "vbr_noxing_loud_start.mp3")
    # When ffmpeg writes to a pipe, it cannot go back to fill in the length.
    for container in ("flac", "wav"):
        (folder / f"piped.{container}").write_bytes(_ffmpeg("-i", folder / "ref.wav", "-f", container, "-"))
    for name, whole in TRUNCATED.items():
        data = (folder / whole).read_bytes()
        (folder / name).write_bytes(data[: len(data) // 2])


def _write_with_pictures(folder: Path, scratch: Path) -> None:
    # Random pixels do not compress, so the cover is several times the size of the audio.
    cover, pixels = scratch / "cover.png", random.Random(0).randbytes(1500 * 1500 * 3)
    _ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "1500x1500", "-i", "-", "-frames:v", 1, cover, stdin=pixels)
    both_streams = ["-map", 0, "-map", 1, "-c", "copy"]
    _ffmpeg("-i", folder / "plain.mp3", "-i", cover, *both_streams, "-id3v2_version", 3, folder / "cover.mp3")
    video = folder / "no_audio.mp4"
    _ffmpeg("-f", "lavfi", "-i", f"testsrc=s=64x48:r=2:d={LENGTH_S}", "-c:v", "mpeg4", video)
    for name, audio in {"video.mp4": "aac.m4a", "video.mkv": "plain.opus"}.items():
        _ffmpeg("-i", video, "-i", folder / audio, "-c", "copy", folder / name)


def _overwritten(data: bytes, start: int, patch: bytes) -> bytes:
    return data[:start] + patch + data[start + len(patch) :]


def _write_damaged(folder: Path, scratch: Path) -> None:
    floats = _encode(folder / "ref.wav", "-c:a pcm_f32le", scratch / "floats.wav").read_bytes()
    # The samples start 8 bytes after the word "data", and a stereo frame of floats takes 8 bytes.
    at_10_s = floats.index(b"data") + 8 + 8 * RATE_HZ * 10
    (folder / "nan.wav").write_bytes(_overwritten(floats, at_10_s, struct.pack("<f", math.nan)))
    for suffix in ("mp3", "flac"):
        data = (folder / f"plain.{suffix}").read_bytes()
        (folder / f"hole.{suffix}").write_bytes(_overwritten(data, len(data) // 2, bytes(4096)))


def _write_odd_text(folder: Path, scratch: Path) -> None:
    """Write a FLAC file behind an ID3 tag, and a title and a file name that are in Latin-1."""
    title = b"\0title"
    frames = b"TIT2" + struct.pack(">IH", len(title), 0) + title + bytes(1024)
    # ID3 states a tag's size in four bytes of seven bits each.
    size = bytes((len(frames) >> shift) & 0x7F for shift in (21, 14, 7, 0))
    (folder / "id3_front.flac").write_bytes(b"ID3\3\0\0" + size + frames + (folder / "plain.flac").read_bytes())

    cafe = "café".encode("latin-1")
    tagged = _encode(folder / "ref.wav", "-metadata title=cafX -c copy", scratch / "tagged.wav").read_bytes()
    (folder / "latin1_tag.wav").write_bytes(tagged.replace(b"cafX", cafe, 1))
    try:
        shutil.copyfile(folder / "plain.mp3", folder / os.fsdecode(cafe + b".mp3"))
    except (OSError, UnicodeError):
        print("This file system takes only names in UTF-8, so one file is left out.", file=sys.stderr)


def build(target: Path, *, recording: Path) -> None:
    """Fill the new folder `target` from a recording of at least 60 s."""
    require("ffmpeg", "sox")
    with new_folder(target) as folder, tempfile.TemporaryDirectory() as scratch:
        options = f"-map 0:a:0 -map_metadata -1 -t {LENGTH_S} -ar {RATE_HZ} -ac 2 -c:a pcm_s16le"
        try:
            reference = _encode(f"file:{recording}", options, folder / "ref.wav")
        except subprocess.CalledProcessError:
            raise SystemExit(f"ffmpeg could not read audio from {recording}.") from None
        # Resampling may lose the last few milliseconds.
        if soundfile.info(reference).duration < LENGTH_S - 0.02:
            raise SystemExit(f"{recording} is shorter than {LENGTH_S} s.")
        for name, options in ENCODINGS.items():
            _encode(reference, options, folder / name)
        for write in (_write_joined, _write_wrong_lengths, _write_with_pictures, _write_damaged, _write_odd_text):
            write(folder, Path(scratch))
        for name, original in RENAMED.items():
            shutil.copyfile(folder / original, folder / name)
        for name, text in WITHOUT_AUDIO.items():
            (folder / name).write_text(text)
