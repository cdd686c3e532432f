"""Where drawn labels stand in for the missing grades, a leaderboard's comparison is their estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pusula.actions.judging.result import sampled_comparisons
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.methods.judging.comparing import replaces
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.offline.results import Comparison, Summary
from pusula.methods.offline.wording import sampled_note, unsettled_note
from pusula.methods.ranking.metrics import Metric


def with_samples(
    workspace: Workspace, truth: str, runs: Mapping[str, Dataset], summary: Summary, metrics: Sequence[Metric]
) -> Summary:
    """The means stay those of the labels that there are."""
    ranked = {name: runs[name] for name in summary.runs}
    found = sampled_comparisons(workspace, truth, ranked, metrics, summary.conventions.corrected_for)
    judged = {(each.run, each.metric): each for each in found}
    comparisons = [_estimated(each, judged.get((each.run, each.metric))) for each in summary.comparisons]
    if comparisons == summary.comparisons:
        return summary
    others = [note for note in summary.notes if note != unsettled_note(summary.comparisons)]
    notes = filter(None, (unsettled_note(comparisons), sampled_note(comparisons), *others))
    # The findings compare leaders by their means.
    return replace(summary, comparisons=comparisons, notes=list(notes), findings=[])


def _estimated(plain: Comparison, judged: JudgedComparison | None) -> Comparison:
    if not judged or plain.diff is None or not replaces(judged, is_called=plain.outcome in ("better", "worse")):
        return plain
    return replace(
        plain,
        diff=judged.diff,
        diff_ci=judged.ci,
        lift=judged.lift,
        lift_ci=judged.lift_ci,
        p=judged.p,
        p_adjusted=judged.p_adjusted,
        wins=0,
        ties=0,
        losses=0,
        reason=None,
        outcome=judged.outcome,
        sampled=judged.sampled,
    )
