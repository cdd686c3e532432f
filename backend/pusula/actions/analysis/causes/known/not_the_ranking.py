"""The online result also differs where both models give the same list."""

from dataclasses import dataclass

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.by_query.grouping import LEFT_OUT, NOT_IN_TRUTH, SAME_LIST
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import HALF, CauseFinding, Figure, Needs
from pusula.methods.verdicts.sides import Hold, Side

_SAME, _DIFFERENT = range(2)


@dataclass(frozen=True)
class _Placebo:
    """The newer variant against the incumbent, where their runs agree and where they differ."""

    metric: str
    kind: str
    same: Side
    different: Side


def _gather(inquiry: Inquiry) -> _Placebo | None:
    old = inquiry.case.incumbent
    pairing = inquiry.by_query and inquiry.by_query.pairing(inquiry.variants[1 - old], inquiry.variants[old])
    if not pairing or not pairing.lists[pairing.groups.labels == SAME_LIST].any():
        return None
    groups = pairing.groups.labels
    labels = np.select([groups == SAME_LIST, groups == NOT_IN_TRUTH], [_SAME, LEFT_OUT], _DIFFERENT)
    parts = pairing.traffic.parts(labels.astype(np.int32))
    sides = {label: pairing.compare(part, inquiry.case.procedure) for label, part in parts.items()}
    return _Placebo(
        metric=pairing.traffic.whole.rules.metric,
        kind=pairing.traffic.kind,
        same=sides.get(_SAME, Side()),
        different=sides.get(_DIFFERENT, Side()),
    )


def _judge(case: Case, placebo: _Placebo | None) -> CauseFinding:
    if placebo is None or placebo.same.lift is None or placebo.same.hold is Hold.TOO_LITTLE_DATA:
        raise Needs("enough traffic on queries for which both runs have the same list")
    same = placebo.same
    different = placebo.different
    lift = placebo.same.lift
    figures = [Figure("The same list", lift, same.lift_ci)]
    elsewhere = ""
    if different.lift is not None:
        figures.append(Figure("Different lists", different.lift, different.lift_ci))
        elsewhere = f" Where the lists differ, it changes by {phrasing.lift(different.lift)}."
    return CauseFinding(
        evidence=f"With {case.names[1 - case.incumbent]}, {placebo.metric} changes by "
        f"{phrasing.lift_with_interval(lift, same.lift_ci)} for the {placebo.kind} that have the same list in both "
        f"runs.{elsewhere}",
        # One query's results can change the next, so a small lift here may still come from the ranking.
        material=abs(lift) >= max(case.margin, HALF * abs(different.lift or 0)),
        p=same.p,
        figures=figures,
        unit="lift",
    )


CHECK = Check(
    code="not_the_ranking",
    name="Not the ranking",
    place=140,
    question="Does the online result differ even where both models give the same list?",
    next_step="Look for what else differs between the variants, such as latency, layout or serving.",
    caption="The online lift, where the two runs agree and where they differ.",
    needs_groups=True,
    gather=_gather,
    judge=_judge,
)
