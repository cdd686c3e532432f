"""Experiments, their analyses, and shared online metrics."""

from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pusula.actions.analysis import stored
from pusula.actions.analysis.result import Analysis
from pusula.actions.experiments import registry
from pusula.actions.foresight.candidates.assess import warnings_before
from pusula.data.store import experiments
from pusula.data.store.properties import is_simulated
from pusula.errors import NotFoundError
from pusula.methods.definition import lifecycle
from pusula.methods.definition.fields import Definition, Instant, Name, Text
from pusula.methods.definition.lifecycle import Action, Change, Decision, Experiment, Phase, Status
from pusula.methods.definition.metrics import OnlineMetric, listed_metrics
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec, MetricsFile
from pusula.server.access import MAY_READ, Writer
from pusula.server.shapes import Home, Page, Paged
from pusula.times import utc_now

router = APIRouter(tags=["experiments"])

Amend = Annotated[Text | None, Query(description="Why something that was fixed at the start is changing.")]


@dataclass(frozen=True, kw_only=True)
class ExperimentReply:
    key: str
    status: Status
    spec: ExperimentSpec
    phases: list[Phase]
    history: list[Change]
    stopped_at: datetime | None
    decision: Decision | None
    has_outcomes: bool


class StopRequest(Definition):
    at: Instant | None = None
    reason: Text | None = None


class DecisionRequest(Definition):
    action: Action
    variant: Name | None = None
    reason: Text


class ReasonRequest(Definition):
    reason: Text


class AcceptRequest(Definition):
    reason: Text
    withdraw: bool = False


@dataclass(frozen=True)
class MetricsApplied:
    changed: list[str]


@router.get("/experiments", dependencies=[MAY_READ])
def list_experiments(home: Home, paging: Paged) -> Page[stored.Listing]:
    """Every experiment with its verdict, disagreements first."""
    with home.database.read() as connection:
        return paging.page(stored.listings(connection, utc_now())[paging.offset :], is_simulated(connection))


@router.post("/experiments", responses={201: {"model": registry.Applied, "description": "Newly registered."}})
def apply_experiment(
    spec: ExperimentSpec,
    home: Home,
    caller: Writer,
    response: Response,
    amend: Amend = None,
    phase_start: Annotated[Instant | None, Query(description="When new weights began; by default now.")] = None,
    correct_weights: Annotated[bool, Query(description="The earlier weights were wrong, and never held.")] = False,
    dry_run: bool = False,
) -> registry.Applied:
    """Register an experiment, or update it. The same body again changes nothing."""
    applied = registry.apply_experiment(
        home.database,
        spec,
        utc_now(),
        Revision(amend, phase_start, correct_weights),
        actor=caller.name,
        dry_run=dry_run,
    )
    applied.warnings.extend(warnings_before(home, spec, utc_now()))
    response.status_code = 201 if applied.result == "registered" and not dry_run else 200
    return applied


@router.get("/experiments/{key}", dependencies=[MAY_READ])
def get_experiment(key: str, home: Home) -> ExperimentReply:
    with home.database.read() as connection:
        return _reply(experiments.get(connection, key))


@router.get("/experiments/{key}/analysis", dependencies=[MAY_READ])
def get_analysis(key: str, home: Home) -> Analysis:
    """The current stored analysis. The worker makes a new one when there is new data."""
    with home.database.read() as connection:
        analysis = stored.find_analysis(connection, key)
        if analysis is None:
            failure = stored.analysis_errors(connection).get(key)
            raise NotFoundError(
                f"{key} has no analysis yet. {failure or 'The worker makes one, as does pusula analyze.'}"
            )
    return analysis


@router.post("/experiments/{key}/stop")
def stop_experiment(key: str, home: Home, caller: Writer, body: StopRequest | None = None) -> ExperimentReply:
    now, asked = utc_now(), body or StopRequest()
    return _reply(
        registry.change_experiment(
            home.database, key, lambda e: lifecycle.stop(e, asked.at or now, now, asked.reason), actor=caller.name
        )
    )


@router.post("/experiments/{key}/decision")
def record_decision(key: str, body: DecisionRequest, home: Home, caller: Writer) -> ExperimentReply:
    """Record what was decided and why. A running experiment stops."""
    decision = Decision(body.action, body.variant, body.reason, utc_now())
    return _reply(
        registry.change_experiment(home.database, key, lambda e: lifecycle.decide(e, decision), actor=caller.name)
    )


@router.post("/experiments/{key}/decision/withdraw")
def withdraw_decision(key: str, body: ReasonRequest, home: Home, caller: Writer) -> ExperimentReply:
    """Leave it undecided again. It stays stopped, and the history keeps the decision."""
    change = partial(lifecycle.withdraw_decision, reason=body.reason, now=utc_now())
    return _reply(registry.change_experiment(home.database, key, change, actor=caller.name))


@router.post("/experiments/{key}/resume")
def resume_experiment(key: str, body: ReasonRequest, home: Home, caller: Writer) -> ExperimentReply:
    """Take a stop back. It is recorded as an amendment."""
    change = partial(lifecycle.resume, reason=body.reason, now=utc_now())
    return _reply(registry.change_experiment(home.database, key, change, actor=caller.name))


@router.delete("/experiments/{key}")
def delete_experiment(key: str, home: Home, caller: Writer) -> ExperimentReply:
    """Remove one that was registered by mistake. It is refused once users have entered."""
    return _reply(registry.delete_experiment(home.database, key, utc_now(), actor=caller.name))


@router.post("/experiments/{key}/accept")
def accept_tracking_gap(key: str, body: AcceptRequest, home: Home, caller: Writer) -> ExperimentReply:
    """Accept the differences in tracking that the current analysis shows as real, so that it is not invalid."""
    return _reply(
        registry.accept_gap(home.database, key, body.reason, utc_now(), withdraw=body.withdraw, actor=caller.name)
    )


@router.get("/metrics", dependencies=[MAY_READ])
def list_metrics(home: Home) -> dict[str, OnlineMetric]:
    """The built-in online metrics, and the shared ones."""
    with home.database.read() as connection:
        return listed_metrics(experiments.shared_metrics(connection))


@router.post("/metrics")
def apply_metrics(body: MetricsFile, home: Home, caller: Writer, amend: Amend = None) -> MetricsApplied:
    """Define online metrics that every experiment can name."""
    return MetricsApplied(
        registry.apply_metrics(home.database, body.metrics, utc_now(), actor=caller.name, amend=amend)
    )


def _reply(experiment: Experiment) -> ExperimentReply:
    shown = {each.name for each in fields(ExperimentReply)}
    return ExperimentReply(
        **{name: value for name, value in vars(experiment).items() if name in shown},
        key=experiment.spec.key,
        status=experiment.status(utc_now()),
    )
