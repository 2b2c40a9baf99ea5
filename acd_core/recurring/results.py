"""What `repeats` returns, and what can be done with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import soundfile

from acd_core.audio import BLOCK_SAMPLES
from acd_core.comparing.sample_reader import SampleReader
from acd_core.decoding.sources import File, PathLike, Source
from acd_core.errors import DecodeError
from acd_core.plugins import installed_plugins
from acd_core.records import Airing, Span, uncovered

# FLAC holds no more channels than this.
_MAX_FLAC_CHANNELS = 8


@dataclass(frozen=True)
class Repeats:
    """What recurs in some files. The segments are numbered from 1, in the order in which they are first heard."""

    # They are in order of segment, then of file, and then of time.
    airings: list[Airing]
    # The length of each file that was read.
    durations_s: dict[str, float]
    # For each file and each other file, the stretches of the first that the second has too.
    _spans_shared: Mapping[str, Mapping[str, Sequence[Span]]] = field(repr=False)
    _sources: Sequence[Source] = field(repr=False)

    def copies(self, file: str) -> list[str]:
        """Return the other files that hold over half of a file, as another download of an episode does. Most first."""
        duration_s = self.durations_s[file]
        unshared_s = {
            other: sum(end_s - start_s for start_s, end_s in uncovered(spans, duration_s))
            for other, spans in self._spans_shared.get(file, {}).items()
        }
        return sorted((other for other in unshared_s if unshared_s[other] < duration_s / 2), key=unshared_s.__getitem__)

    def inserts(self, file: str) -> list[Airing]:
        """Return the airings to cut from a file, in order of time. What it shares only with its copies stays."""
        same_episode = {file, *self.copies(file)}
        return [airing for airing in self._in(file) if not {file} < self._files_of[airing.segment] <= same_episode]

    def shared(self, file: str) -> list[Span]:
        """Return the stretches of a file that its closest copy has too, in order. Without a copy there are none."""
        if not (copies := self.copies(file)):
            return []
        duration_s = self.durations_s[file]
        return list(uncovered(uncovered(self._spans_shared[file][copies[0]], duration_s), duration_s))

    def save_clips(self, folder: PathLike) -> list[Path]:
        """Save each segment as segment-N.flac, from one of its clearest airings. No file is ever replaced."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths: dict[int, Path] = {}
        for source in self._sources:
            models = [airing for airing in self._in(source.name) if airing.is_model]
            paths |= {each.segment: Path(folder, f"segment-{each.segment:03}.flac") for each in models}
            if models:
                _save(source, models, [paths[each.segment] for each in models])
        return [paths[segment] for segment in sorted(paths)]

    def _in(self, file: str) -> list[Airing]:
        return sorted((airing for airing in self.airings if airing.file == file), key=lambda airing: airing.start)

    @cached_property
    def _files_of(self) -> dict[int, frozenset[str]]:
        files = defaultdict(set)
        for airing in self.airings:
            files[airing.segment].add(airing.file)
        return {segment: frozenset(own) for segment, own in files.items()}


def _save(source: Source, airings: Sequence[Airing], paths: Sequence[Path]) -> None:
    """Write some airings of one file, which are in order of time, in one pass."""
    if isinstance(source, File) and source.has_changed():
        raise DecodeError(f"{source.name} has changed since it was searched")
    reader = SampleReader(source.audio(installed_plugins()).blocks)
    n_channels = min(reader.n_channels, _MAX_FLAC_CHANNELS)
    with closing(reader):
        for airing, path in zip(airings, paths, strict=True):
            start, stop = (round(time_s * reader.rate_hz) for time_s in (airing.start, airing.end))
            with (
                path.open("xb") as file,
                soundfile.SoundFile(file, "w", reader.rate_hz, n_channels, format="FLAC") as clip,
            ):
                for first in range(start, stop, BLOCK_SAMPLES):
                    reader.release(first - reader.rate_hz)
                    clip.write(reader.read(first, min(BLOCK_SAMPLES, stop - first))[:n_channels].T)
