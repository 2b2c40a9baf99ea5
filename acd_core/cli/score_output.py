"""Shows the report of `acd score` as a table, as one JSON document, or as a record for each slice of the queries."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from acd_core.cli import output
from acd_core.cli.options import Format
from acd_core.support.text import printable

if TYPE_CHECKING:
    from acd_core.scoring import Report


def show_json(report: Report) -> None:
    print(json.dumps(report.record(), indent=1))


def show_records(report: Report, format_: Format) -> None:
    records = list(_records(report))
    output.write_records(records, list(records[0]), format_)


def _records(report: Report) -> Iterator[dict[str, object]]:
    slicings = {"all": {"all": report.overall}, "difficulty": report.by_difficulty, "edit": report.by_edit}
    for sliced_by, slices in slicings.items():
        for name, part in slices.items():
            record: dict[str, object] = {
                "slice": f"{sliced_by}:{name}",
                "n_queries": part.n_queries,
                "n_copies": part.n_copies,
            }
            for metric, value in part.figures.values.items():
                low, high = part.figures.intervals.get(metric, (None, None))
                record |= {metric: value, f"{metric}_low": low, f"{metric}_high": high}
            yield record


def show_table(report: Report) -> None:
    """Print the overall figures with their intervals, and then a row for each difficulty and each edit."""
    overall = report.overall
    metrics = {metric: value for metric, value in overall.figures.values.items() if value is not None}
    print(f"{overall.n_copies:,} copies among {overall.n_queries:,} queries, with 95% intervals")
    for metric, value in metrics.items():
        low, high = overall.figures.intervals.get(metric, (value, value))
        print(f"  {metric:16}{value:7.3f}   {low:.3f} to {high:.3f}")

    slices = [*report.by_difficulty.items(), *report.by_edit.items()]
    if slices:
        print(f"\n{'':14}{'copies':>7}" + "".join(f"  {metric}" for metric in metrics))
    for name, part in slices:
        cells = (_cell(part.figures.values[metric], width=len(metric) + 2) for metric in metrics)
        print(f"{printable(name):14}{part.n_copies:7,}{''.join(cells)}")


def _cell(value: float | None, *, width: int) -> str:
    return f"{math.nan if value is None else value:{width}.3f}"
