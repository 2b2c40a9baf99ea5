"""The commands that fill, show and maintain a library. Each imports its slow modules itself."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    OptionalPaths,
    Track,
    workers,
)
from acd_core.decoding import decoder_process
from acd_core.errors import UsageError
from acd_core.support.text import printable

if TYPE_CHECKING:
    from acd_core import Library


def index(
    paths: OptionalPaths = None,
    db: Db = None,
    engine: EngineName = None,
    model: Model = None,
    index_name: Annotated[
        str | None,
        Option("--index", metavar="NAME", help="Change the library's index to annoy or faiss. This needs no PATH."),
    ] = None,
    track: Track = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Add files and folders to a library. Unchanged files are skipped."""
    from acd_core.cli import console, new_library

    if not paths and index_name is None:
        raise UsageError("name the files or folders to add")
    if paths:
        decoder_process.prepare()
        new_library.check_before_creating(db, paths, engine=engine, model=model, index_name=index_name)
    with acd_core.Library(
        db, create=bool(paths), engine=engine, model=model, jobs=workers(jobs, cluster), track=track
    ) as library:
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
    from acd_core.cli import console, output

    with acd_core.Library(db, create=False) as library:
        entries = library.entries(paths or None)
    if paths and not entries and format_ == Format.TABLE:
        console.say(f"The library holds nothing at {' or '.join(map(str, paths))}")
    else:
        output.show_entries(entries, format_)


def remove(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="The files and folders to forget, present or gone.")
    ] = None,
    db: Db = None,
    missing: Annotated[bool, Option("--missing", help="Forget only the files that no longer exist.")] = False,
) -> None:
    """Make a library forget files. The audio files themselves are never touched."""
    from acd_core.cli import console

    if not paths and not missing:
        raise UsageError("name the files or folders to remove, or pass --missing")
    with acd_core.Library(db, create=False) as library:
        unknown = _unknown_paths(library, paths or [])
        unmounted = set()
        if missing:
            entries = library.entries(paths or None)
            unmounted = {entry.drive.folder for entry in entries if entry.drive.is_unmounted_file(entry.path)}
            removed = library.remove([entry.path for entry in library.missing(paths or None)])
        else:
            removed = library.remove(paths or [])
    for drive in sorted(unmounted):
        console.say(f"The drive at {drive} is not mounted, so its files are kept")
    for path in unknown:
        console.complain(f"the library holds nothing at {path}")
    if removed or not unknown:
        console.say(f"{console.count(len(removed), 'file')} removed from the library")
    if unknown:
        raise Exit(1)


def _unknown_paths(library: "Library", paths: list[str]) -> list[str]:
    """Return the paths that name neither a file of the library nor a folder that holds one."""
    from acd_core.decoding.sources import absolute

    held = [Path(entry.path) for entry in library.entries(paths)]
    known = {place for path in held for place in (path, *path.parents)}
    return [path for path in paths if Path(path) not in known and absolute(path) not in known]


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
    a: Annotated[Path, Argument(metavar="A", help="An audio file.", readable=False)],
    b: Annotated[Path, Argument(metavar="B", help="A file that is not a duplicate of A.", readable=False)],
    db: Db = None,
    undo: Annotated[bool, Option("--undo", help="Take the verdict back.")] = False,
) -> None:
    """Mark two files as not duplicates, for `dupes`. The verdict holds through moves and tag edits."""
    from acd_core.cli import console, new_library

    # The default library is made if need be. Another one must exist, or a mistyped --db would swallow the verdict.
    is_default = db in (None, Path(os.environ.get("ACD_DB", "")))
    if is_default and not new_library.library_exists(db):
        # Trying the verdict elsewhere first keeps a mistyped file name from leaving an empty library behind.
        with acd_core.Library.temporary() as trial:
            trial.mark_distinct(a, b)
    with acd_core.Library(db, create=is_default) as library:
        before = library.verdicts()
        library.mark_distinct(a, b, distinct=not undo)
        if library.verdicts() == before:
            console.say("They were not marked" if undo else "They were already marked")
            return
    command = f"acd dupes --db {db}" if db else "acd dupes"
    effect = "may again pair" if undo else "will not pair"
    console.say(f"`{command}` {effect} {a} with {b}, or any files with the same samples")


def upgrade(db: Db = None, model: Model = None, jobs: Jobs = None) -> None:
    """Move a library to a newer model. It can be interrupted, and answers as before until it is done."""
    from acd_core.cli import console

    with acd_core.Library(db, create=False, jobs=jobs) as library, console.counted() as tally:
        changed = library.upgrade(model, tally=tally)
        console.say("The library now uses the new model" if changed else "The library already uses this model")
