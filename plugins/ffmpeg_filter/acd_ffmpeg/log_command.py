"""`acd log`, which makes a play log with totals from the records that `stream` or `match` has written."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from acd_core import DEFAULT_THRESHOLD, Kind, LogEntry, Play, Total, play_log, totals
from acd_core.cli.options import Format, Formatted, Threshold

if TYPE_CHECKING:
    from acd_core.tables import Table

_SPANS = ("query_start", "query_end", "reference_start", "reference_end")
# An older acd wrote no closeness, and a person may have deleted columns. These stand in for the missing numbers.
_DEFAULTS = {"score": 1.0, "query_coverage": 0.0, "reference_coverage": 1.0, "tempo": 1.0, "closeness": 1.0}
_TEXTS = ("query", "reference", "artist", "title")
_OTHERS = ("event", "occurrence", "stream_time", "gaps", "clock_start", "clock_end")
# A live feed's clock slips by what it loses in a stall. This is set by hand, and a longer stall ends a play anyway.
_SAME_RUN_S = 10


def log(
    paths: Annotated[
        list[Path], Argument(metavar="FILE...", help="Records in CSV or JSON Lines.", exists=True, dir_okay=False)
    ],
    format_: Formatted = Format.TABLE,
    only_totals: Annotated[bool, Option("--totals", help="Give only the total for each reference.")] = False,
    threshold: Threshold = DEFAULT_THRESHOLD,
) -> None:
    """List what was played, with totals, from the records that `stream` or `match` has written."""
    from acd_core.cli import console, output
    from acd_ffmpeg.play_logs import entry_lines, total_lines

    entries = [entry for path in paths for run in _runs(path, threshold) for entry in play_log(run)]
    if format_ != Format.TABLE:
        records, names = (totals(entries), Total.field_names()) if only_totals else (entries, LogEntry.field_names())
        output.write_records((each.record() for each in records), names, format_)
    elif entries:
        print(*([] if only_totals else [*entry_lines(entries), ""]), *total_lines(totals(entries)), sep="\n")
    else:
        console.say("Nothing was played")


def _runs(path: Path, threshold: float) -> Iterator[list[Play]]:
    """Yield the plays of each run that wrote to a file. Each run counts its time from 0."""
    from acd_core.cli import console
    from acd_core.tables import read_table

    skipped: list[int] = []
    table = read_table(path, ["reference", *_SPANS], [*_TEXTS, *_DEFAULTS, *_OTHERS], skip=skipped.append)
    if skipped:
        console.complain(f"{path}: passed over line {skipped[0]}, which is no whole record ({len(skipped):,} in all)")
    plays, events, heard_s = _plays(table), table.texts("event"), table.numbers("stream_time")
    occurrences = table.texts("occurrence")
    restarts = [row for row in range(1, len(table)) if heard_s[row] < heard_s[row - 1]]
    for first, stop in pairwise([0, *restarts, len(table)]):
        ended = {occurrences[row] for row in range(first, stop) if events[row] == "end"}
        rows = [row for row in range(first, stop) if events[row] != "start" or occurrences[row] not in ended]
        if n_open := sum(events[row] == "start" for row in rows):
            console.complain(f"{path}: {console.count(n_open, 'play')} without an end, listed as far as it was logged")
        yield from _by_start_time([plays[row] for row in rows if plays[row].score >= threshold])


def _by_start_time(plays: Sequence[Play]) -> Iterator[list[Play]]:
    """Split plays where their clocks show that the audio began at another time, and so that it is another run."""
    origins_s = [play.clock_start.timestamp() - play.query_start if play.clock_start else 0 for play in plays]
    changes = [row for row in range(1, len(plays)) if abs(origins_s[row] - origins_s[row - 1]) > _SAME_RUN_S]
    return (list(plays[first:stop]) for first, stop in pairwise([0, *changes, len(plays)]))


def _plays(table: "Table") -> list[Play]:
    columns: dict[str, list[Any]] = {name: table.texts(name) for name in _TEXTS}
    if "" in columns["reference"]:
        table.refuse(columns["reference"].index(""), "reference is empty, as in a row of totals: delete that row")
    for name in (*_SPANS, *_DEFAULTS):
        columns[name] = table.numbers(name).tolist()
        for row in (row for row, number in enumerate(columns[name]) if math.isnan(number)):
            columns[name][row] = _DEFAULTS[name] if name in _DEFAULTS else table.refuse(row, f"{name} is empty")
    for name in ("clock_start", "clock_end"):
        columns[name] = [_time(table, row, name, text) for row, text in enumerate(table.texts(name))]
    columns["gaps"] = list(map(_gaps, table.texts("gaps")))
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    # A log has no use for the other fields.
    return [Play(**row, kind=Kind.NEAR_EXACT, semitones=0, whole_file=False) for row in rows]


def _time(table: "Table", row: int, name: str, text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if text else None
    except ValueError:
        table.refuse(row, f"{name} must be a time such as 2027-01-31T18:00:00+01:00, not {text!r}")


def _gaps(text: str) -> tuple[tuple[float, float], ...]:
    """Read the gaps as either format has them: "85.0-91.0; 100.5-102.0", or lists of two numbers."""
    edges_s = list(map(float, re.findall(r"\d+(?:\.\d+)?", text)))
    return tuple(zip(edges_s[::2], edges_s[1::2], strict=False))
