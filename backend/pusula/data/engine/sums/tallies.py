"""Online metrics as facts, and as columns of the table that has them for each user."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pusula.data.engine.sums.event_properties import EventProperties
from pusula.data.engine.sums.facts import Fact, Gatherer
from pusula.data.engine.sums.percentiles import QuantileRequest
from pusula.data.engine.sums.population import Arms, MetricColumns, Population, RatioColumns
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import day_of, one_row
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally
from pusula.times import DAY

# A trailing day with under this share of the median day's users holds only events from wrong clocks.
_STRAY_DAY = 0.05


@dataclass(frozen=True)
class FactRatio:
    """Two facts. With no `bottom`, the denominator is the user."""

    top: Fact
    bottom: Fact | None = None

    @classmethod
    def of(cls, metric: OnlineMetric, scope: Scope, where: str = "true") -> "FactRatio":
        """`scope` is the experiment's."""
        own = scope.of(metric)
        return cls(*(Fact(each, own, where=where) for each in (metric.numerator, metric.denominator) if each))

    @property
    def facts(self) -> list[Fact]:
        return [self.top, *filter(None, [self.bottom])]

    def within(self, opens: int | None, closes: int | None, *, earlier: bool = False) -> "FactRatio":
        """The same sums over another time after exposure, or over the history before it."""
        moved = (replace(f, tally=replace(f.tally, opens=opens, closes=closes), earlier=earlier) for f in self.facts)
        return FactRatio(*moved)

    def part(self, sums: UserTable) -> RatioColumns:
        """Where the two facts stand in a table of `sums`."""
        return RatioColumns(
            numerator=sums[self.top],
            denominator=sums[self.bottom] if self.bottom else None,
            is_indicator=self.top.tally.measure == "any",
            are_counts=all(fact.is_count for fact in self.facts),
        )


@dataclass(frozen=True)
class Reach:
    """How far the data goes."""

    # The newest event of any enrolled user, but for trailing days that hold only strays.
    newest: int
    # The very last one.
    last: int


@dataclass(frozen=True)
class MetricTable:
    population: Population
    columns: dict[str, MetricColumns]

    def arms(self) -> dict[str, Arms]:
        return self.population.arms(self.columns)


@dataclass(frozen=True)
class EventMetricTable(MetricTable):
    gatherer: Gatherer
    scope: Scope
    per_user: UserTable
    # None while nobody is enrolled.
    reach: Reach | None

    @property
    def cohort(self) -> Cohort:
        return self.gatherer.cohort

    def arms_of(self, ratio: FactRatio) -> Arms:
        """Each variant's moments of two facts that were declared."""
        return self.population.arms({0: MetricColumns(ratio.part(self.per_user))})[0]

    def has_lived(self, time: int) -> str:
        """SQL for a user whose data reaches this long past their first exposure."""
        return f"t0 + {time} <= {self.followed_until}"

    def is_blind_to(self, metric: OnlineMetric) -> bool:
        """Whether it counts empty lists where the log would not show one."""
        if not metric.kind.counts_empty_lists:
            return False
        found = self.cohort.log.empty_lists
        return found is None or not any(map(self.scope.of(metric).has, found.surfaces))

    @property
    def followed_until(self) -> str:
        return f"least({self.reach.newest if self.reach else 0}, {self.cohort.horizon})"


def tally_users(
    cohort: Cohort,
    last: int | None,
    scope: Scope,
    metrics: Mapping[str, OnlineMetric],
    also: Iterable[Fact] = (),
    *,
    gatherer: Gatherer | None = None,
    history: bool = True,
    only: Mapping[str, str] | None = None,
) -> EventMetricTable:
    """Gather the metrics, during and before the experiment, together with whatever else is `also` needed.

    `last` is the time of the users' newest event. A `gatherer` must know the properties that the metrics read.
    `only` has, for some of the metrics, a further condition on their events.
    """
    conditions = only or {}
    during = {name: FactRatio.of(metric, scope, conditions.get(name, "true")) for name, metric in metrics.items()}
    earlier = {
        name: during[name].within(None, None, earlier=True)
        for name, metric in metrics.items()
        if metric.kind.takes_cuped and history
    }
    facts = [*(fact for ratio in (*during.values(), *earlier.values()) for fact in ratio.facts), *also]
    if gatherer is None:
        gatherer = Gatherer(cohort, EventProperties(cohort, (part for fact in facts for part in fact.tally.parts)))
    per_user = gatherer.by_user(facts)
    population = Population(cohort.session, per_user, cohort.window.variants, cohort.window.phases, cohort.units)
    tallied = EventMetricTable(
        population=population, columns={}, gatherer=gatherer, scope=scope, per_user=per_user, reach=_reach(cohort, last)
    )
    for name, metric in metrics.items():
        quantile = metric.kind.quantile(metric)
        columns = MetricColumns(
            during=during[name].part(per_user),
            earlier=earlier[name].part(per_user) if name in earlier else None,
            eligible=_eligible(tallied, metric),
            ranked=QuantileRequest(gatherer.amounts(during[name].top), quantile) if quantile else None,
        )
        tallied.columns[name] = population.capped(columns, metric.cap)
    return tallied


def _eligible(tallied: EventMetricTable, metric: OnlineMetric) -> str:
    """SQL for a user who counts in the metric."""
    if missing_property(tallied.gatherer.properties, metric) or tallied.is_blind_to(metric):
        return "false"
    if not metric.closes:
        return "true"
    is_whole = tallied.cohort.window.counts_all_of(metric.numerator.opens or 0, metric.closes)
    return f"{tallied.has_lived(metric.closes)} AND {is_whole}"


def missing_property(properties: EventProperties, metric: OnlineMetric) -> tuple[str, Tally] | None:
    """One without which the metric has no value, and the tally that reads it. Counting would give a false 0."""
    for tally in metric.tallies:
        for name in tally.numbers:
            if not properties.presence(name, tally.event).numbers:
                return name, tally
    top = metric.numerator
    for clause in top.clauses:
        if not properties.is_known(clause.name) or (clause.needs_value and properties.lacks(clause.name, top.subject)):
            return clause.name, top
    return None


def last_full_day(users_by_day: Mapping[int, int]) -> int:
    """The last day but for trailing ones with very few users."""
    least = _STRAY_DAY * statistics.median(users_by_day.values())
    return max(day for day, users in users_by_day.items() if users >= least)


def _reach(cohort: Cohort, last: int | None) -> Reach | None:
    if last is None:
        return None
    session = cohort.session
    log = cohort.log
    rows = " UNION ALL ".join(
        f"SELECT number, timestamp FROM {cohort.of_users(each, any_day=True)}" for each in (log.showings, log.others)
    )
    # No day can have more users than there are, which usually settles it.
    (users,) = one_row(session, f"SELECT count(DISTINCT number) FROM ({rows}) WHERE timestamp >= {last // DAY * DAY}")
    if users >= _STRAY_DAY * cohort.enrolment.entries.total():
        return Reach(last, last)
    active = f"SELECT {day_of('timestamp')}, count(DISTINCT number), max(timestamp) FROM ({rows}) GROUP BY 1"
    found = {day: (users, newest) for day, users, newest in session.sql(active).fetchall()}
    return Reach(found[last_full_day({day: users for day, (users, _) in found.items()})][1], last)
