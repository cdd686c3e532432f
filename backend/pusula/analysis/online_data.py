"""Where the online side comes from: events, or imported outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from pusula.analysis.opening import Opened
from pusula.engine import segments
from pusula.engine.census import Census, take_census
from pusula.engine.cohort import Enrolment, enrol
from pusula.engine.log import Log
from pusula.engine.outcomes import column_values, has_columns_for, tally_outcomes
from pusula.engine.queries import Asked
from pusula.engine.scope import experiment_scope, surfaces_naming
from pusula.engine.served import OwnLists, early_facts
from pusula.engine.tallies import Ratio, Tallied, TalliedEvents, tally_users
from pusula.experiments.metrics import BUILT_IN, OnlineMetric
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

    def attribute_values(self, name: str, asked: Asked | None) -> str:
        """SQL for user_key and value, for the users and for any asked query that is a known user."""


@dataclass(frozen=True)
class FromOutcomes:
    attribute_remedy: ClassVar[str] = "The outcomes have no such column."

    enrolment: Enrolment
    tallied: Tallied
    details: Details

    def attribute_names(self) -> list[str]:
        return [name for name, _ in self.details.columns]

    def attribute_values(self, name: str, asked: Asked | None) -> str:
        return column_values(self.tallied.population, self.details, name)


@dataclass(frozen=True)
class FromEvents:
    attribute_remedy: ClassVar[str] = "Load it with: pusula import users FILE"

    tallied: TalliedEvents
    census: Census
    lists: OwnLists
    # The surfaces on which impressions name the experiment.
    naming: list[str]
    # What the causes have declared: a metric in which to look for fading, and the impressions from other models.
    fading: tuple[str, Ratio]
    from_other_models: Ratio

    @property
    def enrolment(self) -> Enrolment:
        return self.tallied.cohort.enrolment

    def attribute_names(self) -> list[str]:
        return segments.attribute_names(self.tallied.cohort.log)

    def attribute_values(self, name: str, asked: Asked | None) -> str:
        return segments.attribute_values(self.tallied.cohort, name, asked)


def from_outcomes(
    opened: Opened, outcomes: Dataset, metrics: Mapping[str, OnlineMetric], standard: Mapping[str, OnlineMetric]
) -> FromOutcomes:
    """Of the `standard` metrics, it has those that its columns allow."""
    details, variants = outcomes.details, opened.inputs.experiment.spec.names
    wanted = {**metrics, **{name: metric for name, metric in standard.items() if has_columns_for(metric, details)}}
    rows = opened.workspace.copy.rows(outcomes)
    return FromOutcomes(*tally_outcomes(opened.session, rows, details, variants, wanted), details)


def from_events(opened: Opened, log: Log, metrics: Mapping[str, OnlineMetric], *, for_causes: bool) -> FromEvents:
    """The primary metric comes first."""
    spec, cohort = opened.inputs.experiment.spec, enrol(log, opened.inputs.window)
    naming, census = surfaces_naming(cohort), take_census(cohort)
    scope = experiment_scope(spec.surface, naming)
    lists = OwnLists(cohort, scope, bool(naming), census)
    name, metric = next(iter(metrics.items()))
    # A share of users saturates as the period grows, which would look like fading.
    if metric.type in ("proportion", "retention"):
        name, metric = "ctr", BUILT_IN["ctr"]
    fading, strays = Ratio.of(metric, scope), lists.from_other_models([variant.model for variant in spec.variants])
    declared = [*early_facts(fading, EARLY_DAYS), *strays.facts] if for_causes else []
    tallied = tally_users(cohort, scope, metrics, declared)
    return FromEvents(tallied, census, lists, sorted(filter(None, naming)), (name, fading), strays)
