"""Remove old events, and remember which days had any."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from pusula.store import batches, events, imports, properties, tables
from pusula.store.tables import event_days, expired_days
from pusula.times import DAY, date_of, from_micros

# A day is back once it has this share of its events again. A new export lacks the users who were erased since.
_WHOLE = 0.98


def events_by_day(connection: sa.Connection, before: int) -> dict[int, int]:
    """Days count from 1970."""
    c = event_days.c
    query = sa.select(c.day, sa.func.sum(c.events)).where(c.day < before).group_by(c.day).order_by(c.day)
    return {day: int(count) for day, count in connection.execute(query) if count}


def lost_days(connection: sa.Connection) -> list[int]:
    """The days whose events have expired and have not been imported again, in order. A lake loses none."""
    c = expired_days.c
    stored = sa.select(sa.func.sum(event_days.c.events)).where(event_days.c.day == c.day).scalar_subquery()
    lost = list(
        connection.scalars(sa.select(c.day).where(_WHOLE * c.events > sa.func.coalesce(stored, 0)).order_by(c.day))
    )
    return [] if lost and properties.lake_signature(connection) else lost


def within(lost: Sequence[int], start: int, end: int) -> list[int]:
    """Those that a period touches. It is in microseconds."""
    return [day for day in lost if start // DAY <= day <= (end - 1) // DAY]


def period_notes(lost: Sequence[int], start: int, end: int) -> list[str]:
    days = within(lost, start, end)
    return [f"The events {dates(days)} have expired, and do not count."] if days else []


def dates(days: Sequence[int]) -> str:
    first, last = date_of(days[0]), date_of(days[-1])
    return f"of {first}" if first == last else f"from {first} to {last}"


def forget_restored(connection: sa.Connection) -> None:
    """Days that are back must stay so when an erasure takes some of their events."""
    if not properties.lake_signature(connection):
        connection.execute(expired_days.delete().where(expired_days.c.day.not_in(lost_days(connection))))


def set_aside_before(connection: sa.Connection, day: int) -> dict[int, int]:
    """For each import of events that was made before a day, its rows set aside. They have no time of their own."""
    c = tables.imports.c
    old = sa.select(c.id, c.set_aside).where(c.kind == "events", c.set_aside > 0, c.created_at < from_micros(day * DAY))
    return {row.id: row.set_aside for row in connection.execute(old)}


def remove_before(connection: sa.Connection, day: int) -> None:
    """The caller holds the imports' lock alone."""
    _remember(connection, events_by_day(connection, day))
    c = tables.imports.c
    for import_id, count in events.remove_before(connection, day).items():
        moved = tables.imports.update().values(added=c.added - count, expired=c.expired + count)
        if not connection.scalar(moved.where(c.id == import_id).returning(c.added)):
            batches.keep_last(connection, import_id)
        batches.mark_changed(connection, import_id)
    for import_id, count in set_aside_before(connection, day).items():
        connection.execute(tables.set_aside_rows.delete().where(tables.set_aside_rows.c.import_id == import_id))
        imports.count(connection, import_id, 0, 0, set_aside=-count, digest="")


def _remember(connection: sa.Connection, days: Mapping[int, int]) -> None:
    """A straggler that expires later does not replace its day's count."""
    for day, count in days.items():
        earlier = connection.scalar(
            expired_days.delete().where(expired_days.c.day == day).returning(expired_days.c.events)
        )
        connection.execute(expired_days.insert().values(day=day, events=max(count, earlier or 0)))
