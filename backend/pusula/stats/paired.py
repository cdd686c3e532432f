"""Compare two runs on the same queries."""

import math

import numpy as np

from pusula.stats.difference import Difference, Interval, Reason, Uncertainty, tested, untested
from pusula.stats.moments import Floats
from pusula.stats.procedure import ALPHA, Procedure

# Values closer than this, relative to their size, differ only by rounding.
_ROUNDING = 1e-12
_SIGNS_AT_ONCE = 4_000_000


def mean_interval(values: Floats, alpha: float = ALPHA) -> Interval | None:
    """Student's interval for a mean; None for one value, or for values that do not vary."""
    if len(values) < 2 or _constant(values, values):
        return None
    n = len(values)
    half_width = Procedure(alpha).multiplier(n, n - 1) * float(values.std(ddof=1)) / math.sqrt(n)
    mean = float(values.mean())
    return mean - half_width, mean + half_width


def compare_paired(baseline: Floats, other: Floats, alpha: float = ALPHA) -> Difference:
    """The paired t test, with Fieller's interval for the lift."""
    n = len(baseline)
    if n == 0:
        return untested(None, None, 0, Reason.NO_DATA)
    base, value = float(baseline.mean()), float(other.mean())
    if n == 1:
        return untested(base, value, n, Reason.ONE_OBSERVATION)
    steps = other - baseline
    if _constant(steps, other):
        return untested(base, value, n, Reason.NO_VARIANCE)
    centred_steps, centred_base = steps - (value - base), baseline - base
    scale = n * (n - 1)
    spread = Uncertainty(
        diff=float((centred_steps**2).sum()) / scale,
        control=float((centred_base**2).sum()) / scale,
        covariance=float((centred_steps * centred_base).sum()) / scale,
        freedom=n - 1,
    )
    return tested(base, value, value - base, spread, n, Procedure(alpha))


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
    observed = abs(steps.sum()) - _ROUNDING * np.abs(steps).sum()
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
    return steps[np.abs(steps) > _ROUNDING * np.maximum(np.abs(baseline), np.abs(other))]


def _constant(values: Floats, scale: Floats) -> bool:
    return bool(np.ptp(values) <= _ROUNDING * np.abs(scale).max())
