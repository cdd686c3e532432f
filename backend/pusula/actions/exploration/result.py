"""An exploration, as `pusula explore --json` and the API give it. Kept ones must open, so new fields need defaults."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pusula import phrasing
from pusula.actions.exploration.question import Question
from pusula.methods.definition import units
from pusula.methods.definition.spec import TestName
from pusula.methods.stats.difference import Interval
from pusula.methods.verdicts.sides import Outcome

EXPLORATORY = "Exploratory: this suggests questions, changes no verdict, and runs no health check."
# For a metric that was written out, which does not say which way is better.
Direction = Literal["higher", "lower"]


@dataclass(frozen=True, kw_only=True)
class ExploredRow:
    """One metric in one group and variant. The control, and a row with no experiment, have no lift."""

    metric: str
    group: str | None
    variant: str | None
    users: int
    value: float | None
    ci: Interval | None
    lift: float | None = None
    lift_ci: Interval | None = None
    # With interleaving, in place of the lift.
    preference: float | None = None
    preference_ci: Interval | None = None
    # The treatment's gain in the metric's total, such as clicks, over its own traffic. A loss is negative.
    gained: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    outcome: Outcome | Direction | None = None
    # Why a number is missing, or should not be relied on.
    note: str | None = None

    @property
    def effect(self) -> float | None:
        """The figure to show: the lift, or else the preference."""
        return self.lift if self.preference is None else self.preference

    @property
    def effect_ci(self) -> Interval | None:
        return self.lift_ci or self.preference_ci


@dataclass(frozen=True, kw_only=True)
class Exploration:
    exploratory: bool = True
    question: Question
    computed_at: datetime
    simulated: bool
    # Of the events of the users and the period asked about; null with imported outcomes.
    first_event: datetime | None
    last_event: datetime | None
    test: TestName | None
    unit: str = units.USER
    alpha: float
    # A sentence or two for each metric.
    findings: list[str]
    rows: list[ExploredRow]
    # The properties, of the filter or the breakdown, whose values the variant may have changed.
    influenced_by_variant: list[str]
    # What could make the numbers mislead; and how they were counted.
    warnings: list[str]
    notes: list[str]
    is_interleaved: bool = False

    @property
    def title(self) -> str:
        metrics = phrasing.listing(list(dict.fromkeys(row.metric for row in self.rows)))
        asked = self.question.describe()
        return f"{metrics} in {self.question.experiment or 'the whole product'}{asked and f', {asked}'}"

    @property
    def method(self) -> str:
        said = f"Intervals are {100 - 100 * self.alpha:g}%, with {units.plural(self.unit)} as the unit."
        said += (
            f" {'Preferences' if self.is_interleaved else 'Lifts'} are against the control, by the {self.test} test."
            if self.test
            else ""
        )
        first, last = map(phrasing.moment, (self.first_event, self.last_event))
        return said + (f" The events run from {first} to {last}." if self.first_event else "")
