"""The lead lies at another depth than users were shown."""

from pusula.actions.analysis.causes.check import Check, no_facts
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Needs, corrected
from pusula.methods.causes.rescoring import require_lead
from pusula.methods.ranking.metrics import Metric, accuracy


def _judge(case: Case, facts: None) -> CauseFinding:
    lists = require_lead(case)
    depth = case.depth
    if depth is None:
        raise Needs("impressions with a position or a request id")
    if lists.metric.measure.cutoff == "never":
        raise Needs("an offline metric that has a cut-off")
    if depth == lists.metric.k:
        return CauseFinding(
            evidence=f"A typical list showed {depth} items, the depth that was scored.", material=False, p=None
        )
    shown = Metric(lists.metric.measure, depth, lists.metric.settings)
    leader, rival = (accuracy(shown, run) for run in lists.runs)
    return corrected(
        case, leader, rival, f"in the top {depth}, which is what a typical list showed", label="At the depth shown"
    )


CHECK = Check(
    code="cutoff_mismatch",
    name="Cut-off mismatch",
    place=50,
    question="Does the lead survive at the depth that users were shown?",
    next_step="Set the offline metric's cut-off to the number of items that the product shows.",
    flatters_the_leader=True,
    gather=no_facts,
    judge=_judge,
)
