"""A judged comparison in words, for the terminal and the pages."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.judging.estimate import FEWEST_LABELS
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.offline.gate import UNSETTLED, WORSE, Gate


def answer(each: JudgedComparison) -> str:
    if each.outcome in ("better", "worse"):
        return f"{each.run} is {each.outcome} than {each.baseline} on {each.metric}. No more labels are needed."
    both = f"{each.run} and {each.baseline}"
    if each.outcome == "unclear":
        return f"{both} are too close to tell apart on {each.metric}. Only more queries can settle it, not more labels."
    needed = phrasing.count(each.labels_needed or 0, "more label" if each.sampled else "label")
    told = f"The labels do not yet settle {each.run} against {each.baseline} on {each.metric}."
    if not each.is_estimated:
        return f"{told} Start with about {needed}, drawn at random."
    return f"{told} About {needed} should settle it, or show that only more queries can."


def cautions(each: JudgedComparison) -> list[str]:
    told = []
    if each.outcome == "unsettled" and not each.is_estimated and each.unjudged >= FEWEST_LABELS:
        told.append(
            f"An estimate needs {FEWEST_LABELS} labels from a draw, and {each.run} against {each.baseline} has "
            f"{each.sampled}. Labels that were chosen in another way are grades, but are no sample. Nor is a draw with "
            "most of its pairs left empty."
        )
    if each.skipped:
        told.append(
            f"{phrasing.count(each.skipped, 'drawn pair was', 'drawn pairs were')} left with no grade. Such pairs may "
            "differ from the rest, so the interval is wider until they have one."
        )
    return told


def judge_gate(comparisons: Sequence[JudgedComparison]) -> Gate:
    """As the gate of `eval`. A run that is ahead for now does not pass while it could well be worse."""
    for each in comparisons:
        if not (each.unjudged or each.baseline_mean or each.diff):
            raise InputError(f"--fail-if-worse checked nothing: both runs score 0 on {each.metric}.")
    failing = [each for each in comparisons if each.may_be_worse]
    doubtful = [each for each in comparisons if each.outcome == "unsettled" and not each.may_be_worse]
    status = WORSE if any(each.outcome == "worse" for each in failing) else UNSETTLED if failing else 0
    return Gate(status, list(map(answer, failing)), list(map(answer, doubtful)))
