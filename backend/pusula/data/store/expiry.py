"""Remove old events, and remember which days had any."""

from collections import Counter
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from pusula.data.store import batches, event_rows, events, imports, properties, tables
from pusula.data.store.tables import event_days, expired_days, returned_events
from pusula.times import DAY, date_of, from_micros

# A day is back once it has this share of its events of each type again.
# A new export lacks the users who were erased since.
_WHOLE = 0.98


def events_by_day(connection: sa.Connection, before: int) -> dict[int, int]:
    """Days count from 1970."""
    c = event_days.c
    query = sa.select(c.day, sa.func.sum(c.events)).where(c.day < before).group_by(c.day).order_by(c.day)
    return {day: int(count) for day, count in connection.execute(query) if count}


def lost_days(connection: sa.Connection) -> list[int]:
    """The days whose events have expired and have not been imported again, in order. A lake loses none."""
    c = expired_days.c
    total = sa.select(sa.func.sum(event_days.c.events)).where(event_days.c.day == c.day).scalar_subquery()
    stored = sa.func.coalesce(total, 0)
    lost = list(connection.scalars(sa.select(c.day).where(_WHOLE * c.events > stored)))
    nearly_back = connection.execute(sa.select(expired_days, stored).where(_WHOLE * c.events <= stored)).all()
    returned = _returned(connection) if nearly_back else {}
    for day, count, types, now_stored in nearly_back:
        if types is None:
            # Its types are not known, so any event that is missing may be one of a rare type.
            is_whole = now_stored >= count
        else:
            is_whole = all(returned.get((day, kind), 0) >= _WHOLE * own for kind, own in types.items())
        if not is_whole:
            lost.append(day)
    lost.sort()
    return [] if lost and properties.lake_signature(connection) else lost


def _returned(connection: sa.Connection) -> dict[tuple[int, str], int]:
    c = returned_events.c
    query = sa.select(c.day, c.type, sa.func.sum(c.events)).group_by(c.day, c.type)
    return {(day, kind): int(count) for day, kind, count in connection.execute(query)}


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
    _remember(connection, _types_by_day(connection, day))
    c = tables.imports.c
    for import_id, count in events.remove_before(connection, day).items():
        moved = tables.imports.update().values(added=c.added - count, expired=c.expired + count)
        if not connection.scalar(moved.where(c.id == import_id).returning(c.added)):
            batches.keep_last(connection, import_id)
        batches.mark_changed(connection, import_id)
    for import_id, count in set_aside_before(connection, day).items():
        connection.execute(tables.set_aside_rows.delete().where(tables.set_aside_rows.c.import_id == import_id))
        imports.count(connection, import_id, 0, 0, set_aside=-count, digest="")


def _types_by_day(connection: sa.Connection, before: int) -> dict[int, Counter[str]]:
    found: dict[int, Counter[str]] = {}
    old_imports = sa.select(event_days.c.import_id).where(event_days.c.day < before).distinct()
    for import_id in connection.scalars(old_imports).all():
        for (number, kind), count in event_rows.types_before(connection, import_id, before).items():
            found.setdefault(number, Counter())[kind] += count
    return found


def _remember(connection: sa.Connection, days: Mapping[int, Counter[str]]) -> None:
    """A straggler or a partial import that expires later does not replace its day's counts."""
    c = expired_days.c
    for day, types in days.items():
        earlier = connection.execute(expired_days.delete().where(c.day == day).returning(c.events, c.types)).first()
        most = types | Counter[str](earlier.types if earlier else None)
        count = max(most.total(), earlier.events if earlier else 0)
        known = dict(most) if most.total() == count else None
        connection.execute(expired_days.insert().values(day=day, events=count, types=known))
