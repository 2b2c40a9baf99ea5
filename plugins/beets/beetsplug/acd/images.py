"""Groups an album that is held as an image, which is one file for a whole disc, with the album of its tracks."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from acd_core.cli.console import count
from acd_core.support.text import listed

from .groups import find_obstacle, most_changed_kind
from .losses import find_loss
from .members import PARTIAL, Group, Member

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from beets.library import Album

    from acd_core import Duplicate

    from .tracks import Tracks


def with_images(groups: Sequence[Group], tracks: Tracks, records: Iterable[Duplicate]) -> list[Group]:
    """Return the groups of albums, with each album of images added as a member of its tracks' album."""
    records_of = defaultdict(list)
    for record in records:
        if record.image:
            records_of[tracks.files[record.query].item.album_id].append(record)
    group_of = {group.keeper.id: group for group in groups}
    member_ids = {member.model.id for group in groups for member in group.members}
    for album_id, own in records_of.items():
        ((keeper_id, _),) = Counter(tracks.files[record.reference].item.album_id for record in own).most_common(1)
        if not album_id or not keeper_id or album_id == keeper_id or album_id in member_ids:
            continue
        library = tracks.files[own[0].query].item.db
        if (album := library.get_album(album_id)) and (keeper := library.get_album(keeper_id)):
            group_of.setdefault(keeper_id, Group(keeper)).members.append(_member(album, tracks, own))
    return list(group_of.values())


def _member(album: Album, tracks: Tracks, records: Sequence[Duplicate]) -> Member:
    pairs = list(dict.fromkeys((tracks.files[each.query], tracks.files[each.reference]) for each in records))
    obstacles = [find_obstacle(tracks.files[each.query], tracks, each, is_overruled=False) for each in records]
    # An image's title is no track's title, so merging must not be what saves its labels.
    lost = dict.fromkeys(each for image, track in pairs for each in find_loss(image.item, track.item).without_merge)
    n_others = len(album.items()) - len({image for image, _ in pairs})
    others = f", and {count(n_others, 'other track')}" if n_others else ""
    return Member(
        model=album,
        kind=PARTIAL if n_others else most_changed_kind(records),
        score=min(record.score for record in records),
        relation=f"an image of {count(len(pairs), 'track')}{others}",
        matches=records,
        pairs=pairs,
        # Any obstacle sorts after "", which stands for none.
        obstacle=max(obstacles) or (f"its tracks lack {listed(list(lost))}" if lost else ""),
    )
