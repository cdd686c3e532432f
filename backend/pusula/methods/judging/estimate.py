"""The difference that labelling both runs' lists in full would give, from a sample of the labels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from pusula.methods.judging.grade_model import GradeModel
from pusula.methods.judging.pool import PairValues, Pool
from pusula.methods.judging.sample import Sample
from pusula.methods.offline.outcomes import PairedTest
from pusula.methods.ranking.lists import Floats
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.procedure import ALPHA

# With fewer, only the lowest and the highest possible grades say anything.
FEWEST_LABELS = 20
# Users look after each round and stop at the first answer. These widen the two standard errors to pay for that.
WIDENING_OF_LABELS = 1.35
WIDENING_OF_QUERIES = 1.15
# A smaller sample knows its own spread poorly, and more looks will follow it. So it needs stronger evidence.
STEADY_LABELS = 50
# From this share of skipped pairs on, they are allowed any grade. Fewer get that allowance in proportion.
_MANY_SKIPPED = 0.25
_FEWEST_GUESSES, _MOST_GUESSES, _CELLS = 32, 128, 2_000_000
_LEAST_VARIANCE = 1e-18


@dataclass(frozen=True, kw_only=True)
class Estimate:
    diff: float
    baseline_mean: float
    ci: Interval | None
    p: float
    # The variance of the mean over queries, if every grade were known.
    of_queries: float
    # The variance that the missing grades add. None if there are too few labels to say.
    of_labels: float | None
    # Where the difference would probably lie with every label.
    with_all_labels: Interval
    # With every label, a difference beyond this would be significant.
    margin: float


@dataclass(frozen=True)
class _Guessed:
    diff: float
    baseline_mean: float
    of_queries: float
    of_labels: float


def estimate(pool: Pool, sample: Sample, by_model: PairValues) -> Estimate:
    if not pool.is_missing.any():
        return _exact(pool, pool.gains)
    bounds = _within_bounds(pool)
    if sample.size < FEWEST_LABELS or pool.queries < 2:
        return bounds
    guessed = _guessed(pool, sample, by_model, pool.gains)
    shift, doubts = _doubts(pool, sample, by_model, guessed.diff)
    lowest, highest = bounds.with_all_labels
    diff = float(np.clip(guessed.diff + shift, lowest, highest))
    low, high = (float(np.clip(guessed.diff + each, lowest, highest)) for each in doubts)

    of_queries = WIDENING_OF_QUERIES**2 * guessed.of_queries
    of_labels = WIDENING_OF_LABELS**2 * max(STEADY_LABELS / sample.size, 1) * guessed.of_labels
    error = math.sqrt(of_queries + of_labels)
    freedom = error**4 / (of_queries**2 / (pool.queries - 1) + of_labels**2 / (sample.size - 1))
    reach = _multiplier(freedom) * error
    p = 2 * float(scipy.special.stdtr(freedom, -max(low, -high, 0) / error))
    # The bounds are sure, so they can only narrow it.
    outer = bounds.ci or (-math.inf, math.inf)
    label_reach = _multiplier(sample.size - 1) * math.sqrt(guessed.of_labels)
    return Estimate(
        diff=diff,
        baseline_mean=guessed.baseline_mean,
        ci=(max(low - reach, outer[0]), min(high + reach, outer[1])),
        p=min(p, bounds.p),
        of_queries=guessed.of_queries,
        of_labels=guessed.of_labels,
        with_all_labels=(max(low - label_reach, lowest), min(high + label_reach, highest)),
        margin=_multiplier(pool.queries - 1) * math.sqrt(guessed.of_queries),
    )


def _multiplier(freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - ALPHA / 2))


def _exact(pool: Pool, gains: Floats) -> Estimate:
    """As `pusula eval` has it."""
    baseline, other = (each.astype(np.float64) for each in pool.values(gains))
    difference, (wins, _, losses) = PairedTest().compare(baseline, other)
    diff = difference.diff or 0.0
    by_signs = min(2 * float(scipy.special.bdtr(min(wins, losses), wins + losses, 0.5)), 1)
    return Estimate(
        diff=diff,
        baseline_mean=float(baseline.mean()),
        ci=difference.diff_ci,
        p=by_signs if difference.p is None else difference.p,
        of_queries=float((other - baseline).var(ddof=1) / pool.queries) if pool.queries > 1 else 0,
        of_labels=0,
        with_all_labels=(diff, diff),
        margin=difference.diff_ci[1] - diff if difference.diff_ci else 0,
    )


def _within_bounds(pool: Pool) -> Estimate:
    """From the missing grades that are worst for the run, to those that are best for it."""
    top = pool.levels[-1]
    baseline, other = pool.slopes(np.where(pool.is_missing, top / 2, pool.gains))
    highs = [baseline > other, other > baseline]
    # An item in both lists can hide a difference further down, whichever run has it first.
    if (is_shared := pool.is_missing & (pool.side == 2)).any():
        highs += [each | is_shared for each in highs]
    middle = _exact(pool, np.where(pool.is_missing, top / 2, pool.gains))
    cases = [middle, *(_exact(pool, np.where(pool.is_missing, top * is_high, pool.gains)) for is_high in highs)]
    diffs = [each.diff for each in cases]
    ends = [end for each in cases for end in each.ci or each.with_all_labels]
    return replace(
        middle,
        ci=(min(ends), max(ends)) if pool.queries > 1 else None,
        p=max(each.p for each in cases) if min(diffs) > 0 or max(diffs) < 0 else 1.0,
        of_labels=None,
        with_all_labels=(min(diffs), max(diffs)),
        margin=min(each.margin for each in cases),
    )


def _guessed(pool: Pool, sample: Sample, by_model: PairValues, gains: Floats) -> _Guessed:
    """Multiple imputation, combined by Rubin's rules."""
    if not np.isnan(gains).any():
        exact = _exact(pool, gains)
        return _Guessed(exact.diff, exact.baseline_mean, exact.of_queries, 0)
    count = min(max(_CELLS // len(pool), _FEWEST_GUESSES), _MOST_GUESSES)
    parts = []
    for guesses in GradeModel(pool, sample, by_model, gains).guesses(count):
        baseline, other = (each.astype(np.float64) for each in pool.values(guesses))
        steps = other - baseline
        parts.append([steps.mean(axis=1), steps.var(axis=1, ddof=1), baseline.mean(axis=1)])
    diffs, variances, baselines = np.concatenate(parts, axis=1)
    return _Guessed(
        diff=float(diffs.mean()),
        baseline_mean=float(baselines.mean()),
        of_queries=max(float(variances.mean()) / pool.queries, _LEAST_VARIANCE),
        of_labels=float(diffs.var(ddof=1)) * (1 + 1 / count),
    )


def _doubts(pool: Pool, sample: Sample, by_model: PairValues, diff: float) -> tuple[float, Interval]:
    """How far to move the estimate, and how far it could be off, because people chose some of the labels."""
    shift = 0.0
    if sample.is_picked.any():
        # The sample already stands for the picked pairs. If they were picked for being good, they would count twice.
        without = _guessed(pool, sample, by_model, np.where(sample.is_picked, np.nan, pool.gains))
        shift = sample.share_before_picks * (without.diff - diff)
    moves = [0.0]
    if skipped := int(sample.is_skipped.sum()):
        allowance = min(skipped / (skipped + sample.size) / _MANY_SKIPPED, 1)
        top = pool.levels[-1]
        baseline, other = pool.slopes(np.where(pool.is_missing, top / 2, pool.gains))
        for is_high in (baseline > other, other > baseline):
            extreme = _guessed(pool, sample, by_model, np.where(sample.is_skipped, top * is_high, pool.gains))
            moves.append(allowance * (extreme.diff - diff))
    return shift, (min(moves) + min(shift, 0), max(moves) + max(shift, 0))
