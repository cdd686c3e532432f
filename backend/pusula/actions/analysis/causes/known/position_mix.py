"""A loss per impression comes only from users scrolling deeper."""

from dataclasses import dataclass

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import EventData
from pusula.data.engine.breakdowns.positions import reweighted
from pusula.data.engine.sums.tallies import FactRatio
from pusula.methods.causes.case import ArmPair, Case
from pusula.methods.causes.findings import HALF, CauseFinding, Figure, Lead, Needs, two_lifts
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import FEWEST_NONZERO

# Positions say little unless this share of the actions have one.
_LEAST_PLACED = 0.8


@dataclass(frozen=True)
class _PositionMix:
    """For a primary metric that is some `action` per impression."""

    action: str
    # The second is the moments' earlier period. None where the leader has no loss to explain.
    as_measured_and_reweighted: ArmPair | None
    per_user: ArmPair


def _gather(inquiry: Inquiry) -> _PositionMix | None:
    events = inquiry.groups
    if events is None or inquiry.online is None or not _has_positions(events):
        return None
    ratio = events.primary
    has_loss = (inquiry.online.primary.compare(*inquiry.variants).diff or 0) < 0
    both = reweighted(events.tallied, events.census, ratio, min(inquiry.arms)) if has_loss else None
    return _PositionMix(
        action=ratio.top.tally.event or "",
        as_measured_and_reweighted=inquiry.pooled(both) if both else None,
        per_user=inquiry.pooled(events.tallied.arms_of(FactRatio(ratio.top))),
    )


def _has_positions(events: EventData) -> bool:
    """Whether the primary metric is a plain rate per impression, and its events say where they happened."""
    metric = events.plan.metric
    scope = events.primary.top.scope
    if metric.is_of_lists or not metric.is_per_impression:
        return False
    if metric.closes or metric.lower_is_better or metric.reads_properties:
        return False
    actions = [each for each in events.census.acted if each.type == metric.numerator.event and scope.has(each.surface)]
    placed = sum(each.events for each in actions if each.has_position)
    if not placed or placed < _LEAST_PLACED * sum(each.events for each in actions):
        return False
    return any(each.slots for each in events.census.shown if scope.has(each.surface))


def _judge(case: Case, mix: _PositionMix | None) -> CauseFinding:
    """A better feed is scrolled deeper, where fewer click. People also scroll because they find nothing."""
    if mix is None:
        raise Needs("a primary metric per impression, and impressions and actions with a position")
    if mix.as_measured_and_reweighted is None:
        return CauseFinding(
            evidence=f"{case.leader} has no loss in {case.online_metric} to explain.", material=False, p=None
        )
    leader, rival = mix.as_measured_and_reweighted
    if (lifts := two_lifts(rival, leader, case.procedure)) is None:
        raise Needs(f"{FEWEST_NONZERO} users with a positive {case.online_metric} in each variant")
    per_user = compare_arms(mix.per_user[1], mix.per_user[0], case.procedure, cuped=False)
    loss, left = lifts.logs
    alpha = case.procedure.alpha
    is_worse = any(each.p is not None and each.p < alpha and (each.diff or 0) < 0 for each in (lifts.other, per_user))
    share = 1 - left / loss if loss else 0.0
    figures = [
        Figure(name, each.lift or 0, each.lift_ci)
        for name, each in (("As measured", lifts.main), ("At the same positions", lifts.other), ("Per user", per_user))
    ]
    return CauseFinding(
        evidence=f"{case.leader} has {case.online_metric} {phrasing.lift(lifts.main.lift)} against {case.rival}, and "
        f"{phrasing.lift(lifts.other.lift)} with both weighted to the positions shown with "
        f"{case.names[case.incumbent]}. Its {mix.action}s per user are {phrasing.lift(per_user.lift)}.",
        material=loss <= -case.margin and share >= HALF and not is_worse,
        p=lifts.p,
        share_explained=share,
        before=Lead(lifts.main.lift or 0, lifts.main.lift_ci),
        after=Lead(lifts.other.lift or 0, lifts.other.lift_ci),
        figures=figures,
        unit="lift",
    )


CHECK = Check(
    code="position_mix",
    name="Position mix",
    place=120,
    question="Is the loss per impression only that users scroll deeper, where fewer click?",
    next_step="Judge a feed by clicks per user or by click_mrr, which do not fall when users scroll further.",
    caption="The online lift, three ways.",
    needs_groups=True,
    doubts=("loss",),
    gather=_gather,
    judge=_judge,
)
