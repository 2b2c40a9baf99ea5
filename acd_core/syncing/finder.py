"""`sync`, the Python API for mapping one recording's times onto another's."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from acd_core.decoding.sources import AudioLike, Source, Track, gather_pair
from acd_core.errors import DecodeError, cause_of
from acd_core.library import Library
from acd_core.plugins import installed_plugins
from acd_core.records import Piece
from acd_core.support.processes import keep_memory, one_blas_thread
from acd_core.syncing.edges import spans_of
from acd_core.syncing.rough import RoughSearch
from acd_core.syncing.samples import Samples
from acd_core.syncing.strays import tidied
from acd_core.syncing.trail import Trail
from acd_core.syncing.walker import Walker


@dataclass(frozen=True)
class TimeMap:
    """How A lies on B. The pieces are in A's order, and there are none if the two share no audio."""

    pieces: list[Piece]
    a_duration_s: float
    b_duration_s: float
    a_sample_rate_hz: int
    # How long after the start of its file A's audio starts. The times allow for that.
    a_lateness_s: float = 0.0


def sync(
    a: AudioLike, b: AudioLike, *, sample_rate_hz: int | None = None, track: Track | tuple[Track, Track] = None
) -> TimeMap:
    """Find each piece of `a` that runs in step with `b`. Raise DecodeError if either cannot be read.

    `track` chooses the audio track of both files, or of each.
    """
    sources = gather_pair(a, b, installed_plugins(), sample_rate_hz, track)
    keep_memory()
    with TemporaryFile() as a_file, TemporaryFile() as b_file, one_blas_thread(), Library.temporary(jobs=1) as library:
        # Each file has a decoder process of its own, so the two are read at the same time.
        with ThreadPoolExecutor(1) as thread:
            b_read = thread.submit(_read, sources[1], b_file)
            a_samples, b_samples = _read(sources[0], a_file), b_read.result()
        trails = tidied(Walker(a_samples, b_samples, RoughSearch(a_samples, b_samples, library)).trails())
        spans = spans_of(trails)
    pieces = [_piece(sources, trail, *span) for trail, span in zip(trails, spans, strict=True) if span[0] < span[1]]
    return TimeMap(pieces, a_samples.duration_s, b_samples.duration_s, a_samples.own_rate_hz, a_samples.lateness_s)


def _read(source: Source, file: IO[bytes]) -> Samples:
    try:
        return Samples(source.audio(installed_plugins()), file)
    except (DecodeError, OSError) as error:
        raise DecodeError(f"cannot read {source.name}: {cause_of(error)}") from error


def _piece(sources: tuple[Source, Source], trail: Trail, start_s: float, end_s: float) -> Piece:
    line = trail.line
    start_s, end_s = round(start_s, 5), round(end_s, 5)
    semitones = 12 * math.log2(line.tempo) if trail.semitones is None else trail.semitones
    # Adding 0 turns -0.0 into 0.0.
    return Piece(
        a=sources[0].name,
        b=sources[1].name,
        a_start=start_s,
        a_end=end_s,
        b_start=round(line.in_b(start_s), 5) + 0,
        b_end=round(line.in_b(end_s), 5),
        offset=round(line.in_b(start_s) - start_s, 5) + 0,
        drift_ppm=round((line.tempo - 1) * 1e6, 2) + 0,
        semitones=round(semitones, 2) + 0,
    )
