"""What the online statistics know about a group of users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# A user's four quantities: the metric's numerator and denominator, then both again before exposure.
# A mean has a denominator of 1.
NUMERATOR, DENOMINATOR, EARLIER_NUMERATOR, EARLIER_DENOMINATOR = range(4)

# A variance this small beside the terms that cancelled to give it is rounding error.
_CANCELLATION = 1e-12


@dataclass(frozen=True)
class Moments:
    """Means and centred cross-products of the four quantities. The moments of disjoint groups add.

    Where variants are dealt to units such as accounts, the units stand in for the users. See `Clusters`.
    """

    users: int
    nonzero: int
    mean: Floats
    scatter: Floats
    # With units: the sum of their squared shares of the denominator, and the users in them.
    concentration: float = 0.0
    members: int = 0

    @classmethod
    def empty(cls) -> Self:
        return cls(0, 0, np.zeros(4), np.zeros((4, 4)))

    @classmethod
    def of(
        cls,
        numerator: ArrayLike,
        denominator: ArrayLike = 1.0,
        earlier_numerator: ArrayLike = 0.0,
        earlier_denominator: ArrayLike = 1.0,
    ) -> Self:
        """From one value for each user."""
        parts = (numerator, denominator, earlier_numerator, earlier_denominator)
        values = np.array(np.broadcast_arrays(*parts), dtype=np.float64)
        if values.shape[1] == 0:
            return cls.empty()
        mean = values.mean(axis=1)
        centred = values - mean[:, None]
        return cls(values.shape[1], int(np.count_nonzero(values[NUMERATOR])), mean, centred @ centred.T)

    @classmethod
    def from_sums(cls, users: int, nonzero: int, sums: Floats, products: Floats) -> Self:
        if users == 0:
            return cls.empty()
        scatter = products - np.outer(sums, sums) / users
        scatter[np.abs(scatter) <= _CANCELLATION * np.abs(products)] = 0
        return cls(users, nonzero, sums / users, scatter)

    @classmethod
    def of_ratio(cls, users: int, nonzero: int, sums: Sequence[float]) -> Self:
        """From the sums of Y, D, Y², YD and D², with no history."""
        y, d, yy, yd, dd = sums
        products = np.zeros((4, 4))
        products[:2, :2] = [[yy, yd], [yd, dd]]
        return cls.from_sums(users, nonzero, np.array([y, d, 0, 0]), products)

    @classmethod
    def unpacked(cls, numbers: Sequence[float]) -> Self:
        concentration, members = numbers[22:] or (0.0, 0)
        mean = np.array(numbers[2:6])
        scatter = np.reshape(numbers[6:22], (4, 4))
        return cls(int(numbers[0]), int(numbers[1]), mean, scatter, concentration, int(members))

    def packed(self) -> list[float]:
        of_units = [self.concentration, self.members] if self.members else []
        return [self.users, self.nonzero, *self.mean.tolist(), *self.scatter.ravel().tolist(), *of_units]

    @property
    def people(self) -> int:
        """The number of users, whatever the unit."""
        return self.members or self.users

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a variance. If a few large units make most of a total, it rests on those few."""
        return min(self.users - 1, 1 / self.concentration) if self.concentration else self.users - 1

    def __add__(self, other: "Moments") -> "Moments":
        if not self.users or not other.users:
            return self if self.users else other
        users = self.users + other.users
        step = other.mean - self.mean
        share = self.users / users
        return Moments(
            users,
            self.nonzero + other.nonzero,
            self.mean + step * other.users / users,
            self.scatter + other.scatter + np.outer(step, step) * self.users * other.users / users,
            share**2 * self.concentration + (1 - share) ** 2 * other.concentration,
            self.members + other.members,
        )

    def ratio(self, numerator: int = NUMERATOR) -> float | None:
        """The metric's value; with EARLIER_NUMERATOR, its value before exposure."""
        denominator = self.mean[numerator + 1]
        return float(self.mean[numerator] / denominator) if denominator else None

    def influence(self, numerator: int = NUMERATOR) -> Floats:
        """Weights on the four quantities that give a user's u = (Y − m·D)/D̄: the delta method."""
        weights = np.zeros(4)
        ratio = self.ratio(numerator)
        if ratio is not None:
            weights[numerator : numerator + 2] = np.array([1.0, -ratio]) / self.mean[numerator + 1]
        return weights

    def covariance(self, left: Floats, right: Floats) -> float:
        """The sample covariance of two weighted sums of the quantities."""
        return float(left @ self.scatter @ right) / (self.users - 1)

    def variance(self, weights: Floats) -> float:
        spread = float(weights @ self.scatter @ weights)
        terms = float(np.abs(weights) @ np.abs(self.scatter) @ np.abs(weights))
        # Averaging identical values can leave a spread in the last bits of the mean.
        last_bits = self.users * (1e-14 * float(np.abs(weights) @ np.abs(self.mean))) ** 2
        return spread / (self.users - 1) if spread > _CANCELLATION * terms + last_bits else 0.0

    def negated(self) -> "Moments":
        """The same users, with the numerator's sign turned."""
        return self.scaled(NUMERATOR, -1)

    def scaled(self, quantity: int, factor: float) -> "Moments":
        """The same users, with one of their quantities multiplied."""
        factors = np.ones(4)
        factors[quantity] = factor
        return replace(self, mean=self.mean * factors, scatter=self.scatter * np.outer(factors, factors))

    def per_user(self, quantity: int = NUMERATOR) -> "Moments":
        """The same users, with their numerator or their denominator as a total of its own."""
        pick = np.zeros((4, 4))
        pick[NUMERATOR, quantity] = pick[EARLIER_NUMERATOR, EARLIER_NUMERATOR + quantity] = 1
        return replace(self, mean=pick @ self.mean + np.array([0, 1, 0, 1]), scatter=pick @ self.scatter @ pick.T)

    def earlier(self) -> "Moments":
        """The same users, with the period before exposure as the outcome."""
        mean = np.zeros(4)
        scatter = np.zeros((4, 4))
        mean[:2] = self.mean[2:]
        scatter[:2, :2] = self.scatter[2:, 2:]
        return replace(self, nonzero=0, mean=mean, scatter=scatter)


def total(groups: Sequence[Moments]) -> Moments:
    return sum(groups, Moments.empty())


def pool_phases(control: Sequence[Moments], treatment: Sequence[Moments]) -> tuple[Moments, Moments]:
    """Join two arms' phases so that each phase weighs the same in both.

    Adding them up would compare early users with late ones once the split has changed. A phase
    weighs n₁n₂/(n₁ + n₂), its precision; one that lacks an arm says nothing about the pair.
    """
    usable = [(a, b) for a, b in zip(control, treatment, strict=True) if min(a.users, b.users) > 1]
    if len(usable) < 2:
        return max(zip(control, treatment, strict=True), key=lambda arms: sorted(arm.users for arm in arms))
    shares = np.array([a.users * b.users / (a.users + b.users) for a, b in usable])
    shares /= shares.sum()
    return _stratified([a for a, _ in usable], shares), _stratified([b for _, b in usable], shares)


def _stratified(strata: Sequence[Moments], shares: Floats) -> Moments:
    mean = np.zeros(4)
    covariance_of_mean = np.zeros((4, 4))
    for stratum, share in zip(strata, shares, strict=True):
        mean += share * stratum.mean
        covariance_of_mean += share**2 * stratum.scatter / (stratum.users * (stratum.users - 1))
    whole = total(strata)
    scatter = covariance_of_mean * whole.users * (whole.users - 1)
    concentration = float(shares**2 @ [stratum.concentration for stratum in strata])
    return replace(whole, mean=mean, scatter=scatter, concentration=concentration)
