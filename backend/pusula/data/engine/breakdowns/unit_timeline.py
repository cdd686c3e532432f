"""One metric over time, where variants were dealt to units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pusula.data.engine.breakdowns.timeline import OLDEST_AGE, Timeline
from pusula.data.engine.sums.population import Arms
from pusula.data.engine.users.clusters import Units, clusters_of
from pusula.methods.stats.moments import Floats


@dataclass(frozen=True)
class UnitTimeline(Timeline):
    """Each step's totals are made for each cluster, and its moments from those."""

    units: Units

    def by_day(self, last: int) -> dict[int, Arms]:
        columns = self.columns
        users = f"(SELECT *, {self.enters} AS step FROM {self.tallied.population.table} WHERE {columns.eligible})"
        at_entry = (*columns.during.expressions("0", "0"), *columns.earlier_expressions)
        entries = self._totals(users, ["CAST(is_first AS INT)", "1", "0", *at_entry])
        now = _amounts(*columns.during.expressions("top_so_far", "bottom_so_far"))
        before = _amounts(*columns.during.expressions("top_before", "bottom_before"))
        changes = self._totals(self.changes, [f"{new} - {old}" for new, old in zip(now, before, strict=True)])
        days = range(int(entries[:, 0].min(initial=last + 1)), last + 1)
        return self._arms(days, np.vstack([entries, changes]), adds_up=True)

    def by_age(self) -> dict[int, Arms]:
        """An idle user adds nothing, except for being one in a mean's denominator."""
        is_mean = self.metric.denominator is None
        top, bottom = self.columns.during.expressions("top", "bottom")
        active = self._totals(self.active_ages, _amounts(top, "0" if is_mean else bottom))
        lifetimes = f"(SELECT *, {self.lived} AS step FROM {self.tallied.population.table})"
        users = self._totals(lifetimes, ["CAST(is_first AS INT)", "1", "0", "0", str(int(is_mean)), "0", "0"])
        ages = range(min(int(users[:, 0].max(initial=0)), OLDEST_AGE))
        alive = [
            np.column_stack([np.full(len(own), age), own]) for age in ages for own in [users[users[:, 0] > age, 1:]]
        ]
        return self._arms(ages, np.vstack([active, *alive]), adds_up=False)

    def _totals(self, rows: str, amounts: Sequence[str]) -> Floats:
        """Rows of the step, arm, phase and cluster, and then the columns that `clusters_of` takes."""
        sums = ", ".join(f"CAST(sum({amount}) AS DOUBLE) AS total_{n}" for n, amount in enumerate(amounts))
        query = f"SELECT step, arm, phase, cluster, {sums} FROM {self.units.beside(rows)} GROUP BY 1, 2, 3, 4"
        found = self.tallied.population.session.sql(query).to_arrow_table()
        return np.column_stack([column.to_numpy().astype(np.float64) for column in found.columns])

    def _arms(self, steps: range, rows: Floats, *, adds_up: bool) -> dict[int, Arms]:
        population = self.tallied.population
        places = rows[:, 1:4].astype(np.intp)
        totals = np.zeros((len(population.variants), population.phases, places[:, 2].max(initial=0) + 1, 7))
        found = {}
        for step in steps:
            totals *= adds_up
            own = rows[:, 0] == step
            np.add.at(totals, tuple(places[own].T), rows[own, 4:])
            found[step] = {
                name: [clusters_of(each).moments() for each in phases]
                for name, phases in zip(population.variants, totals, strict=True)
            }
        return found


def timeline_of(timeline: Timeline) -> Timeline:
    """The same, by unit if there are units."""
    units = timeline.tallied.population.units
    return (
        UnitTimeline(timeline.tallied, timeline.daily, timeline.metric, timeline.columns, units) if units else timeline
    )


def _amounts(top: str, bottom: str) -> list[str]:
    """What a user who has already entered adds to a cluster's columns."""
    return ["0", "0", f"CAST({top} <> 0 AS INT)", top, bottom, "0", "0"]
