"""Rows that are already stored in a wrong form. They correct the stored events, and do not count a second time.

Release 0.2.0 stored a placeholder such as `null` as the user, and numbered every list from the top. And any import
may have lacked the anonymous ids behind a placeholder, or behind a catch-all such as `guest`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.actions.imports.identity import NOT_NUMBERED, RULES, identify
from pusula.data.readers.placeholders import is_among
from pusula.data.readers.raw import FORMER_POSITION, FORMER_USER, one_array
from pusula.data.store import corrections, event_keys, event_rows, imports
from pusula.data.store.batches import PER_IMPORT
from pusula.data.store.corrections import Correction
from pusula.data.store.event_keys import KEY, EventKey, Keys


def correct_stored(connection: sa.Connection, rows: pa.Table, source: str, doubtful_users: Collection[str]) -> int:
    """`rows` have the layout's columns and `is_erased`. Returns how many stored events were corrected."""
    older: set[int] = set()
    if FORMER_POSITION in rows.column_names:
        first, last = pc.min_max(rows["timestamp"]).as_py().values()
        older = imports.under_older_rules(connection, RULES, first, last)
    may_differ = pc.and_(is_among(rows["user_id"], doubtful_users), rows["anonymous_id"].is_valid())
    if not older and FORMER_POSITION in rows.column_names:
        rows = rows.drop_columns(FORMER_POSITION)
    for name in (FORMER_USER, FORMER_POSITION):
        if name in rows.column_names:
            may_differ = pc.or_(may_differ, rows[name].is_valid())
    rows = rows.filter(may_differ)
    found = list(_corrections(connection, rows, source, older)) if len(rows) else []
    if found:
        corrections.apply(connection, found)
    return len(found)


def _corrections(connection: sa.Connection, rows: pa.Table, source: str, older: set[int]) -> Iterator[Correction]:
    columns = {name: one_array(rows[name]) for name in rows.column_names}
    former = _as_formerly_read(columns)
    old = identify(former | {"anonymous_id": pa.nulls(len(rows), pa.string())}, source)
    stored = event_keys.stored(connection, old["high"])
    if not stored:
        return
    held = event_rows.looked_up(connection, list(stored), "user_id", "anonymous_id", "position")
    # Identical rows with no id are numbered. The last is taken first, so that those that stay keep their numbers.
    holders: defaultdict[EventKey, list[int]] = defaultdict(list)
    for event, key in sorted(stored.items(), key=lambda each: each[1].part):
        holders[key].append(event)
        holders[key._replace(part=NOT_NUMBERED)].append(event)
    new = identify(columns, source)
    in_new_form = event_keys.stored(connection, new["high"])
    # A page that has been moved must not also take the first page's event of the same item and time.
    moved = {(key._replace(part=NOT_NUMBERED), event // PER_IMPORT) for event, key in in_new_form.items()}
    numbered: Counter[EventKey] = Counter()
    cells = zip(*(rows[name].to_pylist() for name in ("user_id", "anonymous_id", "position", "is_erased")), strict=True)
    for old_key, new_key, former_position, (user, anonymous, position, is_erased) in zip(
        _listed(old), _listed(new), former["position"].to_pylist(), cells, strict=True
    ):
        for event in reversed(holders.get(old_key, ())):
            if event not in held:
                continue
            held_user, held_anonymous, held_position = held[event]
            lacks_id = held_user != user or (held_anonymous is None and anonymous is not None)
            import_id = event // PER_IMPORT
            is_misplaced = held_position != position and import_id in older and (new_key, import_id) not in moved
            if held_position == former_position and (is_misplaced or (lacks_id and held_position == position)):
                del held[event]
                numbered[new_key] += 1
                key = new_key._replace(part=numbered[new_key]) if new_key.part == NOT_NUMBERED else new_key
                yield Correction(event, stored[event], None if is_erased else key, user, anonymous, position)
                break


def _as_formerly_read(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    former = dict(columns)
    if FORMER_USER in columns:
        former["user_id"] = pc.coalesce(columns[FORMER_USER], columns["user_id"])
    if FORMER_POSITION in columns:
        position = pc.coalesce(columns[FORMER_POSITION], columns["position"])
        former["position"] = pc.if_else(pc.equal(position, 0), None, position)
    return former


def _listed(keys: Keys) -> list[EventKey]:
    return [EventKey(*cells) for cells in zip(*(keys[name].tolist() for name in KEY), strict=True)]
