"""`beet acd-dupes`, from start to finish: it searches, lists the groups, and acts on the copies."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from beets import ui
from beets.library import Album, Item

from acd_core import UsageError
from acd_core.cli.console import ShownTally, count, say

from . import describe, fields, listing, settings
from .acting import Target, act
from .albums import AlbumGrouper
from .groups import group_tracks
from .images import with_images
from .losses import LossForecast
from .members import items_of
from .tracks import Tracks

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from optparse import Values

    from beets.library import Library
    from confuse import ConfigView

    from acd_core import Kind

    from .members import Group, Passage

# The exit status with which shells report Ctrl-C.
_INTERRUPTED = 130


def dupes(lib: Library, config: ConfigView, options: Values, query: list[str]) -> int:
    """Run the command and return its exit status, which is 1 if something could not be read or done."""
    config.set_args(options)
    tally = ShownTally()
    try:
        return 0 if _run(lib, config, options, query, tally) else 1
    except KeyboardInterrupt:
        # beets itself would exit in silence, and with status 0.
        tally.hide()
        say(f"Interrupted: {tally.summary()}. What was analysed is kept for the next run")
        return _INTERRUPTED


def _run(lib: Library, config: ConfigView, options: Values, query: list[str], tally: ShownTally) -> bool:
    actions = settings.Actions.read(config)
    kinds = settings.kinds(config)
    threshold = settings.threshold(config)
    by_album = config["album"].get(bool)
    item_tiebreak = settings.tiebreak(lib, config, Item)
    album_tiebreak = settings.tiebreak(lib, config, Album) if by_album else item_tiebreak
    # The query is run before the search changes the `acd_` fields, since it may use them.
    selected = _select(lib, query, by_album=by_album)
    is_verdict = options.distinct or options.undo_distinct
    if is_verdict:
        _check_verdict(selected, pretend=options.pretend)
    is_query_unmatched = bool(query) and not selected
    if is_query_unmatched:
        say(f"No {'album' if by_album else 'track'} matches the query")

    losses = LossForecast(merge=actions.merge)
    with settings.open_index(lib, config) as index:
        tracks = Tracks(lib.items(), index, tally, losses)
        if is_verdict:
            tracks.mark_distinct(items_of(selected[0]), items_of(selected[1]), distinct=not options.undo_distinct)
        records = tracks.duplicates(threshold, item_tiebreak)
        groups, passages = group_tracks(tracks, records, item_tiebreak)
        fields.update(lib, tracks.items, groups, store=not options.pretend)
        if is_verdict:
            verdict = "are not duplicates" if options.distinct else "may be duplicates again"
            ui.print_(f"{describe.name(selected[0])} and {describe.name(selected[1])} {verdict}")
            return True
        if by_album:
            groups = AlbumGrouper(lib.albums(), tracks, groups, album_tiebreak, merge=actions.merge).groups(threshold)
            groups = sorted(with_images(groups, tracks, records), key=lambda group: describe.name(group.keeper))
            passages = []
    if query:
        groups, passages = _narrowed({model.id for model in selected}, groups, passages)
    losses.hold_back([member for group in groups for member in group.members if member.is_actionable(kinds)])

    _list(groups, passages, kinds, config, options)
    if is_query_unmatched:
        # "0 groups" would suggest that what the user meant to name has no copies.
        say(tally.summary())
    else:
        say(f"{count(len(groups), 'group')}, {count(len(passages), 'shared passage')}; {tally.summary()}")

    all_done = True
    if actions:
        # With --json, stdout holds nothing but the JSON.
        with redirect_stdout(sys.stderr if options.json else sys.stdout):
            all_done = act(_targets(groups, kinds), actions, ask=not options.yes, pretend=options.pretend)
    return all_done and not tally.failures


def _select(lib: Library, query: list[str], *, by_album: bool) -> Sequence[Item | Album]:
    if not query:
        return []
    return list(lib.albums(query)) if by_album else list(lib.items(query))


def _check_verdict(selected: Sequence[Item | Album], *, pretend: bool) -> None:
    if pretend:
        raise UsageError("a verdict cannot be pretended")
    if len(selected) != 2:
        raise UsageError(f"the query must match exactly two, as `id:3 , id:8` does; it matches {len(selected)}")


def _narrowed(
    ids: Collection[int | None], groups: Sequence[Group], passages: Sequence[Passage]
) -> tuple[list[Group], list[Passage]]:
    """Keep the groups and passages that involve one of `ids`. In those groups, hold back every other member."""
    groups = [group for group in groups if any(model.id in ids for model in group.models)]
    for group in groups:
        for member in group.members:
            if member.model.id not in ids and not member.obstacle:
                member.obstacle = "it does not match the query"
    return groups, [passage for passage in passages if passage.item.id in ids or passage.holder.id in ids]


def _list(
    groups: Sequence[Group], passages: Sequence[Passage], kinds: Collection[Kind], config: ConfigView, options: Values
) -> None:
    template = "$path" if config["path"].get(bool) and not options.format else settings.text(config["format"])
    counted = config["count"].get(bool)
    if options.json:
        listing.show_json(groups, passages, kinds)
    elif template or counted:
        listing.show_lines(groups, kinds, template, full=config["full"].get(bool), counted=counted)
    else:
        listing.show_table(groups, passages, kinds)
    # The closing count goes to stderr, and must come after the listing where the two streams are merged.
    sys.stdout.flush()


def _targets(groups: Sequence[Group], kinds: Collection[Kind]) -> list[Target]:
    """Return the members to act on, in a safe order.

    An edit can be both a target and the reference of its own copies. Such a member comes last, because the removal of
    a copy checks that its reference is still there.
    """
    targets = [
        Target(member, group.keeper) for group in groups for member in group.members if member.is_actionable(kinds)
    ]
    references = {kept for target in targets for _, kept in target.member.pairs}
    return sorted(targets, key=lambda target: any(file in references for file, _ in target.member.pairs))
