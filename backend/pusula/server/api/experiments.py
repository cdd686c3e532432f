"""Experiments, their analyses, and shared online metrics."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pusula.actions.analysis import stored
from pusula.actions.analysis.result import Analysis
from pusula.actions.experiments import life, registry, shared_metrics
from pusula.actions.experiments.life import AcceptRequest, DecisionRequest, ExperimentState, ReasonRequest, StopRequest
from pusula.actions.experiments.shared_metrics import MetricsApplied, MetricsRequest
from pusula.data.store.properties import is_simulated
from pusula.errors import NotFoundError
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec, MetricsFile
from pusula.server.access import MAY_READ, Writer
from pusula.server.dependencies import Home, Page, Paged
from pusula.times import utc_now

router = APIRouter(tags=["experiments"])


@router.get("/experiments", dependencies=[MAY_READ])
def list_experiments(home: Home, paging: Paged) -> Page[stored.Listing]:
    """Every experiment with its verdict, disagreements first."""
    with home.database.read() as connection:
        return paging.page(stored.listings(connection, utc_now())[paging.offset :], is_simulated(connection))


@router.post("/experiments", responses={201: {"model": registry.Applied, "description": "Newly registered."}})
def apply_experiment(
    spec: ExperimentSpec,
    request: Annotated[registry.ApplyRequest, Query()],
    home: Home,
    caller: Writer,
    response: Response,
) -> registry.Applied:
    """Register an experiment, or update it. The same body again changes nothing."""
    applied = registry.apply_experiment(home, spec, request, actor=caller.name)
    response.status_code = 201 if applied.result == "registered" and not request.dry_run else 200
    return applied


@router.get("/experiments/{key}", dependencies=[MAY_READ])
def get_experiment(key: str, home: Home) -> ExperimentState:
    return life.show(home, key)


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
def stop_experiment(key: str, home: Home, caller: Writer, request: StopRequest | None = None) -> ExperimentState:
    return life.stop(home, key, request or StopRequest(), actor=caller.name)


@router.post("/experiments/{key}/decision")
def record_decision(key: str, request: DecisionRequest, home: Home, caller: Writer) -> ExperimentState:
    """Record what was decided and why. A running experiment stops. `warnings` has what speaks against it."""
    return life.decide(home, key, request, actor=caller.name)


@router.post("/experiments/{key}/decision/withdraw")
def withdraw_decision(key: str, request: ReasonRequest, home: Home, caller: Writer) -> ExperimentState:
    """Leave it undecided again. It stays stopped, and the history keeps the decision."""
    return life.withdraw_decision(home, key, request, actor=caller.name)


@router.post("/experiments/{key}/resume")
def resume_experiment(key: str, request: ReasonRequest, home: Home, caller: Writer) -> ExperimentState:
    """Take a stop back. It is recorded as an amendment."""
    return life.resume(home, key, request, actor=caller.name)


@router.delete("/experiments/{key}")
def delete_experiment(key: str, home: Home, caller: Writer) -> ExperimentState:
    """Remove one that was registered by mistake. It is refused once users have entered."""
    return life.delete(home, key, actor=caller.name)


@router.post("/experiments/{key}/accept")
def accept_tracking_gap(key: str, request: AcceptRequest, home: Home, caller: Writer) -> ExperimentState:
    """Accept the differences in tracking that the current analysis shows as real, so that it is not invalid."""
    return life.accept(home, key, request, actor=caller.name)


@router.get("/metrics", dependencies=[MAY_READ])
def list_metrics(home: Home) -> dict[str, OnlineMetric]:
    """The built-in online metrics, and the shared ones."""
    return shared_metrics.list_metrics(home)


@router.post("/metrics")
def apply_metrics(
    file: MetricsFile, request: Annotated[MetricsRequest, Query()], home: Home, caller: Writer
) -> MetricsApplied:
    """Define online metrics that every experiment can name."""
    return shared_metrics.apply_metrics(home, file, request, actor=caller.name)
