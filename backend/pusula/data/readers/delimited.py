"""CSV and its relatives. Arrow parses plain blocks; the csv module takes any block that is not."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pusula.data.readers.limits import MOST_COLUMNS, FileTooLargeError
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import RawRows, one_array
from pusula.data.readers.reading import Reading
from pusula.data.readers.streams import count_lines
from pusula.errors import InputError

DELIMITERS = ",;\t|"
TITLE_LINES = 30


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    # 0 for names that were given, in a file with no header.
    line: int


def find_header(block: bytes, reading: Reading, delimiters: str = DELIMITERS) -> Header | None:
    """The first line that names the layout's columns, or else the likeliest one."""
    candidates = []
    lines = [line.decode() for line in block.split(b"\n", TITLE_LINES)[:TITLE_LINES]]
    for number, line in enumerate(lines, 1):
        splits = [Header(cells_of(line, delimiter), delimiter, number) for delimiter in delimiters if delimiter in line]
        splits = splits or [Header(cells_of(line, delimiters[0]), delimiters[0], number)]
        if not (splits := [each for each in splits if len(each.names) <= MOST_COLUMNS]):
            raise FileTooLargeError(f"{reading.name}, line {number}: it has over {MOST_COLUMNS:,} columns.")
        for header in sorted(splits, key=lambda each: -len(each.names)):
            if reading.has_columns(header.names):
                return _with_row_numbers(header, lines[number:])
        best = max(splits, key=lambda each: (reading.matches(each.names), len(each.names)))
        candidates += [best] if any(best.names) else []
    return candidates[reading.likeliest([each.names for each in candidates])] if candidates else None


def _with_row_numbers(header: Header, below: list[str]) -> Header:
    """R numbers its rows from 1, in a column that has no place in the header."""
    rows = [cells_of(line, header.delimiter) for line in below if line]
    is_numbered = all(len(row) == len(header.names) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1))
    return replace(header, names=["", *header.names]) if is_numbered and any(row[-1] for row in rows) else header


def read_delimited(blocks: Iterator[bytes], header: Header, name: str, problems: Problems) -> Iterator[RawRows]:
    line = header.line + 1
    block: bytes | None = next(blocks).split(b"\n", header.line)[-1]
    while block is not None:
        count = count_lines(block)
        columns = _parse_plain(block, header, count)
        if columns is not None:
            lines = np.arange(line, line + count)
        else:
            rows, starts, count = _parse_carefully(block, blocks, header, name, line, problems)
            columns = [pa.array([row[i] for row in rows], pa.string()) for i in range(len(header.names))]
            lines = np.array(starts, dtype=np.int64)
        yield RawRows(header.names, columns, lines, "semicolons" if header.delimiter == ";" else "local")
        line += count
        block = next(blocks, None)


def cells_of(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _parse_plain(block: bytes, header: Header, count: int) -> list[pa.Array] | None:
    """None unless each line is one whole row, which is what makes line numbers follow from row numbers."""
    has_quotes = b'"' in block
    if has_quotes and f'{header.delimiter} "'.encode() in block:
        return None
    names = [str(i) for i in range(len(header.names))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            # Arrow's own threads can still hold the block when Python exits, which aborts the process.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=has_quotes),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != count or table.column(-1)[-1].as_py().endswith("\n"):
        return None
    columns = [one_array(column) for column in table.columns]
    return None if header.line and pc.equal(columns[-1], header.names[-1]).true_count else columns


def _parse_carefully(
    block: bytes, later: Iterator[bytes], header: Header, name: str, first_line: int, problems: Problems
) -> tuple[list[list[str]], list[int], int]:
    """The rows, the line on which each starts, and the lines consumed."""
    waiting = deque(block.splitlines(keepends=True))

    def lines() -> Iterator[str]:
        # Only a quoted value that runs past the block asks for a line of the next.
        while waiting or (more := next(later, b"")):
            if not waiting:
                waiting.extend(more.splitlines(keepends=True))
            yield waiting.popleft().decode()

    reader = csv.reader(lines(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    rows, starts, width = [], [], len(header.names)
    while waiting:
        start, text = first_line + reader.line_num, waiting[0].decode().rstrip("\n")
        try:
            row = next(reader)
        except csv.Error as error:
            if first_line + reader.line_num > start + 1 or "end of data" in str(error):
                # The rows that the quote swallowed cannot be told apart, so none can be set aside.
                raise InputError(f'{name}, line {start}: a quote (") opens here and is never closed.') from None
            problems.add(name, start, None, f"the row cannot be split into fields ({error}).", text)
            continue
        # Files that were joined end to end repeat their header.
        if not any(cell.strip() for cell in row) or [cell.strip("\ufeff ") for cell in row] == header.names:
            continue
        if any(cell.count(header.delimiter) >= cell.count("\n") * (width - 1) for cell in row if "\n" in cell) and (
            text.count(header.delimiter) == width - 1
        ):
            raise InputError(f'{name}, line {start}: a stray quote (") joins this row to the ones below it.')
        if len(row) < width or any(row[width:]):
            problems.add(name, start, None, f"{len(row)} fields where the header has {width}.", text)
            continue
        rows.append(row)
        starts.append(start)
    return rows, starts, reader.line_num
