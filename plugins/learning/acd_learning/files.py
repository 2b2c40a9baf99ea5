"""Finds and opens the user's audio as acd itself does, so that the learning plugins agree with its commands."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from acd_core import Audio, Tally
from acd_core.decoding.sources import (
    AudioLike,
    File,
    PathLike,
    absolute,
    as_clip,
    audio_suffixes,
    gather,
    looks_like_audio,
)
from acd_core.plugins import installed_plugins

__all__ = [
    "AudioLike",
    "PathLike",
    "absolute",
    "audio_among",
    "content_hash",
    "find_audio",
    "has_audio_suffix",
    "open_audio",
]


def find_audio(paths: Iterable[Path], tally: Tally) -> list[str]:
    """Return the absolute name of each audio file in `paths` or under them. `tally` is told of what is skipped."""
    return [file.name for file in gather(paths, installed_plugins(), tally)]


def has_audio_suffix(path: Path) -> bool:
    """Return whether an installed decoder reads files with this suffix."""
    return path.suffix.lower() in audio_suffixes(installed_plugins())


def audio_among(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that are not folders, and that a search of their folder would take to be audio."""
    suffixes = audio_suffixes(installed_plugins())
    return [path for path in paths if looks_like_audio(path.name, suffixes) and not path.is_dir()]


def content_hash(name: str) -> bytes:
    """Hash the bytes of a file. Raise OSError if it cannot be read."""
    return File.at(Path(name)).content_hash()


def open_audio(item: AudioLike, sample_rate_hz: int | None) -> tuple[str, Audio]:
    """Return the name and the audio of a file, or of samples in memory. A bare array needs `sample_rate_hz`."""
    source = File.at(absolute(item)) if isinstance(item, str | os.PathLike) else as_clip(item, sample_rate_hz)
    return source.name, source.audio(installed_plugins())
