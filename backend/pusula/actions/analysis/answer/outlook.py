"""What a running experiment can detect, and when it is likely to be decided."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.result import Outlook
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.methods.definition.credit import why_uncreditable
from pusula.methods.stats.power import Sensitivity
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Hold, Outcome
from pusula.methods.verdicts.verdict import Verdict
from pusula.times import DAY

FURTHEST_DAYS = 730
_RECENT_DAYS = 7


def entry_rate(by_day: Mapping[int, int], start: int, end: int) -> float | None:
    """New users a day over the last week of a period. Early days overstate it: the regulars come first."""
    first_day = max(end // DAY - _RECENT_DAYS, start // DAY)
    days = (end - max(first_day * DAY, start)) / DAY
    return sum(users for day, users in by_day.items() if day >= first_day) / days if days >= 0.25 else None


def look_ahead(inputs: Inputs, online: OnlineSide, verdict: Verdict) -> Outlook:
    spec = inputs.experiment.spec
    side = verdict.pairs[0].online
    what, scale = ("preference", 1.0) if side.is_preference else ("lift", side.control_value)
    if not side.se or not scale or side.hold is Hold.TOO_LITTLE_DATA:
        return Outlook(detectable_lift=None, summary=f"There is too little data to say what {what} could be detected.")
    sensitivity = Sensitivity(side.se**2 * side.observations, inputs.procedure, len(verdict.pairs))
    detectable = sensitivity.detectable(side.observations) / abs(scale)
    summary = f"With these users, a true {what} of {phrasing.percent(detectable)} would be detected 4 times in 5."
    outlook = Outlook(detectable_lift=None if side.is_preference else detectable, summary=summary)
    if not inputs.is_running or verdict.state is State.INVALID or online.newest is None:
        return outlook

    rate = entry_rate(online.enrolment.by_day(), inputs.window.start, online.newest)
    outlook = replace(outlook, new_users_per_day=rate)
    if side.outcome is not Outcome.UNCLEAR:
        return outlook
    if spec.test == "fixed":
        if spec.end is None:
            return replace(outlook, summary=f"{summary} A fixed test is read after its end, and none is set.")
        days = math.ceil((spec.end - inputs.as_of) / timedelta(days=1))
        ending = f"A fixed test is read after its end, {phrasing.moment(spec.end)}."
        return replace(outlook, days_left=days, decision_date=spec.end.date(), summary=f"{summary} {ending}")

    more = side.more_needed
    basis = f"If the {what} stays as it is"
    if spec.online.expected_lift and not side.is_preference:
        needed = sensitivity.needed(spec.online.expected_lift * scale)
        if needed and needed > side.observations:
            more = needed - side.observations
            basis = f"For the hoped-for {phrasing.percent(spec.online.expected_lift)}"
    if not more:
        return outlook
    # The two variants compared hold only their share of the users.
    users = online.enrolment.entries.total()
    more = math.ceil(more * users / side.observations)
    outlook = replace(outlook, users_needed=users + more)
    need = f"{summary} {basis}, it takes about {phrasing.roughly(more):,} more users"
    if not rate or more / rate > FURTHEST_DAYS:
        return replace(outlook, summary=f"{need}, which the recent traffic will not bring within two years.")
    days = math.ceil(more / rate)
    due = inputs.as_of + timedelta(days=days)
    late = ", after the planned end" if spec.end and due > spec.end else ""
    summary = f"{need}: {phrasing.count(days, 'day')}, until about {due:%Y-%m-%d}{late}."
    return replace(outlook, days_left=days, decision_date=due.date(), summary=summary)


def next_step(inputs: Inputs, verdict: Verdict) -> str | None:
    spec = inputs.experiment.spec
    if not verdict.offline_win_unconfirmed or spec.test_design.only_screens or spec.follows:
        return None
    by = " by clicks" if why_uncreditable(inputs.metrics()[spec.online.metric]) else ""
    return f"Interleaving can show which model users prefer{by}, usually with far fewer users than this test needs."
