"""A file's audio in mono at a chosen rate, for whatever works on waveforms.

Whatever stops a file from being read raises DecodeError.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from acd_core.audio import NARROWBAND_HZ, Floats, Sound, listen
from acd_core.decoding.sources import File, PathLike
from acd_core.errors import DecodeError, cause_of
from acd_core.plugins import installed_plugins
from acd_core.windows import Windows


def read_mono(path: PathLike, rate_hz: int) -> Iterator[Floats]:
    """Yield the audio a part at a time."""
    return (sound.narrowband for sound in _sounds(path, rate_hz))


def read_windows(path: PathLike, rate_hz: int, length_s: float) -> Iterator[Floats]:
    """Yield the audio in windows, without those that are silent."""
    return (window.samples for window in Windows(rate_hz, length_s, length_s).cut(_sounds(path, NARROWBAND_HZ)))


def excerpts(path: PathLike, spans_s: Sequence[tuple[float, float]], rate_hz: int) -> list[Floats]:
    """Return the audio of each (start, end), as far as there is any, in one pass through the file."""
    return cut(read_mono(path, rate_hz), spans_s, rate_hz)


def cut(parts: Iterator[Floats], spans_s: Sequence[tuple[float, float]], rate_hz: int) -> list[Floats]:
    """Take no more of `parts` than the spans need."""
    bounds = np.rint(np.multiply(spans_s, rate_hz)).astype(int)
    pieces: list[list[Floats]] = [[] for _ in bounds]
    at = 0
    for part in parts:
        for (start, stop), found in zip((bounds - at).clip(0), pieces, strict=True):
            found.append(part[start:stop].copy())
        if (at := at + len(part)) >= bounds.max():
            break
    return [np.concatenate(found) for found in pieces]


def _sounds(path: PathLike, mono_hz: int) -> Iterator[Sound]:
    try:
        yield from listen(File.at(Path(path)).audio(installed_plugins()).blocks, mono_hz)
    except OSError as error:
        raise DecodeError(cause_of(error)) from error
