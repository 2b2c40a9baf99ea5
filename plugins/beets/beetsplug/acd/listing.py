"""Groups on stdout: in words, a line for each copy, or as JSON."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING

from beets import ui
from beets.dbcore.query import PathQuery
from beets.library import Album
from beets.util.color import colorize

from acd_core import Kind
from acd_core.cli.console import count, say

from . import fields, words
from .groups import KEEPER, LINK, is_actionable

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from beets.library import Item

    from .groups import Group, Member, Passage

_INDENT = " " * 15
_SAME_AUDIO = (Kind.EXACT, Kind.NEAR_EXACT, LINK)
_ALBUM_FACTS = ("albumartist", "album")
_TRACK_FACTS = ("artist", "album", "title", "format", "bitrate", "length")


def table(groups: Sequence[Group], passages: Sequence[Passage], kinds: Collection[Kind]) -> None:
    for group in groups:
        ui.print_(f"Group {group.keeper.id}")
        ids = {item.id for item in words.items_of(group.keeper)}
        # Of two versions neither is the one to keep.
        has_copies = any(each.kind in _SAME_AUDIO and each.pairs[0][1].item.id in ids for each in group.members)
        _entry(colorize("text_success", f"{KEEPER if has_copies else 'reference':<13}"), group.keeper)
        for member in group.members:
            role = colorize("text_warning" if is_actionable(member, kinds) else "text_faint", f"{member.kind:<13}")
            held = f"; left alone: {member.obstacle}" if member.obstacle and member.kind in kinds else ""
            _entry(role, member.model, member.relation + held)
        ui.print_()
    if passages:
        ui.print_("Shared passages")
        for passage in passages:
            for match in passage.matches:
                ui.print_(f"  {match.sentence(words.name(passage.item), words.name(passage.holder))}")
        ui.print_()


def lines(groups: Sequence[Group], kinds: Collection[Kind], template: str, *, full: bool, counted: bool) -> None:
    """Without `full`, list only what an action would take: people pipe this to `rm`."""
    n_hidden = 0
    sys.stdout.flush()
    for group in groups:
        safe = [each.model for each in group.members if is_actionable(each, kinds) and _stands_alone(each, template)]
        models = group.models if full else safe
        n_hidden += 0 if full else len(group.members) - len(models)
        values = fields.values([group])
        for model in models:
            # An album is never stored with these fields, because its tracks would inherit them.
            shown = model.get_fresh_from_db() if isinstance(model, Album) else model
            fields.assign(shown, values[model.id])
            # As bytes, or a name that is not UTF-8 would come out as a wildcard.
            sys.stdout.buffer.write(os.fsencode(format(shown, template) + f": {len(models)}" * counted + "\n"))
    if n_hidden:
        say(f"Not shown: {count(n_hidden, 'member')} that would not be safe to delete. -F lists all")


def _stands_alone(member: Member, template: str) -> bool:
    """Say whether deleting what the line names would take nothing else."""
    model = member.model
    if "path" not in template:
        return True
    inside = model.db.items(PathQuery("path", model.path)) if isinstance(model, Album) else []
    return b"\n" not in model.path and not member.extras and all(item.album_id == model.id for item in inside)


def as_json(groups: Sequence[Group], passages: Sequence[Passage], kinds: Collection[Kind]) -> None:
    listed_groups = [
        {
            "group": group.keeper.id,
            "keeper": _facts(group.keeper),
            "members": [
                _facts(member.model)
                | {"kind": member.kind, "score": member.score, "relation": member.relation}
                | {"actionable": is_actionable(member, kinds), "matches": [each.record() for each in member.matches]}
                for member in group.members
            ],
        }
        for group in groups
    ]
    listed_passages = [
        {"item": _facts(each.item), "holder": _facts(each.holder), "matches": [m.record() for m in each.matches]}
        for each in passages
    ]
    ui.print_(json.dumps({"groups": listed_groups, "passages": listed_passages}, indent=2))


def _entry(role: str, model: Item | Album, *notes: str) -> None:
    ui.print_(f"  {role}{words.name(model)} ({words.quality(model)})")
    for note in notes:
        ui.print_(_INDENT + note)
    ui.print_(_INDENT + colorize("text_faint", words.place(model)))


def _facts(model: Item | Album) -> dict[str, object]:
    names = _ALBUM_FACTS if isinstance(model, Album) else _TRACK_FACTS
    return {"id": model.id, "path": os.fsdecode(model.path)} | {name: model[name] for name in names}
