"""The record that describes one file of a library."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from acd_core.decoding.sources import File, PathLike, absolute
from acd_core.records import clock
from acd_core.storage.drives import Drive
from acd_core.support.files import Stamp


@dataclass(frozen=True)
class Entry:
    """A file in a library, or a clip that was added from memory."""

    # The file's absolute path, or the clip's name.
    path: str
    drive: Drive
    # The size and times that the file had when it was indexed.
    stamp: Stamp
    duration_s: float
    codec: str
    lossless: bool
    damaged: bool
    bitrate_kbps: float
    sample_rate_hz: int
    n_channels: int
    # The bit depth and the bandwidth are measured from the samples, whatever the file's header says.
    bit_depth: int
    bandwidth_hz: int
    # The time from the first clear sound to the last.
    sounding_s: float
    # The number of the stored analysis. Files with the same bytes or the same coded audio share one number, and an
    # upgrade changes it.
    recording: int
    # A hash of the decoded samples.
    samples_hash: bytes
    # The audio track that was chosen, by its number or its language. It is empty for the default one.
    track: str = ""

    @property
    def size_bytes(self) -> int:
        return self.stamp.size_bytes

    @property
    def modified_ns(self) -> int | None:
        """The file's modification time when it was indexed, or None for a clip that was added from memory."""
        return self.stamp.modified_ns

    @property
    def is_clip(self) -> bool:
        """Whether the audio was added from memory, so that there is no file to decode again."""
        return self.modified_ns is None

    def has_changed(self) -> bool:
        """Say whether the file may no longer hold what was indexed, because its stamp differs or it has gone.

        Renaming a file or linking to it updates its change time, so either counts as a change. A clip from memory
        counts as changed only if a file has the same name, since the two could then be confused.
        """
        if self.is_clip:
            return os.path.isfile(self.path)
        return not self.stamp.fits(self.path)

    def unchanged_file(self) -> File | None:
        """Return the file to decode again, or None if it has changed or the entry is a clip from memory."""
        if self.is_clip or self.has_changed():
            return None
        return File(Path(self.path), self.stamp, track=self.track)

    def current_file(self) -> File:
        """Return the file as it is now, to analyse again. Raise OSError if it has gone."""
        return File.at(Path(self.path), track=self.track)

    def describe_format(self) -> str:
        """Return the format in words, such as "mp3 128 kbps" or "flac, damaged"."""
        bitrate = "" if self.lossless else f" {self.bitrate_kbps:.0f} kbps"
        return self.codec + bitrate + (", damaged" if self.damaged else "")

    def describe(self) -> str:
        """Return the format and the length in words, such as "mp3 128 kbps, 3:20"."""
        return f"{self.describe_format()}, {clock(self.duration_s)}"


def entries_under(entries: Sequence[Entry], paths: Iterable[PathLike]) -> list[Entry]:
    """Select the entries that one of `paths` names, or that lie in a folder that it names. No path need exist."""
    # A path is also tried as it was given, because it may be the name of a clip.
    wanted = {name for path in paths for name in (os.fspath(path), str(absolute(path)))}
    entry_names = {entry.path for entry in entries}
    folders = tuple(os.path.join(name, "") for name in wanted - entry_names if os.path.isabs(name))
    return [entry for entry in entries if entry.path in wanted or entry.path.startswith(folders)]
