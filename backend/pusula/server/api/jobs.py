"""Jobs, the report archive and subscriptions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pusula.actions.access.roles import Permission
from pusula.actions.jobs import overview
from pusula.actions.jobs.failures import ExplainedRun
from pusula.actions.jobs.job_queue import QueuedRuns, RunRequest, request_run
from pusula.actions.reports import subscribing
from pusula.data.store import deliveries, job_runs, reports, subscriptions
from pusula.data.store.properties import is_simulated
from pusula.methods.definition.fields import Name
from pusula.server.access import MAY_ADMINISTER, MAY_READ, Admin, Reader, Writer
from pusula.server.dependencies import Home, Page, Paged
from pusula.server.headers import REPORT_POLICY

router = APIRouter(tags=["jobs"])

_FILES = {"html": ("text/html", "html"), "markdown": ("text/markdown", "md"), "pdf": ("application/pdf", "pdf")}


@dataclass(frozen=True, kw_only=True)
class AddedSubscription(subscriptions.Subscription):
    warnings: list[str]


@router.get("/jobs")
def list_jobs(home: Home, caller: Reader) -> overview.JobsOverview:
    return overview.overview(home, for_admin=caller.may(Permission.ADMIN))


@router.post("/jobs/{job}/run", status_code=202)
def run_job(job: str, home: Home, caller: Writer, request: RunRequest | None = None) -> QueuedRuns:
    """Queue a job for a worker."""
    return request_run(home, job, request or RunRequest(), actor=caller.name)


@router.get("/job-runs")
def list_job_runs(
    home: Home, caller: Reader, paging: Paged, job: Name | None = None, status: job_runs.Status | None = None
) -> Page[ExplainedRun]:
    request = overview.RunsRequest(job=job, status=status)
    found = overview.recent_runs(home, request, paging.limit + 1, paging.offset, for_admin=caller.may(Permission.ADMIN))
    with home.database.read() as connection:
        return paging.page(found, is_simulated(connection))


@router.get("/job-runs/{run_id}")
def get_job_run(run_id: int, home: Home, caller: Reader) -> ExplainedRun:
    return overview.one_run(home, run_id, for_admin=caller.may(Permission.ADMIN))


@router.get("/reports", dependencies=[MAY_READ])
def list_reports(home: Home, paging: Paged) -> Page[reports.ArchivedReport]:
    with home.database.read() as connection:
        return paging.page(reports.recent(connection, paging.limit + 1, paging.offset), is_simulated(connection))


@router.get(
    "/reports/{week}",
    dependencies=[MAY_READ],
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type, _ in _FILES.values()}}},
)
def get_report(
    week: str, home: Home, form: Annotated[reports.Format, Query(alias="format")] = "html", owner: str | None = None
) -> Response:
    """An archived report, byte for byte."""
    with home.database.read() as connection:
        content = reports.content(connection, week, form, owner)
    media_type, suffix = _FILES[form]
    headers = {"Content-Disposition": f'inline; filename="pusula-{week}.{suffix}"'}
    if form == "html":
        headers["Content-Security-Policy"] = REPORT_POLICY
    return Response(content, media_type=media_type, headers=headers)


@router.get("/delivery-attempts", dependencies=[MAY_ADMINISTER])
def list_delivery_attempts(home: Home, paging: Paged, week: str | None = None) -> Page[deliveries.Attempt]:
    with home.database.read() as connection:
        found = deliveries.attempts(connection, paging.limit + 1, paging.offset, week=week)
        return paging.page(found, is_simulated(connection))


@router.get("/subscriptions", dependencies=[MAY_ADMINISTER])
def list_subscriptions(home: Home, paging: Paged) -> Page[subscriptions.Subscription]:
    with home.database.read() as connection:
        return paging.page(subscriptions.every(connection)[paging.offset :], is_simulated(connection))


@router.post("/subscriptions", status_code=201)
def add_subscription(request: subscribing.NewSubscription, home: Home, caller: Admin) -> AddedSubscription:
    saved = subscribing.save_subscription(home, request, actor=caller.name)
    return AddedSubscription(**vars(saved.subscription), warnings=saved.warnings)


@router.put("/subscriptions/{subscription_id}")
def change_subscription(
    subscription_id: int, request: subscribing.NewSubscription, home: Home, caller: Admin
) -> subscribing.SavedSubscription:
    """With no destination it keeps its own. What it was owed is queued."""
    return subscribing.save_subscription(home, request, subscription_id, actor=caller.name)


@router.post("/subscriptions/{subscription_id}/test")
def test_subscription(subscription_id: int, home: Home, caller: Admin) -> subscribing.Trial:
    """Send a test now. If it arrives, what the subscription was owed is queued."""
    return subscribing.try_out(home, subscription_id, actor=caller.name)


@router.delete("/subscriptions/{subscription_id}")
def remove_subscription(subscription_id: int, home: Home, caller: Admin) -> subscriptions.Subscription:
    return subscribing.unsubscribe(home, subscription_id, actor=caller.name)
