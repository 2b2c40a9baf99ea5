"""Writes results to stdout: sentences and tables for people, and JSON Lines or CSV for programs."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from acd_core.cli.console import ShownTally, count, say
from acd_core.cli.lines import kind_and_score, show_differences, stdout
from acd_core.cli.lines import line as line
from acd_core.cli.lines import short as short
from acd_core.cli.options import Document, Format
from acd_core.logs import in_order_of_play
from acd_core.records import NOT_HELD, Duplicate, Event, Holding, Match, Play, Summary, clock, credit, time_of_day
from acd_core.support.text import printable

if TYPE_CHECKING:
    from acd_core import Entry, Library


_HOLDING_COLOURS = {
    Holding.NEW: "bold",
    Holding.HELD: "green",
    Holding.BETTER: "cyan",
    Holding.EDIT: "yellow",
    Holding.PART: "magenta",
}
_HOLDING_WIDTH = 8
# This takes the place of a count of results, since "0 groups" would suggest that a mistyped folder holds no copies.
NOTHING_SEARCHED = "No audio was read, so nothing was searched"
_ENTRY_FIELDS = (
    "path",
    "duration_s",
    "codec",
    "lossless",
    "damaged",
    "bitrate_kbps",
    "sample_rate_hz",
    "n_channels",
    "size_bytes",
)


def show_matches(matches: Iterable[Match], format_: Format, record_type: type[Match] = Match) -> None:
    """Show the matches of each query in order of time, once all of them have been found."""
    # The search ends before anything is printed, so that its progress bar is gone.
    matches = _in_order_of_time(matches)
    if format_ != Format.TABLE:
        write_records((match.record() for match in matches), record_type.field_names(), format_)
        return
    for match in matches:
        start = match.clock_start if isinstance(match, Play) else None
        sentence = match.sentence(short(match.query), _named(match))
        line(f"{time_of_day(start)}  " if start else "", kind_and_score(match), sentence, _coverage(match))
        show_differences(match)
    say(count(len(matches), "match") if matches else "No copies found")


def write_matches_as_found(matches: Iterator[Match], format_: Format, tally: ShownTally) -> None:
    """Write each query's records in order of time, as soon as the search that `tally` follows has finished the query.

    Waiting for a match of another query instead could hold the records back for as long as the whole search.
    """
    write = _record_writer(Play.field_names(), format_, sys.stdout)
    waiting: list[Match] = []

    def write_waiting() -> None:
        for match in _in_order_of_time(waiting):
            write(match.record())
        waiting.clear()

    tally.after_step = write_waiting
    for match in matches:
        waiting.append(match)
    write_waiting()


def _in_order_of_time[M: Match](matches: Iterable[M]) -> list[M]:
    """Sort each query's matches by where they start in it. The queries keep their order."""
    by_query = defaultdict(list)
    for match in matches:
        by_query[match.query].append(match)
    return [match for found in by_query.values() for match in in_order_of_play(found)]


def show_events(events: Iterable[Event], format_: Format, file: TextIO, *, columns: Sequence[str] = ()) -> None:
    """Write each event of a stream to `file` as soon as it comes. `columns` are those of a header that it has."""
    if format_ != Format.TABLE:
        write_records(
            (event.record() for event in events), columns or Event.field_names(), format_, file, header=not columns
        )
        return
    console = _PipeConsole(file=file, highlight=False, soft_wrap=True)
    for event in events:
        if is_start := event.event == "start":
            time_s, time = event.query_start, event.clock_start
            story = ", ".join([f"{_named(event)}, from {clock(event.reference_start)}", *event.changes()])
        else:
            time_s, time, story = event.query_end, event.clock_end, event.sentence("the stream", _named(event))
        start = f"{time_of_day(time) if time else ''} {clock(time_s):>8}  {event.event:<7}"
        console.print(Text.assemble(start, kind_and_score(event), story), style="dim" if is_start else None)


def write_document(
    document: Document, events: Iterable[Event], length_s: float, threshold: float, file: TextIO
) -> None:
    """Write a document on the occurrences that ended with a score of at least `threshold`, in order of time."""
    ended = [event for event in events if event.event == "end" and event.score >= threshold]
    # Other programs read the document, and expect UTF-8 whatever the locale.
    file.buffer.write(document(in_order_of_play(ended), length_s).encode())
    file.buffer.flush()


def without_self_matches(events: Iterable[Event], query: os.stat_result, library: Library) -> list[Event]:
    """Leave out the events whose reference is the query's own file, under any link or a name that it had before a move.

    A file that is in the library matches itself from end to end, so a script that cut its matches would leave nothing.
    """
    events = list(events)
    own_names: set[str] = set()
    absent_names: set[str] = set()
    for name in {event.reference for event in events}:
        try:
            if os.path.samestat(os.stat(name), query):
                own_names.add(name)
        except (OSError, ValueError):
            absent_names.add(name)
    if absent_names:
        for entry in library.entries(absent_names):
            # A move keeps the size and the modification time.
            if (entry.size_bytes, entry.modified_ns) == (query.st_size, query.st_mtime_ns):
                own_names.add(entry.path)
    return [event for event in events if event.reference not in own_names]


def show_duplicates(records: Sequence[Duplicate], entries: Iterable[Entry], format_: Format) -> None:
    """Show the groups of whole-file copies, then the images, then the passages that files share, in order of time."""
    from acd_core.cli import duplicates_table

    grouped = [record for record in records if record.group]
    of_images = [record for record in records if record.image]
    passages = _in_order_of_time(record for record in records if not record.group and not record.image)
    if format_ == Format.TABLE:
        duplicates_table.show(grouped, of_images, passages, entries)
    else:
        write_records((each.record() for each in (*grouped, *of_images, *passages)), Duplicate.field_names(), format_)


def show_summaries(summaries: Iterable[Summary], format_: Format) -> None:
    """Show the verdict on each query. Records are written as they come, and the table once the search has ended."""
    if format_ != Format.TABLE:
        write_records((summary.record() for summary in summaries), Summary.field_names(), format_)
        return
    summaries = list(summaries)
    for summary in summaries:
        line((f"{summary.verdict:<{_HOLDING_WIDTH}}", _HOLDING_COLOURS[summary.verdict]), short(summary.query))
        if summary.reference:
            line(" " * _HOLDING_WIDTH, (f"{short(summary.reference)}: {printable(summary.reason)}", "dim"))
        elif summary.reason != NOT_HELD:
            line(" " * _HOLDING_WIDTH, (summary.reason, "dim"))
    counts = Counter(summary.verdict for summary in summaries)
    say(", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Holding if counts[verdict]) or NOTHING_SEARCHED)


def write_page(path: Path, matches: Sequence[Match], entries: Iterable[Entry] = (), **options: Any) -> None:
    """Write the HTML report, passing `options` on to `write_report`, and say where it is."""
    from acd_core.report import write_report

    write_report(path, matches, entries, **options)
    say(f"Wrote {path}")


def show_entries(entries: Sequence[Entry], format_: Format) -> None:
    """List the files of a library."""
    if format_ != Format.TABLE:
        write_records(
            ({name: getattr(entry, name) for name in _ENTRY_FIELDS} for entry in entries), _ENTRY_FIELDS, format_
        )
        return
    for entry in entries:
        line(f"{clock(entry.duration_s):>7}  {entry.describe_format():<18} ", short(entry.path))
    say(count(len(entries), "file"))


def show_info(info: Mapping[str, str | int | float], format_: Format) -> None:
    """Show the facts that `Library.info` returns."""
    if format_ != Format.TABLE:
        write_records([info], list(info), format_)
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, value in info.items():
        if name == "duration_s":
            name, value = "duration", clock(float(value))
        elif name == "size_bytes":
            name, value = "size", decimal(int(value))
        table.add_row(name.replace("_", " "), Text(printable(str(value))))
    stdout.print(table)


def write_records(
    records: Iterable[Mapping[str, object]],
    names: Sequence[str],
    format_: Format,
    file: TextIO | None = None,
    *,
    header: bool = True,
) -> None:
    """Write records as JSON Lines, or as CSV with the columns in `names`. Each line is flushed at once."""
    write = _record_writer(names, format_, file or sys.stdout, header=header)
    for record in records:
        write(record)


def _record_writer(
    names: Sequence[str], format_: Format, file: TextIO, *, header: bool = True
) -> Callable[[Mapping[str, object]], None]:
    """Write the header, if the format has one, and return a function that writes one record."""
    if format_ == Format.CSV:
        from acd_core.tables import csv_line

        file.write(csv_line(names) if header else "")

    def write(record: Mapping[str, object]) -> None:
        if format_ == Format.CSV:
            file.write(csv_line(_cell(record[name], file) for name in names))
        else:
            file.write(json.dumps(record) + "\n")
        file.flush()

    return write


def _cell(value: object, file: TextIO) -> object:
    """Return a CSV cell that a spreadsheet will not run as a formula, and that a terminal will not obey."""
    if isinstance(value, list):
        value = "; ".join("{}-{}".format(*each) if isinstance(each, list) else each for each in value)
    if not isinstance(value, str):
        return value
    text = printable(value) if file.isatty() else value
    return "'" + text if len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@")) else text


class _PipeConsole(Console):
    def on_broken_pipe(self) -> None:
        """Let the caller handle a closed pipe, on which rich itself would exit."""
        raise BrokenPipeError


def _named(match: Match) -> str:
    """Return the reference's path, with its artist and title if it has them."""
    label = credit(match.artist, match.title) if isinstance(match, Play) else ""
    return f"{short(match.reference)} ({printable(label)})" if label else short(match.reference)


def _coverage(match: Match) -> tuple[str, str]:
    if match.whole_file:
        return "  (whole file)", "dim"
    # The shares are rounded down, so that a copy with a part missing never shows 100%.
    of_query, of_reference = int(match.query_coverage * 100), int(match.reference_coverage * 100)
    return f"  (covers {of_query}% of the first file and {of_reference}% of the second)", "dim"
