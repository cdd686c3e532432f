"""JSON Lines, and records that arrive already parsed."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from pusula.errors import InputError
from pusula.readers.problems import Problems
from pusula.readers.raw import RawRows

# For one record's fields: the column that each goes in, and whether that is one of the layout's.
Naming = Callable[[Sequence[str]], list[tuple[str, bool]]]


def read_json_lines(blocks: Iterator[bytes], name: str, problems: Problems, naming: Naming) -> Iterator[RawRows]:
    first_line = 1
    for block in blocks:
        records = []
        for line, text in enumerate(block.splitlines(), first_line):
            try:
                if text.strip():
                    records.append((line, json.loads(text)))
            except (ValueError, RecursionError):
                cause = "not valid JSON. JSON Lines holds one whole object on each line."
                problems.add(name, line, None, cause, text.decode())
        yield from_records(records, name, problems, naming)
        first_line += block.count(b"\n")


def from_records(records: Iterable[tuple[int, object]], name: str, problems: Problems, naming: Naming) -> RawRows:
    """Records need not share their fields, nor spell them alike, and none affects how another is read."""
    columns_of: dict[tuple[str, ...], list[tuple[str, bool]]] = {}
    rows, lines = [], []
    for line, record in ((place, each) for place, sent in records for each in _item_by_item(sent)):
        if not isinstance(record, dict):
            problems.add(name, line, None, "expected an object with named fields.", json.dumps(record))
            continue
        try:
            if (fields := tuple(record)) not in columns_of:
                "".join(fields).encode()
                columns_of[fields] = naming(fields)
            row = {}
            for (column, is_ours), (field, value) in zip(columns_of[fields], record.items(), strict=True):
                if is_ours and isinstance(value, list | dict):
                    raise InputError(f'"{field}" takes one value, not a list or an object.')
                row[column] = _text(value)
        except (UnicodeEncodeError, InputError) as error:
            cause = str(error) if isinstance(error, InputError) else "the text is not valid Unicode."
            problems.add(name, line, None, cause, record)
            continue
        rows.append(row)
        lines.append(line)
    header = sorted({column for columns in columns_of.values() for column, _ in columns})
    cells = [pa.array([row.get(field) for row in rows], pa.binary()).view(pa.string()) for field in header]
    return RawRows(header, cells, np.array(lines, dtype=np.int64))


def _item_by_item(record: object) -> list[object]:
    """A list shown may come as one impression with `items`, in order: ids, or objects with their own fields."""
    if not isinstance(record, dict) or str(record.get("type")).lower() != "impression":
        return [record]
    if not isinstance(items := record.get("items"), list) or not items:
        return [record]
    shared = {field: value for field, value in record.items() if field != "items"}
    return [
        {**shared, "position": position, **(item if isinstance(item, dict) else {"item_id": item})}
        for position, item in enumerate(items, 1)
    ]


def _text(value: object) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()
