"""How far a SQL source has been read, and where its next pull starts."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from pusula.errors import InputError
from pusula.store.sql_sources import Progress

_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_OVERLAP, _OVERLAP_OF_COUNTER = "24h", 10_000
# In these years, a number is taken for a time since 1970: in seconds, or in a smaller unit.
_EPOCHS = (10**9, 4 * 10**9)
_PER_SECOND = (1, 10**3, 10**6, 10**9)


def duration(text: str) -> timedelta:
    return timedelta(**{_UNITS[text[-1]]: int(text[:-1])})


def starting_value(progress: Progress, overlap: str | None, now: datetime) -> object:
    """None for the first pull. A row from a wrong clock must not move the start into the future."""
    if (position := progress.position) is None:
        return None
    back = duration(overlap if overlap and not overlap.isdigit() else _OVERLAP)
    if progress.kind == "number":
        number = int(position) if position.lstrip("-").isdigit() else Decimal(position)
        unit = next((each for each in _PER_SECOND if _EPOCHS[0] * each <= number < _EPOCHS[1] * each), None)
        if unit and not (overlap or "").isdigit():
            return min(number, int(now.timestamp()) * unit) - int(back.total_seconds()) * unit
        return number - (int(overlap) if overlap and overlap.isdigit() else _OVERLAP_OF_COUNTER)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(position)
        start = min(moment, now if moment.tzinfo else now.replace(tzinfo=None)) - back
        if progress.kind != "text":
            return start if progress.kind == "time" else start.date()
        if position[4] == "-":
            # As text, a date comes before every way of writing a time on that day.
            return start.date().isoformat()
    return position


def advanced(progress: Progress, greatest: Any, cursor: str) -> Progress:
    if greatest is None:
        return progress
    if isinstance(greatest, date):
        return replace(
            progress, position=greatest.isoformat(), kind="time" if isinstance(greatest, datetime) else "date"
        )
    if isinstance(greatest, int | float | Decimal | str):
        return replace(progress, position=str(greatest), kind="text" if isinstance(greatest, str) else "number")
    raise InputError(f'The cursor "{cursor}" must be a time or a number that grows as rows are added.')
