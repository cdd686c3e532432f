"""Size an experiment, or check its test, on the stored traffic. With no definition it is an even split of two."""

import sqlalchemy as sa
from pydantic import Field

from pusula.actions.analysis.inputs.inputs import inputs_of
from pusula.actions.analysis.sides.offline_side import measure_offline
from pusula.actions.foresight.planning.aa_check import AACheck, check_aa
from pusula.actions.foresight.planning.profile import DAYS, any_experiment, measure_traffic
from pusula.actions.foresight.planning.sizing import Plan, estimate
from pusula.data.store import experiments
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition import lifecycle
from pusula.methods.definition.fields import Definition, Lift, Name, Surfaces
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.lists import Run
from pusula.methods.stats.power import POWER
from pusula.times import utc_now


class _TrafficRequest(Definition):
    metric: Name | None = Field(None, description="An online metric. By default the experiment's, or ctr.")
    days: int = Field(DAYS, ge=1, le=3650, description="How many of the latest days of traffic to use.")
    surface: Surfaces | None = Field(None, description="Count only this surface, or all. By default the experiment's.")

    def applied_to(self, spec: ExperimentSpec | None) -> ExperimentSpec:
        spec = spec or any_experiment()
        online = spec.online.model_copy(update={"metric": self.metric or spec.online.metric})
        return spec.model_copy(update={"surface": self.surface or spec.surface, "online": online})


class PlanRequest(_TrafficRequest):
    lift: Lift | None = Field(None, description="The lift to detect, such as 2%. By default expected_lift.")
    power: Lift = Field(POWER, description="The chance of detecting that lift.")


class AARequest(_TrafficRequest):
    splits: int = Field(2000, ge=100, le=100_000, description="How many random splits to test.")
    seed: int = Field(0, ge=0, description="The same seed gives the same splits.")


def plan(workspace: Workspace, spec: ExperimentSpec | None, request: PlanRequest) -> Plan:
    with workspace.database.read() as connection:
        spec = request.applied_to(as_it_would_run(connection, spec) if spec else None)
    lift = spec.online.expected_lift if request.lift is None else request.lift
    if lift is None:
        raise InputError("Say which lift to detect, for example --lift 2%.")
    profile = measure_traffic(workspace, utc_now(), days=request.days, spec=spec)
    return estimate(profile, spec, lift, request.power, stored_runs(workspace, spec))


def as_it_would_run(connection: sa.Connection, spec: ExperimentSpec) -> ExperimentSpec:
    """With the test that the experiment keeps, if it is registered. One that began with no end stays sequential."""
    experiment = experiments.find(connection, spec.key)
    if experiment is None:
        return spec
    spec = experiment.completed(spec)
    has_no_final_look = experiment.has_started(utc_now()) and not experiment.end_planned_at(experiment.spec.start)
    return spec.model_copy(update={"test": "sequential"}) if has_no_final_look and spec.test == "hybrid" else spec


def stored_runs(workspace: Workspace, spec: ExperimentSpec) -> list[Run]:
    """Those of the variants, the control's first. Empty unless each has one."""
    with workspace.database.read() as connection:
        inputs = inputs_of(connection, lifecycle.register(spec, utc_now()), utc_now())
    side = None if inputs.offline.error else measure_offline(workspace, inputs)
    return [side.lists[name].run for name in spec.names] if side and side.lists.keys() >= set(spec.names) else []


def aa_check(workspace: Workspace, spec: ExperimentSpec | None, request: AARequest) -> AACheck:
    return check_aa(workspace, request.applied_to(spec), request.splits, request.days, request.seed, utc_now())
