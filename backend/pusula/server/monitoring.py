"""Prometheus metrics, and the log of requests. Those of the jobs come from the database, so any server has them."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPMethod

import prometheus_client
import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pusula.actions.jobs.failures import current_failures
from pusula.actions.jobs.job_queue import JOBS
from pusula.data.store import deliveries, job_runs, workers
from pusula.data.workspace import Workspace
from pusula.settings import Settings

log = logging.getLogger("pusula.web")

_REQUESTS = prometheus_client.Counter(
    "pusula_http_requests", "Requests answered by this server.", ("method", "route", "status"), registry=None
)
_SECONDS = prometheus_client.Histogram(
    "pusula_http_request_duration_seconds", "Time taken to answer.", ("route",), registry=None
)


class RequestMonitor:
    """Counts and logs each request by its route's pattern, never by its path, which may hold a key."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            _REQUESTS.labels(method, route, status).inc()
            _SECONDS.labels(route).observe(seconds)
            facts = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            log.log(logging.ERROR if status == 500 else logging.DEBUG, "request", extra=facts)


@dataclass(frozen=True)
class _Collected:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def exposition(workspace: Workspace, now: datetime) -> bytes:
    with workspace.database.read() as connection:
        of_jobs = list(_of_jobs(connection, workspace.settings, now))
    waiting = len(workspace.inbox.tokens()) if workspace.inbox else 0
    of_inbox = _gauge("batches_waiting", "Batches of events that are acknowledged and not yet stored.", [((), waiting)])
    return prometheus_client.generate_latest(
        _Collected([*of_jobs, of_inbox, *_REQUESTS.collect(), *_SECONDS.collect()])
    )


def _of_jobs(connection: sa.Connection, settings: Settings, now: datetime) -> Iterator[Metric]:
    presence, names = workers.presence(connection, now), [job.name for job in JOBS]
    unfinished = job_runs.open_counts(connection)
    failing = Counter(run.job for run in current_failures(connection, settings, now))
    yield _gauge("workers_alive", "Workers seen in the last two minutes.", [((), presence.alive)])
    seen = [((), presence.last_seen.timestamp())] if presence.last_seen else []
    yield _gauge("worker_last_seen_timestamp_seconds", "When a worker was last seen.", seen)
    yield _gauge(
        "job_runs",
        "Runs that are queued or running.",
        [((name, status), unfinished.get((name, status), 0)) for name in names for status in ("queued", "running")],
        ("name", "status"),
    )
    yield _gauge("job_failures", "Subjects whose latest run failed.", [((n,), failing[n]) for n in names], ("name",))
    yield _gauge(
        "job_last_success_timestamp_seconds",
        "When a run last succeeded.",
        [((name,), at.timestamp()) for name, at in job_runs.last_successes(connection).items()],
        ("name",),
    )
    owed = len(deliveries.owed(connection))
    yield _gauge("deliveries_owed", "Reports and alerts that have not reached a recipient.", [((), owed)])


def _gauge(
    name: str, meaning: str, samples: Iterable[tuple[Sequence[str], float]], labels: Sequence[str] = ()
) -> Metric:
    gauge = GaugeMetricFamily(f"pusula_{name}", meaning, labels=labels)
    for values, value in samples:
        gauge.add_metric(values, value)
    return gauge
