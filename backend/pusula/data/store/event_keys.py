"""Which events are new. pusula.actions.imports.identity says what the keys mean."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.data.store import bulk
from pusula.data.store.tables import event_keys

KEY = ["high", "low", "part", "who"]
_COLUMNS = [*KEY, "event"]
_SELECT = "SELECT high, low, part, who, event FROM"
_LOOK_UP = {
    "sqlite": f"{_SELECT} json_each(?) CROSS JOIN event_keys ON high = value",
    "postgresql": f"{_SELECT} event_keys WHERE high = ANY(%s::bigint[])",
}
_REMOVE = {
    "sqlite": "DELETE FROM event_keys WHERE event IN (SELECT value FROM json_each(?))",
    "postgresql": "DELETE FROM event_keys WHERE event IN (SELECT unnest(%s::bigint[]))",
}
_REMOVED_AT_ONCE = 4_000_000

# One array for each column.
Keys = dict[str, NDArray[np.int64]]


class EventKey(NamedTuple):
    high: int
    low: int
    part: int
    who: int


def claim(connection: sa.Connection, keys: Keys, *, look_up: bool = True) -> pa.Table:
    """Store the keys that are new. They come sorted by `high` and `low`, then as they were read.

    Returns each other key, with the `holder` that has it, and whether the two events `clash` in user or type.
    Without `look_up`, the keys are expected to be new, as they are in an empty database.
    """
    if connection.dialect.name == "sqlite":
        return _claim(connection, keys, look_up)
    while True:
        try:
            with connection.begin_nested():
                return _claim(connection, keys, look_up)
        except sa.exc.IntegrityError:
            # Another writer has committed one of them since the look-up. Every writer takes keys in the same
            # order, so two never wait for each other.
            look_up = True


def remove(connection: sa.Connection, event_ids: NDArray[np.int64]) -> None:
    """No index leads from an event to its key, so this reads all the keys."""
    with bulk.driver_cursor(connection) as cursor:
        for start in range(0, len(event_ids), _REMOVED_AT_ONCE):
            listed = _as_parameter(connection, event_ids[start : start + _REMOVED_AT_ONCE])
            cursor.execute(_REMOVE[connection.dialect.name], (listed,))


def any_stored(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(event_keys.c.part).limit(1)) is not None


def stored(connection: sa.Connection, high: NDArray[np.int64]) -> dict[int, EventKey]:
    """The events whose identities begin with any of these halves, with their keys."""
    return {event: EventKey(*key) for *key, event in _stored(connection, np.unique(high)).tolist()}


def holders(connection: sa.Connection, keys: Keys) -> NDArray[np.int64]:
    """For each key, the stored event that has it, or else its own `event`. Nothing is stored."""
    return _holders_after(_stored(connection, np.unique(keys["high"])), keys)[0]


def _claim(connection: sa.Connection, keys: Keys, look_up: bool) -> pa.Table:
    high = keys["high"]
    starts = np.append(True, high[1:] != high[:-1])
    stored = _stored(connection, high[starts]) if look_up else np.empty((0, len(_COLUMNS)), np.int64)
    holder, clash = keys["event"], np.zeros(len(high), np.bool_)
    if len(stored) or not starts.all():
        holder, clash = _holders_after(stored, keys)
    new = holder == keys["event"]
    bulk.insert(connection, event_keys, pa.table({name: keys[name][new] for name in _COLUMNS}))
    return pa.table({name: keys[name][~new] for name in _COLUMNS} | {"holder": holder[~new], "clash": clash[~new]})


def _stored(connection: sa.Connection, high: NDArray[np.int64]) -> NDArray[np.int64]:
    with bulk.driver_cursor(connection) as cursor:
        cursor.execute(_LOOK_UP[connection.dialect.name], (_as_parameter(connection, high),))
        return np.array(cursor.fetchall(), np.int64).reshape(-1, len(_COLUMNS))


def _as_parameter(connection: sa.Connection, numbers: NDArray[np.int64]) -> str:
    listed = json.dumps(numbers.tolist())
    return listed if connection.dialect.name == "sqlite" else f"{{{listed[1:-1]}}}"


def _holders_after(stored: NDArray[np.int64], keys: Keys) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    holder, clash = _holders({name: np.append(stored[:, place], keys[name]) for place, name in enumerate(_COLUMNS)})
    return holder[len(stored) :], clash[len(stored) :]


def _holders(keys: Keys) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each key, the first event that has it, and whether its identity began with another user or type."""
    first = _firsts(keys["high"], keys["low"])
    clash = keys["who"] != keys["who"][first]
    # An event that names no item is the same event as any other with its id.
    whole = clash | (keys["part"] == 0) | (keys["part"][first] == 0)
    return keys["event"][_firsts(first, np.where(whole, keys["part"][first], keys["part"]))], clash


def _firsts(one: NDArray[np.int64], other: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row, the first row with the same two values."""
    order = np.lexsort((other, one))
    one, other = one[order], other[order]
    starts = np.append(True, (one[1:] != one[:-1]) | (other[1:] != other[:-1]))
    first = np.empty_like(order)
    first[order] = order[starts][starts.cumsum() - 1]
    return first
