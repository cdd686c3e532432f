"""The fixed and the sequential test, as a critical value and a p-value."""

import math
from dataclasses import dataclass, replace

import scipy

ALPHA = 0.05
# The hybrid test's share of alpha for the daily looks. The final look has the rest.
DAILY_SHARE = 0.2
FINAL_SHARE = 1 - DAILY_SHARE


@dataclass(frozen=True)
class Procedure:
    """Student's t, or with `sequential_users` the asymptotic confidence sequence tightest near that size."""

    alpha: float = ALPHA
    sequential_users: int | None = None
    # The share of alpha that it spends. Its p is scaled up to match, and is still compared with alpha.
    share: float = 1.0
    # The sequence assumes a known variance. If it rests on few units, the sequence allows for that as the t test does.
    is_studentised: bool = False

    @property
    def is_final_look(self) -> bool:
        return self.share == FINAL_SHARE

    def for_a_group(self, share_of_users: float) -> "Procedure":
        """The same test for some of the users. A sequence is then tightest when the whole experiment's is."""
        if self.sequential_users is None:
            return self
        return replace(self, sequential_users=max(round(self.sequential_users * share_of_users), 1))

    def multiplier(self, users: float, freedom: float, comparisons: int = 1) -> float:
        """The number of standard errors at which p reaches alpha / comparisons."""
        level = self.alpha * self.share / comparisons
        if self.sequential_users is None:
            return float(-scipy.special.stdtrit(freedom, level / 2))
        r = self._information(users, self.sequential_users)
        z = math.sqrt((1 + r) / r * math.log((1 + r) / level**2))
        if self.is_studentised:
            return float(-scipy.special.stdtrit(freedom, max(scipy.special.ndtr(-z), 1e-30)))
        return z

    def p_value(self, z: float, users: float, freedom: float) -> float:
        if self.sequential_users is None:
            return min(float(2 * scipy.special.stdtr(freedom, -abs(z))) / self.share, 1.0)
        if self.is_studentised:
            z = float(scipy.special.ndtri(scipy.special.stdtr(freedom, -abs(z))))
        return self.joint_p_value(z * z, 1, users)

    def joint_p_value(self, chi_square: float, dimensions: int, users: float) -> float:
        """For a sum of squared z-scores. The sequential form mixes over each dimension alike."""
        if self.sequential_users is None:
            return min(float(scipy.special.chdtrc(dimensions, chi_square)) / self.share, 1.0)
        r = self._information(users, self.sequential_users)
        log_p = dimensions / 2 * math.log1p(r) - chi_square * r / (2 * (1 + r))
        return math.exp(min(0.0, log_p - math.log(self.share)))

    def _information(self, users: float, tuned_for: int) -> float:
        log_alpha = math.log(self.alpha)
        return users * (-2 * log_alpha + math.log(1 - 2 * log_alpha)) / tuned_for
