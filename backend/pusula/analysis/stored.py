"""Stored results, read back for the API and the pages. Nothing here computes."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.agreement.pairs import State
from pusula.agreement.verdict import Verdict
from pusula.analysis.leaderboard import LEADERBOARD, Leaderboard
from pusula.analysis.result import ANALYSIS, VERDICT, Analysis
from pusula.analysis.track_record import TRACK_RECORD, TrackRecord
from pusula.errors import NotFoundError
from pusula.experiments.lifecycle import Status
from pusula.store import experiments, job_runs, results

ANALYSIS_JOB = "analysis"


@dataclass(frozen=True, kw_only=True)
class Listing:
    key: str
    title: str | None
    owner: str | None
    status: Status
    start: datetime | None
    end: datetime | None
    # What sentences call each variant.
    labels: dict[str, str]
    offline_metric: str | None
    online_metric: str
    verdict: Verdict | None
    # Why the latest analysis failed; the verdict is then an older one.
    error: str | None


def listings(connection: sa.Connection, now: datetime) -> list[Listing]:
    """Disagreements first, then whatever else needs attention; within each kind, the newest first."""
    verdicts, errors = results.current_verdicts(connection), analysis_errors(connection)
    found = [
        Listing(
            key=(spec := experiment.spec).key,
            title=spec.title,
            owner=spec.owner,
            status=experiment.status(now),
            start=spec.start,
            end=experiment.end,
            labels=spec.labels,
            offline_metric=spec.offline.metric if spec.offline else None,
            online_metric=spec.online.metric,
            verdict=VERDICT.validate_python(verdicts[spec.key]) if spec.key in verdicts else None,
            error=errors.get(spec.key),
        )
        for experiment in experiments.every(connection)
    ]

    def urgency(listing: Listing) -> tuple[int, bool, float]:
        verdict = listing.verdict
        place = list(State).index(verdict.state) if verdict else len(State)
        return place, not (verdict and verdict.offline_win_unconfirmed), -(listing.start or now).timestamp()

    return sorted(found, key=urgency)


def analysis_errors(connection: sa.Connection) -> dict[str, str]:
    """Failures of the worker that no later analysis has overtaken."""
    errors = {}
    for key, run in job_runs.failures(connection, ANALYSIS_JOB).items():
        stamp = results.analysis_stamp(connection, key)
        if run.error and (stamp is None or stamp.computed_at < run.started_at):
            errors[key] = run.error
    return errors


def find_analysis(connection: sa.Connection, key: str) -> Analysis | None:
    document = results.current_analysis(connection, experiments.get(connection, key).spec.key)
    return None if document is None else ANALYSIS.validate_python(document)


def find_track_record(connection: sa.Connection) -> TrackRecord | None:
    document = results.summary(connection, "track record", "")
    return None if document is None else TRACK_RECORD.validate_python(document)


def get_leaderboard(connection: sa.Connection, truth: str) -> Leaderboard:
    document = results.summary(connection, "leaderboard", truth)
    if document is None:
        raise NotFoundError(f'There is no leaderboard for "{truth}". The worker makes one after an import.')
    return LEADERBOARD.validate_python(document)
