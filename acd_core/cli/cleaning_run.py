"""One run of `acd clean`: it makes a plan, previews it, asks for consent, and reports what was done."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from rich.filesize import decimal
from typer import Exit

from acd_core.cleaning.apply import Outcome, apply_plan
from acd_core.cleaning.decisions import read_decisions
from acd_core.cleaning.holding_folder import HoldingFolder
from acd_core.cleaning.plan import Plan, Removal, make_plan, removals_of
from acd_core.cleaning.trash import Trash
from acd_core.cli import default_library, new_library
from acd_core.cli.console import ShownTally, complain, count, say
from acd_core.cli.lines import short
from acd_core.cli.output import NOTHING_SEARCHED
from acd_core.decoding.discarded import holds_discarded_files
from acd_core.decoding.sources import absolute
from acd_core.duplicates.protection import Protection
from acd_core.errors import LibraryError, UsageError
from acd_core.library import Library
from acd_core.records import Effort
from acd_core.support.files import freed_bytes
from acd_core.support.text import printable


class CleaningRun:
    """Moves copies `to` a folder or to the `trash`. With neither, it only previews."""

    def __init__(self, to: Path | None, *, trash: bool, protect: Sequence[Path], ask: bool) -> None:
        self._destination = HoldingFolder(to) if to else Trash() if trash else None
        self._protect = protect
        self._ask = ask
        if self._destination:
            for path in self._destination.remover.recover():
                complain(f"an interrupted run renamed a copy to {path}, and it cannot be given its name back yet")

    def search(
        self, paths: Sequence[Path], db: Path | None, effort: Effort, jobs: int | None, track: str | None
    ) -> None:
        """Search `paths` as `dupes` does, and take away the removable copies."""
        # A pattern such as * also names the folder that an earlier run has moved copies to.
        for path in (discarded := [path for path in paths if holds_discarded_files(str(absolute(path)))]):
            complain(f"{path} holds discarded files, so it is not searched")
        paths = [path for path in paths if path not in discarded]
        searched = [str(absolute(path)) for path in paths]
        protection = Protection(self._protect)
        self._check_destination(searched, protection, has_moves=True)
        db = db or default_library.holding(searched)
        with new_library.given_or_temporary(db, paths, effort=effort, jobs=jobs, track=track) as library:
            tally = ShownTally()
            try:
                with default_library.verdicts_followed(library) if db is None else nullcontext():
                    records = library.duplicates(paths, protect=self._protect, tally=tally)
            finally:
                tally.hide()
            say(tally.summary())
            plan = make_plan(removals_of(records, library.entries()), searched, protection)
            if not tally.found_audio:
                say(NOTHING_SEARCHED)
            elif self._agreed(plan):
                self._apply(plan, library if db else None)
        if tally.failures:
            raise Exit(1)

    def follow_decisions(self, path: Path, db: Path | None) -> None:
        """Apply what a person has saved from the report."""
        decisions = read_decisions(path)
        protection = Protection([*self._protect, *decisions.protect])
        self._check_destination(decisions.searched, protection, has_moves=bool(decisions.removals))
        if decisions.n_gone:
            say(f"{count(decisions.n_gone, 'file')} of the plan had gone already")
        plan = make_plan(decisions.removals, decisions.searched, protection)
        if db is None and decisions.db and new_library.library_exists(decisions.db):
            db = decisions.db
        with Library(db, create=False) if db else nullcontext() as library:
            if not self._agreed(plan, decisions.distinct):
                return
            if decisions.distinct:
                with nullcontext(library) if library else Library(os.environ.get("ACD_DB") or None) as of_verdicts:
                    for one, other in decisions.distinct:
                        of_verdicts.mark_distinct(one, other)
                say(f"Marked {count(len(decisions.distinct), 'pair')} as not duplicates")
            self._apply(plan, library)

    def _check_destination(self, searched: Sequence[str], protection: Protection, *, has_moves: bool) -> None:
        if isinstance(self._destination, HoldingFolder):
            self._destination.check_apart_from(searched, protection)
        elif self._destination is None and has_moves and not self._ask:
            raise UsageError("say where the copies go, with --to DIR or --trash")

    @property
    def _place(self) -> str:
        if isinstance(self._destination, HoldingFolder):
            return f" to {short(str(self._destination.path))}"
        return " to the trash" if self._destination else ""

    def _agreed(self, plan: Plan, distinct: Sequence[tuple[str, str]] = ()) -> bool:
        """Show the plan, and say whether to carry it out."""
        # rich would take seconds over the lines of a large plan.
        sys.stdout.writelines(f"{line}\n" for line in _preview(plan, distinct))
        sys.stdout.flush()
        if not plan.removals and not distinct:
            say("There is nothing to move")
            return False
        if plan.removals:
            print(f"To move{self._place}: {_describe(plan)}", flush=True)
        if plan.removals and self._destination is None:
            say("Nothing was changed. To move them, add --to DIR or --trash")
            return False
        if not self._ask:
            return True
        if not (sys.stdin and sys.stdin.isatty()):
            say("Nothing was changed, because there is no terminal to ask on. To go ahead, add --yes")
            return False
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return True
        say("Nothing was changed")
        return False

    def _apply(self, plan: Plan, library: Library | None) -> None:
        if not (self._destination and plan.removals):
            return
        outcome, tally = Outcome(), ShownTally()
        try:
            apply_plan(plan, self._destination, outcome, tally)
        finally:
            tally.hide()
            self._report(plan, outcome)
        if library:
            # A library that cannot be written to only goes on listing the files, as it would after any other move.
            with suppress(LibraryError):
                library.remove([file.name for file in outcome.moved])
        if outcome.failures:
            raise Exit(1)

    def _report(self, plan: Plan, outcome: Outcome) -> None:
        for path, cause in outcome.failures.items():
            complain(f"{short(path)} stays: {cause}")
        if outcome.is_full:
            complain("the disk is full, so the rest stay too. Make room, and run the same command again")
        n_bytes = sum(file.stamp.size_bytes for file in outcome.moved)
        say(f"Moved {len(outcome.moved):,} of {count(len(plan.files), 'file')}{self._place}, {decimal(n_bytes)}")
        if outcome.moved and isinstance(self._destination, HoldingFolder):
            folder = shlex.quote(short(str(self._destination.path)))
            say(f"Delete them from there to free the space, or put them back with `acd clean --undo {folder}`")


def undo(folder: Path) -> None:
    tally = ShownTally()
    try:
        undone = HoldingFolder(folder).undo(tally)
    finally:
        tally.hide()
    sys.stdout.writelines(f"{short(path)}\n" for path in sorted(undone.restored))
    sys.stdout.flush()
    for path in undone.absent:
        complain(f"{short(path)} is no longer in {folder}")
    for path, cause in undone.failures.items():
        complain(f"cannot put back {short(path)}: {cause}")
    say(f"Put back {count(len(undone.restored), 'file')}")
    if undone.failures or undone.absent:
        raise Exit(1)


def _preview(plan: Plan, distinct: Sequence[tuple[str, str]]) -> Iterator[str]:
    for removal in sorted([*plan.removals, *plan.companions], key=lambda each: os.path.split(each.copy.name)):
        yield f"{short(removal.copy.name)}  ({decimal(removal.copy.stamp.size_bytes)})"
        yield f"    {printable(removal.reason)}{_keepers(removal)}"
    for path, reason in plan.held_back.items():
        yield f"{short(path)} stays: {printable(reason)}"
    for one, other in distinct:
        yield f"Not duplicates: {short(one)} and {short(other)}"
    for folder, n_leaving, n_tracks in plan.gaps:
        yield f"This leaves {short(folder)} incomplete: it loses {n_leaving:,} of its {n_tracks:,} tracks"


def _keepers(removal: Removal) -> str:
    if removal.is_companion:
        return ""
    more = f" and {len(removal.keepers) - 1} more" if len(removal.keepers) > 1 else ""
    return f"; keeping {short(removal.keepers[0].name)}{more}"


def _describe(plan: Plan) -> str:
    """Return a phrase such as "12 copies and 1 other file, 98.2 MB"."""
    others = f" and {count(len(plan.companions), 'other file')}" if plan.companions else ""
    n_bytes = sum(file.stamp.size_bytes for file in plan.files)
    n_freed = sum(freed_bytes(file.name) for file in plan.files)
    linked = f" (hard links still hold {decimal(n_bytes - n_freed)} of that)" if n_freed < n_bytes else ""
    return f"{count(len(plan.removals), 'copy')}{others}, {decimal(n_bytes)}{linked}"
