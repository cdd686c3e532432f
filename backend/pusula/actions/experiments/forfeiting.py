"""What a stop or a new end does to a hybrid test's final look."""

from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis.stored import find_analysis
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.verdicts.wording import is_settled


def final_look_warnings(
    connection: sa.Connection, before: Experiment | None, end: datetime | None, now: datetime
) -> list[str]:
    """For an experiment that would now have this `end`. Nothing is lost with no users, or after a clear result."""
    if before is None or before.spec.test != "hybrid" or before.has_outcomes or not before.has_started(now):
        return []
    analysis = find_analysis(connection, before.spec.key)
    if end == before.end or (analysis and (not analysis.users or is_settled(analysis.verdict))):
        return []
    planned = analysis.final_look.at if analysis and analysis.final_look else before.end_planned_at(before.spec.start)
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
