"""The online effect fades as users get used to the change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import EARLY_DAYS, FactPlan
from pusula.data.engine.breakdowns.served import HeavyUsers
from pusula.data.engine.sums import population
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import FactRatio
from pusula.methods.causes.case import ArmPair, Case, TurnFinding
from pusula.methods.causes.findings import HALF, CauseFinding, Figure, Lead, Needs, strongest, two_lifts
from pusula.methods.definition.metrics import BUILT_IN
from pusula.methods.verdicts.sides import FEWEST_NONZERO
from pusula.times import DAY

_NEEDS = f"{FEWEST_NONZERO} users in each variant who are still active two days after their first exposure"


@dataclass(frozen=True, kw_only=True)
class _Fading:
    metric: str
    # By a number of days: the metric after them, with the metric during them as its earlier period.
    late_and_early: Mapping[int, ArmPair]
    turn: TurnFinding | None


def _watched(plan: FactPlan) -> tuple[str, FactRatio]:
    """The metric in which to look for fading, and its name."""
    if plan.metric.kind.splits_over_time:
        return plan.spec.online.metric, FactRatio.of(plan.metric, plan.scope)
    return "ctr", FactRatio.of(BUILT_IN["ctr"], plan.scope)


def _declare(plan: FactPlan) -> list[Fact]:
    _, ratio = _watched(plan)
    ends = (None, *(days * DAY for days in EARLY_DAYS))
    return [fact for end in ends for fact in ratio.within(None, end).facts]


def _gather(inquiry: Inquiry) -> _Fading | None:
    if inquiry.groups is None or inquiry.heavy_users is None:
        return None
    name, ratio = _watched(inquiry.groups.plan)
    periods = late_and_early(inquiry.heavy_users, ratio, EARLY_DAYS)
    pooled = {days: inquiry.pooled(arms) for days, arms in periods.items()}
    return _Fading(metric=name, late_and_early=pooled, turn=inquiry.turn)


def late_and_early(heavy: HeavyUsers, ratio: FactRatio, splits: Sequence[int]) -> dict[int, population.Arms]:
    """For each number of days, the metric after them and during them, among users who are a day past them.

    The most active 1% are left out. They weigh more in the later period, and would pass for a change over time.
    """
    tallied = heavy.tallied
    periods = {}
    whole = ratio.within(None, None).part(tallied.per_user)
    for days in splits:
        early = ratio.within(None, days * DAY).part(tallied.per_user)
        bottom = whole.denominator and f"({whole.denominator} - {early.denominator})"
        late = RatioColumns(f"({whole.numerator} - {early.numerator})", bottom, are_counts=whole.are_counts)
        periods[days] = MetricColumns(late, early, f"{tallied.has_lived((days + 1) * DAY)} AND NOT {heavy.condition}")
    return tallied.population.arms(periods)


def _judge(case: Case, fading: _Fading | None) -> CauseFinding:
    if fading is None:
        raise Needs(_NEEDS)
    old = case.incumbent
    new = 1 - old
    findings = []
    for days, arms in fading.late_and_early.items():
        lifts = two_lifts(arms[old], arms[new], case.procedure)
        if lifts is None:
            continue
        late = lifts.main
        early = lifts.other
        later, first = lifts.logs
        # An early effect has to be there to fade: it shrinks by half, or it turns around.
        fades = early.p is not None and early.p < case.procedure.alpha and later / first <= HALF
        findings.append(
            CauseFinding(
                evidence=f"With {case.names[new]}, {fading.metric} is {phrasing.lift(early.lift)} in a "
                f"user's first {days} days and {phrasing.lift(late.lift)} after them.",
                material=fades and abs(first - later) >= case.margin,
                p=lifts.p,
                before=Lead(early.lift or 0, early.lift_ci),
                after=Lead(late.lift or 0, late.lift_ci),
                figures=[
                    Figure(f"First {days} days", early.lift or 0, early.lift_ci),
                    Figure("After them", late.lift or 0, late.lift_ci),
                ],
                unit="lift",
            )
        )
    if not findings:
        raise Needs(_NEEDS)
    found = strongest(findings)
    turn = fading.turn
    if turn and turn.is_real and turn.follows_the_date and not turn.fades_with_age:
        because = (
            f"That comes from the change on {turn.since:%Y-%m-%d}: on the same days, new and older users do not differ."
        )
        return replace(found, evidence=f"{found.evidence} {because}", material=False) if found.material else found
    return found


CHECK = Check(
    code="novelty_effect",
    name="Novelty effect",
    place=90,
    question="Does the online effect fade with days since a user's first exposure?",
    next_step="Judge by users' later days, and run long enough for most users to get there.",
    caption="The online lift, early and late.",
    needs_groups=True,
    doubts=("win", "loss"),
    declare=_declare,
    gather=_gather,
    judge=_judge,
)
