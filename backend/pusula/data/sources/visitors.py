"""Events that were logged under a placeholder or a catch-all id belong to their anonymous ids, or to no known user.

The database keeps the ids as they were logged, and this rule is applied as events are read. So it does not depend
on how the events were divided into batches, and it covers what earlier releases stored.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.data.readers import placeholders
from pusula.data.readers.placeholders import (
    DOUBTFUL,
    FEWEST_OF_DOUBTFUL,
    MOST_CATCH_ALLS,
    NO_ANONYMOUS_ID,
    PLACEHOLDERS,
    without,
)
from pusula.data.sources.sql import texts


def find_catch_alls(run: Callable[[str], Iterable[Sequence[Any]]], joins: str) -> frozenset[str]:
    """`run` runs a query on `joins`, in DuckDB or in the database.

    An anonymous id can be one too, as where every device that forbids tracking reports the same.
    """
    found: set[str] = set()
    for own, other in (("user_id", "anonymous_id"), ("anonymous_id", "user_id")):
        query = f"""
            SELECT {own}, count(DISTINCT {other}) AS partners FROM {joins} AS joined WHERE {joins_people(())}
            GROUP BY {own} HAVING count(DISTINCT {other}) >= {FEWEST_OF_DOUBTFUL // 2}
            ORDER BY {own} IN ({texts(DOUBTFUL)}) DESC, partners DESC LIMIT {len(DOUBTFUL) + MOST_CATCH_ALLS + 1}
        """
        found |= placeholders.catch_alls((name, partners) for name, partners in run(query))
    return frozenset(found)


def stored_catch_alls(connection: sa.Connection) -> frozenset[str]:
    """It reads every join in the database."""
    return find_catch_alls(lambda query: connection.exec_driver_sql(query).all(), "aliases")


def joins_people(catch_alls: Collection[str]) -> str:
    """SQL for a row whose user_id and anonymous_id each stand for someone."""
    return f"{_is_user(catch_alls)} AND {_is_visitor(catch_alls)} AND anonymous_id <> user_id"


def by_visitor(rows: str, catch_alls: Collection[str]) -> str:
    """SQL for `rows`, with the user_id of whoever is behind each. It is null where that is not known."""
    user = f"CASE WHEN {_is_user(catch_alls)} THEN user_id WHEN {_is_visitor(catch_alls)} THEN anonymous_id END"
    return f"(SELECT * EXCLUDE (user_id), {user} AS user_id FROM {rows})"


def visitors_of(rows: pa.Table, catch_alls: Collection[str]) -> pa.Array:
    """The user_id that `by_visitor` gives, for rows that this process holds."""
    users = without(rows["user_id"], [*PLACEHOLDERS, *catch_alls])
    return pc.coalesce(users, without(rows["anonymous_id"], [*NO_ANONYMOUS_ID, *catch_alls]))


def _is_user(catch_alls: Collection[str]) -> str:
    return f"user_id NOT IN ({texts([*PLACEHOLDERS, *sorted(catch_alls)])})"


def _is_visitor(catch_alls: Collection[str]) -> str:
    return f"anonymous_id NOT IN ({texts([*NO_ANONYMOUS_ID, *sorted(catch_alls)])})"
