"""Groups of albums. Each track of a member is matched directly against the keeper's."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from acd_core import Kind

from . import words
from .groups import LINK, PARTIAL, Group, Member, obstacle, worst_kind

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from beets.library import Album, Item, LibModel

    from acd_core import Duplicate

    from .tracks import File, Tracks

_EDITS = (Kind.EDITED_EASY, Kind.EDITED_HARD)


class Albums:
    def __init__(self, albums: Iterable[Album], tracks: Tracks, track_groups: Iterable[Group]) -> None:
        self._tracks = tracks
        self._albums = {album.id: album for album in albums}
        self._items: defaultdict[int | None, list[Item]] = defaultdict(list)
        for item in tracks.items:
            self._items[item.album_id].append(item)
        # For each track that has whole-file copies: its group's keeper, and how it relates to that.
        self._song: dict[int | None, int | None] = {}
        self._kind: dict[int | None, str] = {}
        # The tracks whose audio another track holds at least as well.
        self._bettered: set[int | None] = set()
        for group in track_groups:
            for member in group.members:
                if member.kind != PARTIAL:
                    self._song[member.model.id] = self._song[group.keeper.id] = group.keeper.id
                    # The copy of an edit is an edit too.
                    reference_kind = self._kind.get(member.pairs[0][1].item.id)
                    self._kind[member.model.id] = reference_kind if reference_kind in _EDITS else member.kind
                    if member.kind not in _EDITS:
                        self._bettered.add(member.model.id)

    def groups(self, threshold: float, tiebreak: Callable[[LibModel], Any], *, merge: bool) -> list[Group]:
        claims = [(keeper, album, self._pairs(album, keeper)) for keeper, album in self._claims(tiebreak)]
        wanted = [(file, kept) for *_, pairs in claims for file, kept in pairs.values() if file is not kept]
        found = defaultdict(list)
        for match in self._tracks.compare(wanted, threshold):
            if match.whole_file:
                found[match.query, match.reference].append(match)
        groups: dict[int | None, Group] = {}
        given: set[tuple[int | None, int | None]] = set()
        for keeper, album, pairs in claims:
            matched = {
                id_: (file, kept) for id_, (file, kept) in pairs.items() if file is kept or found[file.path, kept.path]
            }
            if len(matched) > len(self._items[album.id]) / 2:
                matches = [match for file, kept in matched.values() for match in found[file.path, kept.path]]
                member = self._member(album, keeper, matched, matches, merge, tiebreak(keeper) > tiebreak(album))
                # A track that two albums would give the keeper comes from the better. The next run sees to the other.
                songs = {(keeper.id, self._song.get(item.id, item.id)) for item in member.extras}
                if songs & given:
                    member.obstacle = "another album has its extra tracks too, so run this again"
                elif not member.obstacle:
                    given |= songs
                groups.setdefault(keeper.id, Group(keeper)).members.append(member)
        return sorted(groups.values(), key=lambda group: words.name(group.keeper))

    def _claims(self, tiebreak: Callable[[LibModel], Any]) -> Iterator[tuple[Album, Album]]:
        """Yield (keeper, album) where the best album that is still free has most of the other's tracks."""
        holders = defaultdict(list)
        for item in self._tracks.items:
            if item.id in self._song and item.album_id in self._albums:
                holders[self._song[item.id]].append(item.album_id)
        free = {id_ for ids in holders.values() for id_ in ids}
        ranks = {id_: self._rank(self._albums[id_], tiebreak) for id_ in free}
        for keeper in sorted(free, key=ranks.__getitem__, reverse=True):
            if keeper in free:
                free.remove(keeper)
                songs = {self._song[item.id] for item in self._items[keeper] if item.id in self._song}
                n_shared = Counter(id_ for song in songs for id_ in holders[song])
                for id_ in sorted(n_shared, key=ranks.__getitem__, reverse=True):
                    if id_ in free and n_shared[id_] > len(self._items[id_]) / 2:
                        free.remove(id_)
                        yield self._albums[keeper], self._albums[id_]

    def _rank(self, album: Album, tiebreak: Callable[[LibModel], Any]) -> tuple[Any, ...]:
        items = [item for item in self._items[album.id] if self._is_readable(item)]
        kinds = [self._kind.get(item.id) for item in items]
        unedited = sum(kind in _EDITS for kind in kinds) <= len(kinds) / 2
        n_best = sum(item.id in self._song and item.id not in self._bettered for item in items)
        return unedited, len(items), tiebreak(album), n_best, -(album.id or 0)

    def _pairs(self, album: Album, keeper: Album) -> dict[int | None, tuple[File, File]]:
        """Pair each track that it can with the keeper's version of the song, the best if it has several."""
        best_last = sorted(self._items[keeper.id], key=lambda item: self._song.get(item.id) == item.id)
        kept = {self._song[item.id]: item for item in best_last if item.id in self._song and self._is_readable(item)}
        return {
            item.id: (self._tracks.file_of[item.id], self._tracks.file_of[kept[self._song[item.id]].id])
            for item in self._items[album.id]
            if self._song.get(item.id) in kept
        }

    def _member(
        self,
        album: Album,
        keeper: Album,
        matched: dict[int | None, tuple[File, File]],
        matches: Sequence[Duplicate],
        merge: bool,
        is_overruled: bool,
    ) -> Member:
        extras = [item for item in self._items[album.id] if item.id not in matched]
        mergeable = merge and all(map(self._is_readable, extras))
        kind = LINK if not matches else worst_kind(matches) if mergeable or not extras else PARTIAL
        lone = [self._tracks.file_of[item.id] for item in extras if self._is_readable(item)]
        records = {match.query: match for match in matches}
        files = [*(file for file, _ in matched.values()), *lone]
        return Member(
            model=album,
            kind=kind,
            score=min((match.score for match in matches), default=1.0),
            relation=words.album_relation(matches, len(matched), len(extras), len(self._items[keeper.id])),
            matches=matches,
            pairs=list(matched.values()),
            obstacle=max(obstacle(f, self._tracks, records.get(f.path), is_overruled=is_overruled) for f in files),
            extras=extras,
            extra_files=lone,
        )

    def _is_readable(self, item: Item) -> bool:
        return item.id in self._tracks.file_of and self._tracks.file_of[item.id].path in self._tracks.entries
