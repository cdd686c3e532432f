"""Spreadsheets. A workbook's table is on the one sheet that has the columns."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.data.readers.delimited import TITLE_LINES
from pusula.data.readers.layouts import fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import RawRows, rows_at_once
from pusula.data.readers.reading import Reading
from pusula.data.readers.unpacked import admit_workbook
from pusula.errors import InputError, suggestion

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ROWS_AT_ONCE = 50_000
# A spreadsheet keeps 15 digits of a number, and writes zeros for the rest.
_EXACT_BELOW = 1e15


@dataclass(frozen=True)
class _Table:
    sheet: "CalamineSheet"
    header: list[str]
    # Counted from 1, as the spreadsheet shows it.
    header_row: int
    has_columns: bool


def read_workbook(file: BinaryIO, reading: Reading) -> Iterator[RawRows]:
    from python_calamine import CalamineWorkbook, PasswordError

    try:
        admit_workbook(file, reading)
        file.seek(0)
        table = _choose(CalamineWorkbook.from_filelike(file), reading)
        rows = _unmerged(table.sheet)
    except InputError:
        raise
    except PasswordError:
        raise InputError(f"{reading.name} is protected by a password. Save a copy without one.") from None
    except BaseException as error:
        # A damaged archive raises errors of many kinds, and a panic in Calamine is not even an Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit | MemoryError):
            raise
        raise InputError(
            f"{reading.name} is not a readable workbook ({error}). If it is a zip archive, unpack it first."
        ) from None
    reading.problems.units[reading.name] = "row"
    # Numbers stand beside text that --decimal applies to, so they are written the same way.
    point = "," if reading.options.decimal == "comma" else "."
    below = [number for number in rows if number > table.header_row]
    size = min(_ROWS_AT_ONCE, rows_at_once(len(table.header)))
    for first in range(0, len(below) + 1, size):
        texts = ((number, [_text(cell, point) for cell in rows[number]]) for number in below[first : first + size])
        kept = {number: row for number, row in texts if any(row) and row != table.header}
        columns = [pa.array([row[place] for row in kept.values()], pa.string()) for place in range(len(table.header))]
        yield RawRows(table.header, columns, np.array(list(kept), np.int64), "local")


def _choose(book: "CalamineWorkbook", reading: Reading) -> _Table:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, wanted = [sheet.name for sheet in sheets], reading.options.sheet
    if wanted is not None:
        named = wanted if wanted in names else next((name for name in names if fold(name) == fold(wanted)), None)
        table = _table(book.get_sheet_by_name(named), reading) if named else None
        if table and (table.has_columns or not reading.options.shared):
            return table
        if not reading.options.shared or (not named and len(names) > 1):
            lack = f"nothing on its sheet {quoted(named)}." if named else f"no sheet {quoted(wanted)}."
            hint = "" if named else suggestion(wanted, names)
            raise InputError(f"{reading.name} has {lack}{hint} Its sheets: {', '.join(names)}.")
    visible = (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    tables = [table for name in visible if (table := _table(book.get_sheet_by_name(name), reading))]
    fitting = [table for table in tables if table.has_columns]
    if len(fitting) > 1:
        listed = phrasing.listing([quoted(table.sheet.name) for table in fitting])
        raise InputError(f"{reading.name}: the sheets {listed} all have the columns. Choose one with --sheet NAME.")
    if not tables:
        raise InputError(f"{reading.name} is empty.")
    chosen = (
        fitting[0]
        if fitting
        else max(tables, key=lambda table: (reading.matches(table.header), sum(map(bool, table.header))))
    )
    if len(tables) > 1:
        reading.notes.append(f"Of {reading.name}, only the sheet {quoted(chosen.sheet.name)} was read.")
    return chosen


def _table(sheet: "CalamineSheet", reading: Reading) -> _Table | None:
    if sheet.start is None:
        return None
    top = _filled(sheet, sheet.start[0] + TITLE_LINES)
    rows = {number: cells for number, row in top.items() if any(cells := [_text(cell, ".") for cell in row])}
    found = next((number for number, cells in rows.items() if reading.has_columns(cells)), None)
    number = found or (list(rows)[reading.likeliest(list(rows.values()))] if rows else None)
    return _Table(sheet, rows[number], number, found is not None) if number else None


def _filled(sheet: "CalamineSheet", last: int | None = None) -> dict[int, list[Any]]:
    """The rows that are not empty, by their number, and from column A."""
    margin = [""] * (sheet.start or (0, 0))[1]
    rows = enumerate(islice(sheet.iter_rows(), last), 1)
    return {number: [*margin, *row] for number, row in rows if row.count("") < len(row)}


def _unmerged(sheet: "CalamineSheet") -> dict[int, list[Any]]:
    """A cell that is merged down over several rows belongs to each of them."""
    rows, reached = _filled(sheet), dict[int, int]()
    numbers = list(rows)
    for (top, left), (bottom, _) in sorted(sheet.merged_cell_ranges or []):
        # Ranges that overlap are a fault of the file, and would cost time without end.
        if top + 1 in rows and top >= reached.get(left, 0):
            reached[left] = bottom + 1
            for number in numbers[bisect_right(numbers, top + 1) : bisect_right(numbers, bottom + 1)]:
                rows[number][left : left + 1] = rows[top + 1][left : left + 1]
    return rows


def _text(cell: object, point: str) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float):
        if not abs(cell) < _EXACT_BELOW:
            return f"{cell:.15e}"
        return str(int(cell)) if cell == int(cell) else repr(cell).replace(".", point)
    return str(cell).strip()
