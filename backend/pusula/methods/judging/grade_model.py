"""Learn from the sample what the missing grades could be, and guess them many times.

A regression gives each pair's expected gain. A normal score then picks its level. The pairs of one list share a part
of their score, since a run does well or badly on a whole query. Each guess takes its own coefficients and its own
size of that part from their posterior.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy
from numpy.typing import NDArray

from pusula.methods.judging.measures import Gains
from pusula.methods.judging.pool import PairValues, Pool
from pusula.methods.judging.predictors import predictors_of
from pusula.methods.judging.regression import regress, totals
from pusula.methods.judging.sample import Sample
from pusula.methods.ranking.lists import Floats, Ints, Mask

_HEAVIEST = 5
_MOST_LEVELS = 9
_CELLS_AT_ONCE = 2_000_000
# Log odds.
_FARTHEST, _GRID_STEP = 10.0, 0.025
_GRID = np.linspace(-_FARTHEST, _FARTHEST, round(2 * _FARTHEST / _GRID_STEP) + 1)
# A distribution over the levels is the sample's, tilted to one end, and made more or less peaked.
_TILTS = np.sinh(np.linspace(-6, 6, 161))
_PEAKS = np.array([-6, -3, 0, 2, 4, 7, 11, 17, 28, 50])
# The values that a list's part of the score, and the correlation that it makes, can take.
_EFFECTS = np.linspace(-3, 3, 19)
_CORRELATIONS = np.linspace(0.025, 0.925, 19)
# The prior of the correlation. Its centre moves to what the lists that were already judged show.
_USUAL_CORRELATION, _CORRELATION_WEIGHT, _CORRELATION_SPREAD = 0.3, 50, 0.17
# The mean of expit(x + noise) is about expit(x / sqrt(1 + this × the noise's variance)).
_FLATTENING = 0.346


class GradeModel:
    def __init__(self, pool: Pool, sample: Sample, by_model: PairValues, gains: Floats) -> None:
        """`gains` is NaN for the pairs to guess. The model learns from the drawn pairs that have one."""
        is_fitted = ~np.isnan(sample.chance) & ~np.isnan(gains)
        is_open = is_fitted | np.isnan(gains)
        self._gains = gains
        self._top = float(pool.levels[-1])
        self._predictors = predictors_of(
            pool, is_open=is_open, is_fitted=is_fitted, is_covered=sample.is_covered, by_model=by_model
        )
        self._fitted = self._predictors.columns[is_fitted]
        self._missing = np.flatnonzero(np.isnan(gains))
        # A pair in both lists counts as the other run's.
        lists = 2 * pool.query + (pool.side > 0)
        self._list = np.unique(lists[is_open], return_inverse=True)[1]
        self._sampled_lists, self._group = np.unique(self._list[is_fitted[is_open]], return_inverse=True)
        self._list_of_missing = self._list[~is_fitted[is_open]]
        self._known_correlation = _correlation_in_lists(pool, ~is_open)
        shares = gains[is_fitted] / self._top
        levels = pool.levels / self._top
        self._levels = levels if len(levels) <= _MOST_LEVELS else np.linspace(0, 1, _MOST_LEVELS)
        self._level = np.abs(shares[:, None] - self._levels).argmin(axis=1)
        fit = partial(
            regress,
            self._fitted.astype(np.float64),
            shares,
            prior_spreads=self._predictors.prior_spreads,
            is_binary=len(levels) == 2,
        )
        # A pair's influence depends on the other grades of its query, so the weights need a first fit.
        self._fit = fit(weights=np.ones(len(shares)))
        influence = pool.influence(np.where(is_open, self.expected_shares() * self._top, gains))
        self._fit = fit(weights=_weights(influence[is_fitted], sample.chance[is_fitted], pool.side[is_fitted]))

    def expected_shares(self) -> Floats:
        return np.asarray(scipy.special.expit(self._predictors.columns @ self._fit.coefficients), np.float64)

    def guesses(self, count: int) -> Iterator[Gains]:
        """Rows with a gain for every pair, a few at a time. The same labels always give the same rows."""
        rng = np.random.default_rng(0)
        cuts = self._cuts()
        kept = self._share_kept(cuts)
        correlations = self._correlations(cuts, kept, count)
        usual = float(correlations.mean())
        covariance = self._fit.covariance(self._group, kept * usual + (1 - kept) * usual**2)
        noise = _whitened(rng.standard_normal((count, len(covariance)))) @ np.linalg.cholesky(covariance).T
        columns = self._predictors.columns[self._missing]
        of_missing, of_fitted = (self._log_odds(each, covariance) for each in (columns, self._fitted))
        gains_at = (self._levels * self._top).astype(np.float32)
        at_once = max(_CELLS_AT_ONCE // (len(self._gains) + len(self._group) * len(_EFFECTS)), 1)
        for start in range(0, count, at_once):
            shifts = noise[start : start + at_once].astype(np.float32)
            correlation = correlations[start : start + at_once, None]
            effects = self._list_effects(cuts, of_fitted + shifts @ self._fitted.T, correlation, rng)
            scores = (effects * np.sqrt(correlation)).astype(np.float32).take(self._list_of_missing, axis=1)
            scores += np.sqrt(1 - correlation).astype(np.float32) * rng.standard_normal(scores.shape, np.float32)
            place = _on_grid(of_missing + shifts @ columns.T)
            level = np.zeros(scores.shape, np.int8)
            for cut in cuts[1:-1]:
                level += scores > cut.take(place)
            gains = np.tile(self._gains.astype(np.float32), (len(shifts), 1))
            gains[:, self._missing] = gains_at.take(level)
            yield gains

    def _log_odds(self, columns: NDArray[np.float32], covariance: Floats) -> NDArray[np.float32]:
        """Noise in the slopes would pull every mean towards the middle of the scale, so this starts farther out."""
        slopes = slice(self._predictors.strata, None)
        variances = ((columns[:, slopes] @ covariance[slopes, slopes]) * columns[:, slopes]).sum(axis=1)
        return np.asarray(columns @ self._fit.coefficients * np.sqrt(1 + _FLATTENING * variances), np.float32)

    def _likelihoods(self, cuts: Gains, log_odds: Gains, correlation: Floats) -> Floats:
        """For each sampled list, row of `correlation` and value of the list's effect: its chance, with the labels'."""
        place = _on_grid(log_odds)
        shared = (np.sqrt(correlation) * _EFFECTS).astype(np.float32)
        own = np.sqrt(1 - correlation).astype(np.float32)
        low, high = (
            scipy.special.ndtr((cuts[level, place].T[:, :, None] - shared) / own)
            for level in (self._level, self._level + 1)
        )
        logs = totals(np.log((high - low).clip(1e-6)), self._group).astype(np.float64) - _EFFECTS**2 / 2
        return np.asarray(logs, np.float64)

    def _correlations(self, cuts: Gains, kept: float, count: int) -> Floats:
        """Evenly spaced quantiles of the posterior."""
        log_odds = (self._fitted @ self._fit.coefficients)[None]
        logs = scipy.special.logsumexp(self._likelihoods(cuts, log_odds, _CORRELATIONS[:, None]), axis=-1).sum(axis=0)
        of_gains = kept * _CORRELATIONS + (1 - kept) * _CORRELATIONS**2
        centre = np.interp(self._known_correlation, of_gains, _CORRELATIONS)
        chances = scipy.special.softmax(logs - ((_CORRELATIONS - centre) / _CORRELATION_SPREAD) ** 2 / 2)
        return _CORRELATIONS[np.searchsorted(chances.cumsum(), (np.arange(count) + 0.5) / count)]

    def _list_effects(self, cuts: Gains, log_odds: Gains, correlation: Floats, rng: np.random.Generator) -> Floats:
        """What the pairs of each list have in common, given the labels in that list."""
        effects = rng.standard_normal((len(correlation), int(self._list.max()) + 1))
        below = scipy.special.softmax(self._likelihoods(cuts, log_odds, correlation), axis=-1).cumsum(axis=-1)
        chosen = (below[..., :-1] < rng.random((*below.shape[:-1], 1))).sum(axis=-1)
        effects[:, self._sampled_lists] = _EFFECTS[chosen].T
        return effects

    def _cuts(self) -> Gains:
        """For each log odds of the grid, the scores between which each level lies.

        The levels' chances have exactly the expected mean, and about the variance of the sample.
        """
        levels = self._levels
        seen = 1 + np.bincount(self._level, minlength=len(levels))
        logs = np.log(seen) + _TILTS[:, None] * levels - _PEAKS[:, None, None] * (levels - 0.5) ** 2
        chances = scipy.special.softmax(logs, axis=-1)
        means = chances @ levels
        variances = chances @ levels**2 - means**2
        expected = scipy.special.expit(self._fitted @ self._fit.coefficients)
        wanted = self._fit.dispersion * (expected * (1 - expected)).sum()
        misfits = [abs(np.interp(expected, *each).sum() - wanted) for each in zip(means, variances, strict=True)]
        best = int(np.argmin(misfits))
        below = chances[best].cumsum(axis=-1).T[:-1].clip(0, 1)
        on_grid = [np.interp(scipy.special.expit(_GRID), means[best], each) for each in below]
        return np.asarray(scipy.special.ndtri([np.zeros(len(_GRID)), *on_grid, np.ones(len(_GRID))]), np.float32)

    def _share_kept(self, cuts: Gains) -> float:
        """The squared correlation of a score with its gain. Gains are less correlated than their scores."""
        log_odds = self._fitted @ self._fit.coefficients
        densities = np.exp(-(cuts[1:-1, _on_grid(log_odds)] ** 2) / 2) / np.sqrt(2 * np.pi)
        expected = scipy.special.expit(log_odds)
        variance = self._fit.dispersion * (expected * (1 - expected)).sum()
        return float(np.clip(((np.diff(self._levels) @ densities) ** 2).sum() / variance, 0.1, 1))


def _on_grid(log_odds: Gains) -> Ints:
    return np.asarray((log_odds.clip(-_FARTHEST, _FARTHEST) + _FARTHEST) / _GRID_STEP + 0.5, np.int64)


def _correlation_in_lists(pool: Pool, is_known: Mask) -> float:
    """Between two gains of one list."""
    side, row = np.nonzero((pool.rank > 0) & is_known)
    if not len(row) or not np.ptp(pool.gains[row]):
        return _USUAL_CORRELATION
    lists = 2 * pool.query[row] + side
    scores = (pool.gains[row] - pool.gains[row].mean()) / pool.gains[row].std()
    sizes = np.bincount(lists)
    products = (np.bincount(lists, scores) ** 2).sum() - len(scores)
    pairs = (sizes * (sizes - 1)).sum()
    return float((products + _USUAL_CORRELATION * _CORRELATION_WEIGHT) / (pairs + _CORRELATION_WEIGHT))


def _weights(influence: Floats, chance: Floats, side: Ints) -> Floats:
    """A label counts by its influence over its chance. So the estimate holds even if the regression fits badly."""
    weights = influence / chance
    means = np.bincount(side, weights) / np.bincount(side).clip(1)
    return np.asarray((weights / means[side]).clip(max=_HEAVIEST), np.float64)


def _whitened(noise: Floats) -> Floats:
    """With a mean of exactly 0 and a covariance of exactly 1, so that few guesses are enough."""
    return np.asarray(np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(len(noise) - 1), np.float64)
