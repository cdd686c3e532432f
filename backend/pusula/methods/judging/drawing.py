"""Choose the pairs to label."""

from collections.abc import Sequence

import numpy as np

from pusula.methods.judging.estimate import FEWEST_LABELS
from pusula.methods.judging.grade_model import GradeModel
from pusula.methods.judging.pool import PairValues, Pool
from pusula.methods.judging.predictors import rough_shares
from pusula.methods.judging.sample import Draw, sample_of
from pusula.methods.ranking.lists import Floats, Ints

# No grade is taken to be surer than this share of the highest gain would make it.
_SUREST = 0.15


def priorities(pools: Sequence[Pool], draws: Sequence[Draw], by_model: PairValues) -> PairValues:
    """For each unjudged pair, how far it can move the differences, times how unsure its grade is."""
    keys = []
    squares = []
    for pool in (pool for pool in pools if pool.is_missing.any()):
        sample = sample_of(pool, draws)
        is_missing = pool.is_missing
        if sample.size >= FEWEST_LABELS:
            shares = GradeModel(pool, sample, by_model, pool.gains).expected_shares()
        else:
            # The known grades may be those of a much better or worse run.
            shares = (rough_shares(pool, is_missing) + 0.5) / 2
        shares = shares.clip(_SUREST, 1 - _SUREST)
        influence = pool.influence(np.where(is_missing, shares * pool.levels[-1], pool.gains))
        keys.append(pool.keys[is_missing])
        squares.append((influence**2 * shares * (1 - shares))[is_missing])
    distinct, place = np.unique(np.concatenate([np.zeros(0, np.int64), *keys]), return_inverse=True)
    return PairValues(distinct, np.sqrt(np.bincount(place, np.concatenate([np.zeros(0), *squares]))))


def draw_pairs(candidates: PairValues, count: int, seed: int) -> tuple[Ints, Floats]:
    """The keys of up to `count` pairs in random order, and the chance that each had.

    Each pair waits for an exponential time, at the rate of its priority, and the first to arrive are drawn.
    """
    rates = candidates.values
    rng = np.random.default_rng([seed, len(rates)])
    if count >= len(rates):
        return rng.permutation(candidates.keys), np.ones(len(rates))
    arrivals = rng.exponential(size=len(rates)) / rates
    first = np.argpartition(arrivals, count)
    rows = rng.permutation(np.sort(first[:count]))
    return candidates.keys[rows], -np.expm1(-rates[rows] * arrivals[first[count]])
