"""The result of comparing one arm or run with another."""

import math
from dataclasses import dataclass
from enum import StrEnum

from pusula.methods.stats.procedure import Procedure

Interval = tuple[float, float]

_UNANIMOUS = 25


class Reason(StrEnum):
    """Why a number is missing."""

    NO_DATA = "no_data"
    NO_DENOMINATOR = "no_denominator"
    ONE_OBSERVATION = "one_observation"
    NO_VARIANCE = "no_variance"
    ZERO_CONTROL = "zero_control"
    UNBOUNDED_LIFT = "unbounded_lift"
    MEANS_ONLY = "means_only"
    WHOLE_RUN = "whole_run"
    NO_SHARED_PHASE = "no_shared_phase"
    NO_CREDITS = "no_credits"

    @property
    def text(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.NO_DATA: "a variant has no data to count",
    Reason.NO_DENOMINATOR: "the metric's denominator is zero in a variant",
    Reason.ONE_OBSERVATION: "one user or query is too few for an interval",
    Reason.NO_VARIANCE: "the values do not vary, so no test is possible",
    Reason.ZERO_CONTROL: "the control's value is zero, so there is no relative lift",
    Reason.UNBOUNDED_LIFT: "the control's value could be zero, so the lift has no bounded interval",
    Reason.MEANS_ONLY: "only means were reported, so there is no interval",
    Reason.NO_SHARED_PHASE: "the two variants never ran at the same time",
    Reason.NO_CREDITS: "no action has been credited to a team",
    Reason.WHOLE_RUN: "the metric has one value for the whole run, so there is no interval",
}


@dataclass(frozen=True, kw_only=True)
class Effect:
    control_value: float | None = None
    value: float | None = None
    diff: float | None = None
    diff_ci: Interval | None = None
    lift: float | None = None
    lift_ci: Interval | None = None
    # From interleaving: the values are shares of the credits, `diff` is the preference, and there is no lift.
    is_preference: bool = False

    @property
    def effect(self) -> float | None:
        """The figure to show: the lift, or else the preference."""
        return self.diff if self.is_preference else self.lift

    @property
    def effect_ci(self) -> Interval | None:
        return self.diff_ci if self.is_preference else self.lift_ci


@dataclass(frozen=True, kw_only=True)
class Difference(Effect):
    """Whatever cannot be computed is None, and `reason` says why."""

    se: float | None = None
    lift_se: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    reason: Reason | None = None
    # Users in both arms, or their units, or paired queries.
    observations: int = 0
    # The standard error's degrees of freedom.
    freedom: float | None = None

    @property
    def is_unanimous(self) -> bool:
        """For paired queries: no t test exists when every one says the same, but enough of them leave no doubt."""
        return self.reason is Reason.NO_VARIANCE and self.observations >= _UNANIMOUS


@dataclass(frozen=True)
class Uncertainty:
    """The sampling variances of the difference and of the control's value, and their covariance."""

    diff: float
    control: float
    covariance: float
    freedom: float


def untested(control: float | None, value: float | None, observations: int, reason: Reason) -> Difference:
    diff = None if control is None or value is None else value - control
    return Difference(
        control_value=control,
        value=value,
        diff=diff,
        lift=diff / abs(control) if diff is not None and control else None,
        reason=reason,
        observations=observations,
    )


def tested(
    control: float, value: float, diff: float, spread: Uncertainty, observations: int, procedure: Procedure
) -> Difference:
    se = math.sqrt(spread.diff)
    q = procedure.multiplier(observations, spread.freedom)
    p = procedure.p_value(diff / se, observations, spread.freedom)
    lift = lift_se = lift_ci = None
    reason: Reason | None = Reason.ZERO_CONTROL
    if control:
        # Over the control's size, so that a rise is positive whatever its sign.
        lift = diff / abs(control)
        ratio = diff / control
        lift_variance = spread.diff - 2 * ratio * spread.covariance + ratio**2 * spread.control
        lift_se = math.sqrt(max(lift_variance, 0.0)) / abs(control)
        lift_ci = _fieller(diff, control, spread, q)
        reason = None if lift_ci else Reason.UNBOUNDED_LIFT
    return Difference(
        control_value=control,
        value=value,
        diff=diff,
        diff_ci=(diff - q * se, diff + q * se),
        lift=lift,
        lift_ci=lift_ci,
        se=se,
        lift_se=lift_se,
        p=p,
        p_adjusted=p,
        reason=reason,
        observations=observations,
        freedom=spread.freedom,
    )


def _fieller(diff: float, control: float, spread: Uncertainty, q: float) -> Interval | None:
    """Solve (Δ − L·C)² ≤ q²·Var(Δ − L·C), which is a·L² − 2b·L + c ≤ 0."""
    a = control**2 - q * q * spread.control
    if a <= 0:
        return None
    b = diff * control - q * q * spread.covariance
    c = diff**2 - q * q * spread.diff
    half_width = math.sqrt(max(b * b - a * c, 0.0))
    centre = b if control > 0 else -b
    return (centre - half_width) / a, (centre + half_width) / a
