"""One metric over time: cumulative by calendar day, and by days since each user's first exposure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import Arms, MetricColumns, from_terms, terms
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio
from pusula.data.engine.user_sums import UserTable
from pusula.data.sources.sql import day_of
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.stats.moments import Floats, Moments
from pusula.times import DAY

OLDEST_AGE = 90
_TERMS = len(terms("ydxz"))


def timeline_facts(ratio: FactRatio) -> list[Fact]:
    whole = ratio.within(None, None)
    return [*ratio.facts, *whole.facts, *_before_the_hour(whole).facts]


def _before_the_hour(ratio: FactRatio) -> FactRatio:
    """The part of a UTC day that comes before the time of day of the user's exposure, and so is a day younger."""
    return FactRatio(*(replace(fact, where=f"timestamp % {DAY} < t0 % {DAY}") for fact in ratio.facts))


@dataclass(frozen=True)
class Timeline:
    tallied: EventMetricTable
    # By user and day, with the `timeline_facts` of the metric.
    daily: UserTable
    metric: OnlineMetric
    columns: MetricColumns

    def by_day(self, last: int) -> dict[int, Arms]:
        """The arms as they stood at the end of each UTC day up to `last`, in days since 1970.

        A user enters with totals of zero, which change only on days when they are active. So each such day
        contributes the change in that user's terms, and adding up the days gives every day's sums in one pass.
        With a window, a user enters on the day on which it closes.
        """
        population = self.tallied.population
        columns = self.columns
        now, before, at_entry = (
            terms((*columns.during.expressions(*tallies), *columns.earlier_expressions))
            for tallies in (("top_so_far", "bottom_so_far"), ("top_before", "bottom_before"), ("0", "0"))
        )
        changes = ["0" if new == old else f"{new} - {old}" for new, old in zip(now, before, strict=True)]
        entries = self._sums(
            f"(SELECT *, {self.enters} AS step FROM {population.table} WHERE {columns.eligible})", at_entry
        )
        sums = self._sums(self.changes, changes)
        totals = {arm: np.zeros(_TERMS) for arm in product(range(len(population.variants)), range(population.phases))}
        days = {}
        for day in range(min((day for day, _, _ in entries), default=last + 1), last + 1):
            days[day] = population.no_arms()
            for (arm, phase), so_far in totals.items():
                so_far += entries.get((day, arm, phase), 0) + sums.get((day, arm, phase), 0)
                days[day][population.variants[arm]][phase] = from_terms(so_far)
        return days

    def by_age(self) -> dict[int, Arms]:
        """The arms within each 24 hours after first exposure, among users who have lived through all of them."""
        population = self.tallied.population
        active = self._sums(self.active_ages, terms((*self.columns.during.expressions("top", "bottom"), "0", "0")))
        lifetimes = f"SELECT {self.lived}, arm, phase, count(*) FROM {population.table} GROUP BY 1, 2, 3"
        users: Counter[tuple[int, int, int]] = Counter()
        for days, arm, phase, count in population.session.sql(lifetimes).fetchall():
            users.update({(day, arm, phase): count for day in range(days)})
        ages: dict[int, Arms] = {}
        # An idle user adds nothing to any sum, except for being one in a mean's denominator.
        nothing = np.array([0, self.metric.denominator is None, 0, 0], float)
        for (day, arm, phase), count in sorted(users.items()):
            sums = active.get((day, arm, phase), np.zeros(_TERMS))
            idle = Moments(count - int(sums[0]), 0, nothing, np.zeros((4, 4)))
            ages.setdefault(day, population.no_arms())[population.variants[arm]][phase] = from_terms(sums) + idle
        return ages

    @property
    def enters(self) -> str:
        """SQL for the day from which a user counts."""
        return day_of(f"t0 + {self.metric.closes or 0}")

    @property
    def changes(self) -> str:
        """SQL for each user's active days, with the `step` at which each counts, and the tallies before and so far."""
        top, bottom = self._tallies(self._ratio)
        running = f"""
            SELECT number, day, {top} AS top, {bottom} AS bottom,
                   sum({top}) OVER so_far AS top_so_far, sum({bottom}) OVER so_far AS bottom_so_far
            FROM {self.daily} WHERE {top} <> 0 OR {bottom} <> 0
            WINDOW so_far AS (PARTITION BY number ORDER BY day ROWS UNBOUNDED PRECEDING)
        """
        return f"""(
            SELECT *, greatest(day, {self.enters}) AS step, top_so_far - top AS top_before,
                   bottom_so_far - bottom AS bottom_before
            FROM ({running}) JOIN {self.tallied.population.table} USING (number) WHERE {self.columns.eligible}
        )"""

    @property
    def lived(self) -> str:
        """SQL for the whole days that a user has been in the test."""
        return f"least(({self.tallied.followed_until} - t0) // {DAY}, {OLDEST_AGE})"

    @property
    def active_ages(self) -> str:
        """SQL for each user's tallies at each age, as `step`, at which they were active."""
        whole = self._ratio.within(None, None)
        top, bottom = self._tallies(whole)
        young_top, young_bottom = self._tallies(_before_the_hour(whole))
        rows = f"""
            SELECT number, day, {top} - {young_top} AS top, {bottom} - {young_bottom} AS bottom FROM {self.daily}
            UNION ALL SELECT number, day - 1, {young_top}, {young_bottom} FROM {self.daily}
        """
        return f"""(
            SELECT number, arm, phase, step, sum(top) AS top, sum(bottom) AS bottom FROM (
                SELECT *, greatest(day - {day_of("t0")}, 0) AS step
                FROM ({rows}) JOIN {self.tallied.population.table} USING (number) WHERE top <> 0 OR bottom <> 0
            ) WHERE step < {self.lived} GROUP BY number, arm, phase, step
        )"""

    @property
    def _ratio(self) -> FactRatio:
        return FactRatio.of(self.metric, self.tallied.scope)

    def _tallies(self, ratio: FactRatio) -> tuple[str, str]:
        return self.daily[ratio.top], self.daily[ratio.bottom] if ratio.bottom else "0"

    def _sums(self, steps: str, amounts: Sequence[str]) -> dict[tuple[int, int, int], Floats]:
        distinct = list(dict.fromkeys(each for each in amounts if each != "0"))
        places = [distinct.index(each) if each != "0" else -1 for each in amounts]
        query = (
            f"SELECT step, arm, phase, {', '.join(f'sum({each})' for each in distinct)} FROM {steps} GROUP BY 1, 2, 3"
        )
        rows = self.tallied.population.session.sql(query).fetchall()
        return {(step, arm, phase): np.array([*sums, 0], np.float64)[places] for step, arm, phase, *sums in rows}
