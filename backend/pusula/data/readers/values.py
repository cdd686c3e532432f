"""Text and numbers, a column at a time. A cell that cannot be read comes back as null, with a cause."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cache
from typing import TypeVar
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import DecimalMark

T = TypeVar("T")

# How tools write "no value". Only numbers and times read them so: an id of NA stays NA.
NO_VALUE = ("na", "n/a", "nan", "null", "none", "nat", "\\n", "#n/a", "<na>")
# How exports write a missing request, surface or anonymous id.
NO_ID = ("NULL", "null", "NA", "\\N", "None", "NaN", "undefined")
# As spreadsheets write them in English, Turkish, German and French.
_TRUTHS = dict.fromkeys(("true", "doğru", "wahr", "vrai"), 1.0) | dict.fromkeys(
    ("false", "yanlış", "yanliş", "falsch", "faux"), 0.0
)
YES, NO = ("yes", "y", "evet", "ja", "oui"), ("no", "n", "hayır", "hayir", "nein", "non")
# PostgreSQL writes t and f.
_FLAGS = {word: bool(value) for word, value in _TRUTHS.items()}
_FLAGS |= dict.fromkeys((*YES, "t", "1", "1.0", "1,0"), True) | dict.fromkeys((*NO, "f", "0", "0.0", "0,0"), False)
NO_BREAK_SPACES = "\u00a0\u2007\u202f"
_SPACES = "[ \u00a0\u202f'’]"
_FIRST_COMBINING_BYTE = 0xCC
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_LARGEST = 1e50
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({}\d{{3}})+"


@dataclass(frozen=True)
class Parsed:
    values: pa.Array
    # Row number to what is wrong with it.
    causes: dict[int, str] = field(default_factory=dict)


def rows_where(mask: pa.Array) -> list[int]:
    rows: list[int] = pc.indices_nonzero(mask).to_pylist()
    return rows


def parse_text(column: pa.Array, *, trimmed: bool = False) -> Parsed:
    """Surrounding space is dropped, an empty cell is null, and an accent is joined to its letter."""
    causes: dict[int, str] = {}
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
        for row in rows_where(pc.greater_equal(pc.abs(column), 2.0**53)):
            causes[row] = f"{column[row]} is stored as a decimal number and has lost digits. Store ids as text."
        if not causes and pc.all(pc.equal(pc.floor(column), column)).as_py():
            column = column.cast(pa.int64())
    text = _as_text(column)
    if not trimmed:
        # As signed bytes, every space comes before "!", and so does all that is not ASCII.
        if _content(text).view(np.int8).min(initial=ord("!")) < ord("!"):
            text = pc.utf8_trim_whitespace(text)
        if pc.min(pc.binary_length(text)).as_py() == 0:
            text = pc.if_else(pc.equal(text, ""), None, text)
    content = _content(text)
    if content.max(initial=0) >= _FIRST_COMBINING_BYTE:
        text = _composed(text)
    if not content.min(initial=1):
        causes |= dict.fromkeys(rows_where(pc.match_substring(text, "\x00")), "the text holds a NUL character.")
    return Parsed(text, causes)


def stored_ids(ids: Sequence[object]) -> list[str | None]:
    """Ids that come by another way than a file's column, in the form that such a column is stored in.

    None stands for one that no event could have.
    """
    texts = (value if isinstance(value, str) else spelled(value) for value in ids)
    storable = [None if text is None or _UNSTORABLE.search(text) else text for text in texts]
    stored: list[str | None] = parse_text(pa.array(storable, pa.string())).values.to_pylist()
    return stored


def spelled(value: object) -> str | None:
    """A single value as text. 7.0 is the id 7."""
    if isinstance(value, Decimal):
        return format(value, "f").rstrip("0").rstrip(".") if "." in format(value, "f") else format(value, "f")
    if isinstance(value, UUID | date):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return json.dumps(value) if isinstance(value, int | float) else None


def parse_ids(column: pa.Array, *, trimmed: bool) -> Parsed:
    parsed = parse_text(column, trimmed=trimmed)
    if not trimmed and may_hold(parsed.values, "+"):
        for row in rows_where(pc.match_substring_regex(parsed.values, r"^\d([.,]\d+[eE]\+\d+|[eE]\+\d\d)$")):
            parsed.causes.setdefault(row, f"{quoted(column[row])} is an id that has lost digits. Export ids as text.")
    return parsed


def with_plain_spaces(text: pa.Array) -> pa.Array:
    """A query that was copied from a page or a spreadsheet may have a no-break space for a space."""
    has_any = _content(text).max(initial=0) >= 0xC2
    return pc.replace_substring_regex(text, f"[{NO_BREAK_SPACES}]", " ") if has_any else text


def parse_numbers(column: pa.Array, mark: DecimalMark | None = None, *, unbounded: bool = False) -> Parsed:
    """Only an `unbounded` column may hold infinities, or numbers whose squares could not be summed."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        parsed = Parsed(column.cast(pa.float64(), safe=False))
    else:
        parsed = _spelled_numbers(parse_text(column).values, mark)
    values = parsed.values
    if not unbounded:
        for row in rows_where(pc.greater(pc.abs(values), _LARGEST)):
            parsed.causes[row] = f"{quoted(column[row])} is too large to be a real measurement."
    is_nan = pc.is_nan(values)
    return Parsed(pc.if_else(is_nan, None, values), parsed.causes) if is_nan.true_count else parsed


def _spelled_numbers(text: pa.Array, mark: DecimalMark | None) -> Parsed:
    if not (mark == "comma" and (may_hold(text, ",") or may_hold(text, "."))):
        with suppress(pa.ArrowInvalid):
            return Parsed(text.cast(pa.float64()))
    plain = _with_decimal_points(without_spaced_groups(text), mark) if mark else Parsed(text)
    try:
        return Parsed(plain.values.cast(pa.float64()), plain.causes)
    except pa.ArrowInvalid:
        parsed = parse_each(plain.values, _number, pa.float64())
    return Parsed(parsed.values, {row: f"{quoted(text[row])} is not a number." for row in parsed.causes} | plain.causes)


def without_spaced_groups(text: pa.Array) -> pa.Array:
    """A space or an apostrophe between thousands leaves no doubt."""
    is_grouped = pc.match_substring_regex(text, _GROUPED.format(_SPACES) + r"([.,]\d+)?$")
    return (
        pc.if_else(is_grouped, pc.replace_substring_regex(text, _SPACES, ""), text) if is_grouped.true_count else text
    )


def _with_decimal_points(text: pa.Array, mark: DecimalMark) -> Parsed:
    """Drop thousands separators and write the decimal mark as a point."""
    decimal, thousands = ",." if mark == "comma" else ".,"
    is_grouped = pc.match_substring_regex(text, _GROUPED.format(f"[{thousands}]") + rf"([{decimal}]\d*)?$")
    has_other_sign = pc.match_substring_regex(text, rf"^[-+\d.,]*[{thousands}][\d.,]*([eE][-+]?\d+)?$")
    cause = f"does not fit the column's decimal {mark}. Write its numbers one way, or check --decimal."
    causes = {row: f"{quoted(text[row])} {cause}" for row in rows_where(pc.and_not(has_other_sign, is_grouped))}
    plain = pc.if_else(is_grouped, pc.replace_substring(text, thousands, ""), text)
    return Parsed(pc.replace_substring(plain, decimal, "."), causes)


def parse_lifts(column: pa.Array, mark: DecimalMark | None) -> Parsed:
    """0.05 or 5%."""
    text = parse_text(column).values
    parsed = parse_numbers(without_percent(text), mark)
    return Parsed(
        pc.if_else(pc.match_substring(text, "%"), pc.divide(parsed.values, 100), parsed.values), parsed.causes
    )


def without_percent(text: pa.Array) -> pa.Array:
    """Turkish puts the sign first: -%5."""
    return pc.replace_substring_regex(text, "[ \u00a0]?%[ \u00a0]?", "")


def flag_in(cell: object) -> bool | None:
    """None for a cell that says neither yes nor no."""
    return _FLAGS.get(str(cell).strip().lower())


def parse_each(text: pa.Array, parse: Callable[[str], T | None], kind: pa.DataType) -> Parsed:
    """The slow path, for a column that Arrow refused. `parse` raises ValueError with the cause."""
    parse_once = cache(parse)
    values: list[T | None] = []
    causes = {}
    for row, cell in enumerate(text.to_pylist()):
        try:
            values.append(None if cell is None or cell.lower() in NO_VALUE else parse_once(cell))
        except ValueError as error:
            values.append(None)
            causes[row] = str(error)
    return Parsed(pa.array(values, kind), causes)


def _number(cell: str) -> float:
    if (truth := _TRUTHS.get(cell.lower())) is not None:
        return truth
    if "_" in cell:
        raise ValueError(cell)
    return float(cell.replace("−", "-"))


def may_hold(text: pa.Array, character: str) -> bool:
    """One pass over the bytes, which spares nearly every column a search cell by cell."""
    return bool((_content(text) == ord(character)).any())


def _content(text: pa.Array) -> NDArray[np.uint8]:
    """The bytes of these cells. A slice shares its buffer with the whole column."""
    _, ends, data = text.buffers()
    if not (data and len(text)):
        return np.empty(0, np.uint8)
    offsets = np.frombuffer(ends, np.int64 if pa.types.is_large_string(text.type) else np.int32)
    return np.frombuffer(data, np.uint8)[offsets[text.offset] : offsets[text.offset + len(text)]]


def _composed(text: pa.Array) -> pa.Array:
    """macOS writes é as two characters, which would make another id of it."""
    has_marks = pc.match_substring_regex(text, r"[\p{M}\x{1160}-\x{11FF}]")
    if not has_marks.true_count:
        return text
    cells = [unicodedata.normalize("NFC", cell) for cell in text.filter(has_marks).to_pylist()]
    return pc.replace_with_mask(text, has_marks.fill_null(False), pa.array(cells, pa.string()))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type) and not column.type.scale:
        return column.cast(pa.string())
    if not (pa.types.is_decimal(column.type) or isinstance(column.type, pa.UuidType)):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            return column.cast(pa.string())
    cells = (cell if cell is None else spelled(cell) or json.dumps(cell, default=str) for cell in column.to_pylist())
    return pa.array(list(cells), pa.string())
