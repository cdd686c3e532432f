"""The rows of a source's query, as tables of events."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.sql import cursors
from pusula.actions.imports.sql.connection import SourceQuery
from pusula.actions.imports.transaction import Importing
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.nested import from_cell
from pusula.data.readers.raw import ReadOptions
from pusula.data.store.sql_sources import SourceDefinition
from pusula.errors import InputError, suggestion

# More bad rows than these are a fault of the source, and no accident.
STRAY_ROWS = 5

_Row = dict[str, Any]


class SourceRows:
    """One reading of the rows that meet a condition."""

    def __init__(self, query: SourceQuery, definition: SourceDefinition, importing: Importing, now: datetime) -> None:
        self._query = query
        self._definition = definition
        self._importing = importing
        self._now = now
        self._name = f"source {definition.name}"
        self._cursor = cursor_among(query.columns, definition.cursor)
        self._ours = {ours: query.columns[n] for ours, n in EVENTS.match(query.columns, definition.map).items()}
        self._lists = {"items", definition.map.get("item_id", "items")}.intersection(query.columns)
        self._positions: Counter[float] = Counter()
        # The greatest value of the cursor that was read.
        self.greatest: Any = None

    @property
    def time_column(self) -> str | None:
        """None if the time is inside another column."""
        return self._ours.get("timestamp")

    @property
    def has_positions(self) -> bool:
        return bool(self._positions)

    def read(self, condition: sa.ColumnElement[bool], *, had_positions: bool) -> Spool:
        """`had_positions` says that earlier pulls have shown where the source's positions start."""
        spool = self._importing.spool()
        for table in self._importing.reader(EVENTS, self._name).rows(self._parts(condition)):
            spool.add(table)
        zeros, ones = self._positions[0], self._positions[1]
        # If lists count from 0, that position is about as common as the next.
        if 2 * zeros > ones and (zeros > STRAY_ROWS or not had_positions):
            raise InputError(
                f"{phrasing.count(zeros, 'row has', 'rows have')} a position of 0, and {ones:,} a position of 1. "
                "If 0 is the top of a list, pass --first-position 0. "
                "If 0 means no position, select NULLIF(position, 0) in the query."
            )
        return spool

    def _parts(self, condition: sa.ColumnElement[bool]) -> Iterator[list[tuple[int, object]]]:
        query, done = self._query, 0
        # A counter or a time of loading would be a property that differs on every event.
        is_ours = self._cursor in self._ours.values()
        for part in query.stream(query.select(sa.text("*")).where(condition)):
            rows = [dict(zip(query.columns, row, strict=True)) for row in part]
            self._note_greatest([row[self._cursor] if is_ours else row.pop(self._cursor) for row in rows])
            self._complete(rows)
            yield [(line, row) for line, row in enumerate(rows, done + 1) if self._admit(line, row)]
            done += len(rows)

    def _note_greatest(self, values: list[Any]) -> None:
        usable = cursors.up_to_now(values, self._cursor, self._now)
        try:
            self.greatest = max((each for each in (self.greatest, *usable) if each is not None), default=None)
        except TypeError:
            raise InputError(f'The cursor "{self._cursor}" has values of several types.') from None

    def _complete(self, rows: list[_Row]) -> None:
        """SQLite and MySQL give a JSON list as text, and MySQL gives a time without its zone."""
        for name in self._lists:
            for row in rows:
                if isinstance(cell := from_cell(row.get(name)), list):
                    row[name] = cell
        for name in self._query.utc_columns:
            for row in rows:
                if isinstance(cell := row.get(name), datetime):
                    row[name] = cell.replace(tzinfo=UTC)

    def _admit(self, line: int, row: _Row) -> bool:
        """Set aside a row with a position of 0. The reader would refuse the whole pull for it."""
        if not self._definition.first_position:
            return True
        column = self._ours.get("position", "position")
        cells = [row.get(column)]
        for name in self._lists:
            if isinstance(items := row.get(name), list):
                cells += [each.get("position") for each in items if isinstance(each, dict)]
        positions = [number for number in map(_number, cells) if number is not None]
        for each in positions:
            self._positions[each] += 1
        if 0 in positions:
            self._importing.problems.add(self._name, line, column, '"0" is not a position: they count from 1.', row)
        return 0 not in positions


def _number(cell: Any) -> float | None:
    try:
        return None if cell is None else int(float(cell))
    except (TypeError, ValueError, OverflowError):
        return None


def read_options(definition: SourceDefinition) -> ReadOptions:
    return ReadOptions(
        definition.map, definition.timezone, first_position=definition.first_position, types=definition.types
    )


def cursor_among(columns: list[str], cursor: str) -> str:
    """As the database spells it, since PostgreSQL folds a name that is not quoted to lower case."""
    for name in sorted(columns, key=lambda name: name != cursor):
        if name.lower() == cursor.lower():
            return name
    raise InputError(
        f'The query has no column "{cursor}" for the cursor.{suggestion(cursor, columns)} It has: {", ".join(columns)}.'
    )
