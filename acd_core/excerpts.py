"""A file's audio in mono at a chosen rate, for whatever works on waveforms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from acd_core.audio import Floats, listen
from acd_core.errors import DecodeError
from acd_core.plugins import installed_plugins
from acd_core.sources import File, PathLike


def read_mono(path: PathLike, rate_hz: int) -> Iterator[Floats]:
    """Yield the audio a part at a time. Whatever stops it from being read raises DecodeError."""
    try:
        for sound in listen(File.at(Path(path)).audio(installed_plugins()).blocks, rate_hz):
            yield sound.narrowband
    except OSError as error:
        raise DecodeError(error.strerror or str(error)) from error


def excerpts(path: PathLike, spans_s: Sequence[tuple[float, float]], rate_hz: int) -> list[Floats]:
    """Return the audio of each (start, end), as far as there is any, in one pass through the file."""
    bounds = np.rint(np.multiply(spans_s, rate_hz)).astype(int)
    pieces: list[list[Floats]] = [[] for _ in bounds]
    at = 0
    for part in read_mono(path, rate_hz):
        for (start, stop), found in zip((bounds - at).clip(0), pieces, strict=True):
            found.append(part[start:stop].copy())
        if (at := at + len(part)) >= bounds.max():
            break
    return [np.concatenate(found) for found in pieces]
