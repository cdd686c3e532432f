"""Read and change stored events, whether each is a row of its own or in a block. No other module tells them apart."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.data.readers.placeholders import is_among
from pusula.data.store import batches, bulk, event_blocks, tables
from pusula.data.store.batches import Span
from pusula.data.store.bulk import among_numbers
from pusula.data.store.tables import event_days, events
from pusula.times import DAY

# This many events at once are stored in blocks.
_MANY = 20_000
_IDS_AT_ONCE = 10_000
_BLOCKS = tables.event_blocks.c
_UPDATE = events.update().where(events.c.id == sa.bindparam("event"))


def insert(connection: sa.Connection, rows: pa.Table) -> None:
    """The rows are of one batch, and in order of `id`."""
    if len(rows) >= _MANY:
        event_blocks.add(connection, rows)
    else:
        bulk.insert(connection, events, rows)


def of_span(connection: sa.Connection, span: Span, columns: Sequence[str]) -> Iterator[pa.Table]:
    block_ids = event_blocks.where(connection, batches.rows_of(tables.event_blocks, span))
    yield from event_blocks.read(connection, block_ids, columns)
    yield from map(pa.table, bulk.select(connection, _select(columns).where(batches.rows_of(events, span))))


def looked_up(connection: sa.Connection, ids: list[int], *columns: str) -> dict[int, tuple[Any, ...]]:
    query = _select(["id", *columns])
    found: dict[int, tuple[Any, ...]] = {
        row[0]: tuple(row[1:])
        for start in range(0, len(ids), _IDS_AT_ONCE)
        for row in connection.execute(query.where(among_numbers(events.c.id, ids[start : start + _IDS_AT_ONCE])))
    }
    rest = np.array(sorted(set(ids).difference(found)), np.int64)
    for block in event_blocks.read(connection, event_blocks.holding(connection, rest), ["id", *columns]):
        numbers, *cells = block.filter(_has_id(block, rest)).to_pydict().values()
        found.update(zip(numbers, zip(*cells, strict=True), strict=True))
    return found


def latest(connection: sa.Connection, import_ids: Sequence[int], columns: Sequence[str], limit: int) -> pa.Table:
    """Some columns of the events that these imports stored last."""
    query = _select(["id", *columns]).order_by(events.c.id.desc())
    found = bulk.schema_of(query).empty_table()
    for import_id in sorted(import_ids, reverse=True):
        if len(found) >= limit:
            break
        parts = [bulk.table(connection, query.where(batches.of_import(events.c.id, import_id)).limit(limit))]
        for block in event_blocks.read(connection, _blocks_of(connection, import_id)[::-1], found.column_names):
            parts.append(block)
            if sum(map(len, parts[1:])) >= limit:
                break
        found = pa.concat_tables([found, *parts]).sort_by([("id", "descending")])[:limit]
    return found.drop_columns("id")


def without_event_id(
    connection: sa.Connection, import_ids: Collection[int], times: NDArray[np.int64], columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The `id` and some columns of these imports' events that have no event_id, at one of the sorted `times`."""
    if not len(times):
        return
    c = events.c
    days = np.unique(times // DAY).tolist()
    first, last, day = map(_number, (times[0], times[-1], DAY))
    holding = sa.select(event_days.c.import_id).where(
        among_numbers(event_days.c.day, days), event_days.c.latest >= first
    )
    query = _select(["id", *columns]).where(
        c.timestamp.between(first, last), among_numbers(c.timestamp // day, days), c.event_id.is_(None)
    )
    for import_id in sorted(set(connection.scalars(holding)).intersection(import_ids)):
        block_ids = _blocks_of(connection, import_id, _BLOCKS.latest >= first, _BLOCKS.earliest <= last)
        for block in event_blocks.read(connection, block_ids, ["id", *columns, "event_id"]):
            is_wanted = block["event_id"].is_null().to_numpy() & _is_in(block["timestamp"].to_numpy(), times)
            yield block.filter(is_wanted).drop_columns("event_id")
        for batch in bulk.select(connection, query.where(batches.of_import(c.id, import_id))):
            yield pa.table(batch).filter(_is_in(batch["timestamp"].to_numpy(), times))


def count_since(connection: sa.Connection, import_ids: Sequence[int], since: int | None) -> int:
    start = -(2**62) if since is None else since
    query = sa.select(sa.func.count()).where(events.c.timestamp >= _number(start))
    count = 0
    for import_id in import_ids:
        count += connection.scalar(query.where(batches.of_import(events.c.id, import_id))) or 0
        block_ids = _blocks_of(connection, import_id, _BLOCKS.latest >= _number(start))
        for block in event_blocks.read(connection, block_ids, ["timestamp"]):
            count += int((block["timestamp"].to_numpy() >= start).sum())
    return count


def types_before(connection: sa.Connection, import_id: int, day: int) -> Counter[tuple[int, str]]:
    """How many events of each type an import has on each day before one."""
    c = events.c
    own_day = c.timestamp // sa.literal_column(str(DAY), sa.BigInteger)
    query = sa.select(own_day, c.type, sa.func.count()).where(own_day < day, batches.of_import(c.id, import_id))
    counts = Counter({(number, kind): n for number, kind, n in connection.execute(query.group_by(own_day, c.type))})
    block_ids = _blocks_of(connection, import_id, _BLOCKS.earliest < _number(day * DAY))
    for block in event_blocks.read(connection, block_ids, ["timestamp", "type"]):
        days = block["timestamp"].to_numpy() // DAY
        earlier = pa.table({"day": days, "type": block["type"]}).filter(days < day)
        for row in earlier.group_by(["day", "type"], use_threads=False).aggregate([([], "count_all")]).to_pylist():
            counts[row["day"], row["type"]] += row["count_all"]
    return counts


def update(connection: sa.Connection, cells: Mapping[int, Mapping[str, object]]) -> None:
    """Give some events new values. All name the same columns."""

    def updated(block: pa.Table) -> pa.Table:
        is_changed = _is_in(block["id"].to_numpy(), ids)
        rows = [row | cells[row["id"]] for row in block.filter(is_changed).to_pylist()]
        return pa.concat_tables([block.filter(~is_changed), pa.Table.from_pylist(rows, block.schema)]).sort_by("id")

    ids = np.array(sorted(cells), np.int64)
    connection.execute(_UPDATE, [{"event": event, **values} for event, values in cells.items()])
    event_blocks.change(connection, event_blocks.holding(connection, ids), updated)


def delete_import(connection: sa.Connection, import_id: int) -> None:
    for table in (events, tables.event_blocks):
        connection.execute(table.delete().where(batches.of_import(table.c.id, import_id)))


def delete(connection: sa.Connection, ids: list[int], columns: Sequence[str]) -> pa.Table:
    """Returns some columns of the deleted events."""
    wanted = np.array(sorted(ids), np.int64)
    block_ids = event_blocks.holding(connection, wanted)
    of_blocks = _trim_blocks(connection, block_ids, lambda block: block.filter(~_has_id(block, wanted)), columns)
    return pa.concat_tables([*of_blocks, _delete_rows(connection, among_numbers(events.c.id, ids), columns)])


def delete_before(connection: sa.Connection, import_id: int, time: int) -> NDArray[np.int64]:
    """Returns the ids of the deleted events. They may be millions."""
    block_ids = _blocks_of(connection, import_id, _BLOCKS.earliest < _number(time))
    gone = _trim_blocks(connection, block_ids, lambda block: block.filter(pc.field("timestamp") >= time), ["id"])
    is_old = batches.of_import(events.c.id, import_id) & (events.c.timestamp < _number(time))
    gone.append(bulk.table(connection, _select(["id"]).where(is_old)))
    connection.execute(events.delete().where(is_old))
    ids: NDArray[np.int64] = pa.concat_tables(gone)["id"].to_numpy()
    return ids


def delete_users(
    connection: sa.Connection, user_ids: Collection[str], catch_alls: Collection[str], columns: Sequence[str]
) -> pa.Table:
    """Apply `without_users` to every event, and return some columns of the deleted ones. No index helps."""
    c = events.c
    on_device = bulk.among(connection, c.anonymous_id, user_ids)
    is_theirs = bulk.among(connection, c.user_id, user_ids) | (
        on_device & bulk.among(connection, c.user_id, catch_alls)
    )
    block_ids = [
        block_id
        for block_id in event_blocks.where(connection)
        for block in event_blocks.read(connection, [block_id], ["user_id", "anonymous_id"])
        if any(pc.any(is_among(ids, user_ids)).as_py() for ids in block.columns)
    ]
    gone = _trim_blocks(connection, block_ids, lambda block: without_users(block, user_ids, catch_alls), columns)
    gone.append(_delete_rows(connection, is_theirs, columns))
    connection.execute(events.update().where(on_device).values(anonymous_id=None))
    return pa.concat_tables(gone)


def without_users(rows: pa.Table, user_ids: Collection[str], catch_alls: Collection[str]) -> pa.Table:
    """An event under one of the `catch_alls` is its anonymous id's. Anyone else's event loses only that id."""
    on_device = is_among(rows["anonymous_id"], user_ids)
    is_theirs = pc.or_(is_among(rows["user_id"], user_ids), pc.and_(on_device, is_among(rows["user_id"], catch_alls)))
    anonymous = pc.if_else(on_device, None, rows["anonymous_id"])
    rows = rows.set_column(rows.column_names.index("anonymous_id"), "anonymous_id", anonymous)
    return rows.filter(pc.invert(is_theirs))


def _trim_blocks(
    connection: sa.Connection,
    block_ids: Sequence[int],
    remainder: Callable[[pa.Table], pa.Table],
    columns: Sequence[str],
) -> list[pa.Table]:
    """Leave the `remainder` of some blocks. Returns some columns of the events that went."""
    gone = []

    def noted(block: pa.Table) -> pa.Table:
        kept = remainder(block)
        gone.append(block.select(columns).filter(~_has_id(block, kept["id"].to_numpy())))
        return kept

    event_blocks.change(connection, block_ids, noted)
    return gone


def _delete_rows(connection: sa.Connection, which: sa.ColumnElement[bool], columns: Sequence[str]) -> pa.Table:
    query = _select(columns)
    deleted = connection.execute(events.delete().where(which).returning(*query.selected_columns)).mappings()
    return pa.Table.from_pylist(list(map(dict, deleted)), bulk.schema_of(query))


def _select(columns: Sequence[str]) -> sa.Select[Any]:
    return sa.select(*(events.c[name] for name in columns))


def _blocks_of(connection: sa.Connection, import_id: int, *conditions: sa.ColumnElement[bool]) -> list[int]:
    return event_blocks.where(connection, batches.of_import(_BLOCKS.id, import_id), *conditions)


def _has_id(block: pa.Table, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    return _is_in(block["id"].to_numpy(), ids)


def _is_in(numbers: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.searchsorted(ordered, numbers) < np.searchsorted(ordered, numbers, side="right")


def _number(value: int) -> sa.ColumnElement[int]:
    return sa.literal(int(value), sa.BigInteger)
