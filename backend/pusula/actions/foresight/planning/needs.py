"""The days and users at which one design reaches its power, by one test."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from pusula.actions.analysis.answer.outlook import FURTHEST_DAYS
from pusula.methods.definition.spec import ExperimentSpec, TestName
from pusula.methods.stats.growth import carried_forward
from pusula.methods.stats.power import Sensitivity
from pusula.methods.stats.procedure import FINAL_SHARE, Procedure


@dataclass(frozen=True)
class Size:
    days: int
    # Where the experiment has a unit, these are units.
    users: int
    detectable_lift: float
    # For the lift that is planned for.
    power: float = 0


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The smallest comparison, after so many days."""

    days: int
    entered: float
    compared: float
    # Of the estimate, in units of lift.
    variance: float
    freedom_of_one: float = 1


@dataclass(frozen=True)
class Course:
    """How a test would go, from its `measured` days."""

    spec: ExperimentSpec
    test: TestName
    measured: Sequence[Progress]
    lift: float
    power: float
    # The fewest users in the comparison that can give an outcome.
    fewest: float = 0

    def sizes(self) -> Iterator[Size]:
        """For each day that has a value, up to the furthest that is planned for."""
        for each in self._progress():
            sensitivity = self._sensitivity(each)
            power = sensitivity.power_for(self.lift, each.compared) if each.compared >= self.fewest else 0.0
            yield Size(each.days, round(each.entered), sensitivity.detectable(each.compared), power)

    def needed(self) -> tuple[int | None, int | None]:
        """The users and the days. The days are None if the traffic would not bring enough."""
        earlier = 0
        for size, progress in zip(self.sizes(), self._progress(), strict=True):
            if size.power >= self.power:
                return max(self._users_for(progress) or size.users, earlier + 1), size.days
            earlier = size.users
        return self._users_for(self.measured[-1]), None

    def _users_for(self, progress: Progress) -> int | None:
        """If users varied as they do on that day."""
        compared = self._sensitivity(progress).needed(self.lift)
        return compared and math.ceil(max(compared, self.fewest) * progress.entered / progress.compared)

    def _progress(self) -> Iterator[Progress]:
        yield from self.measured
        last = self.measured[-1]
        later = zip(
            count(last.days + 1),
            carried_forward({each.days: each.entered for each in self.measured}),
            carried_forward({each.days: each.compared for each in self.measured}),
            carried_forward({each.days: 1 / each.variance for each in self.measured}),
        )
        for days, entered, compared, precision in later:
            if days > FURTHEST_DAYS:
                return
            # Users do not vary more for being watched longer, though noise in the measured days may suggest it.
            variance = min(1 / precision, last.variance * last.compared / compared)
            yield replace(last, days=days, entered=entered, compared=compared, variance=variance)

    def _sensitivity(self, progress: Progress) -> Sensitivity:
        spec = self.spec
        procedure = Procedure(spec.alpha, share=FINAL_SHARE if self.test == "hybrid" else 1)
        if self.test == "sequential":
            tuning = spec.sequential_users or max(round(progress.compared), 1)
            procedure = Procedure(spec.alpha, tuning, is_studentised=spec.has_units)
        unit_variance = progress.variance * progress.compared
        return Sensitivity(unit_variance, procedure, len(spec.names) - 1, self.power, progress.freedom_of_one)
