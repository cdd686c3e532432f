"""Clicks, each tied to the impression that it followed."""

from collections.abc import Iterable
from dataclasses import dataclass

from pusula.engine.cohort import HISTORY, Window
from pusula.engine.population import Arms, Columns, Part, Population
from pusula.experiments.metrics import OnlineMetric
from pusula.sources.sql import Session
from pusula.times import HOUR

DEEPEST_POSITION = 20

_LIST_PAUSE = HOUR // 2
_IN_TURN = "in_turn AS (PARTITION BY user_key, surface ORDER BY timestamp, position)"

# One row of `tallied` for each list shown, marked by a null type. Clicked positions gain 1 in its nDCG.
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
    if has_lists := any(metric.is_of_lists for metric in metrics):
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
    list_id = "coalesce(m.list_id, c.request_id)" if has_lists else "NULL::VARCHAR"
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE clicks AS
        SELECT c.user_key, c.item_id, c.counts, m.click IS NOT NULL AS was_shown,
               {list_id} AS list_id, coalesce(c.position, m.position) AS position
        FROM bare_clicks c LEFT JOIN (
            SELECT c.click, i.list_id, i.position, row_number() OVER (
                PARTITION BY c.click
                ORDER BY i.timestamp > c.timestamp, abs(c.timestamp - i.timestamp), i.position
                         {", i.list_id" if has_lists else ""}
            ) AS turn
            FROM impressions i JOIN bare_clicks c USING (user_key, item_id)
            WHERE i.timestamp <= c.timestamp + {window.allowance} AND coalesce(i.request_id = c.request_id, true)
        ) m ON m.click = c.click AND m.turn = 1
    """)
    session.execute("DROP TABLE bare_clicks")
    counts = "SELECT count(*), count(*) FILTER (NOT was_shown) FROM clicks WHERE counts AND item_id IS NOT NULL"
    return ClickCounts(*session.sql(counts).fetchall()[0])


def by_position(population: Population, window: Window) -> dict[int, Arms]:
    """Clicks over impressions at each position, among the users who had either there.

    A column for each position takes half the time and a third of the memory that a row for each does.
    """
    session, shown = population.session, f"events WHERE type = 'impression' AND {window.reach}"
    deepest = f"SELECT max(position) AS deepest FROM {shown} UNION ALL SELECT max(position) FROM clicks"
    positions = range(1, min(max(each or 0 for (each,) in session.sql(deepest).fetchall()), DEEPEST_POSITION) + 1)
    if not positions:
        return {}

    def counts(name: str) -> str:
        return ", ".join(f"CAST(count(CASE WHEN position = {n} THEN 1 END) AS INT) AS {name}_{n}" for n in positions)

    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE at_positions AS
        SELECT * FROM (SELECT user_key, variant, phase FROM cohort) LEFT JOIN (
            SELECT user_key, {counts("shown")} FROM (SELECT * FROM {shown}) JOIN cohort USING (user_key)
            WHERE timestamp >= t0 - {window.allowance} AND timestamp < horizon GROUP BY 1
        ) USING (user_key) LEFT JOIN (
            SELECT user_key, {counts("clicked")} FROM clicks WHERE counts GROUP BY 1
        ) USING (user_key)
    """)
    found: dict[int, Arms] = {}
    for n in positions:
        rate = Part(f"coalesce(clicked_{n}, 0)", f"coalesce(shown_{n}, 0)")
        found |= population.arms_by(Columns(rate, None, f"clicked_{n} > 0 OR shown_{n} > 0"), str(n), "at_positions")
    session.execute("DROP TABLE at_positions")
    return found
