"""Moments where variants were dealt to units, such as accounts, and a unit's users are not independent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pusula.methods.stats.moments import DENOMINATOR, EARLIER_DENOMINATOR, EARLIER_NUMERATOR, Floats, Moments

# However many users they have, fewer units than this with a non-zero value are too little data.
FEWEST_UNITS = 8
# CUPED's slope is fitted on both arms, so a unit has about this share of the pull that it would have on its own arm's.
_PULL_ON_THE_SLOPE = 0.6
_LARGEST_SHARE = 0.99


@dataclass(frozen=True)
class Clusters:
    """One arm's totals, with a row for each unit. Where there are thousands, they may share rows at random."""

    units: Floats
    members: Floats
    # The members with a non-zero numerator.
    nonzero: Floats
    # A column for each of the four quantities.
    sums: Floats

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Clusters":
        return Clusters(self.units[chosen], self.members[chosen], self.nonzero[chosen], self.sums[chosen])

    def moments(self) -> Moments:
        """Their scatter gives the jackknife's variance, which leaves out one row at a time.

        A large unit draws the estimate toward itself, and so looks closer to it than it is.
        """
        rows = self[self.units > 0]
        units = round(rows.units.sum())
        if not units:
            return Moments.empty()
        mean = rows.sums.sum(axis=0) / units
        weights = np.abs(rows.sums[:, DENOMINATOR])
        shares = _shares(weights if weights.any() else rows.units)
        left = (1 - np.minimum(shares, _LARGEST_SHARE)) * (1 - _PULL_ON_THE_SLOPE * rows._shares_of_the_slope())
        centred = (rows.sums - np.outer(rows.units, mean)) / left[:, None]
        count = len(shares)
        acting = np.count_nonzero(rows.nonzero)
        return Moments(
            users=units,
            nonzero=round(rows.nonzero.sum()) if acting >= FEWEST_UNITS else int(acting),
            mean=mean,
            scatter=centred.T @ centred * (count - 1) / count * (units - 1) / units,
            concentration=float(shares @ shares),
            members=round(rows.members.sum()),
        )

    def _shares_of_the_slope(self) -> Floats:
        """Each row's share of the variance before exposure. All are 0 where there is no history."""
        top = self.sums[:, EARLIER_NUMERATOR]
        bottom = self.sums[:, EARLIER_DENOMINATOR]
        if not bottom.sum():
            return np.zeros(len(top))
        residuals = top - top.sum() / bottom.sum() * bottom
        return _shares(np.where(np.abs(residuals) > 1e-9 * np.abs(top), residuals**2, 0.0))


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / (weights.sum() or 1.0), np.float64)
