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

T = TypeVar("T")

# How tools write "no value". Only numbers and times read them so: an id of NA stays NA.
NO_VALUE = ("na", "n/a", "nan", "null", "none", "nat", "\\n")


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
    data = text.buffers()[2]
    if data is not None and not np.frombuffer(data, np.uint8).all():
        causes |= dict.fromkeys(rows_where(pc.match_substring(text, "\x00")), "the text holds a NUL character.")
    return Parsed(text, causes)


def parse_numbers(column: pa.Array, *, decimal_comma: bool = False, infinite: bool = False) -> Parsed:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        parsed = Parsed(column.cast(pa.float64(), safe=False))
    else:
        text = parse_text(column).values
        try:
            parsed = Parsed((pc.replace_substring(text, ",", ".") if decimal_comma else text).cast(pa.float64()))
        except pa.ArrowInvalid:
            parsed = parse_each(text, lambda cell: _number(cell, decimal_comma), pa.float64())
    values = parsed.values
    if pc.all(pc.is_finite(values)).as_py():
        return parsed
    endless = [] if infinite else rows_where(pc.is_inf(values))
    causes = {row: f"{quoted(column[row])} is not a finite number." for row in endless}
    return Parsed(pc.if_else(pc.is_nan(values), None, values), parsed.causes | causes)


def parse_lifts(column: pa.Array, *, decimal_comma: bool) -> Parsed:
    """0.05 or 5%."""
    text = parse_text(column).values
    parsed = parse_numbers(pc.utf8_trim(text, "% "), decimal_comma=decimal_comma)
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


def _number(cell: str, decimal_comma: bool) -> float:
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    try:
        if "_" not in cell:
            return float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-"))
    except ValueError:
        pass
    raise ValueError(f"{quoted(cell)} is not a number.")


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        cells = column.to_pylist()
        return pa.array([None if cell is None else json.dumps(cell, default=str) for cell in cells], pa.string())
