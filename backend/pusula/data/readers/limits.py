"""Limits on files, and on records sent by HTTP. Each is far above real use, and a record past one costs no other."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pusula.data.readers.problems import quoted
from pusula.errors import InputError, TooLargeError

DEEPEST = 32
MOST_FIELDS = 1000
LONGEST_NAME = 500
# In bytes. An id has to fit in an entry of a PostgreSQL index.
LONGEST_OWN = 2000
LONGEST_OTHER = 64 * 1024
MOST_ITEMS = 10_000
# A list's fields are stored again with each of its items.
LARGEST_LIST = 16 << 20
MOST_LISTED = 250_000
LARGEST_LISTS = 128 << 20

# For any file. A JSON document is read whole, and is often one line.
LONGEST_LINE = 16 << 20
LARGEST_DOCUMENT = 512 << 20
MOST_COLUMNS = 16_384
# What the lists of one part of a file may grow to.
LARGEST_PART = 1 << 30

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\]}]', re.DOTALL)
_CUT_BELOW = 4 * DEEPEST


class FileTooLargeError(TooLargeError):
    """No one record of the file or the batch is at fault."""


class Batch:
    """Counts what a batch's lists grow to, once each item is a row."""

    def __init__(self) -> None:
        self._items = self._bytes = 0

    def admit_list(self, record: dict[str, Any]) -> None:
        items = len(record["items"])
        if items > MOST_ITEMS:
            raise InputError(f'"items" has {items:,} entries, and the limit is {MOST_ITEMS:,}.')
        shared = {name: value for name, value in record.items() if name != "items"}
        check_fields(list(shared))
        for name, value in shared.items():
            check_nesting(name, value)
        size = items * len(json.dumps(shared))
        if size > LARGEST_LIST:
            raise InputError(f"the fields, repeated for each of the items, are over {LARGEST_LIST >> 20} MiB.")
        self._items, self._bytes = self._items + items, self._bytes + size
        if self._items > MOST_LISTED or self._bytes > LARGEST_LISTS:
            raise FileTooLargeError(
                f"The batch's lists come to over {MOST_LISTED:,} impressions or {LARGEST_LISTS >> 20} MiB. "
                "Send less at a time."
            )


def check_fields(names: Sequence[str]) -> None:
    if len(names) > MOST_FIELDS:
        raise InputError(f"the record has {len(names):,} fields, and the limit is {MOST_FIELDS:,}.")
    if len(longest := max(names, key=len, default="")) > LONGEST_NAME:
        raise InputError(f"the field name {quoted(longest)} is over {LONGEST_NAME} characters.")


def check_length(name: str, text: str, longest: int) -> None:
    if (size := len(text.encode(errors="replace"))) > longest:
        raise InputError(f"{quoted(name)} is {size:,} bytes long, and the limit is {longest:,}.")


def check_nesting(name: str, value: object) -> None:
    level = [value]
    for _ in range(DEEPEST + 1):
        nested = [each for each in level if isinstance(each, list | dict)]
        if not nested:
            return
        level = [member for each in nested for member in (each.values() if isinstance(each, dict) else each)]
    raise InputError(f"{quoted(name)} is nested more than {DEEPEST} levels deep.")


def parse_body(body: bytes) -> object:
    """Parse JSON so that bad bytes, an endless number or endless nesting is the fault of one record only."""
    text = body.decode("utf-8-sig", errors="surrogateescape")
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            raise
        except (RecursionError, ValueError):
            return json.loads(_shallow(text), parse_int=lambda digits: int(digits) if len(digits) < 100 else digits)
    except json.JSONDecodeError as error:
        raise InputError(f"The body is not valid JSON: {error.msg} at character {error.pos:,}.") from None


def _shallow(text: str) -> str:
    """Cut off what lies too deep for the parser. What is left of it is still past the limit."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == _CUT_BELOW:
                kept.append(text[start : token.start()])
        elif token[0] in "]}":
            if depth == _CUT_BELOW:
                kept.append("null")
                start = token.end()
            depth -= 1
    return "".join([*kept, text[start:] if depth < _CUT_BELOW else ""])
