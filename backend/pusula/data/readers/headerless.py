"""Text files whose columns or delimiter were given, and the output of `trec_eval -q`."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from pusula.data.readers import delimited
from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.errors import InputError

# Stands in for a delimiter that the CSV parsers cannot take.
_UNIT = "\x1f"
_TREC_EVAL = re.compile(rb"(?:[A-Za-z][\w.=,-]*[ \t]+\S+[ \t]+\S+[ \t]*\n+)+")


def as_given(first: bytes, later: Iterator[bytes], reading: Reading) -> tuple[Iterator[bytes], delimited.Header | None]:
    names = ["" if name == "-" else name for name in reading.options.columns]
    line = next((each for each in first.split(b"\n", delimited.TITLE_LINES) if each.strip()), b"").decode()
    delimiter = reading.options.delimiter or _delimiter_of(line, names, reading.name)
    blocks: Iterator[bytes] = chain([first], later)
    # A last column of items takes the rest of the line.
    most = len(names) - 1 if names[-1:] == ["items"] else 0
    if len(delimiter.encode()) > 1 or delimiter == " " or (most and b'"' not in first):
        blocks, delimiter = map(partial(_with_units, delimiter=delimiter, most=most), blocks), _UNIT
        blocks = chain([first := next(blocks)], blocks)
    found = delimited.find_header(first, reading, delimiter)
    if not names:
        return blocks, found
    if found and len(found.names) == len(names) and (reading.matches(found.names) > 1 or _is_words(first, found)):
        reading.notes.append(f"{reading.name} has a header. It was skipped, and the columns are as you named them.")
        return blocks, delimited.Header(names, delimiter, found.line)
    return blocks, delimited.Header(names, delimiter, 0)


def _is_words(block: bytes, header: delimited.Header) -> bool:
    """Whether it is a first line with no digit, above lines that have one in every field."""
    below = [delimited.cells_of(line.decode(), header.delimiter) for line in block.split(b"\n", 6)[1:6] if line]
    has_digit = re.compile(r"\d").search
    is_first = header.line == 1 and not any(map(has_digit, header.names))
    return is_first and bool(below) and all(has_digit(cell) for row in below for cell in row)


def _delimiter_of(line: str, names: list[str], file: str) -> str:
    """The one that gives as many fields as there are names."""
    fields = {"::": len(line.split("::"))} | {
        each: len(delimited.cells_of(line, each)) for each in delimited.DELIMITERS
    }
    fields[" "] = len(line.split())
    # A list of items has a delimiter of its own, later in the line.
    in_turn = sorted(fields, key=lambda each: (line + each).index(each)) if names[-1] == "items" else fields
    for delimiter, count in ((each, fields[each]) for each in in_turn):
        if count == len(names) or (count > len(names) and names[-1] == "items"):
            return delimiter
    if names[-1] == "items" and max(fields.values()) == len(names) - 1:
        return " "
    raise InputError(
        f"{file}: {len(names)} columns were named, and the first line has {max(fields.values())} fields. "
        "Name every one, with - for those that are not to be read; or give --delimiter."
    )


def _with_units(block: bytes, delimiter: str, most: int) -> bytes:
    apart, unit = None if delimiter == " " else delimiter.encode(), _UNIT.encode()
    rows = (line.split(apart, most or -1) for line in block.split(b"\n")[:-1])
    # A user with no items has a line with only their id.
    return b"".join(unit.join([*row, b""] if len(row) == most else row) + b"\n" for row in rows)


def is_trec_eval(block: bytes) -> bool:
    """Each line has a measure, a query and a value, and the means are under the query `all`."""
    start = b"".join(block.splitlines(keepends=True)[: delimited.TITLE_LINES])
    return bool(_TREC_EVAL.fullmatch(start)) and bool(re.search(rb"(?m)^\S+\s+all\s+[\d.]+\s*$", block))


def read_trec_eval(blocks: Iterator[bytes], reading: Reading) -> Iterator[RawRows]:
    """The model is its `runid`, or else the file's name. Counts such as num_rel are no scores."""
    rows = [
        (number, line.split()) for number, line in enumerate(b"".join(blocks).decode().split("\n"), 1) if line.strip()
    ]
    for number, row in (each for each in rows if len(each[1]) != 3):
        reading.problems.add(reading.name, number, None, f"{len(row)} fields where trec_eval writes 3.", " ".join(row))
    rows = [each for each in rows if len(each[1]) == 3]
    named = {row[2] for _, row in rows if row[0] == "runid"}
    if len(named) > 1:
        raise InputError(f"{reading.name} holds trec_eval's output for several runs. Save each in a file of its own.")
    model = named.pop() if named else Path(reading.name.removesuffix(".gz")).stem
    reading.notes.append(f'{reading.name} was read as the output of trec_eval, for the model "{model}".')
    kept = [
        (number, row) for number, row in rows if row[0] not in ("runid", "relstring") and not row[0].startswith("num_")
    ]
    columns = [pa.array([row[place] for _, row in kept], pa.string()) for place in range(3)]
    lines = np.array([number for number, _ in kept], np.int64)
    yield RawRows(["metric", "query_id", "value", "model"], [*columns, pa.repeat(model, len(kept))], lines)
