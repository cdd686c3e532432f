"""Whether a run is worse than the baseline, so that a pipeline can stop on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.offline.results import Comparison, Summary
from pusula.methods.offline.summary import IDS_DIFFER
from pusula.methods.offline.wording import decimal, labelling_advice
from pusula.methods.ranking.metrics import Metric

WORSE = 3
UNSETTLED = 4


@dataclass(frozen=True)
class Gate:
    """The exit status, a sentence for each comparison that stops the pipeline, and one for each doubtful pass."""

    status: int
    failures: list[str]
    warnings: list[str]


def check_gate_can_fail(metrics: Sequence[Metric], runs: int) -> None:
    if metrics and runs < 2:
        raise InputError("--fail-if-worse compares each run with the first, so it needs at least two.")
    for metric in (metric for metric in metrics if not metric.measure.accuracy):
        raise InputError(f"--fail-if-worse: {metric.name} describes lists, and does not say which are worse.")


def judge_gate(summary: Summary, metrics: Sequence[Metric]) -> Gate:
    """It raises InputError rather than pass a run that it could not check."""
    names = [metric.name for metric in metrics]
    gated = [each for each in summary.comparisons if each.metric in names]
    behind = [each for each in gated if (each.diff or 0) < 0]
    worse = [each for each in behind if each.outcome == "worse"]
    unsettled = [each for each in behind if each.outcome == "unsettled"]
    if not worse:
        _require_checked(summary, gated)
    failures = [f"{each.run} is worse than {_against(each)}." for each in worse]
    failures += [
        f"{each.run} is behind {_against(each)}, but that is unsettled. {labelling_advice([each.metric])}"
        for each in unsettled
    ]
    warnings = [
        f"{each.run} is lower than {_against(each)}, but there are too few queries to test that."
        for each in behind
        if each.outcome == "unclear" and each.p is None
    ]
    warnings += [
        f"{each.run} is ahead of {_against(each)}, but that is unsettled. {labelling_advice([each.metric])}"
        for each in gated
        if each.outcome == "unsettled" and each not in behind
    ]
    return Gate(WORSE if worse else UNSETTLED if unsettled else 0, failures, warnings)


def _require_checked(summary: Summary, gated: Sequence[Comparison]) -> None:
    for each in gated:
        if each.reason == IDS_DIFFER:
            raise InputError(
                f"--fail-if-worse could not compare {each.run} with {each.baseline}. "
                "Give both the ids of the ground truth."
            )
        if not any(run.metrics[each.metric].mean for run in summary.runs.values()):
            raise InputError(
                f"--fail-if-worse checked nothing: every run scores 0 on {each.metric}. "
                "Check the item ids, the grades and --min-grade."
            )


def _against(comparison: Comparison) -> str:
    p = "" if comparison.p_adjusted is None else f", p {phrasing.p_value(comparison.p_adjusted)}"
    return f"{comparison.baseline} on {comparison.metric} ({decimal(comparison.diff, '+')}{p})"
