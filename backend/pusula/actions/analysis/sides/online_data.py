"""Where the online side comes from: events, or imported outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol

from pusula.actions.analysis.inputs.opening import Opened
from pusula.data.engine.breakdowns.daily import daily_facts, daily_ratios
from pusula.data.engine.breakdowns.positions import position_ratios
from pusula.data.engine.breakdowns.served import OwnLists, click_facts, early_facts
from pusula.data.engine.breakdowns.timeline import timeline_facts
from pusula.data.engine.sums.facts import ACTIVITY, Fact, Gathered
from pusula.data.engine.sums.outcomes import column_values, has_columns_for, tally_outcomes, values_of_queries
from pusula.data.engine.sums.population import Arms
from pusula.data.engine.sums.tallies import Ratio, Tallied, TalliedEvents, tally_users
from pusula.data.engine.sums.teams import Teams
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.cohort import Cohort, Enrolment
from pusula.data.engine.users.queries import Asked
from pusula.data.engine.users.scope import Scope, busy_surfaces, experiment_scope, surfaces_naming
from pusula.data.store.datasets import Dataset, Details
from pusula.methods.definition.metrics import BUILT_IN, OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec

# A fading effect is looked for after this many days.
EARLY_DAYS = (2, 6)
_MOST_SURFACES = 20


class OnlineData(Protocol):
    # What to do about a segment that it lacks.
    property_remedy: ClassVar[str]

    @property
    def enrolment(self) -> Enrolment: ...

    @property
    def tallied(self) -> Tallied: ...

    def property_names(self) -> list[str]: ...

    def values_of_users(self, attribute: str) -> str | None:
        """SQL for the users' `number` and `value`. None if nobody has the property."""

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        """The value of the user that each offline query names."""


@dataclass(frozen=True)
class FromOutcomes:
    property_remedy: ClassVar[str] = "The outcomes have no such column."

    enrolment: Enrolment
    tallied: Tallied
    details: Details

    def property_names(self) -> list[str]:
        return [name for name, _ in self.details.columns]

    def values_of_users(self, attribute: str) -> str | None:
        return column_values(self.tallied.population.table, self.details, attribute)

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        return values_of_queries(self.tallied.population.session, self.values_of_users(attribute) or "", asked)


@dataclass(frozen=True)
class FromEvents:
    property_remedy: ClassVar[str] = (
        "It must be a column of the events that enrol users, or an attribute from pusula import users."
    )

    tallied: TalliedEvents
    census: Census
    lists: OwnLists
    # The surfaces on which impressions name the experiment.
    naming: list[str]
    # Those of the experiment's surfaces that have traffic, the largest first.
    surfaces: list[str]
    # What else was declared: a metric in which to look for fading, the impressions from other models, and
    # click-through at each position.
    fading: tuple[str, Ratio]
    from_other_models: Ratio
    positions: dict[int, Ratio]
    # And by day: the rates that are watched for gaps, and the primary metric.
    daily_ratios: dict[str, Ratio]
    primary: Ratio

    @cached_property
    def daily(self) -> Gathered:
        return self.tallied.gatherer.by_user_and_day([*daily_facts(self.daily_ratios), *timeline_facts(self.primary)])

    def on_each_surface(self, metric: OnlineMetric) -> dict[str, Arms]:
        """What the metric would be if the experiment named only that surface."""
        tallied = self.tallied
        metrics = {name: metric.model_copy(update={"surface": name}) for name in self.surfaces[:_MOST_SURFACES]}
        return tally_users(tallied.cohort, self.census.last, tallied.scope, metrics, gatherer=tallied.gatherer).arms()

    @property
    def enrolment(self) -> Enrolment:
        return self.tallied.cohort.enrolment

    def property_names(self) -> list[str]:
        return self.tallied.cohort.properties.names()

    def values_of_users(self, attribute: str) -> str | None:
        return self.tallied.cohort.properties.values(attribute)

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        return self.tallied.cohort.properties.values_of_queries(attribute, asked)


@dataclass(frozen=True)
class FromInterleaving(FromEvents):
    """Each metric in `tallied` is a user's lead in credits for the treatment, over all their credits."""

    teams: Teams
    # For each metric, the table of its credits.
    credits: dict[str, str]
    # The same users, with each metric counted as in an A/B test.
    plain: TalliedEvents


def from_outcomes(
    opened: Opened, outcomes: Dataset, metrics: Mapping[str, OnlineMetric], standard: Mapping[str, OnlineMetric]
) -> FromOutcomes:
    """Of the `standard` metrics, it has those that its columns allow."""
    details = outcomes.details
    wanted = {**metrics, **{name: metric for name, metric in standard.items() if has_columns_for(metric, details)}}
    rows = opened.workspace.copy.rows(outcomes)
    return FromOutcomes(*tally_outcomes(opened.session, rows, details, opened.window, wanted), details)


def from_events(
    spec: ExperimentSpec,
    cohort: Cohort,
    census: Census,
    metrics: Mapping[str, OnlineMetric],
    standard: Mapping[str, OnlineMetric],
) -> FromEvents:
    """The primary metric comes first. With no `standard` metrics, what only the causes need is left out too."""
    naming = surfaces_naming(cohort)
    busy = busy_surfaces(census.by_surface(), cohort.enrolment.entries.total())
    scope = experiment_scope(spec.surface, naming, busy)
    lists = OwnLists(cohort, scope, bool(naming), census)
    name, primary = next(iter(metrics.items()))
    # A share of users saturates as the period grows, which would look like fading.
    fading = (
        ("ctr", Ratio.of(BUILT_IN["ctr"], scope))
        if primary.type in ("proportion", "retention", "percentile")
        else (name, Ratio.of(primary, scope))
    )
    strays, positions = (
        lists.from_other_models([variant.model for variant in spec.variants]),
        position_ratios(census, scope),
    )
    declared = [*early_facts(fading[1], EARLY_DAYS), *click_facts(scope)]
    declared += [fact for ratio in (strays, *positions.values()) for fact in ratio.facts]
    return FromEvents(
        tallied=tally_users(
            cohort, census.last, scope, {**metrics, **standard}, [ACTIVITY, *(declared if standard else ())]
        ),
        census=census,
        lists=lists,
        naming=sorted(filter(None, naming)),
        surfaces=list(filter(scope.has, busy)),
        fading=fading,
        from_other_models=strays,
        positions=positions,
        daily_ratios=daily_ratios(metrics.values(), scope, has_impressions=bool(census.shown)),
        primary=Ratio.of(primary, scope),
    )


def from_interleaving(events: FromEvents, metrics: Mapping[str, OnlineMetric]) -> FromInterleaving:
    """The impression decides an action's surface, unless the metric names its own."""
    teams = Teams(events.tallied)
    credits = {name: teams.credits(Fact(metric.numerator, Scope().of(metric))) for name, metric in metrics.items()}
    counted = replace(events, tallied=teams.counted(credits))
    # A metric that names a property which no event has counts nobody.
    for name, columns in counted.tallied.columns.items():
        counted.tallied.columns[name] = replace(columns, eligible=events.tallied.columns[name].eligible)
    return FromInterleaving(**vars(counted), teams=teams, credits=credits, plain=events.tallied)
