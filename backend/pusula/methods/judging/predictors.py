"""What is known about a pair before anyone grades it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pusula.methods.judging.pool import PairValues, Pool, positions
from pusula.methods.ranking.lists import Floats, Ints, Mask

# How far each kind of predictor may move the log odds, as the standard deviation of its prior.
_OF_STRATUM, _OF_MODEL, _OF_OTHERS = 3.0, 1.0, 0.4
# A predictor is used only if it differs from its usual value on so many labelled pairs.
_FEWEST_DIFFERENT = 5
_MOST_DEVIATIONS = 3


@dataclass(frozen=True)
class Predictors:
    # A row for each of the pool's pairs.
    columns: NDArray[np.float32]
    prior_spreads: Floats
    # The first so many columns each mark a kind of pair. The others have a slope.
    strata: int


def rough_shares(pool: Pool, is_hidden: Mask) -> Floats:
    """For each pair, the mean of its query's known gains, as a share of the highest gain."""
    query, _, shares = _known(pool, is_hidden)
    return _shrunk_means(query, shares, pool.queries)[pool.query]


def predictors_of(pool: Pool, *, is_open: Mask, is_fitted: Mask, is_covered: Mask, by_model: PairValues) -> Predictors:
    """Nothing here reads the grade of a pair that `is_open`: the missing ones, and the sample that `is_fitted`."""
    query, item, shares = _known(pool, is_open)
    best = np.zeros(pool.queries)
    np.maximum.at(best, query, shares)
    # A pair in both lists counts as the other run's.
    own_list = pool.query + pool.queries * (pool.side > 0)
    side, row = np.nonzero((pool.rank > 0) & ~is_open)
    judged_list = pool.query[row] + pool.queries * side
    listed_shares = pool.gains[row] / pool.levels[-1]
    others = [
        np.log(np.where(pool.rank > 0, pool.rank, np.inf).min(axis=0)),
        _shrunk_means(query, shares, pool.queries)[pool.query],
        best[pool.query],
        _shrunk_means(item, shares, len(pool.collection.items))[pool.item],
        _shrunk_means(judged_list, listed_shares, 2 * pool.queries)[own_list],
        np.sqrt(np.bincount(judged_list, minlength=2 * pool.queries))[own_list],
    ]
    guesses = by_model.at(pool.keys)
    candidates = [(each, _OF_OTHERS) for each in others]
    if np.isfinite(guesses[is_fitted]).sum() >= _FEWEST_DIFFERENT:
        guessed = pool.gains_of(guesses)
        errors = (guessed - pool.gains) / pool.levels[-1]
        is_checked = ~is_open & ~np.isnan(errors)
        candidates += [
            (guesses, _OF_MODEL),
            (np.isnan(guesses).astype(np.float64), _OF_OTHERS),
            (_shrunk_means(pool.query[is_checked], errors[is_checked], pool.queries)[pool.query], _OF_OTHERS),
        ]
        if not np.array_equal(guessed, guesses, equal_nan=True):
            candidates.append((guessed, _OF_MODEL))

    # Each run's own pairs have their own mean, so nothing that favours one run can pass into the estimate.
    stratum = pool.side + 3 * ~is_covered
    strata = np.flatnonzero(np.bincount(stratum[is_open]))
    usable = [(values, spread) for values, spread in candidates if _varies(values[is_fitted])]
    columns = [stratum == each for each in strata]
    columns += [_standardised(values, stratum, is_open) for values, _ in usable]
    spreads = [_OF_STRATUM] * len(strata) + [spread for _, spread in usable]
    return Predictors(np.stack(columns, axis=1, dtype=np.float32), np.array(spreads), len(strata))


def _known(pool: Pool, is_hidden: Mask) -> tuple[Ints, Ints, Floats]:
    """The query, the item and the share of the highest gain, for the ground truth's other pairs."""
    grades = pool.collection.grades
    rows = positions(grades.keys, pool.keys[is_hidden]) < 0
    query, item = np.divmod(grades.keys[rows], len(pool.collection.items))
    return query, item, pool.gains_of(grades.values[rows]) / pool.levels[-1]


def _shrunk_means(group: Ints, values: Floats, groups: int) -> Floats:
    """As if each group also had two values at the overall mean."""
    overall = values.mean() if len(values) else 0.5
    totals = np.bincount(group, values - overall, groups)
    return np.asarray(overall + totals / (np.bincount(group, minlength=groups) + 2), np.float64)


def _varies(values: Floats) -> bool:
    counts = np.unique(values[~np.isnan(values)].round(9), return_counts=True)[1]
    return bool(counts.sum() - counts.max(initial=0) >= _FEWEST_DIFFERENT)


def _standardised(values: Floats, stratum: Ints, is_open: Mask) -> Floats:
    """Around the mean of each stratum's open pairs. An unknown value is that mean."""
    rows = is_open & ~np.isnan(values)
    size = int(stratum.max()) + 1
    means = np.bincount(stratum[rows], values[rows], size) / np.bincount(stratum[rows], minlength=size).clip(1)
    centred = np.nan_to_num(values - means[stratum])
    return np.asarray((centred / max(centred[rows].std(), 1e-9)).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), np.float64)
