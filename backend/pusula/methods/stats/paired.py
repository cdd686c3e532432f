"""Compare two runs on the same queries."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pusula.methods.stats.difference import Difference, Interval, Reason, Uncertainty, tested, untested
from pusula.methods.stats.moments import Floats
from pusula.methods.stats.procedure import ALPHA, Procedure

# Values closer than this, relative to their size, differ only by rounding.
ROUNDING = 1e-12
UNBOUNDED = (-math.inf, math.inf)
_SIGNS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Sample:
    """All that a t test needs of some values, so that they can stay where they are."""

    n: int
    mean: float
    # The sum of squared distances from the mean.
    squares: float
    varies: bool

    @classmethod
    def of(cls, values: Floats, scale: Floats | None = None) -> "Sample":
        if not len(values):
            return cls(0, math.nan, 0, False)
        mean = float(values.mean())
        size = np.abs(values if scale is None else scale).max()
        return cls(len(values), mean, float(((values - mean) ** 2).sum()), bool(np.ptp(values) > ROUNDING * size))

    def interval(self, alpha: float = ALPHA) -> Interval | None:
        """Student's interval for the mean; None for one value, or for values that do not vary."""
        if not self.varies:
            return None
        half_width = Procedure(alpha).multiplier(self.n, self.n - 1) * math.sqrt(self.squares / (self.n - 1) / self.n)
        return self.mean - half_width, self.mean + half_width


def mean_interval(values: Floats, alpha: float = ALPHA) -> Interval | None:
    return Sample.of(values).interval(alpha)


def compare_paired(baseline: Floats, other: Floats, alpha: float = ALPHA) -> Difference:
    base = Sample.of(baseline)
    steps = Sample.of(other - baseline, other)
    products = float(((other - baseline - steps.mean) * (baseline - base.mean)).sum())
    return compare_samples(base, Sample.of(other).mean, steps, products, alpha)


def compare_weighted(baseline: Floats, other: Floats, weights: Floats, alpha: float = ALPHA) -> Difference:
    """Weighted means. A few heavy queries are a small sample, so the t test has Kish's effective number of them."""
    baseline, other, weights = (each[weights > 0] for each in (baseline, other, weights))
    if not len(weights) or np.ptp(weights) == 0:
        return compare_paired(baseline, other, alpha)
    shares = weights / weights.sum()
    steps = other - baseline
    base = float(shares @ baseline)
    value = float(shares @ other)
    effective = 1 / float(shares @ shares)
    if not Sample.of(steps, other).varies or effective < 2:
        return untested(base, value, len(weights), Reason.ONE_OBSERVATION if effective < 2 else Reason.NO_VARIANCE)
    # A query pulls the mean towards itself, which hides that share of its own distance.
    of_step, of_base = (shares * (each - shares @ each) / np.sqrt(1 - shares) for each in (steps, baseline))
    spread = Uncertainty(float(of_step @ of_step), float(of_base @ of_base), float(of_step @ of_base), effective - 1)
    return tested(base, value, value - base, spread, len(weights), Procedure(alpha))


def compare_samples(base: Sample, value: float, steps: Sample, products: float, alpha: float = ALPHA) -> Difference:
    """The paired t test, with Fieller's interval for the lift. `products` is like `squares`, of steps and base."""
    if (n := base.n) == 0:
        return untested(None, None, 0, Reason.NO_DATA)
    if not steps.varies:
        return untested(base.mean, value, n, Reason.ONE_OBSERVATION if n == 1 else Reason.NO_VARIANCE)
    scale = n * (n - 1)
    spread = Uncertainty(
        diff=steps.squares / scale, control=base.squares / scale, covariance=products / scale, freedom=n - 1
    )
    return tested(base.mean, value, value - base.mean, spread, n, Procedure(alpha))


def clipped(interval: Interval | None, bounds: Interval) -> Interval | None:
    """The interval without its impossible values. It holds the true value exactly as often as before."""
    return interval and (max(interval[0], bounds[0]), min(interval[1], bounds[1]))


def bounded(difference: Difference, bounds: Interval) -> Difference:
    """The difference between two means that lie within `bounds`, with only possible values in its intervals."""
    lowest, highest = bounds
    widest = highest - lowest
    lifts = (-1.0, math.inf) if lowest >= 0 else UNBOUNDED
    return replace(
        difference, diff_ci=clipped(difference.diff_ci, (-widest, widest)), lift_ci=clipped(difference.lift_ci, lifts)
    )


def wins_ties_losses(baseline: Floats, other: Floats) -> tuple[int, int, int]:
    steps = _untied_steps(baseline, other)
    wins = int((steps > 0).sum())
    return wins, len(baseline) - len(steps), len(steps) - wins


def randomisation_p(baseline: Floats, other: Floats, resamples: int, seed: int) -> float | None:
    """Two-sided p from flipping the sign of each query's difference; exact when that is no more work."""
    steps = _untied_steps(baseline, other)
    n = len(steps)
    if n == 0:
        return None
    observed = abs(steps.sum()) - ROUNDING * np.abs(steps).sum()
    if n <= math.log2(resamples):
        sums = np.zeros(1)
        for step in steps:
            sums = np.concatenate([sums + step, sums - step])
        return float((np.abs(sums) >= observed).mean())
    rng = np.random.default_rng(seed)
    block = max(_SIGNS_AT_ONCE // n, 1)
    as_extreme = 0
    for done in range(0, resamples, block):
        random_bytes = rng.integers(256, size=(min(block, resamples - done), -(-n // 8)), dtype=np.uint8)
        flipped = np.unpackbits(random_bytes, axis=1, count=n)
        as_extreme += int((np.abs(steps.sum() - 2 * (flipped @ steps)) >= observed).sum())
    return (as_extreme + 1) / (resamples + 1)


def _untied_steps(baseline: Floats, other: Floats) -> Floats:
    steps = other - baseline
    return steps[np.abs(steps) > ROUNDING * np.maximum(np.abs(baseline), np.abs(other))]
