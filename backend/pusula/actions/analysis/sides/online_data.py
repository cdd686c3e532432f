"""Where the online side comes from, and the usual source: the events of separate groups of users."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from pusula.data.engine.breakdowns.calendar import sums_of_arms
from pusula.data.engine.breakdowns.daily import daily_facts, daily_ratios
from pusula.data.engine.breakdowns.positions import position_ratios
from pusula.data.engine.breakdowns.served import OwnLists
from pusula.data.engine.breakdowns.timeline import Timeline, timeline_facts
from pusula.data.engine.breakdowns.unit_timeline import timeline_of
from pusula.data.engine.sums.facts import ACTIVITY, Fact
from pusula.data.engine.sums.population import Arms, MetricColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio, MetricTable, tally_users
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.cohort import Cohort, Enrolment
from pusula.data.engine.users.entrant_sample import Entrants, sample_entrants
from pusula.data.engine.users.properties import UserProperties
from pusula.data.engine.users.queries import QueryIds
from pusula.data.engine.users.scope import Scope, busy_surfaces, experiment_scope, surfaces_naming
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.difference import Difference, Effect
from pusula.methods.stats.moments import total
from pusula.methods.stats.turns import GROUPS, DailyLifts
from pusula.methods.verdicts.sides import OnlineEvidence

# A fading effect is looked for after this many days.
EARLY_DAYS = (2, 6)
_MOST_SURFACES = 20


class OnlineData(ABC):
    """One way of counting an experiment. The defaults are those of separate groups of users."""

    # What to do about a segment that it lacks.
    property_remedy: ClassVar[str]
    has_groups: ClassVar[bool] = True

    tallied: MetricTable
    enrolment: Enrolment

    @abstractmethod
    def property_names(self) -> list[str]: ...

    @abstractmethod
    def values_of_users(self, attribute: str) -> str | None:
        """SQL for the users' `number` and `value`. None if nobody has the property."""

    @abstractmethod
    def values_of_queries(self, attribute: str, asked: QueryIds) -> list[str | None]:
        """The value of the user that each offline query names."""

    @abstractmethod
    def entrants(self) -> Entrants:
        """Some of the users, with the properties that they entered with."""

    def evidence(self, metric: OnlineMetric, measured: OnlineEvidence) -> OnlineEvidence:
        """A metric's moments with the rules by which this way of counting reads them."""
        return measured


@dataclass(frozen=True, kw_only=True)
class FactPlan:
    """What is known of an experiment's events when the sums that it needs are declared."""

    spec: ExperimentSpec
    # The primary metric.
    metric: OnlineMetric
    scope: Scope
    lists: OwnLists


# Says which sums are needed beside the metrics'.
Declaration = Callable[[FactPlan], Iterable[Fact]]


@dataclass(frozen=True, kw_only=True)
class EventData(OnlineData):
    property_remedy: ClassVar[str] = (
        "It must be a column of the events that enrol users, or an imported user attribute."
    )

    tallied: EventMetricTable
    enrolment: Enrolment
    census: Census
    plan: FactPlan
    # The surfaces on which impressions name the experiment.
    naming: list[str]
    # Those of the experiment's surfaces that have traffic, the largest first.
    surfaces: list[str]
    # Click-through at each position.
    positions: dict[int, FactRatio]
    # The rates that are watched for gaps on each day.
    daily_ratios: dict[str, FactRatio]

    @property
    def lists(self) -> OwnLists:
        return self.plan.lists

    @property
    def primary(self) -> FactRatio:
        return FactRatio.of(self.plan.metric, self.plan.scope)

    @cached_property
    def daily(self) -> UserTable:
        return self.tallied.gatherer.by_user_and_day([*daily_facts(self.daily_ratios), *timeline_facts(self.primary)])

    def on_each_surface(self, metric: OnlineMetric) -> dict[str, Arms]:
        """What the metric would be if the experiment named only that surface."""
        tallied = self.tallied
        metrics = {name: metric.model_copy(update={"surface": name}) for name in self.surfaces[:_MOST_SURFACES]}
        return tally_users(tallied.cohort, self.census.last, tallied.scope, metrics, gatherer=tallied.gatherer).arms()

    def property_names(self) -> list[str]:
        cohort = self.tallied.cohort
        return UserProperties(cohort.log, cohort.window, cohort.named).names()

    def values_of_users(self, attribute: str) -> str | None:
        return self.tallied.cohort.properties.values(attribute)

    def values_of_queries(self, attribute: str, asked: QueryIds) -> list[str | None]:
        return self.tallied.cohort.properties.values_of_queries(attribute, asked)

    def entrants(self) -> Entrants:
        return sample_entrants(self.tallied.cohort)

    def evidence(self, metric: OnlineMetric, measured: OnlineEvidence) -> OnlineEvidence:
        is_diluted = self.tallied.scope.is_unknown and metric.follows_the_experiment
        return replace(measured, rules=replace(measured.rules, is_diluted=is_diluted))

    def over_time(self, last_day: int) -> tuple[dict[int, Arms], dict[int, Arms]]:
        """The primary metric up to the end of each UTC day, and on each day since a user's first exposure."""
        timeline = timeline_of(Timeline(self.tallied, self.daily, self.plan.metric, self._primary_columns))
        return timeline.by_day(last_day), timeline.by_age()

    def daily_lifts(self, bounds: Sequence[int]) -> dict[str, DailyLifts]:
        """The primary metric between the `bounds`, for each treatment against the control."""
        control, *treatments = self.tallied.cohort.window.variants
        users = self.enrolment.users
        ratio = self.primary.within(None, None)
        freedom = self._freedom_of_units() if self.tallied.population.units else GROUPS - 1
        base, *arms = sums_of_arms(self.tallied, self.daily, ratio, self._primary_columns.during, bounds)
        return {
            name: DailyLifts(base, arm, users(control) + users(name), freedom)
            for name, arm in zip(treatments, arms, strict=True)
        }

    def lift_as_shown(self, found: Difference) -> Effect:
        """One of the `daily_lifts`, on the scale of the result."""
        return found

    def _freedom_of_units(self) -> float:
        arms = self.tallied.population.arms({0: self._primary_columns})[0]
        return min(max(sum(total(phases).freedom for phases in arms.values()), 1), GROUPS - 1)

    @property
    def _primary_columns(self) -> MetricColumns:
        return next(iter(self.tallied.columns.values()))


def from_events(
    spec: ExperimentSpec,
    cohort: Cohort,
    census: Census,
    metrics: Mapping[str, OnlineMetric],
    standard: Mapping[str, OnlineMetric],
    declare: Declaration | None = None,
) -> EventData:
    """Add up the registered `metrics`, of which the primary comes first, and the `standard` ones.

    With `declare`, the same pass also gathers what it asks for, and the clicks at each position.
    """
    naming = surfaces_naming(cohort)
    busy = busy_surfaces(census.by_surface(), cohort.enrolment.entries.total())
    scope = experiment_scope(spec.surface, naming, busy)
    lists = OwnLists(cohort=cohort, scope=scope, are_named=bool(naming), census=census)
    plan = FactPlan(spec=spec, metric=next(iter(metrics.values())), scope=scope, lists=lists)
    positions = position_ratios(census, scope)
    facts = [ACTIVITY]
    if declare:
        facts += declare(plan)
        facts += [fact for ratio in positions.values() for fact in ratio.facts]
    return EventData(
        tallied=tally_users(cohort, census.last, scope, {**metrics, **standard}, facts),
        enrolment=cohort.enrolment,
        census=census,
        plan=plan,
        naming=sorted(filter(None, naming)),
        surfaces=list(filter(scope.has, busy)),
        positions=positions,
        daily_ratios=daily_ratios(metrics.values(), scope, has_impressions=bool(census.shown)),
    )
