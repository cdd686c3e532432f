"""The scheduled jobs. Each says which of its subjects are due, and how to do one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.analysis import track_record
from pusula.analysis.inputs import fingerprint_of, read_inputs
from pusula.analysis.leaderboard import read_boards, update_leaderboard
from pusula.analysis.run import analyze
from pusula.analysis.stored import ANALYSIS_JOB
from pusula.store import experiments, results
from pusula.store.results import Stamp
from pusula.workspace import Workspace


@dataclass(frozen=True)
class Job:
    name: str
    # Yields each subject that is due, with a period that names this piece of work.
    due: Callable[[sa.Connection, datetime], Iterator[tuple[str, str]]]
    run: Callable[[Workspace, str, datetime], object]


def _outdated(subject: str, stamp: Stamp | None, fingerprint: str) -> Iterator[tuple[str, str]]:
    """Data can return to an earlier state, so the period also names the result that is being replaced."""
    if stamp is None:
        yield subject, fingerprint
    elif stamp.fingerprint != fingerprint:
        yield subject, f"{fingerprint} after {stamp.computed_at.isoformat()}"


def _due_analyses(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    for key in experiments.keys(connection):
        yield from _outdated(
            key, results.analysis_stamp(connection, key), read_inputs(connection, key, now).fingerprint
        )


def _due_leaderboards(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    for name, inputs in read_boards(connection).items():
        yield from _outdated(name, results.summary_stamp(connection, "leaderboard", name), inputs.fingerprint)


def _due_track_record(connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
    observations, stamp = (
        track_record.read_observations(connection),
        results.summary_stamp(connection, "track record", ""),
    )
    if observations or stamp:
        yield from _outdated("all experiments", stamp, fingerprint_of(observations))


JOBS = (
    Job(
        ANALYSIS_JOB,
        _due_analyses,
        lambda workspace, key, now: analyze(workspace, key, origin="worker", now=now),
    ),
    Job("leaderboard", _due_leaderboards, update_leaderboard),
    Job(
        "track record",
        _due_track_record,
        lambda workspace, _, now: track_record.update_track_record(workspace.database, now),
    ),
)
