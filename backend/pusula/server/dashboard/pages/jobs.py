"""The jobs, their runs, and running one now."""

import math
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Form, Response

from pusula import phrasing
from pusula.actions.jobs import job_queue
from pusula.data.store import job_runs, subscriptions, workers
from pusula.server.access import Writer
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.shapes import Home
from pusula.times import utc_now

router = APIRouter(prefix="/jobs")

_JOBS = [
    Column("name", "Job", link="runs", note="description"),
    Column("last_success", "Last success", "time"),
    Column("failing", "Failing", "count"),
]
_RUNS = [
    Column("id"),
    Column("job", "Job", note="subject"),
    Column("started_at", "Started", "time"),
    Column("seconds", "Seconds", "count"),
    Column("attempts", "Tries", "count"),
    Column("status", "Result", "status", note="error"),
    Column("next_try", "Next try", "time"),
]


@router.get("")
def jobs(view: View, home: Home, job: str = "", status: job_runs.Status | Literal[""] = "") -> Response:
    name = job_queue.describe(job).name if job else None
    with home.database.read() as connection:
        failing = job_runs.failing(connection)
        successes = job_runs.last_successes(connection)
        runs, more = view.paged(job_runs.recent(connection, view.limit, view.offset, job=name, status=status or None))
    rows = (
        vars(each)
        | {
            "runs": f"{address('/jobs', job=each.name)}#runs",
            "last_success": successes.get(each.name),
            "failing": sum(run.job == each.name for run in failing),
        }
        for each in job_queue.JOBS
    )
    return view.show(
        "jobs.html",
        Table("jobs", "Jobs", _JOBS, rows),
        Table("job-runs", "Job runs", _RUNS, map(_run_row, runs)),
        failing=failing,
        more=more,
        asked={"job": job, "status": status},
        options={"job": [each.name for each in job_queue.JOBS], "status": get_args(job_runs.Status)},
    )


@router.post("/run")
def run_now(home: Home, caller: Writer, job: Annotated[str, Form()], subject: Annotated[str, Form()] = "") -> Response:
    runs = job_queue.request_run(home, job, subject or None, caller.name, now := utc_now())
    with home.database.read() as connection:
        doubts = (
            [] if workers.presence(connection, now).alive else ["No worker is running, so it waits until one starts."]
        )
        if job == job_queue.REPORT_JOB and not any(each.reports for each in subscriptions.every(connection)):
            doubts.append("No one subscribes to the report, so it will be archived and not sent.")
    if not runs:
        return see(address("/jobs", job=job), f"The job {job} has nothing to do, so nothing was queued.", "warning")
    said = f"{phrasing.count(len(runs), 'run')} of the job {job} {'is' if len(runs) == 1 else 'are'} queued."
    return see(address("/jobs", job=job), " ".join([said, *doubts]), "warning" if doubts else "ok")


def _run_row(run: job_runs.JobRun) -> dict[str, Any]:
    seconds = math.ceil((run.finished_at - run.started_at).total_seconds()) if run.finished_at else None
    return vars(run) | {"seconds": seconds, "next_try": run.available_at if run.status == "failed" else None}
