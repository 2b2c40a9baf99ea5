"""Reads a log that a stream is about to add to, so that the new records follow on from the old ones."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from acd_core import Event
from acd_core.cli.options import Format

_OCCURRENCE_IN_JSON = re.compile(r'"occurrence": ?(\d+)')


@dataclass(frozen=True)
class EarlierLog:
    last_occurrence: int = 0
    # The columns of its CSV header, if it has one. An older acd wrote fewer.
    columns: Sequence[str] = ()
    # The format of its records, if it has any.
    format: Format | None = None
    is_empty: bool = True
    # A kill or a full disk may have cut its last line short.
    ends_mid_line: bool = False

    def renumbered(self, events: Iterable[Event]) -> Iterator[Event]:
        return (replace(event, occurrence=event.occurrence + self.last_occurrence) for event in events)


def read_earlier_log(path: Path) -> EarlierLog:
    """Describe what a file holds. Lines that are not records, such as messages, are passed over."""
    if not path.is_file() or not path.stat().st_size or not os.access(path, os.R_OK):
        return EarlierLog()
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if not (earlier := _read_csv(file)).format:
            file.seek(0)
            earlier = _read_jsonl(file)
    with path.open("rb") as raw:
        raw.seek(-1, os.SEEK_END)
        return replace(earlier, is_empty=False, ends_mid_line=raw.read(1) != b"\n")


def _read_jsonl(file: TextIO) -> EarlierLog:
    last = max((int(number) for line in file for number in _OCCURRENCE_IN_JSON.findall(line)), default=0)
    return EarlierLog(last, format=Format.JSONL if last else None)


def _read_csv(file: TextIO) -> EarlierLog:
    columns: list[str] = []
    last, known = 0, set(Event.field_names())
    with suppress(csv.Error):
        for row in csv.reader(file):
            if "occurrence" in row and known.issuperset(row):
                columns = row
            elif (number := dict(zip(columns, row, strict=False)).get("occurrence", "")).isdecimal():
                last = max(last, int(number))
    return EarlierLog(last, columns, Format.CSV if columns else None)
