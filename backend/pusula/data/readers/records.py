"""Records with named fields, from JSON files and from HTTP, turned into columns of text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pusula.data.readers import limits
from pusula.data.readers.nested import MovedRow, flat_rows
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import CELLS_AT_ONCE, Message, RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.values import spelled
from pusula.errors import InputError

_MOST_COLUMNS = 2000
# Empty cells take time too.
_MOST_CELLS_PER_VALUE = 250
_NESTED = frozenset((list, dict))
_NOT_UNICODE = "the text is not valid Unicode."
_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


@dataclass
class _Shape:
    """The records that have the same fields, and their places among all the rows."""

    rows: list[int] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)


class _Lists:
    """Counts what a file's lists grow to, since a list's other fields are repeated with each of its items."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._bytes = reading, 0

    def admit(self, record: dict[str, Any]) -> None:
        size = len(record["items"]) * sum(len(str(value)) + 1 for name, value in record.items() if name != "items")
        self._bytes += size
        self._reading.grow(size, "each item of its lists is a row")
        if self._bytes > limits.LARGEST_PART:
            raise limits.FileTooLargeError(
                f"{self._reading.name}: the fields beside its lists are too long to repeat for every item. "
                "Leave the long ones out of the file."
            )


def sent_records(numbered: Iterable[tuple[int, object]], reading: Reading) -> RawRows:
    """Records that were sent by HTTP are held to its limits, and their other fields are packed into one column."""
    return _as_columns(_rows(numbered, reading, sent=True), reading, sent=True)


def parts_of_records(numbered: Iterable[tuple[int, object]], reading: Reading) -> Iterator[RawRows]:
    """Each field becomes a column and each item of a list a row, so a few records can make many cells."""
    held: list[tuple[int, dict[str, Any]]] = []
    fields: set[str] = set()
    for line, row in _rows(numbered, reading, sent=False):
        if len(held) * len(fields) > CELLS_AT_ONCE and line != held[-1][0]:
            if sum(len(each) for _, each in held) * _MOST_CELLS_PER_VALUE < CELLS_AT_ONCE:
                raise limits.FileTooLargeError(
                    f"{reading.name}: its records have {len(fields):,} fields or more, and share few."
                )
            yield replace(_as_columns(held, reading, sent=False), is_cut=True)
            held = []
        held.append((line, row))
        fields.update(row)
        if len(fields) > _MOST_COLUMNS:
            raise InputError(f"{reading.name}: its records have more than {_MOST_COLUMNS:,} different fields.")
    yield _as_columns(held, reading, sent=False)


def _as_columns(rows: Iterable[tuple[int, dict[str, Any]]], reading: Reading, *, sent: bool) -> RawRows:
    """Records need not share their fields, nor spell them alike, and none affects how another is read."""
    shapes: dict[tuple[str, ...], _Shape] = {}
    lines: list[int] = []
    moved: dict[int, int] = {}
    for line, record in rows:
        if (shape := shapes.get(fields := tuple(record))) is None:
            shape = shapes[fields] = _Shape()
        if type(record) is MovedRow:
            moved[len(lines)] = record.former_position
        shape.rows.append(len(lines))
        shape.records.append(record)
        lines.append(line)

    columns: dict[str, list[str | None]] = {}
    others: list[str | None] = [None] * len(lines)
    good = np.ones(len(lines), np.bool_)
    for fields, shape in shapes.items():
        own, other, faults = _columns(fields, shape.records, reading, sent)
        for place, cause in faults.items():
            good[shape.rows[place]] = False
            reading.problems.add(reading.name, lines[shape.rows[place]], None, cause, shape.records[place])
        if sent and other:
            _scatter(_packed(other), shape.rows, others)
        for name, cells in (own if sent else own | other).items():
            if name not in columns:
                columns[name] = [None] * len(lines)
            _scatter(cells, shape.rows, columns[name])

    def array(cells: list[str | None]) -> pa.Array:
        return pa.array(cells, pa.string()) if good.all() else pa.array(cells, pa.string()).filter(good)

    kept = np.array(lines, dtype=np.int64)[good]
    return RawRows(
        header=list(columns),
        columns=[array(cells) for cells in columns.values()],
        lines=kept,
        others=array(others) if sent else None,
        is_flat=True,
        former_positions=pa.array(map(moved.get, range(len(lines))), pa.int32()).filter(good) if moved else None,
    )


def _rows(numbered: Iterable[tuple[int, object]], reading: Reading, sent: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    translate, admit = reading.options.translate, limits.Batch().admit_list if sent else _Lists(reading).admit
    has_paths = any("." in theirs for theirs in reading.options.renames.values())
    has_clicks = "clicked" in reading.options.renames
    for line, given in numbered:
        if (
            type(given) is dict
            and not (translate or has_paths or has_clicks)
            and _NESTED.isdisjoint(map(type, given.values()))
        ):
            yield line, given
            continue
        given = translate(given) if translate else given
        try:
            if isinstance(given, Message) and given.fault:
                raise InputError(given.fault)
            rows = []
            for record in given.records if isinstance(given, Message) else [given]:
                if not isinstance(record, dict):
                    raise InputError("expected an object with named fields.")
                rows += flat_rows(record, reading, admit)
        except limits.FileTooLargeError:
            raise
        except InputError as error:
            content = given.sent if isinstance(given, Message) else given
            reading.problems.add(reading.name, line, None, str(error), content)
        else:
            yield from ((line, row) for row in rows)


def _columns(
    fields: tuple[str, ...], records: list[dict[str, Any]], reading: Reading, sent: bool
) -> tuple[dict[str, list[str | None]], dict[str, list[str | None]], dict[int, str]]:
    """The layout's columns, the others, and what is wrong with each bad record."""
    try:
        if not _is_unicode("".join(fields)):
            raise InputError(_NOT_UNICODE)
        if sent:
            limits.check_fields(fields)
        names = _our_names(fields, reading)
    except InputError as error:
        return {}, {}, dict.fromkeys(range(len(records)), str(error))
    own, other, faults = {}, {}, dict[int, str]()
    for place, values in enumerate(zip(*(record.values() for record in records), strict=True)):
        is_ours = place in names
        longest = (limits.LONGEST_OWN if is_ours else limits.LONGEST_OTHER) if sent else None
        cells = _texts(values, fields[place], is_ours, longest, faults)
        if is_ours:
            own[names[place]] = cells
        else:
            other[reading.layout.kept_as(fields[place], {}) if sent else fields[place]] = cells
    return own, other, faults


def _our_names(fields: Sequence[str], reading: Reading) -> dict[int, str]:
    if reading.as_written:
        return {}
    renames = reading.options.renames
    fields = ["" if name in reading.options.ignored else name for name in fields]
    # A grade keeps its own name, since a rating is not read like the others.
    ambiguous = reading.layout.ambiguous(fields, renames)
    return {
        place: renames.get(ours, fields[place] if ours == "grade" else ours)
        for ours, place in reading.layout.match(fields, renames).items()
        if ours not in ambiguous
    }


def _texts(
    values: tuple[Any, ...], name: str, is_ours: bool, longest: int | None, faults: dict[int, str]
) -> list[str | None]:
    kinds = set(map(type, values))
    if kinds <= {str, int, type(None)}:
        cells = list(values) if int not in kinds else [None if value is None else str(value) for value in values]
        present = list(filter(None, cells))
        if "".join(present).isascii() and (longest is None or max(map(len, present), default=0) <= longest):
            return cells
    cells = []
    for place, value in enumerate(values):
        try:
            cells.append(None if value is None else _text(value, name, is_ours, longest))
        except InputError as error:
            cells.append(None)
            faults.setdefault(place, str(error))
    return cells


def _text(value: object, name: str, is_ours: bool, longest: int | None) -> str:
    if isinstance(value, list | dict):
        if is_ours:
            raise InputError(f"{quoted(name)} takes one value, not a list or an object.")
        if longest:
            limits.check_nesting(name, value)
    text = value if isinstance(value, str) else spelled(value) or _dumps(value)
    if not _is_unicode(text):
        raise InputError(_NOT_UNICODE)
    if longest:
        limits.check_length(name, text, longest)
    return text


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _packed(columns: dict[str, list[str | None]]) -> list[str | None]:
    rows = (
        {name: text for name, cell in zip(columns, cells, strict=True) if cell and (text := cell.strip())}
        for cells in zip(*columns.values(), strict=True)
    )
    return [_compact(row) if row else None for row in rows]


def _scatter(cells: list[str | None], rows: list[int], column: list[str | None]) -> None:
    if len(cells) == len(column):
        column[:] = cells
        return
    for row, cell in zip(rows, cells, strict=True):
        column[row] = cell
