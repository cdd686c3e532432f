"""How much data a difference needs before it shows."""

import math
from dataclasses import dataclass

import scipy

from pusula.methods.stats.procedure import Procedure

POWER = 0.8
_MOST_OBSERVATIONS = 10**12


@dataclass(frozen=True)
class Sensitivity:
    """A comparison whose squared standard error is `unit_variance` over its users or queries."""

    unit_variance: float
    procedure: Procedure
    comparisons: int = 1
    power: float = POWER

    def detectable(self, observations: float) -> float:
        """The smallest true difference that the test finds with the given power.

        For a sequential test this counts one look at that size; earlier looks only add to the power.
        """
        q = self.procedure.multiplier(observations, max(observations - 2, 1), self.comparisons)
        return (q + float(scipy.special.ndtri(self.power))) * math.sqrt(self.unit_variance / observations)

    def needed(self, difference: float) -> int | None:
        """The fewest observations at which `difference` is detectable; None when it is out of reach."""
        low = 3
        high = _MOST_OBSERVATIONS
        if self.detectable(high) > abs(difference):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.detectable(middle) <= abs(difference) else (middle, high)
        return high
