"""How much data a difference needs before it shows."""

import math
from dataclasses import dataclass

import scipy

from pusula.methods.stats.procedure import Procedure

POWER = 0.8
# A sequence may also cross at an earlier look. In simulations with daily looks, that is worth so many standard errors.
_EARLIER_LOOKS = 0.15
_MOST_OBSERVATIONS = 10**12


@dataclass(frozen=True)
class Sensitivity:
    """A comparison whose squared standard error is `unit_variance` over its users or queries."""

    unit_variance: float
    procedure: Procedure
    comparisons: int = 1
    power: float = POWER
    # The degrees of freedom that one observation adds. Uneven units add less than 1.
    freedom_of_one: float = 1.0

    def detectable(self, observations: float) -> float:
        """The smallest true difference that the test finds with the given power."""
        reach = float(scipy.special.stdtrit(self._freedom(observations), self.power))
        return (self._critical(observations) + reach) * math.sqrt(self.unit_variance / observations)

    def power_for(self, difference: float, observations: float) -> float:
        z = abs(difference) / math.sqrt(self.unit_variance / observations)
        return float(scipy.special.stdtr(self._freedom(observations), z - self._critical(observations)))

    def _freedom(self, observations: float) -> float:
        return max((observations - 2) * self.freedom_of_one, 1)

    def _critical(self, observations: float) -> float:
        q = self.procedure.multiplier(observations, self._freedom(observations), self.comparisons)
        return q - _EARLIER_LOOKS * (self.procedure.sequential_users is not None)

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
