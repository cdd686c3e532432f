"""The jobs, their runs, and running one now."""

import math
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Form, Response

from pusula.actions.access.roles import Permission
from pusula.actions.jobs import job_queue
from pusula.actions.jobs.overview import RunsRequest, overview, recent_runs
from pusula.data.store import job_runs
from pusula.server.access import Reader, Writer
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home

router = APIRouter(prefix="/jobs")

_JOBS = [
    Column("name", "Job", link="runs", note="description"),
    Column("last_success", "Last success", "time"),
    Column("failing", "Failing", "count"),
]
_RUNS = [
    Column("id"),
    Column("job", "Job", note="about"),
    Column("subject"),
    Column("started_at", "Started", "time"),
    Column("seconds", "Seconds", "count"),
    Column("attempts", "Tries", "count"),
    Column("status", "Result", "status", note="error"),
    Column("next_try", "Next try", "time"),
]


@router.get("")
def jobs(view: View, home: Home, caller: Reader, job: str = "", status: job_runs.Status | Literal[""] = "") -> Response:
    is_admin = caller.may(Permission.ADMIN)
    standing = overview(home, for_admin=is_admin)
    request = typed.request(RunsRequest, {"job": job, "status": status})
    runs, more = view.paged(recent_runs(home, request, view.limit, view.offset, for_admin=is_admin))
    rows = (
        vars(each)
        | {
            "runs": f"{address('/jobs', job=each.name)}#runs",
            "last_success": standing.last_successes.get(each.name),
            "failing": sum(run.job == each.name for run in standing.failing),
        }
        for each in job_queue.JOBS
    )
    return view.show(
        "jobs.html",
        Table("jobs", "Jobs", _JOBS, rows),
        Table("job-runs", "Job runs", _RUNS, map(_run_row, runs)),
        failing=standing.failing,
        more=more,
        asked={"job": job, "status": status},
        options={"job": [each.name for each in job_queue.JOBS], "status": get_args(job_runs.Status)},
    )


@router.post("/run")
def run_now(home: Home, caller: Writer, job: Annotated[str, Form()], subject: Annotated[str, Form()] = "") -> Response:
    queued = job_queue.request_run(
        home, job, typed.request(job_queue.RunRequest, {"subject": subject}), actor=caller.name
    )
    said = " ".join([queued.describe(), *queued.warnings])
    return see(address("/jobs", job=job), said, "warning" if queued.warnings else "ok")


def _run_row(run: job_runs.JobRun) -> dict[str, Any]:
    seconds = math.ceil((run.finished_at - run.started_at).total_seconds()) if run.finished_at else None
    return vars(run) | {"seconds": seconds, "next_try": run.available_at if run.status == "failed" else None}
