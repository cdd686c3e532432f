"""What past experiments say of the next. Lifts are on the log scale: y ~ N(a + b·x, τ² + s²), over a grid of τ."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import Floats

FEWEST_EXPERIMENTS = 8
_GRID = 2.0 ** (np.arange(-40, 17) / 4)
# One experiment in twenty is unlike the rest, by three times their spread.
_SURPRISES = 0.05
_SURPRISE_VARIANCE = 9
# An outlier is this many times further from the median than three experiments in four. For normal data, that is 7 sd.
_FAR = 6
# An offline lift within about 25% of the median one is never an outlier.
_NEVER_FAR = 0.22


@dataclass(frozen=True)
class Mixture:
    """Of normal distributions. The weights add up to 1."""

    weights: Floats
    means: Floats
    variances: Floats

    @property
    def mean(self) -> float:
        return float(self.weights @ self.means)

    @property
    def variance(self) -> float:
        return float(self.weights @ (self.variances + (self.means - self.mean) ** 2))

    def above(self, level: float) -> float:
        return float(self.weights @ scipy.special.ndtr((self.means - level) / np.sqrt(self.variances)))

    def interval(self, mass: float) -> Interval:
        return self._quantile((1 - mass) / 2), self._quantile((1 + mass) / 2)

    def given(self, measured: float, error: float) -> "Mixture":
        """The true value, once it has been measured with this standard error."""
        both = self.variances + error**2
        trust = self.variances / both
        with np.errstate(divide="ignore"):
            fit = np.log(self.weights) - np.log(both) / 2 - (measured - self.means) ** 2 / (2 * both)
        return Mixture(_shares(fit), self.means + trust * (measured - self.means), trust * error**2)

    def _quantile(self, share: float) -> float:
        """It lies between the lowest and the highest of the components' own."""
        each = self.means + scipy.special.ndtri(share) * np.sqrt(self.variances)
        low = float(each.min())
        high = float(each.max())
        for _ in range(45):
            middle = (low + high) / 2
            low, high = (middle, high) if 1 - self.above(middle) < share else (low, middle)
        return (low + high) / 2


@dataclass(frozen=True)
class Line:
    """The fit at each τ of the grid. With no x, the slope is 0 and its precision is infinite."""

    weights: Floats
    centre: Floats
    level: Floats
    slopes: Floats
    precision: Floats
    # Of a new experiment at the centre.
    variances: Floats
    scale: float

    def at(self, x: float = 0) -> Mixture:
        means = self.level + self.slopes * (x - self.centre)
        variances = self.variances + (x - self.centre) ** 2 / self.precision
        return Mixture(
            np.concatenate([(1 - _SURPRISES) * self.weights, _SURPRISES * self.weights]),
            np.tile(means, 2),
            np.concatenate([variances, variances + _SURPRISE_VARIANCE * self.scale**2]),
        )

    @property
    def slope(self) -> Mixture:
        return Mixture(self.weights, self.slopes, 1 / self.precision)


def outliers(y: Floats, errors: Floats, x: Floats) -> NDArray[np.bool_]:
    """Experiments far from the rest, in x or from Siegel's repeated-median line. One could set the whole fit."""

    def is_far(values: Floats, least: Floats | float) -> NDArray[np.bool_]:
        distances = np.abs(values - np.median(values))
        return np.asarray(distances > np.maximum(_FAR * np.quantile(distances, 0.75, method="lower"), least))

    is_apart = is_far(x, _NEVER_FAR)
    steps, rises = (each[~is_apart, None] - each[~is_apart] for each in (x, y))
    slopes = [
        np.median(rise[step != 0] / step[step != 0]) for step, rise in zip(steps, rises, strict=True) if step.any()
    ]
    return is_apart | is_far(y - (np.median(slopes) if slopes else 0) * x, _FAR * errors)


def fit_line(y: Floats, errors: Floats, x: Floats | None = None, *, surprise: float = 0) -> Line:
    """Every error must be above 0, and `x` must vary. `surprise` is the spread of y with its outliers."""
    scale = max(float(y.std(ddof=1)), float(np.median(errors)))
    tau = scale * _GRID
    w = 1 / (tau[:, None] ** 2 + errors**2)
    total = w.sum(axis=1)
    level = w @ y / total
    centre = np.zeros(len(tau))
    slopes = np.zeros(len(tau))
    precision = np.full(len(tau), np.inf)
    residuals = y - level[:, None]
    evidence = np.log(w).sum(axis=1) - np.log(total)
    if x is not None:
        centre = w @ x / total
        steps = x - centre[:, None]
        precision = (w * steps**2).sum(axis=1)
        slopes = (w * steps * residuals).sum(axis=1) / precision
        residuals = residuals - slopes[:, None] * steps
        evidence = evidence - np.log(precision)
    fit = np.log(tau / (scale**2 + tau**2)) + (evidence - (w * residuals**2).sum(axis=1)) / 2
    return Line(_shares(fit), centre, level, slopes, precision, tau**2 + 1 / total, max(scale, surprise))


def _shares(logarithms: Floats) -> Floats:
    weights = np.exp(logarithms - logarithms.max())
    return np.asarray(weights / weights.sum(), np.float64)
