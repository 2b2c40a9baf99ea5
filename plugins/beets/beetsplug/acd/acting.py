"""Previews the actions that the user asked for, asks for consent, and reports what was done."""

from __future__ import annotations

import sys
from collections import Counter
from itertools import chain, repeat
from typing import TYPE_CHECKING, NamedTuple

from beets import ui, util
from beets.library import Album, Item

from acd_core import AcdError
from acd_core.cli.console import complain, count, say
from acd_core.support.text import listed, printable

from . import describe
from .applying import apply_actions
from .labels import owned_cover
from .members import Member, items_of

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from .settings import Actions


class Target(NamedTuple):
    """A member to act on, and the keeper of its group. A keeper is never a target itself."""

    member: Member
    keeper: Item | Album


def act(targets: Sequence[Target], actions: Actions, *, ask: bool, pretend: bool) -> bool:
    """Show what would be done and, unless `pretend`, do it. Return False if anything that was agreed to failed."""
    if not targets:
        say("There are no copies to act on")
        return True
    ui.print_(f"{'Would' if pretend else 'About to'} {_plan(actions, targets)}:")
    _preview(targets, actions)
    if pretend:
        return True
    # The paths are noted now, because an album no longer has one once its tracks have been removed.
    paths = {member: describe.path(member.model) for member, _ in targets}
    if ask and actions.take_away:
        try:
            targets = _confirmed(targets)
        except KeyboardInterrupt:
            say("Nothing was changed")
            raise
    if not targets:
        say("Nothing was changed")
        return True
    return _apply_all(targets, actions, paths)


def _apply_all(targets: Sequence[Target], actions: Actions, paths: Mapping[Member, str]) -> bool:
    """Act on each target in turn, and close with a count. After Ctrl-C, also name the targets that were finished."""
    done_paths: list[str] = []
    for member, keeper in targets:
        path = paths[member]
        try:
            apply_actions(member, keeper, actions)
            done_paths.append(path)
        except (AcdError, OSError, util.FilesystemError) as error:
            complain(f"stopped at {path}: {printable(str(error))}")
        except KeyboardInterrupt:
            sys.stdout.flush()
            outcome = listed([step.past_tense for step in _steps(actions)])
            for done_path in done_paths:
                say(f"Already {outcome}: {done_path}")
            say(f"Done with {len(done_paths):,} of {len(targets):,}, and stopped part of the way through {path}")
            raise
    sys.stdout.flush()
    say(f"Done with {len(done_paths):,} of {len(targets):,}")
    return len(done_paths) == len(targets)


class _Step(NamedTuple):
    """The words for one action, as in "move", "moved" and "to /backup"."""

    verb: str
    past_tense: str
    rest: str


def _steps(actions: Actions) -> Iterator[_Step]:
    if actions.merge:
        yield _Step("merge", "merged", "into the keeper")
    if actions.tag:
        yield _Step("tag", "tagged", f"with {'='.join(actions.tag)}")
    if actions.copy_to:
        yield _Step("copy", "copied", f"to {actions.copy_to}")
    if actions.move_to:
        yield _Step("move", "moved", f"to {actions.move_to}")
    if actions.delete:
        yield _Step("delete", "deleted", "from the library and the disk")
    elif actions.remove:
        yield _Step("remove", "removed", "from the library")


def _plan(actions: Actions, targets: Sequence[Target]) -> str:
    """Return a phrase such as "merge 2 tracks into the keeper, then delete them from the library and the disk"."""
    counted = count(len(targets), "album" if isinstance(targets[0].keeper, Album) else "track")
    objects = chain([counted], repeat("it" if len(targets) == 1 else "them"))
    return printable(", then ".join(f"{step.verb} {next(objects)} {step.rest}" for step in _steps(actions)))


def _preview(targets: Sequence[Target], actions: Actions) -> None:
    items = [item for member, _ in targets for item in items_of(member.model)]
    extra_ids = {item.id for member, _ in targets for item in member.extra_tracks}
    for item in items:
        note = " (which the keeper gains)" if item.id in extra_ids else ""
        ui.print_(f"  {describe.path(item)}{note}")
    if actions.delete:
        for album_id, n_leaving in Counter(item.album_id for item in items if item.album_id).items():
            album = items[0].db.get_album(album_id)
            if album and n_leaving == len(album.items()) and owned_cover(album):
                ui.print_(f"  {printable(str(album.art_filepath))} (the cover)")
    if actions.take_away:
        for warning in _album_warnings(targets):
            ui.print_(warning)


def _album_warnings(targets: Sequence[Target]) -> Iterator[str]:
    """Yield a sentence for each album that the removal of single tracks would leave incomplete or empty."""
    leaving = [(member.model, keeper) for member, keeper in targets if not isinstance(keeper, Album)]
    n_leaving = Counter(item.album_id for item, _ in leaving)
    # A track that was imported into one album twice leaves no gap, because its keeper has the same position.
    gaps = {item.album_id: item for item, keeper in leaving if item.album_id and _position(item) != _position(keeper)}
    for album_id, item in gaps.items():
        if album := item.db.get_album(album_id):
            name = describe.name(album)
            n_tracks = len(album.items())
            if n_leaving[album_id] < n_tracks:
                yield f"This leaves {name} incomplete: it loses {n_leaving[album_id]} of its {n_tracks} tracks"
            else:
                yield f"This takes the whole of {name}"


def _position(item: Item | Album) -> tuple[object, ...]:
    """Say where a track stands on its album. A track without a number shares its position with no other."""
    return item.album_id, item.disc, item.track or item.id


def _confirmed(targets: Sequence[Target]) -> Sequence[Target]:
    """Ask the user, and return the targets that they agree to."""
    # Unlike in `beet rm`, a bare Enter does not mean yes.
    answer = ui.input_options(
        ("y", "n", "s"), require=True, prompt="Go ahead? (yes/no/select)", fallback_prompt="Enter Y, N or S:"
    )
    if answer == "y":
        return targets
    if answer == "n":
        return []
    chosen = []
    for target in targets:
        model = target.member.model
        if ui.input_yn(f"{describe.name(model)} at {describe.path(model)}? (y/n)", require=True):
            chosen.append(target)
    warnings = "\n".join(_album_warnings(chosen))
    if warnings and not ui.input_yn(f"{warnings}\nGo ahead? (y/n)", require=True):
        return []
    return chosen
