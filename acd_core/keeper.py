"""Chooses what to keep: the original among a recording's versions, and the best among a version's copies."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from acd_core.catalogue import Entry

T = TypeVar("T")
# Anything that can be sorted.
Key = Callable[[Entry], Any]

# Treble above this is beyond hearing, so a cut there costs a copy nothing.
FULL_BANDWIDTH_HZ = 18_500
BANDWIDTH_TOLERANCE_HZ = 2_000
# More than codecs pad or trim.
DURATION_TOLERANCE_S = 0.3
# Music this near concert pitch was tuned to it, and a version this far off was sped up or slowed down.
IN_TUNE_CENTS, OUT_OF_TUNE_CENTS = 5, 11
MAX_TEMPO = 1.45


@dataclass(frozen=True)
class Taste:
    """The caller's say. The greatest `prefer` beats any measure of quality, and the least `seniority` settles ties."""

    prefer: Key = lambda entry: 0
    seniority: Key = lambda entry: entry.modified_ns or 0

    def best_copy(self, copies: Collection[Entry]) -> Entry:
        """Choose among unedited copies of one recording."""
        if len(copies) == 1:
            return next(iter(copies))
        left = _best(copies, lambda entry: (not any(_is_cut_short(entry, each) for each in copies), not entry.damaged))
        left = _best(left, self.prefer)
        left = _best(left, lambda entry: min(entry.bit_depth, 16))
        # Opus fills a missing top with noise, so its treble is no proof that another copy has lost any.
        widest_hz = max((_bandwidth_hz(entry) for entry in left if not entry.codec.startswith("opus")), default=0)
        left = [entry for entry in left if _bandwidth_hz(entry) >= widest_hz - BANDWIDTH_TOLERANCE_HZ]
        return min(_best(left, lambda entry: (entry.n_channels, entry.lossless, _detail(entry))), key=self.seniority)

    def original(self, versions: Sequence[list[Entry]], detuning_cents: Callable[[Entry], float]) -> list[Entry]:
        """Guess which version the others were made from. Nothing in a pair of files proves it."""
        if len(versions) == 1:
            return versions[0]
        versions = _best(versions, lambda version: (not all(entry.damaged for entry in version), len(version)))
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
        versions = _best(versions, lambda version: any(entry.lossless for entry in version))
        return min(versions, key=lambda version: min(map(self.seniority, version)))


def _best(things: Collection[T], key: Callable[[T], Any]) -> list[T]:
    top = max(map(key, things))
    return [thing for thing in things if key(thing) == top]


def _detail(entry: Entry) -> int:
    return entry.bit_depth * entry.sample_rate_hz if entry.lossless else round(entry.bitrate_kbps)


def _bandwidth_hz(entry: Entry) -> int:
    return min(entry.bandwidth_hz, FULL_BANDWIDTH_HZ)


def _is_cut_short(entry: Entry, other: Entry) -> bool:
    # Length alone may be silence, and where a fade-out ends is uncertain, so both must say so.
    return min(other.duration_s - entry.duration_s, other.sounding_s - entry.sounding_s) > DURATION_TOLERANCE_S
