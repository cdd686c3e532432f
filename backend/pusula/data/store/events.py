"""Add events and remove them, keeping their keys, their counts by day and their repeats in step."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.data.readers.placeholders import is_among
from pusula.data.store import batches, bulk, event_keys, tables
from pusula.data.store.batches import PER_IMPORT
from pusula.data.store.event_keys import KEY
from pusula.data.store.tables import event_days, events, expired_days, repeated_events, returned_events
from pusula.times import DAY

_CONTENT = [column.name for column in events.c if column.name != "id"]
_IDS_AT_ONCE = 10_000
_EXPIRED_BETWEEN = sa.select(expired_days.c.day).where(
    expired_days.c.day.between(sa.bindparam("first"), sa.bindparam("last"))
)
_COUNT_DAY = sa.text("""
    INSERT INTO event_days VALUES (:day, :import_id, :events, :earliest, :latest)
    ON CONFLICT (day, import_id) DO UPDATE SET
        events = event_days.events + excluded.events,
        earliest = CASE WHEN excluded.earliest < event_days.earliest
            THEN excluded.earliest ELSE event_days.earliest END,
        latest = CASE WHEN excluded.latest > event_days.latest THEN excluded.latest ELSE event_days.latest END
""")


@dataclass(frozen=True)
class RemovedEvents:
    by_import: Counter[int]
    times: list[int]
    event_ids: set[str]
    # Each user with each query_id of theirs.
    searches: set[tuple[str, str]]


def add(connection: sa.Connection, import_id: int, rows: pa.Table, known: pa.Table) -> pa.Table:
    """Store and return the `rows`, in order of `id`, that `event_keys.claim` did not find `known`."""
    if known.num_rows:
        places = np.searchsorted(rows["id"].to_numpy(), known["event"].to_numpy())
        holders = np.where(known["clash"].to_numpy(), import_id, known["holder"].to_numpy() // PER_IMPORT)
        for holder_id in np.unique(holders[holders != import_id]).tolist():
            repeats, keys = rows.select(_CONTENT).take(places[holders == holder_id]), known.filter(holders == holder_id)
            parquet = _packed(pa.table([*repeats.columns, *keys.select(KEY).columns], [*_CONTENT, *KEY]))
            connection.execute(
                repeated_events.insert(), {"import_id": import_id, "holder_id": holder_id, "parquet": parquet}
            )
        new = np.ones(len(rows), np.bool_)
        new[places] = False
        rows = rows.filter(new)
    if bulk.insert(connection, events, rows):
        _count_days(connection, import_id, rows["timestamp"].to_numpy(), 1)
        _count_returned(connection, import_id, rows)
    return rows


def looked_up(connection: sa.Connection, ids: list[int], *columns: str) -> dict[int, tuple[Any, ...]]:
    query = sa.select(events.c.id, *(events.c[name] for name in columns))
    return {
        row[0]: tuple(row[1:])
        for start in range(0, len(ids), _IDS_AT_ONCE)
        for row in connection.execute(query.where(_among(events.c.id, ids[start : start + _IDS_AT_ONCE])))
    }


def latest(connection: sa.Connection, import_ids: Sequence[int], columns: Sequence[str], limit: int) -> pa.Table:
    """Some columns of the events that these imports stored last."""
    query = sa.select(*(events.c[name] for name in columns))
    found = bulk.schema_of(query).empty_table()
    for import_id in sorted(import_ids, reverse=True):
        if len(found) < limit:
            own = query.where(batches.of_import(events.c.id, import_id)).order_by(events.c.id.desc())
            rows = connection.execute(own.limit(limit - len(found))).mappings()
            found = pa.concat_tables([found, pa.Table.from_pylist(list(map(dict, rows)), found.schema)])
    return found


def without_event_id(
    connection: sa.Connection, import_ids: Collection[int], times: NDArray[np.int64], columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The `id` and some columns of these imports' events that have no event_id, at one of the sorted `times`."""
    if not len(times):
        return
    c, days = events.c, np.unique(times // DAY).tolist()
    first, last, day = (sa.literal(int(each), sa.BigInteger) for each in (times[0], times[-1], DAY))
    holding = sa.select(event_days.c.import_id).where(_among(event_days.c.day, days), event_days.c.latest >= first)
    query = sa.select(c.id, *(c[name] for name in columns)).where(
        c.timestamp.between(first, last), _among(c.timestamp // day, days), c.event_id.is_(None)
    )
    for import_id in sorted(set(connection.scalars(holding)).intersection(import_ids)):
        for batch in bulk.select(connection, query.where(batches.of_import(c.id, import_id))):
            found = batch["timestamp"].to_numpy()
            yield pa.table(batch).filter(times[np.searchsorted(times, found)] == found)


def count_since(connection: sa.Connection, import_ids: Sequence[int], since: int | None) -> int:
    query = sa.select(sa.func.count()).select_from(events)
    query = query if since is None else query.where(events.c.timestamp >= since)
    return sum(connection.scalar(query.where(batches.of_import(events.c.id, each))) or 0 for each in import_ids)


def held_by_others(connection: sa.Connection, import_id: int) -> int:
    """How many of an import's events would stay if it were undone."""
    keys = [rows.select(KEY) for _, _, rows in _repeats(connection, repeated_events.c.holder_id == import_id)]
    return int(pa.concat_tables(keys).group_by(KEY).aggregate([]).num_rows) if keys else 0


def remove_import(connection: sa.Connection, import_id: int) -> Counter[int]:
    """Leave the events as they would be without this import. Returns how many each other import gained."""
    connection.execute(events.delete().where(batches.of_import(events.c.id, import_id)))
    connection.execute(tables.event_keys.delete().where(batches.of_import(tables.event_keys.c.event, import_id)))
    for table in (event_days, repeated_events, returned_events):
        connection.execute(table.delete().where(table.c.import_id == import_id))
    gained: Counter[int] = Counter()
    for repeat_id, heir_id, rows in _repeats(connection, repeated_events.c.holder_id == import_id):
        connection.execute(repeated_events.delete().where(repeated_events.c.id == repeat_id))
        span = batches.add(connection, heir_id, len(rows))
        rows = rows.append_column("id", pa.array(np.arange(span.start, span.stop)))
        by_key = rows.select([*KEY, "id"]).sort_by([("high", "ascending"), ("low", "ascending")])
        keys = {name: by_key[name].to_numpy() for name in KEY} | {"event": by_key["id"].to_numpy()}
        gained[heir_id] += len(add(connection, heir_id, rows, event_keys.claim(connection, keys)))
    return gained


def remove(connection: sa.Connection, ids: list[int]) -> None:
    """The caller removes their keys."""
    if not ids:
        return
    deleted = events.delete().where(_among(events.c.id, ids)).returning(events.c.id, events.c.timestamp)
    numbers, times = np.array([tuple(row) for row in connection.execute(deleted)], np.int64).reshape(-1, 2).T
    for import_id in np.unique(numbers // PER_IMPORT).tolist():
        _count_days(connection, import_id, times[numbers // PER_IMPORT == import_id], -1)


def remove_users(connection: sa.Connection, user_ids: Collection[str], catch_alls: Collection[str]) -> RemovedEvents:
    """An event under one of the `catch_alls` is its anonymous id's. No index leads from a user to events."""
    c = events.c
    on_device = bulk.among(connection, c.anonymous_id, user_ids)
    is_theirs = bulk.among(connection, c.user_id, user_ids) | (
        on_device & bulk.among(connection, c.user_id, catch_alls)
    )
    returned = (c.id, c.timestamp, c.event_id, c.user_id, c.query_id)
    deleted = connection.execute(events.delete().where(is_theirs).returning(*returned)).all()
    ids, times = np.array([row[:2] for row in deleted], np.int64).reshape(-1, 2).T
    if len(ids):
        connection.execute(tables.event_keys.delete().where(_among(tables.event_keys.c.event, ids.tolist())))
    lost = Counter((ids // PER_IMPORT).tolist())
    for import_id in lost:
        _count_days(connection, import_id, times[ids // PER_IMPORT == import_id], -1)
    connection.execute(events.update().where(on_device).values(anonymous_id=None))

    def without_them(rows: pa.Table) -> pa.Table:
        on_device = is_among(rows["anonymous_id"], user_ids)
        is_theirs = pc.or_(
            is_among(rows["user_id"], user_ids), pc.and_(on_device, is_among(rows["user_id"], catch_alls))
        )
        anonymous = pc.if_else(on_device, None, rows["anonymous_id"])
        rows = rows.set_column(rows.column_names.index("anonymous_id"), "anonymous_id", anonymous)
        return rows.filter(pc.invert(is_theirs))

    change_repeats(connection, None, without_them)
    searches = {(row.user_id, row.query_id) for row in deleted if row.query_id}
    return RemovedEvents(lost, times.tolist(), {row.event_id for row in deleted if row.event_id}, searches)


def remove_before(connection: sa.Connection, day: int) -> dict[int, int]:
    """Returns how many events each import lost. No index leads from an event to its key: it reads all the keys."""
    c, keys, before = event_days.c, tables.event_keys, sa.literal(day * DAY, sa.BigInteger)
    query = sa.select(c.import_id, sa.func.sum(c.events)).where(c.day < day).group_by(c.import_id)
    lost = {import_id: int(count) for import_id, count in connection.execute(query)}
    for import_id in lost:
        connection.execute(
            events.delete().where(batches.of_import(events.c.id, import_id), events.c.timestamp < before)
        )
    if lost:
        is_theirs = _among(keys.c.event // sa.literal(PER_IMPORT, sa.BigInteger), list(lost))
        connection.execute(keys.delete().where(is_theirs, ~sa.exists().where(events.c.id == keys.c.event)))
        change_repeats(connection, lost, lambda rows: rows.filter(pc.greater_equal(rows["timestamp"], day * DAY)))
    for table in (event_days, returned_events):
        connection.execute(table.delete().where(table.c.day < day))
    return lost


def change_repeats(
    connection: sa.Connection, holder_ids: Collection[int] | None, changed: Callable[[pa.Table], pa.Table]
) -> None:
    """Change the repeats of some imports' events, or with None those of all."""
    which = sa.true() if holder_ids is None else _among(repeated_events.c.holder_id, list(holder_ids))
    for repeat_id, _, rows in _repeats(connection, which):
        if not (kept := changed(rows)).equals(rows):
            change = repeated_events.update().values(parquet=_packed(kept)) if len(kept) else repeated_events.delete()
            connection.execute(change.where(repeated_events.c.id == repeat_id))


def _repeats(connection: sa.Connection, which: sa.ColumnElement[bool]) -> Iterator[tuple[int, int, pa.Table]]:
    """Each one's id, import and rows, in the order in which they arrived."""
    c = repeated_events.c
    for repeat_id, import_id in connection.execute(sa.select(c.id, c.import_id).where(which).order_by(c.id)).all():
        parquet = connection.scalar(sa.select(c.parquet).where(c.id == repeat_id))
        rows = pq.ParquetFile(pa.BufferReader(parquet)).read(use_threads=False)
        if "anonymous_id" not in rows.column_names:
            # Release 0.2.0 did not keep it.
            rows = rows.append_column("anonymous_id", pa.nulls(len(rows), pa.string()))
        yield repeat_id, import_id, rows


def _packed(rows: pa.Table) -> bytes:
    packed = pa.BufferOutputStream()
    pq.write_table(rows, packed, compression="zstd", use_dictionary=False, write_statistics=False, store_schema=False)
    return bytes(packed.getvalue())


def _count_days(connection: sa.Connection, import_id: int, times: NDArray[np.int64], sign: int) -> None:
    times = np.sort(times)
    days = np.split(times, np.flatnonzero(np.diff(times // DAY)) + 1)
    ends = ((int(day[0]), int(day[-1]), len(day)) for day in days)
    rows = [
        {"day": first // DAY, "import_id": import_id, "events": sign * count, "earliest": first, "latest": last}
        for first, last, count in ends
    ]
    connection.execute(_COUNT_DAY, rows)


def _count_returned(connection: sa.Connection, import_id: int, rows: pa.Table) -> None:
    days = rows["timestamp"].to_numpy() // DAY
    if expired := connection.scalars(_EXPIRED_BETWEEN, {"first": int(days.min()), "last": int(days.max())}).all():
        returned = pa.table({"day": days, "type": rows["type"]}).filter(np.isin(days, expired))
        counts = returned.group_by(["day", "type"]).aggregate([([], "count_all")])
        bulk.insert(connection, returned_events, counts.rename_columns({"count_all": "events"}), import_id=import_id)


def _among(column: sa.ColumnElement[int], ids: list[int]) -> sa.ColumnElement[bool]:
    """Written into the statement, the ids can outnumber the parameters that a database takes."""
    return column.in_(sa.bindparam(None, ids, sa.BigInteger, expanding=True, literal_execute=True))
