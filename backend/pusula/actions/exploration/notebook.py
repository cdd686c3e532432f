"""What a notebook asks of one experiment: each user's totals, and the analysis as it stood at an earlier time."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from pydantic import Field

from pusula.actions.analysis.inputs.opening import ExperimentData, with_experiment
from pusula.actions.analysis.result import Analysis
from pusula.actions.analysis.run import analysis_as_of
from pusula.actions.analysis.sides.online_side import measure_online
from pusula.data.engine.breakdowns.user_rows import user_rows
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import Definition, Instant
from pusula.times import from_micros, utc_now


class AsOfRequest(Definition):
    as_of: Instant | None = Field(None, description="Count only the events before this time.")


@dataclass(frozen=True, kw_only=True)
class UserTotals:
    """The users who count in an experiment. Each list has one value for each user."""

    experiment: str
    as_of: datetime
    simulated: bool
    user_id: list[str | None]
    # Null unless the experiment has a unit. A user then has a value for each of their units.
    unit_id: list[str] | None
    variant: list[str]
    # From 0. It rises with each change of the weights.
    phase: list[int]
    # Null with imported outcomes.
    first_exposure: list[datetime] | None
    # After any cap: METRIC for a metric per user, and otherwise METRIC_numerator and METRIC_denominator.
    # A total is null for a user whom the metric leaves out.
    totals: dict[str, list[float | None]]


def past_analysis(workspace: Workspace, key: str, request: AsOfRequest) -> Analysis:
    """The analysis as it stood at a time. Any reader may ask for it, so it stores nothing."""
    now = utc_now()
    return analysis_as_of(workspace, key, request.as_of or now, now, store=False)


def user_totals(workspace: Workspace, key: str, request: AsOfRequest) -> UserTotals:
    """The sums behind the registered metrics. It stores nothing."""
    return with_experiment(workspace, key, request.as_of, None, partial(_read, key))


def _read(key: str, opened: ExperimentData) -> UserTotals:
    online = measure_online(opened)
    totals = {}
    for name in online.metrics:
        columns = online.tallied.columns[name]
        top, bottom = (f"CASE WHEN {columns.eligible} THEN {sql} END" for sql in columns.during.expressions())
        if columns.during.denominator is None:
            totals[name] = top
        elif not columns.ranked:
            totals |= {f"{name}_numerator": top, f"{name}_denominator": bottom}
    population = online.tallied.population
    rows = user_rows(population, online.events.tallied.cohort if online.events else None, list(totals.values()))
    return UserTotals(
        experiment=key,
        as_of=opened.inputs.as_of,
        simulated=opened.inputs.simulated,
        user_id=rows["user_id"].to_pylist(),
        unit_id=rows["unit_id"].to_pylist() if population.units else None,
        variant=[population.variants[arm] for arm in rows["arm"].to_pylist()],
        phase=rows["phase"].to_pylist(),
        first_exposure=list(map(from_micros, rows["t0"].to_pylist())) if online.events else None,
        totals={name: rows[f"total_{n}"].to_pylist() for n, name in enumerate(totals)},
    )
