"""The clicks that a variant gains are lost on other surfaces."""

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import FactPlan
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import MetricColumns, RatioColumns
from pusula.data.engine.users.scope import Scope
from pusula.methods.causes.case import ArmPair, Case
from pusula.methods.causes.findings import HALF, CauseFinding, Figure, Needs
from pusula.methods.definition.tallies import Tally
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import FEWEST_NONZERO


def _declare(plan: FactPlan) -> list[Fact]:
    """Clicks on the experiment's surfaces and on all of them, each during the experiment and before it."""
    return [Fact(Tally("click"), scope, earlier) for scope in (plan.scope, Scope()) for earlier in (False, True)]


def _gather(inquiry: Inquiry) -> list[ArmPair] | None:
    """Clicks per user on the experiment's surfaces, and on the others. Each has its history."""
    events = inquiry.groups
    if events is None or not events.plan.scope.surfaces:
        return None
    here, here_before, every, every_before = (events.tallied.per_user[fact] for fact in _declare(events.plan))
    columns = {
        "here": _per_user(here, here_before),
        "elsewhere": _per_user(f"({every} - {here})", f"({every_before} - {here_before})"),
    }
    return [inquiry.pooled(arms) for arms in events.tallied.population.arms(columns).values()]


def _per_user(during: str, earlier: str) -> MetricColumns:
    return MetricColumns(
        during=RatioColumns(during, None, are_counts=True), earlier=RatioColumns(earlier, None, are_counts=True)
    )


def _judge(case: Case, clicks: list[ArmPair] | None) -> CauseFinding:
    if clicks is None or min(arm.nonzero for arms in clicks for arm in arms) < FEWEST_NONZERO:
        raise Needs(f"{FEWEST_NONZERO} users in each variant with clicks on the experiment's surfaces, and on others")
    old = case.incumbent
    new = 1 - old
    here, elsewhere = (compare_arms(arms[old], arms[new], case.procedure, cuped=True) for arms in clicks)
    gain = here.diff or 0
    change = elsewhere.diff or 0
    lost = f": {phrasing.percent(-change / gain)} of the gain is lost" if gain > 0 > change else ""
    return CauseFinding(
        evidence=f"With {case.names[new]}, clicks per user change by {gain:+.3g} on the experiment's surfaces and by "
        f"{change:+.3g} elsewhere{lost}.",
        material=(here.lift or 0) >= case.margin and -change >= HALF * gain,
        # Both halves of the claim must hold, so the weaker one gives the p.
        p=None if here.p is None or elsewhere.p is None else max(here.p, elsewhere.p),
        share_explained=-change / gain if gain > 0 > change else None,
        figures=[Figure("On its surfaces", gain, here.diff_ci), Figure("Elsewhere", change, elsewhere.diff_ci)],
    )


CHECK = Check(
    code="cannibalisation",
    name="Cannibalisation",
    place=130,
    question="Are the clicks that it gains lost on other surfaces?",
    next_step="Judge it by clicks per user in the whole product, or by saves or revenue.",
    caption="The change in clicks per user.",
    needs_groups=True,
    doubts=("win",),
    declare=_declare,
    gather=_gather,
    judge=_judge,
)
