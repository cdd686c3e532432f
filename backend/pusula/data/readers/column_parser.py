"""Read each kind of column from its cells, in the way that one input writes its numbers and dates."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers import clicks, grades
from pusula.data.readers.layouts import (
    Column,
)
from pusula.data.readers.money import split_amounts
from pusula.data.readers.notation import DoubtError, Notation
from pusula.data.readers.other_columns import OTHER
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import DateOrder, DecimalMark, Numerals, RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.timestamps import parse_times
from pusula.data.readers.values import (
    NO_ID,
    Parsed,
    parse_ids,
    parse_lifts,
    parse_numbers,
    parse_text,
    rows_where,
    with_plain_spaces,
    without_percent,
)
from pusula.errors import InputError
from pusula.times import time_zone

_OFTEN_WORDS = ("query_id", "item_id")
_DEEPEST_POSITION = 10**9


class PlacedDoubtError(InputError):
    """A cell can be read in two ways. A later part of the input may settle it."""


class ColumnParser:
    def __init__(self, reading: Reading) -> None:
        self._name = reading.name
        self._layout = reading.layout
        self._options = reading.options
        self._problems = reading.problems
        self._notes = reading.notes
        # False for records sent by HTTP, each of which stands alone.
        self.is_file = True
        self._zone = time_zone(reading.options.timezone)
        self._notation = Notation(reading.options)
        self._numerals: Numerals = "plain"
        # The currency of each column of amounts.
        self._currencies: dict[str, str] = {}

    def watch(self, raw: RawRows, places: Mapping[str, int], *, dates: bool) -> None:
        """Learn from a part how the input writes its numbers, and with `dates` its dates too."""
        if raw.numerals != "plain" and self._numerals != "semicolons":
            self._numerals = raw.numerals
        for column in self._layout.columns:
            if column.name not in places or column.kind in ("text", "id", "flag"):
                continue
            theirs, cells = raw.header[places[column.name]], raw.columns[places[column.name]]
            if column.name == "value":
                self.watch_numbers(theirs, self.without_currency(theirs, cells))
            elif column.kind != "time" and raw.numerals != "plain":
                self.watch_numbers(theirs, without_percent(cells) if column.kind == "lift" else cells)
            elif column.kind == "time" and dates:
                self._notation.watch_dates(parse_text(cells).values)

    def parse(self, column: Column, theirs: str, cells: pa.Array, raw: RawRows) -> Parsed:
        """Read the cells of the column that the input calls `theirs`."""
        if pa.types.is_nested(cells.type) and not column.name.startswith((OTHER, "rater")):
            raise InputError(f'{self._name}: the column "{theirs}" holds lists or objects. Give one value in each row.')
        if column.kind == "text":
            text = parse_text(cells, trimmed=raw.trimmed)
            return replace(text, values=with_plain_spaces(text.values)) if column.name in _OFTEN_WORDS else text
        if column.kind == "id":
            ids = parse_ids(cells, trimmed=raw.trimmed)
            first = "".join(ids.values[:100].drop_null()[:1].to_pylist())
            note = f"{self._name} has ids such as {first} in {column.name}. Ids are text, so that is not {first[:-2]}."
            if re.fullmatch(r"\d+\.0", first) and not any(column.name in each for each in self._notes):
                self._notes.append(note)
            if column.name == "event_id":
                return replace(ids, values=pc.if_else(pc.is_in(ids.values, pa.array(NO_ID)), None, ids.values))
            return replace(ids, values=with_plain_spaces(ids.values)) if column.name in _OFTEN_WORDS else ids
        if column.kind == "time":
            return parse_times(cells, self._zone, lambda text: self._date_order(theirs, text, raw))
        if column.kind == "flag":
            return clicks.parse_flags(cells)
        if column.kind == "grade":
            return self._grades(theirs, cells, raw)
        if column.name == "value":
            cells = self.without_currency(theirs, cells)
        mark = None
        if raw.numerals != "plain" or theirs in self._currencies:
            mark = self.decimal_mark(theirs, without_percent(cells) if column.kind == "lift" else cells, raw.lines)
        if column.kind == "lift":
            return parse_lifts(cells, mark)
        parsed = parse_numbers(cells, mark, unbounded=column.kind == "score")
        return self._positions(parsed, cells, raw) if column.kind == "position" else parsed

    def watch_numbers(self, name: str, cells: pa.Array) -> None:
        """Learn from a column of numbers how the input writes them."""
        if self._numerals != "plain" or name in self._currencies:
            self._notation.watch_numbers(name, parse_text(cells).values)

    def without_currency(self, name: str, cells: pa.Array) -> pa.Array:
        """Amounts in two currencies cannot be added, and setting one's rows aside would bias the rest."""
        if cells.type not in (pa.string(), pa.large_string()) or not self.is_file:
            return cells
        amounts, currencies = split_amounts(parse_text(cells).values)
        for currency in currencies:
            if (first := self._currencies.setdefault(name, currency)) != currency:
                raise InputError(
                    f"{self._name}: the column {quoted(name)} has amounts in both {first} and {currency}. "
                    "Convert them to one currency."
                )
        return amounts

    def decimal_mark(self, name: str, cells: pa.Array, lines: pa.Array) -> DecimalMark | None:
        # An amount was formatted for people, whatever wrote the file.
        numerals = "semicolons" if name in self._currencies else self._numerals
        if numerals == "plain":
            return None
        try:
            return self._notation.mark(name, parse_text(cells).values, numerals)
        except DoubtError as doubt:
            raise self._placed(doubt, name, int(np.asarray(lines)[doubt.row])) from None

    def _grades(self, theirs: str, cells: pa.Array, raw: RawRows) -> Parsed:
        given = self._options.grades
        cells, of_words = grades.worded(cells, given) if given else (cells, None)
        parsed = self.parse(Column("grade", "number"), theirs, cells, raw)
        if self._layout.listed:
            where = f"{self._name}: the column {quoted(theirs)}"
            grades.refuse_unknown_words(cells, parsed, where, has_scale=bool(given))
        return parsed if of_words is None else replace(parsed, values=pc.coalesce(of_words, parsed.values))

    def _date_order(self, theirs: str, text: pa.Array, raw: RawRows) -> DateOrder | None:
        if not self.is_file:
            return None
        self._notation.watch_dates(text)
        try:
            return self._notation.order(text)
        except DoubtError as doubt:
            raise self._placed(doubt, theirs, raw.lines[doubt.row]) from None

    def _positions(self, parsed: Parsed, cells: pa.Array, raw: RawRows) -> Parsed:
        if self._options.first_position and self.is_file and (zeros := rows_where(pc.equal(parsed.values, 0))):
            # Setting these rows aside would drop every list's top item and shift the rest.
            raise InputError(
                f"{self._name}, {self._problems.place(self._name, raw.lines[zeros[0]])}: a position of 0. "
                "Positions count from 1; if yours count from 0, pass --first-position 0."
            )
        values = pc.add(parsed.values, 1 - self._options.first_position)
        whole = pc.equal(pc.floor(values), values)
        valid = pc.and_(whole, pc.and_(pc.greater_equal(values, 1), pc.less(values, _DEEPEST_POSITION)))
        causes = {
            row: f"{quoted(cells[row])} is not a position: they are whole numbers that count from "
            f"{self._options.first_position}.{'' if self.is_file else ' PUSULA_FIRST_POSITION sets that.'}"
            for row in rows_where(pc.invert(valid))
        }
        return Parsed(pc.if_else(valid, values, None).cast(pa.int32()), causes | parsed.causes)

    def _placed(self, doubt: DoubtError, column: str, line: int) -> InputError:
        return PlacedDoubtError(f'{self._name}, {self._problems.place(self._name, line)}, column "{column}": {doubt}')
