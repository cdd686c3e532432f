"""Which format a file is in, told from its content and never from its name."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from pusula.data.readers import delimited, documents, headerless, ranklib, streams, trec, unpacked, workbooks
from pusula.data.readers.cells import Unfolder
from pusula.data.readers.folders import with_partitions
from pusula.data.readers.layouts import SCORES
from pusula.data.readers.raw import RawRows, one_array, rows_at_once
from pusula.data.readers.reading import Reading
from pusula.data.readers.wide import lengthened
from pusula.errors import InputError

_ROWS_AT_ONCE = 200_000
_LONGEST_FIRST_LINES = 1 << 16
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREAD = {
    rb"BZh\d1AY": "bzip2", rb"\xfd7zXZ": "xz", rb"\x28\xb5\x2f\xfd": "zstd", rb"7z\xbc\xaf": "7z", rb"Rar!\x1a": "RAR",
    rb"(?s).{257}ustar": "tar", rb"%PDF-": "PDF", rb"SQLite format": "SQLite", rb"ARROW1": "Arrow", rb"Obj\x01": "Avro",
    rb"\x80[\x02-\x05]": "pickle", rb"(?i)\s*<(\?xml|!doctype|html)": "HTML or XML",
}  # fmt: skip
# A title may be in brackets too.
_JSON = re.compile(rb'\s*(\{\s*(["}\'/]|\w+\s*:)|\[\s*[\[{\]/])')


def raw_rows(file: io.BufferedReader, reading: Reading) -> Iterator[RawRows]:
    return _flat(_as_stored(file, reading), reading)


def _flat(parts: Iterable[RawRows], reading: Reading) -> Iterator[RawRows]:
    bounded = (part for raw in parts for part in ([raw] if raw.is_flat else raw.in_parts()))
    unfolded = chain.from_iterable(map(Unfolder(reading), (with_partitions(raw, reading) for raw in bounded)))
    return (lengthened(raw, reading) for raw in unfolded)


def _as_stored(file: io.BufferedReader, reading: Reading) -> Iterator[RawRows]:
    can_rewind = file.seekable() and not streams.is_gzip(file)
    later = streams.pieces(file, reading)
    start = next(later, b"")
    if start.startswith((b"PAR1", *_WORKBOOKS)) and not reading.options.translate:
        if reading.options.columns and not (reading.options.shared or start.startswith(b"PAR1")):
            raise InputError(f"{reading.name} is a workbook, and --columns is for text. Add a header row to the sheet.")
        whole = file if can_rewind else io.BytesIO(b"".join([start, *later]))
        whole.seek(0)
        return _parquet_rows(whole, reading) if start.startswith(b"PAR1") else workbooks.read_workbook(whole, reading)
    for signature, kind in _UNREAD.items():
        if re.match(signature, start):
            raise InputError(
                f"{reading.name} is in the {kind} format. "
                "Pusula reads CSV, JSON, JSON Lines, Parquet, xlsx and TREC files, as they are or gzipped."
            )
    return _text_rows(streams.text_blocks(start, later, reading), reading)


def _text_rows(blocks: Iterator[bytes], reading: Reading) -> Iterator[RawRows]:
    first, options = next(blocks, b""), reading.options
    if _JSON.match(first):
        return documents.read_json(chain([first], blocks), reading)
    if options.translate and first.strip():
        raise InputError(f"{reading.name} is neither JSON nor JSON Lines.")
    if reading.layout.listed == "grade" and ranklib.looks_like_ranklib(first) and not options.columns:
        return ranklib.read_ranklib(chain([first], blocks), reading)
    if options.columns and first.strip():
        return _delimited_rows(*headerless.as_given(first, blocks, reading), reading)
    if options.delimiter and options.delimiter.encode() in first[:_LONGEST_FIRST_LINES]:
        # The option may have been meant for another of the command's files.
        header = headerless.as_given(
            first[: first.rfind(b"\n", 0, _LONGEST_FIRST_LINES) + 1] or first, iter(()), reading
        )[1]
        if not options.shared or (header and reading.has_columns(header.names)):
            return _delimited_rows(*headerless.as_given(first, blocks, reading), reading)
    blocks, header = chain([first], blocks), delimited.find_header(first, reading)
    if not (header and reading.has_columns(header.names)):
        if trec.looks_like_trec(first, reading.layout):
            return trec.read_trec(blocks, reading.layout, reading.name, reading.problems)
        if reading.layout is SCORES and headerless.is_trec_eval(first):
            return headerless.read_trec_eval(blocks, reading)
        if first.lstrip().startswith(b"```"):
            raise InputError(f"{reading.name} starts with a code fence (```). Remove that line and the last.")
        if first.lstrip().startswith((b"{", b"[", b"//")):
            return documents.read_json(blocks, reading)
    return _delimited_rows(blocks, header, reading)


def _delimited_rows(blocks: Iterator[bytes], header: delimited.Header | None, reading: Reading) -> Iterator[RawRows]:
    if header is None:
        raise InputError(f"{reading.name} is empty.")
    return delimited.read_delimited(blocks, header, reading.name, reading.problems)


def _parquet_rows(file: BinaryIO, reading: Reading) -> Iterator[RawRows]:
    import pyarrow.parquet as pq  # Slow to load, and most inputs are text.

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        if reading.options.most_mb:
            unpacked.admit_parquet(file, parquet, reading)
        batches = parquet.iter_batches(min(_ROWS_AT_ONCE, rows_at_once(len(parquet.schema))), use_threads=False)
        yield from _arrow_columns(map(_checked, batches), reading)
    except (pa.ArrowException, OSError, UnicodeError, KeyError) as error:
        raise InputError(f"{reading.name}: not a readable Parquet file ({error}).") from None


def _checked(batch: pa.RecordBatch) -> pa.Table:
    """Parquet's reader does not check that text is UTF-8."""
    batch.validate(full=True)
    return pa.Table.from_batches([batch])


def arrow_rows(tables: Iterable[pa.Table], reading: Reading) -> Iterator[RawRows]:
    return _flat(_arrow_columns(tables, reading), reading)


def _arrow_columns(tables: Iterable[pa.Table], reading: Reading) -> Iterator[RawRows]:
    reading.problems.units[reading.name] = "row"
    row = 1
    for table in tables:
        columns = [one_array(column) for column in table.columns]
        columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        yield RawRows(table.column_names, columns, np.arange(row, row + table.num_rows))
        row += table.num_rows
