"""A profile of recent traffic: all that sizing an experiment needs, so that a page can do it without the events."""

from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.analysis.inputs import fingerprint_of
from pusula.analysis.outlook import entry_rate
from pusula.experiments.metrics import OnlineMetric, find_metric, listed_metrics
from pusula.experiments.spec import ALLOWANCE_SECONDS, ExperimentSpec
from pusula.planning.rehearsal import Replay, replay
from pusula.stats.two_sample import residual_variance
from pusula.store import experiments, imports, properties
from pusula.times import DAY, from_micros
from pusula.workspace import Workspace

DAYS = 28


@dataclass(frozen=True)
class Spread:
    """A metric after so many days. A variance is one user's, over the square of the metric's value."""

    days: int
    entered: int
    # Fewer than have entered where the metric waits for a window to close.
    counted: int
    variance: float
    variance_with_cuped: float


@dataclass(frozen=True)
class MetricProfile:
    definition: OnlineMetric
    value: float
    users: int
    # Only the days on which the metric has a value.
    by_day: list[Spread]


@dataclass(frozen=True, kw_only=True)
class TrafficProfile:
    """With no traffic, `period` is None and there are no metrics."""

    measured_at: datetime
    fingerprint: str
    simulated: bool
    period: tuple[datetime, datetime] | None = None
    new_users_per_day: float | None = None
    metrics: dict[str, MetricProfile] = field(default_factory=dict)


_PROPERTY = "traffic"
_PROFILE = TypeAdapter(TrafficProfile)


def measure_traffic(
    workspace: Workspace, now: datetime, *, days: int = DAYS, spec: ExperimentSpec | None = None
) -> TrafficProfile:
    """Scan the last `days` of events, for every built-in and shared metric, or for the primary one of `spec`."""
    with workspace.session() as session:
        with workspace.snapshot(session) as connection:
            shared = experiments.shared_metrics(connection)
            fingerprint, simulated = traffic_fingerprint(connection, now), properties.is_simulated(connection)
        metrics, allowance = listed_metrics(shared), ALLOWANCE_SECONDS
        if spec:
            name = spec.online.metric
            metrics, allowance = {name: find_metric(name, shared | spec.metrics)}, spec.allowance_seconds
        replayed = replay(session, metrics, days, allowance, now)
        if replayed is None:
            return TrafficProfile(measured_at=now, fingerprint=fingerprint, simulated=simulated)
        window = replayed.window
        return TrafficProfile(
            measured_at=now,
            fingerprint=fingerprint,
            simulated=simulated,
            period=(from_micros(window.start), from_micros(window.end)),
            new_users_per_day=entry_rate(replayed.enrolment.by_day(), window.start, window.end),
            metrics={name: _metric_profile(replayed, name) for name in metrics},
        )


def refresh_traffic(workspace: Workspace, now: datetime) -> TrafficProfile:
    profile = measure_traffic(workspace, now)
    with workspace.database.write(_PROPERTY) as connection:
        properties.put(connection, _PROPERTY, _PROFILE.dump_json(profile).decode())
    return profile


def stored_traffic(connection: sa.Connection) -> TrafficProfile | None:
    document = properties.get(connection, _PROPERTY)
    return None if document is None else _PROFILE.validate_json(document)


def traffic_fingerprint(connection: sa.Connection, now: datetime) -> str:
    """The stored profile is stale when its own fingerprint is another. No event is read.

    Sizes move slowly, so new events make it stale only the next day, or once they have doubled.
    """
    definitions = [(name, metric.model_dump_json()) for name, metric in experiments.shared_metrics(connection).items()]
    return fingerprint_of(definitions, imports.extent(connection, "events").rows.bit_length(), now.date().isoformat())


def _metric_profile(replayed: Replay, name: str) -> MetricProfile:
    first_day, entries = replayed.window.start // DAY, replayed.enrolment.by_day()
    spreads = []
    for days, users in replayed.by_day(name).items():
        if (value := users.ratio()) and users.users > 2:
            entered = sum(count for day, count in entries.items() if day < first_day + days)
            plain, adjusted = (residual_variance(users, cuped=cuped) / value**2 for cuped in (False, True))
            spreads.append(Spread(days, entered, users.users, plain, adjusted))
    everyone = replayed.everyone(name)
    return MetricProfile(replayed.metrics[name], everyone.ratio() or 0.0, everyone.users, spreads)
