"""The one way in: every import, `pusula eval` and the Python API read through a Reader."""

import io
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from pusula.data.readers import clicks, folders, formats
from pusula.data.readers.column_parser import ColumnParser, PlacedDoubtError
from pusula.data.readers.doubts import Sifter
from pusula.data.readers.layouts import (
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
from pusula.data.readers.other_columns import OTHER, packed_others
from pusula.data.readers.problems import LINES_APART, Problems
from pusula.data.readers.raw import RawRows, ReadOptions
from pusula.data.readers.reading import Reading
from pusula.data.readers.records import parts_of_records, sent_records
from pusula.data.readers.row_parser import RowParser
from pusula.data.readers.unread_grades import ENOUGH_VALUES, some_values
from pusula.errors import InputError, suggestion

__all__ = ["OTHER", "Reader", "packed_others"]

# How many blocks may wait for a later cell to show how their dates or numbers are written.
_MOST_WAITING = 16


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
        # The mapped fields that the first records lack. A later one has to have them.
        self._awaited: set[str] = set()
        self._sifter = Sifter(layout, self.name)
        _check_renames(self.options, layout)
        self.parser = ColumnParser(self._reading(self.name))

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
        self.parser.is_file = False
        table = self._typed(sent_records(enumerate(parsed), self._reading(self.name)))
        self.problems.check()
        return table

    def times(self, ours: str, cells: pa.Array, lines: pa.Array) -> pa.Array:
        """The times in a column that was read as text, in case they would not be needed."""
        theirs = self.theirs[ours]
        raw = RawRows([theirs], [cells], np.asarray(lines))
        parsed = self.parser.parse(Column(ours, "time"), theirs, cells, raw)
        for row, cause in parsed.causes.items():
            self.problems.add(self.name, int(raw.lines[row]), theirs, cause, {theirs: cells[row].as_py()})
        return parsed.values

    def _reading(self, name: str) -> Reading:
        return Reading(name, self.layout, self.options, self.problems, self.notes)

    def _typed(self, raw: RawRows) -> pa.Table:
        return RowParser(self._reading(self.name), self.parser, self.theirs).typed(raw)

    def _raw_files(self, path: Path, progress: Callable[[float], None]) -> Iterator[RawRows]:
        files = folders.data_files([path])
        names = [self.name] if files == [path] else [str(Path(path.name, file.relative_to(path))) for file in files]
        if files != [path]:
            self.problems.parts[self.name] = names
        for number, (file, name) in enumerate(zip(files, names, strict=True)):
            is_first_block = True
            for raw, share in _raw_file(file, self._reading(name)):
                if number and is_first_block and raw.header and self.theirs:
                    self._require_same_columns(raw.header, name, names[0])
                is_first_block = False
                progress((number + share) / len(files))
                yield replace(raw, lines=raw.lines + number * LINES_APART) if number else raw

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
            except PlacedDoubtError:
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
        places = self.layout.match(raw.header, self.options.renames)
        self._sifter.watch_models(raw, places)
        self._sifter.watch_types(raw, places)
        self._watch_unread(raw, places)
        self.parser.watch(raw, places, dates=dates)

    def _watch_unread(self, raw: RawRows, places: Mapping[str, int]) -> None:
        if "grade" not in self.layout.names or "type" in places:
            return
        for place, (name, cells) in enumerate(zip(raw.header, raw.columns, strict=True)):
            is_unread = place not in places.values() and not is_index(name)
            if is_unread and len(values := self.unread.setdefault(name, set())) < ENOUGH_VALUES:
                values.update(some_values(cells))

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


def _raw_file(path: Path, reading: Reading) -> Iterator[tuple[RawRows, float]]:
    if str(path) == "-" and (sys.stdin is None or sys.stdin.buffer.closed):
        raise InputError("Standard input (-) can stand for only one file.")
    try:
        with cast(io.BufferedReader, sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            size = path.stat().st_size if path.is_file() and file.seekable() else 0
            for raw in formats.raw_rows(file, replace(reading, partitions=folders.partitions_of(path.absolute()))):
                yield raw, file.tell() / size if size else 0
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None


def _check_renames(options: ReadOptions, layout: Layout) -> None:
    layouts = (layout, TRUTH, RUN, ITEMS) if options.shared else (layout,)
    known = list(dict.fromkeys(name for each in layouts for name in each.names))
    for ours in options.renames:
        if ours not in known:
            raise InputError(
                f'--map {ours}=...: a {layout.name} file has no column "{ours}".{suggestion(ours, known)} '
                f"Write --map OURS=THEIRS, where ours is one of {', '.join(known)}."
            )
