"""Chooses what to keep: the best among a version's copies, and the original among a recording's versions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from acd_core.storage.catalogue import Entry

T = TypeVar("T")
# Anything that can be sorted.
Key = Callable[[Entry], Any]
# Returns a noun phrase for each tag, field or cover that the first file has, and of which the second has none.
MissingLabels = Callable[[Entry, Entry], Sequence[str]]

# Music this near concert pitch was tuned to it, and a version this far off was sped up or slowed down.
IN_TUNE_CENTS, OUT_OF_TUNE_CENTS = 5, 11
MAX_TEMPO = 1.45


@dataclass(frozen=True)
class KeeperPolicy:
    """The caller's say. The greatest `prefer` beats any measure of quality, and the least `seniority` settles ties."""

    prefer: Key = lambda entry: 0
    seniority: Key = lambda entry: entry.modified_ns or 0
    # For a host that keeps labels of its own. By default the files' tags and covers are read.
    missing_labels: MissingLabels | None = None

    def likeliest_best(self, copies: Collection[Entry]) -> Entry:
        """Guess which copy the others should be compared with first. A wrong guess only costs time."""
        left = _best(_best(copies, lambda entry: not entry.damaged), self.prefer)
        left = _best(left, lambda entry: (entry.lossless, entry.bandwidth_hz // 4000, round(entry.bitrate_kbps)))
        return min(left, key=self.seniority)

    def original(
        self, versions: Sequence[list[Entry]], flawed: Collection[int], detuning_cents: Callable[[Entry], float]
    ) -> list[Entry]:
        """Guess which version the others were made from. Nothing in a pair of files proves it.

        A version is its best copy, and then its other encodings.
        """
        if len(versions) == 1:
            return versions[0]
        versions = _best(versions, lambda version: not version[0].damaged)
        versions = _best(versions, lambda version: any(entry.recording not in flawed for entry in version))
        versions = _best(versions, self._has_master)
        lengths_s = [version[0].sounding_s for version in versions]
        # Between a slowed and a sped-up copy lies their original, the only one that both can be matched with.
        between = [max(lengths_s) / MAX_TEMPO <= each <= min(lengths_s) * MAX_TEMPO for each in lengths_s]
        versions = list(compress(versions, between)) or versions
        cents = [detuning_cents(version[0]) for version in versions]
        if any(each < IN_TUNE_CENTS for each in cents):
            versions = [version for version, each in zip(versions, cents, strict=True) if not each > OUT_OF_TUNE_CENTS]
        # Far more copies are sped up than slowed down.
        longest_s = max(version[0].sounding_s for version in versions)
        versions = [version for version in versions if version[0].sounding_s >= 0.99 * longest_s - 1]
        versions = _best(versions, lambda version: (any(entry.lossless for entry in version), len(version)))
        return min(versions, key=lambda version: min(map(self.seniority, version)))

    def _has_master(self, version: Sequence[Entry]) -> bool:
        """Copies of a lossy file say nothing of its origin, but people do encode a lossless original."""
        first, *others = version
        is_overruled = any(each.lossless and self.prefer(each) < self.prefer(first) for each in others)
        return bool(others) and (first.lossless or is_overruled)


def _best(things: Collection[T], key: Callable[[T], Any]) -> list[T]:
    top = max(map(key, things))
    return [thing for thing in things if key(thing) == top]
