"""The commands that search. Each imports the heavy parts itself, so that `--help` is quick."""

import logging
import sys
import tempfile
from contextlib import ExitStack, chdir, nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import acd_core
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
from acd_core.decoding import decoder_process
from acd_core.errors import DecodeError, UsageError
from acd_core.records import DEFAULT_THRESHOLD, Comparison, Effort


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
    from acd_core.cli import console, default_verdicts, output, overwriting

    if db is None:
        opened = acd_core.Library.temporary(engine=engine, model=model, effort=effort, jobs=workers(jobs, cluster))
    else:
        opened = acd_core.Library(db, engine=engine, model=model, effort=effort, jobs=workers(jobs, cluster))  # type: ignore[assignment]
    with opened as library, console.counted() as tally:
        with default_verdicts.followed(library) if db is None else nullcontext():
            records, entries = library.duplicates(paths, threshold=threshold, tally=tally), library.entries()
        output.show_duplicates(records, entries, format_)
        if html and overwriting.may_write_page(html, paths, tally):
            output.write_page(html, records, entries, db=db, jobs=jobs, tally=tally)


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
    decoder_process.prepare()
    from acd_core.cli import console, output, overwriting
    from acd_core.cli.self_matches import without_self_matches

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
            if html:
                output.show_matches(kept := list(matches), format_)
                if overwriting.may_write_page(html, paths, tally):
                    output.write_page(html, kept, library.entries(), jobs=jobs, tally=tally)
            else:
                output.show_matches(matches, format_)
            return
        try:
            watch = library.watch(paths[0], threshold=threshold)
            events = without_self_matches(watch, paths[0].stat(), library)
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
    decoder_process.prepare()
    from acd_core.cli import console, output

    logging.getLogger("acd").addHandler(console.Complaints())
    matches = acd_core.compare(a, b, threshold=threshold, engine=engine, model=model, effort=effort)
    output.show_matches(matches, format_, Comparison)
    if html:
        output.write_page(html, matches)


def demo(
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the audio in this new folder, to listen to.", file_okay=False)
    ] = None,
    format_: Formatted = Format.TABLE,
    html: Html = None,
) -> None:
    """Synthesise a small collection with copies and edits in it, and run `dupes` on it."""
    from acd_core.cli import console
    from acd_core.cli.demo_music import write_collection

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
