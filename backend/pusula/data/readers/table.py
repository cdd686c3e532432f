"""The one way in: every import, `pusula eval` and the Python API read through a Reader."""

import io
import json
import re
import sys
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers import clicks, folders, formats, grades, placeholders
from pusula.data.readers.doubts import Sifter
from pusula.data.readers.layouts import (
    EVENTS,
    ITEMS,
    RUN,
    TRUTH,
    Column,
    Layout,
    fold,
    is_index,
    looks_like_data,
    no_header,
)
from pusula.data.readers.money import split_amounts
from pusula.data.readers.notation import DoubtError, Notation
from pusula.data.readers.problems import LINES_APART, Problems, quoted
from pusula.data.readers.raw import FORMER_POSITION, FORMER_USER, DateOrder, DecimalMark, Numerals, RawRows, ReadOptions
from pusula.data.readers.reading import Reading
from pusula.data.readers.records import parts_of_records, sent_records
from pusula.data.readers.timestamps import parse_times
from pusula.data.readers.unread_grades import ENOUGH_VALUES, some_values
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
from pusula.errors import InputError, suggestion
from pusula.times import time_zone

# Columns beyond the layout's are passed on as text, under their own name behind this prefix.
OTHER = "other:"
_OFTEN_WORDS = ("query_id", "item_id")
_DEEPEST_POSITION = 10**9
# How many blocks may wait for a later cell to show how their dates or numbers are written.
_MOST_WAITING = 16


class _PlacedDoubtError(InputError):
    pass


class Reader:
    """Reads one input as a series of tables: the layout's columns that it has, and `line`.

    Bad rows are left out and go to `problems`, which is checked after each table.
    """

    def __init__(
        self, layout: Layout, name: str, options: ReadOptions | None = None, problems: Problems | None = None
    ) -> None:
        self.name = {"-": "standard input", "": "the folder"}.get(name, name)
        self.options = options or ReadOptions()
        self.layout = layout.as_mapped(self.options.renames)
        self.problems = problems or Problems()
        # Known once reading has begun: the input's name for each of our columns, and those not read.
        self.theirs: dict[str, str] = {}
        self.ignored: list[str] = []
        self.notes: list[str] = []
        # Where the input could have grades: some values of each column that is not read.
        self.unread: dict[str, set[str]] = {}
        self._notation = Notation(self.options)
        self._numerals: Numerals = "plain"
        self._is_file = True
        # The currency of each column of amounts.
        self._currencies: dict[str, str] = {}
        # The mapped fields that the first records lack. A later one has to have them.
        self._awaited: set[str] = set()
        self._sifter = Sifter(layout, self.name)
        self._zone = _checked_zone(self.options, layout)

    def file(self, path: Path, progress: Callable[[float], None] | None = None) -> Iterator[pa.Table]:
        """`path` may be a folder, or `-` for standard input. `progress` is told the share that has been read."""
        return self._tables(self._raw_files(path, progress or (lambda share: None)))

    def table(self, table: pa.Table) -> Iterator[pa.Table]:
        return self.tables([table])

    def tables(
        self, tables: Iterable[pa.Table], partitions: Mapping[str, str | None] | None = None
    ) -> Iterator[pa.Table]:
        """As `table`, for rows that come a part at a time."""
        return self._tables(formats.arrow_rows(tables, replace(self._reading(self.name), partitions=partitions or {})))

    def rows(self, parts: Iterable[Iterable[tuple[int, object]]]) -> Iterator[pa.Table]:
        """Numbered rows of a database, each as a dictionary."""
        self.problems.units[self.name] = "row"
        return self._tables(raw for numbered in parts for raw in parts_of_records(numbered, self._reading(self.name)))

    def records(self, parsed: Iterable[object]) -> pa.Table:
        """Records sent by HTTP. Each stands alone, so one that lacks a field is a bad row.

        `line` is its index, and `other` holds its fields beyond the layout's as a JSON object.
        """
        self._is_file = False
        table = self._typed(sent_records(enumerate(parsed), self._reading(self.name)))
        self.problems.check()
        return table

    def watch_numbers(self, name: str, cells: pa.Array) -> None:
        """Learn from a column of numbers how the input writes them."""
        if self._numerals != "plain" or name in self._currencies:
            self._notation.watch_numbers(name, parse_text(cells).values)

    def without_currency(self, name: str, cells: pa.Array) -> pa.Array:
        """Amounts in two currencies cannot be added, and setting one's rows aside would bias the rest."""
        if cells.type not in (pa.string(), pa.large_string()) or not self._is_file:
            return cells
        amounts, currencies = split_amounts(parse_text(cells).values)
        for currency in currencies:
            if (first := self._currencies.setdefault(name, currency)) != currency:
                raise InputError(
                    f"{self.name}: the column {quoted(name)} has amounts in both {first} and {currency}. "
                    "Convert them to one currency."
                )
        return amounts

    def times(self, ours: str, cells: pa.Array, lines: pa.Array) -> pa.Array:
        """The times in a column that was read as text, in case they would not be needed."""
        theirs = self.theirs[ours]
        raw = RawRows([theirs], [cells], np.asarray(lines))
        parsed = self._parse(Column(ours, "time"), theirs, cells, raw)
        for row, cause in parsed.causes.items():
            self.problems.add(self.name, int(raw.lines[row]), theirs, cause, {theirs: cells[row].as_py()})
        return parsed.values

    def decimal_mark(self, name: str, cells: pa.Array, lines: pa.Array) -> DecimalMark | None:
        # An amount was formatted for people, whatever wrote the file.
        numerals = "semicolons" if name in self._currencies else self._numerals
        if numerals == "plain":
            return None
        try:
            return self._notation.mark(name, parse_text(cells).values, numerals)
        except DoubtError as doubt:
            raise self._placed(doubt, name, int(np.asarray(lines)[doubt.row])) from None

    def _reading(self, name: str) -> Reading:
        return Reading(name, self.layout, self.options, self.problems, self.notes)

    def _raw_files(self, path: Path, progress: Callable[[float], None]) -> Iterator[RawRows]:
        files = folders.data_files([path])
        names = [self.name] if files == [path] else [str(Path(path.name, file.relative_to(path))) for file in files]
        if files != [path]:
            self.problems.parts[self.name] = names
        for number, (file, name) in enumerate(zip(files, names, strict=True)):
            is_first_block = True
            for raw, share in self._raw_file(file, self._reading(name)):
                if number and is_first_block and raw.header and self.theirs:
                    self._require_same_columns(raw.header, name, names[0])
                is_first_block = False
                progress((number + share) / len(files))
                yield replace(raw, lines=raw.lines + number * LINES_APART) if number else raw

    def _raw_file(self, path: Path, reading: Reading) -> Iterator[tuple[RawRows, float]]:
        if str(path) == "-" and (sys.stdin is None or sys.stdin.buffer.closed):
            raise InputError("Standard input (-) can stand for only one file.")
        try:
            with cast(io.BufferedReader, sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
                size = path.stat().st_size if path.is_file() and file.seekable() else 0
                for raw in formats.raw_rows(file, replace(reading, partitions=folders.partitions_of(path.absolute()))):
                    yield raw, file.tell() / size if size else 0
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}.") from None

    def _require_same_columns(self, header: list[str], name: str, first: str) -> None:
        header = [each for each in header if each not in self.options.ignored]
        self._reading(name).has_columns(header)
        found = self.layout.match(header, self.options.renames)
        for column in self.layout.columns:
            if (column.name in found) != (column.name in self.theirs) and not column.blanks:
                raise InputError(f"Of {first} and {name}, only one has {column.name}. A folder's files must be alike.")

    def _tables(self, raw_rows: Iterator[RawRows]) -> Iterator[pa.Table]:
        waiting: deque[RawRows] = deque()
        for whole in raw_rows:
            raw = whole.without(self.options.ignored)
            self.options.passed_over.update(self.options.ignored.intersection(whole.header))
            if raw.header and not self.theirs:
                self._match(raw)
            self._awaited -= set(map(fold, raw.header))
            self.layout.require_unambiguous(raw.header, self.options.renames, self.name)
            self._watch(raw, dates=bool(waiting))
            waiting.append(raw)
            try:
                yield from self._drained(waiting)
            except _PlacedDoubtError:
                if len(waiting) >= _MOST_WAITING:
                    raise
        yield from self._drained(waiting)
        for ours, theirs in self.options.renames.items():
            if fold(theirs) in self._awaited:
                raise InputError(f'{self.name}: no column "{theirs}" to read as {ours}.')
        self.notes += self._sifter.notes()

    def _drained(self, waiting: deque[RawRows]) -> Iterator[pa.Table]:
        while waiting:
            table = self._sifter(self._typed(waiting[0]))
            if "clicked" in table.column_names:
                table = clicks.with_clicks(table, self.options.types)
            waiting.popleft()
            self.problems.check()
            if table.num_rows:
                yield table

    def _watch(self, raw: RawRows, *, dates: bool) -> None:
        if raw.numerals != "plain" and self._numerals != "semicolons":
            self._numerals = raw.numerals
        places = self.layout.match(raw.header, self.options.renames)
        self._sifter.watch_models(raw, places)
        self._sifter.watch_types(raw, places)
        self._watch_unread(raw, places)
        for column in self.layout.columns:
            if column.name not in places or column.kind in ("text", "id", "flag"):
                continue
            theirs, cells = raw.header[places[column.name]], raw.columns[places[column.name]]
            if column.name == "value":
                self.watch_numbers(theirs, self.without_currency(theirs, cells))
            elif column.kind != "time" and raw.numerals != "plain":
                self.watch_numbers(theirs, without_percent(cells) if column.kind == "lift" else cells)
            elif column.kind == "time" and dates:
                self._notation.watch_dates(parse_text(cells).values)

    def _watch_unread(self, raw: RawRows, places: Mapping[str, int]) -> None:
        if "grade" not in self.layout.names or "type" in places:
            return
        for place, (name, cells) in enumerate(zip(raw.header, raw.columns, strict=True)):
            is_unread = place not in places.values() and not is_index(name)
            if is_unread and len(values := self.unread.setdefault(name, set())) < ENOUGH_VALUES:
                values.update(some_values(cells))

    def _placed(self, doubt: DoubtError, column: str, line: int) -> InputError:
        return _PlacedDoubtError(f'{self.name}, {self.problems.place(self.name, line)}, column "{column}": {doubt}')

    def _match(self, raw: RawRows) -> None:
        header, renames = raw.header, self.options.renames
        if raw.is_flat:
            self.problems.check()
        if raw.is_cut and not self.options.shared:
            self._awaited = set(map(fold, renames.values())) - set(map(fold, header))
            header = [*header, *(theirs for theirs in renames.values() if fold(theirs) in self._awaited)]
        try:
            lack = self.layout.lacks(header, self.options)
        except InputError as error:
            lack = str(error)
        places = {} if lack else self.layout.match(header, renames)
        # Mapping a first row's values would lose that row.
        mapped = [header[place] for ours, place in places.items() if ours in renames]
        if not raw.is_flat and any(name[:1].isdigit() for name in mapped) and looks_like_data(header):
            lack = no_header(self.layout, header)
        if lack:
            raise InputError(f"{self.name}: {lack}")
        self.theirs = {ours: header[place] for ours, place in places.items()}
        self.options.applied.update(o for o, theirs in self.theirs.items() if fold(renames.get(o, "")) == fold(theirs))
        self.options.applied.update(renames.keys() & self.layout.properties)
        self.ignored = [
            name for place, name in enumerate(header) if not is_index(name) and place not in places.values()
        ]

    def _typed(self, raw: RawRows) -> pa.Table:
        places = self.layout.match(raw.header, self.options.renames)
        typed: dict[str, pa.Array] = {}
        faults: dict[int, tuple[str, str]] = {}

        def take(column: Column, theirs: str, cells: pa.Array) -> None:
            parsed = self._parse(column, theirs, cells, raw)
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

        for column in self.layout.columns:
            if column.name in places:
                take(column, raw.header[places[column.name]], raw.columns[places[column.name]])
            elif column.name == "type" and "clicked" in self.theirs:
                typed["type"] = pa.repeat("impression", len(raw.lines))
            elif column.required or column.name in self.theirs:
                take(column, column.name, pa.nulls(len(raw.lines), pa.string()))
        for place, name in enumerate(raw.header if self.layout.keeps_others else []):
            if place not in places.values() and not is_index(name):
                name = unicodedata.normalize("NFC", name.strip())
                kept = self.layout.kept_as(name, self.options.renames)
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
                self.problems.add(self.name, int(raw.lines[row]), theirs, cause, content)
        return table.filter(~np.isin(np.arange(table.num_rows), list(faults)))

    def _users(self, logged: pa.Array, typed: dict[str, pa.Array]) -> pa.Array:
        """The anonymous id stands in for a user id that is empty or a placeholder. `typed` has the earlier columns."""
        users = placeholders.without(logged, placeholders.PLACEHOLDERS)
        if users.null_count > logged.null_count and self.layout.name == EVENTS.name:
            typed[FORMER_USER] = pc.if_else(users.is_null(), logged, None)
        if users.null_count and "anonymous_id" in typed:
            users = pc.coalesce(users, placeholders.without(typed["anonymous_id"], placeholders.NO_ANONYMOUS_ID))
        # An event that was passed over would be unknown to every result. Kept as no one's, it is counted.
        return pc.coalesce(users, logged) if FORMER_USER in typed and self.problems.skips else users

    def _absent(self, cell: object, column: Column) -> str:
        if cell is None or not str(cell).strip():
            return "a value is needed here."
        if column.name != "user_id":
            return f"{quoted(cell)} is not a value."
        cause = f"{quoted(cell)} stands for no user, and the row has no anonymous id."
        if "anonymous_id" in self.theirs:
            return cause
        if not column.required:
            return f"{cause} If each row is one visitor, pass --ignore {self.theirs['user_id']}."
        return f"{cause} Name yours with --map anonymous_id=THEIR_NAME."

    def _parse(self, column: Column, theirs: str, cells: pa.Array, raw: RawRows) -> Parsed:
        if pa.types.is_nested(cells.type) and not column.name.startswith((OTHER, "rater")):
            raise InputError(f'{self.name}: the column "{theirs}" holds lists or objects. Give one value in each row.')
        if column.kind == "text":
            text = parse_text(cells, trimmed=raw.trimmed)
            return replace(text, values=with_plain_spaces(text.values)) if column.name in _OFTEN_WORDS else text
        if column.kind == "id":
            ids = parse_ids(cells, trimmed=raw.trimmed)
            first = "".join(ids.values[:100].drop_null()[:1].to_pylist())
            note = f"{self.name} has ids such as {first} in {column.name}. Ids are text, so that is not {first[:-2]}."
            if re.fullmatch(r"\d+\.0", first) and not any(column.name in each for each in self.notes):
                self.notes.append(note)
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

    def _grades(self, theirs: str, cells: pa.Array, raw: RawRows) -> Parsed:
        given = self.options.grades
        cells, of_words = grades.worded(cells, given) if given else (cells, None)
        parsed = self._parse(Column("grade", "number"), theirs, cells, raw)
        if self.layout.listed:
            where = f"{self.name}: the column {quoted(theirs)}"
            grades.refuse_unknown_words(cells, parsed, where, has_scale=bool(given))
        return parsed if of_words is None else replace(parsed, values=pc.coalesce(of_words, parsed.values))

    def _date_order(self, theirs: str, text: pa.Array, raw: RawRows) -> DateOrder | None:
        if not self._is_file:
            return None
        self._notation.watch_dates(text)
        try:
            return self._notation.order(text)
        except DoubtError as doubt:
            raise self._placed(doubt, theirs, raw.lines[doubt.row]) from None

    def _positions(self, parsed: Parsed, cells: pa.Array, raw: RawRows) -> Parsed:
        if self.options.first_position and self._is_file and (zeros := rows_where(pc.equal(parsed.values, 0))):
            # Setting these rows aside would drop every list's top item and shift the rest.
            raise InputError(
                f"{self.name}, {self.problems.place(self.name, raw.lines[zeros[0]])}: a position of 0. "
                "Positions count from 1; if yours count from 0, pass --first-position 0."
            )
        values = pc.add(parsed.values, 1 - self.options.first_position)
        whole = pc.equal(pc.floor(values), values)
        valid = pc.and_(whole, pc.and_(pc.greater_equal(values, 1), pc.less(values, _DEEPEST_POSITION)))
        causes = {
            row: f"{quoted(cells[row])} is not a position: they are whole numbers that count from "
            f"{self.options.first_position}.{'' if self._is_file else ' PUSULA_FIRST_POSITION sets that.'}"
            for row in rows_where(pc.invert(valid))
        }
        return Parsed(pc.if_else(valid, values, None).cast(pa.int32()), causes | parsed.causes)


def _cell(cells: pa.Array, row: int) -> object:
    try:
        return cells[row].as_py()
    except (ValueError, OverflowError):
        return cells[row].cast(pa.string()).as_py()


def _checked_zone(options: ReadOptions, layout: Layout) -> ZoneInfo:
    layouts = (layout, TRUTH, RUN, ITEMS) if options.shared else (layout,)
    known = list(dict.fromkeys(name for each in layouts for name in each.names))
    for ours in options.renames:
        if ours not in known:
            raise InputError(
                f'--map {ours}=...: a {layout.name} file has no column "{ours}".{suggestion(ours, known)} '
                f"Write --map OURS=THEIRS, where ours is one of {', '.join(known)}."
            )
    return time_zone(options.timezone)


def packed_others(table: pa.Table) -> pa.ChunkedArray:
    """Each row's other columns as a JSON object, without the empty ones."""
    members = []
    for name in table.column_names:
        if name.startswith(OTHER):
            key, distinct = (
                json.dumps(name.removeprefix(OTHER), ensure_ascii=False),
                pc.unique(table[name]).drop_null(),
            )
            encoded = [f",{key}:{json.dumps(value, ensure_ascii=False)}" for value in distinct.to_pylist()]
            members.append(pa.array(encoded, pa.string()).take(pc.index_in(table[name], distinct)))
    if not members:
        return pa.nulls(table.num_rows, pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    wrapped = pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 1), "}", "")
    return pc.if_else(pc.equal(joined, ""), None, wrapped)
