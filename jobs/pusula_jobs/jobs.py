"""The scheduled jobs. Each says which of its subjects are due, and how to do one. Doing one again does no harm."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa

from pusula.actions.analysis.run import analyze
from pusula.actions.analysis.stored import ANALYSIS_JOB
from pusula.actions.expiry.retention import RETENTION_JOB, ExpiryRequest, expire
from pusula.actions.exploration import kept, product
from pusula.actions.foresight.candidates import boards
from pusula.actions.foresight.planning import profile as traffic
from pusula.actions.imports.sql.cursors import duration
from pusula.actions.imports.sql.sources import SOURCE_JOB, sync_source
from pusula.actions.jobs.job_queue import JOBS, REPORT_JOB
from pusula.actions.leaderboards.leaderboard import read_boards, update_leaderboard
from pusula.actions.reports.alerts import DueAlerts, raise_alerts
from pusula.actions.reports.delivery import deliver
from pusula.actions.reports.gathering import has_expired
from pusula.actions.reports.issuing import issue_report
from pusula.actions.reports.subscribing import DELIVERY_JOB
from pusula.actions.reports.weeks import choose_week, weeks_due
from pusula.actions.track_record import track_record
from pusula.data.store import (
    datasets,
    deliveries,
    imports,
    job_runs,
    known_lake,
    properties,
    reports,
    results,
    sql_sources,
)
from pusula.data.workspace import Workspace
from pusula.digests import hashed
from pusula.settings import Settings
from pusula_jobs.due_analyses import DueAnalyses, outdated, small_experiments

_LAKE_MINUTES = 15
_SOURCE_RETRY = timedelta(minutes=5)
# Events never stop. Unless it is quick, the product's job waits this many times as long as its last run took.
_PRODUCT_REST, _QUICK = 30, timedelta(seconds=2)

# Yields each subject that is due, with a period that names this piece of work.
_Due = Callable[[sa.Connection, datetime], Iterator[tuple[str, str]]]
_Run = Callable[[Workspace, str, datetime], object]


@dataclass(frozen=True)
class Job:
    # As pusula.job_queue lists it.
    name: str
    due: _Due
    run: _Run
    # Gives the subjects that need so little memory that two may run side by side.
    small: Callable[[sa.Connection], Collection[str]] | None = None


def scheduled_jobs(workspace: Workspace) -> list[Job]:
    """One worker's jobs, in the order of JOBS: each can use what the earlier ones stored."""
    settings = workspace.given_settings
    steps: dict[str, tuple[_Due, _Run]] = {
        SOURCE_JOB: (_due_sources, sync_source),
        "lake": (partial(_due_lake, settings), lambda home, _, now: home.look_at_lake(now)),
        kept.EXPLORATION_JOB: (lambda connection, now: iter(()), kept.answer),
        ANALYSIS_JOB: (DueAnalyses(workspace), lambda home, key, now: analyze(home, key, origin="worker", now=now)),
        "leaderboard": (_due_leaderboards, update_leaderboard),
        "track-record": (_due_track_record, lambda home, _, now: track_record.update_track_record(home.database, now)),
        "product": (_due_product, lambda home, _, now: product.update_product(home, now)),
        "traffic": (_due_traffic, lambda home, _, now: traffic.refresh_traffic(home, now)),
        boards.CANDIDATES_JOB: (_due_candidates, boards.update_candidates),
        "alerts": (DueAlerts(), raise_alerts),
        REPORT_JOB: (partial(_due_reports, settings), _issue_report),
        DELIVERY_JOB: (_due_deliveries, lambda home, number, now: deliver(home, int(number), now)),
        RETENTION_JOB: (partial(_due_expiry, settings), _expire),
    }
    small = {ANALYSIS_JOB: small_experiments} if settings.engine == "duckdb" else {}
    return [Job(each.name, *steps[each.name], small=small.get(each.name)) for each in JOBS]


def _due_sources(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    """One that failed is tried again after _SOURCE_RETRY at the latest. One that was changed is tried at once."""
    for name, source in sql_sources.every(connection).items():
        every, last = duration(source.definition.every), source.progress.synced_at
        if source.progress.error or last is None or now >= last + every:
            changed = hashed((source.shown_url, source.definition), 8)
            turn = int(now.timestamp() // min(every, _SOURCE_RETRY).total_seconds())
            yield name, f"{changed} {last and last.isoformat()} {turn}"


def _due_lake(settings: Settings, connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    if settings.lake or known_lake.remembered(connection):
        yield "", f"{now:%F %H}:{now.minute // _LAKE_MINUTES * _LAKE_MINUTES:02}"


def _due_leaderboards(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    for name, inputs in read_boards(connection).items():
        yield from outdated(name, results.summary_stamp(connection, "leaderboard", name), inputs.fingerprint)


def _due_candidates(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    for name in datasets.truth_names(connection):
        if fingerprint := boards.candidates_fingerprint(connection, name, now):
            yield from outdated(name, results.summary_stamp(connection, "candidates", name), fingerprint)


def _due_track_record(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    fingerprint = track_record.record_fingerprint(connection, now)
    stamp = results.summary_stamp(connection, "track record", "")
    if fingerprint or stamp:
        yield from outdated("", stamp, fingerprint or "")


def _due_product(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    stamp, run = results.summary_stamp(connection, "product", ""), job_runs.latest(connection, "product").get("")
    if (
        run
        and run.finished_at
        and (took := run.finished_at - run.started_at) > _QUICK
        and now < run.finished_at + _PRODUCT_REST * took
    ):
        return
    if stamp or imports.events_stored(connection) or properties.lake_signature(connection):
        yield from outdated("", stamp, product.product_fingerprint(connection, now))


def _due_traffic(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    profile = traffic.stored_traffic(connection)
    if profile or imports.events_stored(connection) or properties.lake_signature(connection):
        stamp = results.Stamp(profile.fingerprint, profile.measured_at) if profile else None
        yield from outdated("", stamp, traffic.traffic_fingerprint(connection, now))


def _due_reports(settings: Settings, connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    """Every week since the schedule began that has not been issued, the oldest first."""
    since, issued = job_runs.schedule_start(connection, REPORT_JOB), reports.issued_weeks(connection)
    unissued = (week for week in (weeks_due(settings, since, now) if since else ()) if str(week) not in issued)
    return ((str(week), "scheduled") for week in unissued if not has_expired(connection, week))


def _issue_report(workspace: Workspace, week: str, now: datetime) -> None:
    issue_report(workspace, choose_week(week, workspace.settings, now, finished=True), now)


def _due_expiry(settings: Settings, connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    if settings.retention_days and not settings.lake and known_lake.remembered(connection) is None:
        yield "", f"{now.date()} {settings.retention_days}"


def _expire(workspace: Workspace, _: str, now: datetime) -> None:
    if workspace.settings.retention_days:
        expire(workspace, ExpiryRequest(), now, actor="worker")


def _due_deliveries(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    # One that was given up on must not look new once its run is forgotten.
    return ((str(number), "first") for number in deliveries.owed(connection, since=now - job_runs.KEPT_FOR))
