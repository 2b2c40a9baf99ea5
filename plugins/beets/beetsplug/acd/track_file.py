"""An audio file together with the beets items that lead to it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from acd_core.decoding.sources import File
from acd_core.duplicates.removal import RemovalError

if TYPE_CHECKING:
    from beets.library import Item

    from acd_core.support.files import Stamp


@dataclass(eq=False)
class TrackFile:
    """An audio file and its items. There is usually one item, but links and repeated paths make more."""

    path: str
    items: list[Item]
    # The file's size and times when it was analysed, or when this plugin last wrote to it.
    stamp: Stamp

    @property
    def item(self) -> Item:
        """The item that stands for the file, which is the one that would be kept."""
        return self.items[0]

    def stamped(self) -> list[File]:
        """Return the file under each item's own path, so that a link that now leads elsewhere counts as a change."""
        return [File(item.filepath, self.stamp) for item in self.items]

    def restamp(self) -> None:
        """Accept the file as it now is, after this plugin has written to it."""
        self.stamp = File.at(Path(self.path)).stamp

    def reload(self) -> None:
        """Read the items from the database again. Raise RemovalError if one has gone, or has another path or album."""
        self.items = [_reloaded(item) for item in self.items]


def _reloaded(item: Item) -> Item:
    # `Item.load` would do nothing here, because it knows nothing of the changes that other processes make.
    fresh = item.db.get_item(item.id or 0)
    if fresh is None or (fresh.path, fresh.album_id) != (item.path, item.album_id):
        raise RemovalError("it or its keeper has left the library, or has another file or album now")
    return fresh
