"""Give stored events the ids and positions that a later reading of their rows has found."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.data.store import batches, bulk, event_keys, event_rows, events, imports, tables
from pusula.data.store.batches import PER_IMPORT
from pusula.data.store.event_keys import KEY, EventKey

_CORRECTED = ("user_id", "anonymous_id", "position")
_DELETE_KEY = tables.event_keys.delete().where(*(tables.event_keys.c[name] == sa.bindparam(name) for name in KEY))


@dataclass(frozen=True, slots=True)
class Correction:
    event: int
    old_key: EventKey
    # None for an event that must go, because it turns out to be an erased user's.
    new_key: EventKey | None
    user_id: str
    anonymous_id: str | None
    position: int | None


def apply(connection: sa.Connection, corrections: Collection[Correction]) -> None:
    """The events stay in their imports. One that turns out to be stored already is removed."""
    connection.execute(_DELETE_KEY, [each.old_key._asdict() for each in corrections])
    wanted = np.array([each.new_key.high for each in corrections if each.new_key], np.int64)
    taken = {key[:3] for key in event_keys.stored(connection, wanted).values()}
    staying: dict[int, EventKey] = {}
    for each in corrections:
        if each.new_key and each.new_key[:3] not in taken:
            taken.add(each.new_key[:3])
            staying[each.event] = each.new_key
    if staying:
        keys = [key._asdict() | {"event": event} for event, key in staying.items()]
        bulk.insert(connection, tables.event_keys, pa.Table.from_pylist(keys))
        event_rows.update(connection, {each.event: _cells(each) for each in corrections if each.event in staying})
    gone = [each.event for each in corrections if each.event not in staying]
    events.remove(connection, gone)
    lost = Counter(event // PER_IMPORT for event in gone)
    by_key = {each.old_key: each if each.event in staying else None for each in corrections}
    changed_imports = sorted({each.event // PER_IMPORT for each in corrections})
    for import_id in changed_imports:
        imports.count(connection, import_id, added=-lost[import_id], duplicates=0)
        batches.mark_changed(connection, import_id)
    events.change_repeats(connection, changed_imports, partial(_corrected_repeats, by_key))


def _cells(correction: Correction) -> dict[str, object]:
    return {name: getattr(correction, name) for name in _CORRECTED}


def _corrected_repeats(by_key: Mapping[EventKey, Correction | None], rows: pa.Table) -> pa.Table:
    """Otherwise an undo would bring back the old form beside the new one."""
    may_change = pc.is_in(rows["high"], pa.array([key.high for key in by_key], pa.int64()))
    changed = []
    for row in rows.filter(may_change).to_pylist():
        key = EventKey(*(row[name] for name in KEY))
        if key not in by_key:
            changed.append(row)
        elif (correction := by_key[key]) and correction.new_key:
            changed.append(row | _cells(correction) | correction.new_key._asdict())
    return pa.concat_tables([rows.filter(pc.invert(may_change)), pa.Table.from_pylist(changed, rows.schema)])
