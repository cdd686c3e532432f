"""Clicks, each tied to the impression that it followed."""

from collections.abc import Iterable
from dataclasses import dataclass

from pusula.engine.cohort import HISTORY, Window
from pusula.engine.population import Arms, Columns, Part, Population
from pusula.engine.sql import Session
from pusula.experiments.metrics import OnlineMetric
from pusula.times import HOUR

DEEPEST_POSITION = 20

_LIST_PAUSE = HOUR // 2
_IN_TURN = "in_turn AS (PARTITION BY user_key, surface ORDER BY timestamp, position)"

# One row of `stream` for each list shown, marked by a null type. Clicked positions gain 1 in its nDCG.
LIST_ROWS = """
    SELECT user_key, shown.timestamp, NULL, shown.surface, NULL, coalesce(reciprocal_rank, 0), coalesce(ndcg, 0)
    FROM (
        SELECT user_key, list_id, min(timestamp) AS timestamp, min(surface) AS surface
        FROM impressions WHERE position IS NOT NULL GROUP BY 1, 2
    ) shown LEFT JOIN (
        SELECT user_key, list_id, 1 / min(position) AS reciprocal_rank,
               sum(1 / log2(position + 1)) / sum(1 / log2(best_position + 1)) AS ndcg
        FROM (
            SELECT *, row_number() OVER (PARTITION BY user_key, list_id ORDER BY position) AS best_position
            FROM (SELECT DISTINCT user_key, list_id, position FROM clicks WHERE position IS NOT NULL)
        ) GROUP BY 1, 2
    ) clicked USING (user_key, list_id)
"""


@dataclass(frozen=True)
class ClickCounts:
    """Among the experiment's clicks that name an item."""

    clicks: int
    without_impression: int


def attribute_clicks(session: Session, window: Window, metrics: Iterable[OnlineMetric]) -> ClickCounts:
    """Make the view `impressions` and the table `clicks`.

    A click's impression has the same user and item, and the same request if both name one. It is the
    latest such impression before the click, or failing that the first within the allowance after it.
    """
    impressions = f"SELECT *, request_id AS list_id FROM events WHERE type = 'impression' AND {window.reach}"
    if any(metric.is_of_lists for metric in metrics):
        # Without a request id, a new list begins where the positions start again, or after a pause.
        impressions = f"""
            SELECT * EXCLUDE (list_id, opens),
                   coalesce(request_id, concat_ws(' ', 'list', surface, sum(opens) OVER in_turn)) AS list_id
            FROM (
                SELECT *, CAST(coalesce(
                    position <= lag(position) OVER in_turn OR timestamp > lag(timestamp) OVER in_turn + {_LIST_PAUSE},
                    true
                ) AS INT) AS opens
                FROM ({impressions}) WINDOW {_IN_TURN}
            ) WINDOW {_IN_TURN}
        """
    session.execute(f"CREATE OR REPLACE TEMP VIEW impressions AS {impressions}")
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE bare_clicks AS
        SELECT row_number() OVER () AS click, user_key, timestamp, item_id, request_id, position,
               timestamp >= t0 - {window.allowance} AS counts
        FROM events JOIN cohort USING (user_key)
        WHERE type = 'click' AND {window.reach}
          AND timestamp >= t0 - {window.allowance + HISTORY} AND timestamp < horizon
    """)
    distance = f"CASE WHEN i.timestamp <= c.timestamp THEN c.timestamp - i.timestamp ELSE {2**60} + i.timestamp END"
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE clicks AS
        SELECT c.user_key, c.item_id, c.counts, m.click IS NOT NULL AS was_shown,
               coalesce(m.list_id, c.request_id) AS list_id, coalesce(c.position, m.position) AS position
        FROM bare_clicks c LEFT JOIN (
            SELECT c.click, arg_min(i.list_id, {distance}) AS list_id, arg_min(i.position, {distance}) AS position
            FROM impressions i JOIN bare_clicks c USING (user_key, item_id)
            WHERE i.timestamp <= c.timestamp + {window.allowance} AND coalesce(i.request_id = c.request_id, true)
            GROUP BY 1
        ) m USING (click)
    """)
    counts = "SELECT count(*), count(*) FILTER (NOT was_shown) FROM clicks WHERE counts AND item_id IS NOT NULL"
    return ClickCounts(*session.sql(counts).fetchall()[0])


def by_position(population: Population, window: Window) -> dict[int, Arms]:
    """Clicks over impressions at each position, among the users who had either there."""
    source = f"""(
        SELECT user_key, position, sum(clicked) AS clicked, sum(1 - clicked) AS shown
        FROM (
            SELECT user_key, position, 0 AS clicked FROM events JOIN cohort USING (user_key)
            WHERE type = 'impression' AND {window.reach}
              AND timestamp >= t0 - {window.allowance} AND timestamp < horizon
            UNION ALL SELECT user_key, position, 1 FROM clicks WHERE counts
        ) WHERE position <= {DEEPEST_POSITION} GROUP BY 1, 2
    ) JOIN cohort USING (user_key)"""
    return population.arms_by(Columns(Part("clicked", "shown")), "position", source)
