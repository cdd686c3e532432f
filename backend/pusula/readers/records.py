"""JSON Lines, and records that arrive already parsed."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from pusula.readers.layouts import fold
from pusula.readers.problems import Problems
from pusula.readers.raw import RawRows


def read_json_lines(blocks: Iterator[bytes], name: str, problems: Problems) -> Iterator[RawRows]:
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
        yield from_records(records, name, problems)
        first_line += block.count(b"\n")


def from_records(records: Iterable[tuple[int, object]], name: str, problems: Problems) -> RawRows:
    """Records need not share their fields, nor spell them alike."""
    spellings: dict[str, str] = {}
    column_of: dict[str, str] = {}
    rows, lines = [], []
    for line, record in records:
        if not isinstance(record, dict):
            problems.add(name, line, None, "expected an object with named fields.", json.dumps(record))
            continue
        try:
            for field in record.keys() - column_of.keys():
                field.encode()
                column_of[field] = spellings.setdefault(fold(field), field)
            row = {column_of[field]: _text(value) for field, value in record.items()}
        except UnicodeEncodeError:
            problems.add(name, line, None, "the text is not valid Unicode.", record)
            continue
        if len(row) < len(record):
            problems.add(name, line, None, "two fields differ only in case or spacing.", record)
            continue
        rows.append(row)
        lines.append(line)
    header = sorted(spellings.values())
    columns = [pa.array([row.get(field) for row in rows], pa.binary()).view(pa.string()) for field in header]
    return RawRows(header, columns, np.array(lines, dtype=np.int64))


def _text(value: object) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()
