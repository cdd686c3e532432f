"""How the jobs stand."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from pusula.actions.jobs.failures import ExplainedRun, current_failures, explain
from pusula.actions.jobs.job_queue import JOBS, JobDescription, describe
from pusula.actions.reports.weeks import due_at, next_due
from pusula.data.store import job_runs, workers
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import Definition, Name
from pusula.times import utc_now


class RunsRequest(Definition):
    job: Name | None = Field(None, description="Only the runs of this job.")
    status: job_runs.Status | None = Field(None, description="Only the runs with this status.")


@dataclass(frozen=True, kw_only=True)
class JobsOverview:
    jobs: list[JobDescription]
    workers: workers.Presence
    next_report_at: datetime
    last_successes: dict[str, datetime]
    # The latest run of each subject, where it failed and that still matters.
    failing: list[ExplainedRun]


def overview(workspace: Workspace, *, for_admin: bool) -> JobsOverview:
    now = utc_now()
    with workspace.database.read() as connection:
        return JobsOverview(
            jobs=list(JOBS),
            workers=workers.presence(connection, now),
            next_report_at=due_at(next_due(workspace.settings, now), workspace.settings),
            last_successes=job_runs.last_successes(connection),
            failing=explain(connection, current_failures(connection, workspace.settings, now), for_admin=for_admin),
        )


def recent_runs(
    workspace: Workspace, request: RunsRequest, limit: int, offset: int = 0, *, for_admin: bool
) -> list[ExplainedRun]:
    """The newest first."""
    job = describe(request.job).name if request.job else None
    with workspace.database.read() as connection:
        runs = job_runs.recent(connection, limit, offset, job=job, status=request.status)
        return explain(connection, runs, for_admin=for_admin)


def one_run(workspace: Workspace, run_id: int, *, for_admin: bool) -> ExplainedRun:
    with workspace.database.read() as connection:
        return explain(connection, [job_runs.get(connection, run_id)], for_admin=for_admin)[0]
