"""From estimates to outcomes, and to the labels that are still needed."""

import math
from collections.abc import Iterable, Sequence

from pusula import phrasing
from pusula.methods.judging.estimate import STEADY_LABELS, WIDENING_OF_LABELS, WIDENING_OF_QUERIES, Estimate, estimate
from pusula.methods.judging.pool import PairValues, Pool
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.judging.sample import Draw, Sample, sample_of
from pusula.methods.offline.results import OfflineOutcome
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.paired import clipped
from pusula.methods.stats.procedure import ALPHA

FIRST_ROUND = 100
_SMALLEST_ROUND = 10
_Z = 2.0


def compare_pools(
    pools: Iterable[Pool], draws: Sequence[Draw], by_model: PairValues, family: int = 0
) -> list[JudgedComparison]:
    """The pools are of one metric. Holm's correction is for all of them, or for a larger `family` of comparisons."""
    found = [(pool, sample_of(pool, draws)) for pool in pools]
    estimates = [estimate(pool, sample, by_model) for pool, sample in found]
    p_values = holm([*(each.p for each in estimates), *[1.0] * (family - len(estimates))])
    return [
        _comparison(pool, sample, each, 1.0 if p is None else p)
        for (pool, sample), each, p in zip(found, estimates, p_values, strict=False)
    ]


def replaces(found: JudgedComparison, *, is_called: bool) -> bool:
    """Whether to show it in place of the plain comparison. One that `is_called` holds under generous grades."""
    return found.outcome in ("better", "worse") or not is_called


def _comparison(pool: Pool, sample: Sample, found: Estimate, p_adjusted: float) -> JudgedComparison:
    unjudged = int(pool.is_missing.sum())
    low, high = found.with_all_labels
    outcome: OfflineOutcome = "unsettled"
    needed: int | None = 0
    if p_adjusted < ALPHA:
        outcome = "better" if found.diff > 0 else "worse"
    elif low == high or max(-low, high) < found.margin or pool.queries < 2:
        outcome = "unclear"
        needed = None
    else:
        needed = min(_labels_needed(found, sample, unjudged), unjudged)
    widest = pool.metric.measure.highest
    return JudgedComparison(
        baseline=pool.names[0],
        run=pool.names[1],
        metric=pool.metric.name,
        diff=found.diff,
        ci=clipped(found.ci, (-widest, widest)),
        baseline_mean=found.baseline_mean,
        p=found.p,
        p_adjusted=p_adjusted,
        outcome=outcome,
        labels_needed=needed,
        is_estimated=found.of_labels is not None,
        may_be_worse=outcome == "worse" or (outcome == "unsettled" and (found.diff < 0 or low < -found.margin)),
        sampled=sample.size,
        skipped=int(sample.is_skipped.sum()),
        unjudged=unjudged,
    )


def _labels_needed(found: Estimate, sample: Sample, unjudged: int) -> int:
    """If the difference stays where it is: until it is significant, or is known to be too small for these queries."""
    if not found.of_labels:
        return max(FIRST_ROUND - sample.size, _SMALLEST_ROUND)
    size = abs(found.diff)
    for_a_winner = (size**2 - (WIDENING_OF_QUERIES * found.margin) ** 2) / (_Z * WIDENING_OF_LABELS) ** 2
    for_no_winner = (max(found.margin - size, 0) / _Z) ** 2
    # The variance from missing grades falls as 1 / labels − 1 / pairs.
    share = min(max(for_a_winner, for_no_winner) / found.of_labels, 1)
    pairs = sample.size + unjudged
    labels = 1 / (1 / pairs + share * (1 / sample.size - 1 / pairs))
    labels = max(labels, STEADY_LABELS)
    more = max(math.ceil(labels) - sample.size, int(sample.is_skipped.sum()), sample.size // 5, _SMALLEST_ROUND)
    return phrasing.roughly(more)
