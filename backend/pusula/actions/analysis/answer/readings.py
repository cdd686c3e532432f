"""What a stored analysis amounts to, in the words that the command line, the pages and the report share."""

import re
from collections.abc import Iterable, Mapping

from pusula import phrasing
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.result import Analysis, Row, Segment
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.verdict import Advice, Verdict
from pusula.methods.verdicts.wording import headline, kind_of


def lead(verdict: Verdict, labels: Mapping[str, str]) -> str:
    """What happened, for where advice is no longer wanted. A result that is in doubt names no winner."""
    if verdict.advice is Advice.CHECK and verdict.state is not State.INVALID:
        return "The result is in doubt."
    return f"{headline(verdict, labels)}."


def answer(analysis: Analysis) -> str:
    """The reason for the recommendation, and its size."""
    verdict = analysis.verdict
    impact = analysis.verdict.impact
    if impact is None:
        return verdict.reason
    return f"{verdict.reason} {impact.describe(analysis.provenance.spec.labels[impact.variant])}"


def background(verdict: Verdict) -> str:
    """The summary of both sides, less the sentences that the verdict's reason has."""
    return " ".join(each for each in _sentences(verdict.summary) if each not in verdict.reason)


def untold(cause: Cause, verdict: Verdict) -> str:
    """A cause's evidence and next step, less the sentences that the verdict's reason has."""
    sentences = _sentences(cause.evidence)
    rest = [each for each in sentences if each not in verdict.reason]
    return " ".join([*rest, *([cause.next_step] if rest == sentences else [])])


def guardrail_finding(analysis: Analysis) -> str:
    """To follow "Guardrails:"."""
    verdict = analysis.verdict
    if verdict.harmed_guardrails:
        return f"{phrasing.listing(verdict.harmed_guardrails)} harmed"
    is_shown = bool(verdict.guardrails) and all(each.status == "within_margin" for each in verdict.guardrails)
    return "within their margins" if is_shown else "left to an A/B test" if analysis.preference else "not known"


def health_finding(analysis: Analysis) -> str:
    statuses = [check.status for check in analysis.health.checks]
    if analysis.verdict.state is State.INVALID:
        return "A health check failed, so the online numbers cannot be trusted."
    asking = phrasing.count(statuses.count("warning"), "check asks", "checks ask")
    if not analysis.users:
        return "No user has entered, so there is no result to check." + (
            f" {asking} for a look." if "warning" in statuses else ""
        )
    passed = f"{statuses.count('ok')} of {phrasing.count(len(statuses), 'check')} passed"
    rest = f", and {statuses.count('not_checked')} could not run" if "not_checked" in statuses else ""
    return f"{asking} for a look. {passed}{rest}." if "warning" in statuses else f"{passed}{rest}."


def cause_finding(analysis: Analysis) -> str:
    is_disagreement = kind_of(analysis.verdict).is_disagreement
    for cause in analysis.causes:
        if cause.status == "found":
            return (
                f"{cause_name(cause.code)} {'is the likeliest cause' if is_disagreement else 'may affect this result'}."
            )
    if analysis.verdict.state is State.INVALID:
        return "The experiment is invalid, so its causes cannot be looked for."
    if not (ran := sum(cause.status == "clear" for cause in analysis.causes)):
        return "No check had the data to run."
    which = (
        f"{ran} of {len(analysis.causes)} checks could run" if ran < len(analysis.causes) else f"All {ran} checks ran"
    )
    return f"{which}, and none {'explains the disagreement' if is_disagreement else 'found a cause'}."


def segment_finding(segments: Iterable[Segment], variant: str) -> str:
    """To follow "With X in place of Y,"."""
    tests = [
        (each.attribute, test)
        for each in segments
        for test in each.tests
        if (test.side, test.variant) == ("online", variant)
    ]
    if differing := [attribute for attribute, test in tests if test.differs]:
        return f"users' response differs by {phrasing.listing(differing)}"
    if tested := [attribute for attribute, test in tests if test.p is not None]:
        return f"users' response does not clearly differ by {phrasing.listing(tested)}"
    return "there is too little data to compare the segments"


def cuped_note(rows: Iterable[Row]) -> str | None:
    """Where a lift is not what the two values beside it give."""
    told = []
    for row in rows:
        if row.lift is not None and row.value is not None and row.control_value:
            plain = phrasing.lift((row.value - row.control_value) / abs(row.control_value))
            if plain != (adjusted := phrasing.lift(row.lift)):
                told.append(f'{row.metric} for "{row.variant}" is {plain} by the values alone, and {adjusted} adjusted')
    if not told:
        return None
    rule = "Lifts are adjusted for how the users differed before the test (CUPED), and the values are not"
    return f"{rule}: {'; '.join(told[:3])}."


def spread_note(analysis: Analysis) -> str:
    """How to read its `item_spread`."""
    first = analysis.item_spread[0]
    depth = next((each.depth for each in analysis.item_spread if each.depth), None)
    has_training = any(each.kind == "training" for each in analysis.provenance.datasets) and depth
    source = "of the training side and the ground truth" if has_training else "that were shown, listed or judged"
    runs = f" Runs are cut at {depth}, as the lists shown are." if depth else ""
    return (
        f"The catalogue is the {phrasing.count(first.catalogue, 'item')} {source}.{runs} "
        "Coverage grows with the number of slots, so compare rows that have about as many."
    )


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) ", text)
