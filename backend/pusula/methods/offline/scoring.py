"""Score one run. Only its per-query values are kept, so runs can be loaded one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pusula.methods.offline.matching import mismatch
from pusula.methods.offline.results import RunResult, Score
from pusula.methods.ranking.catalogue import Catalogue
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import Floats
from pusula.methods.ranking.metrics import Metric, per_query, whole_run
from pusula.methods.ranking.unjudged import GradedLists
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.paired import clipped, compare_weighted, mean_interval

_CUTOFFS = (1, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class ScoredRun:
    result: RunResult
    values: dict[str, Floats]
    # A metric's name without its cut-off, to its values at each cut-off that the lists reach.
    curves: dict[str, dict[int, Floats]]
    # None if the ground truth lists only relevant items.
    graded: GradedLists | None
    # Why its means are withheld, and it is compared with no other run.
    mismatch: str | None = None


def score_run(
    lists: JudgedRun,
    metrics: Sequence[Metric],
    catalogue: Catalogue | None = None,
    *,
    judged_only: bool = False,
    curves: bool = False,
    weights: Floats | None = None,
) -> ScoredRun:
    scored = lists.condensed if judged_only else lists
    values = {}
    scores = {}
    for metric in metrics:
        each = per_query(metric, scored, catalogue)
        if each is None:
            scores[metric.name] = Score(whole_run(metric, scored, catalogue), None)
        else:
            values[metric.name] = each
            scores[metric.name] = summarise(each, metric.bounds(catalogue), weights)

    depth = None if any(metric.k is None for metric in metrics) else max(metric.k or 0 for metric in metrics)
    listed = int(np.minimum(lists.lengths, depth or np.inf).sum())
    result = RunResult(
        queries=len(lists.truth.queries),
        metrics=scores,
        missing=int((lists.lengths == 0).sum()),
        without_relevant=int((lists.truth.relevant_counts == 0).sum()),
        ignored=int((lists.truth_query < 0).sum()),
        listed=listed,
        unjudged=listed - int(((lists.grade >= 0) & (lists.rank <= (depth or np.inf))).sum()),
        tied=scored.tied_lists(depth),
    )
    graded = GradedLists.of(lists) if lists.truth.has_rejections else None
    return ScoredRun(result, values, _curves(scored, metrics) if curves else {}, graded)


def checked(name: str, lists: JudgedRun, scored: ScoredRun) -> ScoredRun:
    """The scored run, without its means if its ids are not those of the ground truth."""
    fault = mismatch(name, lists)
    return replace(scored, result=withheld(scored.result), curves={}, mismatch=fault) if fault else scored


def withheld(result: RunResult) -> RunResult:
    return replace(result, metrics=dict.fromkeys(result.metrics, Score(None, None)))


def summarise(values: Floats, bounds: Interval, weights: Floats | None = None) -> Score:
    if weights is not None:
        above_zero = compare_weighted(np.zeros(len(values)), values, np.where(np.isnan(values), 0, weights))
        return Score(above_zero.value, clipped(above_zero.diff_ci, bounds))
    known = values[~np.isnan(values)]
    return Score(float(known.mean()) if len(known) else None, clipped(mean_interval(known), bounds))


def _curves(lists: JudgedRun, metrics: Sequence[Metric]) -> dict[str, dict[int, Floats]]:
    longest = int(lists.lengths.max(initial=0))
    cutoffs = sorted({*(k for k in _CUTOFFS if k <= longest), *(metric.k for metric in metrics if metric.k)})
    families = {m.family: m for m in metrics if m.measure.accuracy and m.measure.cutoff != "never"}
    return {
        family: {
            k: values for k in cutoffs if (values := per_query(Metric(m.measure, k, m.settings), lists)) is not None
        }
        for family, m in families.items()
    }
