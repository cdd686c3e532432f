"""The worker. APScheduler is its clock; the table of job runs decides what is due and who holds it."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy.exc import OperationalError

from pusula.actions.exploration.kept import EXPLORATION_JOB
from pusula.actions.imports.sql.sources import SOURCE_JOB
from pusula.actions.jobs.job_queue import REPORT_JOB, enqueue
from pusula.data.store import job_runs, workers
from pusula.data.store.job_runs import JobRun, Task
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError
from pusula.times import utc_now
from pusula_jobs import logs
from pusula_jobs.jobs import Job, scheduled_jobs

log = logging.getLogger("pusula.worker")

# A job with much to do makes way for the others after this long, so that no backlog delays a report or an alert.
TURN = timedelta(seconds=30)
_LONGEST_ERROR = 2000
_EXPLORER_SECONDS = 2
_PULLS_AT_ONCE = 4


class Worker:
    def __init__(
        self,
        workspace: Workspace,
        jobs: Sequence[Job] | None = None,
        clock: Callable[[], datetime] = utc_now,
        tag: str | None = None,
    ) -> None:
        self._workspace, self._database, self._clock = workspace, workspace.database, clock
        self._jobs = {job.name: job for job in (scheduled_jobs(workspace) if jobs is None else jobs)}
        self._host = socket.gethostname()
        self._name = f"{self._host} {os.getpid()} {tag or secrets.token_hex(2)}"
        # The ids of the runs that it is doing.
        self._in_hand: set[int] = set()
        self.stopping = threading.Event()

    def tick(self) -> int:
        """Do everything that is due and that no other worker holds. Returns the number of runs."""
        runs, has_more = 0, True
        while has_more and not self.stopping.is_set():
            has_more = False
            for job in self._jobs.values():
                found_at = self._clock()
                tasks = self._look(job, found_at)
                turn_ends = self._clock() + TURN
                for are_small, queue in self._by_size(job, tasks):
                    work_off = partial(self._work_off, queue, found_at, turn_ends)
                    runs += _side_by_side(work_off, queue) if are_small and len(queue) > 1 else work_off()
                    has_more |= bool(queue)
        return runs

    def run_here(self, task: Task) -> JobRun:
        """Do a queued task in this process. If a worker has it, or another run of its subject, wait for that."""
        while True:
            self._attempt(task, self._clock())
            with self._database.read() as connection:
                run = job_runs.find(connection, task)
            if run and run.status in ("done", "failed"):
                return run
            time.sleep(0.2)

    def renew(self) -> None:
        if self._in_hand:
            with self._database.write(job_runs.LOCK) as connection:
                job_runs.renew(connection, self._name, self._clock())

    def sign_in(self, *, stopped: bool = False) -> None:
        """The first worker ever starts the report's schedule."""
        with self._database.write(job_runs.LOCK) as connection:
            now = self._clock()
            workers.sign_in(connection, self._name, self._host, now, stopped=stopped)
            job_runs.begin_schedule(connection, REPORT_JOB, now)
            job_runs.forget_old(connection, now)

    def _look(self, job: Job, now: datetime) -> list[Task]:
        with self._database.read() as connection:
            tasks = job_runs.waiting(connection, job.name, now)
            try:
                due = [Task(job.name, *each) for each in job.due(connection, now)]
            except OperationalError:
                raise
            except Exception:
                log.exception("could not find what is due", extra={"job": job.name})
                return tasks
            taken = {task.subject for task in tasks}
            return tasks + [task for task in due if task.subject not in taken and not job_runs.find(connection, task)]

    def _by_size(self, job: Job, tasks: list[Task]) -> list[tuple[bool, deque[Task]]]:
        """The tasks in their order, divided wherever small ones and others meet."""
        small: Collection[str] = ()
        if job.small and len(tasks) > 1:
            with self._database.read() as connection:
                small = job.small(connection)
        return [(are_small, deque(some)) for are_small, some in groupby(tasks, lambda task: task.subject in small)]

    def _work_off(self, queue: deque[Task], found_at: datetime, until: datetime) -> int:
        """Take tasks from a queue that another thread may share. Returns the number of runs."""
        runs = 0
        while queue and self._clock() < until and not self.stopping.is_set():
            try:
                task = queue.popleft()
            except IndexError:
                break
            runs += self._attempt(task, found_at)
        return runs

    def _attempt(self, task: Task, found_at: datetime) -> bool:
        with self._database.write(job_runs.LOCK) as connection:
            run = job_runs.claim(connection, task, self._name, self._clock(), found_at=found_at)
        if run is None:
            return False
        facts = {"job": task.job, "subject": task.subject, "run": run.id, "attempt": run.attempts}
        error, retry = None, False
        self._in_hand.add(run.id)
        try:
            self._jobs[task.job].run(self._workspace, task.subject, self._clock())
            seconds = round((self._clock() - run.started_at).total_seconds(), 3)
            log.info("job done", extra=facts | {"seconds": seconds})
        except (InputError, BusyError) as refusal:
            # The same input would be refused again. Mending it makes a new task.
            error, retry = str(refusal), isinstance(refusal, BusyError)
            log.warning("job failed", extra=facts | {"error": error})
        except Exception as failure:
            error, retry = f"{type(failure).__name__}: {failure}", True
            log.exception("job failed", extra=facts | {"error": error})
        finally:
            self._in_hand.discard(run.id)
        with self._database.write(job_runs.LOCK) as connection:
            job_runs.finish(connection, run, self._clock(), error=error and self._storable(error), retry=retry)
        return True

    def _storable(self, error: str) -> str:
        text = logs.without_secrets(error, self._workspace.settings)[:_LONGEST_ERROR]
        return text.replace("\x00", "").encode(errors="replace").decode()


def _side_by_side(work_off: Callable[[], int], queue: deque[Task]) -> int:
    with ThreadPoolExecutor(1) as beside:
        other = beside.submit(work_off)
        try:
            return work_off() + other.result()
        except BaseException:
            queue.clear()
            raise


@contextmanager
def holding_leases(worker: Worker) -> Iterator[BackgroundScheduler]:
    """Runs the clock, which renews the lease of the job in hand. Leaving waits for whatever it has started."""
    scheduler = BackgroundScheduler(timezone=UTC)
    _repeat(scheduler, worker.renew, job_runs.LEASE / 4)
    scheduler.start()
    try:
        yield scheduler
    finally:
        scheduler.shutdown()


def run_once(workspace: Workspace) -> int:
    worker = Worker(workspace)
    worker.sign_in(stopped=True)
    with holding_leases(worker):
        return worker.tick()


def run_in_place(workspace: Workspace, job: str, subject: str | None) -> Iterator[JobRun]:
    """Run a job now, on the record and under the same locks as a worker's runs."""
    worker = Worker(workspace)
    with logs.written(workspace.settings.model_copy(update={"log_level": "error"})), holding_leases(worker):
        for task, _ in enqueue(workspace, job, subject, "", utc_now()):
            yield worker.run_here(task)


def run_until_stopped(workspace: Workspace, is_dismissed: Callable[[], bool], tag: str | None = None) -> None:
    """Stops after the job in hand, on SIGINT or SIGTERM or once it is dismissed."""
    seconds, jobs = workspace.settings.worker_seconds, scheduled_jobs(workspace)
    # Another database may be slow to answer, so pulls hold up neither the other jobs nor each other.
    worker = Worker(workspace, [job for job in jobs if job.name != SOURCE_JOB], tag=tag)
    pullers = [Worker(workspace, [job for job in jobs if job.name == SOURCE_JOB]) for _ in range(_PULLS_AT_ONCE)]
    # Someone is waiting for an exploration, so it does not queue behind the analyses.
    explorer = Worker(workspace, [job for job in jobs if job.name == EXPLORATION_JOB])
    for each in (explorer, *pullers):
        each.stopping = worker.stopping
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: worker.stopping.set())
    worker.sign_in()
    log.info("worker started", extra={"looks_every_seconds": seconds})
    # The work has a clock of its own, so that the lease is still renewed while the last job finishes.
    with holding_leases(worker) as scheduler:
        _repeat(scheduler, worker.sign_in, job_runs.LEASE / 4)
        for each in (explorer, *pullers):
            _repeat(scheduler, each.renew, job_runs.LEASE / 4)
        work = BackgroundScheduler(timezone=UTC)
        _repeat(work, explorer.tick, timedelta(seconds=min(seconds, _EXPLORER_SECONDS)))
        for each in (worker, *pullers):
            _repeat(work, each.tick, timedelta(seconds=seconds), next_run_time=utc_now())
        work.start()
        while not worker.stopping.wait(0.5):
            if is_dismissed():
                worker.stopping.set()
        work.shutdown()
    worker.sign_in(stopped=True)
    log.info("worker stopped")


def _repeat(scheduler: BackgroundScheduler, step: Callable[[], object], every: timedelta, **options: object) -> None:
    def surviving_outages() -> None:
        try:
            step()
        except (OperationalError, BusyError) as error:
            log.error("the database does not answer", extra={"error": getattr(error, "orig", error)})

    scheduler.add_job(
        surviving_outages, "interval", seconds=every.total_seconds(), coalesce=True, misfire_grace_time=None, **options
    )
