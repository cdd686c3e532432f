"""Stored results, read back for the API and the pages. Nothing here computes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

import sqlalchemy as sa

from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.inputs import read_inputs
from pusula.actions.analysis.inputs.newer_data import has_newer_data
from pusula.actions.analysis.result import ANALYSIS, PROVENANCE, VERDICT, Analysis, Provenance
from pusula.data.store import experiments, expiry, import_changes, job_runs, results
from pusula.methods.definition.lifecycle import Decision, Experiment, Status
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.verdicts.verdict import Verdict
from pusula.methods.verdicts.wording import VerdictKind, kind_of, needs_decision
from pusula.times import utc_now

ANALYSIS_JOB = "analysis"
# The fields of a definition that no result depends on.
_PROSE = ("title", "owner", "hypothesis")


class Attention(IntEnum):
    """The groups in which experiments are listed, in order."""

    DISAGREES = 0
    UNCONFIRMED = 1
    NEEDS_DECISION = 2
    DISAGREED = 3
    OPEN = 4
    FOLLOWED = 5
    DECIDED = 6


@dataclass(frozen=True, kw_only=True)
class Listing:
    key: str
    title: str | None
    owner: str | None
    status: Status
    start: datetime | None
    end: datetime | None
    # What sentences call each variant. These three are as they were when the verdict was computed.
    labels: dict[str, str]
    offline_metric: str | None
    online_metric: str
    verdict: Verdict | None
    # Why the latest analysis failed; the verdict is then an older one.
    error: str | None
    # The experiment or its imports have changed since, so the verdict may change too.
    out_of_date: bool
    decision: Decision | None
    followed_by: list[str]
    # It still interleaves, though an A/B test that follows it has started.
    is_overtaken: bool = False

    @property
    def kind(self) -> VerdictKind:
        return kind_of(self.verdict)

    @property
    def needs_decision(self) -> bool:
        return self.is_overtaken or (not self.followed_by and needs_decision(self.status, self.verdict))

    @property
    def attention(self) -> Attention:
        kind = self.kind
        if self.status is Status.DECIDED:
            return Attention.DISAGREED if kind.is_disagreement else Attention.DECIDED
        if kind.is_disagreement:
            return Attention.DISAGREES
        if self.followed_by and self.status is Status.STOPPED:
            return Attention.FOLLOWED
        if kind is VerdictKind.UNCONFIRMED:
            return Attention.UNCONFIRMED
        return Attention.NEEDS_DECISION if self.needs_decision else Attention.OPEN


def listings(connection: sa.Connection, now: datetime) -> list[Listing]:
    """Disagreements first, then whatever else needs attention; within each kind, the newest first."""
    verdicts = results.current_verdicts(connection)
    errors = analysis_errors(connection)
    shared = experiments.shared_metrics(connection)
    followers = experiments.followers(connection)
    found = []
    lost = expiry.lost_days(connection)
    changes = import_changes.every(connection)
    every = experiments.every(connection)
    overtaken = {each.spec.follows for each in every if each.has_started(now)}
    for experiment in every:
        spec = experiment.spec
        documents = verdicts.get(spec.key)
        verdict = VERDICT.validate_python(documents[0]) if documents else None
        provenance = PROVENANCE.validate_python(documents[1]) if documents else None
        analysed = provenance.spec if provenance else spec
        is_final = provenance is not None and expired.is_final(provenance, experiment, lost, now)
        has_changed = provenance is not None and (
            is_out_of_date(provenance, experiment, shared) or has_newer_data(connection, experiment, changes, now)
        )
        followed_by = followers.get(spec.key, []) if spec.test_design.only_screens else []
        found.append(
            Listing(
                key=spec.key,
                title=spec.title,
                owner=spec.owner,
                status=experiment.status(now),
                start=spec.start,
                end=experiment.end,
                labels=analysed.labels,
                offline_metric=analysed.offline.metric if analysed.offline else None,
                online_metric=analysed.online.metric,
                verdict=verdict,
                error=errors.get(spec.key),
                out_of_date=has_changed and not is_final,
                decision=experiment.decision,
                followed_by=followed_by,
                is_overtaken=bool(followed_by) and spec.key in overtaken and experiment.status(now) is Status.RUNNING,
            )
        )
    places = {kind: place for place, kind in enumerate(VerdictKind)}
    return sorted(found, key=lambda each: (each.attention, places[each.kind], -(each.start or now).timestamp()))


def is_out_of_date(provenance: Provenance, experiment: Experiment, shared: Mapping[str, OnlineMetric]) -> bool:
    """Whether the experiment is no longer defined as it was for a result. New events are no such change."""
    spec = experiment.spec
    had_outcomes = provenance.has_outcomes
    borrowed = provenance.metrics.keys() & shared.keys() - spec.metrics.keys() - experiment.kept_guardrails.keys()
    return (
        any(value != getattr(provenance.spec, name) for name, value in vars(spec).items() if name not in _PROSE)
        or provenance.end != experiment.end
        or [(each.start, each.shares) for each in provenance.phases]
        != [(each.start, each.shares) for each in experiment.phases]
        or had_outcomes != experiment.has_outcomes
        or provenance.caveats not in (None, len(experiment.caveats))
        or (not had_outcomes and any(provenance.metrics[name] != shared[name] for name in borrowed))
    )


def final_results(connection: sa.Connection, now: datetime, only: str | None = None) -> dict[str, Provenance]:
    """The experiments whose results have outlived their events."""
    lost = expiry.lost_days(connection)
    stored = results.current_verdicts(connection, only) if lost else {}
    found = ((key, PROVENANCE.validate_python(provenance)) for key, (_, provenance) in stored.items())
    return {key: each for key, each in found if expired.is_final(each, experiments.get(connection, key), lost, now)}


def analysis_errors(connection: sa.Connection) -> dict[str, str]:
    """Failures of the worker that no later analysis has overtaken, and whose cause has not been taken back."""
    errors = {}
    for key, run in job_runs.failures(connection, ANALYSIS_JOB).items():
        stamp = results.analysis_stamp(connection, key)
        if not run.error or (stamp and stamp.computed_at >= run.started_at):
            continue
        if stamp is None or stamp.fingerprint != read_inputs(connection, key, utc_now()).stamp:
            errors[key] = run.error
    return errors


def find_analysis(connection: sa.Connection, key: str) -> Analysis | None:
    document = results.current_analysis(connection, experiments.get(connection, key).spec.key)
    return None if document is None else ANALYSIS.validate_python(document)
