"""TREC qrels and runs: fields apart by white space, `#` comment lines, and no header."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pusula.data.readers.layouts import Layout
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import RawRows, one_array

T = TypeVar("T")

_AHEAD, _SAMPLE_BYTES = 2, 1 << 16
_NUMERIC = ("grade", "score")
# trec_eval reserves what follows a run's sixth field; a qrels line has exactly four.
_RUN_FIELDS = 6


def looks_like_trec(block: bytes, layout: Layout) -> bool:
    """Other files with no header have four or six fields too: ratings, and a user followed by their items."""
    lines = (line.split() for line in block[:_SAMPLE_BYTES].split(b"\n")[:-1] or block.split(b"\n", 1)[:1])
    rows = [fields for fields in lines if fields and not fields[0].startswith(b"#")]
    if not layout.trec or not rows or not _has_width(len(rows[0]), layout):
        return False
    rows = [row for row in rows if _has_width(len(row), layout)]
    seconds, items, is_run = {row[1] for row in rows}, {row[2] for row in rows}, len(layout.trec) == _RUN_FIELDS
    number = rows[0][4 if is_run else 3]
    if rows[0][1].upper() == b"Q0":
        return True
    if is_run:
        return (
            len(seconds) == len({row[5] for row in rows}) == 1
            and bool(re.fullmatch(rb"[-+.\deE]+", number))
            and (len(rows) > 1 or not rows[0][5].isdigit())
        )
    # A time is no grade.
    is_graded = bool(re.fullmatch(rb"[-+]?\d{1,6}(\.\d*)?", number))
    if seconds == {b"0"}:
        return is_graded or not number.isdigit()
    # The second field may be a round or a subtopic. The third is then a document's name, and not a rating.
    return (
        is_graded
        and not any(re.fullmatch(rb"\d{1,2}(\.\d+)?", item) for item in items)
        and (len(seconds) == 1 or not all(item.isdigit() for item in items))
    )


def read_trec(blocks: Iterator[bytes], layout: Layout, name: str, problems: Problems) -> Iterator[RawRows]:
    wanted = {place: field for place, field in enumerate(layout.trec) if field}
    line = 1
    for block, columns in _parsed_ahead(blocks, lambda block: _parse_plain(block, layout, wanted)):
        if columns is None:
            yield _parse_carefully(block, layout, wanted, name, line, problems)
            line += block.count(b"\n")
        else:
            yield RawRows(list(wanted.values()), columns, np.arange(line, line + len(columns[0])), trimmed=True)
            line += len(columns[0])


def _parsed_ahead(blocks: Iterator[bytes], parse: Callable[[bytes], T]) -> Iterator[tuple[bytes, T]]:
    """Arrow lets go of the interpreter, so the next blocks are read while these are parsed."""
    waiting: deque[tuple[bytes, Future[T]]] = deque()
    with ThreadPoolExecutor(_AHEAD) as pool:
        for block in blocks:
            waiting.append((block, pool.submit(parse, block)))
            if len(waiting) > _AHEAD:
                oldest, parsed = waiting.popleft()
                yield oldest, parsed.result()
        yield from ((block, parsed.result()) for block, parsed in waiting)


def _has_width(fields: int, layout: Layout) -> bool:
    return fields == len(layout.trec) or fields > len(layout.trec) == _RUN_FIELDS


def _parse_plain(block: bytes, layout: Layout, wanted: dict[int, str]) -> list[pa.Array] | None:
    """None unless every line has the same fields with one space, or one tab, between them."""
    tabs = b"\t" in block
    if (tabs and b" " in block) or (b"#" in block and (block.startswith(b"#") or b"\n#" in block)):
        return None
    names = [str(place) for place in range(len(layout.trec))]
    types = {name: pa.float64() if layout.trec[int(name)] in _NUMERIC else pa.string() for name in names}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
            arrow_csv.ParseOptions(delimiter="\t" if tabs else " ", quote_char=False, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=[str(place) for place in wanted],
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if any(column.null_count for column in table.columns):
        return None
    return [one_array(column) for column in table.columns]


def _parse_carefully(
    block: bytes, layout: Layout, wanted: dict[int, str], name: str, first_line: int, problems: Problems
) -> RawRows:
    text = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block[:-1]]).view(pa.string()), "\n").flatten())
    fields = pc.ascii_split_whitespace(text)
    widths = pc.list_value_length(fields).to_numpy()
    skipped = pc.or_(pc.equal(text, ""), pc.starts_with(text, "#")).to_numpy(zero_copy_only=False)
    fits = np.isin(widths, [width for width in np.unique(widths) if _has_width(width, layout)])
    for row in np.flatnonzero(~fits & ~skipped).tolist():
        cause = f"{widths[row]} fields where a TREC {layout.name} has {len(layout.trec)}."
        problems.add(name, first_line + row, None, cause, text[row].as_py())
    kept = np.flatnonzero(fits & ~skipped)
    fields = fields.take(kept)
    columns = [pc.list_element(fields, place) for place in wanted]
    return RawRows(list(wanted.values()), columns, first_line + kept, trimmed=True)
