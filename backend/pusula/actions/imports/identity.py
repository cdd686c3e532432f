"""What makes an event count once. The hashes are stored, so they are part of the database's format.

`high` and `low` are the halves of an event's identity. An event with an id is identified by its source and id.
The impressions of one list may share an id, and are told apart by `part`, a hash of the item. An event with no
id is identified by its content, and `part` numbers its identical rows within one file: an overlapping export
then adds nothing, while true repeats within a file are all kept. `who` is a hash of the user and the type,
which shows when a known id comes with others.

The hash is MD5, as both Python and DuckDB have it. Forged collisions could only merge the forger's own events.
"""

from functools import cache
from hashlib import md5

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.data.readers.placeholders import DOUBTFUL, is_among
from pusula.data.sources.source import EVENT_CONTENT
from pusula.data.store.event_keys import Keys

# Raise it when a release reads any file to other events than the one before it did.
RULES = 3
# No text that has been read can hold a NUL.
_APART, _NOTHING = pa.scalar("\x00"), pa.scalar(None, pa.string())
_IMPRESSION = pa.scalar("impression")
NOT_NUMBERED = -1
# DuckDB hashes several times faster, and lets other threads run, but its query takes as long to start as these take.
_FEW = 2000
_HALVES = """
    SELECT CAST(n & 18446744073709551615 AS UBIGINT), CAST(n >> 64 AS UBIGINT)
    FROM (SELECT md5_number(text) AS n FROM texts)
"""


def identify(events: dict[str, pa.Array], source: str) -> Keys:
    """The keys of events that have every column of the layout. `number_repeats` completes them."""
    has_id = events["event_id"].is_valid()
    users = events["user_id"]
    spelled = pc.binary_join_element_wise(pa.scalar(f"id\x00{source}", pa.string()), events["event_id"], _APART)
    if spelled.null_count:
        users = pc.if_else(has_id, users, _told_apart(users, events["anonymous_id"]))
        content = events | {"user_id": users}
        cells = [pa.scalar(f"row\x00{source}", pa.string()), *(_as_text(content[name]) for name in EVENT_CONTENT)]
        spelled = pc.coalesce(spelled, pc.binary_join_element_wise(*cells, _APART, null_handling="replace"))
    high, low = _halves(spelled)

    slot = events["item_id"]
    if slot.null_count:
        slot = pc.coalesce(slot, _as_text(events["position"]))
    slot = pc.if_else(pc.and_(pc.equal(events["type"], _IMPRESSION), has_id), slot, _NOTHING)
    part = np.where(has_id.to_numpy(zero_copy_only=False), _short_hashes(slot, 40), NOT_NUMBERED)
    who = _short_hashes(users, 30) ^ (_short_hashes(events["type"], 30) >> 1)
    return {"high": high, "low": low, "part": part, "who": who}


def _told_apart(users: pa.Array, anonymous: pa.Array) -> pa.Array:
    """Two visitors who are both `guest` may do the same thing in the same second."""
    if anonymous.null_count == len(anonymous):
        return users
    return pc.if_else(is_among(users, DOUBTFUL), pc.coalesce(anonymous, users), users)


def number_repeats(keys: Keys) -> NDArray[np.int64]:
    """`part`, counted from 1 for each run of identical rows with no id. Rows are sorted by identity and `file`."""
    counted = keys["part"] == NOT_NUMBERED
    if not counted.any():
        return keys["part"]
    changes = np.logical_or.reduce([keys[name][1:] != keys[name][:-1] for name in ("high", "low", "file")])
    places = np.arange(len(counted))
    run_starts = np.maximum.accumulate(np.where(np.append(True, changes), places, 0))
    return np.where(counted, places - run_starts + 1, keys["part"])


def _short_hashes(text: pa.Array, bits: int) -> NDArray[np.int64]:
    """From 1 to 2 ** bits, and 0 for a missing cell."""
    encoded = text.dictionary_encode()
    hashes = np.append((_halves(encoded.dictionary)[0] & (2**bits - 1)) + 1, 0)
    places: NDArray[np.int32] = (encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices).to_numpy()
    return hashes[places]


def _halves(text: pa.Array) -> NDArray[np.int64]:
    """Two rows: the first and the last eight bytes of each digest, read as little-endian."""
    if len(text) <= _FEW:
        cells = text.view(pa.binary()).to_numpy(zero_copy_only=False).tolist()
        digests = b"".join([md5(cell, usedforsecurity=False).digest() for cell in cells])
        return np.frombuffer(digests, "<i8").reshape(-1, 2).T
    with _engine().cursor() as session:
        session.register("texts", pa.table({"text": text}))
        halves = session.sql(_HALVES).to_arrow_table()
    return np.array([half.to_numpy() for half in halves.columns]).view(np.int64)


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    """Starting one takes as long as hashing 100,000 texts."""
    return duckdb.connect(config={"threads": 1})


def _as_text(column: pa.Array) -> pa.Array:
    # A number's bits are the same in every version of Arrow; the way it is printed may not be.
    return (column.view(pa.int64()) if pa.types.is_floating(column.type) else column).cast(pa.string())
