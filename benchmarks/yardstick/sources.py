"""Finds, fetches and decodes the recordings that the test sets are cut from."""

import hashlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import soundfile
import soxr

sys.path.append(str(Path(__file__).parents[2] / "recipes"))
from corpus import unpack

RATE_HZ = 16_000
SUFFIXES = (".flac", ".mp3", ".ogg", ".wav")
DEFAULT_PACKAGE_CACHE = platformdirs.user_cache_path("acd-benchmarks")

MUSIC_PACKAGES = ("wesnoth-1.16-music", "singularity-music")
SPEECH_PACKAGE = "fillets-ng-data-cs"
EFFECTS_PACKAGE = "sonic-pi-samples"

# Recordings whose names match are left out of every set. Most of them are further takes or versions of a recording
# that stays in, so a system that matched the two would be charged with a false alarm.
EXCLUDED = re.compile(r"\d-[B-H]$|zd1-x-huhu|ted6-m$|Aberrations$|frantic-old$")
# A recording is also left out if it is too short to cut a query from, or is nearly silent (under -60 dBFS).
MIN_LENGTH_S = {"music": 30.0, "speech": 2.0, "effects": 1.5}
MIN_RMS = 1e-3

# The Freesound numbers of the recordings in fold 3 of ESC-10. The first clip of each, 3-NUMBER-A, is used.
ESC10_RECORDINGS = """
65748 68630 104632 104958 107219 116135 118656 118657 118658 118972 120644 132852 134049 136288 137152 140774 141684
142005 142006 142593 142601 142605 143119 143929 143933 144028 144692 144827 145382 145774 147965 148330 149189 150231
150363 150979 151080 151081 152007 154926 154957 155312 155642 156558 157149 157187 157487 157615 157695 158476 163288
163459 164120 164630 164688 165856 166422 170015 170377 170383 171012 171041 180256 180977 187710
"""
# The SHA-256 of those clips, joined in order of name, as the published figures were measured on them.
ESC10_SHA256 = "00814d636c9d41b59a79e86acd841f16439b84f4a52cc59d3c54894b5a0e6e3a"
# The first release of ESC names a clip 3-NUMBER-A.ogg. The later one adds the number of its class: 3-NUMBER-A-0.wav.
ESC10_FILE_NAME = re.compile(r"(3-\d+-A)(?:\.ogg|-(?:0|1|10|11|12|20|21|38|40|41)\.wav)")

SONGS = (
    "dead-smiling-pirates-i",
    "fairy-bot-orchestra-heaven-cant-wait",
    "jonathan-coulton-a-talk-with-george",
    "jonathan-coulton-better",
    "jonathan-coulton-big-bad-world-one",
    "jonathan-coulton-chiron-beta-prime",
    "jonathan-coulton-code-monkey",
    "jonathan-coulton-flickr",
    "jonathan-coulton-furry-old-lobster",
    "jonathan-coulton-i-feel-fantastic",
    "jonathan-coulton-monkey-shines",
    "jonathan-coulton-mr-fancy-pants",
    "jonathan-coulton-not-about-you",
    "jonathan-coulton-that-spells-dna",
    "joshua-morin-on-the-run",
    "pornophonique-space-invaders",
    "steven-dunston-northern-star",
)
WHERE_FROM = "docs/measurements/yardstick.md says where to download them."

# Audio files by the names that they have in a set, which are COLLECTION--FOLDER--STEM.
Files = dict[str, Path]


@dataclass(frozen=True)
class Source:
    """One whole recording, with its samples in mono at RATE_HZ."""

    name: str
    path: Path
    samples: np.ndarray


# Recordings by their kind: music, speech or effects.
Pool = dict[str, list[Source]]


def rms(samples: np.ndarray) -> float:
    """Return the root mean square, which is never quite zero, so that it is safe to divide by."""
    return float(np.sqrt(np.mean(np.square(samples))) + 1e-9)


def _audio_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise SystemExit(f"{folder} is not a folder.")
    return [path for path in sorted(folder.rglob("*")) if path.suffix in SUFFIXES]


def package_files(package: str, cache: Path) -> Files:
    """Return the audio files of a Debian package, which is downloaded and unpacked unless `cache` holds it."""
    by_hand = f"unpack Debian 12's {package} into {cache / package} yourself."
    if not (cache / package).exists():
        if not (shutil.which("apt-get") and shutil.which("dpkg")):
            raise SystemExit(f"Downloading the audio needs apt-get and dpkg. Without them, {by_hand}")
        print(f"Downloading {package} into {cache}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
    try:
        folder = unpack(package, cache)
    except subprocess.CalledProcessError:
        raise SystemExit(f"Could not download {package}. Run `sudo apt-get update` first, or {by_hand}") from None
    paths = [path for path in _audio_files(folder) if not path.is_symlink()]
    return {f"{package}--{path.parent.name}--{path.stem}".replace(" ", "_"): path for path in paths}


def _pick(found: Files, wanted: Iterable[str], folder: Path, what: str) -> Files:
    wanted = sorted(wanted)
    if missing := [name for name in wanted if name not in found]:
        count = f"{len(missing)} of the {len(wanted)} {what}"
        raise SystemExit(f"{folder} lacks {count}, such as {missing[0]}. {WHERE_FROM}")
    return {name: found[name] for name in wanted}


def esc10_files(folder: Path) -> Files:
    """Return the test clips of ESC-10, from anywhere under a folder that holds ESC-10 or all of ESC-50."""
    # WAV files come first, so that an Ogg file of the same clip replaces its entry.
    paths = sorted(_audio_files(folder), key=lambda path: path.suffix == ".ogg")
    found = {parts[1]: path for path in paths if (parts := ESC10_FILE_NAME.fullmatch(path.name))}
    clips = _pick(found, (f"3-{number}-A" for number in ESC10_RECORDINGS.split()), folder, "test clips of ESC-10")
    if hashlib.sha256(b"".join(path.read_bytes() for path in clips.values())).hexdigest() != ESC10_SHA256:
        print(
            f"The clips in {folder} are not byte for byte the Ogg files that the published figures were measured on. "
            "The set will differ in the queries that use them, and the figures may differ a little.",
            file=sys.stderr,
        )
    return {f"fold3--fold3--{name}": path for name, path in clips.items()}


def song_files(folder: Path) -> Files:
    """Return the songs from a clone of their repository, or from a folder of files that are named as in SONGS."""
    found = {}
    for path in _audio_files(folder):
        # The repository keeps each song as "Artist - Title/audio.mp3" or "Artist - Title/audio.ogg".
        title = path.parent.name if path.stem == "audio" else path.stem
        found["-".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", "")))] = path
    return {f"songs--songs--{name}": path for name, path in _pick(found, SONGS, folder, "songs").items()}


def load(kind: str, *collections: Files) -> list[Source]:
    """Decode the usable recordings of the collections, and keep their order."""
    sources = []
    for files in collections:
        for name, path in files.items():
            if EXCLUDED.search(name):
                continue
            channels, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
            samples = soxr.resample(channels.mean(axis=1), rate_hz, RATE_HZ)
            if len(samples) >= MIN_LENGTH_S[kind] * RATE_HZ and rms(samples) > MIN_RMS:
                sources.append(Source(name, path, samples))
    return sources


def split(sources: list[Source], fold: int) -> tuple[list[Source], list[Source]]:
    """Return the references and the outsiders. Every third recording is an outsider, starting from number `fold`."""
    return [source for number, source in enumerate(sources) if number % 3 != fold], sources[fold::3]


def copy_files(pool: Pool, folder: Path) -> None:
    """Copy each recording's original file into a new folder, under the recording's name."""
    folder.mkdir()
    for sources in pool.values():
        for source in sources:
            shutil.copyfile(source.path, folder / f"{source.name}{source.path.suffix}")
