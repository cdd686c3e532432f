"""Compare scored runs with the first of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pusula import phrasing
from pusula.methods.offline.findings import find_conflicts
from pusula.methods.offline.outcomes import PairedTest, WinsTiesLosses, outcome_of
from pusula.methods.offline.results import Comparison, Conventions, Summary
from pusula.methods.offline.scoring import ScoredRun
from pusula.methods.offline.wording import unsettled_note, withheld_note
from pusula.methods.ranking.catalogue import Catalogue
from pusula.methods.ranking.metrics import Metric, SummedMeasure
from pusula.methods.stats.difference import Difference, Reason, untested
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.paired import bounded

# Reasons for a comparison with no numbers.
IDS_DIFFER = "ids_differ"
NO_CATALOGUE = "no_catalogue"


def summarise_runs(
    runs: Mapping[str, ScoredRun],
    metrics: Sequence[Metric],
    catalogue: Catalogue | None,
    test: PairedTest,
    *,
    min_grade: float | None,
    judged_only: bool = False,
    baseline_is_highest: bool = False,
) -> Summary:
    """A baseline that was picked for having the highest mean makes every pair of runs part of Holm's family."""
    baseline, *others = runs
    conventions = Conventions(
        min_grade=min_grade,
        judged_only=judged_only,
        test=test.kind,
        alpha=test.alpha,
        weighted=test.weights is not None,
        corrected_for=len(runs) * len(others) // 2 if baseline_is_highest else len(others),
    )
    comparisons = [_compare(runs, baseline, other, metric, catalogue, test) for metric in metrics for other in others]
    summary = concluded(runs, comparisons, metrics, conventions, test)
    return replace(
        summary,
        findings=find_conflicts(runs, metrics, test, judged_only=judged_only),
        notes=[*summary.notes, *_catalogue_notes(metrics, catalogue)],
    )


def concluded(
    runs: Mapping[str, ScoredRun],
    comparisons: Sequence[Comparison],
    metrics: Sequence[Metric],
    conventions: Conventions,
    test: PairedTest,
) -> Summary:
    """Give each comparison its adjusted p and its outcome. It reads no run's values for each query."""
    size = conventions.corrected_for
    decided = []
    for metric in metrics:
        family = [each for each in comparisons if each.metric == metric.name]
        p_values = holm([*(each.p for each in family), *[1.0] * (size - len(family))])
        as_scored = metric.on_judged_items if conventions.judged_only else metric
        for each, p in zip(family, p_values, strict=False):
            sign = test.sign_of(each.diff, p, (each.wins, each.ties, each.losses), size)
            outcome = outcome_of(sign, as_scored, runs[each.baseline].graded, runs[each.run].graded, test)
            decided.append(replace(each, p_adjusted=p, outcome=outcome))
    unsettled = unsettled_note(decided)
    return Summary(
        runs={name: run.result for name, run in runs.items()},
        comparisons=decided,
        findings=[],
        conventions=conventions,
        notes=[*([unsettled] if unsettled else []), *_run_notes(runs)],
    )


def comparison_of(baseline: str, other: str, metric: str, difference: Difference, record: WinsTiesLosses) -> Comparison:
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
        outcome="unclear",
    )


def no_comparison(baseline: str, other: str, metric: str, reason: str) -> Comparison:
    return replace(comparison_of(baseline, other, metric, Difference(), (0, 0, 0)), reason=reason)


def _compare(
    runs: Mapping[str, ScoredRun],
    baseline: str,
    other: str,
    metric: Metric,
    catalogue: Catalogue | None,
    test: PairedTest,
) -> Comparison:
    name = metric.name
    if runs[baseline].mismatch or runs[other].mismatch:
        return no_comparison(baseline, other, name, IDS_DIFFER)
    if catalogue is None and not isinstance(metric.measure, SummedMeasure):
        return no_comparison(baseline, other, name, NO_CATALOGUE)
    if name not in runs[baseline].values:
        base, value = (runs[each].result.metrics[name].mean for each in (baseline, other))
        return comparison_of(baseline, other, name, untested(base, value, 0, Reason.WHOLE_RUN), (0, 0, 0))
    difference, record = test.compare(runs[baseline].values[name], runs[other].values[name])
    return comparison_of(baseline, other, name, bounded(difference, metric.bounds(catalogue)), record)


def _run_notes(runs: Mapping[str, ScoredRun]) -> list[str]:
    notes = []
    for name, run in runs.items():
        if run.mismatch:
            notes.append(run.mismatch)
        elif run.result.unjudged == run.result.listed:
            notes.append(f"No item in {name}'s lists is in the ground truth. Do both use the same item ids?")
        if run.result.tied:
            notes.append(
                f"{name} has ties that reach the cut-off in {phrasing.count(run.result.tied, 'list')}. "
                "Tied items are ordered by id, descending, as in trec_eval."
            )
    if all(run.result.without_relevant == run.result.queries for run in runs.values()):
        notes.append(
            "The ground truth has no relevant item. Check its grades, and the lowest grade that counts as relevant."
        )
    return notes


def _catalogue_notes(metrics: Sequence[Metric], catalogue: Catalogue | None) -> list[str]:
    names = [metric.name for metric in metrics if not isinstance(metric.measure, SummedMeasure)]
    if names and catalogue is None:
        return [withheld_note(names)]
    if names and catalogue and not catalogue.from_training:
        return ["With no training side, popularity and the catalogue come from the ground truth."]
    return []
