"""The most active 1% of users decide the online result."""

import math

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import ArmPair, Case
from pusula.methods.causes.findings import (
    HALF,
    CauseFinding,
    Figure,
    Lead,
    Needs,
    log_influence,
    p_of,
)
from pusula.methods.ranking.lists import (
    Floats,
)
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import FEWEST_NONZERO

_FEWEST_HEAVY = 5


def _gather(inquiry: Inquiry) -> tuple[ArmPair, ArmPair] | None:
    """The primary metric among the most active users, and among the rest."""
    if inquiry.online is None or inquiry.heavy_users is None:
        return None
    heavy, light = inquiry.heavy_users.and_the_rest(inquiry.online.primary_columns)
    return inquiry.added(heavy), inquiry.added(light)


def _judge(case: Case, heavy_and_light: tuple[ArmPair, ArmPair] | None) -> CauseFinding:
    if heavy_and_light is None or sum(arm.users for arm in heavy_and_light[0]) < _FEWEST_HEAVY:
        raise Needs(f"events from at least {100 * _FEWEST_HEAVY} users who differ in how active they are")
    heavy, light = heavy_and_light
    everyone = [few + rest for few, rest in zip(heavy, light, strict=True)]
    whole, trimmed = (compare_arms(arms[1], arms[0], case.procedure, cuped=False) for arms in (everyone, light))
    rates = [whole.control_value, whole.value, trimmed.control_value, trimmed.value]
    if min(arm.nonzero for arm in light) < FEWEST_NONZERO or any(not rate or rate < 0 for rate in rates):
        raise Needs(f"{FEWEST_NONZERO} users with a positive {case.online_metric} in each variant")
    variance = 0.0
    for few, rest, both in zip(heavy, light, everyone, strict=True):
        with_all = log_influence(both) / both.users
        variance += _sum_of_squares(few, with_all) + _sum_of_squares(rest, with_all - log_influence(rest) / rest.users)
    lead = math.log1p(whole.lift or 0)
    left = math.log1p(trimmed.lift or 0)
    share = 1 - left / lead if lead else 0.0
    return CauseFinding(
        evidence=f"{case.leader} has {case.online_metric} {phrasing.lift(whole.lift)} against {case.rival}, and "
        f"{phrasing.lift(trimmed.lift)} without the {sum(arm.users for arm in heavy):,} most active users.",
        material=share >= HALF and abs(lead) >= case.margin,
        p=p_of(lead - left, variance, whole.observations, case.procedure),
        share_explained=share,
        before=Lead(whole.lift or 0, whole.lift_ci),
        after=Lead(trimmed.lift or 0, trimmed.lift_ci),
        figures=[
            Figure("All users", whole.lift or 0, whole.lift_ci),
            Figure("Without the most active", trimmed.lift or 0, trimmed.lift_ci),
        ],
        unit="lift",
    )


def _sum_of_squares(users: Moments, weights: Floats) -> float:
    return float(weights @ users.scatter @ weights + users.users * (weights @ users.mean) ** 2)


CHECK = Check(
    code="heavy_users",
    name="Heavy users",
    place=110,
    question="Does the online result survive without the most active 1% of users?",
    next_step="Look at those users. If they are bots, exclude them; if not, decide for them apart.",
    caption="The online lift, with and without them.",
    needs_groups=True,
    doubts=("win", "loss"),
    gather=_gather,
    judge=_judge,
)
