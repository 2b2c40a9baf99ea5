"""Sorts the core's records into groups of tracks and shared passages."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations
from typing import TYPE_CHECKING

from acd_core import Kind

from . import describe
from .members import LINK, PARTIAL, Group, Member, Passage

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from acd_core import Duplicate, Match

    from .settings import Tiebreak
    from .track_file import TrackFile
    from .tracks import Tracks

    # The records of each (query, reference) pair of files.
    RecordsByPair = defaultdict[tuple[TrackFile, TrackFile], list[Duplicate]]

# A track is an excerpt of another if this share of it is matched, and a radio edit if this share of both is. Both
# values were set by hand. Lower ones would group tracks that only have the same intro, and higher ones would list true
# cuts as shared passages. Cuts and passages are never acted on, so the values decide only how a track is listed.
_MIN_EXCERPT_COVERAGE = 0.8
_MIN_RADIO_EDIT_COVERAGE = 0.5
# A track is a mix if cuts of several others fill more than this share of it. This was set by hand too.
_MIN_MIX_SHARE = 0.5


def find_obstacle(file: TrackFile, tracks: Tracks, record: Duplicate | None, *, is_overruled: bool) -> str:
    """Say why `file` must be left alone, or return "" if it need not be.

    The core's verdict in `record` stands unless the user overrules it. `--kind` lets an edit go, and `is_overruled`
    says that `tiebreak` prefers the keeper whatever its quality. Any other obstacle that the core found still counts.
    """
    if len(file.items) > 1:
        return "another track uses the same file"
    if file in tracks.marked_distinct:
        return "it is marked distinct from another member"
    if record is None or record.removable:
        return ""
    return record.obstacle if record.kind.is_edited or is_overruled else record.reason


def most_changed_kind(matches: Iterable[Match]) -> Kind:
    return max((match.kind for match in matches), key=list(Kind).index)


def group_tracks(tracks: Tracks, records: Iterable[Duplicate], tiebreak: Tiebreak) -> tuple[list[Group], list[Passage]]:
    """Return the groups, in the order of their keepers' paths, and the passages that join no group."""
    whole: RecordsByPair = defaultdict(list)
    partial: RecordsByPair = defaultdict(list)
    for found in records:
        # Among tracks, an album image is only a long file that each of its tracks is a passage of.
        record = found.turned() if found.image else found
        pair = tracks.files[record.query], tracks.files[record.reference]
        (whole if record.group else partial)[pair].append(record)
    groups: dict[TrackFile, Group] = {}
    reference_of = dict(whole.keys())

    def join(file: TrackFile, reference: TrackFile, kind: str, matches: Sequence[Duplicate]) -> None:
        # The copy of an edit is judged against that edit, but is listed in the group of the original.
        keeper = reference
        while keeper in reference_of:
            keeper = reference_of[keeper]
        relation = describe.relation(matches)
        if keeper is not reference:
            relation += f", beside {describe.name(reference.item)}"
        if tracks.entries[file.path].damaged:
            relation += ", damaged"
        score = max(match.score for match in matches)
        obstacle = find_obstacle(file, tracks, matches[0], is_overruled=tiebreak(reference.item) > tiebreak(file.item))
        group = groups.setdefault(keeper, Group(keeper.item))
        for item in file.items:
            group.members.append(Member(item, kind, score, relation, matches, [(file, reference)], obstacle))

    for (file, reference), matches in whole.items():
        join(file, reference, most_changed_kind(matches), matches)

    # A track joins one group at most, and a track that holds a passage joins none. So passages never chain groups.
    placed = {file for pair in whole for file in pair} | {holder for _, holder in partial}
    cuts = {pair: matches for pair, matches in partial.items() if _is_cut(matches[0])}
    mixes = _find_mixes(cuts)
    passages = []
    for (file, holder), matches in partial.items():
        if (file, holder) in cuts and file not in placed and holder not in mixes:
            placed.add(file)
            join(file, holder, PARTIAL, matches)
        else:
            passages.append(Passage(file.item, holder.item, matches))

    _add_links(groups, tracks.files.values())
    return sorted(groups.values(), key=lambda group: group.keeper.path), passages


def _is_cut(match: Match) -> bool:
    """Say whether the query is an excerpt or a radio edit of the reference."""
    is_excerpt = match.query_coverage >= _MIN_EXCERPT_COVERAGE
    return is_excerpt or min(match.query_coverage, match.reference_coverage) >= _MIN_RADIO_EDIT_COVERAGE


def _find_mixes(cuts: Mapping[tuple[TrackFile, TrackFile], Sequence[Duplicate]]) -> set[TrackFile]:
    """Return the files that mostly consist of different tracks, one after another.

    Each of those tracks looks like an excerpt of the mix, but they are not versions of one another.
    """
    spans_s = defaultdict(list)
    for (_, holder), matches in cuts.items():
        start_s = min(match.reference_start for match in matches)
        end_s = max(match.reference_end for match in matches)
        spans_s[holder].append((start_s, end_s))
    return {
        holder
        for holder, held in spans_s.items()
        if any(_are_apart(*two) for two in combinations(held, 2))
        and sum(end_s - start_s for start_s, end_s in held) > _MIN_MIX_SHARE * holder.item.length
    }


def _are_apart(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """Say whether two (start, end) spans follow one another. To allow a crossfade, they may overlap to a middle."""
    return min(one[1], other[1]) < max(sum(one) / 2, sum(other) / 2)


def _add_links(groups: dict[TrackFile, Group], files: Iterable[TrackFile]) -> None:
    """List the further items of each file at the top of its group, unless the file is a member of another group."""
    member_ids = {member.model.id for group in groups.values() for member in group.members}
    for file in files:
        if len(file.items) > 1 and file.item.id not in member_ids:
            links = [Member(item, LINK, 1.0, "the keeper's own file", pairs=[(file, file)]) for item in file.items[1:]]
            group = groups.setdefault(file, Group(file.item))
            group.members = links + group.members
