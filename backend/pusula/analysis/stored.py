"""Stored results, read back for the API and the pages. Nothing here computes."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

import sqlalchemy as sa

from pusula.agreement.verdict import Verdict
from pusula.agreement.wording import VerdictKind, kind_of, needs_decision
from pusula.analysis.result import ANALYSIS, VERDICT, Analysis
from pusula.analysis.track_record import TRACK_RECORD, TrackRecord
from pusula.experiments.lifecycle import Status
from pusula.store import experiments, job_runs, results

ANALYSIS_JOB = "analysis"


class Attention(IntEnum):
    """The groups in which experiments are listed, in order."""

    DISAGREES = 0
    UNCONFIRMED = 1
    NEEDS_DECISION = 2
    DISAGREED = 3
    OPEN = 4
    DECIDED = 5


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

    @property
    def kind(self) -> VerdictKind:
        return kind_of(self.verdict)

    @property
    def needs_decision(self) -> bool:
        return needs_decision(self.status, self.verdict)

    @property
    def attention(self) -> Attention:
        kind = self.kind
        if self.status is Status.DECIDED:
            return Attention.DISAGREED if kind.is_disagreement else Attention.DECIDED
        if kind.is_disagreement:
            return Attention.DISAGREES
        if kind is VerdictKind.UNCONFIRMED:
            return Attention.UNCONFIRMED
        return Attention.NEEDS_DECISION if self.needs_decision else Attention.OPEN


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

    places = {kind: place for place, kind in enumerate(VerdictKind)}
    return sorted(found, key=lambda each: (each.attention, places[each.kind], -(each.start or now).timestamp()))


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
