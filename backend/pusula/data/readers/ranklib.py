"""Judgments as RankLib, LETOR and SVMlight write them: `2 qid:1 1:0.5 2:0.1 # item`. Features are not read."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.errors import InputError

_START = re.compile(rb"(?:[ \t]*(?:#.*)?\n)*[ \t]*[-+]?[\d.]+[ \t]+qid:\S")
# The item is the comment's first word. LETOR puts "docid =" before it.
_LINE = r"^(?P<grade>\S+)\s+qid:(?P<query_id>[^\s#]+)[^#]*#\s*(?:(?i:doc_?id)\s*[=:]\s*)?(?P<item_id>\S+)"
_FORM = "A RankLib line needs its item's id after a #, as in: 2 qid:1 1:0.5 # doc7"


def looks_like_ranklib(block: bytes) -> bool:
    return bool(_START.match(block))


def read_ranklib(blocks: Iterator[bytes], reading: Reading) -> Iterator[RawRows]:
    first_line = 1
    for block in blocks:
        lines = pc.ascii_trim_whitespace(pa.array(block.decode().split("\n")[:-1], pa.string()))
        fields = pc.extract_regex(lines, _LINE)
        has_content = pc.match_substring_regex(lines, "^[^#]")
        is_read = pc.and_(has_content, fields.is_valid())
        if first_line == 1 and not is_read.true_count:
            raise InputError(f"{reading.name} names no items, so no run can be matched to it. {_FORM}")
        for row in pc.indices_nonzero(pc.and_not(has_content, is_read)).to_pylist():
            reading.problems.add(reading.name, first_line + row, None, _FORM, lines[row].as_py())
        numbers = first_line + np.flatnonzero(is_read)
        yield RawRows(["grade", "query_id", "item_id"], fields.filter(is_read).flatten(), numbers, trimmed=True)
        first_line += len(lines)
