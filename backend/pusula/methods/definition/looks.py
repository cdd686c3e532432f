"""Which test an experiment is read by at one moment, and where it stands with its final look."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from pusula import phrasing
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.spec import ExperimentSpec, TestName
from pusula.methods.stats.procedure import DAILY_SHARE, FINAL_SHARE, Procedure

# `ahead` of it, or `taken` now; `forfeited` by an earlier end; or `passed` by running on.
LookStatus = Literal["ahead", "taken", "forfeited", "passed"]

# The tuning while there is no traffic to go by.
USUAL_USERS = 5000
# The length that a test with no end is tuned for.
_USUAL_DAYS = 28
# A later end is seldom waited for.
_MOST_DAYS = 56
# Users return, so their number grows more slowly than the days.
_GROWTH = 0.75


@dataclass(frozen=True, kw_only=True)
class FinalLook:
    """The one fixed test of a hybrid test."""

    # None for imported outcomes.
    at: datetime | None
    status: LookStatus
    # Once it has passed: whether the primary metric is shown as it was then.
    is_kept: bool = False

    def describe(self) -> str:
        when = f"on {phrasing.moment(self.at)}" if self.at else "at the first outcomes"
        if self.status == "ahead":
            return f"The final look comes {when}. It finds smaller lifts than the daily looks do."
        if self.status == "taken":
            return "This is the final look. Running on would earn no second one."
        if self.status == "forfeited":
            return f"An earlier end forfeits the final look {when}, so only a very clear result counts."
        if self.is_kept:
            return f"The test ran on after its final look {when}. The primary metric is shown as that look decided it."
        return (
            f"The test ran on after its final look {when}. There is no second one, so only a very clear result counts."
        )


@dataclass(frozen=True, kw_only=True)
class TestInForce:
    """A test that cannot be read as it was registered is read as a sequential one."""

    name: TestName
    alpha: float
    sequential_users: int
    is_running: bool
    has_units: bool = False
    # Only a hybrid test has one.
    final_look: FinalLook | None = None

    @property
    def awaits_its_end(self) -> bool:
        """It gives no outcome while it runs."""
        return self.is_running and self.name == "fixed"

    @property
    def procedure(self) -> Procedure:
        """For the verdict, and for all that breaks it down."""
        return self.at_the_end if self.name == "fixed" or self._is_at("taken") else self.daily

    @property
    def daily(self) -> Procedure:
        return replace(self._sequence, share=DAILY_SHARE if self.final_look else 1)

    @property
    def at_the_end(self) -> Procedure:
        """What a running test will be read by, if it keeps to its plan."""
        if self._is_at("ahead") or self._is_at("taken"):
            return Procedure(self.alpha, share=FINAL_SHARE)
        return Procedure(self.alpha) if self.name == "fixed" else self.daily

    @property
    def for_exploring(self) -> Procedure:
        """To explore a running test is to look at it, which a fixed test does not allow."""
        return self.daily if self.awaits_its_end else self.procedure

    @property
    def for_guardrails(self) -> Procedure:
        """They are watched every day with the whole of alpha, so that harm shows early."""
        return self._sequence if self.procedure.sequential_users or self.awaits_its_end else self.procedure

    @property
    def for_checks(self) -> Procedure:
        """Checks beside the verdict are looked at every day while it runs, and once when it has ended."""
        return self._sequence if self.is_running else Procedure(self.alpha)

    @property
    def for_causes(self) -> Procedure:
        return self.procedure if self.final_look else self.for_checks

    @property
    def _sequence(self) -> Procedure:
        return Procedure(self.alpha, self.sequential_users, is_studentised=self.has_units)

    def _is_at(self, status: LookStatus) -> bool:
        return self.final_look is not None and self.final_look.status == status


def final_look_of(experiment: Experiment, first_entry: datetime | None, as_of: datetime) -> FinalLook | None:
    """It belongs to the end that was planned when the first user entered. None if the test has no final look."""
    planned = experiment.end_planned_at(first_entry)
    if experiment.spec.test != "hybrid" or planned is None:
        return None
    if experiment.end and experiment.end < planned:
        return FinalLook(at=planned, status="forfeited")
    return FinalLook(at=planned, status="ahead" if as_of < planned else "taken" if as_of == planned else "passed")


def tuned_for(spec: ExperimentSpec, first_day_users: int, days: float | None) -> int:
    """The users that two variants are likely to have in the end.

    A sequence loses little if this is several times off. It is rounded, so that late events seldom move it.
    """
    users = first_day_users * min(max(days or _USUAL_DAYS, 1), _MOST_DAYS) ** _GROWTH * 2 / len(spec.names)
    return _rounded(users) if users else USUAL_USERS


def _rounded(number: float) -> int:
    """To 1, 2 or 5 times a power of ten."""
    power, step = divmod(round(3 * math.log10(max(number, 1))), 3)
    return int((1, 2, 5)[step] * 10**power)
