"""Add events and remove them, keeping their keys, their counts by day and their repeats in step."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.data.store import batches, bulk, event_keys, event_rows, tables
from pusula.data.store.batches import PER_IMPORT
from pusula.data.store.event_keys import KEY
from pusula.data.store.tables import event_days, events, expired_days, repeated_events, returned_events
from pusula.times import DAY

_CONTENT = [column.name for column in events.c if column.name != "id"]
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
    if len(rows):
        event_rows.insert(connection, rows)
        _count_days(connection, import_id, rows["timestamp"].to_numpy(), 1)
        _count_returned(connection, import_id, rows)
    return rows


def held_by_others(connection: sa.Connection, import_id: int) -> int:
    """How many of an import's events would stay if it were undone."""
    keys = [rows.select(KEY) for _, _, rows in _repeats(connection, repeated_events.c.holder_id == import_id)]
    return int(pa.concat_tables(keys).group_by(KEY).aggregate([]).num_rows) if keys else 0


def remove_import(connection: sa.Connection, import_id: int) -> Counter[int]:
    """Leave the events as they would be without this import. Returns how many each other import gained."""
    event_rows.delete_import(connection, import_id)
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
    _uncount(connection, event_rows.delete(connection, ids, ["id", "timestamp"]))


def remove_users(connection: sa.Connection, user_ids: Collection[str], catch_alls: Collection[str]) -> RemovedEvents:
    """An event under one of the `catch_alls` is its anonymous id's."""
    columns = ["id", "timestamp", "event_id", "user_id", "query_id"]
    gone = event_rows.delete_users(connection, user_ids, catch_alls, columns)
    event_keys.remove(connection, gone["id"].to_numpy())
    change_repeats(connection, None, lambda rows: event_rows.without_users(rows, user_ids, catch_alls))
    searches = zip(gone["user_id"].to_pylist(), gone["query_id"].to_pylist(), strict=True)
    return RemovedEvents(
        by_import=_uncount(connection, gone),
        times=gone["timestamp"].to_pylist(),
        event_ids=set(filter(None, gone["event_id"].to_pylist())),
        searches={(user, query) for user, query in searches if query},
    )


def remove_before(connection: sa.Connection, day: int) -> dict[int, int]:
    """Returns how many events each import lost."""
    c = event_days.c
    query = sa.select(c.import_id, sa.func.sum(c.events)).where(c.day < day).group_by(c.import_id)
    lost = {import_id: int(count) for import_id, count in connection.execute(query)}
    if lost:
        gone = [event_rows.delete_before(connection, import_id, day * DAY) for import_id in lost]
        event_keys.remove(connection, np.concatenate(gone))
        change_repeats(connection, lost, lambda rows: rows.filter(pc.greater_equal(rows["timestamp"], day * DAY)))
    for table in (event_days, returned_events):
        connection.execute(table.delete().where(table.c.day < day))
    return lost


def change_repeats(
    connection: sa.Connection, holder_ids: Collection[int] | None, changed: Callable[[pa.Table], pa.Table]
) -> None:
    """Change the repeats of some imports' events, or with None those of all."""
    which = sa.true() if holder_ids is None else bulk.among_numbers(repeated_events.c.holder_id, list(holder_ids))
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


def _uncount(connection: sa.Connection, gone: pa.Table) -> Counter[int]:
    """Take deleted events off their days' counts. Returns how many each import lost."""
    import_ids = gone["id"].to_numpy() // PER_IMPORT
    lost = Counter(import_ids.tolist())
    for import_id in sorted(lost):
        _count_days(connection, import_id, gone["timestamp"].to_numpy()[import_ids == import_id], -1)
    return lost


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
