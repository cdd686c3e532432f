"""Compare two arms of an experiment."""

import math

from pusula.methods.stats.difference import Difference, Interval, Reason, Uncertainty, tested, untested
from pusula.methods.stats.moments import EARLIER_NUMERATOR, Moments
from pusula.methods.stats.procedure import Procedure


def compare_arms(control: Moments, treatment: Moments, procedure: Procedure, *, cuped: bool) -> Difference:
    """Welch's or the sequential test on a ratio of means, with CUPED where there is history."""
    users = control.users + treatment.users
    base = control.ratio()
    value = treatment.ratio()
    if base is None or value is None:
        has_users = control.users and treatment.users
        return untested(base, value, users, Reason.NO_DENOMINATOR if has_users else Reason.NO_DATA)
    if min(control.users, treatment.users) < 2:
        return untested(base, value, users, Reason.ONE_OBSERVATION)

    theta, earlier_diff = _adjustment(control, treatment) if cuped else (0.0, 0.0)
    u = control.influence()
    control_residual = u - theta * control.influence(EARLIER_NUMERATOR)
    treatment_residual = treatment.influence() - theta * treatment.influence(EARLIER_NUMERATOR)
    control_variance = control.variance(control_residual) / control.users
    treatment_variance = treatment.variance(treatment_residual) / treatment.users
    variance = control_variance + treatment_variance
    if variance == 0:
        return untested(base, value, users, Reason.NO_VARIANCE)

    share = control_variance / variance
    spread = Uncertainty(
        diff=variance,
        control=control.variance(u) / control.users,
        covariance=-control.covariance(control_residual, u) / control.users,
        freedom=1 / (share**2 / control.freedom + (1 - share) ** 2 / treatment.freedom),
    )
    return tested(base, value, value - base - theta * earlier_diff, spread, users, procedure)


def arm_interval(arm: Moments, procedure: Procedure) -> Interval | None:
    """The interval for one arm's own value."""
    value = arm.ratio()
    if value is None or arm.users < 2 or not (variance := arm.variance(arm.influence())):
        return None
    half_width = procedure.multiplier(arm.users, arm.freedom) * math.sqrt(variance / arm.users)
    return value - half_width, value + half_width


def residual_variance(users: Moments, *, cuped: bool) -> float:
    """var(u − θw) for one user of this group."""
    theta = _cuped_slope(users) if cuped else 0.0
    return users.variance(users.influence() - theta * users.influence(EARLIER_NUMERATOR))


def _cuped_slope(users: Moments) -> float:
    """θ = cov(u, w)/var(w); 0 where there is no history."""
    earlier = users.influence(EARLIER_NUMERATOR)
    variance = users.variance(earlier)
    return users.covariance(users.influence(), earlier) / variance if variance else 0.0


def _adjustment(control: Moments, treatment: Moments) -> tuple[float, float]:
    base = control.ratio(EARLIER_NUMERATOR)
    value = treatment.ratio(EARLIER_NUMERATOR)
    if base is None or value is None:
        return 0.0, 0.0
    return _cuped_slope(control + treatment), value - base
