"""What the causes need from long before the experiment: what users had seen, and which items there were."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.queries import QueryIds
from pusula.data.sources import cache
from pusula.data.sources.source import EARLIEST, PARTS, days_within
from pusula.data.sources.sql import digest_of, one_row, parquet, table
from pusula.digests import hashed
from pusula.methods.ranking.catalogue import unseen_share

_FOLDER = "items"


@dataclass(frozen=True)
class Past:
    # The query_id and item_id of the asked users' clicks and saves before the ground truth's start.
    seen: pa.Table
    seen_digest: int
    # A table of each item_id that anyone's event names by the ground truth's end.
    items: str
    has_items: bool
    # The share of clicks that old items outside `items` would draw; None if there is too little to tell.
    unseen_share: float | None


def read_past(log: Log, asked: QueryIds, period: tuple[int, int]) -> Past:
    """`period` is that of the ground truth."""
    session = log.session
    pairs = f"""
        SELECT DISTINCT id AS query_id, item_id FROM {log.events("others", end=period[0])}
        JOIN {asked.table} USING (user_key) WHERE type IN ('click', 'save') AND item_id IS NOT NULL
    """
    seen = table(session, "seen", pairs)
    (digest,) = one_row(session, f"SELECT {digest_of('query_id', 'item_id')} FROM {seen}")
    items = _audiences(log, min(period[1] + 1, log.end))
    users = session.sql(f"SELECT users FROM {items}").to_arrow_table()["users"].to_numpy()
    share = unseen_share(np.asarray(users, np.int64))
    # Rounded, so that one more or one fewer of anyone's old events does not change every result.
    return Past(
        session.sql(f"SELECT * FROM {seen}").to_arrow_table(),
        digest,
        items,
        len(users) > 0,
        None if share is None else round(share, 3),
    )


def forget_past(folder: Path) -> None:
    """What was counted from events that have expired. The caller holds the cache's lock."""
    cache.discard(*(folder / _FOLDER).glob("*"))


def _audiences(log: Log, end: int) -> str:
    """A table of item_id and its users. It takes every earlier event to make, so it is kept until one changes."""

    def counted() -> str:
        pairs = (f"SELECT user_key, item_id FROM {log.source.events(part, EARLIEST, end)}" for part in PARTS)
        return f"""
            SELECT item_id, count(DISTINCT user_key) AS users FROM ({" UNION ALL ".join(pairs)})
            WHERE item_id IS NOT NULL GROUP BY 1
        """

    if log.cache is None:
        return table(log.session, "audiences", counted())
    days = [days_within(log.source.days(part), EARLIEST, end) for part in PARTS]
    version = hashed((cache.FORMAT, days, end))
    subject = f"until-{end}" if end < log.end else "so-far"
    return parquet(
        [cache.kept(log.cache / _FOLDER, subject, version, lambda: log.session.sql(counted()).to_arrow_table())]
    )
