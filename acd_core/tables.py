"""Reads CSV as people and spreadsheets save it, and JSON Lines, into columns."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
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

# A spreadsheet may have a title and notes above its header.
_HEADER_WITHIN_LINES = 20
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False)
# How JSON spells a byte of a name that is not UTF-8. It is kept spelt out, as `write_table` has it.
_STRAY_BYTE = re.compile(r"(?<!\\ud[89ab]..)(?<!\\)\\udc")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d*)?)")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: Mapping[str, Sequence[Any]]
    # The line of the file that each row ends on.
    lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int, cause: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def texts(self, name: str) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self.columns.get(name, [""] * len(self))]

    def flags(self, name: str) -> list[bool | None]:
        texts = self.texts(name)
        for row, text in enumerate(texts):
            if text and text.lower() not in _FLAGS:
                self.refuse(row, f"{name} is 1 or 0, not {text!r}")
        return [_FLAGS.get(text.lower()) for text in texts]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return NaN for each empty cell, and for a column that is not there."""
        cells = self.columns.get(name)
        if cells is None:
            return np.full(len(self), np.nan)
        try:
            numbers = np.fromiter(map(float, cells), np.float64, len(cells))
            if np.isfinite(numbers).all():
                return numbers
        except (ValueError, TypeError):
            pass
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
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
        try:
            number = float(plain.removesuffix("%")) / (100 if plain.endswith("%") else 1)
        except ValueError:
            number = np.nan
        return number if np.isfinite(number) else self.refuse(row, f"{name} must be a number, not {text!r}")


def read_table(path: Path, required: Collection[str], optional: Collection[str] = ()) -> Table:
    """Read the named columns. A file with nothing in it is a table without rows."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, _HEADER_WITHIN_LINES))
            if not (start := "".join(head).lstrip()) or start.startswith("{"):
                return _read_jsonl(path, chain(head, file), required, optional)
            return _read_csv(path, head, file, required, optional)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not CSV: {error}") from error


def write_table(path: Path, names: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Replace `path` in one step."""
    lines = map(csv_line, chain([names], ([row.get(name) for name in names] for row in rows)))
    replace_file(path, "".join(lines).encode(errors="backslashreplace"))


def csv_line(cells: Iterable[object]) -> str:
    # Only when it ends its lines with a carriage return does the writer put quotes around a cell that holds one.
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def _read_jsonl(path: Path, text: Iterable[str], required: Collection[str], optional: Collection[str]) -> Table:
    names, records, lines = [*required, *optional], [], []
    # It passes over the other fields, which makes it five times as quick as `json`.
    decode = msgspec.json.Decoder(msgspec.defstruct("Record", [(name, Any, None) for name in names])).decode
    for number, line in enumerate(text, 1):
        if not line.isspace():
            try:
                records.append(decode(_STRAY_BYTE.sub(r"\\\g<0>", line) if "\\udc" in line else line))
            except msgspec.DecodeError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
            lines.append(number)
    columns = {name: list(map(attrgetter(name), records)) for name in names}
    columns = {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}
    if lines and (missing := [name for name in required if name not in columns]):
        raise InputError(f"{path} has no field called {missing[0]}")
    return Table(path, columns, lines)


def _read_csv(path: Path, head: list[str], rest: TextIO, required: Collection[str], optional: Collection[str]) -> Table:
    n_above, delimiter, header = _find_header(path, head, required)
    wanted = [name for name in (*required, *optional) if name in header]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {repeated[0]}")
    pick = itemgetter(*map(header.index, wanted))
    heading = pick(next(csv.reader(head[n_above - 1 :], delimiter=delimiter, skipinitialspace=True)))
    reader = csv.reader(chain(head[n_above:], rest), delimiter=delimiter, skipinitialspace=True)
    rows, lines = [], []
    for row in reader:
        if len(row) != len(header):
            if any(cell.strip() for cell in row[len(header) :]):
                cause = f"it has more cells than the header: put quotes around any that holds {delimiter!r}"
                raise InputError(f"{path}, line {n_above + reader.line_num}: {cause}")
            row += [""] * len(header)
        # Files that were joined repeat their header.
        if any(cells := pick(row)) and cells != heading:
            rows.append(cells)
            lines.append(n_above + reader.line_num)
    return Table(path, {name: list(map(itemgetter(n), rows)) for n, name in enumerate(wanted)}, lines)


def _find_header(path: Path, head: Sequence[str], required: Collection[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
            if set(required) <= set(header):
                return number, delimiter, header
    if "\0" in head[0]:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    raise InputError(f"{path} has no header row with the columns {', '.join(required)}")
