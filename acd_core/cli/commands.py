"""The built-in commands. Each imports the heavy parts itself, so that `--help` is quick."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import acd_core
from acd_core import isolation
from acd_core.cli.options import (
    AnyFormat,
    ClusterAddress,
    Db,
    Efforts,
    EngineName,
    Format,
    Formatted,
    Html,
    Jobs,
    Model,
    Paths,
    Threshold,
    resolve_format,
    workers,
)
from acd_core.errors import DecodeError, LibraryError, UsageError
from acd_core.records import DEFAULT_THRESHOLD, Effort
from acd_core.words import printable


def dupes(
    paths: Paths,
    db: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Keep the analysis in this library, so that the next run is quick.", file_okay=False
        ),
    ] = None,
    format_: Formatted = Format.TABLE,
    html: Html = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    engine: EngineName = None,
    model: Model = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Group the copies within a collection, and list the passages that files share."""
    from acd_core.cli import console, output

    if db is None:
        opened = acd_core.Library.temporary(engine=engine, model=model, effort=effort, jobs=workers(jobs, cluster))
    else:
        opened = acd_core.Library(db, engine=engine, model=model, effort=effort, jobs=workers(jobs, cluster))  # type: ignore[assignment]
    with opened as library, console.counted() as tally:
        if db is None:
            with suppress(LibraryError), acd_core.Library(os.environ.get("ACD_DB") or None, create=False) as usual:
                library.add_verdicts(usual.verdicts())
        records, entries = library.duplicates(paths, threshold=threshold, tally=tally), library.entries()
        output.show_duplicates(records, entries, format_)
        if html:
            output.write_page(html, records, entries, db=db, jobs=jobs, tally=tally)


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


def match(
    paths: Paths,
    db: Db = None,
    format_name: AnyFormat = Format.TABLE,
    html: Html = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="Stop unless the library was filled with this model.", exists=True, dir_okay=False),
    ] = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Find a library's audio inside files and folders."""
    isolation.prepare()
    from acd_core.cli import console, output

    format_ = resolve_format(format_name)
    if not isinstance(format_, Format) and (len(paths) > 1 or paths[0].is_dir()):
        raise UsageError(f"--format {format_name} describes one file, so name only one")
    if not isinstance(format_, Format) and html:
        raise UsageError(f"--html does not go with --format {format_name}")
    with (
        acd_core.Library(db, create=False, model=model, effort=effort, jobs=workers(jobs, cluster)) as library,
        console.counted() as tally,
    ):
        if isinstance(format_, Format):
            matches = library.match_many(paths, threshold=threshold, tally=tally)
            output.show_matches(kept := list(matches) if html else matches, format_)
            if html:
                output.write_page(html, list(kept), library.entries(), jobs=jobs, tally=tally)
            return
        try:
            watch = library.watch(paths[0], threshold=threshold)
            events = list(watch)
        except (DecodeError, OSError) as error:
            tally.fail(str(paths[0]), error)
        else:
            output.write_document(format_, events, watch.heard_s, threshold, sys.stdout)
            tally.read(str(paths[0]), damaged=watch.damaged)


def compare(
    a: Annotated[Path, Argument(help="The suspected copy.", readable=False)],
    b: Annotated[Path, Argument(help="The original.", readable=False)],
    format_: Formatted = Format.TABLE,
    html: Html = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    engine: EngineName = None,
    model: Model = None,
) -> None:
    """Explain how two files relate."""
    isolation.prepare()
    from acd_core.cli import console, output

    logging.getLogger("acd").addHandler(console.Complaints())
    matches = acd_core.compare(a, b, threshold=threshold, engine=engine, model=model, effort=effort)
    output.show_matches(matches, format_)
    if html:
        output.write_page(html, matches)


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
    from acd_core.sources import absolute

    if not paths and not missing:
        raise UsageError("name the files or folders to remove, or pass --missing")
    with acd_core.Library(db, create=False) as library:
        held = [Path(entry.path) for entry in library.entries(paths or [])]
        places = {place for path in held for place in (path, *path.parents)}
        unknown = [path for path in paths or [] if not places & {Path(path), absolute(path)}]
        away = {
            each.drive.folder for each in library.entries(paths or None) if missing and each.drive.is_hiding(each.path)
        }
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


def demo(
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the audio in this new folder, to listen to.", file_okay=False)
    ] = None,
    format_: Formatted = Format.TABLE,
    html: Html = None,
) -> None:
    """Synthesise a small collection with copies and edits in it, and run `dupes` on it."""
    from acd_core.cli import console
    from acd_core.demo import write_collection

    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="acd-demo-")))
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty")
        folder.mkdir(parents=True, exist_ok=True)
        console.say("Making a collection:")
        for name, story in write_collection(folder):
            console.say(f"  {name:<22}{story}")
        console.say("")
        console.say("Running `acd dupes` on it:")
        html = html and html.absolute()
        with chdir(folder):
            dupes([Path()], format_=format_, html=html)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__.rstrip("_"): command
    for command in (dupes, index, match, compare, distinct, list_, remove, info, check, upgrade, demo)
}
