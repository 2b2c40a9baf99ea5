"""Carries out a plan. Just before each copy goes, its keepers are proven to be other files, and unchanged."""

from __future__ import annotations

import errno
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from acd_core.cleaning.plan import Plan, Removal
from acd_core.decoding.sources import File, audio_suffixes, audio_under
from acd_core.duplicates.removal import RemovalError, Remover, check_unchanged
from acd_core.errors import cause_of
from acd_core.plugins import installed_plugins
from acd_core.support.files import remove_empty_folders
from acd_core.tally import Tally


class Destination(Protocol):
    """Where copies go: a `HoldingFolder` or the `Trash`."""

    # This keeps its journal where the destination's next run will look for it.
    remover: Remover

    def receiving(self, plan: Plan) -> AbstractContextManager[None]:
        """Make ready for a plan's files, which are taken inside the block."""

    def take(self, file: File) -> None: ...


@dataclass
class Outcome:
    """What has been done so far. The caller holds it, so that it can still report after an interruption."""

    moved: list[File] = field(default_factory=list)
    # The files that were left where they are, each with the cause.
    failures: dict[str, str] = field(default_factory=dict)
    # Whether the run stopped early, because the destination has no more room.
    is_full: bool = False


def apply_plan(plan: Plan, destination: Destination, outcome: Outcome, tally: Tally) -> None:
    """Move the copies and then their companions, and remove the folders that this has emptied."""
    suffixes = audio_suffixes(installed_plugins())
    steps = sorted([*plan.removals, *plan.companions], key=_order)
    with destination.receiving(plan):
        try:
            for step in tally.track(steps, "Moving", len(steps)):
                is_still_needed = step.is_companion and any(audio_under(step.copy.path.parent, suffixes))
                if not is_still_needed:
                    _move(step, destination, outcome)
                if outcome.is_full:
                    break
        finally:
            remove_empty_folders({file.path.parent for file in outcome.moved}, plan.searched)


def _order(removal: Removal) -> tuple[int, str, bool]:
    """Sort subfolders first, and each folder's companions straight after its audio, so that few are ever left alone."""
    return -len(removal.copy.path.parts), str(removal.copy.path.parent), removal.is_companion


def _move(removal: Removal, destination: Destination, outcome: Outcome) -> None:
    try:
        if not os.access(removal.copy.path.parent, os.W_OK):
            raise RemovalError("its folder is read-only")
        if removal.is_companion:
            check_unchanged([removal.copy])
        else:
            destination.remover.prove([removal.copy], removal.keepers)
        destination.take(removal.copy)
        outcome.moved.append(removal.copy)
    except (RemovalError, OSError) as error:
        outcome.failures[removal.copy.name] = cause_of(error)
        outcome.is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
