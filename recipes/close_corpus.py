"""Make the masters and re-encodes that close_limits.py fits on. None of it is test audio."""

import argparse
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
import soxr
from corpus import unpack

MUSIC = ("asc-music", "extremetuxracer-data", "flare-game", "hedgewars-data", "supertux-data", "xmoto-data")
SONGS = ("fretsonfire-songs-muldjord", "fretsonfire-songs-sectoid")
SIXTEEN_BITS = ("-vn", "-map_metadata", "-1", "-sample_fmt", "s16", "-t", 36)
# The name holds the nominal bitrate in kbps.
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
# What turns decoded game music into each kind of master that people hold.
MASTERINGS = {
    # As it is: a lossless file that was lossy once.
    "decoded": "aresample=44100,volume=0.7",
    # Faster, so that sound fills the whole band and no codec's frames are left.
    "full": "aresample=44100,asetrate=60000,aresample=44100,volume=0.7",
    # Limited and clipped, as on many CDs.
    "loud": "aresample=44100,asetrate=56000,aresample=44100,dynaudnorm,volume=1.6",
}
# Changes that add sound to a master, beside which the master seems to have a codec's holes.
ADDITIONS = {
    "hiss.flac": "aeval=val(ch)+0.004*(random(ch)-0.5):c=same",
    "loud-hiss.flac": "aeval=val(ch)+0.03*(random(ch)-0.5):c=same",
    "modulated-hiss.flac": "aeval=val(ch)*(1+0.1*(random(ch)-0.5)):c=same",
    "saturated.flac": "volume=2,asoftclip=tanh,volume=0.5",
    "excited.flac": "aexciter=amount=0.3",
    "shaker.flac": "aeval=val(ch)+0.02*(random(ch)-0.5)*exp(-30*mod(t\\,0.25)):c=same",
    "room.flac": "aecho=1:0.9:29|47|71:0.06|0.04|0.03",
}
WORD_AT_S, WORD_S = 14.0, 0.25
UNDER_DB, FAINTER_DB = (6, 10, 15, 20), 15


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def pick(cache: Path, packages: tuple[str, ...], pattern: str, count: int, min_bytes: int = 0) -> list[Path]:
    paths = sorted(path for package in packages for path in unpack(package, cache).rglob(pattern))
    large = [path for path in paths if path.stat().st_size > min_bytes]
    return np.random.default_rng(0).permutation(large)[:count].tolist()


def make_masters(cache: Path, out: Path) -> None:
    def master(name: str) -> Path:
        (out / name).mkdir(parents=True, exist_ok=True)
        return out / name / "master.flac"

    music = pick(cache, MUSIC, "*.ogg", 27, 1_200_000) + pick(cache, MUSIC, "*.mp3", 3)
    for number, path in enumerate(music + pick(cache, SONGS, "song.ogg", 6)):
        name, filters = list(MASTERINGS.items())[number % len(MASTERINGS)]
        # Every other one from its start, which is often faint.
        ffmpeg("-ss", 30 * (number % 2), "-i", path, "-af", filters, *SIXTEEN_BITS, master(f"{name}-{number}"))
    font = next(unpack("fluid-soundfont-gm", cache).rglob("FluidR3_GM.sf2"))
    for number, score in enumerate(pick(cache, ("openttd-openmsx",), "*.mid", 6)):
        played = out / "played.wav"
        subprocess.run(["fluidsynth", "-niq", "-g", "0.5", "-O", "float", "-F", played, font, score], check=True)
        ffmpeg("-i", played, *SIXTEEN_BITS, master(f"synthesised-{number}"))
        played.unlink()
    for number, path in enumerate(pick(cache, ("festvox-ru",), "*.wav", 4)):
        ffmpeg("-i", path, *SIXTEEN_BITS, master(f"speech-{number}"))
    sounds = pick(cache, ("hydrogen-drumkits",), "*.flac", 16, 30_000) + pick(cache, ("klettres-data",), "*.ogg", 10)
    for number, path in enumerate(sounds + pick(cache, MUSIC, "*.wav", 14, 40_000)):
        ffmpeg("-i", path, "-ar", 44_100, *SIXTEEN_BITS, master(f"sound-{number}"))
    for number, path in enumerate(sorted(out.glob("full-*/master.flac")) + sorted(out.glob("decoded-*/master.flac"))):
        ffmpeg("-ss", 9, "-i", path, "-t", (0.3, 0.5, 1, 2)[number % 4], master(f"cut-{number}"))
    # Codecs err most where one kind of sound gives way to another.
    parts = sorted(out.glob("sound-*/master.flac")) + sorted(out.glob("cut-*/master.flac"))
    for number in range(10):
        chosen = (soundfile.read(path, always_2d=True)[0] for path in np.random.default_rng(number).permutation(parts))
        medley = np.concatenate([np.tile(part[:110_250], 2)[:, :2] for part in chosen])[: 36 * 44_100]
        soundfile.write(master(f"medley-{number}"), 0.7 * medley, 44_100)


def encode(master: Path) -> None:
    # Most codecs refuse these bitrates at the sample rates of speech.
    rate = ["-ar", 44_100] * (soundfile.info(master).samplerate < 44_100)
    outputs = [
        word
        for name, options in ENCODES.items()
        for word in (*options.split(), *rate * ("opus" not in name), master.with_name(name))
    ]
    outputs += [
        word for name, filters in ADDITIONS.items() for word in ("-af", filters, *SIXTEEN_BITS, master.with_name(name))
    ]
    ffmpeg("-i", master, *outputs)


def change_a_word(master: Path, speech: Path, under_db: float) -> None:
    """Mix a voice into a master: as it is, with its loudest quarter of a second reversed, and much fainter."""
    music, rate_hz = soundfile.read(master, always_2d=True)
    voice = soxr.resample(*soundfile.read(speech), rate_hz)
    length, at = round(WORD_S * rate_hz), round(WORD_AT_S * rate_hz)
    loudest = np.square(voice[: len(voice) // length * length]).reshape(-1, length).sum(axis=1).argmax() * length
    voice = np.roll(np.resize(voice, len(music)), at - loudest) * music.std() / voice.std() * 10 ** (-under_db / 20)
    soundfile.write(master.with_name("sung.flac"), 0.5 * (music + voice[:, None]), rate_hz)
    faint = voice * 10 ** (-FAINTER_DB / 20)
    voice[at : at + length] = voice[at : at + length][::-1]
    for change, sound in (("word", voice), ("voice", faint)):
        soundfile.write(changed := master.with_name(f"{change}.flac"), 0.5 * (music + sound[:, None]), rate_hz)
        for name in ("mp3-128.mp3", "opus-96.opus", "mp3-245.mp3", "aac-160.aac"):
            ffmpeg("-i", changed, *ENCODES[name].split(), master.with_name(f"{change}-{name}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="gets packages/, and close/ with a folder for each master")
    work = parser.parse_args().work
    (work / "packages").mkdir(parents=True, exist_ok=True)
    make_masters(work / "packages", work / "close")
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(encode, masters := sorted(work.glob("close/*/master.flac"))))
        long = [master for master in masters if soundfile.info(master).duration > WORD_AT_S + 5]
        voices = pick(work / "packages", ("festvox-ru",), "*.wav", len(long))
        list(threads.map(change_a_word, long, voices, cycle(UNDER_DB)))


if __name__ == "__main__":
    main()
