"""Groups of tracks, and the rule for which of their members may be acted on."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

from acd_core import Kind, Match

from . import words

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence

    from beets.library import Album, Item, LibModel

    from acd_core import Duplicate

    from .tracks import File, Tracks

# Beside the kinds of whole-file copy. An excerpt must never answer to `acd_kind:exact`, however exact it is.
KEEPER, PARTIAL, LINK = "keeper", "partial", "link"


@dataclass(eq=False)
class Member:
    model: Item | Album
    kind: str
    score: float
    relation: str
    matches: Sequence[Match] = ()
    # Each of its files, and the keeper's file that makes it needless.
    pairs: Sequence[tuple[File, File]] = ()
    # Why it is left alone whatever its kind.
    obstacle: str = ""
    # An album's tracks that the keeper lacks, which merging gives it.
    extras: Sequence[Item] = ()
    # The files of those that can be read.
    extra_files: Sequence[File] = ()


@dataclass(eq=False)
class Group:
    keeper: Item | Album
    members: list[Member] = field(default_factory=list)

    @property
    def models(self) -> list[Item | Album]:
        return [self.keeper, *(member.model for member in self.members)]


@dataclass(frozen=True)
class Passage:
    item: Item
    holder: Item
    matches: Sequence[Match]


def is_actionable(member: Member, kinds: Collection[Kind]) -> bool:
    return member.kind in kinds and not member.obstacle


def obstacle(file: File, tracks: Tracks, record: Duplicate | None, *, is_overruled: bool) -> str:
    """Act on the core's verdict. Only the user overrules it: with `--kind` for an edit, and `tiebreak` for quality."""
    if len(file.items) > 1:
        return "another track uses the same file"
    if file in tracks.contested:
        return "it is marked distinct from another member"
    if record is None or record.removable:
        return ""
    return record.obstacle if record.kind.is_edited or is_overruled else record.reason


def worst_kind(matches: Iterable[Match]) -> Kind:
    return max((match.kind for match in matches), key=list(Kind).index)


def group_tracks(
    tracks: Tracks, records: Iterable[Duplicate], tiebreak: Callable[[LibModel], Any]
) -> tuple[list[Group], list[Passage]]:
    whole: defaultdict[tuple[File, File], list[Duplicate]] = defaultdict(list)
    parts: defaultdict[tuple[File, File], list[Duplicate]] = defaultdict(list)
    for record in records:
        (whole if record.group else parts)[tracks.files[record.query], tracks.files[record.reference]].append(record)
    groups: dict[File, Group] = {}
    references = dict(whole.keys())

    def join(file: File, kept: File, kind: str, matches: Sequence[Duplicate]) -> None:
        # The copy of an edit is judged against that edit, and listed in the group of the original.
        head = kept
        while head in references:
            head = references[head]
        score, relation = max(match.score for match in matches), words.relation(matches)
        relation += f", beside {words.name(kept.item)}" * (head is not kept)
        relation += ", damaged" * tracks.entries[file.path].damaged
        held = obstacle(file, tracks, matches[0], is_overruled=tiebreak(kept.item) > tiebreak(file.item))
        members = groups.setdefault(head, Group(head.item)).members
        members += [Member(item, kind, score, relation, matches, [(file, kept)], held) for item in file.items]

    for (file, kept), matches in whole.items():
        join(file, kept, worst_kind(matches), matches)

    # A track joins one group at most, and never a holder's, so that passages chain nothing together.
    taken = {file for pair in whole for file in pair} | {holder for _, holder in parts}
    cuts = {pair: matches for pair, matches in parts.items() if _is_cut_from(matches[0])}
    mixes = _mixes(cuts)
    passages = []
    for (file, holder), matches in parts.items():
        if (file, holder) in cuts and file not in taken and holder not in mixes:
            taken.add(file)
            join(file, holder, PARTIAL, matches)
        else:
            passages.append(Passage(file.item, holder.item, matches))

    placed = {member.model.id for group in groups.values() for member in group.members}
    for file in tracks.files.values():
        if len(file.items) > 1 and file.item.id not in placed:
            links = [Member(item, LINK, 1.0, "the keeper's own file", pairs=[(file, file)]) for item in file.items[1:]]
            groups.setdefault(file, Group(file.item)).members[:0] = links
    return sorted(groups.values(), key=lambda group: group.keeper.path), passages


def _is_cut_from(match: Match) -> bool:
    """Tell an excerpt or a radio edit from a track that only has the same intro."""
    return match.query_coverage >= 0.8 or min(match.query_coverage, match.reference_coverage) >= 0.5


def _mixes(cuts: dict[tuple[File, File], list[Duplicate]]) -> set[File]:
    """Return the files that hold different tracks at different times, which are no versions of each other."""
    spans = defaultdict(list)
    for (_, holder), matches in cuts.items():
        spans[holder].append((min(m.reference_start for m in matches), max(m.reference_end for m in matches)))
    return {
        holder
        for holder, held in spans.items()
        if any(min(a[1], b[1]) < max((a[0] + a[1]) / 2, (b[0] + b[1]) / 2) for a, b in combinations(held, 2))
        and sum(end - start for start, end in held) > holder.item.length / 2
    }
