"""Lists the groups on stdout: as a table for people, as a line for each copy, or as JSON."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING

from beets import ui
from beets.dbcore.query import PathQuery
from beets.library import Album
from beets.util.color import colorize

from acd_core import Kind, Match
from acd_core.cli.console import count, say

from . import describe, fields
from .members import KEEPER, LINK, items_of

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from beets.library import Item

    from .members import Group, Member, Passage

# The column of kinds is this wide, and the further lines of an entry are indented past it.
_KIND_WIDTH = 13
_INDENT = " " * (2 + _KIND_WIDTH)
_SAME_AUDIO = (Kind.EXACT, Kind.NEAR_EXACT, LINK)
_ALBUM_FACTS = ("albumartist", "album")
_TRACK_FACTS = ("artist", "album", "title", "format", "bitrate", "length")


def show_table(groups: Sequence[Group], passages: Sequence[Passage], kinds: Collection[Kind]) -> None:
    """Describe each group and passage. The members that may be acted on, given `kinds`, stand out in colour."""
    for group in groups:
        ui.print_(f"Group {group.keeper.id}")
        # If all of the members are other versions, acd does not say which to keep.
        role = KEEPER if _has_plain_copies(group) else "reference"
        _show_entry(colorize("text_success", role.ljust(_KIND_WIDTH)), group.keeper)
        for member in group.members:
            kind = member.kind.ljust(_KIND_WIDTH)
            note = member.relation
            if member.obstacle and member.kind in kinds:
                note += f"; left alone: {member.obstacle}"
            _show_entry(
                colorize("text_warning" if member.is_actionable(kinds) else "text_faint", kind), member.model, note
            )
        ui.print_()
    if passages:
        ui.print_("Shared passages")
        for passage, match in _in_order_of_time(passages):
            ui.print_(f"  {match.sentence(describe.name(passage.item), describe.name(passage.holder))}")
        ui.print_()


def _has_plain_copies(group: Group) -> bool:
    keeper_ids = {item.id for item in items_of(group.keeper)}
    return any(member.kind in _SAME_AUDIO and member.kept_file.item.id in keeper_ids for member in group.members)


def _show_entry(role: str, model: Item | Album, note: str = "") -> None:
    ui.print_(f"  {role}{describe.name(model)} ({describe.quality(model)})")
    if note:
        ui.print_(_INDENT + note)
    ui.print_(_INDENT + colorize("text_faint", describe.path(model)))


def _in_order_of_time(passages: Sequence[Passage]) -> list[tuple[Passage, Match]]:
    """Return every match with its passage, by the path of the track and then by where the match starts in it."""
    found = [(passage, match) for passage in passages for match in passage.matches]
    return sorted(found, key=lambda pair: (pair[1].query, pair[1].query_start))


def show_lines(groups: Sequence[Group], kinds: Collection[Kind], template: str, *, full: bool, counted: bool) -> None:
    """Print a line for each copy, from a beets format string.

    People pipe these lines to `rm`, so without `full` only the members that an action would take are listed.
    """
    n_hidden = 0
    # The lines below bypass the text layer, so whatever it holds must go first.
    sys.stdout.flush()
    for group in groups:
        if full:
            models = group.models
        else:
            models = [
                each.model for each in group.members if each.is_actionable(kinds) and _is_safe_to_pipe(each, template)
            ]
            n_hidden += len(group.members) - len(models)
        ending = f": {len(models)}\n" if counted else "\n"
        values = fields.values([group])
        for model in models:
            # An album is never stored with these fields, because its tracks would inherit them.
            shown = model.get_fresh_from_db() if isinstance(model, Album) else model
            fields.assign(shown, values[model.id])
            # As text, a byte that is not UTF-8 would be printed as "?", which a shell takes for a wildcard.
            sys.stdout.buffer.write(os.fsencode(format(shown, template) + ending))
    if n_hidden:
        say(f"Not shown: {count(n_hidden, 'member')} that would not be safe to delete. -F lists all")


def _is_safe_to_pipe(member: Member, template: str) -> bool:
    """Say whether deleting the path on the member's line would delete the member and nothing else."""
    model = member.model
    if "path" not in template:
        return True
    inside = model.db.items(PathQuery("path", model.path)) if isinstance(model, Album) else []
    return b"\n" not in model.path and not member.extra_tracks and all(item.album_id == model.id for item in inside)


def show_json(groups: Sequence[Group], passages: Sequence[Passage], kinds: Collection[Kind]) -> None:
    """Print one JSON object with the keys `groups` and `passages`."""
    listed_groups = [
        {
            "group": group.keeper.id,
            "keeper": _facts(group.keeper),
            "members": [_member_facts(member, kinds) for member in group.members],
        }
        for group in groups
    ]
    listed_passages = [
        {
            "item": _facts(passage.item),
            "holder": _facts(passage.holder),
            "matches": [match.record() for match in passage.matches],
        }
        for passage in passages
    ]
    ui.print_(json.dumps({"groups": listed_groups, "passages": listed_passages}, indent=2))


def _member_facts(member: Member, kinds: Collection[Kind]) -> dict[str, object]:
    return _facts(member.model) | {
        "kind": member.kind,
        "score": member.score,
        "relation": member.relation,
        "actionable": member.is_actionable(kinds),
        "matches": [match.record() for match in member.matches],
    }


def _facts(model: Item | Album) -> dict[str, object]:
    names = _ALBUM_FACTS if isinstance(model, Album) else _TRACK_FACTS
    return {"id": model.id, "path": os.fsdecode(model.path)} | {name: model[name] for name in names}
