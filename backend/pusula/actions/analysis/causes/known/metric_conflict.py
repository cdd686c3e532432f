"""Other offline metrics pick the other model."""

from collections.abc import Mapping

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Figure, Needs, strongest
from pusula.methods.stats.difference import Reason
from pusula.methods.verdicts.sides import Outcome, Side


def _gather(inquiry: Inquiry) -> dict[str, Side]:
    return inquiry.compared(inquiry.offline.peers if inquiry.offline else {})


def _judge(case: Case, others: Mapping[str, Side]) -> CauseFinding:
    compared = {name: side for name, side in others.items() if side.lift is not None}
    if not compared:
        raise Needs("ranked lists, or reported scores on a second metric")
    findings = []
    for name, side in compared.items():
        if (side.diff or 0) < 0:
            is_fact = side.reason is Reason.MEANS_ONLY or side.is_unanimous
            evidence = (
                f"{case.leader} leads on {case.offline_metric} ({phrasing.lift(case.lead.lift)}), but trails "
                f"{case.rival} on {name} "
                f"({phrasing.lift(side.lift)}{', as reported' if side.reason is Reason.MEANS_ONLY else ''})."
            )
            material = case.lead_in_doubt and side.outcome is not Outcome.FLAT and abs(side.lift or 0) >= case.margin
            figures = [
                Figure(n or "", each.lift or 0, each.lift_ci)
                for n, each in ((case.offline_metric, case.lead), (name, side))
            ]
            p = 0.0 if is_fact else side.p
            findings.append(CauseFinding(evidence=evidence, material=material, p=p, figures=figures, unit="lift"))
        else:
            evidence = f"{case.leader} does not trail on {phrasing.some(compared)} either."
            findings.append(CauseFinding(evidence=evidence, material=False, p=None))
    return strongest(findings)


CHECK = Check(
    code="metric_conflict",
    name="Metric conflict",
    place=140,
    question="Do other offline metrics pick the other model?",
    next_step="Choose the offline metric that fits how the list is used. The track record shows how each has done.",
    caption="The offline lift in each.",
    flatters_the_leader=True,
    gather=_gather,
    judge=_judge,
)
