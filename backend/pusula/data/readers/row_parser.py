"""Turn raw rows into a table of the layout's columns, and say what is wrong with each bad row."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers import placeholders
from pusula.data.readers.column_parser import ColumnParser
from pusula.data.readers.layouts import (
    EVENTS,
    Column,
    is_index,
)
from pusula.data.readers.other_columns import OTHER
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import FORMER_POSITION, FORMER_USER, RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.values import (
    rows_where,
)


class RowParser:
    def __init__(self, reading: Reading, parser: ColumnParser, theirs: Mapping[str, str]) -> None:
        """`theirs` has the input's name for each of our columns."""
        self._reading = reading
        self._parser = parser
        self._theirs = theirs

    def typed(self, raw: RawRows) -> pa.Table:
        """The good rows of a part. The bad ones go to the problems."""
        places = self._reading.layout.match(raw.header, self._reading.options.renames)
        typed: dict[str, pa.Array] = {}
        faults: dict[int, tuple[str, str]] = {}

        def take(column: Column, theirs: str, cells: pa.Array) -> None:
            parsed = self._parser.parse(column, theirs, cells, raw)
            if column.name == "user_id":
                parsed = replace(parsed, values=self._users(parsed.values, typed))
            typed[column.name] = parsed.values
            causes = parsed.causes
            if parsed.values.null_count and not column.blanks:
                causes = {
                    row: self._absent(cells[row].as_py(), column) for row in rows_where(parsed.values.is_null())
                } | causes
            for row, cause in causes.items():
                faults.setdefault(row, (theirs, cause))

        for column in self._reading.layout.columns:
            if column.name in places:
                take(column, raw.header[places[column.name]], raw.columns[places[column.name]])
            elif column.name == "type" and "clicked" in self._theirs:
                typed["type"] = pa.repeat("impression", len(raw.lines))
            elif column.required or column.name in self._theirs:
                take(column, column.name, pa.nulls(len(raw.lines), pa.string()))
        for place, name in enumerate(raw.header if self._reading.layout.keeps_others else []):
            if place not in places.values() and not is_index(name):
                name = unicodedata.normalize("NFC", name.strip())
                kept = self._reading.layout.kept_as(name, self._reading.options.renames)
                ours = OTHER + (f"{kept} ({place + 1})" if OTHER + kept in typed else kept)
                take(Column(ours, blanks=True), name, raw.columns[place])

        if raw.former_positions is not None:
            typed[FORMER_POSITION] = raw.former_positions
        table = pa.table({**typed, **({} if raw.others is None else {"other": raw.others}), "line": raw.lines})
        if not faults:
            return table
        for row, (theirs, cause) in sorted(faults.items()):
            content = {name: _cell(cells, row) for name, cells in zip(raw.header, raw.columns, strict=True)}
            # A spreadsheet saves an empty row as bare delimiters; a record with no fields is a mistake.
            if not content or any(cell is None or str(cell).strip() for cell in content.values()):
                self._reading.problems.add(self._reading.name, int(raw.lines[row]), theirs, cause, content)
        return table.filter(~np.isin(np.arange(table.num_rows), list(faults)))

    def _users(self, logged: pa.Array, typed: dict[str, pa.Array]) -> pa.Array:
        """The anonymous id stands in for a user id that is empty or a placeholder. `typed` has the earlier columns."""
        users = placeholders.without(logged, placeholders.PLACEHOLDERS)
        if users.null_count > logged.null_count and self._reading.layout.name == EVENTS.name:
            typed[FORMER_USER] = pc.if_else(users.is_null(), logged, None)
        if users.null_count and "anonymous_id" in typed:
            users = pc.coalesce(users, placeholders.without(typed["anonymous_id"], placeholders.NO_ANONYMOUS_ID))
        # An event that was passed over would be unknown to every result. Kept as no one's, it is counted.
        return pc.coalesce(users, logged) if FORMER_USER in typed and self._reading.problems.skips else users

    def _absent(self, cell: object, column: Column) -> str:
        if cell is None or not str(cell).strip():
            return "a value is needed here."
        if column.name != "user_id":
            return f"{quoted(cell)} is not a value."
        cause = f"{quoted(cell)} stands for no user, and the row has no anonymous id."
        if "anonymous_id" in self._theirs:
            return cause
        if not column.required:
            return f"{cause} If each row is one visitor, pass --ignore {self._theirs['user_id']}."
        return f"{cause} Name yours with --map anonymous_id=THEIR_NAME."


def _cell(cells: pa.Array, row: int) -> object:
    try:
        return cells[row].as_py()
    except (ValueError, OverflowError):
        return cells[row].cast(pa.string()).as_py()
