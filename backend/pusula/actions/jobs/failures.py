"""Which failures of jobs still matter, and what a reader is told about each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.stored import ANALYSIS_JOB, analysis_errors
from pusula.actions.expiry.retention import RETENTION_JOB
from pusula.actions.foresight.candidates.boards import CANDIDATES_JOB, candidates_fingerprint
from pusula.actions.imports.sql.sources import SOURCE_JOB
from pusula.actions.jobs.job_queue import JOBS, subjects_of
from pusula.actions.leaderboards.leaderboard import read_boards
from pusula.actions.reports.subscribing import DELIVERY_JOB
from pusula.data.store import deliveries, job_runs, known_lake, results, sql_sources
from pusula.data.store.job_runs import JobRun
from pusula.settings import Settings

# Their errors can name hosts, paths, logins and recipients, which only admins may see.
_PRIVATE_ERRORS = {
    SOURCE_JOB: "The source could not be read.",
    "lake": "The lake could not be read.",
    DELIVERY_JOB: "It was not delivered.",
    RETENTION_JOB: "Old events could not be expired.",
}


@dataclass(frozen=True)
class ExplainedRun(JobRun):
    # Its subject in words, such as which report went to whom.
    about: str


def current_failures(connection: sa.Connection, settings: Settings, now: datetime) -> list[JobRun]:
    """Each subject's latest run, if it failed and its subject has been neither fixed nor removed since."""
    failed = job_runs.failing(connection)
    wanted = {job.name: subjects_of(connection, job) for job in JOBS if any(run.job == job.name for run in failed)}
    if ANALYSIS_JOB in wanted:
        wanted[ANALYSIS_JOB] = list(analysis_errors(connection))
    if not settings.retention_days:
        wanted[RETENTION_JOB] = []
    if not settings.lake and known_lake.remembered(connection) is None:
        wanted["lake"] = []
    remaining = (run for run in failed if (subjects := wanted.get(run.job, [])) is None or run.subject in subjects)
    return [run for run in remaining if not _is_fixed(connection, run, now)]


def explain(connection: sa.Connection, runs: Sequence[JobRun], *, for_admin: bool) -> list[ExplainedRun]:
    numbers = [int(run.subject) for run in runs if run.job == DELIVERY_JOB]
    attempts = deliveries.latest_attempts(connection, numbers)
    explained = []
    for run in runs:
        about = run.subject
        error = run.error
        if run.job == DELIVERY_JOB and (attempt := attempts.get(int(run.subject))):
            about = f"the report for {attempt.week}" if attempt.week else f'the alert "{attempt.subject}"'
            about += f" to {attempt.to}" if for_admin else ""
            error = error and (attempt.error or "It failed, and a later try arrived.")
        if error and run.job in _PRIVATE_ERRORS and not for_admin:
            error = f"{_PRIVATE_ERRORS[run.job]} An admin can see why."
        explained.append(ExplainedRun(**vars(replace(run, error=error)), about=about))
    return explained


def _is_fixed(connection: sa.Connection, run: JobRun, now: datetime) -> bool:
    """Whether the work has been done in another way, or the data is again what the stored result came from."""
    if run.job == SOURCE_JOB:
        progress = sql_sources.get(connection, run.subject).progress
        return not progress.error and progress.synced_at is not None and progress.synced_at > run.started_at
    if run.job == "leaderboard" and (stamp := results.summary_stamp(connection, "leaderboard", run.subject)):
        return stamp.fingerprint == read_boards(connection)[run.subject].fingerprint
    if run.job == CANDIDATES_JOB:
        due = candidates_fingerprint(connection, run.subject, now)
        stamp = results.summary_stamp(connection, "candidates", run.subject)
        return due is None or (stamp is not None and stamp.fingerprint == due)
    return False
