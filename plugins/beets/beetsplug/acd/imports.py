"""The `auto` option: after an import, says which of the new tracks the library already holds. It never acts on them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from beets import ui
from beets.library import Item

from acd_core import Kind
from acd_core.cli.console import ShownTally, say

from . import describe, fields, settings
from .groups import group_tracks
from .losses import LossForecast
from .members import PARTIAL
from .tracks import Tracks

if TYPE_CHECKING:
    from collections.abc import Collection

    from beets.library import Library
    from confuse import ConfigView

    from .members import Member


class _QuietTally(ShownTally):
    def warn(self, message: str) -> None:
        """Say nothing, because faults elsewhere in the library have nothing to do with this import."""


def check_imports(lib: Library, config: ConfigView, imported_ids: Collection[int | None]) -> None:
    """Search the whole library, update its fields, and describe each pair of copies that involves an imported track."""
    tally = _QuietTally()
    tiebreak = settings.tiebreak(lib, config, Item)
    with settings.open_index(lib, config) as index:
        tracks = Tracks(lib.items(), index, tally, LossForecast(merge=False))
        records = tracks.duplicates(settings.threshold(config), tiebreak)
    groups, _ = group_tracks(tracks, records, tiebreak)
    fields.update(lib, tracks.items, groups)

    for file in {tracks.file_of[item_id] for item_id in imported_ids if item_id in tracks.file_of}:
        if file.path in tally.failures:
            say(f"acd: cannot read {file.path}: {tally.failures[file.path]}")
    involved = [
        member
        for group in groups
        for member in group.members
        if member.model.id in imported_ids or member.kept_file.item.id in imported_ids
    ]
    for member in involved:
        _show_pair(member, imported_ids)
    if involved:
        ui.print_("acd: `beet acd-dupes` lists and removes copies")


def _show_pair(member: Member, imported_ids: Collection[int | None]) -> None:
    keeper = member.kept_file.item
    imported, other = (member.model, keeper) if member.model.id in imported_ids else (keeper, member.model)
    if other.id in imported_ids:
        verb = "was imported with"
    elif member.kind == PARTIAL:
        verb = "shares audio with"
    else:
        verb = "is already in the library as"
    position = "second" if other is keeper else "first"
    role = "keeper" if member.is_actionable((Kind.EXACT, Kind.NEAR_EXACT)) else "reference"
    ui.print_(f"acd: {describe.name(imported)} ({describe.quality(imported)})")
    ui.print_(f"     {verb} {describe.name(other)} ({describe.quality(other)});")
    ui.print_(f"     the {position} is the {role}, and the other is {member.relation}")
