"""Instants. They are aware datetimes at the edges and microseconds since 1970 in tables."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pusula.errors import InputError

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def utc_now() -> datetime:
    return datetime.now(UTC)


def as_utc(moment: datetime) -> datetime:
    """A time without a zone is UTC, whatever the machine's zone is."""
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def to_micros(moment: datetime) -> int:
    return (as_utc(moment) - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f'Unknown time zone "{name}". Use a name such as Europe/Istanbul.') from None


def parse_time(text: str, what: str, zone: str = "UTC") -> datetime:
    """`zone` applies if the text names none."""
    local = time_zone(zone)
    try:
        moment = datetime.fromisoformat(text.strip())
        return as_utc(moment if moment.tzinfo else moment.replace(tzinfo=local))
    except (ValueError, OverflowError):
        raise InputError(
            f'{what}: "{text}" is not a time. Write it as 2026-11-02 or 2026-11-02T09:30:00+03:00.'
        ) from None


def date_of(day: int) -> date:
    """From days since 1970."""
    return from_micros(day * DAY).date()


def day_number(day: date) -> int:
    return (day - _EPOCH.date()).days
