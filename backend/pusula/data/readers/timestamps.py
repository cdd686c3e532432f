"""Times, as microseconds since 1970 in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers import dates
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import DateOrder
from pusula.data.readers.values import Parsed, parse_each, parse_text, rows_where
from pusula.times import SECOND, to_micros

# A number is an epoch time in whichever unit puts it in these years. The units' ranges do not overlap,
# and spreadsheet day numbers and digits-only dates fall outside all of them.
_EPOCH_YEARS = (to_micros(datetime(1980, 1, 1, tzinfo=UTC)), to_micros(datetime(2200, 1, 1, tzinfo=UTC)))
_MICROS_PER_UNIT = (Decimal(SECOND), Decimal(1000), Decimal(1), Decimal("0.001"))
_YEARS = (to_micros(datetime(1800, 1, 1, tzinfo=UTC)), _EPOCH_YEARS[1])
_OUT_OF_RANGE = "is not in the years 1800 to 2199."
_DIGITS_ONLY_DATE = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
_SERIAL_DAYS = (20_000, 80_000)


def parse_times(column: pa.Array, zone: ZoneInfo, order_of: Callable[[pa.Array], DateOrder | None]) -> Parsed:
    """`zone` applies to times that name none. An hour that the clocks repeat is read as its first pass.

    `order_of` is asked about text that is not all ISO or all epoch times.
    """
    if pa.types.is_timestamp(column.type) and (column.type.tz or zone.key == "UTC"):
        parsed = Parsed(column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64()))
    else:
        text, order = parse_text(column).values, None
        quick = _all_alike(text, zone)
        if quick is None and (order := order_of(text)):
            quick = _all_alike(dates.year_first(text, order), zone)
        parsed = parse_each(text, lambda cell: _time(cell, zone, order), pa.int64()) if quick is None else Parsed(quick)
    unlikely = rows_where(pc.or_(pc.less(parsed.values, _YEARS[0]), pc.greater(parsed.values, _YEARS[1])))
    causes = {row: f"{quoted(column[row].cast(pa.string()))} {_OUT_OF_RANGE}" for row in unlikely}
    return Parsed(parsed.values, parsed.causes | causes)


def _all_alike(text: pa.Array, zone: ZoneInfo) -> pa.Array | None:
    """Arrow's conversion, for a column wholly in one ISO form or one epoch unit."""
    # A failing cast is slow on a long column, so each form is tried on one cell first.
    sample = text.drop_null()[:1]
    kinds = [pa.int64(), pa.timestamp("us", "UTC"), pa.timestamp("us")]
    for kind in kinds:
        try:
            sample.cast(kind)
            values = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == kinds[0]:
            return _whole_epochs(values)
        if kind == kinds[2] and zone.key != "UTC":
            return _localised(values, zone)
        return values.cast(pa.int64())
    return None


def _whole_epochs(values: pa.Array) -> pa.Array | None:
    low, high = pc.min(values).as_py(), pc.max(values).as_py()
    if low is None:
        return values
    for unit in (SECOND, 1000, 1):
        if _EPOCH_YEARS[0] <= low * unit and high * unit < _EPOCH_YEARS[1]:
            return pc.multiply(values, unit)
    return None


def _localised(values: pa.Array, zone: ZoneInfo) -> pa.Array | None:
    try:
        return pc.assume_timezone(values, zone.key, ambiguous="earliest").cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def _time(cell: str, zone: ZoneInfo, order: DateOrder | None) -> int:
    if re.fullmatch(r"\d([.,]\d{0,7})?[eE]\+?\d{1,2}", cell):
        raise ValueError(f"{quoted(cell)} is a time that has lost digits. Export it in full.")
    if re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d{1,2})?", cell) and not _DIGITS_ONLY_DATE.fullmatch(cell):
        number = Decimal(cell.replace(",", "."))
        for unit in _MICROS_PER_UNIT:
            if _EPOCH_YEARS[0] <= (micros := number * unit) < _EPOCH_YEARS[1]:
                return int(micros)
        if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
            raise ValueError(f"{quoted(cell)} looks like a spreadsheet's day number. Format the column as dates.")
        raise ValueError(f"{quoted(cell)} is neither a whole date (2026-11-02) nor epoch seconds since 1980.")
    moment = dates.read_moment(cell, order)
    try:
        offset = moment.utcoffset() if moment.tzinfo else zone.utcoffset(moment)
        return to_micros(moment.replace(tzinfo=UTC) - (offset or timedelta()))
    except OverflowError:
        raise ValueError(f"{quoted(cell)} {_OUT_OF_RANGE}") from None
