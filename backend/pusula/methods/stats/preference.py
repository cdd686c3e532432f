"""The test of an interleaved comparison. A user's numerator is treatment less control, and the denominator both."""

import math
from dataclasses import replace

import numpy as np

from pusula.methods.stats.difference import Difference, Reason, Uncertainty, tested
from pusula.methods.stats.moments import DENOMINATOR, NUMERATOR, Moments
from pusula.methods.stats.procedure import Procedure

_LEAD, _BOTH = np.eye(4)[[NUMERATOR, DENOMINATOR]]


def compare_teams(users: Moments, procedure: Procedure) -> Difference:
    """The p is that of the mean lead being 0. The interval is Fieller's, so it holds 0 exactly when p says so."""
    n = users.users
    preference = users.ratio()
    if preference is None:
        return Difference(is_preference=True, observations=n, reason=Reason.NO_CREDITS if n else Reason.NO_DATA)
    shares = Difference(
        is_preference=True,
        control_value=(1 - preference) / 2,
        value=(1 + preference) / 2,
        diff=preference,
        observations=n,
    )
    if n < 2 or not (variance := users.variance(_LEAD)):
        return replace(shares, reason=Reason.ONE_OBSERVATION if n < 2 else Reason.NO_VARIANCE)
    lead = float(users.mean[NUMERATOR])
    both = float(users.mean[DENOMINATOR])
    spread = Uncertainty(variance / n, users.variance(_BOTH) / n, users.covariance(_LEAD, _BOTH) / n, n - 1)
    found = tested(both, both + lead, lead, spread, n, procedure)
    low, high = found.lift_ci or (-1.0, 1.0)
    return replace(
        shares,
        diff_ci=(max(low, -1.0), min(high, 1.0)),
        se=math.sqrt(variance / n) / both,
        p=found.p,
        p_adjusted=found.p,
    )


def imbalance_p(users: Moments, procedure: Procedure) -> float:
    """For counts that the coin should balance. Where every user has the same lead, it is the sign test's."""
    found = compare_teams(users, procedure)
    return found.p if found.p is not None else 2.0 ** (1 - users.nonzero) if found.diff else 1.0
