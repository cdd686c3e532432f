"""Where the online side comes from: events, or imported outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from pusula.analysis.opening import Opened
from pusula.engine import segments
from pusula.engine.census import Census
from pusula.engine.cohort import Cohort, Enrolment
from pusula.engine.outcomes import column_values, has_columns_for, tally_outcomes, values_of_queries
from pusula.engine.positions import position_ratios
from pusula.engine.queries import Asked
from pusula.engine.scope import experiment_scope, surfaces_naming
from pusula.engine.served import OwnLists, early_facts
from pusula.engine.tallies import Ratio, Tallied, TalliedEvents, tally_users
from pusula.experiments.metrics import BUILT_IN, OnlineMetric
from pusula.experiments.spec import ExperimentSpec
from pusula.store.datasets import Dataset, Details

# A fading effect is looked for after this many days.
EARLY_DAYS = (2, 6)


class OnlineData(Protocol):
    # What to do about a segment that it lacks.
    attribute_remedy: ClassVar[str]

    @property
    def enrolment(self) -> Enrolment: ...

    @property
    def tallied(self) -> Tallied: ...

    def attribute_names(self) -> list[str]: ...

    def values_of_users(self, attribute: str) -> str:
        """SQL for the users' `number` and `value`."""

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        """The value of the user that each offline query names."""


@dataclass(frozen=True)
class FromOutcomes:
    attribute_remedy: ClassVar[str] = "The outcomes have no such column."

    enrolment: Enrolment
    tallied: Tallied
    details: Details

    def attribute_names(self) -> list[str]:
        return [name for name, _ in self.details.columns]

    def values_of_users(self, attribute: str) -> str:
        return column_values(self.tallied.population, self.details, attribute)

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        return values_of_queries(self.tallied.population.session, self.values_of_users(attribute), asked)


@dataclass(frozen=True)
class FromEvents:
    attribute_remedy: ClassVar[str] = "Load it with: pusula import users FILE"

    tallied: TalliedEvents
    census: Census
    lists: OwnLists
    # The surfaces on which impressions name the experiment.
    naming: list[str]
    # What else was declared: a metric in which to look for fading, the impressions from other models, and
    # click-through at each position.
    fading: tuple[str, Ratio]
    from_other_models: Ratio
    positions: dict[int, Ratio]

    @property
    def enrolment(self) -> Enrolment:
        return self.tallied.cohort.enrolment

    def attribute_names(self) -> list[str]:
        return self.tallied.cohort.log.attribute_names

    def values_of_users(self, attribute: str) -> str:
        return segments.values_of_users(self.tallied.cohort, attribute)

    def values_of_queries(self, attribute: str, asked: Asked) -> list[str | None]:
        return segments.values_of_queries(self.tallied.cohort, attribute, asked)


def from_outcomes(
    opened: Opened, outcomes: Dataset, metrics: Mapping[str, OnlineMetric], standard: Mapping[str, OnlineMetric]
) -> FromOutcomes:
    """Of the `standard` metrics, it has those that its columns allow."""
    details, variants = outcomes.details, opened.inputs.experiment.spec.names
    wanted = {**metrics, **{name: metric for name, metric in standard.items() if has_columns_for(metric, details)}}
    rows = opened.workspace.copy.rows(outcomes)
    return FromOutcomes(*tally_outcomes(opened.session, rows, details, variants, wanted), details)


def from_events(
    spec: ExperimentSpec, cohort: Cohort, census: Census, metrics: Mapping[str, OnlineMetric], *, in_full: bool
) -> FromEvents:
    """The primary metric comes first. Unless it is `in_full`, only the metrics' own facts are gathered."""
    naming = surfaces_naming(cohort)
    scope = experiment_scope(spec.surface, naming)
    lists = OwnLists(cohort, scope, bool(naming), census)
    name, metric = next(iter(metrics.items()))
    # A share of users saturates as the period grows, which would look like fading.
    if metric.type in ("proportion", "retention"):
        name, metric = "ctr", BUILT_IN["ctr"]
    fading, strays = Ratio.of(metric, scope), lists.from_other_models([variant.model for variant in spec.variants])
    positions = position_ratios(census, scope)
    declared = [*early_facts(fading, EARLY_DAYS), *(f for ratio in (strays, *positions.values()) for f in ratio.facts)]
    tallied = tally_users(cohort, census, scope, metrics, declared if in_full else [])
    return FromEvents(tallied, census, lists, sorted(filter(None, naming)), (name, fading), strays, positions)
