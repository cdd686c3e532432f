"""Plain facts about the stored events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from pusula.engine.cohort import ENROLLING, Window
from pusula.engine.sql import Session, text, texts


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


def interactions(session: Session, types: Iterable[str], query: Literal["user_id", "query_id"]) -> pa.Table:
    return session.sql(f"""
        SELECT {query} AS query_id, item_id, type, timestamp FROM events
        WHERE item_id IS NOT NULL AND {query} IS NOT NULL
          AND lower(type) IN ({texts(kind.lower() for kind in types)})
    """).to_arrow_table()
