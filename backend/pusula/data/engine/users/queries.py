"""The offline side's queries, sent to the engine so that events and attributes can be looked up for them."""

from dataclasses import dataclass

import pyarrow as pa

from pusula.data.sources.sql import Session, sent, table, user_key


@dataclass(frozen=True)
class QueryIds:
    ids: pa.Array
    # place, id, and the user_key that the id has if it is a user's.
    table: str


def ask(session: Session, ids: pa.Array) -> QueryIds:
    rows = sent(session, "asked_ids", pa.table({"place": pa.array(range(len(ids)), pa.int32()), "id": ids}))
    return QueryIds(ids, table(session, "asked", f"SELECT place, id, {user_key('id')} AS user_key FROM {rows}"))
