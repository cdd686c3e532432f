"""The table that decides which work is due and who holds it. Whatever writes here holds LOCK."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from pusula.data.store.tables import job_runs, schedules
from pusula.errors import NotFoundError

LOCK = "job runs"
LEASE = timedelta(minutes=2)
# The wait after each failure. One more is final.
RETRY_WAITS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 30, 2 * 60, 6 * 60, 24 * 60))
KEPT_FOR = timedelta(days=90)
KEPT_PER_SUBJECT = 10

Status = Literal["queued", "running", "done", "failed"]

_STOPPED = "The worker stopped while running this job."
_RUNS = job_runs.c


@dataclass(frozen=True)
class Task:
    job: str
    subject: str
    period: str


@dataclass(frozen=True)
class JobRun:
    id: int
    job: str
    subject: str
    status: Status
    attempts: int
    # Empty while it is queued; `started_at` is then the time of asking.
    worker: str
    started_at: datetime
    finished_at: datetime | None
    # After a failure, the next try; None if there will be none.
    available_at: datetime | None
    error: str | None


def enqueue(connection: sa.Connection, job: str, subject: str, now: datetime) -> tuple[Task, JobRun]:
    """Asking again for what is still queued adds nothing."""
    queued = sa.select(_RUNS.period).where(_about(job, subject), _RUNS.status == "queued")
    period = connection.scalar(queued)
    task = Task(job, subject, period or f"asked {secrets.token_hex(8)}")
    if period is None:
        row = {"status": "queued", "attempts": 0, "worker": "", "started_at": now, "available_at": now}
        connection.execute(job_runs.insert().values(**vars(task), **row))
    return task, JobRun(*connection.execute(_select().where(_is(task))).one())


def waiting(connection: sa.Connection, job: str, now: datetime) -> list[Task]:
    """Runs that are queued, due for a retry, or left by a worker whose lease ran out."""
    query = sa.select(_RUNS.job, _RUNS.subject, _RUNS.period).where(_RUNS.job == job, _RUNS.available_at <= now)
    return [Task(*row) for row in connection.execute(query.order_by(_RUNS.id))]


def find(connection: sa.Connection, task: Task) -> JobRun | None:
    row = connection.execute(_select().where(_is(task))).first()
    return JobRun(*row) if row else None


def claim(connection: sa.Connection, task: Task, worker: str, now: datetime, *, found_at: datetime) -> JobRun | None:
    """Take a task that is new or waiting. A subject has one run at a time, and the latest replaces any retry."""
    run = find(connection, task)
    others = sa.and_(_about(task.job, task.subject), _RUNS.period != task.period)
    in_the_way = sa.and_(_RUNS.status == "running", _RUNS.available_at > now)
    if run is None:
        # Another worker may have dealt with the subject since this task was found to be due.
        in_the_way = sa.or_(in_the_way, _RUNS.finished_at > found_at)
    elif run.available_at is None or run.available_at > now:
        return None
    if connection.scalar(sa.select(_RUNS.id).where(others, in_the_way).limit(1)):
        return None
    if run and run.attempts > len(RETRY_WAITS):
        finish(connection, run, now, error=_STOPPED)
        return None

    replaced = job_runs.update().where(others).values(available_at=None)
    connection.execute(replaced.where(_RUNS.status == "running").values(status="failed", error=_STOPPED))
    connection.execute(replaced.where(_RUNS.status == "failed"))
    held = {"status": "running", "worker": worker, "started_at": now, "available_at": now + LEASE, "finished_at": None}
    if run is None:
        connection.execute(job_runs.insert().values(**vars(task), **held, attempts=1))
    else:
        connection.execute(_update(run).values(**held, attempts=run.attempts + 1))
    return find(connection, task)


def renew(connection: sa.Connection, worker: str, now: datetime) -> None:
    holds = sa.and_(_RUNS.worker == worker, _RUNS.status == "running", _RUNS.available_at.is_not(None))
    connection.execute(job_runs.update().where(holds).values(available_at=now + LEASE))


def finish(
    connection: sa.Connection, run: JobRun, now: datetime, *, error: str | None = None, retry: bool = False
) -> None:
    """Does nothing if another worker has taken the run over."""
    again = now + RETRY_WAITS[run.attempts - 1] if retry and run.attempts <= len(RETRY_WAITS) else None
    outcome = {"status": "failed" if error else "done", "finished_at": now, "error": error, "available_at": again}
    connection.execute(_update(run).where(_RUNS.status == "running").values(outcome))
    own = _about(run.job, run.subject)
    newest = sa.select(_RUNS.id).where(own).order_by(_RUNS.id.desc()).limit(KEPT_PER_SUBJECT)
    connection.execute(job_runs.delete().where(own, _RUNS.available_at.is_(None), _RUNS.id.not_in(newest)))


def forget(connection: sa.Connection, job: str, subjects: Collection[str]) -> None:
    """For work that is wanted no more, so that it is neither tried again nor shown as failing."""
    connection.execute(job_runs.delete().where(_RUNS.job == job, _RUNS.subject.in_(subjects)))


def forget_failures(connection: sa.Connection, job: str, subject: str) -> None:
    """For a subject that has been defined anew, so that its failures say nothing about it."""
    connection.execute(job_runs.delete().where(_about(job, subject), _RUNS.status == "failed"))


def forget_old(connection: sa.Connection, now: datetime) -> None:
    connection.execute(job_runs.delete().where(_RUNS.available_at.is_(None), _RUNS.started_at < now - KEPT_FOR))


def begin_schedule(connection: sa.Connection, job: str, now: datetime) -> None:
    if schedule_start(connection, job) is None:
        connection.execute(schedules.insert().values(job=job, since=now))


def schedule_start(connection: sa.Connection, job: str) -> datetime | None:
    since: datetime | None = connection.scalar(sa.select(schedules.c.since).where(schedules.c.job == job))
    return since


def get(connection: sa.Connection, run_id: int) -> JobRun:
    row = connection.execute(_select().where(_RUNS.id == run_id)).first() if abs(run_id) < 2**63 else None
    if row is None:
        raise NotFoundError(f"There is no job run {run_id}. Only the recent ones are kept.")
    return JobRun(*row)


def recent(
    connection: sa.Connection, limit: int, offset: int = 0, *, job: str | None = None, status: Status | None = None
) -> list[JobRun]:
    wanted = (_RUNS[name] == value for name, value in (("job", job), ("status", status)) if value)
    query = _select().where(*wanted).order_by(_RUNS.id.desc()).limit(limit).offset(offset)
    return [JobRun(*row) for row in connection.execute(query)]


def latest(connection: sa.Connection, job: str) -> dict[str, JobRun]:
    """Each subject's last run that began."""
    rows = connection.execute(_select().where(_is_latest(_RUNS.job == job)))
    return {row.subject: JobRun(*row) for row in rows}


def latest_of(connection: sa.Connection, job: str, subject: str) -> JobRun | None:
    row = connection.execute(_select().where(_about(job, subject)).order_by(_RUNS.id.desc()).limit(1)).first()
    return JobRun(*row) if row else None


def failing(connection: sa.Connection) -> list[JobRun]:
    """The failures that no later run has overtaken, newest first."""
    query = _select().where(_is_latest(), _RUNS.status == "failed").order_by(_RUNS.id.desc())
    return [JobRun(*row) for row in connection.execute(query)]


def failures(connection: sa.Connection, job: str) -> dict[str, JobRun]:
    """The subjects of one job whose latest run failed."""
    rows = connection.execute(_select().where(_is_latest(_RUNS.job == job), _RUNS.status == "failed"))
    return {row.subject: JobRun(*row) for row in rows}


def open_counts(connection: sa.Connection) -> dict[tuple[str, Status], int]:
    """Runs that are not over, by job and status."""
    query = sa.select(_RUNS.job, _RUNS.status, sa.func.count()).where(_RUNS.available_at.is_not(None))
    return {(job, status): n for job, status, n in connection.execute(query.group_by(_RUNS.job, _RUNS.status))}


def last_successes(connection: sa.Connection) -> dict[str, datetime]:
    query = sa.select(_RUNS.job, sa.func.max(_RUNS.finished_at)).where(_RUNS.status == "done").group_by(_RUNS.job)
    return {row[0]: row[1] for row in connection.execute(query)}


def _is_latest(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    begun = sa.select(sa.func.max(_RUNS.id)).where(_RUNS.status != "queued", *conditions)
    return _RUNS.id.in_(begun.group_by(_RUNS.job, _RUNS.subject))


def _about(job: str, subject: str) -> sa.ColumnElement[bool]:
    return sa.and_(_RUNS.job == job, _RUNS.subject == subject)


def _is(task: Task) -> sa.ColumnElement[bool]:
    return sa.and_(_about(task.job, task.subject), _RUNS.period == task.period)


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(_RUNS[field.name] for field in fields(JobRun)))


def _update(run: JobRun) -> sa.Update:
    return job_runs.update().where(_RUNS.id == run.id, _RUNS.attempts == run.attempts)
