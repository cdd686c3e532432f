"""Rows with no event_id that have changed in their source since they were stored.

Such a row has a new identity, and no row has the identity of its stored event. The two still have the same user,
type, time and item, and are paired by these.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.actions.imports.identity import NOT_NUMBERED, number_repeats
from pusula.actions.imports.repeats import repeats_previous
from pusula.actions.imports.spool import Spool
from pusula.data.store import event_keys, event_rows

_ACT = ["timestamp", "user_id", "type", "item_id"]
_NONE = np.empty(0, np.int64)


class Changed(NamedTuple):
    # The rows' places among those that were read, in order, and the numbers of their stored events.
    places: NDArray[np.int64]
    events: NDArray[np.int64]


def changed_rows(
    connection: sa.Connection, import_ids: Sequence[int], rows: Spool, keys: Spool, unpaired: Spool
) -> Changed:
    """`import_ids` hold the source's events. `unpaired` is an empty spool to work in."""
    is_new, repeated = _looked_up(connection, keys)
    times = np.unique(np.concatenate([_NONE, *(table["timestamp"].to_numpy() for table in _new(rows, is_new))]))
    for stored in event_rows.without_event_id(connection, import_ids, times, _ACT):
        if len(left := stored.filter(~_is_in(stored["id"].to_numpy(), repeated))):
            unpaired.add(_acts(left, left["id"].to_numpy(), is_stored=True))
    if not unpaired.rows:
        return Changed(_NONE, _NONE)
    for table in _new(rows, is_new):
        unpaired.add(table)
    places, holders = zip(*map(_paired, unpaired.grouped(_ACT, ["is_stored", "number"])), strict=True)
    return Changed(np.sort(np.concatenate(places)), np.concatenate(holders))


def _looked_up(connection: sa.Connection, keys: Spool) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Whether each row has no id and looks new, and in order the stored events that rows repeat."""
    is_new, repeated = np.zeros(keys.rows, np.bool_), [_NONE]
    for table in keys.grouped(["high", "low"], ["place"]):
        if len(table := table.filter(table["part"].to_numpy() == NOT_NUMBERED)):
            own = {name: table[name].to_numpy() for name in table.column_names}
            places = own["place"]
            holders = event_keys.holders(connection, own | {"part": number_repeats(own), "event": places})
            is_new[places] = holders == places
            repeated.append(holders[holders != places])
    return is_new, np.sort(np.concatenate(repeated))


def _is_in(numbers: NDArray[np.int64], in_order: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.less(np.searchsorted(in_order, numbers), np.searchsorted(in_order, numbers, "right"))


def _new(rows: Spool, is_new: NDArray[np.bool_]) -> Iterator[pa.Table]:
    start = 0
    for table in rows:
        places = np.flatnonzero(is_new[start : start + len(table)])
        yield _acts(table.select(_ACT).take(places), places + start, is_stored=False)
        start += len(table)


def _acts(rows: pa.Table, numbers: NDArray[np.int64], *, is_stored: bool) -> pa.Table:
    texts = {name: rows[name].cast(pa.string()).fill_null("") for name in _ACT[1:]}
    marks = {"is_stored": np.full(len(rows), is_stored), "number": numbers}
    return pa.table({"timestamp": rows["timestamp"], **texts, **marks})


def _paired(table: pa.Table) -> Changed:
    """Each act has its rows first, and then its stored events. The first rows are taken for the changed ones."""
    is_first = ~repeats_previous(table, _ACT)
    starts, act = np.flatnonzero(is_first), is_first.cumsum() - 1
    is_row, numbers = ~table["is_stored"].to_numpy(), table["number"].to_numpy()
    rows, stored = (np.bincount(act[which], minlength=len(starts))[act] for which in (is_row, ~is_row))
    paired = np.flatnonzero(np.arange(len(table)) - starts[act] < np.minimum(rows, stored))
    return Changed(numbers[paired], numbers[paired + rows[paired]])
