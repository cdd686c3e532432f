"""Plain facts about the stored events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from pusula.engine.cohort import ENROLLING, Window
from pusula.sources.sql import Session, text, texts
from pusula.times import DAY, SECOND


@dataclass(frozen=True)
class Strays:
    """Among the events that name the experiment and enrol nobody, such as clicks."""

    events: int
    before_exposure: int


def period(session: Session, before: int) -> tuple[int, int] | None:
    """The first and last time at which anyone was shown anything."""
    query = f"SELECT min(timestamp), max(timestamp) FROM events WHERE {ENROLLING} AND timestamp < {before}"
    first, last = session.sql(query).fetchall()[0]
    return None if first is None else (first, last)


def strays(session: Session, window: Window) -> Strays:
    rows = session.sql(f"""
        SELECT count(*), count(*) FILTER (t0 IS NULL OR timestamp < t0 - {window.allowance})
        FROM events LEFT JOIN (SELECT user_key, t0 FROM entrants) USING (user_key)
        WHERE experiment = {text(window.experiment or "")} AND variant IS NOT NULL AND NOT {ENROLLING}
          AND timestamp >= {window.start} AND timestamp < {window.end}
    """).fetchall()
    return Strays(*rows[0])


def logged_lists(session: Session, query: Literal["user_id", "query_id"], condition: str) -> pa.Table:
    """For each query, item and position: its impressions, and how many of them were clicked and saved.

    A click or save belongs to the latest impression of its item for that user, or one up to a minute later.
    """
    return session.sql(f"""
        WITH shown AS MATERIALIZED (
            SELECT row_number() OVER () AS impression, {query} AS query_id, user_key, item_id, position, timestamp
            FROM events WHERE type = 'impression' AND item_id IS NOT NULL AND position IS NOT NULL
              AND {query} IS NOT NULL AND {condition}
        ), acts AS (
            SELECT impression, max(CAST(type = 'save' AS INT)) AS saved
            FROM (SELECT user_key, item_id, type, timestamp + {60 * SECOND} AS by
                  FROM events WHERE type IN ('click', 'save')) a
            ASOF JOIN shown s ON a.user_key = s.user_key AND a.item_id = s.item_id AND a.by >= s.timestamp
            WHERE a.by < s.timestamp + {DAY} GROUP BY 1
        )
        SELECT query_id, item_id, position, count(*) AS impressions, count(saved) AS clicks,
               count(*) FILTER (saved = 1) AS saves, min(timestamp) AS timestamp
        FROM shown LEFT JOIN acts USING (impression) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    """).to_arrow_table()


def origins(session: Session, condition: str) -> list[tuple[str | None, str | None, str | None, int]]:
    """Impressions by experiment, variant and model."""
    query = f"SELECT experiment, variant, model, count(*) FROM events WHERE type = 'impression' AND {condition}"
    return session.sql(f"{query} GROUP BY 1, 2, 3").fetchall()


def chosen_lists(experiment: str | None, since: int | None, until: int | None) -> str:
    """The `condition` of the two functions above."""
    conditions = [
        f"timestamp >= {-(2**62) if since is None else since}",
        f"timestamp < {2**62 if until is None else until}",
    ]
    return " AND ".join([*conditions, *([f"experiment = {text(experiment)}"] if experiment else [])])


def interactions(session: Session, types: Iterable[str], query: Literal["user_id", "query_id"]) -> pa.Table:
    return session.sql(f"""
        SELECT {query} AS query_id, item_id, type, timestamp FROM events
        WHERE item_id IS NOT NULL AND {query} IS NOT NULL
          AND lower(type) IN ({texts(kind.lower() for kind in types)})
    """).to_arrow_table()
