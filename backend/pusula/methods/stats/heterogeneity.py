"""Does a lift differ between groups?"""

import math
from collections.abc import Sequence

from pusula.methods.stats.difference import Difference
from pusula.methods.stats.procedure import Procedure


def heterogeneity_p(groups: Sequence[Difference], procedure: Procedure) -> float | None:
    """Cochran's Q on ln(1 + lift) of disjoint groups; None with fewer than two that have a lift.

    Lifts are compared, not differences: a 5% gain is the same effect for light and for heavy users.
    The logarithm keeps a group's standard error from growing with its own estimate.
    Preferences are compared as they are. The `procedure` is the one for all the groups together.
    """
    estimates = []
    precisions = []
    observations = 0
    for group in groups:
        if group.is_preference and group.diff is not None and group.se:
            estimates.append(group.diff)
            precisions.append(group.se**-2)
            observations += group.observations
        elif group.lift is not None and group.lift > -1 and group.lift_se:
            estimates.append(math.log1p(group.lift))
            precisions.append(((1 + group.lift) / group.lift_se) ** 2)
            observations += group.observations
    if len(estimates) < 2:
        return None
    pooled = sum(w * x for w, x in zip(precisions, estimates, strict=True)) / sum(precisions)
    q = sum(w * (x - pooled) ** 2 for w, x in zip(precisions, estimates, strict=True))
    return procedure.joint_p_value(q, len(estimates) - 1, observations)
