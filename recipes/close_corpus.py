"""Make the corpus on which close_limits.py fits the close comparison's limits. None of it is test audio.

Each lossless master gets a folder, which also holds its re-encodes and its copies with known edits.
"""

import argparse
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product
from pathlib import Path

import numpy as np
import soundfile
import soxr
from corpus import unpack

# The audio comes from these Debian packages.
MUSIC = ("asc-music", "extremetuxracer-data", "flare-game", "hedgewars-data", "supertux-data", "xmoto-data")
SONGS = ("fretsonfire-songs-muldjord", "fretsonfire-songs-sectoid")
RATE_HZ = 44_100
# A master is no longer than this, which is four pieces of a close comparison.
MAX_LENGTH_S = 36
FLAC_OPTIONS = ("-vn", "-map_metadata", "-1", "-sample_fmt", "s16", "-t", MAX_LENGTH_S)
CUT_LENGTHS_S = (0.3, 0.5, 1, 2)
N_MEDLEYS = 10
MEDLEY_PART_S = 2.5
# FFmpeg's options for each re-encode. The number in the file's name is the nominal bitrate in kbps.
ENCODES = {
    "mp3-96.mp3": "-b:a 96k",
    "mp3-128.mp3": "-b:a 128k",
    "mp3-160.mp3": "-q:a 4 -write_xing 0",
    "mp3-192.mp3": "-b:a 192k",
    "mp3-245.mp3": "-q:a 0",
    "mp3-320.mp3": "-b:a 320k",
    "aac-128.m4a": "-b:a 128k -aac_coder fast",
    "aac-160.aac": "-b:a 160k",
    "aac-256.m4a": "-b:a 256k",
    "opus-96.opus": "-b:a 96k",
    "opus-128.opus": "-b:a 128k",
    "opus-192.opus": "-b:a 192k",
    "vorbis-128.ogg": "-c:a libvorbis -q:a 4",
    "vorbis-224.ogg": "-c:a libvorbis -q:a 7",
    "wma-160.wma": "-b:a 160k",
    "ac3-192.ac3": "-b:a 192k",
}
# These filters turn decoded game music into the kinds of master that people have.
MASTERINGS = {
    # Left as it is, the music stands for a lossless file that was once lossy.
    "decoded": "aresample=44100,volume=0.7",
    # Sped up, it fills the whole band, and no codec's frames are left in it.
    "full": "aresample=44100,asetrate=60000,aresample=44100,volume=0.7",
    # Limited and clipped as well, it is like many CDs.
    "loud": "aresample=44100,asetrate=56000,aresample=44100,dynaudnorm,volume=1.6",
}
# These filters add sound to a master. Beside such a copy, the master could be mistaken for the one that a codec has
# taken sound from.
ADDITIONS = {
    "hiss.flac": "aeval=val(ch)+0.004*(random(ch)-0.5):c=same",
    "loud-hiss.flac": "aeval=val(ch)+0.03*(random(ch)-0.5):c=same",
    "modulated-hiss.flac": "aeval=val(ch)*(1+0.1*(random(ch)-0.5)):c=same",
    "saturated.flac": "volume=2,asoftclip=tanh,volume=0.5",
    "excited.flac": "aexciter=amount=0.3",
    "shaker.flac": "aeval=val(ch)+0.02*(random(ch)-0.5)*exp(-30*mod(t\\,0.25)):c=same",
    "room.flac": "aecho=1:0.9:29|47|71:0.06|0.04|0.03",
}
# A voice is mixed into each long master, at each of these levels under the music in turn.
VOICE_UNDER_DB = (6, 10, 15, 20)
# One copy has this word of the voice reversed, and another has the whole voice this much fainter still.
WORD_AT_S = 14.0
WORD_S = 0.25
FAINTER_DB = 15
ENCODES_OF_EDITS = ("mp3-128.mp3", "opus-96.opus", "mp3-245.mp3", "aac-160.aac")


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def pick(cache: Path, packages: tuple[str, ...], pattern: str, count: int, min_bytes: int = 0) -> list[Path]:
    """Return up to `count` files from the packages, chosen at random but the same on every run."""
    paths = sorted(path for package in packages for path in unpack(package, cache).rglob(pattern))
    large = [path for path in paths if path.stat().st_size > min_bytes]
    return np.random.default_rng(0).permutation(large)[:count].tolist()


def master_path(out: Path, name: str) -> Path:
    """Make the folder of a master, and return the path that the master is to have."""
    (out / name).mkdir(parents=True, exist_ok=True)
    return out / name / "master.flac"


def masters_of_kinds(out: Path, *kinds: str) -> list[Path]:
    return [path for kind in kinds for path in sorted(out.glob(f"{kind}-*/master.flac"))]


def make_music(cache: Path, out: Path) -> None:
    paths = [
        *pick(cache, MUSIC, "*.ogg", count=27, min_bytes=1_200_000),
        *pick(cache, MUSIC, "*.mp3", count=3),
        *pick(cache, SONGS, "song.ogg", count=6),
    ]
    for number, (path, kind) in enumerate(zip(paths, cycle(MASTERINGS))):
        # Every other master is taken from the start of its piece, which is often faint.
        start_s = 30 if number % 2 else 0
        ffmpeg("-ss", start_s, "-i", path, "-af", MASTERINGS[kind], *FLAC_OPTIONS, master_path(out, f"{kind}-{number}"))


def make_synthesised_music(cache: Path, out: Path) -> None:
    font = next(unpack("fluid-soundfont-gm", cache).rglob("FluidR3_GM.sf2"))
    played = out / "played.wav"
    for number, score in enumerate(pick(cache, ("openttd-openmsx",), "*.mid", count=6)):
        subprocess.run(["fluidsynth", "-niq", "-g", "0.5", "-O", "float", "-F", played, font, score], check=True)
        ffmpeg("-i", played, *FLAC_OPTIONS, master_path(out, f"synthesised-{number}"))
        played.unlink()


def make_speech_and_sounds(cache: Path, out: Path) -> None:
    for number, path in enumerate(pick(cache, ("festvox-ru",), "*.wav", count=4)):
        ffmpeg("-i", path, *FLAC_OPTIONS, master_path(out, f"speech-{number}"))
    sounds = [
        *pick(cache, ("hydrogen-drumkits",), "*.flac", count=16, min_bytes=30_000),
        *pick(cache, ("klettres-data",), "*.ogg", count=10),
        *pick(cache, MUSIC, "*.wav", count=14, min_bytes=40_000),
    ]
    for number, path in enumerate(sounds):
        ffmpeg("-i", path, "-ar", RATE_HZ, *FLAC_OPTIONS, master_path(out, f"sound-{number}"))


def make_cuts(out: Path) -> None:
    """Cut brief masters, with abrupt ends, out of the music."""
    for number, (path, length_s) in enumerate(zip(masters_of_kinds(out, "full", "decoded"), cycle(CUT_LENGTHS_S))):
        ffmpeg("-ss", 9, "-i", path, "-t", length_s, master_path(out, f"cut-{number}"))


def make_medleys(out: Path) -> None:
    """Join the brief masters in random orders, because codecs err most where one kind of sound gives way to another."""
    paths = masters_of_kinds(out, "sound", "cut")
    for number in range(N_MEDLEYS):
        parts = []
        for path in np.random.default_rng(number).permutation(paths):
            samples, _ = soundfile.read(path, always_2d=True)
            # Repeating the channels makes a mono part stereo.
            parts.append(np.tile(samples[: round(MEDLEY_PART_S * RATE_HZ)], 2)[:, :2])
        medley = np.concatenate(parts)[: MAX_LENGTH_S * RATE_HZ]
        soundfile.write(master_path(out, f"medley-{number}"), 0.7 * medley, RATE_HZ)


def make_masters(cache: Path, out: Path) -> None:
    make_music(cache, out)
    make_synthesised_music(cache, out)
    make_speech_and_sounds(cache, out)
    make_cuts(out)
    make_medleys(out)


def make_copies(master: Path) -> None:
    """Write every re-encode of a master, and every copy with added sound, in one run of FFmpeg."""
    has_low_rate = soundfile.info(master).samplerate < RATE_HZ
    outputs: list[object] = []
    for name, options in ENCODES.items():
        outputs += options.split()
        if has_low_rate and "opus" not in name:
            # The other codecs refuse these bitrates at the sample rates of speech.
            outputs += ["-ar", RATE_HZ]
        outputs.append(master.with_name(name))
    for name, filters in ADDITIONS.items():
        outputs += ["-af", filters, *FLAC_OPTIONS, master.with_name(name)]
    ffmpeg("-i", master, *outputs)


def make_copies_with_a_voice(master: Path, speech: Path, under_db: float) -> None:
    """Mix a voice into a master in three ways, and encode the last two.

    sung.flac has the voice as it is, word.flac has its loudest word reversed, and voice.flac has it much fainter.
    """
    music, rate_hz = soundfile.read(master, always_2d=True)
    voice = soxr.resample(*soundfile.read(speech), rate_hz)
    length, start = round(WORD_S * rate_hz), round(WORD_AT_S * rate_hz)
    loudest = np.square(voice[: len(voice) // length * length]).reshape(-1, length).sum(axis=1).argmax() * length
    voice = np.roll(np.resize(voice, len(music)), start - loudest) * music.std() / voice.std() * 10 ** (-under_db / 20)
    word = slice(start, start + length)
    with_reversed_word = voice.copy()
    with_reversed_word[word] = voice[word][::-1]
    for name, sound in {"sung": voice, "word": with_reversed_word, "voice": voice * 10 ** (-FAINTER_DB / 20)}.items():
        soundfile.write(master.with_name(f"{name}.flac"), 0.5 * (music + sound[:, None]), rate_hz)
    for edit, name in product(("word", "voice"), ENCODES_OF_EDITS):
        ffmpeg("-i", master.with_name(f"{edit}.flac"), *ENCODES[name].split(), master.with_name(f"{edit}-{name}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder to fill: packages/ gets the downloads, close/ the corpus")
    work = parser.parse_args().work
    cache, out = work / "packages", work / "close"
    cache.mkdir(parents=True, exist_ok=True)
    make_masters(cache, out)
    masters = sorted(out.glob("*/master.flac"))
    long_masters = [master for master in masters if soundfile.info(master).duration > WORD_AT_S + 5]
    voices = pick(cache, ("festvox-ru",), "*.wav", count=len(long_masters))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(make_copies, masters))
        list(threads.map(make_copies_with_a_voice, long_masters, voices, cycle(VOICE_UNDER_DB)))


if __name__ == "__main__":
    main()
