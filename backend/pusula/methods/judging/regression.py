"""A logistic regression of each label's share of the highest gain, for a small weighted sample."""

from dataclasses import dataclass

import numpy as np
import scipy

from pusula.methods.ranking.lists import Floats, Ints

# What is assumed before the labels speak, and how many labels that is worth.
_USUAL_DISPERSION, _DISPERSION_WEIGHT = 0.6, 4
_STEPS, _LONGEST_STEP, _CONVERGED = 30, 1.5, 1e-3


@dataclass(frozen=True)
class Regression:
    coefficients: Floats
    # A share's variance, over that of a coin with the same mean.
    dispersion: float
    # How each label's standardised residual moves the coefficients, and what the prior adds to their covariance.
    pulls: Floats
    of_prior: Floats

    def covariance(self, group: Ints, correlation: float) -> Floats:
        """If the labels of one `group` are correlated."""
        by_group = totals(self.pulls, group)
        return (1 - correlation) * self.pulls.T @ self.pulls + correlation * by_group.T @ by_group + self.of_prior


def regress(columns: Floats, shares: Floats, *, weights: Floats, prior_spreads: Floats, is_binary: bool) -> Regression:
    """Quasi-likelihood, with a normal prior around 0 on each coefficient."""
    prior = np.diag(prior_spreads**-2.0)
    weighted = columns * weights[:, None]
    coefficients = np.zeros(columns.shape[1])
    dispersion = 1.0 if is_binary else _USUAL_DISPERSION
    for _ in range(_STEPS):
        expected = scipy.special.expit(columns @ coefficients).clip(1e-4, 1 - 1e-4)
        coin = expected * (1 - expected)
        information = (weighted.T * coin) @ columns / dispersion
        inverse = np.linalg.inv(information + prior)
        step = inverse @ (weighted.T @ (shares - expected) / dispersion - prior @ coefficients)
        coefficients = coefficients + step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        if not is_binary:
            freedom = max(len(shares) - np.trace(inverse @ information), 1)
            observed = weights @ (shares - expected) ** 2 / coin.mean()
            dispersion = min((observed + _USUAL_DISPERSION * _DISPERSION_WEIGHT) / (freedom + _DISPERSION_WEIGHT), 1)
        if np.abs(step).max() < _CONVERGED:
            break
    pulls = (weighted * np.sqrt(coin / dispersion)[:, None]) @ inverse
    return Regression(coefficients, dispersion, pulls, inverse @ prior @ inverse)


def totals(rows: Floats, group: Ints) -> Floats:
    """The sum of each group's rows. The groups are numbered from 0, and none is empty."""
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    return np.add.reduceat(rows[order], starts)
