"""What makes an event count once. The hashes are stored, so they are part of the database's format.

An event with an id is identified by its source and id. The impressions of one list may share an id,
and are told apart by `part`, a hash of the item. An event with no id is identified by its content,
and `part` numbers its identical rows within one file: an overlapping export then adds nothing,
while true repeats within a file are all kept.
"""

from collections import Counter
from collections.abc import Mapping
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.store.events import Known

_CONTENT = (
    "timestamp", "user_id", "type", "item_id", "position", "request_id", "query_id", "surface",
    "experiment", "variant", "model", "value",
)  # fmt: skip
# No text that has been read can hold a NUL.
_APART = "\x00"


def identify(events: pa.Table, source: str) -> pa.Table:
    """Add `identity` and `part`. `events` has every column of the layout."""
    spelled = pc.binary_join_element_wise("id", source, events["event_id"], _APART)
    if spelled.null_count:
        cells = [_as_text(events[name]) for name in _CONTENT]
        content = pc.binary_join_element_wise("row", source, *cells, _APART, null_handling="replace")
        spelled = pc.coalesce(spelled, content)
    identity = [blake2b(text, digest_size=16).digest() for text in _bytes(spelled)]

    in_list = pc.and_(pc.equal(events["type"], "impression"), pc.is_valid(events["event_id"]))
    slot = pc.if_else(in_list, pc.coalesce(events["item_id"], _as_text(events["position"])), None)
    distinct = pc.unique(slot).drop_null()
    hashes = [int.from_bytes(blake2b(text, digest_size=5).digest()) + 1 for text in _bytes(distinct)]
    part = pa.array(hashes, pa.int64()).take(pc.index_in(slot, distinct)).fill_null(0)
    return events.append_column("identity", pa.array(identity, pa.binary())).append_column("part", part)


def keep_new(events: pa.Table, stored: Mapping[bytes, Known]) -> tuple[pa.Table, dict[int, Known]]:
    """Drop what is already stored or repeated. Rows are sorted by identity, then as they were read.

    Also returns the rows whose id is known with another user or type.
    """
    identity = events["identity"].combine_chunks()
    repeats = pc.equal(identity[1:], identity[:-1]).to_numpy(zero_copy_only=False)
    doubtful = np.append(repeats, False) | np.append(False, repeats)
    if stored:
        doubtful |= pc.is_in(identity, pa.array(list(stored), pa.binary())).to_numpy(zero_copy_only=False)
    if not doubtful.any():
        return events, {}

    rows = np.flatnonzero(doubtful)
    keep, parts = ~doubtful, events["part"].to_numpy().copy()
    seen, clashes = dict(stored), {}
    occurrences: Counter[tuple[bytes, int]] = Counter()
    names = ("identity", "part", "user_id", "type", "event_id", "file")
    cells = (events[name].take(rows).to_numpy().tolist() for name in names)
    for row, key, part, user_id, kind, event_id, file in zip(rows.tolist(), *cells, strict=True):
        known = seen.setdefault(key, Known(user_id, kind, set()))
        if (known.user_id, known.type) != (user_id, kind):
            clashes[row] = known
            continue
        if event_id is None:
            part = parts[row] = occurrences[key, file]
            occurrences[key, file] += 1
        elif known.parts and (part == 0 or 0 in known.parts):
            continue
        keep[row] = part not in known.parts
        known.parts.add(part)
    return events.set_column(events.column_names.index("part"), "part", pa.array(parts)).filter(keep), clashes


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    # A number's bits are the same in every version of Arrow; the way it is printed may not be.
    if pa.types.is_floating(column.type):
        column = column.combine_chunks().view(pa.int64())
    return column.cast(pa.string())


def _bytes(text: pa.ChunkedArray) -> list[bytes]:
    cells: list[bytes] = text.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist()
    return cells
