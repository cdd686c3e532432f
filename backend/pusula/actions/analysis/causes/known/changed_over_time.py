"""The online effect changed on some date."""

from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import Case, TurnFinding
from pusula.methods.causes.findings import CauseFinding, Figure, Lead, Needs


def _gather(inquiry: Inquiry) -> TurnFinding | None:
    return inquiry.turn


def _judge(case: Case, turn: TurnFinding | None) -> CauseFinding:
    if turn is None:
        raise Needs("three days of events, with enough users who acted")
    evidence = f"The effect on {turn.metric} has not clearly changed on any day."
    if turn.is_real:
        why = "follows the date, and not" if turn.follows_the_date else "may only follow"
        evidence = f"{turn.describe()} That {why} how long users have been in the test."
    before, after = (Lead(each.effect or 0, each.effect_ci) for each in (turn.before, turn.after))
    return CauseFinding(
        evidence=evidence,
        material=turn.is_real and turn.follows_the_date,
        p=turn.p,
        before=before,
        after=after,
        figures=[
            Figure(f"Before {turn.since:%Y-%m-%d}", before.value, before.ci),
            Figure("From then on", after.value, after.ci),
        ],
        unit="lift",
    )


CHECK = Check(
    code="changed_over_time",
    name="Changed over time",
    place=80,
    question="Did the online effect change on some date, for new and older users alike?",
    next_step="Find what changed on that day, such as a build of the model or its data. Fix it, and test again.",
    caption="The online effect, before and after that day.",
    needs_a_test=True,
    stands_alone=True,
    gather=_gather,
    judge=_judge,
)
