"""Previews, confirms and carries out what was asked for. It is only ever handed members, never a keeper."""

from __future__ import annotations

import os
import sys
from collections import Counter
from itertools import chain, repeat
from typing import TYPE_CHECKING

from beets import ui, util
from beets.library import Album

from acd_core import AcdError
from acd_core.cli.console import complain, count, say
from acd_core.decoding.sources import File
from acd_core.duplicates.removal import RemovalError, check_unchanged
from acd_core.support.text import listed, printable

from . import fields, removing, words
from .labels import cover_file, owned_cover
from .losses import lost_with_member
from .merging import merge

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from beets.library import Item

    from .groups import Member
    from .settings import Actions

    # A member, and its keeper.
    Target = tuple[Member, Item | Album]


def act(targets: Sequence[Target], actions: Actions, *, ask: bool, pretend: bool) -> bool:
    """Return False if anything that was agreed to could not be done."""
    if not targets:
        say("There are no copies to act on")
        return True
    ui.print_(f"{'Would' if pretend else 'About to'} {_plan(actions, targets)}:")
    _preview(targets, actions)
    if pretend:
        return True
    if ask and actions.take_away:
        targets = _confirmed(targets)
    n_done = 0
    for member, keeper in targets:
        try:
            _apply(member, keeper, actions)
            n_done += 1
        except (AcdError, OSError, util.FilesystemError) as error:
            complain(f"stopped at {words.place(member.model)}: {printable(str(error))}")
    sys.stdout.flush()
    say(f"Done with {n_done:,} of {len(targets):,}" if targets else "Nothing was changed")
    return n_done == len(targets)


def _preview(targets: Sequence[Target], actions: Actions) -> None:
    items = [item for member, _ in targets for item in words.items_of(member.model)]
    extra_ids = {item.id for member, _ in targets for item in member.extras}
    for item in items:
        ui.print_(f"  {words.place(item)}" + " (which the keeper gains)" * (item.id in extra_ids))
    for album_id, n_leaving in Counter(item.album_id for item in items if item.album_id and actions.delete).items():
        if (album := items[0].db.get_album(album_id)) and n_leaving == len(album.items()) and owned_cover(album):
            ui.print_(f"  {printable(str(album.art_filepath))} (the cover)")
    for warning in _broken_albums(targets) if actions.take_away else ():
        ui.print_(warning)


def _plan(actions: Actions, targets: Sequence[Target]) -> str:
    steps = [
        (actions.merge, "merge", "into the keeper"),
        (actions.tag, "tag", f"with {'='.join(actions.tag or ())}"),
        (actions.copy_to, "copy", f"to {actions.copy_to}"),
        (actions.move_to, "move", f"to {actions.move_to}"),
        (actions.remove and not actions.delete, "remove", "from the library"),
        (actions.delete, "delete", "from the library and the disk"),
    ]
    number = count(len(targets), "album" if isinstance(targets[0][1], Album) else "track")
    objects = chain([number], repeat("it" if len(targets) == 1 else "them"))
    return printable(", then ".join(f"{verb} {next(objects)} {rest}" for wanted, verb, rest in steps if wanted))


def _broken_albums(targets: Sequence[Target]) -> Iterator[str]:
    leaving = [(member.model, keeper) for member, keeper in targets if not isinstance(keeper, Album)]
    n_leaving = Counter(item.album_id for item, _ in leaving)
    # A track that was imported into one album twice leaves no gap.
    gaps = {item.album_id: item for item, keeper in leaving if item.album_id and _slot(item) != _slot(keeper)}
    for album_id, item in gaps.items():
        if album := item.db.get_album(album_id):
            n_tracks, name = len(album.items()), words.name(album)
            if n_leaving[album_id] < n_tracks:
                yield f"This leaves {name} incomplete: it loses {n_leaving[album_id]} of its {n_tracks} tracks"
            else:
                yield f"This takes the whole of {name}"


def _slot(item: Item | Album) -> tuple[object, ...]:
    return item.album_id, item.disc, item.track or item.id


def _confirmed(targets: Sequence[Target]) -> Sequence[Target]:
    # Unlike `beet rm`, a bare Enter is not a yes.
    answer = ui.input_options(("y", "n", "s"), True, "Go ahead? (yes/no/select)", "Enter Y, N or S:")
    if answer != "s":
        return targets if answer == "y" else []
    chosen = [
        target
        for target in targets
        if ui.input_yn(f"{words.name(target[0].model)} at {words.place(target[0].model)}? (y/n)", True)
    ]
    warnings = "\n".join(_broken_albums(chosen))
    return chosen if not warnings or ui.input_yn(f"{warnings}\nGo ahead? (y/n)", True) else []


def _apply(member: Member, keeper: Item | Album, actions: Actions) -> None:
    # The question may have waited for hours.
    model, keeper = _reloaded(member, keeper)
    check_unchanged([*_copies(member), *_keepers(member)])
    # An album's cover and fields go with its last track.
    album = words.album_of(model)
    ending = album if album and (album is model or len(album.items()) == 1) else None
    adopted = merge(member, keeper, ending) if actions.merge else []
    if actions.take_away:
        # This also shows that merging did all that the listing took for granted.
        _reloaded(member, keeper)
        if lost := lost_with_member(member, ending, merge=False):
            raise RemovalError(f"its keeper lacks {listed(lost)}")
    if actions.tag:
        fields.tag(model, *actions.tag)
    if actions.copy_to:
        for item in words.items_of(model):
            _copy(item.path, target := item.destination(basedir=os.fsencode(actions.copy_to)))
        if ending and ending.artpath and os.path.exists(ending.artpath):
            _copy(ending.artpath, os.path.join(os.path.dirname(target), os.path.basename(ending.artpath)))
    if actions.take_away:
        _take_away(member, model, ending, adopted, actions)


def _reloaded(member: Member, keeper: Item | Album) -> tuple[Item | Album, Item | Album]:
    """Return the member and its keeper as beets has them now, if they still have the files that were compared."""
    for file in {*chain(*member.pairs), *member.extra_files}:
        file.reload()
    if not isinstance(member.model, Album):
        file, kept = member.pairs[0]
        return file.item, kept.item
    compared = {*(file.item.id for file, _ in member.pairs), *(item.id for item in member.extras)}
    if {item.id for item in member.model.items()} != compared:
        raise RemovalError("it has gained tracks since it was compared")
    return member.model.get_fresh_from_db(), keeper


def _copies(member: Member) -> list[File]:
    files = [*(file for file, _ in member.pairs), *member.extra_files]
    return [name for file in files for name in file.stamped()]


def _keepers(member: Member) -> list[File]:
    return [name for _, kept in member.pairs for name in kept.stamped()]


def _take_away(
    member: Member, model: Item | Album, ending: Album | None, adopted: Sequence[Item], actions: Actions
) -> None:
    copies, keepers = _copies(member), [*_keepers(member), *(File.at(item.filepath) for item in adopted)]
    owned = owned_cover(ending) if ending else None
    # A track moves by itself, and only an album takes its cover along.
    cover = owned if actions.delete or (actions.move_to and isinstance(model, Album)) else None
    if cover:
        # Two albums can have one cover through two mounts, just as they can one track.
        copies.append(cover)
        if (kept_album := member.pairs[0][1].item.get_album()) and (kept_cover := cover_file(kept_album)):
            keepers.append(kept_cover)
    if actions.move_to or actions.delete:
        _check_writable(copies)
    if actions.delete:
        removing.delete(model.db, copies, keepers)
        return
    removing.remover(model.db).prove(copies, keepers)
    if actions.move_to:
        for item in words.items_of(model):
            removing.move_track(item, os.fsencode(actions.move_to))
        if ending and cover:
            removing.move_cover(ending, cover)
        elif ending and not owned:
            # Or deleting the moved album later would take the cover of the one that stays.
            ending.artpath = None
            ending.store(inherit=False)
    if actions.remove:
        model.remove()


def _copy(source: bytes, target: bytes) -> None:
    util.mkdirall(target)
    util.copy(source, util.unique_path(target))


def _check_writable(files: Sequence[File]) -> None:
    if not all(os.access(file.path.parent, os.W_OK) for file in files):
        raise RemovalError("its folder is read-only")
