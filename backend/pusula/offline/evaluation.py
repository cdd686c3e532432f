"""Evaluate any number of runs, and compare each with the first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.offline.findings import find_conflicts
from pusula.offline.results import Comparison, Conventions, RunResult, Summary
from pusula.offline.scoring import ScoredRun, score_run
from pusula.ranking.catalogue import Catalogue, build_catalogue
from pusula.ranking.judged import judge_run
from pusula.ranking.lists import Floats, GroundTruth, Interactions, Run
from pusula.ranking.metrics import Accumulated, Metric, gain_note
from pusula.stats.difference import Difference, Reason, untested
from pusula.stats.multiplicity import holm
from pusula.stats.paired import compare_weighted, randomisation_p, wins_ties_losses
from pusula.stats.procedure import ALPHA

Test = Literal["t", "randomisation"]
RESAMPLES = 10_000


@dataclass(frozen=True, kw_only=True)
class Evaluation(Summary):
    """Several runs on one ground truth. `per_query` has the columns run, query_id and one for each metric."""

    per_query: pa.Table = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        from pusula.offline.notebook import comparison_table  # It needs this module.

        return comparison_table(self)


def evaluate_runs(
    truth: GroundTruth,
    runs: Iterable[tuple[str, Run]],
    metrics: Sequence[Metric],
    *,
    training: Interactions | None = None,
    judged_only: bool = False,
    test: Test = "t",
    seed: int = 0,
    curves: bool = True,
    notes: Sequence[str] = (),
    weights: Floats | None = None,
) -> Evaluation:
    beyond_accuracy = any(not isinstance(metric.measure, Accumulated) for metric in metrics)
    catalogue = build_catalogue(truth, training) if beyond_accuracy else None
    scored = {
        name: score_run(
            judge_run(truth, run), metrics, catalogue, judged_only=judged_only, curves=curves, weights=weights
        )
        for name, run in runs
    }
    conventions = Conventions(
        min_grade=truth.min_grade, judged_only=judged_only, test=test, alpha=ALPHA, weighted=weights is not None
    )
    summary = summarise_runs(scored, metrics, conventions, catalogue, seed)
    tables = [
        pa.table(
            {
                "run": pa.repeat(name, len(truth.queries)),
                "query_id": truth.queries,
                **{metric: pa.array(values, from_pandas=True) for metric, values in run.values.items()},
            }
        )
        for name, run in scored.items()
    ]
    return Evaluation(
        **vars(
            replace(summary, notes=[*notes, *summary.notes, *gain_note(metrics, truth.min_grade, truth.least_positive)])
        ),
        per_query=pa.concat_tables(tables),
    )


def summarise_runs(
    runs: Mapping[str, ScoredRun],
    metrics: Sequence[Metric],
    conventions: Conventions,
    catalogue: Catalogue | None,
    seed: int = 0,
    *,
    baseline_is_leader: bool = False,
) -> Summary:
    """A baseline that was picked as the best run makes every pair of runs part of Holm's family."""
    baseline, *others = runs
    unlisted_pairs = len(others) * (len(others) - 1) // 2 if baseline_is_leader else 0
    comparisons = []
    for metric in metrics:
        family = [_compare(runs, baseline, other, metric.name, conventions.test, seed) for other in others]
        p_values = holm([*(comparison.p for comparison in family), *[1.0] * unlisted_pairs])
        comparisons += [replace(each, p_adjusted=p) for each, p in zip(family, p_values, strict=False)]
    results = {name: run.result for name, run in runs.items()}
    return Summary(
        runs=results,
        comparisons=comparisons,
        findings=find_conflicts(runs, metrics),
        conventions=conventions,
        notes=run_notes(results, catalogue),
    )


def _compare(
    runs: Mapping[str, ScoredRun], baseline: str, other: str, metric: str, test: Test, seed: int
) -> Comparison:
    record = (0, 0, 0)
    difference: Difference
    if metric in runs[baseline].values:
        base, values, weights = _both_known(
            runs[baseline].values[metric], runs[other].values[metric], runs[other].weights
        )
        difference, record = compare_weighted(base, values, weights), wins_ties_losses(base, values)
        if test == "randomisation":
            difference = replace(difference, p=randomisation_p(base * weights, values * weights, RESAMPLES, seed))
    else:
        means = [runs[name].result.metrics[metric].mean for name in (baseline, other)]
        difference = untested(means[0], means[1], 0, Reason.WHOLE_RUN)
    return comparison_of(baseline, other, metric, difference, record)


def comparison_of(
    baseline: str, other: str, metric: str, difference: Difference, record: tuple[int, int, int]
) -> Comparison:
    """`record` is the wins, ties and losses."""
    return Comparison(
        baseline=baseline,
        run=other,
        metric=metric,
        diff=difference.diff,
        diff_ci=difference.diff_ci,
        lift=difference.lift,
        lift_ci=difference.lift_ci,
        p=difference.p,
        p_adjusted=None,
        wins=record[0],
        ties=record[1],
        losses=record[2],
        reason=difference.reason and difference.reason.value,
    )


def _both_known(one: Floats, other: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    weights = np.ones(len(one)) if weights is None else weights
    known = ~(np.isnan(one) | np.isnan(other)) & (weights > 0)
    return one[known], other[known], weights[known]


def run_notes(runs: Mapping[str, RunResult], catalogue: Catalogue | None = None) -> list[str]:
    notes = []
    for name, result in runs.items():
        if result.missing == result.queries:
            notes.append(f"{name} shares no query with the ground truth. Ids are text, so 007 is not 7.")
        elif result.unjudged == result.listed:
            notes.append(f"No item in {name}'s lists is in the ground truth. Do both use the same item ids?")
        if result.tied:
            notes.append(
                f"{name} has ties that reach the cut-off in {phrasing.count(result.tied, 'list')}. "
                "Tied items are ordered by id, descending, as in trec_eval."
            )
    if all(run.without_relevant == run.queries for run in runs.values()):
        notes.append("The ground truth has no relevant item. Check its grades and --min-grade.")
    if catalogue and not catalogue.from_training:
        notes.append("With no training side (--train), popularity and the catalogue come from the ground truth.")
    return notes
