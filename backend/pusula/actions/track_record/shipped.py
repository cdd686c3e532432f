"""What the variants that were shipped in a period add up to."""

import math
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis.history.past_tests import past_tests
from pusula.actions.analysis.stored import find_analysis
from pusula.actions.track_record.forecasts import measured_gain, true_gain
from pusula.data.store import experiments, properties
from pusula.methods.stats.difference import Interval
from pusula.methods.track_record.forecast import as_lift, as_lifts
from pusula.methods.track_record.regression import Mixture

_Z_80 = 1.2816


@dataclass(frozen=True, kw_only=True)
class Launch:
    experiment: str
    variant: str
    decided_at: datetime
    metric: str
    surfaces: list[str] | None = None
    measured: float | None = None
    shrunk: float | None = None
    # Why it is in no total.
    left_out: str | None = None


@dataclass(frozen=True, kw_only=True)
class Total:
    """Gains on one metric and the same surfaces, taken to multiply."""

    metric: str
    surfaces: list[str] | None
    launches: int
    measured: float
    lift: float
    interval_80: Interval
    summary: str


@dataclass(frozen=True)
class LaunchGains:
    simulated: bool
    totals: list[Total]
    launches: list[Launch]


def shipped(connection: sa.Connection, since: datetime | None, until: datetime | None) -> LaunchGains:
    """By the time of each decision. `until` is exclusive."""
    launches = []
    past = past_tests(connection)
    groups: dict[tuple[str, tuple[str, ...]], list[tuple[float, Mixture]]] = {}
    for each in experiments.every(connection):
        key = each.spec.key
        decision = each.decision
        if not decision or decision.variant in (None, each.spec.names[0]):
            continue
        if (since and decision.at < since) or (until and decision.at >= until):
            continue
        analysis = find_analysis(connection, key)
        variant = decision.variant or ""
        found = true_gain(past, analysis, variant) if analysis else "it has no result"
        metric = (analysis.provenance.spec if analysis else each.spec).online.metric
        launch = Launch(experiment=key, variant=variant, decided_at=decision.at, metric=metric)
        if isinstance(found, str) or analysis is None:
            measured = measured_gain(analysis, variant) if analysis else None
            launches.append(replace(launch, measured=measured[0] if measured else None, left_out=str(found)))
            continue
        # A gain in one widget's click-through does not add to a gain in another's.
        surfaces = analysis.surfaces if analysis.provenance.metrics[metric].is_per_impression else None
        groups.setdefault((metric, tuple(surfaces or ())), []).append(found)
        launches.append(replace(launch, surfaces=surfaces, measured=found[0], shrunk=as_lift(found[1].mean)))
    totals = [_total(metric, list(surfaces) or None, gains) for (metric, surfaces), gains in sorted(groups.items())]
    return LaunchGains(properties.is_simulated(connection), totals, sorted(launches, key=lambda each: each.decided_at))


def _total(metric: str, surfaces: list[str] | None, gains: list[tuple[float, Mixture]]) -> Total:
    measured = as_lift(sum(math.log1p(gain) for gain, _ in gains))
    mean = sum(true.mean for _, true in gains)
    reach = _Z_80 * math.sqrt(sum(true.variance for _, true in gains))
    # A sum of several is near to normal.
    ends = (mean - reach, mean + reach) if gains[1:] else gains[0][1].interval(0.8)
    middle = as_lifts(ends)
    where = f" on {phrasing.some(surfaces)}" if surfaces else ""
    return Total(
        metric=metric,
        surfaces=surfaces,
        launches=len(gains),
        measured=measured,
        lift=as_lift(mean),
        interval_80=middle,
        summary=f"{phrasing.count(len(gains), 'launch', 'launches')} measured a gain of {phrasing.lift(measured)} in "
        f"{metric}{where}. Expect about {phrasing.lift(as_lift(mean))} (80% chance: {phrasing.lift_interval(middle)}).",
    )
