"""The log as a whole, outside any experiment's analysis."""

from collections.abc import Iterable
from typing import Literal

import pyarrow as pa

from pusula.data.engine.days.attribution import impression_of
from pusula.data.engine.days.log import Log, open_log
from pusula.data.engine.sums.tallies import last_full_day
from pusula.data.engine.window import ENROLS
from pusula.data.sources.aliases import by_owner
from pusula.data.sources.snapshot import Snapshot
from pusula.data.sources.source import EARLIEST, LATEST, PARTS, days_within
from pusula.data.sources.sql import day_of, sent, texts
from pusula.times import DAY

QueryColumn = Literal["user_id", "query_id"]
_MOST_STRAY_DAYS = 60


def latest_days(snapshot: Snapshot, days: int, before: int) -> tuple[int, int] | None:
    """The first and last of so many days up to the last on which users were shown things. None if nobody was."""
    source = snapshot.source
    active = sorted({day for part in PARTS for day in days_within(source.days(part), EARLIEST, before)}, reverse=True)
    looked_at = days + _MOST_STRAY_DAYS
    for start in range(0, len(active), looked_at):
        some = active[start : start + looked_at]
        rows = (source.events(part, some[-1] * DAY, min((some[0] + 1) * DAY, before)) for part in PARTS)
        shown = " UNION ALL ".join(f"SELECT user_key, timestamp FROM {each} WHERE {ENROLS}" for each in rows)
        query = f"SELECT {day_of('timestamp')}, count(DISTINCT user_key) FROM ({shown}) GROUP BY 1"
        if users := dict(snapshot.session.sql(query).fetchall()):
            last = last_full_day(users)
            return max(min(users), last - days + 1), last
    return None


def logged_lists(log: Log, impressions: str, query: QueryColumn) -> pa.Table:
    """For each query, item, position and surface among the `impressions`: their number, and those clicked and saved."""
    return log.session.sql(f"""
        SELECT query_id, item_id, position, surface, CAST(sum(copies) AS BIGINT) AS impressions, count(saved) AS clicks,
               count(CASE WHEN saved = 1 THEN 1 END) AS saves, min(timestamp) AS timestamp
        FROM (
            SELECT user_key, item_id, {impression_of()} AS impression, position, timestamp, min({query}) AS query_id,
                   min(surface) AS surface, count(*) AS copies
            FROM {impressions} WHERE item_id IS NOT NULL AND position IS NOT NULL AND {query} IS NOT NULL
            GROUP BY 1, 2, 3, 4, 5
        ) LEFT JOIN (
            SELECT user_key, item_id, impression, max(CAST(type = 'save' AS INT)) AS saved FROM {log.others}
            WHERE type IN ('click', 'save') GROUP BY 1, 2, 3
        ) USING (user_key, item_id, impression) GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    """).to_arrow_table()


def origins(log: Log, impressions: str) -> list[tuple[str | None, str | None, str | None, str | None, int]]:
    """The `impressions` by experiment, variant, model and surface."""
    query = f"SELECT experiment, variant, model, surface, count(*) FROM {impressions} GROUP BY 1, 2, 3, 4"
    return log.session.sql(query).fetchall()


def acts_of(snapshot: Snapshot, users: Iterable[str]) -> pa.Table:
    """What these users did with items, other than be shown them. Each user is in the column query_id."""
    others = by_owner(snapshot.source.events("others", EARLIEST, LATEST), snapshot.owners(LATEST), named=True)
    wanted = sent(snapshot.session, "wanted", pa.table({"id": pa.array(list(users), pa.string())}))
    return snapshot.session.sql(f"""
        SELECT user_id AS query_id, item_id, timestamp FROM {others}
        WHERE item_id IS NOT NULL AND type <> 'exposure' AND user_id IN (SELECT id FROM {wanted})
    """).to_arrow_table()


def interactions(snapshot: Snapshot, types: Iterable[str], query: QueryColumn) -> pa.Table:
    """An action that names no query has that of its impression."""
    owners = snapshot.owners(LATEST)
    shown, others = (by_owner(snapshot.source.events(part, EARLIEST, LATEST), owners, named=True) for part in PARTS)
    if query == "query_id":
        others = open_log(snapshot, EARLIEST, LATEST).others
    wanted = f"item_id IS NOT NULL AND {query} IS NOT NULL AND lower(type) IN ({texts(kind.lower() for kind in types)})"
    parts = (
        f"SELECT {query} AS query_id, item_id, type, timestamp FROM {rows} WHERE {wanted}" for rows in (shown, others)
    )
    return snapshot.session.sql(" UNION ALL ".join(parts)).to_arrow_table()
