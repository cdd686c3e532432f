"""Take a search out of stored results once erasures leave too few of the users who made it."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from pusula.data.store.tables import analyses
from pusula.methods.by_query.matching import folded
from pusula.methods.by_query.result import FEWEST_USERS

# A stored query keeps the number of erased users who made it under this name. No result shows it.
_ERASED = "erased_users"


def forget_searches(connection: sa.Connection, made: Collection[tuple[str, str]]) -> None:
    """`made` has each erased user with each of their queries. Each may have been among a stored query's users.

    An example does not say how many users made its query, so it goes at once.
    """
    makers = Counter(query for _, query in {(user, folded(query)) for user, query in made})
    if not makers:
        return
    c = analyses.c
    stored = sa.cast(c.result, sa.Text)
    listing = sa.select(c.id).where(stored.contains('"query_id":') | stored.contains('"query":'))
    for analysis_id in connection.scalars(listing).all():
        result: Any = connection.scalar(sa.select(c.result).where(c.id == analysis_id))
        rows = (result.get("by_query") or {}).get("queries", [])
        erased = [sum(makers[name] for name in {folded(row["query_id"]), folded(row["text"] or "")}) for row in rows]
        examples = [each for each in result["examples"] if folded(each["query"]) not in makers]
        if not any(erased) and examples == result["examples"]:
            continue
        for row, users in zip(rows, erased, strict=True):
            row[_ERASED] = row.get(_ERASED, 0) + users
        rows[:] = [row for row in rows if row["users"] - row[_ERASED] >= FEWEST_USERS]
        result["examples"] = examples
        connection.execute(analyses.update().where(c.id == analysis_id).values(result=result))
