"""How the rows of a source relate to the events that sources have already stored."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.actions.imports.spool import Spool
from pusula.data.store import event_rows, imports
from pusula.data.store.batches import PER_IMPORT
from pusula.times import HOUR

_STREAM = "source "
_SAMPLE = 10_000
_ACT = ["timestamp", "user_id", "type"]
_ZONE_STEP, _WIDEST_ZONE = HOUR // 4, 14 * HOUR
# One or two users may do the same again an hour later by chance.
_FEWEST_SHIFTED = 3


def stream_of(name: str) -> str:
    return _STREAM + name


def stored_imports(connection: sa.Connection) -> dict[str, list[int]]:
    """The imports that hold each source's events, also if the source has been removed."""
    streams = imports.by_stream(connection)
    return {stream.removeprefix(_STREAM): ids for stream, ids in streams.items() if stream.startswith(_STREAM)}


def mostly_stored(connection: sa.Connection, import_ids: Sequence[int], rows: Spool, types: Mapping[str, str]) -> bool:
    """Whether the imports' latest events are these rows, going by user, type and time, in this zone or another."""
    theirs = _acts(event_rows.latest(connection, import_ids, _ACT, _SAMPLE), {})
    if not len(theirs):
        return False
    first, last = pc.min_max(theirs["timestamp"]).as_py().values()
    theirs = theirs.rename_columns({"timestamp": "stored"})
    in_period, near, shifts = 0, 0, Counter[int]()
    for table in rows:
        times = table["timestamp"].to_numpy()
        ours = _acts(table.filter((times >= first - _WIDEST_ZONE) & (times <= last + _WIDEST_ZONE)), types)
        pairs = ours.join(theirs, ["user_id", "type", "within_step"], join_type="inner")
        apart = pairs["timestamp"].to_numpy() - pairs["stored"].to_numpy()
        shifts.update(apart[np.abs(apart) <= _WIDEST_ZONE].tolist())
        near += len(ours)
        in_period += int(((ours["timestamp"].to_numpy() >= first) & (ours["timestamp"].to_numpy() <= last)).sum())
    shifted = max(shifts.values(), default=0)
    is_shifted = shifted >= _FEWEST_SHIFTED and 2 * shifted > min(near, len(theirs))
    return is_shifted or 2 * shifts[0] > min(in_period, len(theirs))


def _acts(rows: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Who did what when, each once. A change of zone leaves `within_step` as it is."""
    names = pc.unique(rows["type"])
    ours = pa.array([types.get(name, name).lower() for name in names.to_pylist()], pa.string())
    columns = [rows["timestamp"], rows["user_id"].cast(pa.string()), ours.take(pc.index_in(rows["type"], names))]
    acts = pa.table(columns, _ACT).group_by(_ACT).aggregate([])
    return acts.append_column("within_step", [acts["timestamp"].to_numpy() % _ZONE_STEP])


def lacks_stored_events(
    connection: sa.Connection, import_ids: Sequence[int], rows: Spool, repeated: Sequence[NDArray[np.int64]]
) -> bool:
    """Whether the imports have events besides those that the rows `repeated`.

    Events from before the first row do not count, since many tables drop their old rows.
    """
    again = np.unique(np.concatenate([np.empty(0, np.int64), *repeated]))
    found = int(np.isin(again // PER_IMPORT, import_ids).sum())
    since = min(pc.min(table["timestamp"]).as_py() for table in rows if len(table)) if found else None
    return event_rows.count_since(connection, import_ids, since) > found
