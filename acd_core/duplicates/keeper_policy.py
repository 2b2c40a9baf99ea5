"""Guesses which copy of a version is the best, and which version of a recording is the original."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

from acd_core.duplicates.protection import Protection
from acd_core.storage.entry import Entry

# A function that gives an entry any value that can be sorted.
type Key = Callable[[Entry], Any]
# A function that returns a noun phrase for each tag, field or cover that the first file has and the second lacks.
type MissingLabels = Callable[[Entry, Entry], Sequence[str]]
# The entries of one version: its keeper, and then its other encodings.
type Version = list[Entry]

# Bandwidths are compared in steps of this size, so that the bitrate decides between similar ones. It is set by hand.
_BANDWIDTH_STEP_HZ = 4000
# Music under the first distance from concert pitch is taken to have been tuned to it. Beside such a version, one beyond
# the second distance is taken to have been sped up or slowed down. Both are set by hand, with a gap between them so
# that two versions on either side of one limit are not told apart. A change of speed of 1% moves the pitch by 17 cents.
_IN_TUNE_CENTS = 5
_OUT_OF_TUNE_CENTS = 11
# Two versions are expected to match if their lengths are within this ratio. It is a little under the largest change of
# tempo that the default engine searches for, which is 1.47.
_MAX_TEMPO_RATIO = 1.45
# A version counts as being as long as the longest if it reaches this share of that length, less the slack. Both are
# set by hand, to allow for the measured start and end of the sound moving with the codec.
_SAME_LENGTH_SHARE = 0.99
_SAME_LENGTH_SLACK_S = 1


@dataclass(frozen=True)
class KeeperPolicy:
    """The caller's preferences about which files to keep."""

    # The copy with the greatest value is the keeper, whatever its measured quality.
    prefer: Key = lambda entry: 0
    # The least value settles a tie. By default it goes to the oldest file.
    seniority: Key = lambda entry: entry.modified_ns or 0
    # A host that keeps labels of its own passes this function. By default the files' tags and covers are read.
    missing_labels: MissingLabels | None = None
    # No protected file is removable, and each is kept in preference to its equals elsewhere.
    protection: Protection = field(default_factory=Protection)

    def likeliest_best(self, copies: Collection[Entry]) -> Entry:
        """Guess which copy the others should be compared with first. A wrong guess only costs time."""
        best = _all_with_greatest(copies, lambda copy: (not copy.damaged, self.prefer(copy), _nominal_quality(copy)))
        return best[0] if len(best) == 1 else min(best, key=self.seniority)

    def original(
        self, versions: Sequence[Version], flawed: Collection[int], detuning_cents: Callable[[Entry], float]
    ) -> Version:
        """Guess which version the others were made from. Nothing in the files can prove it.

        Each rule in turn narrows the choice. `flawed` holds the recordings that are plainly not the original, and
        `detuning_cents` returns an entry's distance from concert pitch, or NaN if it has none.
        """
        if len(versions) == 1:
            return versions[0]
        versions = _all_with_greatest(versions, lambda version: not version[0].damaged)
        versions = _all_with_greatest(versions, lambda version: any(entry.recording not in flawed for entry in version))
        versions = _all_with_greatest(versions, self._has_lossless_master)
        versions = _within_reach_of_all(versions) or versions
        versions = _without_detuned(versions, detuning_cents)
        # Far more copies are sped up than slowed down, so the original is more likely to be the longest.
        versions = _about_the_longest(versions)
        versions = _all_with_greatest(versions, lambda version: any(entry.lossless for entry in version))
        versions = _all_with_greatest(versions, len)
        return min(versions, key=lambda version: min(map(self.seniority, version)))

    def _has_lossless_master(self, version: Version) -> bool:
        """Say whether a version is a lossless file with encodings of it, which is how people keep an original.

        Copies of a lossy file say nothing about where that file came from.
        """
        keeper, *others = version
        prefers_lossy = any(other.lossless and self.prefer(other) < self.prefer(keeper) for other in others)
        return bool(others) and (keeper.lossless or prefers_lossy)


def folder_seniority(entries: Iterable[Entry]) -> Key:
    """Return a `seniority` that keeps albums together: the fullest album wins, then the older folder, then the file.

    By the files' own ages alone, the keepers of an album that is held twice could be spread over both its folders.
    """
    files_in = defaultdict(list)
    for entry in entries:
        files_in[os.path.dirname(entry.path)].append(entry)

    @cache
    def rank(folder: str) -> tuple[int, int, str]:
        files = files_in[folder]
        return -_n_album_tracks(files), min(file.modified_ns or 0 for file in files), folder

    return lambda entry: (rank(os.path.dirname(entry.path)), entry.modified_ns or 0)


def _n_album_tracks(files: Sequence[Entry]) -> int:
    """Count a folder's tracks if most of its files are numbered from 1 up. A heap, as of downloads, gives 0."""
    stems = (os.path.splitext(os.path.basename(file.path))[0] for file in files)
    numbers = {int(digits) for stem in stems for digits in re.findall(r"[0-9]{1,4}", stem)}
    n_tracks = min(len(files), next(number for number in count(1) if number not in numbers) - 1)
    return n_tracks if n_tracks > max(1, len(files) / 2) else 0


def _nominal_quality(entry: Entry) -> tuple[bool, int, int]:
    return entry.lossless, entry.bandwidth_hz // _BANDWIDTH_STEP_HZ, round(entry.bitrate_kbps)


def _within_reach_of_all(versions: Sequence[Version]) -> list[Version]:
    """Select the versions whose speed lets them match every other.

    A slowed and a sped-up copy may be too far apart to match each other, while both match their original.
    """
    lengths_s = [version[0].sounding_s for version in versions]
    shortest_allowed_s = max(lengths_s) / _MAX_TEMPO_RATIO
    longest_allowed_s = min(lengths_s) * _MAX_TEMPO_RATIO
    return [version for version in versions if shortest_allowed_s <= version[0].sounding_s <= longest_allowed_s]


def _without_detuned(versions: Sequence[Version], detuning_cents: Callable[[Entry], float]) -> Sequence[Version]:
    """Drop the versions that are out of tune, provided that another is in tune. One with no measured tuning stays."""
    distances = [detuning_cents(version[0]) for version in versions]
    if not any(cents < _IN_TUNE_CENTS for cents in distances):
        return versions
    return [version for version, cents in zip(versions, distances, strict=True) if not cents > _OUT_OF_TUNE_CENTS]


def _about_the_longest(versions: Sequence[Version]) -> list[Version]:
    longest_s = max(version[0].sounding_s for version in versions)
    shortest_allowed_s = _SAME_LENGTH_SHARE * longest_s - _SAME_LENGTH_SLACK_S
    return [version for version in versions if version[0].sounding_s >= shortest_allowed_s]


def _all_with_greatest[T](things: Collection[T], key: Callable[[T], Any]) -> list[T]:
    keys = list(map(key, things))
    greatest = max(keys)
    return [thing for thing, own in zip(things, keys, strict=True) if own == greatest]
