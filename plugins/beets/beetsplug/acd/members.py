"""What a search finds: groups, each with a keeper and its members, and passages that tracks share.

As in beets, a "model" is a track (an Item) or an Album.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from beets.library import Album

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from beets.library import Item

    from acd_core import Kind, Match

    from .track_file import TrackFile

# The field `acd_kind` holds one of these three values, or else the kind of a whole-file copy.
KEEPER = "keeper"
# An excerpt or a radio edit. However exact its samples are, the query `acd_kind:exact` must never match it.
PARTIAL = "partial"
# The keeper's own file, reached through a link or a repeated path.
LINK = "link"


@dataclass(eq=False)
class Member:
    """A track or an album that copies its group's keeper."""

    model: Item | Album
    kind: str
    score: float
    # A phrase for people, such as "the same audio in another encoding".
    relation: str
    matches: Sequence[Match] = ()
    # Each of the member's files, with the keeper's file that holds the same audio.
    pairs: Sequence[tuple[TrackFile, TrackFile]] = ()
    # Why the member is left alone whatever its kind, or "" if nothing is in the way.
    obstacle: str = ""
    # The tracks of an album that its keeper lacks. Merging gives them to the keeper.
    extra_tracks: Sequence[Item] = ()
    # The files of the extra tracks, without any that cannot be read.
    extra_files: Sequence[TrackFile] = ()

    @property
    def kept_file(self) -> TrackFile:
        """The file that a track was compared with. For an album, it is one of the keeper's files."""
        _, kept = self.pairs[0]
        return kept

    def is_actionable(self, kinds: Collection[Kind]) -> bool:
        """Say whether the member may be acted on, given the kinds of copy that the user allows."""
        return self.kind in kinds and not self.obstacle


@dataclass(eq=False)
class Group:
    keeper: Item | Album
    members: list[Member] = field(default_factory=list)

    @property
    def models(self) -> list[Item | Album]:
        return [self.keeper, *(member.model for member in self.members)]


@dataclass(frozen=True)
class Passage:
    """Audio that `item` shares with `holder`, where neither track is a version of the other."""

    item: Item
    holder: Item
    matches: Sequence[Match]


def items_of(model: Item | Album) -> list[Item]:
    """Return the tracks of an album, or a track by itself."""
    return list(model.items()) if isinstance(model, Album) else [model]


def album_of(model: Item | Album) -> Album | None:
    """Return the album of a track, or an album itself."""
    return model if isinstance(model, Album) else model.get_album()
