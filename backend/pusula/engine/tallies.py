"""One pass over the events gives every user's tallies for all metrics, during and before the experiment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pusula.engine.clicks import LIST_ROWS
from pusula.engine.cohort import HISTORY, Window
from pusula.engine.population import Columns, Part, Population
from pusula.experiments.metrics import LIST_MEASURES, OnlineMetric, Tally
from pusula.sources.sql import Session, text


@dataclass(frozen=True)
class Tallied:
    population: Population
    columns: dict[str, Columns]
    # The newest event of any enrolled user.
    newest: int | None


def aggregate(tally: Tally, period: str) -> str:
    """SQL for a tally over rows `e` of `tallied`, joined to their user `u`, within a period."""
    conditions = [period]
    if tally.measure in LIST_MEASURES:
        conditions.append("e.type IS NULL")
    else:
        conditions.append(f"e.type = {text(tally.event)}" if tally.event else "e.type <> 'exposure'")
    if tally.surface:
        conditions.append(f"e.surface = {text(tally.surface)}")
    if tally.opens:
        conditions.append(f"e.timestamp >= u.t0 + {tally.opens}")
    if tally.closes:
        conditions.append(f"e.timestamp < u.t0 + {tally.closes}")
    condition = " AND ".join(conditions)
    if tally.measure in ("value", "reciprocal_rank", "ndcg"):
        return f"coalesce(sum(CASE WHEN {condition} THEN CAST(e.{tally.measure} AS DOUBLE) END), 0)"
    return f"CAST(count(CASE WHEN {condition} THEN 1 END) AS DOUBLE)"


def during(window: Window) -> str:
    return f"e.timestamp >= u.t0 - {window.allowance}"


def unbounded(tally: Tally) -> Tally:
    return replace(tally, opens=None, closes=None)


def tally_users(session: Session, window: Window, metrics: Mapping[str, OnlineMetric]) -> Tallied:
    """Make the view `tallied` and the table `per_user`. List metrics need the table `clicks`."""
    lists = any(metric.is_of_lists for metric in metrics.values())
    session.execute(f"""
        CREATE OR REPLACE TEMP VIEW tallied AS
        SELECT user_key, timestamp, type, surface, value, NULL::DOUBLE AS reciprocal_rank, NULL::DOUBLE AS ndcg
        FROM events WHERE {window.reach}
        {f"UNION ALL {LIST_ROWS}" if lists else ""}
    """)
    names: dict[str, str] = {}

    def part(numerator: Tally, denominator: Tally | None, period: str) -> Part:
        def column(tally: Tally) -> str:
            return names.setdefault(aggregate(tally, period), f"tally_{len(names)}")

        return Part(column(numerator), column(denominator) if denominator else None, numerator.measure == "any")

    parts = {}
    for name, metric in metrics.items():
        top, bottom = metric.numerator, metric.denominator
        earlier = None
        if metric.takes_cuped:
            earlier = part(unbounded(top), bottom and unbounded(bottom), f"NOT {during(window)}")
        parts[name] = part(top, bottom, during(window)), earlier

    # Whoever is enrolled has at least the event that enrolled them, so an inner join loses nobody.
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE per_user AS
        SELECT * FROM cohort JOIN (
            SELECT u.user_key, max(e.timestamp) AS newest,
                   count(CASE WHEN {during(window)} THEN e.type END) AS activity,
                   {", ".join(f"{sql} AS {n}" for sql, n in names.items())}
            FROM tallied e JOIN cohort u USING (user_key)
            WHERE e.timestamp >= u.t0 - {window.allowance + HISTORY} AND e.timestamp < u.horizon
            GROUP BY 1
        ) USING (user_key)
    """)
    newest: int | None = session.sql("SELECT max(newest) FROM per_user").fetchall()[0][0]
    population = Population(session, window.variants, window.phases)
    columns = {}
    for name, metric in metrics.items():
        eligible = f"t0 + {metric.closes} <= least({newest or 0}, horizon)" if metric.closes else "true"
        columns[name] = population.capped(Columns(*parts[name], eligible), metric.cap)
    return Tallied(population, columns, newest)
