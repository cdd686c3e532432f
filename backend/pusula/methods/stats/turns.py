"""A lift on each calendar day, and the day on which it changed.

One user's days are not independent. So users are dealt into groups, and every error is a jackknife over the groups.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pusula.methods.stats.difference import Difference, Reason, Uncertainty, tested, untested
from pusula.methods.stats.moments import Floats
from pusula.methods.stats.procedure import Procedure

GROUPS = 64
# Users who have been in the test this many days, or more, are of one age.
OLDEST = 21
FEWEST_DAYS = 3
# On each side of a turn: the days of users with a non-zero value.
FEWEST_NONZERO = 50

Days = NDArray[np.bool_]


@dataclass(frozen=True)
class DailySums:
    """One arm's numerators, denominators and non-zero users, by group, phase, day and age."""

    y: Floats
    d: Floats
    nonzero: Floats

    @classmethod
    def zeros(cls, phases: int, days: int) -> "DailySums":
        return cls(*np.zeros((3, GROUPS, phases, days, OLDEST + 1)))


@dataclass(frozen=True)
class Shift:
    """How much higher (T − C)/(T + C) is after a step than before it."""

    size: float
    error: float

    @property
    def z(self) -> float:
        return self.size / self.error if self.error else math.copysign(math.inf, self.size) if self.size else 0.0


@dataclass(frozen=True)
class Turn:
    # The place of the first day after it.
    day: int
    change: Shift
    # It allows for the days that were tried.
    p: float
    # The same change among users of one age. None if no age has users on both sides.
    at_the_same_age: Shift | None


@dataclass(frozen=True)
class DailyLifts:
    control: DailySums
    treatment: DailySums
    users: int
    # Fewer where there are few units.
    freedom: float = GROUPS - 1

    def compare(self, days: Days, procedure: Procedure) -> Difference:
        """On these days together."""
        control, treatment, weight = (each[:, days].sum(axis=(1, 2)) for each in self._by_day)
        if not weight.all():
            return untested(None, None, self.users, Reason.NO_DATA)
        base = control / weight
        diff = (treatment - control) / weight
        spread = Uncertainty(_covariance(diff, diff), _covariance(base, base), _covariance(diff, base), self.freedom)
        values = float(base[0]), float(treatment[0] / weight[0])
        if spread.diff <= 1e-24 * values[0] ** 2:
            return untested(*values, self.users, Reason.NO_VARIANCE)
        return tested(*values, float(diff[0]), spread, self.users, procedure)

    def nonzero(self, days: Days) -> int:
        """In the arm that has fewer."""
        return int(min(arm.nonzero[:, :, days].sum() for arm in (self.control, self.treatment)))

    def turn(self, days: Days, procedure: Procedure) -> Turn | None:
        """The one step that best fits the lifts of these days. None if there is too little data to look for one."""
        control, treatment = (each * days[:, None] for each in self._by_day[:2])
        nonzero = (self.control.nonzero + self.treatment.nonzero).sum(axis=(0, 1, 3)) * days
        totals = (np.abs(control) + np.abs(treatment))[0, :, 0]
        earlier = nonzero.cumsum()[:-1]
        is_tried = (totals[1:] > 0) & (np.minimum(earlier, nonzero.sum() - earlier) >= FEWEST_NONZERO)
        if np.count_nonzero(totals) < FEWEST_DAYS or not is_tried.any():
            return None
        sizes, weights = _changes(control, treatment)
        cut = int(np.argmax(np.where(is_tried, sizes[0] ** 2 * weights, -1)))
        # A lift that varies from day to day, as it may at weekends, needs a larger step.
        scatter = _scatter(control[0, :, 0], treatment[0, :, 0], cut + 1) / max(weights[cut], 1e-300)
        change = Shift(float(sizes[0, cut]), math.sqrt(max(_covariance(sizes[:, cut], sizes[:, cut]), scatter)))
        p = procedure.p_value(min(abs(change.z), 1e3), self.users, self.freedom) * int(is_tried.sum())
        control, treatment = (each * days[:, None] for each in self._by_day_and_age[:2])
        return Turn(cut + 1, change, min(p, 1.0), _change_at(control, treatment, cut))

    def with_age(self, days: Days, age: int) -> Shift | None:
        """How the lift of users who have reached an age differs from that of newer users on the same days."""
        control, treatment = (each[:, days].swapaxes(1, 2) for each in self._by_day_and_age[:2])
        return _change_at(control, treatment, age - 1)

    @cached_property
    def _by_day(self) -> tuple[Floats, Floats, Floats]:
        sums = (self.control.y, self.control.d, self.treatment.y, self.treatment.d)
        return _weighted(*(each.sum(axis=3, keepdims=True) for each in sums))

    @cached_property
    def _by_day_and_age(self) -> tuple[Floats, Floats, Floats]:
        return _weighted(self.control.y, self.control.d, self.treatment.y, self.treatment.d)


def _weighted(*sums: Floats) -> tuple[Floats, Floats, Floats]:
    """Mantel and Haenszel's totals C and T, and their weight, so that the arms are compared within each cell.

    The first axis has all the users, and then all but each group.
    """
    y0, d0, y1, d1 = (np.concatenate([whole := each.sum(axis=0, keepdims=True), whole - each]) for each in sums)
    share = _over(d0, d0 + d1)
    return (y0 * (1 - share) * (d0 > 0)).sum(axis=1), (y1 * share * (d1 > 0)).sum(axis=1), (d1 * share).sum(axis=1)


def _changes(control: Floats, treatment: Floats) -> tuple[Floats, Floats]:
    """The change after each step along the second axis, within each stratum along the third. Also its weight."""
    (c_before, c_after), (t_before, t_after) = (
        (each.cumsum(axis=1)[:, :-1], each[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]) for each in (control, treatment)
    )
    before = np.abs(c_before) + np.abs(t_before)
    after = np.abs(c_after) + np.abs(t_after)
    weights = _over(before * after, before + after)
    steps = _over(t_after - c_after, after) - _over(t_before - c_before, before)
    return _over((weights * steps).sum(axis=2), weights.sum(axis=2)), weights[0].sum(axis=1)


def _change_at(control: Floats, treatment: Floats, cut: int) -> Shift | None:
    sizes, weights = _changes(control, treatment)
    error = math.sqrt(_covariance(sizes[:, cut], sizes[:, cut]))
    return Shift(float(sizes[0, cut]), error) if weights[cut] and error else None


def _scatter(control: Floats, treatment: Floats, first_after: int) -> float:
    """The mean square of the days' contrasts about their own period's, for a unit of weight."""
    totals = np.abs(control) + np.abs(treatment)
    leads = treatment - control
    squares = 0.0
    for period in (slice(first_after), slice(first_after, None)):
        level = leads[period].sum() / totals[period].sum()
        squares += float(totals[period] @ (_over(leads, totals)[period] - level) ** 2)
    return squares / (int(np.count_nonzero(totals)) - 2)


def _covariance(one: Floats, other: Floats) -> float:
    """The jackknife's, from values whose first is that of all the users."""
    return float((one[1:] - one[1:].mean()) @ (other[1:] - other[1:].mean())) * (GROUPS - 1) / GROUPS


def _over(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0), np.float64)
