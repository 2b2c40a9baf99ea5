"""Reads tables from CSV or JSON Lines, and writes them as CSV.

The reader accepts CSV as people and spreadsheets save it: with any usual delimiter, with notes above the header, with
decimal commas, and with times such as 1:30. What it cannot use raises InputError, which names the line.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NoReturn, TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from acd_core.errors import InputError
from acd_core.support.files import replace_file

# A spreadsheet may have a title and notes above its header. This many lines are searched, a number set by hand.
_HEADER_WITHIN_LINES = 20
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False)
# Python writes a byte of a file name that is not UTF-8 as an escape such as \udce9, which msgspec refuses. This finds
# such an escape, unless it is the second half of a surrogate pair or its backslash is itself escaped.
_STRAY_BYTE = re.compile(r"(?<!\\ud[89ab]..)(?<!\\)\\udc")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d*)?)")

# This is called with the number of each line that is not a whole record.
type Skip = Callable[[int], None]


@dataclass(frozen=True)
class Table:
    """The columns that were read from a file. A column that the file lacks reads as empty cells."""

    path: Path
    columns: Mapping[str, Sequence[Any]]
    # The line of the file that each row ends on.
    lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int, cause: str) -> NoReturn:
        """Raise InputError for the row with this index, naming the file and the line."""
        raise InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def texts(self, name: str) -> list[str]:
        """Return a column as text, without the spaces around each cell."""
        return ["" if cell is None else str(cell).strip() for cell in self.columns.get(name, [""] * len(self))]

    def flags(self, name: str) -> list[bool | None]:
        """Return a column of cells such as 1, 0, yes or false as booleans, with None for an empty cell."""
        texts = self.texts(name)
        for row, text in enumerate(texts):
            if text and text.lower() not in _FLAGS:
                self.refuse(row, f"{name} is 1 or 0, not {text!r}")
        return [_FLAGS.get(text.lower()) for text in texts]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column as numbers, with NaN for an empty cell. "1:30" is 90, "25%" is 0.25, and "1,5" is 1.5."""
        cells = self.columns.get(name)
        if cells is None:
            return np.full(len(self), np.nan)
        # Most columns hold only plain numbers, and this is much the quicker way to read those.
        with suppress(ValueError, TypeError):
            numbers = np.fromiter(map(float, cells), np.float64, len(cells))
            if np.isfinite(numbers).all():
                return numbers
        texts = self.texts(name)
        has_points = any("." in text for text in texts)
        return np.array([self._number(row, name, text, has_points) for row, text in enumerate(texts)])

    def _number(self, row: int, name: str, text: str, has_points: bool) -> float:
        if not text:
            return np.nan
        if "," in text and has_points:
            self.refuse(row, f"{name} has a comma in {text!r} and decimal points too: save it without separators")
        plain = text.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        if clock := _CLOCK.fullmatch(plain):
            hours, minutes, seconds = clock.groups(default="0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
        try:
            number = float(plain.removesuffix("%")) / (100 if plain.endswith("%") else 1)
        except ValueError:
            number = np.nan
        if not np.isfinite(number):
            self.refuse(row, f"{name} must be a number, not {text!r}")
        return number


def read_table(
    path: Path, required: Collection[str], optional: Collection[str] = (), *, skip: Skip | None = None
) -> Table:
    """Read the named columns from CSV or JSON Lines, whichever the file holds. An empty file gives no rows.

    A log may have messages in it, and lines that were cut short. With `skip`, those are passed over.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, _HEADER_WITHIN_LINES))
            start = "".join(head).lstrip()
            if not start or start.startswith("{") or (skip and "\n{" in start):
                return _read_jsonl(path, chain(head, file), required, optional, skip)
            return _read_csv(path, head, file, required, optional, skip)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not CSV: {error}") from error


def write_table(path: Path, names: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write the columns `names` of `rows` as CSV under a header, replacing `path` in one step."""
    lines = [csv_line(names)]
    lines += (csv_line([row.get(name) for name in names]) for row in rows)
    replace_file(path, "".join(lines).encode(errors="backslashreplace"))


def csv_line(cells: Iterable[object]) -> str:
    """Return one row of CSV, which ends with a newline."""
    text = io.StringIO()
    # The writer quotes a cell that holds a carriage return only if its own line ending has one. So it keeps its
    # default ending, which is replaced afterwards.
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def _read_jsonl(
    path: Path, text: Iterable[str], required: Collection[str], optional: Collection[str], skip: Skip | None
) -> Table:
    names = [*required, *optional]
    # msgspec skips the fields that are not asked for, which makes it five times as quick as `json`.
    decode = msgspec.json.Decoder(msgspec.defstruct("Record", [(name, Any, None) for name in names])).decode
    records = []
    lines = []
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        if "\\udc" in line:
            # Doubling the backslash keeps the escape as text, which is also how `write_table` writes such a name.
            line = _STRAY_BYTE.sub(r"\\\g<0>", line)
        try:
            records.append(decode(line))
        except msgspec.DecodeError as error:
            if not skip:
                raise InputError(f"{path}, line {number}: {error}") from error
            skip(number)
            continue
        lines.append(number)
    columns = {name: list(map(attrgetter(name), records)) for name in names}
    # A field that no record has is a missing column.
    columns = {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}
    missing = [name for name in required if name not in columns]
    if lines and missing:
        raise InputError(f"{path} has no field called {missing[0]}")
    return Table(path, columns, lines)


def _read_csv(
    path: Path, head: list[str], rest: TextIO, required: Collection[str], optional: Collection[str], skip: Skip | None
) -> Table:
    header_line, delimiter, header = _find_header(path, head, required)
    wanted = [name for name in (*required, *optional) if name in header]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {repeated[0]}")
    indexes = [header.index(name) for name in wanted]
    # Given a single index, itemgetter would return a bare cell instead of a sequence of cells.
    pick_wanted = itemgetter(*indexes) if len(indexes) > 1 else itemgetter(slice(indexes[0], indexes[0] + 1))
    header_cells = pick_wanted(next(csv.reader(head[header_line - 1 :], delimiter=delimiter, skipinitialspace=True)))
    reader = csv.reader(chain(head[header_line:], rest), delimiter=delimiter, skipinitialspace=True)
    rows = []
    lines = []
    for row in reader:
        line = header_line + reader.line_num
        if skip and 0 < len(row) < len(header):
            skip(line)
            continue
        if len(row) != len(header):
            if any(cell.strip() for cell in row[len(header) :]):
                cause = f"it has more cells than the header: put quotes around any that holds {delimiter!r}"
                raise InputError(f"{path}, line {line}: {cause}")
            row += [""] * len(header)
        cells = pick_wanted(row)
        # Empty rows are skipped, and so is the header where it is repeated in files that were joined.
        if any(cells) and cells != header_cells:
            rows.append(cells)
            lines.append(line)
    columns = {name: list(map(itemgetter(index), rows)) for index, name in enumerate(wanted)}
    return Table(path, columns, lines)


def _find_header(path: Path, head: Sequence[str], required: Collection[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter, and its names, with "Query Start" turned into "query_start"."""
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
            if set(required) <= set(header):
                return number, delimiter, header
    # UTF-16 can pass for UTF-8 that is full of zeros.
    if "\0" in head[0]:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    raise InputError(f"{path} has no header row with the columns {', '.join(required)}")
