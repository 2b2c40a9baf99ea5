"""Makes collections of sounds that are much alike, and of which none is a copy of another.

Each collection yields more sounds than like_sounds.py needs, in mono at RATE_HZ. None of them is used to train or
calibrate the shipped model, except where a docstring says so.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve
from yardstick.queries import RAW_FORMAT, Query
from yardstick.sources import EXCLUDED, RATE_HZ, SPEECH_PACKAGE, package_files, rms

from acd_core.excerpts import read_mono

# A piece of a longer recording is left out if its level is under this share of that recording's.
MIN_PIECE_LEVEL_SHARE = 0.3


@dataclass(frozen=True)
class Materials:
    cache: Path
    esc10: Path
    rng: np.random.Generator

    def package(self, name: str, pattern: str) -> list[Path]:
        """Return the files of a Debian package that match `pattern`, in order."""
        package_files(name, self.cache)
        return sorted(path for path in (self.cache / name).rglob(pattern) if not path.is_symlink())

    def shuffled(self, paths: Iterable[Path]) -> Iterator[np.ndarray]:
        for path in self.rng.permutation(np.array(list(paths))):
            yield _read(path)

    def lines(self) -> Iterator[np.ndarray]:
        return self.shuffled(path for path in self.package(SPEECH_PACKAGE, "*.ogg") if not EXCLUDED.search(path.stem))


def _read(path: Path) -> np.ndarray:
    if path.suffix == ".gsm":
        # Such a file has no header, and sox knows its format by the suffix.
        return np.frombuffer(subprocess.check_output(["sox", "-V1", path, *map(str, RAW_FORMAT), "-"]), "<f4")
    return np.concatenate(list(read_mono(path, RATE_HZ)))


def _pieces(recordings: Iterable[np.ndarray], length_s: float) -> Iterator[np.ndarray]:
    """Cut each recording into pieces that do not overlap, and are between one and two times `length_s` long."""
    for samples in recordings:
        pieces = np.array_split(samples, max(1, int(len(samples) / RATE_HZ / length_s)))
        yield from (piece for piece in pieces if rms(piece) > MIN_PIECE_LEVEL_SHARE * rms(samples))


def dialogue(materials: Materials) -> Iterator[np.ndarray]:
    """Lines of a game's Czech dialogue, most of them by two actors."""
    return materials.lines()


def same_room(materials: Materials) -> Iterator[np.ndarray]:
    """The first 1.2 s of those lines, each followed by the tail of one large room."""
    for samples in materials.lines():
        line = Query(samples, materials.rng, outsiders={})
        line.sox("trim", 0, 1.2, "pad", 0, 2, "reverb", 85, 70, 100, 0, 0, 3)
        yield line.samples


def same_hum(materials: Materials) -> Iterator[np.ndarray]:
    """Those lines between pauses, over one loud mains hum."""
    frequencies_hz = 50 * np.arange(1, 60)
    levels = materials.rng.random(len(frequencies_hz)) ** 2 / np.sqrt(frequencies_hz)
    phases = 2 * np.pi * materials.rng.random(len(frequencies_hz))
    hum = levels @ np.sin(2 * np.pi * np.outer(frequencies_hz, np.arange(RATE_HZ) / RATE_HZ) + phases[:, None])
    for samples in materials.lines():
        line = np.pad(samples[: 3 * RATE_HZ] / rms(samples), materials.rng.integers(RATE_HZ // 2, RATE_HZ, 2))
        own_hum = np.resize(np.roll(hum, materials.rng.integers(RATE_HZ)), len(line)) / rms(hum)
        yield line + 0.2 * own_hum + 0.003 * materials.rng.standard_normal(len(line))


def drums(materials: Materials) -> Iterator[np.ndarray]:
    """Single hits of drums and cymbals, many of them the same drum struck with different force."""
    packages = "hydrogen-drumkits", "hydrogen-data", "hydrogen-drumkits-effects"
    kits = [materials.package(name, pattern) for name in packages for pattern in ("*.wav", "*.flac", "*.aiff")]
    return materials.shuffled(chain(*kits))


def synthetic_voice(materials: Materials) -> Iterator[np.ndarray]:
    """One eSpeak voice, which says five made-up words in each sound."""
    onsets, vowels = [*"bdfghjklmnprstvwz", "br", "ch", "fl", "sh", "st", "th"], [*"aeiou", "ai", "ee", "oo", "ow"]
    with tempfile.TemporaryDirectory() as folder:
        for _ in count():
            syllables = np.char.add(materials.rng.choice(onsets, (5, 2)), materials.rng.choice(vowels, (5, 2)))
            subprocess.run(["espeak-ng", "-w", f"{folder}/line.wav", " ".join(map("".join, syllables))], check=True)
            yield _read(Path(folder, "line.wav"))


def piano(materials: Materials) -> Iterator[np.ndarray]:
    """Phrases of eight notes in one key and at one tempo, on FluidSynth's piano."""
    (font,) = materials.package("fluid-soundfont-gm", "FluidR3_GM.sf2")
    n_phrases, n_beats, n_rests = 1200, 8, 4
    # The score is a MIDI file of one track, in which a note lasts 60 ticks, or 0.3 s.
    events = bytearray()
    for phrase in materials.rng.choice([55, 57, 59, 60, 62, 64, 65, 67, 69, 71, 72, 74], (n_phrases, n_beats)):
        for note in phrase:
            events += bytes([0, 0x90, note, materials.rng.integers(60, 110), 60, 0x80, note, 0])
        events += bytes([60, 0x80, 0, 0]) * n_rests
    events += bytes([0, 0xFF, 0x2F, 0])
    with tempfile.TemporaryDirectory() as folder:
        score, played = Path(folder, "score.mid"), Path(folder, "played.wav")
        score.write_bytes(b"MThd\0\0\0\6\0\0\0\1\0\x64MTrk" + len(events).to_bytes(4) + events)
        subprocess.run(["fluidsynth", "-niq", "-r", str(RATE_HZ), "-O", "float", "-F", played, font, score], check=True)
        samples = soundfile.read(played, dtype="float32")[0].mean(axis=1)
    n_samples = round((n_beats + n_rests) * 0.3 * RATE_HZ)
    yield from samples[: n_phrases * n_samples].reshape(n_phrases, n_samples)


def words(materials: Materials) -> Iterator[np.ndarray]:
    """Names of Tux Paint's stamps, in two voices. Training has other words by the same speakers."""
    paths = materials.package("tuxpaint-stamps-default", "*")
    # The recipe trains on every third of the package's audio files.
    audio = [path for path in paths if path.suffix in (".ogg", ".wav")]
    unused = [path for number, path in enumerate(audio) if number % 3]
    return materials.shuffled(path for path in unused if path.stem.endswith(("_desc_ro", "_desc_bg")))


def lecture_hall(materials: Materials) -> Iterator[np.ndarray]:
    """Pieces of one man's reading, heard across one hall. Training has other sentences by him, without the hall."""
    times_s = np.arange(2 * RATE_HZ) / RATE_HZ
    hall = materials.rng.standard_normal(len(times_s)) * 1e-3 ** (times_s / 2)
    hall[0] = np.linalg.norm(hall)
    # The recipe trains on every second sentence.
    for piece in _pieces(materials.shuffled(materials.package("festvox-ru", "*.wav")[1::2]), length_s=1.5):
        yield fftconvolve(piece, hall)


def telephone(materials: Materials) -> Iterator[np.ndarray]:
    """Pieces of telephone prompts by two women, through the GSM codec."""
    packages = "asterisk-prompt-es-co", "asterisk-prompt-fr-armelle"
    return _pieces(materials.shuffled(chain(*(materials.package(name, "*.gsm") for name in packages))), length_s=0.9)


def field(materials: Materials) -> Iterator[np.ndarray]:
    """Pieces of ESC-10's clips of helicopters, chainsaws, clocks, rain and so on. Training has two thirds of them."""
    return _pieces(materials.shuffled(sorted(materials.esc10.rglob("[123]-*.ogg"))), length_s=0.8)


def dutch(materials: Materials) -> Iterator[np.ndarray]:
    """Pieces of about a second from the Dutch dialogue of the same game, which has two other actors."""
    # A few of the files hold only a header.
    paths = [path for path in materials.package("fillets-ng-data-nl", "*.ogg") if soundfile.info(path).frames]
    return _pieces(materials.shuffled(paths), length_s=0.9)


def game_effects(materials: Materials) -> Iterator[np.ndarray]:
    """Pieces of the footsteps, blows, shots and engines of three games."""
    folders = [materials.package(name, "*") for name in ("lugaru-data", "minetest-data", "bzflag-data")]
    paths = [path for path in chain(*folders) if path.suffix in (".ogg", ".wav") and "music" not in path.stem.lower()]
    return _pieces(materials.shuffled(paths), length_s=0.4)


type Collection = Callable[[Materials], Iterator[np.ndarray]]

# The failures on these collections guided the design of the matcher.
TUNED_ON: list[Collection] = [dialogue, same_room, same_hum, drums, synthetic_voice, piano, words, telephone, field]
HELD_OUT: list[Collection] = [lecture_hall, dutch, game_effects]
