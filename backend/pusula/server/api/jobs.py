"""Jobs, the report archive and subscriptions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pusula.actions.jobs import job_queue
from pusula.actions.reports import subscribing
from pusula.actions.reports.weeks import due_at, next_due
from pusula.data.store import deliveries, job_runs, reports, subscriptions, workers
from pusula.data.store.properties import is_simulated
from pusula.methods.definition.fields import Definition, Name
from pusula.server.access import MAY_ADMINISTER, MAY_READ, Admin, Writer
from pusula.server.shapes import Home, Page, Paged
from pusula.times import utc_now

router = APIRouter(tags=["jobs"])

# An archived report carries its styles and charts within itself, and runs nothing.
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'; base-uri 'none'"
_FILES = {"html": ("text/html", "html"), "markdown": ("text/markdown", "md"), "pdf": ("application/pdf", "pdf")}


@dataclass(frozen=True)
class JobsReply:
    jobs: list[job_queue.JobDescription]
    workers: workers.Presence
    next_report_at: datetime


class RunRequest(Definition):
    subject: Name | None = None


@dataclass(frozen=True)
class Queued:
    runs: list[job_runs.JobRun]


@router.get("/jobs", dependencies=[MAY_READ])
def list_jobs(home: Home) -> JobsReply:
    now = utc_now()
    with home.database.read() as connection:
        presence = workers.presence(connection, now)
    return JobsReply(list(job_queue.JOBS), presence, due_at(next_due(home.settings, now), home.settings))


@router.post("/jobs/{job}/run", status_code=202)
def run_job(job: str, home: Home, caller: Writer, body: RunRequest | None = None) -> Queued:
    """Queue a job for a worker. With no subject: every one that it has, or for the report the last full week."""
    return Queued(job_queue.request_run(home, job, body.subject if body else None, caller.name, utc_now()))


@router.get("/job-runs", dependencies=[MAY_READ])
def list_job_runs(
    home: Home, paging: Paged, job: str | None = None, status: job_runs.Status | None = None
) -> Page[job_runs.JobRun]:
    name = job_queue.describe(job).name if job else None
    with home.database.read() as connection:
        found = job_runs.recent(connection, paging.limit + 1, paging.offset, job=name, status=status)
        return paging.page(found, is_simulated(connection))


@router.get("/job-runs/{run_id}", dependencies=[MAY_READ])
def get_job_run(run_id: int, home: Home) -> job_runs.JobRun:
    with home.database.read() as connection:
        return job_runs.get(connection, run_id)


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
def add_subscription(body: subscribing.NewSubscription, home: Home, caller: Admin) -> subscriptions.Subscription:
    return subscribing.subscribe(home.database, body, caller.name, utc_now())


@router.put("/subscriptions/{subscription_id}")
def change_subscription(
    subscription_id: int, body: subscribing.NewSubscription, home: Home, caller: Admin
) -> subscribing.Changed:
    """With no destination it keeps its own. What it was owed is queued."""
    return subscribing.change(home.database, subscription_id, body, caller.name, utc_now())


@router.post("/subscriptions/{subscription_id}/test")
def test_subscription(subscription_id: int, home: Home, caller: Admin) -> subscribing.Trial:
    """Send a test now. If it arrives, what the subscription was owed is queued."""
    return subscribing.try_out(home.database, subscription_id, home.settings.public_url, caller.name, utc_now())


@router.delete("/subscriptions/{subscription_id}")
def remove_subscription(subscription_id: int, home: Home, caller: Admin) -> subscriptions.Subscription:
    return subscribing.unsubscribe(home.database, subscription_id, caller.name, utc_now())
