"""Finds groups of albums, from the groups of their tracks.

An album is a member when more than half of its tracks are whole-file copies of the keeper's. The groups of tracks only
suggest such albums. Each track is then compared directly with the keeper's version of the song.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from acd_core import Kind

from . import describe
from .groups import find_obstacle, most_changed_kind
from .members import LINK, PARTIAL, Group, Member

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from beets.library import Album, Item

    from acd_core import Duplicate

    from .settings import Tiebreak
    from .track_file import TrackFile
    from .tracks import Tracks

    # beets' id of a track or an album. It is None only before the model is stored.
    Id = int | None
    # Maps the id of each track of an album to its file and the keeper's file of the same song.
    FilePairs = dict[Id, tuple[TrackFile, TrackFile]]

_EDITS = (Kind.EDITED_EASY, Kind.EDITED_HARD)


class AlbumGrouper:
    """Groups `albums`. With `merge`, an album may also go if its keeper can take over the tracks that it lacks."""

    def __init__(
        self, albums: Iterable[Album], tracks: Tracks, track_groups: Iterable[Group], tiebreak: Tiebreak, *, merge: bool
    ) -> None:
        self._albums = {album.id: album for album in albums}
        self._tracks = tracks
        self._tiebreak = tiebreak
        self._merge = merge
        self._items_of_album: defaultdict[Id, list[Item]] = defaultdict(list)
        for item in tracks.items:
            self._items_of_album[item.album_id].append(item)
        # Tracks that are whole-file copies of one another are one song, which is known by the id of their keeper.
        self._song_of: dict[Id, Id] = {}
        # How each of those tracks, other than the keeper, relates to the keeper.
        self._kind_of: dict[Id, str] = {}
        # The tracks whose audio another track holds at least as well.
        self._redundant_ids: set[Id] = set()
        for group in track_groups:
            for member in group.members:
                if member.kind != PARTIAL:
                    self._add_copy(member, song=group.keeper.id)

    def groups(self, threshold: float) -> list[Group]:
        """Return the groups, whose members are at least `threshold` likely to be copies."""
        candidates = [(keeper, album, self._pair_tracks(album, keeper)) for keeper, album in self._candidates()]
        to_compare = [(file, kept) for _, _, pairs in candidates for file, kept in pairs.values() if file is not kept]
        matches_of = defaultdict(list)
        for match in self._tracks.compare(to_compare, threshold):
            if match.whole_file:
                matches_of[match.query, match.reference].append(match)

        groups: dict[Id, Group] = {}
        # The (keeper, song) pairs in which an earlier member already gives the song to the keeper.
        songs_being_merged: set[tuple[Id, Id]] = set()
        for keeper, album, pairs in candidates:
            matched = {
                item_id: (file, kept)
                for item_id, (file, kept) in pairs.items()
                if file is kept or matches_of[file.path, kept.path]
            }
            if not self._is_most_of(album.id, len(matched)):
                continue
            matches = [match for file, kept in matched.values() for match in matches_of[file.path, kept.path]]
            member = self._member(album, keeper, matched, matches)
            # If two albums would give the keeper the same song, the better album does. The other waits for a new run.
            songs_to_merge = {(keeper.id, self._song_of.get(item.id, item.id)) for item in member.extra_tracks}
            if songs_to_merge & songs_being_merged:
                member.obstacle = "another album has its extra tracks too, so run this again"
            elif not member.obstacle:
                songs_being_merged |= songs_to_merge
            groups.setdefault(keeper.id, Group(keeper)).members.append(member)
        return list(groups.values())

    def _add_copy(self, member: Member, *, song: Id) -> None:
        self._song_of[song] = song
        self._song_of[member.model.id] = song
        # The copy of an edit is an edit too.
        reference_kind = self._kind_of.get(member.kept_file.item.id)
        self._kind_of[member.model.id] = reference_kind if reference_kind in _EDITS else member.kind
        if member.kind not in _EDITS:
            self._redundant_ids.add(member.model.id)

    def _candidates(self) -> Iterator[tuple[Album, Album]]:
        """Yield (keeper, album) pairs.

        From best to worst, each album that is in no group yet becomes the keeper of any album that has most of its
        songs on it.
        """
        albums_with_song = defaultdict(list)
        for item in self._tracks.items:
            if item.id in self._song_of and item.album_id in self._albums:
                albums_with_song[self._song_of[item.id]].append(item.album_id)
        ungrouped = {album_id for album_ids in albums_with_song.values() for album_id in album_ids}
        ranks = {album_id: self._rank(self._albums[album_id]) for album_id in ungrouped}
        for keeper_id in sorted(ungrouped, key=ranks.__getitem__, reverse=True):
            if keeper_id not in ungrouped:
                continue
            ungrouped.remove(keeper_id)
            songs = {self._song_of[item.id] for item in self._items_of_album[keeper_id] if item.id in self._song_of}
            n_shared = Counter(album_id for song in songs for album_id in albums_with_song[song])
            for album_id in sorted(n_shared, key=ranks.__getitem__, reverse=True):
                if album_id in ungrouped and self._is_most_of(album_id, n_shared[album_id]):
                    ungrouped.remove(album_id)
                    yield self._albums[keeper_id], self._albums[album_id]

    def _is_most_of(self, album_id: Id, n_tracks: int) -> bool:
        return n_tracks > len(self._items_of_album[album_id]) / 2

    def _rank(self, album: Album) -> tuple[Any, ...]:
        """Return a key that is greatest for the best keeper. The album that was imported first wins a tie."""
        items = [item for item in self._items_of_album[album.id] if self._is_readable(item)]
        n_edits = sum(self._kind_of.get(item.id) in _EDITS for item in items)
        is_unedited = n_edits <= len(items) / 2
        n_best_copies = sum(item.id in self._song_of and item.id not in self._redundant_ids for item in items)
        return is_unedited, len(items), self._tiebreak(album), n_best_copies, -(album.id or 0)

    def _pair_tracks(self, album: Album, keeper: Album) -> FilePairs:
        """Pair each track whose song the keeper has with the keeper's version, or with its best one of several."""
        best_last = sorted(self._items_of_album[keeper.id], key=lambda item: self._song_of.get(item.id) == item.id)
        kept_file_of_song = {
            self._song_of[item.id]: self._tracks.file_of[item.id]
            for item in best_last
            if item.id in self._song_of and self._is_readable(item)
        }
        return {
            item.id: (self._tracks.file_of[item.id], kept_file_of_song[self._song_of[item.id]])
            for item in self._items_of_album[album.id]
            if self._song_of.get(item.id) in kept_file_of_song
        }

    def _member(self, album: Album, keeper: Album, matched: FilePairs, matches: Sequence[Duplicate]) -> Member:
        extra_tracks = [item for item in self._items_of_album[album.id] if item.id not in matched]
        extra_files = [self._tracks.file_of[item.id] for item in extra_tracks if self._is_readable(item)]
        can_merge_extras = self._merge and len(extra_files) == len(extra_tracks)
        if not matches:
            kind = LINK
        elif extra_tracks and not can_merge_extras:
            kind = PARTIAL
        else:
            kind = most_changed_kind(matches)
        record_of = {match.query: match for match in matches}
        is_overruled = self._tiebreak(keeper) > self._tiebreak(album)
        obstacles = [
            find_obstacle(file, self._tracks, record_of.get(file.path), is_overruled=is_overruled)
            for file in [*(file for file, _ in matched.values()), *extra_files]
        ]
        return Member(
            model=album,
            kind=kind,
            score=min((match.score for match in matches), default=1.0),
            relation=describe.album_relation(
                matches, len(matched), len(extra_tracks), len(self._items_of_album[keeper.id])
            ),
            matches=matches,
            pairs=list(matched.values()),
            # Any obstacle sorts after "", which stands for none.
            obstacle=max(obstacles),
            extra_tracks=extra_tracks,
            extra_files=extra_files,
        )

    def _is_readable(self, item: Item) -> bool:
        return item.id in self._tracks.file_of and self._tracks.file_of[item.id].path in self._tracks.entries
