"""What a stop or a new end does to a hybrid test's final look."""

from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis.stored import find_analysis
from pusula.data.store import imports, properties, results
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.verdicts.wording import is_settled
from pusula.times import to_micros


def may_have_users(connection: sa.Connection, experiment: Experiment, now: datetime) -> bool:
    """No event is read, so any event since its start may be one of theirs."""
    start = experiment.spec.start
    if experiment.has_outcomes or results.ever_had_users(connection, experiment.spec.key):
        return True
    if start is None or start > now:
        return False
    return bool(
        properties.lake_signature(connection) or imports.events_state(connection, to_micros(start), to_micros(now))
    )


def final_look_warnings(connection: sa.Connection, before: Experiment, after: Experiment, now: datetime) -> list[str]:
    """Nothing is lost with no users, or after a clear result."""
    end = after.end
    if (
        after.spec.test != "hybrid"
        or end == before.end
        or before.has_outcomes
        or not may_have_users(connection, before, now)
    ):
        return []
    analysis = find_analysis(connection, before.spec.key)
    if analysis and (not analysis.users or is_settled(analysis.verdict)):
        return []
    planned = after.end_planned_at(after.spec.start)
    if analysis and analysis.final_look and before.spec.start == after.spec.start:
        planned = analysis.final_look.at
    if planned is None:
        is_planned = end is not None and end > now
        return ["It began with no end, so it stays a sequential test, and this end earns no final look."] * is_planned
    when = phrasing.moment(planned)
    if end is None or end > planned:
        return [
            f"Its final look stays on {when}. Running on earns no second one: only a very clear result counts then."
        ]
    if end == planned or (before.end and before.end < planned):
        return []
    return [
        f"Ending it before {when} forfeits its final look, which finds smaller lifts than the daily looks do. "
        "An unclear result would then stay unclear."
    ]
