"""Groups that are stretches of time: a calendar day, or the time for which a build of a model served."""

from dataclasses import dataclass

from pusula.data.engine.breakdowns.calendar import BUILD_SHARE
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import day_of, one_row, text
from pusula.errors import InputError
from pusula.times import DAY, date_of

BY_DAY = "day"
MOST_SPANS = 120


@dataclass(frozen=True)
class Span:
    # SQL for an event in it, and for a user who could have one.
    events: str
    users: str


def days_of(cohort: Cohort) -> dict[str, Span]:
    rows = (
        f"SELECT {day_of('timestamp')} AS day FROM {cohort.of_users(each)}"
        for each in (cohort.log.showings, cohort.log.others)
    )
    days = [
        day
        for (day,) in cohort.session.sql(f"SELECT DISTINCT day FROM ({' UNION ALL '.join(rows)}) ORDER BY 1").fetchall()
    ]
    if len(days) > MOST_SPANS:
        raise InputError(f"The events are on {len(days):,} days. Give a period of at most {MOST_SPANS} days.")
    return {str(date_of(day)): _between(cohort, day * DAY, (day + 1) * DAY - 1) for day in days}


def builds_of(cohort: Cohort, scope: Scope, model: str, *, is_rate: bool) -> dict[str, Span]:
    """Each model in an experiment. One that the control lacks is set against the control's events of the same time.

    `model` is SQL for an event's model. Only a rate per impression can be compared for a model that served a part of
    the lists. The largest models are kept, in the order in which they began.
    """
    shown = f"(SELECT * FROM {cohort.of_users(cohort.log.showings)} WHERE model IS NOT NULL AND {scope.condition})"
    largest = f"""
        SELECT model, min(timestamp) AS began, max(timestamp) AS ended, sum(events) AS own FROM {shown}
        GROUP BY 1 ORDER BY 4 DESC, 1 LIMIT {MOST_SPANS}
    """
    models = cohort.session.sql(f"SELECT * FROM ({largest}) ORDER BY began, model").fetchall()
    served = cohort.session.sql(f"SELECT DISTINCT model, arm FROM {shown}").fetchall()
    spans = {}
    for name, began, ended, own in models:
        arms = ", ".join(str(arm) for each, arm in served if each == name)
        spans[name] = Span(f"{model} = {text(name)}", f"arm IN ({arms})")
        if (name, 0) in served:
            continue
        time = _between(cohort, began, ended + cohort.window.allowance)
        (every,) = one_row(cohort.session, f"SELECT sum(events) FROM {shown} WHERE arm IN ({arms}) AND {time.events}")
        if is_rate or own >= BUILD_SHARE * every:
            is_own = f"coalesce({model} = {text(name)}, {time.events})" if is_rate else time.events
            spans[name] = Span(
                f"CASE WHEN arm = 0 THEN {time.events} ELSE {is_own} END", f"arm IN (0, {arms}) AND {time.users}"
            )
    return spans


def _between(cohort: Cohort, first: int, last: int) -> Span:
    return Span(f"timestamp BETWEEN {first} AND {last}", f"t0 <= {last} AND {cohort.horizon} > {first}")
