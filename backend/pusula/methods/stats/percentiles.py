"""A percentile of events, with users as the unit (Deng, Knoblich and Lu, 2018).

The share of events at or below the percentile is a ratio of two totals for each user, so it has the usual interval.
The quantile function maps that interval back to the events' own scale.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure


def share_interval(share: float, at_or_below: Moments, alpha: float) -> Interval | None:
    """`at_or_below` has each user's events at or below the percentile, over their events."""
    users = at_or_below.users
    if users < 2:
        return None
    error = math.sqrt(at_or_below.variance(at_or_below.influence()) / users)
    half_width = Procedure(alpha).multiplier(users, at_or_below.freedom) * error
    return max(share - half_width, 0.0), min(share + half_width, 1.0)


@dataclass(frozen=True)
class Percentile:
    value: float
    interval: Interval | None
    alpha: float
    # Its non-zero users have an event at the percentile or further into the thinner tail. The estimate rests on them.
    at_or_below: Moments

    def as_moments(self) -> Moments:
        """Those of a mean with the same value and standard error, which every test can then take."""
        scatter = np.zeros((4, 4))
        users = self.at_or_below.users
        if self.interval:
            low, high = self.interval
            # Among rounded values, an end can fall on the estimate itself. All the doubt then lies to one side.
            reach = (high - low) / (1 if self.value in self.interval else 2)
            error = reach / Procedure(self.alpha).multiplier(users, self.at_or_below.freedom)
            scatter[0, 0] = error**2 * users * (users - 1)
        return replace(self.at_or_below, mean=np.array([self.value, 1.0, 0.0, 1.0]), scatter=scatter)
