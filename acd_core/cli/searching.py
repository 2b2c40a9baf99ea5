"""The commands that search for copies. Each imports its slow modules itself, so that `--help` is quick."""

import logging
import sys
import tempfile
from contextlib import ExitStack, chdir, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import acd_core
from acd_core.cli.options import (
    AnyFormat,
    ClusterAddress,
    Db,
    Document,
    Efforts,
    EngineName,
    Format,
    Formatted,
    Html,
    Jobs,
    MinSeconds,
    Model,
    Paths,
    Protect,
    StartTime,
    Threshold,
    Track,
    TwoTracks,
    parse_start_time,
    resolve_format,
    tracks_of_pair,
    workers,
)
from acd_core.decoding import decoder_process
from acd_core.errors import DecodeError, UsageError
from acd_core.records import DEFAULT_THRESHOLD, Comparison, Effort, Play

if TYPE_CHECKING:
    from acd_core import Library
    from acd_core.cli.console import ShownTally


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
    protect: Protect = None,
    min_seconds: MinSeconds = 0,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    engine: EngineName = None,
    model: Model = None,
    track: Track = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Group the copies within a collection, and list the passages that files share."""
    decoder_process.prepare()
    from acd_core.cli import console, default_library, new_library, output, overwriting

    protect = protect or []
    opened = new_library.given_or_temporary(
        db, paths, engine=engine, model=model, effort=effort, jobs=workers(jobs, cluster), track=track
    )
    with opened as library, console.counted() as tally:
        with default_library.verdicts_followed(library) if db is None else nullcontext():
            found = library.duplicates(paths, threshold=threshold, protect=protect, tally=tally)
            entries = library.entries()
        records = [record for record in found if not record.is_briefer_than(min_seconds)]
        if format_ == Format.TABLE and not tally.found_audio:
            console.say(output.NOTHING_SEARCHED)
        else:
            output.show_duplicates(records, entries, format_)
        if html and overwriting.may_write_page(html, paths, tally):
            output.write_page(html, records, entries, searched=paths, protect=protect, db=db, jobs=jobs, tally=tally)


def match(
    paths: Paths,
    db: Db = None,
    format_name: AnyFormat = Format.TABLE,
    html: Html = None,
    summary: Annotated[
        bool, Option("--summary", help="Give one verdict for each file: new, held, better, edit or part.")
    ] = False,
    start_time: StartTime = None,
    min_seconds: MinSeconds = 0,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="Stop unless the library was filled with this model.", exists=True, dir_okay=False),
    ] = None,
    track: Track = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Find a library's audio inside files and folders."""
    decoder_process.prepare()
    from acd_core.cli import console, output, overwriting

    format_, start = resolve_format(format_name), parse_start_time(start_time)
    if start and (len(paths) > 1 or paths[0].is_dir()):
        raise UsageError("--start-time is the start of one file, so name only one")
    if not isinstance(format_, Format) and (len(paths) > 1 or paths[0].is_dir()):
        raise UsageError(f"--format {format_name} describes one file, so name only one")
    if not isinstance(format_, Format) and html:
        raise UsageError(f"--html does not go with --format {format_name}")
    if summary and (html or not isinstance(format_, Format)):
        raise UsageError(f"--summary does not go with {'--html' if html else f'--format {format_name}'}")
    with (
        acd_core.Library(
            db, create=False, model=model, effort=effort, jobs=workers(jobs, cluster), track=track
        ) as library,
        console.counted() as tally,
    ):
        if not isinstance(format_, Format):
            _write_document(format_, library, paths[0], threshold, min_seconds, start, tally)
            return
        if summary:
            summaries = library.summarise(paths, threshold=threshold, min_passage_s=min_seconds, tally=tally)
            output.show_summaries(summaries, format_)
            return
        found = library.match_many(paths, threshold=threshold, start_time=start, tally=tally)
        search = (match for match in found if not match.is_briefer_than(min_seconds))
        if format_ != Format.TABLE and not html:
            output.write_matches_as_found(search, format_, tally)
            return
        matches = list(search)
        if format_ == Format.TABLE and not tally.found_audio:
            console.say(output.NOTHING_SEARCHED)
        else:
            output.show_matches(matches, format_, Play)
        if html and overwriting.may_write_page(html, paths, tally):
            tracks = {match.query: track for match in matches}
            output.write_page(html, matches, library.entries(), searched=paths, jobs=jobs, tally=tally, tracks=tracks)


def _write_document(
    document: Document,
    library: "Library",
    query: Path,
    threshold: float,
    min_passage_s: float,
    start: datetime | None,
    tally: "ShownTally",
) -> None:
    """Follow `query` as `acd stream` would, so that the two commands write the same document."""
    from acd_core.cli import output

    try:
        watch = library.watch(query, threshold=threshold, start_time=start)
        events = output.without_self_matches(watch, query.stat(), library)
    except (DecodeError, OSError) as error:
        tally.fail(str(query), error)
    else:
        lasting = [event for event in events if not event.is_briefer_than(min_passage_s)]
        output.write_document(document, lasting, watch.heard_s, threshold, sys.stdout)
        tally.read(str(query), damaged=watch.damaged)


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The suspected copy.", readable=False)],
    b: Annotated[Path, Argument(metavar="B", help="The original.", readable=False)],
    format_: Formatted = Format.TABLE,
    html: Html = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    engine: EngineName = None,
    model: Model = None,
    tracks: TwoTracks = None,
) -> None:
    """Explain how two files relate."""
    decoder_process.prepare()
    from acd_core.cli import console, output

    logging.getLogger("acd").addHandler(console.Complaints())
    a_track, b_track = track = tracks_of_pair(tracks)
    matches = acd_core.compare(a, b, threshold=threshold, engine=engine, model=model, effort=effort, track=track)
    output.show_matches(matches, format_, Comparison)
    if html:
        track_of = {each.reference: b_track for each in matches} | {each.query: a_track for each in matches}
        output.write_page(html, matches, searched=[a, b], tracks=track_of)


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
        for name, description in write_collection(folder):
            console.say(f"  {name:<22}{description}")
        console.say("")
        console.say("Running `acd dupes` on it:")
        page = html.absolute() if html else None
        # From inside the folder, the table shows the files by their bare names.
        with chdir(folder):
            dupes([Path()], format_=format_, html=page)
