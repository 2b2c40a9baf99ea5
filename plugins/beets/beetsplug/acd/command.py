"""What `beet acd-dupes` and an import do, from start to finish."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from beets import ui
from beets.library import Album, Item

from acd_core import Kind, UsageError
from acd_core.cli.console import ShownTally, count, say

from . import fields, listing, settings, words
from .acting import act
from .albums import Albums
from .groups import PARTIAL, group_tracks, is_actionable
from .losses import hold_back
from .tracks import Tracks, open_index

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from optparse import Values

    from beets.library import Library
    from confuse import ConfigView

    from .groups import Group, Passage


def dupes(lib: Library, config: ConfigView, options: Values, query: list[str]) -> bool:
    """Return False if something could not be read or done."""
    config.set_args(options)
    actions, kinds, threshold = settings.Actions.read(config), settings.kinds(config), settings.threshold(config)
    by_album, marking = config["album"].get(bool), options.distinct or options.undo_distinct
    item_tiebreak = settings.tiebreak(lib, config, Item)
    album_tiebreak = settings.tiebreak(lib, config, Album) if by_album else item_tiebreak
    # Chosen before the fields change, since the query may use them.
    asked: Sequence[Item | Album] = list((lib.albums if by_album else lib.items)(query)) if query else []
    if marking and (len(asked) != 2 or options.pretend):
        raise UsageError(
            "a verdict cannot be pretended"
            if options.pretend
            else f"the query must match exactly two, as `id:3 , id:8` does; it matches {len(asked)}"
        )
    if query and not asked:
        say(f"No {'album' if by_album else 'track'} matches the query")

    tally = ShownTally()
    with open_index(lib, settings.effort(config)) as index:
        tracks = Tracks(lib.items(), index, tally, merge=actions.merge)
        if marking:
            tracks.mark_distinct(*map(words.items_of, asked), distinct=not options.undo_distinct)
        groups, passages = group_tracks(tracks, tracks.duplicates(threshold, item_tiebreak), item_tiebreak)
        fields.update(lib, tracks.items, groups, store=not options.pretend)
        if marking:
            verdict = "are not duplicates" if options.distinct else "may be duplicates again"
            ui.print_(f"{words.name(asked[0])} and {words.name(asked[1])} {verdict}")
            return True
        if by_album:
            groups = Albums(lib.albums(), tracks, groups).groups(threshold, album_tiebreak, merge=actions.merge)
            passages = []
    if query:
        groups, passages = _concerning({model.id for model in asked}, groups, passages)
    members = [member for group in groups for member in group.members]
    hold_back([member for member in members if is_actionable(member, kinds)], merge=actions.merge)

    template = "$path" if config["path"].get(bool) and not options.format else settings.text(config["format"])
    if options.json:
        listing.as_json(groups, passages, kinds)
    elif template or config["count"].get(bool):
        listing.lines(groups, kinds, template, full=config["full"].get(bool), counted=config["count"].get(bool))
    else:
        listing.table(groups, passages, kinds)
    sys.stdout.flush()
    say(f"{count(len(groups), 'group')}, {count(len(passages), 'shared passage')}; {tally.summary()}")

    targets = [(member, group.keeper) for group in groups for member in group.members if is_actionable(member, kinds)]
    # A file that goes on purpose must outlast its own copies, whose removal checks that it is still there.
    references = {kept for member, _ in targets for _, kept in member.pairs}
    targets.sort(key=lambda target: any(file in references for file, _ in target[0].pairs))
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        acted = not actions or act(targets, actions, ask=not options.yes, pretend=options.pretend)
    return acted and not tally.failures


def check_imports(lib: Library, config: ConfigView, ids: Collection[int | None]) -> None:
    tally, tiebreak = _ImportTally(), settings.tiebreak(lib, config, Item)
    with open_index(lib, settings.effort(config)) as index:
        tracks = Tracks(lib.items(), index, tally, merge=False)
        records = tracks.duplicates(settings.threshold(config), tiebreak)
    groups, _ = group_tracks(tracks, records, tiebreak)
    fields.update(lib, tracks.items, groups)
    for file in {tracks.file_of[id_] for id_ in ids if id_ in tracks.file_of}:
        if file.path in tally.failures:
            say(f"acd: cannot read {file.path}: {tally.failures[file.path]}")
    pairs = [(member.pairs[0][1].item, member) for group in groups for member in group.members]
    news = [(keeper, member) for keeper, member in pairs if keeper.id in ids or member.model.id in ids]
    for keeper, member in news:
        new, old = (member.model, keeper) if member.model.id in ids else (keeper, member.model)
        held = (
            "was imported with"
            if old.id in ids
            else "shares audio with"
            if member.kind == PARTIAL
            else "is already in the library as"
        )
        ui.print_(f"acd: {words.name(new)} ({words.quality(new)})")
        ui.print_(f"     {held} {words.name(old)} ({words.quality(old)});")
        role = "keeper" if is_actionable(member, (Kind.EXACT, Kind.NEAR_EXACT)) else "reference"
        ui.print_(
            f"     the {'second' if old is keeper else 'first'} is the {role}, and the other is {member.relation}"
        )
    if news:
        ui.print_("acd: `beet acd-dupes` lists and removes copies")


class _ImportTally(ShownTally):
    def warn(self, message: str) -> None:
        """Faults elsewhere in the library are not this import's business."""


def _concerning(
    ids: Collection[int | None], groups: Sequence[Group], passages: Sequence[Passage]
) -> tuple[list[Group], list[Passage]]:
    groups = [group for group in groups if any(model.id in ids for model in group.models)]
    for member in (member for group in groups for member in group.members if member.model.id not in ids):
        member.obstacle = member.obstacle or "it does not match the query"
    return groups, [each for each in passages if each.item.id in ids or each.holder.id in ids]
