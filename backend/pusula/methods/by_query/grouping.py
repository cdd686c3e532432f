"""Ways to divide queries into groups. None of them looks at what users did with a list."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import Codes, Floats, Ints, Mask, pair_keys, places

GROUPS = ("better", "worse", "tied", "same_list", "not_in_truth")
BETTER, WORSE, TIED, SAME_LIST, NOT_IN_TRUTH = range(len(GROUPS))
FREQUENCIES = ("head", "torso", "tail")
# The label of a query that is in no group.
LEFT_OUT = -1

# A smaller offline difference is rounding error.
_ROUNDING = 1e-12
_BANDS_EACH_WAY = 4


@dataclass(frozen=True)
class Division:
    """A label for each query's code: the place of its group among the `names`, or LEFT_OUT."""

    labels: Codes
    names: Sequence[str]


def differences(treatment: Floats, control: Floats) -> Floats:
    """Each query's offline difference. It is NaN where either has no score."""
    difference = treatment - control
    return np.where(np.abs(difference) < _ROUNDING, 0.0, difference)


def by_offline_result(gain: Floats, is_same: Mask) -> Division:
    """`gain` is positive where the treatment is better offline, and NaN for a query that the offline side lacks."""
    labels = np.select([np.isnan(gain), gain > 0, gain < 0, is_same], [NOT_IN_TRUTH, BETTER, WORSE, SAME_LIST], TIED)
    return Division(labels.astype(np.int32), GROUPS)


def same_lists(one: JudgedRun, other: JudgedRun, cutoff: int | None, shown: int | None) -> Mask:
    """For each of the ground truth's queries, whether the runs agree down to the cut-off and to the depth `shown`.

    Runs that stop above that depth say nothing of the rest of a list, and neither does a missing list.
    """
    size = len(one.truth.queries)
    if min(one.lengths.max(initial=0), other.lengths.max(initial=0)) < (shown or 0):
        return np.zeros(size, np.bool_)
    deepest = int(max(one.lengths.max(initial=0), other.lengths.max(initial=0)))
    depth = min(max(cutoff or deepest, shown or 0), deepest)

    def slots(lists: JudgedRun) -> tuple[Codes, Ints, Codes]:
        query = lists.truth_query[lists.run.query]
        kept = (query >= 0) & (lists.run.rank <= depth)
        return query[kept], pair_keys(query[kept], lists.run.rank[kept], depth + 1), lists.run.item[kept]

    query, keys, items = slots(one)
    other_query, other_keys, other_items = slots(other)
    _, here, there = np.intersect1d(keys, other_keys, assume_unique=True, return_indices=True)
    agrees = places(one.run.items, other.run.items)[items[here]] == other_items[there]
    agreeing = np.bincount(query[here[agrees]], minlength=size)
    longer = np.maximum(np.bincount(query, minlength=size), np.bincount(other_query, minlength=size))
    return np.asarray((agreeing > 0) & (agreeing == longer))


def by_frequency(traffic: Floats) -> Division:
    """The commonest queries with a third of the traffic are the head, and so on. Equal counts stay together."""
    counts, of_query, sizes = np.unique(-traffic, return_inverse=True, return_counts=True)
    at_count = -counts * sizes
    before = (np.cumsum(at_count) - at_count) / max(at_count.sum(), 1)
    labels = np.minimum(before * len(FREQUENCIES), len(FREQUENCIES) - 1).astype(np.int32)[of_query]
    return Division(np.where(traffic > 0, labels, LEFT_OUT).astype(np.int32), FREQUENCIES)


def by_band(difference: Floats) -> Division:
    """Quarters of the queries that are lower offline, those that tie, and quarters of those that are higher."""
    labels = np.where(difference == 0, _BANDS_EACH_WAY, LEFT_OUT).astype(np.int32)
    for first, side in ((0, difference < 0), (_BANDS_EACH_WAY + 1, difference > 0)):
        if side.any():
            cuts = np.quantile(difference[side], np.arange(1, _BANDS_EACH_WAY) / _BANDS_EACH_WAY)
            labels[side] = first + np.searchsorted(cuts, difference[side])
    return Division(labels, [str(band) for band in range(2 * _BANDS_EACH_WAY + 1)])
