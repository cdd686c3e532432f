"""A profile of recent traffic: all that sizing an experiment needs, so that a page can do it without the events."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.actions.foresight.planning.rehearsal import USUAL_CLICK_SHARES, Rehearsal, rehearse, set_stage
from pusula.data.sources.sql import Session
from pusula.data.store import experiments, imports, properties
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import ALL_SURFACES
from pusula.methods.definition.metrics import OnlineMetric, find_metric, listed_metrics
from pusula.methods.definition.spec import ExperimentSpec, Variant
from pusula.methods.definition.units import USER
from pusula.methods.stats.moments import NUMERATOR, Moments
from pusula.methods.stats.two_sample import residual_variance
from pusula.times import DAY, from_micros

DAYS = 28
_MOST_SURFACES = 8
# Fitted to the power that plans get with 100 and 400 uneven units, in benchmarks.deciding.
_COST_OF_A_SPLIT, _MOST_FOR_A_SPLIT = 12, 0.4


@dataclass(frozen=True)
class Spread:
    """A metric after so many days. A variance is one user's, over the square of the metric's value."""

    days: int
    entered: int
    # Fewer than have entered where the metric waits for a window to close.
    counted: int
    variance: float
    variance_with_cuped: float
    # The mean of its numerator, such as clicks.
    per_user: float = 0
    # Under 1 where a few large units make most of it.
    freedom_of_one: float = 1

    @classmethod
    def of(cls, days: int, entered: int, users: Moments) -> Self:
        # In a variant of its own, a large unit has more weight than it has here, and the jackknife allows for that.
        scale = (1 + min(_COST_OF_A_SPLIT * users.concentration, _MOST_FOR_A_SPLIT)) / (users.ratio() or 1) ** 2
        return cls(
            days=days,
            entered=entered,
            counted=users.users,
            variance=scale * residual_variance(users, cuped=False),
            variance_with_cuped=scale * residual_variance(users, cuped=True),
            per_user=float(users.mean[NUMERATOR]),
            freedom_of_one=users.freedom / (users.users - 1),
        )


@dataclass(frozen=True)
class MetricProfile:
    definition: OnlineMetric
    value: float
    users: int
    # Only the days on which the metric has a value.
    by_day: list[Spread]
    counted: str = ""


@dataclass(frozen=True, kw_only=True)
class TrafficProfile:
    """With no traffic, `period` is None and there are no metrics."""

    measured_at: datetime
    fingerprint: str
    simulated: bool
    period: tuple[datetime, datetime] | None = None
    unit: str = USER
    # Of the clicks, at each position from the top.
    click_shares: list[float] = field(default_factory=lambda: USUAL_CLICK_SHARES)
    metrics: dict[str, MetricProfile] = field(default_factory=dict)
    surfaces: list[str] | None = None
    # The surfaces that impressions name, the largest first; and where there are several, the same for each alone.
    logged: list[str] = field(default_factory=list)
    by_surface: dict[str, "TrafficProfile"] = field(default_factory=dict)


_PROPERTY = "traffic"
_PROFILE = TypeAdapter(TrafficProfile)


def measure_traffic(
    workspace: Workspace, now: datetime, *, days: int = DAYS, spec: ExperimentSpec | None = None
) -> TrafficProfile:
    """Scan the last `days` of events, for every built-in and shared metric, or for the primary one of `spec`."""

    def measure(session: Session) -> TrafficProfile:
        with workspace.snapshot(session) as snapshot:
            shared, simulated = (
                experiments.shared_metrics(snapshot.connection),
                properties.is_simulated(snapshot.connection),
            )
            empty = TrafficProfile(
                measured_at=now, fingerprint=traffic_fingerprint(snapshot.connection, now), simulated=simulated
            )
            metrics = {name: each for name, each in listed_metrics(shared).items() if each.kind.adds_up}
            if spec:
                metrics = {spec.online.metric: find_metric(spec.online.metric, shared | spec.metrics)}
            stage = set_stage(workspace, snapshot, spec, days, now)
        if stage is None:
            return empty
        whole = profile_of(empty, rehearse(stage, metrics))
        alone = whole.logged[:_MOST_SURFACES] if whole.logged[1:] and spec is None else []
        stages = {name: replace(stage, spec=any_experiment(name)) for name in alone if name != ALL_SURFACES}
        return replace(
            whole, by_surface={name: profile_of(empty, rehearse(each, metrics)) for name, each in stages.items()}
        )

    return workspace.reading(measure)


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
    return fingerprint_of(definitions, imports.events_stored(connection).bit_length(), now.date().isoformat())


def any_experiment(surface: str | list[str] | None = None) -> ExperimentSpec:
    """An even split of two."""
    variants = [Variant(name="control"), Variant(name="treatment")]
    return ExperimentSpec(key="plan", variants=variants).model_copy(update={"surface": surface})


def profile_of(empty: TrafficProfile, rehearsal: Rehearsal) -> TrafficProfile:
    window = rehearsal.window
    return replace(
        empty,
        period=(from_micros(window.start), from_micros(window.end)),
        unit=rehearsal.unit,
        click_shares=rehearsal.click_shares(),
        metrics={name: _metric_profile(rehearsal, name, days) for name, days in rehearsal.by_day().items()},
        surfaces=rehearsal.surfaces,
        logged=rehearsal.logged,
    )


def _metric_profile(rehearsal: Rehearsal, name: str, by_day: dict[int, Moments]) -> MetricProfile:
    first_day, entries = rehearsal.window.start // DAY, rehearsal.tallied.cohort.enrolment.by_day()
    spreads = []
    for days, users in by_day.items():
        if users.ratio() and users.users > 2:
            entered = sum(count for day, count in entries.items() if day < first_day + days)
            spreads.append(Spread.of(days, entered, users))
    everyone = rehearsal.everyone(name)
    return MetricProfile(
        rehearsal.metrics[name], everyone.ratio() or 0.0, everyone.users, spreads, rehearsal.counted(name)
    )
