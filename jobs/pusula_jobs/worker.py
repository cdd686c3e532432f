"""The worker. APScheduler is its clock; the table of job runs decides what is due and who holds it."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from pusula.errors import InputError
from pusula.store import job_runs
from pusula.store.job_runs import Task
from pusula.times import utc_now
from pusula.workspace import Workspace
from pusula_jobs.jobs import JOBS, Job

log = logging.getLogger("pusula.worker")


class Worker:
    def __init__(
        self, workspace: Workspace, jobs: Sequence[Job] = JOBS, clock: Callable[[], datetime] = utc_now
    ) -> None:
        self._workspace, self._jobs, self._clock = workspace, jobs, clock
        self._name = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(2)}"
        self._busy = False
        self.stopping = threading.Event()

    def tick(self) -> int:
        """Do everything that is due and that no other worker holds. Returns the number of runs."""
        runs = 0
        for job in self._jobs:
            with self._workspace.database.read() as connection:
                tasks = [Task(job.name, *due) for due in job.due(connection, self._clock())]
                tasks = [task for task in tasks if job_runs.is_open(connection, task, self._clock())]
            runs += sum(self._attempt(job, task) for task in tasks if not self.stopping.is_set())
        return runs

    def renew(self) -> None:
        if self._busy:
            with self._workspace.database.write(job_runs.LOCK) as connection:
                job_runs.renew(connection, self._name, self._clock())

    def _attempt(self, job: Job, task: Task) -> bool:
        database = self._workspace.database
        with database.write(job_runs.LOCK) as connection:
            run = job_runs.claim(connection, task, self._name, self._clock())
        if run is None:
            return False
        error, retry, self._busy = None, False, True
        try:
            job.run(self._workspace, task.subject, self._clock())
            log.info("%s of %r is done", job.name, task.subject)
        except InputError as refusal:
            # The same input would be refused again. Mending it makes a new task.
            error = str(refusal)
            log.warning("%s of %r was refused: %s", job.name, task.subject, error)
        except Exception as failure:
            error, retry = f"{type(failure).__name__}: {failure}", True
            log.exception("%s of %r failed", job.name, task.subject)
        finally:
            self._busy = False
        with database.write(job_runs.LOCK) as connection:
            job_runs.finish(connection, run, self._clock(), error=error, retry=retry)
        return True


def run_until_stopped(workspace: Workspace, parent: int | None = None) -> None:
    """Stops on SIGINT or SIGTERM, after the job in hand, or when the process `parent` is gone."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)
    # A long job makes APScheduler warn about each tick that it skips, which is the intended behaviour.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    worker = Worker(workspace)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: worker.stopping.set())
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    scheduler.add_job(worker.tick, "interval", seconds=workspace.settings.worker_seconds, next_run_time=utc_now())
    scheduler.add_job(worker.renew, "interval", seconds=job_runs.LEASE.total_seconds() / 4)
    scheduler.start()
    log.info("looking for new data every %g s", workspace.settings.worker_seconds)
    while not worker.stopping.wait(0.5):
        if parent is not None and os.getppid() != parent:
            worker.stopping.set()
    scheduler.shutdown()
