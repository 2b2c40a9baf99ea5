"""What `repeats` returns, and what can be done with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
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
from acd_core.records import Airing

# FLAC holds no more channels than this.
_MAX_FLAC_CHANNELS = 8


@dataclass(frozen=True)
class Repeats:
    """What recurs in some files. The segments are numbered from 1, in the order in which they are first heard."""

    # They are in order of segment, then of file, and then of time.
    airings: list[Airing]
    # The length of each file that was read.
    durations_s: dict[str, float]
    _sources: Sequence[Source] = field(repr=False)

    def inserts(self, file: str) -> list[Airing]:
        """Return the airings to cut from a file, in order of time.

        If most of the file is shared with the same few others, those are copies of one episode, and that part stays.
        """
        own = self._in(file)
        shared_s: defaultdict[frozenset[str], float] = defaultdict(float)
        for airing in own:
            shared_s[self._files_of[airing.segment]] += airing.end - airing.start
        copies = [files for files in shared_s if len(files) > 1 and shared_s[files] > self.durations_s[file] / 2]
        return [airing for airing in own if self._files_of[airing.segment] not in copies]

    def shared(self, file: str) -> list[Airing]:
        """Return a file's airings of the segments that every file has, in order of time."""
        return [airing for airing in self._in(file) if len(self._files_of[airing.segment]) == len(self.durations_s)]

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
