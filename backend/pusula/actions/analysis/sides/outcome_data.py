"""The online side from imported outcomes, which have one row for each user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.online_data import OnlineData
from pusula.data.engine.sums.outcomes import (
    column_values,
    has_columns_for,
    sample_outcomes,
    tally_outcomes,
    values_of_queries,
)
from pusula.data.engine.sums.tallies import MetricTable
from pusula.data.engine.users.cohort import Enrolment
from pusula.data.engine.users.entrant_sample import Entrants
from pusula.data.engine.users.queries import QueryIds
from pusula.data.store.datasets import Dataset, Details
from pusula.methods.definition.metrics import OnlineMetric


@dataclass(frozen=True, kw_only=True)
class OutcomeData(OnlineData):
    property_remedy: ClassVar[str] = "The outcomes have no such column."

    enrolment: Enrolment
    tallied: MetricTable
    details: Details

    def property_names(self) -> list[str]:
        return [name for name, _ in self.details.columns]

    def values_of_users(self, attribute: str) -> str | None:
        return column_values(self.tallied.population.table, self.details, attribute)

    def entrants(self) -> Entrants:
        return sample_outcomes(self.tallied.population, self.details, self.enrolment.entries.total())

    def values_of_queries(self, attribute: str, asked: QueryIds) -> list[str | None]:
        return values_of_queries(self.tallied.population.session, self.values_of_users(attribute) or "", asked)


def from_outcomes(
    opened: ExperimentData, outcomes: Dataset, metrics: Mapping[str, OnlineMetric], standard: Mapping[str, OnlineMetric]
) -> OutcomeData:
    """Of the `standard` metrics, it has those that its columns allow."""
    details = outcomes.details
    wanted = {**metrics, **{name: metric for name, metric in standard.items() if has_columns_for(metric, details)}}
    rows = opened.workspace.copy.rows(outcomes)
    unit = opened.inputs.experiment.spec.unit
    enrolment, tallied = tally_outcomes(opened.session, rows, details, opened.window, wanted, unit)
    return OutcomeData(enrolment=enrolment, tallied=tallied, details=details)
