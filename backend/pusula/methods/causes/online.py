"""Checks on the online result itself."""

import math
from dataclasses import replace
from itertools import product

from pusula import phrasing
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import HALF, Figure, Finding, Lead, Needs, log_influence, p_of, strongest, two_lifts
from pusula.methods.stats.moments import Floats, Moments
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold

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
        figures=[Figure(name, side.lift or 0, side.lift_ci) for name, side in sides.items()],
        unit="lift",
    )


def changed_over_time(case: Case) -> Finding:
    if (turn := case.turn) is None:
        raise Needs("three days of events, with enough users who acted")
    evidence = f"The effect on {turn.metric} has not clearly changed on any day."
    if turn.is_real:
        why = "follows the date, and not" if turn.follows_the_date else "may only follow"
        evidence = f"{turn.describe()} That {why} how long users have been in the test."
    before, after = (Lead(each.effect or 0, each.effect_ci) for each in (turn.before, turn.after))
    return Finding(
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
                figures=[
                    Figure(f"First {days} days", early.lift or 0, early.lift_ci),
                    Figure("After them", late.lift or 0, late.lift_ci),
                ],
                unit="lift",
            )
        )
    if not findings:
        raise Needs(f"{FEWEST_NONZERO} users in each variant who are still active two days after their first exposure")
    found, turn = strongest(findings), case.turn
    if turn and turn.is_real and turn.follows_the_date and not turn.fades_with_age:
        because = (
            f"That comes from the change on {turn.since:%Y-%m-%d}: on the same days, new and older users do not differ."
        )
        return replace(found, evidence=f"{found.evidence} {because}", material=False) if found.material else found
    return found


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
        figures=[
            Figure("All users", whole.lift or 0, whole.lift_ci),
            Figure("Without the most active", trimmed.lift or 0, trimmed.lift_ci),
        ],
        unit="lift",
    )


def _sum_of_squares(users: Moments, weights: Floats) -> float:
    return float(weights @ users.scatter @ weights + users.users * (weights @ users.mean) ** 2)


def position_mix(case: Case) -> Finding:
    """A better feed is scrolled deeper, where fewer click. People also scroll because they find nothing."""
    mix = case.traffic.position_mix
    if mix is None:
        raise Needs("a primary metric per impression, and impressions and actions with a position")
    if mix.as_measured_and_reweighted is None:
        return Finding(
            evidence=f"{case.leader} has no loss in {case.online_metric} to explain.", material=False, p=None
        )
    leader, rival = mix.as_measured_and_reweighted
    if (lifts := two_lifts(rival, leader, case.procedure)) is None:
        raise Needs(f"{FEWEST_NONZERO} users with a positive {case.online_metric} in each variant")
    per_user = compare_arms(mix.per_user[1], mix.per_user[0], case.procedure, cuped=False)
    (loss, left), alpha = lifts.logs, case.procedure.alpha
    is_worse = any(each.p is not None and each.p < alpha and (each.diff or 0) < 0 for each in (lifts.other, per_user))
    share = 1 - left / loss if loss else 0.0
    figures = [
        Figure(name, each.lift or 0, each.lift_ci)
        for name, each in (("As measured", lifts.main), ("At the same positions", lifts.other), ("Per user", per_user))
    ]
    return Finding(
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


def cannibalisation(case: Case) -> Finding:
    clicks = case.traffic.clicks_here_and_elsewhere
    if clicks is None or min(arm.nonzero for arms in clicks for arm in arms) < FEWEST_NONZERO:
        raise Needs(f"{FEWEST_NONZERO} users in each variant with clicks on the experiment's surfaces, and on others")
    old, new = case.incumbent, 1 - case.incumbent
    here, elsewhere = (compare_arms(arms[old], arms[new], case.procedure, cuped=True) for arms in clicks)
    gain, change = here.diff or 0, elsewhere.diff or 0
    lost = f": {phrasing.percent(-change / gain)} of the gain is lost" if gain > 0 > change else ""
    return Finding(
        evidence=f"With {case.names[new]}, clicks per user change by {gain:+.3g} on the experiment's surfaces and by "
        f"{change:+.3g} elsewhere{lost}.",
        material=(here.lift or 0) >= case.margin and -change >= HALF * gain,
        # Both halves of the claim must hold, so the weaker one gives the p.
        p=None if here.p is None or elsewhere.p is None else max(here.p, elsewhere.p),
        share_explained=-change / gain if gain > 0 > change else None,
        figures=[Figure("On its surfaces", gain, here.diff_ci), Figure("Elsewhere", change, elsewhere.diff_ci)],
    )
