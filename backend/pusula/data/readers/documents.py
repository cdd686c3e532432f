"""JSON Lines, and JSON documents in the shapes that programs write tables in."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pusula import phrasing
from pusula.data.readers.limits import LARGEST_DOCUMENT, FileTooLargeError
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.records import parts_of_records
from pusula.errors import InputError

_ROWS_AT_ONCE = 50_000
_LINES_TRIED = 5
_SPACE = re.compile(r"\s*")


class _RepeatedKeyError(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise _RepeatedKeyError(f"an object has the key {quoted(key)} more than once.")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def read_json(blocks: Iterator[bytes], reading: Reading) -> Iterator[RawRows]:
    # A block may hold a single line, which could be a whole document.
    start = b"".join(islice(blocks, 2))
    lines = [line[0] for line in islice(re.finditer(rb".*\S.*", start), _LINES_TRIED)]
    if len(lines) > 1 and not lines[0].lstrip().startswith(b"[") and any(map(_is_object, lines)):
        return _read_lines(chain([start], blocks), reading)
    whole = bytearray(start)
    for block in blocks:
        whole += block
        if len(whole) > LARGEST_DOCUMENT:
            raise FileTooLargeError(
                f"{reading.name} is one JSON document of over {LARGEST_DOCUMENT >> 20} MiB. Save it as JSON Lines."
            )
    return _read_document(whole.decode(), reading)


def _is_object(line: bytes) -> bool:
    """Whether a line is one whole object, and not an indented part of a larger one."""
    try:
        return line.startswith(b"{") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _read_lines(blocks: Iterator[bytes], reading: Reading) -> Iterator[RawRows]:
    first_line = 1
    for block in blocks:
        records = []
        for line, text in enumerate(block.decode().split("\n"), first_line):
            try:
                # Files that were joined end to end repeat their byte-order mark.
                if text := text.strip("\ufeff \t"):
                    records.append((line, _DECODER.decode(text)))
            except _RepeatedKeyError as error:
                reading.problems.add(reading.name, line, None, str(error), text)
            except (ValueError, RecursionError):
                cause = "not valid JSON. JSON Lines holds one whole object on each line."
                reading.problems.add(reading.name, line, None, cause, text)
        yield from parts_of_records(records, reading)
        first_line += block.count(b"\n")


def _read_document(text: str, reading: Reading) -> Iterator[RawRows]:
    values = _values(text, reading.name)
    reading.problems.units[reading.name] = "record"
    found = _records(values[0], reading) if len(values) == 1 else chain.from_iterable(map(_as_list, values))
    numbered = enumerate(found, 1)
    while records := list(islice(numbered, _ROWS_AT_ONCE)):
        yield from parts_of_records(records, reading)


def _values(text: str, name: str) -> list[Any]:
    """One value, or several in a row, as jq prints them."""
    values, end = [], 0
    try:
        while (start := next(_SPACE.finditer(text, end)).end()) < len(text):
            value, end = _DECODER.raw_decode(text, start)
            values.append(value)
    except json.JSONDecodeError as error:
        near = text[error.pos : error.pos + 30].partition("\n")[0]
        cause = f"{error.msg.removesuffix(' at')} at {quoted(near)}" if near else "it ends too soon"
        raise InputError(
            f"{name}, line {error.lineno}: not valid JSON: {cause[0].lower()}{cause[1:]}. "
            "JSON takes double quotes, no comments, and no comma before a closing bracket."
        ) from None
    except RecursionError:
        raise InputError(f"{name}: the JSON is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    return values


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _records(document: Any, reading: Reading) -> Iterable[object]:
    if not isinstance(document, dict):
        rows = _as_list(document)
        return _named(rows[0], rows[1:], reading) if rows and isinstance(rows[0], list) else rows
    if reading.options.translate:
        return [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _named(document["columns"], document["data"], reading)
    values = list(document.values())
    if reading.has_columns(list(document)):
        return _by_column(document, reading) if all(isinstance(v, list | dict) for v in values) else [document]
    lists = {key: rows for key, rows in document.items() if isinstance(rows, list) and _holds_objects(rows[:1])}
    fitting = [key for key, rows in lists.items() if _fits(rows[0], reading)]
    if len(fitting) > 1:
        raise InputError(
            f"{reading.name} has several lists of rows: {phrasing.some([quoted(key) for key in fitting])}. "
            "Save the one to read as a file of its own."
        )
    if fitting:
        return _as_list(lists[fitting[0]])
    if _holds_objects(values) and _fits(values[0], reading):
        return values
    if reading.layout.listed and all(isinstance(value, list | dict) for value in values) and not _is_wrapper(lists):
        return ({"query_id": query, "items": items} for query, items in document.items())
    if lists:
        return _as_list(max(lists.values(), key=len))
    return [document]


def _holds_objects(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, dict) for value in values)


def _fits(record: dict[str, Any], reading: Reading) -> bool:
    names = list(record)
    has_list = reading.layout.listed == "rank" and any(isinstance(each, list) for each in record.values())
    return reading.has_columns(names) or (has_list and reading.has_columns([*names, "rank"]))


def _is_wrapper(lists: dict[str, list[Any]]) -> bool:
    """A lone list of objects is a table under a name, and not the list of a lone query."""
    return len(lists) == 1


def _named(header: list[Any], rows: list[Any], reading: Reading) -> Iterator[object]:
    names = [str(name) for name in header]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(f"{reading.name}, record {number}: expected a list of {len(names)} values.")
        yield dict(zip(names, row, strict=True))


def _by_column(columns: dict[str, Any], reading: Reading) -> Iterator[object]:
    """A list for each column, or pandas' object of row labels."""
    labelled = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in columns.items()}
    labels = next(iter(labelled.values())).keys()
    for name, cells in labelled.items():
        if cells.keys() != labels:
            raise InputError(f"{reading.name}: the column {quoted(name)} does not have the same rows as the first.")
    return ({name: cells[label] for name, cells in labelled.items()} for label in labels)
