"""Reads a file's audio in mono at a chosen rate: all of it, in windows, or in chosen spans.

Every function raises DecodeError if the file cannot be read, whatever the cause.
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
    """Yield all of the audio, in consecutive parts of a few seconds each."""
    return (sound.narrowband for sound in _sounds(path, rate_hz))


def read_windows(path: PathLike, rate_hz: int, length_s: float) -> Iterator[Floats]:
    """Yield consecutive windows of `length_s`, leaving out the silent ones. The last may overlap the one before."""
    windows = Windows(rate_hz, length_s, hop_s=length_s)
    return (window.samples for window in windows.cut(_sounds(path, NARROWBAND_HZ)))


def excerpts(path: PathLike, spans_s: Sequence[tuple[float, float]], rate_hz: int) -> list[Floats]:
    """Return the audio of each (start, end) span, in one pass. A span that runs past the end comes back shorter."""
    return cut(read_mono(path, rate_hz), spans_s, rate_hz)


def cut(
    parts: Iterator[Floats], spans_s: Sequence[tuple[float, float]], rate_hz: int, *, padded: bool = False
) -> list[Floats]:
    """Return each (start, end) span of the audio that `parts` yields. Parts after the last span are left unread.

    With `padded`, a span that reaches beyond either end of the audio is filled up with silence.
    """
    bounds = np.rint(np.multiply(spans_s, rate_hz)).astype(int)
    pieces_by_span: list[list[Floats]] = [[] for _ in bounds]
    n_samples_read = 0
    for part in parts:
        for (start, stop), pieces in zip((bounds - n_samples_read).clip(0), pieces_by_span, strict=True):
            # Without a copy, even an empty slice would keep the whole part in memory.
            pieces.append(part[start:stop].copy())
        n_samples_read += len(part)
        if n_samples_read >= bounds.max():
            break
    joined = [np.concatenate(pieces) for pieces in pieces_by_span]
    if not padded:
        return joined
    leads = np.minimum(-bounds[:, 0].clip(max=0), lengths := np.diff(bounds)[:, 0])
    return [np.pad(each, (lead, n - lead - len(each))) for each, lead, n in zip(joined, leads, lengths, strict=True)]


def _sounds(path: PathLike, mono_hz: int) -> Iterator[Sound]:
    try:
        yield from listen(File.at(Path(path)).audio(installed_plugins()).blocks, mono_hz)
    except OSError as error:
        raise DecodeError(cause_of(error)) from error
