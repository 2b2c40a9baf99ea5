"""The commands that fill, show and maintain a library. Each imports the heavy parts itself."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import acd_core
from acd_core.cli.options import (
    ClusterAddress,
    Db,
    EngineName,
    Format,
    Formatted,
    Jobs,
    Model,
    workers,
)
from acd_core.errors import UsageError
from acd_core.support.text import printable


def index(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Audio files, and folders to search.", readable=False)
    ] = None,
    db: Db = None,
    engine: EngineName = None,
    model: Model = None,
    index_name: Annotated[
        str | None,
        Option("--index", metavar="NAME", help="Change the library's index to annoy or faiss. This needs no PATH."),
    ] = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Add files and folders to a library. Unchanged files are skipped."""
    from acd_core.cli import console

    if not paths and index_name is None:
        raise UsageError("name the files or folders to add")
    with acd_core.Library(db, create=bool(paths), engine=engine, model=model, jobs=workers(jobs, cluster)) as library:
        if index_name is not None:
            library.use_index(index_name)
            console.say(f"The library uses the {index_name} index")
        if paths:
            with console.counted() as tally:
                library.add(paths, tally=tally)


def list_(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="List only these files and folders.", readable=False)
    ] = None,
    db: Db = None,
    format_: Formatted = Format.TABLE,
) -> None:
    """List a library's files."""
    from acd_core.cli import output

    with acd_core.Library(db, create=False) as library:
        output.show_entries(library.entries(paths or None), format_)


def remove(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Files and folders, present or gone.")
    ] = None,
    db: Db = None,
    missing: Annotated[bool, Option("--missing", help="Only files that no longer exist.")] = False,
) -> None:
    """Make a library forget files. The audio files themselves are never touched."""
    from acd_core.cli import console
    from acd_core.decoding.sources import absolute

    if not paths and not missing:
        raise UsageError("name the files or folders to remove, or pass --missing")
    with acd_core.Library(db, create=False) as library:
        held = [Path(entry.path) for entry in library.entries(paths or [])]
        places = {place for path in held for place in (path, *path.parents)}
        unknown = [path for path in paths or [] if not places & {Path(path), absolute(path)}]
        suspects = library.entries(paths or None) if missing else []
        away = {each.drive.folder for each in suspects if each.drive.is_hiding(each.path)}
        removed = library.remove([entry.path for entry in library.missing(paths or None)] if missing else paths or [])
    for drive in sorted(away):
        console.say(f"The drive at {drive} is not mounted, so its files are kept")
    for path in unknown:
        console.complain(f"the library holds nothing at {path}")
    console.say(f"{console.count(len(removed), 'file')} removed from the library")
    if unknown:
        raise Exit(1)


def info(db: Db = None, format_: Formatted = Format.TABLE) -> None:
    """Describe a library."""
    from acd_core.cli import output

    with acd_core.Library(db, create=False) as library:
        output.show_info(library.info(), format_)


def check(db: Db = None, jobs: Jobs = None) -> None:
    """Verify a library, and repair what is damaged. No file is forgotten for being absent."""
    from acd_core.cli import console

    tally = console.ShownTally()
    try:
        checkup = acd_core.check(db, jobs=jobs, tally=tally)
    finally:
        tally.hide()
    for line in (*checkup.repairs, *checkup.faults, *checkup.notes):
        print(printable(line))
    if checkup.faults:
        console.complain(f"{console.count(len(checkup.faults), 'fault')} could not be repaired")
        raise Exit(1)
    console.say("The library is repaired" if checkup.repairs else "The library is sound")


def distinct(
    a: Annotated[Path, Argument(help="A file.", readable=False)],
    b: Annotated[Path, Argument(help="One that is not a duplicate of it.", readable=False)],
    db: Db = None,
    undo: Annotated[bool, Option("--undo", help="Take the verdict back.")] = False,
) -> None:
    """Mark two files as not duplicates, for `dupes`. It holds through moves and tag edits."""
    from acd_core.cli import console

    # A mistyped --db must not swallow the verdict, but the usual library need not have been filled.
    with acd_core.Library(db, create=db in (None, Path(os.environ.get("ACD_DB", "")))) as library:
        before = library.verdicts()
        library.mark_distinct(a, b, distinct=not undo)
        if library.verdicts() == before:
            console.say(f"They were {'not' if undo else 'already'} marked")
            return
    told = "may again pair" if undo else "will not pair"
    console.say(f"`acd dupes{f' --db {db}' * bool(db)}` {told} {a} with {b}, or any files with the same samples")


def upgrade(db: Db = None, model: Model = None, jobs: Jobs = None) -> None:
    """Move a library to a newer model. It can be interrupted, and answers as before until it is done."""
    from acd_core.cli import console

    with acd_core.Library(db, create=False, jobs=jobs) as library, console.counted() as tally:
        changed = library.upgrade(model, tally=tally)
        console.say("The library now uses the new model" if changed else "The library already uses this model")
