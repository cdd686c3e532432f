"""Checks on the online result itself."""

import math
from itertools import product

from pusula import phrasing
from pusula.agreement.causes.case import Case
from pusula.agreement.causes.findings import HALF, Finding, Lead, Needs, log_influence, p_of, strongest, two_lifts
from pusula.agreement.sides import FEWEST_NONZERO, Hold
from pusula.stats.moments import Floats, Moments
from pusula.stats.two_sample import compare_arms

_FEWEST_HEAVY = 5


def objective_mismatch(case: Case) -> Finding:
    sides = {
        name: side
        for name, side in case.objectives.items()
        if side.p is not None and side.hold is not Hold.TOO_LITTLE_DATA
    }
    if len(sides) < 2:
        raise Needs(f"two of clicks, saves and returns, each from {FEWEST_NONZERO} users in both variants")
    figures = phrasing.listing([f"{name} {phrasing.lift(side.lift)}" for name, side in sides.items()])
    ups = [side for side in sides.values() if (side.lift or 0) >= case.margin]
    downs = [side for side in sides.values() if (side.lift or 0) <= -case.margin]
    # Both halves of the claim must hold, so the weaker one gives the p.
    p_values = [max(up.p or 0, down.p or 0) * (len(sides) - 1) for up, down in product(ups, downs)]
    return Finding(
        evidence=f"With {case.leader} in place of {case.rival}: {figures}.",
        material=bool(p_values),
        p=min(*p_values, 1.0) if p_values else None,
    )


def novelty_effect(case: Case) -> Finding:
    old, new = case.incumbent, 1 - case.incumbent
    findings = []
    for days, arms in case.traffic.late_and_early.items():
        lifts = two_lifts(arms[old], arms[new], case.procedure)
        if lifts is None:
            continue
        late, early, (later, first) = lifts.main, lifts.other, lifts.logs
        # An early effect has to be there to fade: it shrinks by half, or it turns around.
        fades = early.p is not None and early.p < case.procedure.alpha and later / first <= HALF
        findings.append(
            Finding(
                evidence=f"With {case.names[new]}, {case.traffic.fading_metric} is {phrasing.lift(early.lift)} in a "
                f"user's first {days} days and {phrasing.lift(late.lift)} after them.",
                material=fades and abs(first - later) >= case.margin,
                p=lifts.p,
                before=Lead(early.lift or 0, early.lift_ci),
                after=Lead(late.lift or 0, late.lift_ci),
            )
        )
    if not findings:
        raise Needs(f"{FEWEST_NONZERO} users in each variant who are still active two days after their first exposure")
    return strongest(findings)


def heavy_users(case: Case) -> Finding:
    if case.heavy_and_light is None or sum(arm.users for arm in case.heavy_and_light[0]) < _FEWEST_HEAVY:
        raise Needs(f"events from at least {100 * _FEWEST_HEAVY} users who differ in how active they are")
    heavy, light = case.heavy_and_light
    everyone = [few + rest for few, rest in zip(heavy, light, strict=True)]
    whole, trimmed = (compare_arms(arms[1], arms[0], case.procedure, cuped=False) for arms in (everyone, light))
    rates = [whole.control_value, whole.value, trimmed.control_value, trimmed.value]
    if min(arm.nonzero for arm in light) < FEWEST_NONZERO or any(not rate or rate < 0 for rate in rates):
        raise Needs(f"{FEWEST_NONZERO} users with a positive {case.online_metric} in each variant")
    variance = 0.0
    for few, rest, both in zip(heavy, light, everyone, strict=True):
        with_all = log_influence(both) / both.users
        variance += _sum_of_squares(few, with_all) + _sum_of_squares(rest, with_all - log_influence(rest) / rest.users)
    lead, left = math.log1p(whole.lift or 0), math.log1p(trimmed.lift or 0)
    share = 1 - left / lead if lead else 0.0
    return Finding(
        evidence=f"{case.leader} has {case.online_metric} {phrasing.lift(whole.lift)} against {case.rival}, and "
        f"{phrasing.lift(trimmed.lift)} without the {sum(arm.users for arm in heavy):,} most active users.",
        material=share >= HALF and abs(lead) >= case.margin,
        p=p_of(lead - left, variance, whole.observations, case.procedure),
        share_explained=share,
        before=Lead(whole.lift or 0, whole.lift_ci),
        after=Lead(trimmed.lift or 0, trimmed.lift_ci),
    )


def _sum_of_squares(users: Moments, weights: Floats) -> float:
    return float(weights @ users.scatter @ weights + users.users * (weights @ users.mean) ** 2)
