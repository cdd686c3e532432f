"""The table that decides which work is due and who holds it."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from pusula.store.tables import job_runs

LOCK = "job runs"
LEASE = timedelta(minutes=2)
# The wait after the first, second and third failure. A fourth is final.
RETRY_WAITS = (timedelta(minutes=1), timedelta(minutes=5), timedelta(minutes=30))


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
    status: Literal["running", "done", "failed"]
    attempts: int
    worker: str
    started_at: datetime
    finished_at: datetime | None
    available_at: datetime | None
    error: str | None


def is_open(connection: sa.Connection, task: Task, now: datetime) -> bool:
    """Whether `claim` could succeed; it needs no write lock."""
    run = _find(connection, task)
    return run is None or (run.available_at is not None and run.available_at <= now)


def claim(connection: sa.Connection, task: Task, worker: str, now: datetime) -> JobRun | None:
    """Take a task that is new, due for a retry, or left by a worker whose lease ran out. Hold LOCK."""
    if not is_open(connection, task, now):
        return None
    held = {
        "status": "running",
        "worker": worker,
        "started_at": now,
        "available_at": now + LEASE,
        "finished_at": None,
    }
    earlier = _find(connection, task)
    if earlier is None:
        connection.execute(job_runs.insert().values(**vars(task), **held, attempts=1))
    elif earlier.attempts > len(RETRY_WAITS):
        finish(connection, earlier, now, error="The worker stopped while running this job, each time.")
        return None
    else:
        connection.execute(_update(earlier).values(**held, attempts=earlier.attempts + 1))
    return _find(connection, task)


def renew(connection: sa.Connection, worker: str, now: datetime) -> None:
    holds = sa.and_(job_runs.c.worker == worker, job_runs.c.status == "running")
    connection.execute(job_runs.update().where(holds).values(available_at=now + LEASE))


def finish(
    connection: sa.Connection, run: JobRun, now: datetime, *, error: str | None = None, retry: bool = False
) -> None:
    """Does nothing if another worker has taken the run over."""
    again = now + RETRY_WAITS[run.attempts - 1] if retry and run.attempts <= len(RETRY_WAITS) else None
    status = "failed" if error else "done"
    connection.execute(_update(run).values(status=status, finished_at=now, error=error, available_at=again))


def recent(connection: sa.Connection, limit: int, offset: int = 0) -> list[JobRun]:
    query = _select().order_by(job_runs.c.id.desc()).limit(limit).offset(offset)
    return [JobRun(*row) for row in connection.execute(query)]


def failures(connection: sa.Connection, job: str) -> dict[str, JobRun]:
    """The subjects whose latest run failed."""
    latest = sa.select(sa.func.max(job_runs.c.id)).where(job_runs.c.job == job).group_by(job_runs.c.subject)
    rows = connection.execute(_select().where(job_runs.c.id.in_(latest), job_runs.c.status == "failed"))
    return {row.subject: JobRun(*row) for row in rows}


def _find(connection: sa.Connection, task: Task) -> JobRun | None:
    row = connection.execute(_select().where(*(job_runs.c[name] == v for name, v in vars(task).items()))).first()
    return JobRun(*row) if row else None


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(job_runs.c[field.name] for field in fields(JobRun)))


def _update(run: JobRun) -> sa.Update:
    return job_runs.update().where(job_runs.c.id == run.id, job_runs.c.attempts == run.attempts)
