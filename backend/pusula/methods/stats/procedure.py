"""The fixed and the sequential test, as a critical value and a p-value."""

import math
from dataclasses import dataclass

import scipy

ALPHA = 0.05


@dataclass(frozen=True)
class Procedure:
    """Student's t, or with `sequential_users` the asymptotic confidence sequence tightest near that size."""

    alpha: float = ALPHA
    sequential_users: int | None = None

    def multiplier(self, users: float, freedom: float, comparisons: int = 1) -> float:
        """The number of standard errors at which p reaches alpha / comparisons."""
        level = self.alpha / comparisons
        if self.sequential_users is None:
            return float(-scipy.special.stdtrit(freedom, level / 2))
        r = self._information(users, self.sequential_users)
        return math.sqrt((1 + r) / r * math.log((1 + r) / level**2))

    def p_value(self, z: float, users: float, freedom: float) -> float:
        if self.sequential_users is None:
            return float(2 * scipy.special.stdtr(freedom, -abs(z)))
        return self.joint_p_value(z * z, 1, users)

    def joint_p_value(self, chi_square: float, dimensions: int, users: float) -> float:
        """For a sum of squared z-scores. The sequential form mixes over each dimension alike."""
        if self.sequential_users is None:
            return float(scipy.special.chdtrc(dimensions, chi_square))
        r = self._information(users, self.sequential_users)
        return math.exp(min(0.0, dimensions / 2 * math.log1p(r) - chi_square * r / (2 * (1 + r))))

    def _information(self, users: float, tuned_for: int) -> float:
        log_alpha = math.log(self.alpha)
        return users * (-2 * log_alpha + math.log(1 - 2 * log_alpha)) / tuned_for
