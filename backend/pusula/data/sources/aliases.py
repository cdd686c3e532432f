"""Whose an anonymous id's events are. The answer does not depend on the order in which joins arrived.

Joins are followed to their end. An id that leads to two users, as a shared device does, stays a user of
its own: giving its events to either would credit one person with another's. Ids that lead to one another
in a loop are one user, named by the least of them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

import numpy as np
import pyarrow as pa

from pusula.data.sources.sql import Session, sent, table, user_key
from pusula.data.sources.visitors import joins_people

_KEYS = f"{user_key('anonymous_id')} AS anonymous_key, {user_key('owner_id')} AS owner_key, owner_id"


def find_owners(
    local: Session, session: Session, joins: Sequence[str], catch_alls: Collection[str], end: int
) -> str | None:
    """A table in `session` of anonymous_key, owner_key and owner_id, from `joins` in the `local` session.

    A join that an event made holds only if that event came before `end`. None if no id has an owner.
    """
    if not joins:
        return None
    known = f"SELECT anonymous_id, user_id FROM {{}} WHERE coalesce(since < {end}, true)"
    every_join = " UNION ALL ".join(map(known.format, joins))
    pairs = table(local, "pairs", f"SELECT DISTINCT * FROM ({every_join}) WHERE {joins_people(catch_alls)}")
    # Nearly every id leads straight to a user. Only the others are followed in Python.
    chained = f"""anonymous_id IN (
        SELECT unnest([anonymous_id, user_id]) FROM {pairs} WHERE user_id IN (SELECT anonymous_id FROM {pairs})
    )"""
    found = owners(local.sql(f"SELECT anonymous_id, user_id FROM {pairs} WHERE {chained}").fetchall())
    ids = [pa.array(list(each), pa.string()) for each in (found, found.values())]
    owned = local.sql(f"""
        FROM {sent(local, "followed", pa.table(ids, ["anonymous_id", "owner_id"]))} UNION ALL
        SELECT anonymous_id, min(user_id) FROM {pairs} WHERE NOT {chained} GROUP BY 1 HAVING count(*) = 1
    """).to_arrow_table()
    return table(session, "owners", f"SELECT {_KEYS} FROM {sent(session, 'owned', owned)}") if len(owned) else None


def by_owner(rows: str, owners: str | None, *, named: bool = False) -> str:
    """SQL for `rows` with each joined id's key replaced by its user's; and its `user_id` too if they are `named`.

    `id_key` is the key of the id that a row was logged with.
    """
    if owners is None:
        return f"(SELECT *, user_key AS id_key FROM {rows})"
    name = "coalesce(owner_id, user_id) AS user_id," if named else ""
    return f"""(
        SELECT coalesce(owner_key, user_key) AS user_key, user_key AS id_key, {name}
               logged.* EXCLUDE (user_key{", user_id" if named else ""})
        FROM {rows} logged LEFT JOIN {owners} ON anonymous_key = user_key
    )"""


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
