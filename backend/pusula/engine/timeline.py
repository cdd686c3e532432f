"""One metric over time: cumulative by calendar day, and by days since each user's first exposure."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from pusula.engine.cohort import Window
from pusula.engine.population import PRODUCTS, QUANTITIES, Arms, Columns, Population, symmetric
from pusula.engine.tallies import aggregate, during, unbounded
from pusula.experiments.metrics import OnlineMetric, Tally
from pusula.stats.moments import Floats, Moments
from pusula.times import DAY

OLDEST_AGE = 90

# Users, users with a non-zero value, the four sums and the ten products.
_TERMS = [
    "1",
    "CAST({y} <> 0 AS INT)",
    *(f"{{{q}}}" for q in QUANTITIES),
    *(f"{{{a}}} * {{{b}}}" for a, b in PRODUCTS),
]


@dataclass
class Steps:
    """Tables of user_key, day, age, top and bottom. Every view of a metric over time reads one, and not the events."""

    population: Population
    window: Window
    _tables: dict[tuple[Tally, Tally | None, int], str] = field(default_factory=dict)

    def of(self, metric: OnlineMetric) -> str:
        """With a window, a user counts from the day on which it closes."""
        return self._table(metric.numerator, metric.denominator, metric.closes or 0)

    def without_window(self, metric: OnlineMetric) -> str:
        return self._table(unbounded(metric.numerator), metric.denominator and unbounded(metric.denominator), 0)

    def _table(self, top: Tally, bottom: Tally | None, closes: int) -> str:
        if (top, bottom, closes) not in self._tables:
            name = self._tables[top, bottom, closes] = f"steps_{len(self._tables)}"
            self.population.session.execute(f"""
                CREATE OR REPLACE TEMP TABLE {name} AS
                SELECT u.user_key, CAST(greatest(e.timestamp, u.t0 + {closes}) // {DAY} AS INT) AS day,
                       CAST(greatest(e.timestamp - u.t0, 0) // {DAY} AS INT) AS age,
                       {aggregate(top, "true")} AS top, {aggregate(bottom, "true") if bottom else 0} AS bottom
                FROM tallied e JOIN cohort u USING (user_key)
                WHERE {during(self.window)} AND e.timestamp < u.horizon
                GROUP BY 1, 2, 3
            """)
        return self._tables[top, bottom, closes]


def by_day(steps: Steps, metric: OnlineMetric, columns: Columns, newest: int) -> dict[int, Arms]:
    """The arms as they stood at the end of each UTC day, keyed by days since 1970.

    A user's running totals change only on days when they are active. So each such day contributes
    the change in that user's terms, and adding up the days gives every day's sums in one pass.
    """
    population = steps.population
    terms = ", ".join(
        f"sum({term.format(y='y', d='d', x='x', z='z')} - seen * {term.format(y='old_y', d='old_d', x='x', z='z')})"
        for term in _TERMS
    )
    y, d = columns.during.expressions("top_so_far", "bottom_so_far")
    old_y, old_d = columns.during.expressions("top_before", "bottom_before")
    x, z = columns.earlier_expressions
    rows = population.session.sql(f"""
        WITH running AS (
            SELECT user_key, day AS step, CAST(row_number() OVER so_far > 1 AS INT) AS seen,
                   sum(top) OVER so_far AS top_so_far, sum(bottom) OVER so_far AS bottom_so_far, top, bottom
            FROM {steps.of(metric)} WINDOW so_far AS (PARTITION BY user_key ORDER BY day, age ROWS UNBOUNDED PRECEDING)
        )
        SELECT step, variant, phase, {terms}
        FROM (
            SELECT step, variant, phase, seen, {y} AS y, {d} AS d, {old_y} AS old_y, {old_d} AS old_d,
                   {x} AS x, {z} AS z
            FROM (SELECT *, top_so_far - top AS top_before, bottom_so_far - bottom AS bottom_before FROM running)
            JOIN per_user USING (user_key) WHERE {columns.eligible}
        ) GROUP BY 1, 2, 3
    """).fetchall()
    changes = _sums(rows)
    totals = {arm: np.zeros(len(_TERMS)) for arm in product(population.variants, range(population.phases))}
    days = {}
    for day in range(min((day for day, _, _ in changes), default=newest // DAY + 1), newest // DAY + 1):
        days[day] = population.no_arms()
        for (variant, phase), sums in totals.items():
            sums += changes.get((day, variant, phase), 0)
            days[day][variant][phase] = _moments(sums)
    return days


def by_age(steps: Steps, metric: OnlineMetric, columns: Columns, newest: int) -> dict[int, Arms]:
    """The arms within each 24 hours after first exposure, among users who have lived through all of them."""
    lived = f"(least({newest}, horizon) - t0) // {DAY}"
    y, d = columns.during.expressions("top", "bottom")
    terms = ", ".join(f"sum({term.format(y='y', d='d', x=0, z=0)})" for term in _TERMS)
    population, table = steps.population, steps.without_window(metric)
    activity = f"SELECT user_key, age AS step, sum(top) AS top, sum(bottom) AS bottom FROM {table} GROUP BY 1, 2"
    active = _sums(
        population.session.sql(f"""
            SELECT step, variant, phase, {terms}
            FROM (SELECT step, variant, phase, {y} AS y, {d} AS d FROM ({activity}) JOIN cohort USING (user_key)
                  WHERE step < least({lived}, {OLDEST_AGE}))
            GROUP BY 1, 2, 3
        """).fetchall()
    )
    lifetimes = population.session.sql(f"""
        SELECT least({lived}, {OLDEST_AGE}), variant, phase, count(*) FROM cohort GROUP BY 1, 2, 3
    """).fetchall()
    users: dict[tuple[int, str, int], int] = {}
    for days, variant, phase, count in lifetimes:
        for day in range(days):
            users[day, variant, phase] = users.get((day, variant, phase), 0) + count
    ages: dict[int, Arms] = {}
    for (day, variant, phase), count in sorted(users.items()):
        sums = active.get((day, variant, phase), np.zeros(len(_TERMS)))
        # An idle user adds nothing to any sum, except for being one in a mean's denominator.
        idle = Moments(
            count - int(sums[0]), 0, np.array([0, metric.denominator is None, 0, 0], float), np.zeros((4, 4))
        )
        ages.setdefault(day, population.no_arms())[variant][phase] = _moments(sums) + idle
    return ages


def _sums(rows: Iterable[tuple[Any, ...]]) -> dict[tuple[int, str, int], Floats]:
    return {(step, variant, phase): np.array(sums, np.float64) for step, variant, phase, *sums in rows}


def _moments(sums: Floats) -> Moments:
    return Moments.from_sums(round(sums[0]), round(sums[1]), sums[2:6].copy(), symmetric(sums[6:].tolist()))
