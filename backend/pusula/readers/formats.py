"""Which format a file is in, told from its content and never from its name."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from pusula.errors import InputError
from pusula.readers import delimited, records, trec
from pusula.readers.layouts import Layout
from pusula.readers.problems import Problems
from pusula.readers.raw import RawRows, ReadOptions, one_array
from pusula.readers.streams import text_blocks

_ROWS_AT_ONCE = 200_000


def raw_rows(
    file: io.BufferedReader, name: str, layout: Layout, options: ReadOptions, problems: Problems, naming: records.Naming
) -> Iterator[RawRows]:
    start = file.peek(4)[:4]
    if start == b"PAR1":
        return _parquet_rows(file, name, problems)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is a spreadsheet or a zip archive. Save it as CSV.")
    blocks = text_blocks(file, name, options.encoding)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if first[:4096].lstrip().startswith(b"{"):
        return records.read_json_lines(blocks, name, problems, naming)
    try:
        header = delimited.find_header(first, layout, options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    is_table = header and not layout.lacks(header.names, options)
    if not is_table and trec.looks_like_trec(first, layout):
        return trec.read_trec(blocks, layout, name, problems)
    if first[:4096].lstrip().startswith(b"[") and not is_table:
        raise InputError(f"{name} is a JSON array. Save it as JSON Lines, one object on each line.")
    if header is None:
        raise InputError(f"{name} is empty.")
    bare = RawRows(header.names, [pa.array([], pa.string())] * len(header.names), np.arange(0))
    return chain([bare], delimited.read_delimited(blocks, header, name, problems))


def _parquet_rows(file: io.BufferedReader, name: str, problems: Problems) -> Iterator[RawRows]:
    import pyarrow.parquet as pq  # Slow to load, and most inputs are text.

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        batches = parquet.iter_batches(_ROWS_AT_ONCE, use_threads=False)
        yield from arrow_rows((pa.Table.from_batches([batch]) for batch in batches), name, problems)
    except pa.ArrowException as error:
        raise InputError(f"{name}: not a readable Parquet file ({error}).") from None


def arrow_rows(tables: Iterable[pa.Table], name: str, problems: Problems) -> Iterator[RawRows]:
    problems.units[name] = "row"
    row = 1
    for table in tables:
        columns = [one_array(column) for column in table.columns]
        columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        yield RawRows(table.column_names, columns, np.arange(row, row + table.num_rows))
        row += table.num_rows
