"""How far a SQL source has been read, and where its next pull starts."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from pusula.data.readers.problems import quoted
from pusula.data.store.sql_sources import Progress
from pusula.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_OVERLAP, _OVERLAP_OF_COUNTER = "24h", 10_000
# In these years, a number is taken for a time since 1970: in seconds, or in a smaller unit.
_EPOCHS = (10**9, 4 * 10**9)
_PER_SECOND = (1, 10**3, 10**6, 10**9)


def duration(text: str) -> timedelta:
    return timedelta(**{_UNITS[text[-1]]: int(text[:-1])})


def value(position: str, kind: str) -> Any:
    """As the source's database gave it."""
    if kind == "number":
        return int(position) if position.lstrip("-").isdigit() else float(position)
    return position if kind == "text" else (date if kind == "date" else datetime).fromisoformat(position)


def per_second(number: Any) -> int | None:
    """For a number that is a time since 1970, how many of its units make a second."""
    return next((each for each in _PER_SECOND if _EPOCHS[0] * each <= number < _EPOCHS[1] * each), None)


def starting_value(progress: Progress, overlap: str | None, now: datetime) -> object:
    """None for the first pull. A row from a wrong clock must not move the start into the future."""
    if (position := progress.position) is None:
        return None
    back = duration(overlap if overlap and not overlap.isdigit() else _OVERLAP)
    if progress.kind == "number":
        number = value(position, "number")
        unit = per_second(number)
        if unit and not (overlap or "").isdigit():
            return min(number, int(now.timestamp()) * unit) - int(back.total_seconds()) * unit
        return number - (int(overlap) if overlap and overlap.isdigit() else _OVERLAP_OF_COUNTER)
    moment = datetime.fromisoformat(position.removesuffix(" UTC"))
    start = min(moment, now if moment.tzinfo else now.replace(tzinfo=None)) - back
    # As text, a date comes before every way of writing a time on that day.
    return {"time": start, "date": start.date(), "text": start.date().isoformat()}[progress.kind]


def up_to_now(values: list[Any], cursor: str, now: datetime) -> list[Any]:
    """Without the times that are ahead in every zone, and without text that is no time in ISO form."""
    if texts := [each for each in values if isinstance(each, str) and each]:
        values = [each for each in values if not isinstance(each, str) or _is_iso(each)]
        if not any(map(_is_iso, texts)):
            raise InputError(
                f'The cursor "{cursor}" has text such as {quoted(texts[0])}, which does not sort by time. '
                "Give a number, a time, or text in the form 2026-03-14 09:30."
            )
    last_day = (now + timedelta(days=1)).date().isoformat()
    return [each for each in values if not isinstance(each, date | str) or str(each)[:10] <= last_day]


def _is_iso(text: str) -> bool:
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(" UTC")).date().isoformat() == text[:10]
    return False


def advanced(progress: Progress, greatest: Any, cursor: str) -> Progress:
    if greatest is None:
        return progress
    if isinstance(greatest, date):
        return replace(
            progress, position=greatest.isoformat(), kind="time" if isinstance(greatest, datetime) else "date"
        )
    if isinstance(greatest, int | float | Decimal | str):
        return replace(progress, position=str(greatest), kind="text" if isinstance(greatest, str) else "number")
    raise unusable(cursor)


def unusable(cursor: str) -> InputError:
    return InputError(f'The cursor "{cursor}" must be a time or a number that grows as rows are added.')
