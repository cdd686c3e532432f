"""The jobs by name, and how to ask a worker for one. What each does is in pusula_jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import Field

from pusula import phrasing
from pusula.actions.analysis.stored import ANALYSIS_JOB
from pusula.actions.expiry.retention import RETENTION_JOB
from pusula.actions.exploration.kept import EXPLORATION_JOB, unanswered
from pusula.actions.foresight.candidates.boards import CANDIDATES_JOB
from pusula.actions.imports.sql.sources import SOURCE_JOB
from pusula.actions.reports.subscribing import DELIVERY_JOB
from pusula.actions.reports.weeks import choose_week
from pusula.data.store import audit, datasets, deliveries, experiments, job_runs, sql_sources, subscriptions, workers
from pusula.data.store.job_runs import JobRun, Task
from pusula.data.workspace import Workspace
from pusula.errors import NotFoundError, suggestion
from pusula.methods.definition.fields import Definition, Name
from pusula.times import utc_now

REPORT_JOB = "report"


@dataclass(frozen=True)
class JobDescription:
    name: str
    description: str
    # What a run is about, such as "experiment". None if the job is one piece of work.
    subject: str | None = None


class RunRequest(Definition):
    subject: Name | None = Field(
        None, description="By default every one that the job has, or for the report the last full week."
    )


@dataclass(frozen=True)
class QueuedRuns:
    runs: list[JobRun]
    warnings: list[str]

    def describe(self) -> str:
        if not self.runs:
            return "Nothing is queued."
        verb = "are" if self.runs[1:] else "is"
        return f"{phrasing.count(len(self.runs), 'run')} of the job {self.runs[0].job} {verb} queued."


JOBS = (
    JobDescription(SOURCE_JOB, "Pull new events from each SQL source.", "source"),
    JobDescription("lake", "Look for new files in the lake, if there is one."),
    JobDescription(EXPLORATION_JOB, "Answer what was asked on the Explore page.", "question"),
    JobDescription(ANALYSIS_JOB, "Analyse each experiment that has new data or settings.", "experiment"),
    JobDescription("leaderboard", "Score new runs on their ground truth.", "ground truth"),
    JobDescription("track-record", "Update the track record of the offline metrics."),
    JobDescription("product", "Work out the Product page's figures for each day."),
    JobDescription("traffic", "Measure recent traffic, from which a new experiment's length is estimated."),
    JobDescription(CANDIDATES_JOB, "Compare each leaderboard's runs with the model in production.", "ground truth"),
    JobDescription(
        "alerts", "Tell subscribers of a reversal, an invalid test, a harmed guardrail or silence.", "experiment"
    ),
    JobDescription(
        REPORT_JOB, "Archive a finished week's report, and address it to subscribers who do not have it.", "week"
    ),
    JobDescription(DELIVERY_JOB, "Send each report and alert that has not reached its recipient.", "delivery"),
    JobDescription(RETENTION_JOB, "Expire old events, if PUSULA_RETENTION_DAYS is set."),
)

_SUBJECTS: dict[str, Callable[[sa.Connection], list[str]]] = {
    "experiment": experiments.keys,
    "question": unanswered,
    "source": lambda connection: list(sql_sources.every(connection)),
    "ground truth": datasets.truth_names,
    "delivery": lambda connection: [str(number) for number in deliveries.owed(connection)],
}


def describe(job: str) -> JobDescription:
    names = {each.name: each for each in JOBS}
    if job not in names:
        raise NotFoundError(f'There is no job "{job}".{suggestion(job, names)} The jobs are: {", ".join(names)}.')
    return names[job]


def request_run(workspace: Workspace, job: str, request: RunRequest, *, actor: str = "") -> QueuedRuns:
    """Queue a job for a worker."""
    now = utc_now()
    runs = [run for _, run in enqueue(workspace, job, request.subject, actor, now)]
    if not runs:
        return QueuedRuns([], [f"The job {job} has nothing to work on."])
    warnings = []
    with workspace.database.read() as connection:
        if not workers.presence(connection, now).alive:
            warnings.append("No worker is running, so it waits until one starts.")
        if job == REPORT_JOB and not any(each.reports for each in subscriptions.every(connection)):
            warnings.append("No one subscribes to the report, so it will be archived and not sent.")
    return QueuedRuns(runs, warnings)


def enqueue(
    workspace: Workspace, job: str, subject: str | None, actor: str, now: datetime
) -> list[tuple[Task, JobRun]]:
    description = describe(job)
    with workspace.database.write(job_runs.LOCK) as connection:
        if description.subject == "week":
            subjects = [str(choose_week(subject, workspace.settings, now, finished=True))]
        else:
            subjects = _chosen(connection, description, subject)
        if subjects:
            about = f" for {subjects[0]}" if len(subjects) == 1 and subjects[0] else ""
            audit.record(connection, actor, "job", job, f"Asked to run now{about}.", now)
        return [job_runs.enqueue(connection, job, each, now) for each in subjects]


def subjects_of(connection: sa.Connection, job: JobDescription) -> list[str] | None:
    """What a job can work on now. None for the report, which takes any finished week."""
    if job.subject == "week":
        return None
    return _SUBJECTS[job.subject](connection) if job.subject else [""]


def _chosen(connection: sa.Connection, job: JobDescription, subject: str | None) -> list[str]:
    known = subjects_of(connection, job) or []
    if subject is None:
        return known
    if subject not in known:
        what = f'has no {job.subject} "{subject}" to work on' if job.subject else "takes no subject"
        raise NotFoundError(f"The job {job.name} {what}.{suggestion(subject, known)}")
    return [subject]
