"""The steps of an experiment's life. `actor` and `seen` are as for `record.change`."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import sqlalchemy as sa
from pydantic import Field

from pusula.actions.analysis import stored
from pusula.actions.analysis.answer.advice import objections
from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.newer_data import has_newer_data
from pusula.actions.analysis.inputs.opening import ExperimentData, with_experiment
from pusula.actions.analysis.result import Analysis
from pusula.actions.experiments import record
from pusula.actions.experiments.forfeiting import final_look_warnings
from pusula.actions.experiments.overtaken import overtaken_warnings
from pusula.data.store import audit, experiments, expiry, import_changes, job_runs, results
from pusula.data.store.database import hold
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError
from pusula.methods.definition import lifecycle, revision
from pusula.methods.definition.fields import Definition, DryRun, Instant, Name, Text
from pusula.methods.definition.lifecycle import (
    AcceptedGap,
    Action,
    Change,
    Decision,
    Experiment,
    KeptGuardrail,
    Phase,
    Status,
)
from pusula.methods.definition.spec import ExperimentSpec
from pusula.times import utc_now


class StopRequest(Definition):
    at: Instant | None = Field(None, description="When it stopped. By default now.")
    reason: Text | None = Field(None, description="Why.")
    dry_run: DryRun = False


class ReasonRequest(Definition):
    reason: Text = Field(description="Why. It stays on the record.")


class DecisionRequest(ReasonRequest):
    action: Action
    variant: Name | None = Field(None, description="The one to ship.")
    dry_run: DryRun = False


class AcceptRequest(ReasonRequest):
    withdraw: bool = Field(False, description="Take an earlier acceptance back.")


@dataclass(frozen=True, kw_only=True)
class ExperimentState:
    key: str
    status: Status
    spec: ExperimentSpec
    phases: list[Phase]
    history: list[Change]
    stopped_at: datetime | None
    decision: Decision | None
    has_outcomes: bool
    kept_guardrails: dict[str, KeptGuardrail]
    planned_end: datetime | None
    accepted_gap: AcceptedGap | None
    # What speaks against the step that was just taken.
    warnings: list[str] = field(default_factory=list)
    # If true, this is how the step would leave the experiment, and nothing is stored.
    dry_run: bool = False

    @classmethod
    def of(cls, experiment: Experiment, warnings: list[str] | None = None) -> Self:
        return cls(
            key=experiment.spec.key,
            status=experiment.status(utc_now()),
            spec=experiment.spec,
            phases=experiment.phases,
            history=experiment.history,
            stopped_at=experiment.stopped_at,
            decision=experiment.decision,
            has_outcomes=experiment.has_outcomes,
            kept_guardrails=experiment.kept_guardrails,
            planned_end=experiment.planned_end,
            accepted_gap=experiment.accepted_gap,
            warnings=warnings or [],
        )


def show(workspace: Workspace, key: str) -> ExperimentState:
    with workspace.database.read() as connection:
        return ExperimentState.of(experiments.get(connection, key))


def start(workspace: Workspace, key: str, *, actor: str = "", seen: int | None = None) -> ExperimentState:
    def step(experiment: Experiment) -> Experiment:
        return revision.start(experiment, utc_now())

    return _with_next_steps(workspace, record.change(workspace.database, key, step, actor=actor, seen=seen), [])


def stop(
    workspace: Workspace, key: str, request: StopRequest, *, actor: str = "", seen: int | None = None
) -> ExperimentState:
    def step(experiment: Experiment) -> Experiment:
        now = utc_now()
        return lifecycle.stop(experiment, request.at or now, now, request.reason or None)

    warnings = against_stopping(workspace, key, request.at)
    stopped = record.change(workspace.database, key, step, actor=actor, seen=seen, dry_run=request.dry_run)
    return replace(ExperimentState.of(stopped, warnings), dry_run=request.dry_run)


def against_stopping(workspace: Workspace, key: str, at: datetime | None = None) -> list[str]:
    now = utc_now()
    with workspace.database.read() as connection:
        experiment = experiments.get(connection, key)
        return [] if experiment.has_ended(now) else final_look_warnings(connection, experiment, at or now, now)


def resume(
    workspace: Workspace, key: str, request: ReasonRequest, *, actor: str = "", seen: int | None = None
) -> ExperimentState:
    def step(experiment: Experiment) -> Experiment:
        return lifecycle.resume(experiment, request.reason, utc_now())

    return ExperimentState.of(record.change(workspace.database, key, step, actor=actor, seen=seen))


def decide(
    workspace: Workspace, key: str, request: DecisionRequest, *, actor: str = "", seen: int | None = None
) -> ExperimentState:
    """Record a decision, and say what speaks against it. Where a person can be asked, a dry run comes first."""

    def step(experiment: Experiment) -> Experiment:
        return lifecycle.decide(experiment, Decision(request.action, request.variant, request.reason, utc_now()))

    against = _against_shipping(workspace, key, request.variant) if request.variant else []
    against += against_stopping(workspace, key) if request.action != "abandon" else []
    decided = record.change(workspace.database, key, step, actor=actor, seen=seen, dry_run=request.dry_run)
    if request.dry_run:
        return replace(ExperimentState.of(decided, against), dry_run=True)
    return _with_next_steps(workspace, decided, against)


def withdraw_decision(
    workspace: Workspace, key: str, request: ReasonRequest, *, actor: str = "", seen: int | None = None
) -> ExperimentState:
    def step(experiment: Experiment) -> Experiment:
        return lifecycle.withdraw_decision(experiment, request.reason, utc_now())

    return ExperimentState.of(record.change(workspace.database, key, step, actor=actor, seen=seen))


def accept(workspace: Workspace, key: str, request: AcceptRequest, *, actor: str = "") -> ExperimentState:
    """Accept the differences in tracking that the current analysis shows. Another raises the alarm again."""
    gap = None if request.withdraw else _shown_gap(workspace, key, request.reason)

    def step(experiment: Experiment) -> Experiment:
        if gap is None:
            return lifecycle.withdraw_acceptance(experiment, request.reason, utc_now())
        return lifecycle.accept_gap(experiment, gap, utc_now())

    return ExperimentState.of(record.change(workspace.database, key, step, actor=actor))


def delete(workspace: Workspace, key: str, *, actor: str = "") -> ExperimentState:
    """Remove an experiment that no user has entered."""
    now = utc_now()
    has_users = _has_unanalysed_users(workspace, key, now)
    with workspace.database.write(experiments.LOCK) as connection:
        experiment = experiments.get(connection, key)
        if reason := why_it_stays(connection, experiment, has_users=has_users):
            raise ConflictError(reason)
        experiments.remove(connection, key)
        hold(connection, job_runs.LOCK)
        job_runs.forget(connection, stored.ANALYSIS_JOB, [key])
        audit.record(connection, actor, "experiment", key, "Deleted.", now)
    return ExperimentState.of(experiment)


def why_it_stays(connection: sa.Connection, experiment: Experiment, *, has_users: bool = False) -> str | None:
    """Only a mistake can be deleted: an experiment that no user is known to have entered."""
    key = experiment.spec.key
    if experiment.has_outcomes:
        return f"{key} has outcomes. Undo their import first."
    if has_users or results.ever_had_users(connection, key):
        return f"Users have entered {key}, so it stays on the record. Abandon it instead."
    return None


def _has_unanalysed_users(workspace: Workspace, key: str, now: datetime) -> bool:
    """Look for its users in the events, where no analysis has. A faulty definition may never get an analysis."""
    with workspace.database.read() as connection:
        experiment = experiments.get(connection, key)
        if why_it_stays(connection, experiment) or not experiment.has_started(now):
            return False
        if expired.during(experiment.spec, experiment.end or now, expiry.lost_days(connection)):
            return False

    def has_users(opened: ExperimentData) -> bool:
        return bool(opened.users and opened.users[0].enrolment.entries.total())

    return with_experiment(workspace, key, None, now, has_users)


def is_out_of_date(connection: sa.Connection, experiment: Experiment, analysis: Analysis | None) -> bool:
    """Whether the experiment or its imports have changed since this result. A final result stays as it is."""
    if analysis is None or analysis.experiment in stored.final_results(connection, utc_now(), analysis.experiment):
        return False
    if stored.is_out_of_date(analysis.provenance, experiment, experiments.shared_metrics(connection)):
        return True
    return has_newer_data(connection, experiment, import_changes.every(connection), utc_now())


def _with_next_steps(workspace: Workspace, experiment: Experiment, warnings: list[str]) -> ExperimentState:
    with workspace.database.read() as connection:
        return ExperimentState.of(experiment, warnings + overtaken_warnings(connection, experiment, utc_now()))


def _against_shipping(workspace: Workspace, key: str, variant: str) -> list[str]:
    with workspace.database.read() as connection:
        analysis = stored.find_analysis(connection, key)
        against = objections(analysis, variant)
        if is_out_of_date(connection, experiments.get(connection, key), analysis):
            against.append("The result is out of date: the experiment or its data has changed since.")
    return against


def _shown_gap(workspace: Workspace, key: str, reason: str) -> AcceptedGap:
    with workspace.database.read() as connection:
        analysis = stored.find_analysis(connection, key)
    checks = analysis.health.checks if analysis else []
    gap = AcceptedGap(
        days=analysis.health.gap_days if analysis else [],
        reason=reason,
        checks=[check.code for check in checks if check.can_be_accepted and check.code != "tracking_gap"],
    )
    if not (gap.days or gap.checks):
        raise ConflictError(f"The latest analysis of {key} shows no tracking gap or other finding to accept.")
    return gap
