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
from acd_core.storage.entry import Entry
from acd_core.support.text import listed

_ONLY_PARTLY_SHARED = "the two share only some of their audio"
_NOT_COMPARED = "the two could not be compared closely"
# A file's audio counts as smaller than another's if it is under this share of the other's size. The share is set by
# hand, so that files of practically the same size are ordered by their age instead.
_SMALLER_SIZE_SHARE = 0.999


@dataclass(frozen=True)
class Decision:
    """Whether a copy may be removed, and why. The fields become those of a Duplicate."""

    removable: bool
    reason: str
    # Why the copy must stay even if the user accepts the differences in its audio. It is empty if nothing forbids it.
    obstacle: str = ""


class RemovalRules:
    """Decides whether a copy may be removed for its keeper, and which of two equally good files to keep.

    `source_of` returns an entry's audio, or None if that audio can no longer be read.
    """

    def __init__(
        self, policy: KeeperPolicy, source_of: Callable[[Entry], Source | None], plugins: pluggy.PluginManager
    ) -> None:
        self._policy = policy
        self._source_of = source_of
        self._plugins = plugins
        self._extras = cache(self._read_extras)

    def decide(
        self, copy: Entry, keeper: Entry, records: Sequence[Comparison], observations: Observations | None
    ) -> Decision:
        """Judge a pair by its records, and by the close comparison of the whole files if there was one."""
        if not records[0].whole_file:
            return Decision(removable=False, reason=_ONLY_PARTLY_SHARED, obstacle=_ONLY_PARTLY_SHARED)
        obstacle = self._obstacle(copy, keeper)
        if differences := dict.fromkeys(each for record in records for each in record.differences):
            return Decision(removable=False, reason=f"an edit: {', '.join(differences)}", obstacle=obstacle)
        if obstacle:
            return Decision(removable=False, reason=obstacle, obstacle=obstacle)
        if records[0].kind == Kind.EXACT:
            return Decision(removable=True, reason="the same samples")
        if observations is None:
            return Decision(removable=False, reason=_NOT_COMPARED, obstacle=_NOT_COMPARED)
        if observations.doubt:
            return Decision(removable=False, reason=observations.doubt)
        if keeper_shortfalls := observations.shortfalls[REFERENCE]:
            return Decision(removable=False, reason=f"its keeper falls short: {', '.join(keeper_shortfalls)}")
        return Decision(removable=True, reason=_describe_shortfalls(observations.shortfalls[QUERY]))

    def best_first(self, equals: Sequence[Entry]) -> list[Entry]:
        """Order files whose audio is equally good, starting with the one to keep."""
        return sorted(equals, key=cmp_to_key(self._order))

    def is_better(self, one: Entry, other: Entry) -> bool:
        """Say whether `one` should be kept rather than `other`, given that their audio is equally good."""
        return self._order(one, other) < 0

    def _order(self, one: Entry, other: Entry) -> int:
        """Return -1 to keep `one`, or 1 to keep `other`. The first rule that favours either file decides."""
        rules: list[Callable[[Entry, Entry], bool]] = [
            lambda a, b: b.damaged and not a.damaged,
            lambda a, b: self._policy.prefer(a) > self._policy.prefer(b),
            # A song must not be removed in favour of its own music video, although the video holds all of it.
            lambda a, b: self._has_other_streams(b) and not self._has_other_streams(a),
            # Keep the file whose removal would lose more tags and covers.
            lambda a, b: len(self._lost_with(a, b)) > len(self._lost_with(b, a)),
            lambda a, b: os.path.islink(b.path) and not os.path.islink(a.path),
            # Keep the smaller. Only the audio counts, or the lengths of titles could split an album between folders.
            lambda a, b: a.bitrate_kbps * a.duration_s < _SMALLER_SIZE_SHARE * b.bitrate_kbps * b.duration_s,
            lambda a, b: self._policy.seniority(a) < self._policy.seniority(b),
            lambda a, b: a.path < b.path,
        ]
        for favours_first in rules:
            if order := favours_first(other, one) - favours_first(one, other):
                return order
        return 0

    def _has_other_streams(self, entry: Entry) -> bool:
        extras = self._extras(entry)
        return bool(extras and extras.streams)

    def _obstacle(self, copy: Entry, keeper: Entry) -> str:
        if keeper.damaged:
            return "its keeper is damaged"
        if self._extras(copy) is None or self._extras(keeper) is None:
            return _NOT_COMPARED
        lost = self._lost_with(copy, keeper)
        return f"its keeper lacks {listed(lost)}" if lost else ""

    def _lost_with(self, copy: Entry, keeper: Entry) -> list[str]:
        """Name what would be lost with `copy`, beside its audio: the tags, covers and streams that `keeper` lacks."""
        copy_extras = self._extras(copy)
        keeper_extras = self._extras(keeper)
        if copy_extras is None or keeper_extras is None:
            return []
        missing_labels = self._policy.missing_labels
        # Video and other streams are not compared, so only a file with the same bytes is known to hold them.
        if copy_extras.streams and _have_same_bytes(copy, keeper):
            lost = []
        elif missing_labels:
            lost = copy_extras.without_labels().missing_from(keeper_extras)
        else:
            lost = copy_extras.missing_from(keeper_extras)
        return [*lost, *missing_labels(copy, keeper)] if missing_labels else lost

    def _read_extras(self, entry: Entry) -> Extras | None:
        """Read what a file holds beside its audio. Return None if the file has changed or cannot be read."""
        if entry.is_clip:
            return Extras()
        try:
            source = self._source_of(entry)
            return source.audio(self._plugins).extras() if source else None
        except (DecodeError, OSError):
            return None


def _describe_shortfalls(shortfalls: Sequence[str]) -> str:
    """Say why a copy is no better than its keeper, as in "nothing above 16 kHz: made from an MP3"."""
    if not shortfalls:
        return "the same audio, with nothing that its keeper lacks"
    *symptoms, cause = shortfalls
    return f"{', '.join(symptoms)}: {cause}" if symptoms else cause


def _have_same_bytes(one: Entry, other: Entry) -> bool:
    try:
        return filecmp.cmp(one.path, other.path, shallow=False)
    except OSError:
        return False
