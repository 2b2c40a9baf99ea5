"""Results on stdout: sentences and tables for people, JSON Lines and CSV for programs."""

from __future__ import annotations

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from acd_core.cli.console import count, say
from acd_core.cli.options import Document, Format
from acd_core.records import Comparison, Duplicate, Event, Kind, Match, clock
from acd_core.storage.catalogue import Entry
from acd_core.support.text import printable

stdout = Console(highlight=False)

_COLOURS = {Kind.EXACT: "green", Kind.NEAR_EXACT: "green", Kind.EDITED_EASY: "yellow", Kind.EDITED_HARD: "magenta"}
_INDENT = " " * 19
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
    if format_ != Format.TABLE:
        write_records((match.record() for match in matches), record_type.field_names(), format_)
        return
    # Gathered first, so that the progress bar is gone before they are printed.
    matches = list(matches)
    for match in matches:
        line(_verdict(match), match.sentence(short(match.query), short(match.reference)), _extent(match))
        _show_differences(match)
    say(count(len(matches), "match") if matches else "No copies found")


def show_events(events: Iterable[Event], format_: Format, file: TextIO) -> None:
    """Write each event as it comes."""
    if format_ != Format.TABLE:
        write_records((event.record() for event in events), Event.field_names(), format_, file)
        return
    console = _Console(file=file, highlight=False, soft_wrap=True)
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
    ended = [event for event in events if event.event == "end" and event.score >= threshold]
    # Other programs read these, and expect UTF-8 whatever the locale.
    file.buffer.write(document(sorted(ended, key=attrgetter("query_start")), length_s).encode())
    file.buffer.flush()


def show_duplicates(records: Sequence[Duplicate], entries: Iterable[Entry], format_: Format) -> None:
    if format_ != Format.TABLE:
        write_records((record.record() for record in records), Duplicate.field_names(), format_)
        return
    by_path = {entry.path: entry for entry in entries}
    grouped = [record for record in records if record.group]
    for group, members in groupby(grouped, key=attrgetter("group")):
        line((f"Group {group}", "bold"))
        _show_group([next(same) for _, same in groupby(members, key=attrgetter("query"))], by_path)
        line()
    passages = [record for record in records if not record.group]
    if passages:
        line(("Shared passages", "bold"))
        for record in passages:
            line("  ", _verdict(record), record.sentence(short(record.query), short(record.reference)))
        line()
    n_groups = len({record.group for record in grouped})
    say(f"{count(n_groups, 'group')} of whole-file copies, {count(len(passages), 'shared passage')}")


def _show_group(records: Sequence[Duplicate], by_path: Mapping[str, Entry]) -> None:
    """Show each reference with its unedited copies, and apart from them the edits: no version is the one to keep."""
    queries = {record.query for record in records}
    blocks = defaultdict(list)
    for record in sorted(records, key=lambda record: (record.reference in queries, record.kind.is_edited)):
        blocks[record.reference, record.kind.is_edited].append(record)
    for (reference, is_edited), block in blocks.items():
        role = "copies of" if reference in queries else "keep (best copy)"
        role = role if any(record.removable for record in block) and not is_edited else "compared with"
        line((f"  {role:<19}", "bold"), short(reference), _about(by_path[reference]))
        for record in block:
            changes = "".join(f", {change}" for change in record.changes())
            line("  ", _verdict(record), short(record.query), changes, _about(by_path[record.query]))
            if is_edited:
                _show_differences(record, indent=2)
            else:
                line(_INDENT + "  ", f"{'removable' if record.removable else 'stays'}: {printable(record.reason)}")


def _show_differences(match: Match, indent: int = 0) -> None:
    """The line above has given the tempo and the pitch."""
    differences = match.differences if isinstance(match, Comparison | Duplicate) else ()
    if rest := [each for each in differences if each not in match.changes()]:
        line(_INDENT + " " * indent, ", ".join(rest))


def write_page(path: Path, matches: Sequence[Match], entries: Iterable[Entry] = (), **options: Any) -> None:
    from acd_core.report import write_report

    write_report(path, matches, entries, **options)
    say(f"Wrote {path}")


def show_entries(entries: Sequence[Entry], format_: Format) -> None:
    if format_ != Format.TABLE:
        write_records(
            ({name: getattr(entry, name) for name in _ENTRY_FIELDS} for entry in entries), _ENTRY_FIELDS, format_
        )
        return
    for entry in entries:
        line(f"{clock(entry.duration_s):>7}  {entry.describe_format():<18} ", short(entry.path))
    say(count(len(entries), "file"))


def show_info(info: Mapping[str, str | int | float], format_: Format) -> None:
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
    file = file or sys.stdout
    if format_ == Format.CSV:
        from acd_core.tables import csv_line

        file.write(csv_line(names))
        lines = (csv_line(_cell(record[name], file) for name in names) for record in records)
    else:
        lines = (json.dumps(record) + "\n" for record in records)
    for text in lines:
        file.write(text)
        file.flush()


def _cell(value: object, file: TextIO) -> object:
    """Keep text from being a formula to a spreadsheet, or a command to a terminal."""
    if isinstance(value, list):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value) if file.isatty() else value
    return "'" + text if len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@")) else text


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Leave it to the caller, where rich would exit."""
        raise BrokenPipeError


def line(*parts: str | tuple[str, str]) -> None:
    # Never wrapped or cropped, so that a path can be copied whole.
    stdout.print(Text.assemble(*parts), soft_wrap=True)


def short(path: str) -> str:
    return printable(path.removeprefix(os.path.join(os.getcwd(), "")))


def _verdict(match: Match) -> tuple[str, str]:
    return f"{match.kind:<11}  {match.score:.2f}  ", _COLOURS[match.kind]


def _extent(match: Match) -> tuple[str, str]:
    # Rounded down, so that 100% is never said of a copy with a part missing.
    shares = (f"{int(coverage * 100)}%" for coverage in (match.query_coverage, match.reference_coverage))
    return "  (whole file)" if match.whole_file else "  (covers {} and {})".format(*shares), "dim"


def _about(entry: Entry) -> tuple[str, str]:
    return f"  ({entry.describe()})", "dim"
