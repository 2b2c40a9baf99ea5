"""The rule for deleting: a copy is removable only if its keeper holds everything that it holds, at least as well."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cmp_to_key
from typing import Any

from acd_core.comparing.observations import QUERY, REFERENCE, Observations
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.extras import CHAPTERS, CUE_SHEET, Extras
from acd_core.records import Comparison, Duplicate, Kind, all_differences
from acd_core.storage.entry import Entry
from acd_core.support.text import listed

_ONLY_PARTLY_SHARED = "the two share only some of their audio"
_NOT_COMPARED = "the two could not be compared closely"
RELIED_ON = "other copies were compared with it"
PROTECTED = "it is in a protected folder"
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
    # Why the keeper is kept rather than the copy, if their audio is equally good.
    preference: str = ""

    def applied_to(self, record: Comparison, query: Entry, reference: Entry) -> Duplicate:
        """Finish a record, with this decision and the names and sizes of its two files."""
        names: dict[str, Any] = {"query": query.path, "reference": reference.path}
        return Duplicate(
            **vars(record) | names | vars(self),
            query_size_bytes=query.size_bytes,
            reference_size_bytes=reference.size_bytes,
        )


class RemovalRules:
    """Decides whether a copy may be removed for its keeper, and which of two equally good files to keep.

    `extras_of` returns what a file holds beside its audio, or None if the file has changed or cannot be read.
    """

    def __init__(self, policy: KeeperPolicy, extras_of: Callable[[Entry], Extras | None]) -> None:
        self._policy = policy
        self._extras = extras_of
        self._preferences = self._list_preferences()

    def decide(
        self, copy: Entry, keeper: Entry, records: Sequence[Comparison], observations: Observations | None
    ) -> Decision:
        """Judge a pair by its records, and by the close comparison of the whole files if there was one."""
        if not records[0].whole_file:
            return Decision(removable=False, reason=_ONLY_PARTLY_SHARED, obstacle=_ONLY_PARTLY_SHARED)
        obstacle = self._obstacle(copy, [keeper])
        if differences := all_differences(records):
            return Decision(removable=False, reason=f"an edit: {differences}", obstacle=obstacle)
        if obstacle:
            return Decision(removable=False, reason=obstacle, obstacle=obstacle)
        is_exact = records[0].kind == Kind.EXACT
        decision = Decision(removable=True, reason="the same samples") if is_exact else _judge_quality(observations)
        if decision.removable and not (observations and observations.shortfalls[QUERY]):
            order, preference = self._deciding_rule(keeper, copy)
            return replace(decision, preference=preference if order < 0 else "")
        return decision

    def decide_image(
        self, image: Entry, tracks: Sequence[Entry], records: Sequence[Comparison], observations: Observations | None
    ) -> Decision:
        """Judge an album image by its records, and by its close comparison with the tracks joined end to end."""
        if differences := all_differences(records):
            reason = f"an edit of its tracks: {differences}"
        elif observations and observations.differences:
            reason = "its tracks do not join up into exactly its audio"
        elif not all(track.lossless for track in tracks):
            # Joined tracks have no one bitrate, and a lossy file cannot be ranked without it.
            reason = "its tracks are lossy"
        elif not (reason := self._obstacle(image, tracks)):
            quality = _judge_quality(observations, keeper="its tracks fall")
            if quality.removable:
                return Decision(removable=True, reason=f"its {len(tracks)} tracks hold all of its audio")
            reason = quality.reason
        return Decision(removable=False, reason=reason, obstacle=reason)

    def best_first(self, equals: Sequence[Entry]) -> list[Entry]:
        """Order files whose audio is equally good, starting with the one to keep."""

        def order(one: Entry, other: Entry) -> int:
            return self._deciding_rule(one, other)[0]

        return sorted(equals, key=cmp_to_key(order))

    def is_better(self, one: Entry, other: Entry) -> bool:
        """Say whether `one` should be kept rather than `other`, given that their audio is equally good."""
        return self._deciding_rule(one, other)[0] < 0

    def _deciding_rule(self, one: Entry, other: Entry) -> tuple[int, str]:
        """Return -1 to keep `one`, or 1 to keep `other`, with the first preference that favours either file."""
        for phrase, favours_first in self._preferences.items():
            if order := favours_first(other, one) - favours_first(one, other):
                return order, phrase
        return 0, ""

    def _list_preferences(self) -> dict[str, Callable[[Entry, Entry], bool]]:
        """Return the reasons to keep the first of two equally good files, strongest first, each with its test."""
        policy, is_protected = self._policy, self._policy.protection.covers
        is_link = cache(os.path.islink)
        return {
            "it is not damaged": lambda a, b: b.damaged and not a.damaged,
            "you prefer it": lambda a, b: policy.prefer(a) > policy.prefer(b),
            PROTECTED: lambda a, b: is_protected(a.path) and not is_protected(b.path),
            # A song must not be removed in favour of its own music video, although the video holds all of it.
            "it holds only the audio": lambda a, b: self._has_other_streams(b) and not self._has_other_streams(a),
            "it has more tags, or a cover or cue sheet": lambda a, b: (
                len(self._lost_with(a, b)) > len(self._lost_with(b, a))
            ),
            "it is not a link": lambda a, b: is_link(b.path) and not is_link(a.path),
            # Only the audio counts, or the lengths of titles could split an album between folders.
            "it is smaller": lambda a, b: _audio_size(a) < _SMALLER_SIZE_SHARE * _audio_size(b),
            "it is in the fuller album, or is older": lambda a, b: policy.seniority(a) < policy.seniority(b),
            "its name comes first": lambda a, b: a.path < b.path,
        }

    def _has_other_streams(self, entry: Entry) -> bool:
        extras = self._extras(entry)
        return bool(extras and extras.streams)

    def _obstacle(self, copy: Entry, keepers: Sequence[Entry]) -> str:
        """Say why a copy must stay whatever its audio, or return "". Only an album image has several keepers."""
        is_image = len(keepers) > 1
        if self._policy.protection.covers(copy.path):
            return PROTECTED
        if any(keeper.damaged for keeper in keepers):
            return "one of its tracks is damaged" if is_image else "its keeper is damaged"
        if any(self._extras(entry) is None for entry in (copy, *keepers)):
            return _NOT_COMPARED
        lost = self._lost_with_image(copy, keepers) if is_image else self._lost_with(copy, keepers[0])
        return f"{'its tracks lack' if is_image else 'its keeper lacks'} {listed(lost)}" if lost else ""

    def _lost_with_image(self, image: Entry, tracks: Sequence[Entry]) -> list[str]:
        """Name what an album image has and none of its tracks has."""
        first, *others = (self._lost_with(image, track) for track in tracks)
        lost = [phrase for phrase in first if all(phrase in other for other in others)]
        # Chapters and a cue sheet say where each track starts, and what it is called. Files with titles say the same.
        own, *of_tracks = (self._extras(entry) or Extras() for entry in (image, *tracks))
        are_names_kept = not own.names_its_parts or all(each.has_tag("title") for each in of_tracks)
        if are_names_kept and len(own.chapters) <= len(tracks):
            return [phrase for phrase in lost if phrase not in (CHAPTERS, CUE_SHEET)]
        return lost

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


def _judge_quality(observations: Observations | None, keeper: str = "its keeper falls") -> Decision:
    """Judge a copy by its audio alone, given that the close comparison, if there was one, found no difference."""
    if observations is None:
        return Decision(removable=False, reason=_NOT_COMPARED, obstacle=_NOT_COMPARED)
    if observations.doubt:
        return Decision(removable=False, reason=observations.doubt)
    if keeper_shortfalls := observations.shortfalls[REFERENCE]:
        return Decision(removable=False, reason=f"{keeper} short: {', '.join(keeper_shortfalls)}")
    return Decision(removable=True, reason=_describe_shortfalls(observations.shortfalls[QUERY]))


def _describe_shortfalls(shortfalls: Sequence[str]) -> str:
    """Say why a copy is no better than its keeper, as in "nothing above 16 kHz: made from an MP3"."""
    if not shortfalls:
        return "the same audio, with nothing that its keeper lacks"
    *symptoms, cause = shortfalls
    return f"{', '.join(symptoms)}: {cause}" if symptoms else cause


def _audio_size(entry: Entry) -> float:
    return entry.bitrate_kbps * entry.duration_s


def _have_same_bytes(one: Entry, other: Entry) -> bool:
    try:
        return filecmp.cmp(one.path, other.path, shallow=False)
    except OSError:
        return False
