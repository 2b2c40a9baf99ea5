"""The rule for deleting: a copy is removable only if its keeper holds everything that it holds, at least as well."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cmp_to_key

import pluggy

from acd_core.comparing.observations import QUERY, REFERENCE, Observations
from acd_core.decoding.sources import Source
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.errors import DecodeError
from acd_core.extras import Extras
from acd_core.records import Comparison, Kind
from acd_core.storage.catalogue import Entry
from acd_core.support.text import listed


@dataclass(frozen=True)
class Ruling:
    removable: bool
    reason: str
    # Why the copy stays even if the user accepts its changed or poorer audio.
    obstacle: str = ""


class Arbiter:
    def __init__(
        self, policy: KeeperPolicy, source: Callable[[Entry], Source | None], plugins: pluggy.PluginManager
    ) -> None:
        self._policy, self._source, self._plugins = policy, source, plugins
        self._extras = cache(self._read_extras)

    def ruling(self, copy: Entry, keeper: Entry, records: Sequence[Comparison], found: Observations | None) -> Ruling:
        """Judge a pair by its records and, if the two are whole-file copies at one speed, by their close comparison."""
        if not records[0].whole_file:
            return Ruling(False, _PARTIAL, _PARTIAL)
        obstacle = self._obstacle(copy, keeper)
        if differences := dict.fromkeys(each for record in records for each in record.differences):
            return Ruling(False, f"an edit: {', '.join(differences)}", obstacle)
        if obstacle:
            return Ruling(False, obstacle, obstacle)
        if records[0].kind == Kind.EXACT:
            return Ruling(True, "the same samples")
        if found is None:
            return Ruling(False, _UNHEARD, _UNHEARD)
        if found.doubt or found.shortfalls[REFERENCE]:
            return Ruling(False, found.doubt or f"its keeper falls short: {', '.join(found.shortfalls[REFERENCE])}")
        *symptoms, cause = found.shortfalls[QUERY] or ["the same audio, with nothing that its keeper lacks"]
        return Ruling(True, ": ".join(filter(None, [", ".join(symptoms), cause])))

    def best_first(self, equals: Sequence[Entry]) -> list[Entry]:
        """Order files whose audio is equally good."""
        return sorted(equals, key=cmp_to_key(self._order))

    def is_better(self, one: Entry, other: Entry) -> bool:
        return self._order(one, other) < 0

    def _order(self, one: Entry, other: Entry) -> int:
        """Of equals keep the one with its tags, then a real file over a link, then the smaller."""
        rules: list[Callable[[Entry, Entry], bool]] = [
            lambda a, b: b.damaged and not a.damaged,
            lambda a, b: self._policy.prefer(a) > self._policy.prefer(b),
            # A song must not go for its own music video, though that holds all of it.
            lambda a, b: self._has_streams(b) and not self._has_streams(a),
            lambda a, b: len(self._lost(a, b)) > len(self._lost(b, a)),
            lambda a, b: os.path.islink(b.path) and not os.path.islink(a.path),
            # The audio's own size, so that the length of a title does not split an album between two folders.
            lambda a, b: a.bitrate_kbps * a.duration_s < 0.999 * b.bitrate_kbps * b.duration_s,
            lambda a, b: self._policy.seniority(a) < self._policy.seniority(b),
            lambda a, b: a.path < b.path,
        ]
        return next(filter(None, (is_ahead(other, one) - is_ahead(one, other) for is_ahead in rules)), 0)

    def _has_streams(self, entry: Entry) -> bool:
        return bool((extras := self._extras(entry)) and extras.streams)

    def _obstacle(self, copy: Entry, keeper: Entry) -> str:
        if keeper.damaged:
            return "its keeper is damaged"
        if self._extras(copy) is None or self._extras(keeper) is None:
            return _UNHEARD
        return f"its keeper lacks {listed(lost)}" if (lost := self._lost(copy, keeper)) else ""

    def _lost(self, copy: Entry, keeper: Entry) -> list[str]:
        """Name what a file holds beside its audio, and the keeper does not."""
        own, kept = self._extras(copy), self._extras(keeper)
        if own is None or kept is None:
            return []
        missing_labels = self._policy.missing_labels
        lost = (own.without_labels() if missing_labels else own).missing_from(kept)
        # Video and other tracks are not compared, so only the same bytes are known to hold them.
        if own.streams and _have_same_bytes(copy, keeper):
            lost = []
        return [*lost, *(missing_labels(copy, keeper) if missing_labels else ())]

    def _read_extras(self, entry: Entry) -> Extras | None:
        """Return None for a file that has changed or cannot be read."""
        if entry.modified_ns is None:
            return Extras()
        try:
            return source.audio(self._plugins).extras() if (source := self._source(entry)) else None
        except (DecodeError, OSError):
            return None


_PARTIAL = "the two share only some of their audio"
_UNHEARD = "the two could not be compared closely"


def _have_same_bytes(one: Entry, other: Entry) -> bool:
    try:
        return filecmp.cmp(one.path, other.path, shallow=False)
    except OSError:
        return False
