"""Whether a run is significantly worse than the baseline, so that a pipeline can stop on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import scipy

from pusula import phrasing
from pusula.errors import InputError
from pusula.offline.formats import decimal
from pusula.offline.results import Comparison, Summary
from pusula.ranking.metrics import Metric
from pusula.stats.procedure import ALPHA


@dataclass(frozen=True)
class Gate:
    """A sentence for each run and metric that failed, and for each that could not be tested."""

    failures: list[str]
    untested: list[str]


def check_gate_can_fail(metrics: Sequence[Metric], runs: int) -> None:
    if metrics and runs < 2:
        raise InputError("--fail-if-worse compares each run with the first, so it needs at least two.")
    for metric in (metric for metric in metrics if not metric.measure.accuracy):
        raise InputError(f"--fail-if-worse: {metric.name} describes lists, and does not say which are worse.")


def judge_gate(summary: Summary, metrics: Sequence[Metric]) -> Gate:
    gate, names = Gate([], []), [metric.name for metric in metrics]
    baseline = next(iter(summary.runs.values()))
    for name in (name for name in names if not baseline.metrics[name].mean):
        gate.untested.append(f"The baseline scores 0 on {name}, so no run can be worse.")
    for each in (each for each in summary.comparisons if each.metric in names and (each.diff or 0) < 0):
        p = each.p_adjusted if each.p_adjusted is not None else _sign_test(each, len(summary.runs) - 1)
        said = f"than {each.baseline} on {each.metric} ({decimal(each.diff, '+')}"
        if p is None:
            gate.untested.append(f"{each.run} is lower {said}), but there are too few queries to test that.")
        elif p < summary.conventions.alpha:
            gate.failures.append(f"{each.run} is worse {said}, p {phrasing.p_value(p)}).")
    return gate


def _sign_test(comparison: Comparison, runs: int) -> float | None:
    """For where there is no t test: every query loses the same, or one has nearly all the weight."""
    p = runs * 2 * float(scipy.special.bdtr(comparison.wins, comparison.wins + comparison.losses, 0.5))
    return p if p < ALPHA else None
