"""Whose an anonymous id's events are. The answer does not depend on the order in which joins arrived.

Joins are followed to their end. An id that leads to two users, as a shared device does, stays a user of
its own: giving its events to either would credit one person with another's. Ids that lead to one another
in a loop are one user, named by the least of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np
import pyarrow as pa

from pusula.sources.sql import Session, user_key

_KEYS = f"{user_key('anonymous_id')} AS anonymous_key, {user_key('owner_id')} AS owner_key"
_JOINED = """
    SELECT coalesce(owner_key, user_key) AS user_key, coalesce(owner_id, user_id) AS user_id,
           own.* EXCLUDE (user_key, user_id)
    FROM {} own LEFT JOIN owners ON anonymous_key = user_key
"""


def joined(session: Session, events: str, users: str, aliases: str) -> tuple[str, str]:
    """Queries for the sources `events` and `users`, with each joined id replaced by its user's."""
    # Nearly every id leads straight to a user. Only the others are followed in Python.
    chained = f"""anonymous_id IN (
        SELECT unnest([anonymous_id, user_id]) FROM {aliases} WHERE user_id IN (SELECT anonymous_id FROM {aliases})
    )"""
    found = owners(session.sql(f"SELECT anonymous_id, user_id FROM {aliases} WHERE {chained}").fetchall())
    ids = [pa.array(list(each), pa.string()) for each in (found, found.values())]
    session.register("followed", pa.table(ids, ["anonymous_id", "owner_id"]))
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE owners AS
        SELECT {_KEYS}, anonymous_id, owner_id FROM (
            FROM followed UNION ALL
            SELECT anonymous_id, min(user_id) FROM {aliases} WHERE NOT {chained} GROUP BY 1 HAVING count(*) = 1
        )
    """)
    session.unregister("followed")
    # Where one file gave a value under two of a user's ids, that under the user's own id holds.
    one_value = """QUALIFY row_number() OVER (
        PARTITION BY coalesce(owner_key, own.user_key), attribute, valid_from, import_id
        ORDER BY owner_key IS NOT NULL, own.user_id
    ) = 1"""
    return _JOINED.format(events), _JOINED.format(users) + one_value


def join_elsewhere(local: Session, session: Session, events: str) -> str:
    """A query for `events` in another session, under the joins that `joined` has found in `local`."""
    session.register("sent_owners", local.sql("SELECT anonymous_id, owner_id FROM owners").to_arrow_table())
    session.execute(f"CREATE OR REPLACE TEMP TABLE owners AS SELECT {_KEYS}, owner_id FROM sent_owners")
    return _JOINED.format(events)


def owners(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The user of each id that leads to exactly one."""
    if not pairs:
        return {}
    name = _loop_names(pairs)
    leads_to: defaultdict[str, set[str]] = defaultdict(set)
    for anonymous, user in pairs:
        leads_to[name[anonymous]] |= {name[user]} - {name[anonymous]}
    ends: dict[str, str | None] = {}
    for each in TopologicalSorter(leads_to).static_order():
        reached = {ends[user] for user in leads_to.get(each, ())} or {each}
        ends[each] = reached.pop() if len(reached) == 1 else None
    return {anonymous: end for anonymous, _ in pairs if (end := ends[name[anonymous]]) and end != anonymous}


def _loop_names(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """For each id, the least id of its loop; itself when it is in none."""
    from scipy.sparse import coo_array  # Slow to load, and chains are rare.
    from scipy.sparse.csgraph import connected_components

    place = {each: number for number, each in enumerate(sorted({each for pair in pairs for each in pair}))}
    starts, stops = np.array([(place[anonymous], place[user]) for anonymous, user in pairs], np.int32).T
    graph = coo_array((np.ones(len(pairs)), (starts, stops)), shape=(len(place), len(place)))
    _, loops = connected_components(graph.tocsr(), connection="strong")
    least: dict[int, str] = {}
    return {each: least.setdefault(loop, each) for each, loop in zip(place, loops.tolist(), strict=True)}
