"""What a running experiment can detect, and when it is likely to be decided."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.result import Outlook
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.methods.definition import units
from pusula.methods.definition.credit import why_uncreditable
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Hold, Outcome, Side, sensitivity_of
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
    look = online.test.final_look
    final = look.at if look and look.status == "ahead" else None
    told = f" {look.describe()}" if look and look.status in ("ahead", "taken") else ""
    is_open = inputs.is_running and verdict.has_started and verdict.state is not State.INVALID
    if not side.se or not _scale(side) or side.hold is Hold.TOO_LITTLE_DATA:
        summary = f"There is too little data to say what {_effect(side)} could be detected.{told}"
        outlook = Outlook(detectable_lift=None, summary=summary)
        return _until(outlook, inputs, final) if final and is_open else outlook
    sensitivity = sensitivity_of(side, online.primary.rules.procedure, len(verdict.pairs))
    detectable = sensitivity.detectable(side.observations) / _scale(side)
    summary = (
        f"With these {units.plural(spec.unit)}, a true {_effect(side)} of {phrasing.percent(detectable)} "
        "would be detected 4 times in 5."
    )
    outlook = Outlook(detectable_lift=None if side.is_preference else detectable, summary=summary + told)
    if not is_open or online.newest is None:
        return outlook

    outlook = replace(
        outlook, new_users_per_day=entry_rate(online.enrolment.by_day(), inputs.window.start, online.newest)
    )
    if side.outcome is not Outcome.UNCLEAR:
        return replace(outlook, summary=summary)
    if final:
        return _by_the_final_look(_until(outlook, inputs, final), inputs, online, verdict)
    if spec.test == "fixed":
        if spec.end is None:
            return replace(outlook, summary=f"{summary} A fixed test is read after its end, and none is set.")
        ending = f"A fixed test is read after its end, {phrasing.moment(spec.end)}."
        return replace(_until(outlook, inputs, spec.end), summary=f"{summary} {ending}")
    return _by_the_daily_looks(outlook, inputs, online, verdict)


def _effect(side: Side) -> str:
    return "preference" if side.is_preference else "lift"


def _scale(side: Side) -> float:
    """The difference that an effect of 100% stands for."""
    return 1.0 if side.is_preference else abs(side.control_value or 0)


def _until(outlook: Outlook, inputs: Inputs, due: datetime) -> Outlook:
    return replace(outlook, days_left=math.ceil((due - inputs.as_of) / timedelta(days=1)), decision_date=due.date())


def _by_the_final_look(outlook: Outlook, inputs: Inputs, online: OnlineSide, verdict: Verdict) -> Outlook:
    """What the final look is likely to detect, if new users keep coming as they lately have."""
    spec = inputs.experiment.spec
    side = verdict.pairs[0].online
    users = online.enrolment.entries.total()
    growth = 1 + (outlook.new_users_per_day or 0) * (outlook.days_left or 0) / users
    sensitivity = sensitivity_of(side, online.test.at_the_end, len(verdict.pairs))
    detectable = sensitivity.detectable(side.observations * growth) / _scale(side)
    summary = f"{outlook.summary} It should detect a true {_effect(side)} of about {phrasing.percent(detectable)}"
    hoped = None if side.is_preference else spec.online.expected_lift
    needed = sensitivity.needed(hoped * _scale(side)) if hoped else side.observations + (side.more_needed or 0)
    is_short = hoped is not None and detectable > hoped
    summary += f", and may well miss the hoped-for {phrasing.percent(hoped)}." if is_short else "."
    return replace(outlook, summary=summary, users_needed=needed and math.ceil(needed * users / side.observations))


def _by_the_daily_looks(outlook: Outlook, inputs: Inputs, online: OnlineSide, verdict: Verdict) -> Outlook:
    spec = inputs.experiment.spec
    side = verdict.pairs[0].online
    more = side.more_needed
    basis = f"If the {_effect(side)} stays as it is"
    if spec.online.expected_lift and not side.is_preference:
        sensitivity = sensitivity_of(side, online.test.procedure, len(verdict.pairs))
        needed = sensitivity.needed(spec.online.expected_lift * _scale(side))
        if needed and needed > side.observations:
            more = needed - side.observations
            basis = f"For the hoped-for {phrasing.percent(spec.online.expected_lift)}"
    if not more:
        return outlook
    # The two variants compared hold only their share of the users.
    users = online.enrolment.entries.total()
    more = math.ceil(more * users / side.observations)
    outlook = replace(outlook, users_needed=users + more)
    need = f"{outlook.summary} {basis}, it takes about {phrasing.roughly(more):,} more {units.plural(spec.unit)}"
    rate = outlook.new_users_per_day
    if not rate or more / rate > FURTHEST_DAYS:
        return replace(outlook, summary=f"{need}, which the recent traffic will not bring within two years.")
    days = math.ceil(more / rate)
    due = inputs.as_of + timedelta(days=days)
    late = ", after the planned end" if spec.end and due > spec.end else ""
    summary = f"{need}: {phrasing.count(days, 'day')}, until about {due:%Y-%m-%d}{late}."
    return replace(_until(outlook, inputs, due), summary=summary)


def next_step(inputs: Inputs, verdict: Verdict) -> str | None:
    spec = inputs.experiment.spec
    if not verdict.offline_win_unconfirmed or spec.test_design.only_screens or spec.follows:
        return None
    by = " by clicks" if why_uncreditable(inputs.metrics()[spec.online.metric]) else ""
    return f"Interleaving can show which model users prefer{by}, usually with far fewer users than this test needs."
