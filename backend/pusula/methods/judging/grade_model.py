"""Learn from the sample what the missing grades could be, and guess them many times.

A logistic regression gives each pair's expected share of the highest gain. The pairs of one list are correlated,
since a run does well or badly on a whole query. Each guess takes its own coefficients from their posterior.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from pusula.methods.judging.measures import Gains
from pusula.methods.judging.pool import PairValues, Pool
from pusula.methods.judging.predictors import Predictors, predictors_of, rough_shares
from pusula.methods.judging.sample import Sample
from pusula.methods.ranking.lists import Floats, Ints, Mask

# What is assumed before the labels speak, and how many labels or pairs of labels that is worth.
_USUAL_DISPERSION, _DISPERSION_WEIGHT = 0.6, 4
_USUAL_CORRELATION, _CORRELATION_WEIGHT = 0.25, 20
_HEAVIEST = 5
_STEPS, _LONGEST_STEP, _CONVERGED = 30, 1.5, 1e-3
_MOST_LEVELS = 9
_CELLS_AT_ONCE = 2_000_000
_FARTHEST, _GRID_STEP = 10.0, 0.025
_GRID = np.arange(-_FARTHEST, _FARTHEST + _GRID_STEP, _GRID_STEP)
_TILTS = np.sinh(np.linspace(-6, 6, 161))
_PEAKS = np.array([-6, -3, 0, 2, 4, 7, 11, 17, 28, 50])


@dataclass(frozen=True)
class _Fit:
    coefficients: Floats
    covariance: Floats
    # A share's variance, over that of a coin with the same mean.
    dispersion: float
    correlation: float


class GradeModel:
    def __init__(self, pool: Pool, sample: Sample, by_model: PairValues, gains: Floats) -> None:
        """`gains` is NaN for the pairs to guess. The model learns from the drawn pairs that have one."""
        self._gains = gains
        self._top = float(pool.levels[-1])
        is_fitted = ~np.isnan(sample.chance) & ~np.isnan(gains)
        is_open = is_fitted | np.isnan(gains)
        predictors = predictors_of(
            pool, is_open=is_open, is_fitted=is_fitted, is_covered=sample.is_covered, by_model=by_model
        )
        self._columns = predictors.columns
        self._fitted = np.flatnonzero(is_fitted)
        self._missing = np.flatnonzero(np.isnan(gains))
        self._list = 3 * pool.query + pool.side
        self._shares = gains[is_fitted] / self._top
        levels = pool.levels / self._top
        self._levels = levels if len(levels) <= _MOST_LEVELS else np.linspace(0, 1, _MOST_LEVELS)
        self._fit = _fitted(
            Predictors(predictors.columns[is_fitted], predictors.prior_spreads),
            self._shares,
            weights=_weights(pool, sample, is_fitted, is_open),
            group=np.unique(self._list[is_fitted], return_inverse=True)[1],
            is_binary=len(levels) == 2,
        )

    def expected_shares(self) -> Floats:
        return np.asarray(scipy.special.expit(self._columns @ self._fit.coefficients), np.float64)

    def guesses(self, count: int) -> Iterator[Gains]:
        """Rows with a gain for every pair, a few at a time. The same labels always give the same rows."""
        rng = np.random.default_rng(0)
        fit = self._fit
        noise = _whitened(rng.standard_normal((count, len(fit.coefficients))))
        coefficients = (fit.coefficients + noise @ np.linalg.cholesky(fit.covariance).T).astype(np.float32)
        cuts = self._cuts()
        gains_at = (self._levels * self._top).astype(np.float32)
        columns = self._columns[self._missing].T
        at_once = max(_CELLS_AT_ONCE // len(self._gains), 1)
        for start in range(0, count, at_once):
            some = coefficients[start : start + at_once]
            scores = self._list_effects(some, rng).take(self._list[self._missing], axis=1)
            scores += np.float32(np.sqrt(1 - fit.correlation)) * rng.standard_normal(scores.shape, np.float32)
            place = (((some @ columns).clip(-_FARTHEST, _FARTHEST) + _FARTHEST) / _GRID_STEP + 0.5).astype(np.intp)
            level = np.zeros(scores.shape, np.int8)
            for cut in cuts:
                level += scores > cut.take(place)
            gains = np.tile(self._gains.astype(np.float32), (len(some), 1))
            gains[:, self._missing] = gains_at.take(level)
            yield gains

    def _list_effects(self, coefficients: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        """What the pairs of each list have in common, given the labels in that list."""
        fit = self._fit
        lists, group, sizes = np.unique(self._list[self._fitted], return_inverse=True, return_counts=True)
        expected = scipy.special.expit((coefficients @ self._columns[self._fitted].T).clip(-5, 5))
        residuals = (self._shares - expected) / np.sqrt(fit.dispersion * expected * (1 - expected))
        totals = _totals(residuals.T, group).T
        spread = 1 - fit.correlation + sizes * fit.correlation
        effects = rng.standard_normal((len(coefficients), int(self._list.max()) + 1), np.float32)
        effects[:, lists] *= np.sqrt((1 - fit.correlation) / spread)
        effects[:, lists] += np.sqrt(fit.correlation) * totals / spread
        return effects * np.float32(np.sqrt(fit.correlation))

    def _cuts(self) -> NDArray[np.float32]:
        """For each log odds of the grid, the normal scores at which the level steps up.

        The levels' chances have exactly the expected mean, and about the variance of the sample.
        """
        levels = self._levels
        seen = 1 + np.bincount(np.abs(self._shares[:, None] - levels).argmin(axis=1), minlength=len(levels))
        logs = np.log(seen) + _TILTS[:, None] * levels - _PEAKS[:, None, None] * (levels - 0.5) ** 2
        chances = scipy.special.softmax(logs, axis=-1)
        means = chances @ levels
        variances = chances @ levels**2 - means**2
        expected = scipy.special.expit(self._columns[self._fitted] @ self._fit.coefficients)
        wanted = self._fit.dispersion * (expected * (1 - expected)).sum()
        misfits = [abs(np.interp(expected, *each).sum() - wanted) for each in zip(means, variances, strict=True)]
        best = int(np.argmin(misfits))
        below = chances[best].cumsum(axis=-1).T[:-1].clip(0, 1)
        on_grid = [np.interp(scipy.special.expit(_GRID), means[best], each) for each in below]
        return np.asarray(scipy.special.ndtri(on_grid), np.float32)


def _weights(pool: Pool, sample: Sample, is_fitted: Mask, is_open: Mask) -> Floats:
    """A label counts by its influence over its chance. So the estimate holds even if the regression fits badly."""
    rough = np.where(is_open, rough_shares(pool, is_open) * pool.levels[-1], pool.gains)
    weights = pool.influence(rough)[is_fitted] / sample.chance[is_fitted]
    side = pool.side[is_fitted]
    weights = (weights / (np.bincount(side, weights) / np.bincount(side).clip(1))[side]).clip(max=_HEAVIEST)
    return np.asarray(weights, np.float64)


def _fitted(predictors: Predictors, shares: Floats, *, weights: Floats, group: Ints, is_binary: bool) -> _Fit:
    """Generalised estimating equations, with a normal prior on the coefficients."""
    columns = predictors.columns.astype(np.float64)
    prior = np.diag(predictors.prior_spreads**-2.0)
    sizes = np.bincount(group)
    coefficients = np.zeros(columns.shape[1])
    dispersion = 1.0 if is_binary else _USUAL_DISPERSION
    correlation = _USUAL_CORRELATION
    for _ in range(_STEPS):
        expected = scipy.special.expit(columns @ coefficients).clip(1e-4, 1 - 1e-4)
        coin = expected * (1 - expected)
        residuals = (shares - expected) / np.sqrt(dispersion * coin)
        slopes = columns * np.sqrt(coin / dispersion)[:, None]
        # The inverse of a list's matrix of correlations, applied to its rows.
        shrink = correlation / (1 - correlation + sizes * correlation)
        weighted = slopes * weights[:, None]
        scoring = (weighted - (shrink[:, None] * _totals(weighted, group))[group]) / (1 - correlation)
        inverse = np.linalg.inv(scoring.T @ slopes + prior)
        step = inverse @ (scoring.T @ residuals - prior @ coefficients)
        coefficients = coefficients + step / max(np.abs(step).max() / _LONGEST_STEP, 1)

        freedom = max(len(shares) - np.trace(inverse @ scoring.T @ slopes), 1)
        if not is_binary:
            observed = ((shares - expected) ** 2).sum() / coin.mean()
            dispersion = min((observed + _USUAL_DISPERSION * _DISPERSION_WEIGHT) / (freedom + _DISPERSION_WEIGHT), 1)
        bounded = residuals.clip(-3, 3)
        products = ((np.bincount(group, bounded) ** 2).sum() - (bounded**2).sum()) / 2 * len(shares) / freedom
        pairs = (sizes * (sizes - 1)).sum() / 2
        correlation = (products + _USUAL_CORRELATION * _CORRELATION_WEIGHT) / (pairs + _CORRELATION_WEIGHT)
        correlation = float(np.clip(correlation, 0.02, 0.8))
        if np.abs(step).max() < _CONVERGED:
            break
    by_list = _totals(scoring, group)
    spread = (1 - correlation) * scoring.T @ scoring + correlation * by_list.T @ by_list
    return _Fit(coefficients, inverse @ (spread + prior) @ inverse.T, dispersion, correlation)


def _totals(rows: Floats, group: Ints) -> Floats:
    totals = np.zeros((int(group.max()) + 1, rows.shape[1]))
    np.add.at(totals, group, rows)
    return totals


def _whitened(noise: Floats) -> Floats:
    """With a mean of exactly 0 and a covariance of exactly 1, so that few guesses are enough."""
    return np.asarray(np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(len(noise) - 1), np.float64)
