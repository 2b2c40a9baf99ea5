"""Writes results to stdout: sentences and tables for people, and JSON Lines or CSV for programs."""

from __future__ import annotations

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from acd_core.cli.console import ShownTally, count, say
from acd_core.cli.options import Document, Format
from acd_core.records import Comparison, Duplicate, Event, Kind, Match, clock
from acd_core.support.text import printable

if TYPE_CHECKING:
    from acd_core import Entry, Library


stdout = Console(highlight=False)

_COLOURS = {Kind.EXACT: "green", Kind.NEAR_EXACT: "green", Kind.EDITED_EASY: "yellow", Kind.EDITED_HARD: "magenta"}
# The kind and the score that begin a match's line are this many characters wide. The lines under it are indented alike.
_VERDICT_WIDTH = 19
_INDENT = " " * _VERDICT_WIDTH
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
        line(_verdict(match), match.sentence(short(match.query), short(match.reference)), _coverage(match))
        _show_differences(match)
    say(count(len(matches), "match") if matches else "No copies found")


def write_matches_as_found(matches: Iterator[Match], format_: Format, tally: ShownTally) -> None:
    """Write each query's records in order of time, as soon as the search that `tally` follows has finished the query.

    Waiting for a match of another query instead could hold the records back for as long as the whole search.
    """
    write = _record_writer(Match.field_names(), format_, sys.stdout)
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
    return [match for found in by_query.values() for match in sorted(found, key=attrgetter("query_start"))]


def show_events(events: Iterable[Event], format_: Format, file: TextIO) -> None:
    """Write each event of a stream to `file` as soon as it comes."""
    if format_ != Format.TABLE:
        write_records((event.record() for event in events), Event.field_names(), format_, file)
        return
    console = _PipeConsole(file=file, highlight=False, soft_wrap=True)
    for event in events:
        name = short(event.reference)
        if event.event == "start":
            story = ", ".join([f"{name}, from {clock(event.reference_start)}", *event.changes()])
            console.print(Text.assemble(f"{clock(event.query_start):>8}  start  ", _verdict(event), story), style="dim")
        else:
            story = event.sentence("the stream", name)
            console.print(Text.assemble(f"{clock(event.query_end):>8}  end    ", _verdict(event), story))


def write_document(
    document: Document, events: Iterable[Event], length_s: float, threshold: float, file: TextIO
) -> None:
    """Write a document on the occurrences that ended with a score of at least `threshold`, in order of time."""
    ended = [event for event in events if event.event == "end" and event.score >= threshold]
    # Other programs read the document, and expect UTF-8 whatever the locale.
    file.buffer.write(document(sorted(ended, key=attrgetter("query_start")), length_s).encode())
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
    """Show the groups of whole-file copies, and then the passages that each file shares, in order of time."""
    grouped = [record for record in records if record.group]
    passages = _in_order_of_time(record for record in records if not record.group)
    if format_ != Format.TABLE:
        write_records((record.record() for record in [*grouped, *passages]), Duplicate.field_names(), format_)
        return
    by_path = {entry.path: entry for entry in entries}
    for group, members in groupby(grouped, key=attrgetter("group")):
        line((f"Group {group}", "bold"))
        # A member that is matched in several parts has a record for each, and is shown once.
        _show_group([next(parts) for _, parts in groupby(members, key=attrgetter("query"))], by_path)
        line()
    if passages:
        line(("Shared passages", "bold"))
        for record in passages:
            line("  ", _verdict(record), record.sentence(short(record.query), short(record.reference)))
        line()
    n_groups = len({record.group for record in grouped})
    say(f"{count(n_groups, 'group')} of whole-file copies, {count(len(passages), 'shared passage')}")


def _show_group(records: Sequence[Duplicate], by_path: Mapping[str, Entry]) -> None:
    """Show each reference above its unedited copies, and again above its edits.

    The edits stand apart because acd does not say which of two versions to keep.
    """
    queries = {record.query for record in records}
    blocks = defaultdict(list)
    for record in sorted(records, key=lambda record: (record.reference in queries, record.kind.is_edited)):
        blocks[record.reference, record.kind.is_edited].append(record)
    for (reference, is_edited), block in blocks.items():
        if is_edited or not any(record.removable for record in block):
            role = "compared with"
        elif reference in queries:
            role = "copies of"
        else:
            role = "keep (best copy)"
        line((f"  {role:<{_VERDICT_WIDTH}}", "bold"), short(reference), _about(by_path[reference]))
        for record in block:
            changes = "".join(f", {change}" for change in record.changes())
            line("  ", _verdict(record), short(record.query), changes, _about(by_path[record.query]))
            if is_edited:
                _show_differences(record, indent=2)
            else:
                line(_INDENT + "  ", f"{'removable' if record.removable else 'stays'}: {printable(record.reason)}")


def _show_differences(match: Match, indent: int = 0) -> None:
    """Show how two files differ, apart from the tempo and the pitch, which the match's own line gives."""
    differences = match.differences if isinstance(match, Comparison | Duplicate) else ()
    if rest := [each for each in differences if each not in match.changes()]:
        line(_INDENT + " " * indent, ", ".join(rest))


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
    records: Iterable[Mapping[str, object]], names: Sequence[str], format_: Format, file: TextIO | None = None
) -> None:
    """Write records as JSON Lines, or as CSV with the columns in `names`. Each line is flushed at once."""
    write = _record_writer(names, format_, file or sys.stdout)
    for record in records:
        write(record)


def _record_writer(names: Sequence[str], format_: Format, file: TextIO) -> Callable[[Mapping[str, object]], None]:
    """Write the header, if the format has one, and return a function that writes one record."""
    if format_ == Format.CSV:
        from acd_core.tables import csv_line

        file.write(csv_line(names))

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
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value) if file.isatty() else value
    return "'" + text if len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@")) else text


class _PipeConsole(Console):
    def on_broken_pipe(self) -> None:
        """Let the caller handle a closed pipe, on which rich itself would exit."""
        raise BrokenPipeError


def line(*parts: str | tuple[str, str]) -> None:
    """Print a line of plain strings and (string, style) pairs. It is never wrapped, so that a path can be copied."""
    stdout.print(Text.assemble(*parts), soft_wrap=True)


def short(path: str) -> str:
    """Return a path fit to print, relative to the current folder if it lies inside it."""
    return printable(path.removeprefix(os.path.join(os.getcwd(), "")))


def _verdict(match: Match) -> tuple[str, str]:
    return f"{match.kind:<11}  {match.score:.2f}  ", _COLOURS[match.kind]


def _coverage(match: Match) -> tuple[str, str]:
    if match.whole_file:
        return "  (whole file)", "dim"
    # The shares are rounded down, so that a copy with a part missing never shows 100%.
    of_query, of_reference = int(match.query_coverage * 100), int(match.reference_coverage * 100)
    return f"  (covers {of_query}% of the first file and {of_reference}% of the second)", "dim"


def _about(entry: Entry) -> tuple[str, str]:
    return f"  ({entry.describe()})", "dim"
