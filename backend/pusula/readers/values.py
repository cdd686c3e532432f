"""Text and numbers, a column at a time. A cell that cannot be read comes back as null, with a cause."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.readers.problems import quoted
from pusula.readers.raw import DecimalMark

T = TypeVar("T")

# How tools write "no value". Only numbers and times read them so: an id of NA stays NA.
NO_VALUE = ("na", "n/a", "nan", "null", "none", "nat", "\\n")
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
    """Surrounding space is dropped, and an empty cell is null."""
    causes: dict[int, str] = {}
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
        for row in rows_where(pc.greater_equal(pc.abs(column), 2.0**53)):
            causes[row] = f"{column[row]} is stored as a decimal number and has lost digits. Store ids as text."
        if not causes and pc.all(pc.equal(pc.floor(column), column)).as_py():
            column = column.cast(pa.int64())
    text = _as_text(column)
    if not trimmed:
        text = pc.utf8_trim_whitespace(text)
        if pc.min(pc.binary_length(text)).as_py() == 0:
            text = pc.if_else(pc.equal(text, ""), None, text)
    if _may_hold(text, "\x00"):
        causes |= dict.fromkeys(rows_where(pc.match_substring(text, "\x00")), "the text holds a NUL character.")
    return Parsed(text, causes)


def parse_ids(column: pa.Array, *, trimmed: bool) -> Parsed:
    parsed = parse_text(column, trimmed=trimmed)
    if not trimmed and _may_hold(parsed.values, "+"):
        for row in rows_where(pc.match_substring_regex(parsed.values, r"^\d\.\d+[eE]\+\d+$")):
            parsed.causes.setdefault(row, f"{quoted(column[row])} is an id that has lost digits. Export ids as text.")
    return parsed


def parse_numbers(column: pa.Array, mark: DecimalMark = None, *, unbounded: bool = False) -> Parsed:
    """Only an `unbounded` column may hold infinities, or numbers whose squares could not be summed."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        parsed = Parsed(column.cast(pa.float64(), safe=False))
    else:
        spelled = with_decimal_points(parse_text(column).values, mark)
        try:
            parsed = Parsed(spelled.values.cast(pa.float64()))
        except pa.ArrowInvalid:
            parsed = parse_each(spelled.values, _number, pa.float64())
        parsed.causes.update(spelled.causes)
    values = parsed.values
    if not unbounded:
        for row in rows_where(pc.greater(pc.abs(values), _LARGEST)):
            parsed.causes[row] = f"{quoted(column[row])} is too large to be a real measurement."
    is_nan = pc.is_nan(values)
    return Parsed(pc.if_else(is_nan, None, values), parsed.causes) if is_nan.true_count else parsed


def with_decimal_points(text: pa.Array, mark: DecimalMark) -> Parsed:
    """Drop thousands separators and write the decimal mark as a point.

    Unless the mark was given, it has to show in the column: in 1,250 alone, the comma could be either.
    """

    def where(pattern: str) -> pa.Array:
        return pc.match_substring_regex(text, pattern)

    if mark is None:
        return Parsed(text)
    if mark in ("tab", "semicolon"):
        grouped = {sign: where(_GROUPED.format(f"[{sign}]") + "$") for sign in ",."}
        settled = [
            sign for sign in ",." if pc.and_not(where(rf"^[-+]?[\d.,]*\d[{sign}]\d+$"), grouped[sign]).true_count
        ]
        doubtful = where(",")
        if not settled and mark == "semicolon" and where(r"^[-+]?\d{3}$").true_count:
            # Where semicolons are usual so is 1.250 for a thousand and more, and it would stand beside plain hundreds.
            doubtful = pc.or_(doubtful, grouped["."])
        if len(settled) != 1:
            cause = "could have a decimal mark or a thousands separator. Pass --decimal point or --decimal comma."
            rows = rows_where(pc.and_(doubtful, where(r"^[-+\d.,]+$")))
            return Parsed(text, {row: f"{quoted(text[row])} {cause}" for row in rows})
        mark = "comma" if settled == [","] else "point"
    decimal, thousands = ",." if mark == "comma" else ".,"
    is_grouped = where(_GROUPED.format(f"[{thousands}]") + rf"([{decimal}]\d*)?$")
    stray = rows_where(pc.and_not(where(rf"^[-+\d.,]*[{thousands}][\d.,]*$"), is_grouped))
    causes = {row: f"{quoted(text[row])} does not fit a decimal {mark}." for row in stray}
    plain = pc.if_else(is_grouped, pc.replace_substring(text, thousands, ""), text)
    return Parsed(pc.replace_substring(plain, decimal, "."), causes)


def parse_lifts(column: pa.Array, mark: DecimalMark) -> Parsed:
    """0.05 or 5%."""
    text = parse_text(column).values
    parsed = parse_numbers(pc.utf8_trim(text, "% "), mark)
    return Parsed(
        pc.if_else(pc.match_substring(text, "%"), pc.divide(parsed.values, 100), parsed.values), parsed.causes
    )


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
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    try:
        if "_" not in cell:
            return float(cell.replace("−", "-"))
    except ValueError:
        pass
    raise ValueError(f"{quoted(cell)} is not a number.")


def _may_hold(text: pa.Array, character: str) -> bool:
    """One pass over the bytes, which spares nearly every column a search cell by cell."""
    data = text.buffers()[2]
    return data is not None and bool((np.frombuffer(data, np.uint8) == ord(character)).any())


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        cells = column.to_pylist()
        return pa.array([None if cell is None else json.dumps(cell, default=str) for cell in cells], pa.string())
