"""The scheduled jobs. Each says which of its subjects are due, and how to do one. Doing one again does no harm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.analysis import track_record
from pusula.analysis.inputs import fingerprint_of
from pusula.analysis.leaderboard import read_boards, update_leaderboard
from pusula.analysis.run import analyze
from pusula.analysis.stored import ANALYSIS_JOB
from pusula.settings import Settings
from pusula.store import results
from pusula.workspace import Workspace
from pusula_jobs.due_analyses import DueAnalyses, outdated


@dataclass(frozen=True)
class Job:
    # As pusula.reports.job_queue lists it.
    name: str
    # Yields each subject that is due, with a period that names this piece of work.
    due: Callable[[sa.Connection, datetime], Iterator[tuple[str, str]]]
    run: Callable[[Workspace, str, datetime], object]


def scheduled_jobs(settings: Settings) -> list[Job]:
    """One worker's jobs, in an order in which each can use what the earlier ones stored."""
    return [
        Job(ANALYSIS_JOB, DueAnalyses(), lambda workspace, key, now: analyze(workspace, key, origin="worker", now=now)),
        Job("leaderboard", _due_leaderboards, update_leaderboard),
        Job(
            "track-record",
            _due_track_record,
            lambda workspace, _, now: track_record.update_track_record(workspace.database, now),
        ),
    ]


def _due_leaderboards(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    for name, inputs in read_boards(connection).items():
        yield from outdated(name, results.summary_stamp(connection, "leaderboard", name), inputs.fingerprint)


def _due_track_record(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    observations = track_record.read_observations(connection)
    stamp = results.summary_stamp(connection, "track record", "")
    if observations or stamp:
        yield from outdated("", stamp, fingerprint_of(observations))
