"""Where audio comes from: files found in folders, and arrays or pydub segments held in memory."""

from __future__ import annotations

import filecmp
import os
import re
import stat
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pluggy
import xxhash
from numpy.typing import NDArray

from acd_core.audio import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ, Audio, Floats, split, to_floats
from acd_core.decoding.discarded import CLEAN_RECORDS_NAME, holds_discarded_files
from acd_core.errors import UsageError
from acd_core.support.files import Stamp
from acd_core.tally import RaisingTally, Tally

PathLike = str | os.PathLike[str]
# A file's audio track, by its number from 0 or by its language. None stands for the one that a player would choose.
Track = int | str | None

_HASH_CHUNK_BYTES = 1 << 20
# These give a rough CPU time for indexing a file. They are set by hand, and decide only how work is shared out.
_COST_PER_FILE_S = 0.008
_INDEXED_BYTES_PER_S = 15e6


@runtime_checkable
class PydubSegment(Protocol):
    """The part of `pydub.AudioSegment` that acd reads."""

    frame_rate: int
    channels: int

    def get_array_of_samples(self) -> Any: ...


@dataclass(frozen=True)
class File:
    """An audio file, with the stamp that it had when it was found."""

    path: Path
    stamp: Stamp
    # The audio track to read, as `track_name` gives it.
    track: str = field(default="", kw_only=True)

    @classmethod
    def at(cls, path: Path, status: os.stat_result | None = None, *, track: str = "") -> File:
        """Stamp the file at `path`. Passing its `status` saves asking the system again."""
        return cls(path, Stamp.of(status or path.stat()), track=track)

    @property
    def name(self) -> str:
        return str(self.path)

    def has_changed(self) -> bool:
        """Say whether the path now has another stamp, or leads to no file."""
        return not self.stamp.fits(self.path)

    def content_hash(self) -> bytes:
        """Hash all of the file's bytes, including its tags. Each choice of track gives another hash."""
        digest = xxhash.xxh3_128(self.track.encode())
        with self.path.open("rb") as file:
            while chunk := file.read(_HASH_CHUNK_BYTES):
                digest.update(chunk)
        return digest.digest()

    def audio(self, plugins: pluggy.PluginManager) -> Audio:
        """Open the file with the first plugin that can decode it."""
        audio: Audio = plugins.hook.acd_decode(path=self.path, track=self.track)
        return audio


class Identities:
    """Recognises the names that lead to one file: hard links, symbolic links, and names through other mounts."""

    def __init__(self) -> None:
        # Maps an inode number and a stamp to the first path that had them, and to that path's device.
        self._first_seen: dict[tuple[int, Stamp], tuple[Path, int]] = {}

    def of(self, path: Path, status: os.stat_result) -> Hashable:
        """Return a key that is equal for all the names of one file."""
        # Some file systems have no inode numbers.
        if not status.st_ino:
            return path
        inode_and_stamp = status.st_ino, Stamp.of(status)
        first_path, first_device = self._first_seen.setdefault(inode_and_stamp, (path, status.st_dev))
        # An overlay mount shows a file with its original inode number and times, but on another device. Unrelated
        # files on two devices could agree in those by chance, so their bytes are compared.
        with suppress(OSError):
            if status.st_dev != first_device and filecmp.cmp(first_path, path, shallow=False):
                return first_device, status.st_ino
        return status.st_dev, status.st_ino


@dataclass(frozen=True)
class Clip:
    """Audio in memory. `samples` is 1-D, or 2-D with the channels on its shorter axis.

    Floats have full scale at 1, and integers at the limits of their type. By default the name is made from a hash.
    """

    samples: NDArray[Any]
    sample_rate_hz: int
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", np.asarray(self.samples))
        shape = self.samples.shape
        if self.samples.dtype.kind in "iu" and self.samples.itemsize > 4:
            raise UsageError("64-bit integers have no usual full scale: convert the audio to int16, int32 or floats")
        if self.samples.dtype.kind not in "fiu" or len(shape) not in (1, 2) or not self.samples.size:
            raise UsageError(f"audio must be a 1-D or 2-D array of real numbers, not {self.samples.dtype} {shape}")
        if len(shape) == 2 and min(shape) > MAX_CHANNELS:
            raise UsageError(f"an array shaped {shape} has more than {MAX_CHANNELS} channels")
        if not MIN_RATE_HZ <= self.sample_rate_hz <= MAX_RATE_HZ:
            raise UsageError(f"sample_rate_hz must be {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,}, not {self.sample_rate_hz}")
        if not self.name:
            object.__setattr__(self, "name", f"<clip {self.content_hash().hex()[:8]}>")

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.samples.nbytes)

    def content_hash(self) -> bytes:
        return xxhash.xxh3_128_digest(self._channels().data, seed=int(self.sample_rate_hz))

    def audio(self, plugins: pluggy.PluginManager) -> Audio:
        return Audio(split(self._channels(), int(self.sample_rate_hz)))

    def _channels(self) -> Floats:
        samples = np.atleast_2d(self.samples)
        return to_floats(samples.T if len(samples) > samples.shape[1] else samples)


@dataclass(frozen=True)
class Joined:
    """Files that play one after another without a gap, as the tracks of an album do."""

    files: Sequence[File]

    @property
    def name(self) -> str:
        return str(self.files[0].path.parent)

    def has_changed(self) -> bool:
        return any(file.has_changed() for file in self.files)

    def audio(self, plugins: pluggy.PluginManager) -> Audio:
        """Open the files as one recording, which is lossy if any of them is."""
        formats = [(audio.lossless, audio.codec) for audio in (file.audio(plugins) for file in self.files)]
        lossless, codec = min(formats)
        return Audio(chain.from_iterable(file.audio(plugins).blocks for file in self.files), codec, lossless)


Source = File | Clip
AudioLike = PathLike | Clip | PydubSegment | NDArray[Any]


def absolute(path: PathLike) -> Path:
    """Resolve the links among the folders of `path`. A link to a file keeps its name, as the user knows it by that."""
    if not os.fspath(path):
        raise UsageError("an empty path names nothing")
    path = Path(path)
    return path.resolve() if os.path.isdir(path) else Path(os.path.realpath(path.parent), path.name)


def track_name(track: Track) -> str:
    """Spell a choice of audio track in one way: as its number from 0, as its language, or as "" for the default."""
    name = "" if track is None else str(track).strip().lower()
    if track is not None and not re.fullmatch(r"[0-9]{1,4}|[a-z][a-z0-9-]+", name):
        raise UsageError(f"a track is chosen by its number from 0, or by a language such as eng; not {track!r}")
    return str(int(name)) if name.isdecimal() else name


def audio_suffixes(plugins: pluggy.PluginManager) -> set[str]:
    return set().union(*plugins.hook.acd_suffixes())


def looks_like_audio(name: str, suffixes: Collection[str]) -> bool:
    # On a disk that is not its own, macOS keeps the metadata of "a.mp3" in a file called "._a.mp3".
    stem, dot, ending = name.rpartition(".")
    return bool(stem) and (dot + ending).lower() in suffixes and not name.startswith("._")


def audio_under(folder: PathLike, suffixes: Collection[str]) -> Iterator[str]:
    """Yield the paths in a folder, at any depth, that are named like audio. No file is opened."""
    for parent, _, names in os.walk(folder):
        yield from (os.path.join(parent, name) for name in names if looks_like_audio(name, suffixes))


def gather(
    items: AudioLike | Iterable[AudioLike],
    plugins: pluggy.PluginManager,
    tally: Tally,
    sample_rate_hz: int | None = None,
    track: str = "",
) -> list[Source]:
    """Turn files, folders and audio in memory into sources, with each file once however many links lead to it.

    Folders are searched to any depth. `tally` is told of whatever is skipped or cannot be read, and `sample_rate_hz`
    applies to bare arrays. `track` applies to files.
    """
    suffixes = audio_suffixes(plugins)
    is_single = isinstance(items, str | os.PathLike | Clip | PydubSegment | np.ndarray)
    sources: dict[object, Source] = {}
    seen_folders: set[Path] = set()
    identities = Identities()
    for item in [items] if is_single else items:  # type: ignore[union-attr]
        if not isinstance(item, str | os.PathLike):
            clip = as_clip(item, sample_rate_hz)
            if clip.name in sources:
                clip = replace(clip, name=f"{clip.name} #{len(sources) + 1}")
            sources[clip.name] = clip
            continue
        for path, status in _walk(absolute(item), suffixes, seen_folders, tally, is_named=True):
            # If a file and a link to it looked like two copies, the user could be told to delete the only one.
            identity = identities.of(path, status)
            known = sources.get(identity)
            if known is not None and known.name != str(path):
                tally.skip_second_link(str(path))
            # The first name is kept, except that a file's own name is preferred to a symbolic link.
            if known is None or (os.path.islink(known.name) and not path.is_symlink()):
                sources[identity] = File.at(path, status, track=track)
    return list(sources.values())


def gather_pair(
    a: AudioLike,
    b: AudioLike,
    plugins: pluggy.PluginManager,
    sample_rate_hz: int | None,
    track: Track | tuple[Track, Track],
) -> tuple[Source, Source]:
    """Turn two recordings into sources, with one track for both or one for each. A missing file raises DecodeError."""

    def gather_one(side: AudioLike, track: Track) -> Source:
        if isinstance(side, list | tuple):
            raise UsageError("this takes two recordings, not lists")
        if isinstance(side, str | os.PathLike) and os.path.isdir(side):
            raise UsageError(f"{os.fspath(side)} is a folder, and this takes two files")
        return gather(side, plugins, RaisingTally(), sample_rate_hz, track_name(track))[0]

    a_track, b_track = track if isinstance(track, tuple) else (track, track)
    return gather_one(a, a_track), gather_one(b, b_track)


def reading_cost_s(sources: Collection[Source]) -> float:
    """Estimate the CPU time that indexing the sources would take."""
    return sum(_COST_PER_FILE_S + source.stamp.size_bytes / _INDEXED_BYTES_PER_S for source in sources)


def as_clip(item: object, sample_rate_hz: int | None) -> Clip:
    """Wrap a pydub segment, or an array at `sample_rate_hz`, as a Clip."""
    if isinstance(item, Clip):
        return item
    if isinstance(item, PydubSegment):
        return Clip(np.array(item.get_array_of_samples()).reshape(-1, item.channels), item.frame_rate)
    if not isinstance(item, np.ndarray):
        raise UsageError(f"audio must be a path, a numpy array, a Clip or an AudioSegment, not {type(item).__name__}")
    if sample_rate_hz is None:
        raise UsageError("an array needs its sample_rate_hz")
    return Clip(item, sample_rate_hz)


def _walk(
    path: Path, suffixes: Collection[str], seen_folders: set[Path], tally: Tally, *, is_named: bool = False
) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the audio files at or under `path`. A file that the user named is yielded whatever its suffix."""
    is_wanted = is_named or looks_like_audio(str(path).rpartition(os.sep)[2], suffixes)
    try:
        if not is_wanted and not path.is_dir():
            tally.skip_not_audio(str(path))
            return
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif not stat.S_ISDIR(status.st_mode):
            tally.fail(str(path), "it is not a regular file")
        elif (folder := path.resolve()) not in seen_folders:
            seen_folders.add(folder)
            if not is_named and holds_discarded_files(str(folder)):
                tally.warn(f"{folder} holds discarded files, so it is not searched")
                return
            # The paths from `iterdir` already know their text, and joining each name to the folder would parse it anew.
            for child in sorted(folder.iterdir(), key=str):
                if not str(child).endswith(CLEAN_RECORDS_NAME):
                    yield from _walk(child, suffixes, seen_folders, tally)
    except OSError as error:
        tally.fail(str(path), error)
