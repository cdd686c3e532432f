"""The primary metric over time, and click-through by position."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, TypeVar

from pusula.actions.analysis.result import AgePoint, Analysis, DayPoint, Point, PositionRate, VariantSeries
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.data.engine.breakdowns.positions import by_position
from pusula.data.engine.sums.population import Arms
from pusula.methods.stats.moments import DENOMINATOR, Moments, total
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import arm_interval
from pusula.methods.verdicts.sides import OnlineEvidence, Rules
from pusula.times import DAY, date_of

S = TypeVar("S")
A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class TimeSeries:
    by_day: list[DayPoint]
    by_age: list[AgePoint]
    variants: VariantSeries | None = None


def over_time(online: OnlineSide) -> TimeSeries:
    """Each variant against the control."""
    primary = online.primary
    events = online.events
    if events is None or events.tallied.reach is None or not events.plan.metric.kind.adds_up:
        return TimeSeries([], [])
    control, *treatments = primary.arms
    by_day, ages = events.over_time(events.tallied.reach.last // DAY)
    days = {date_of(day): arms for day, arms in by_day.items()}
    earlier = online.test.daily if primary.rules.procedure.is_final_look else primary.rules.procedure
    series = _compared(primary, earlier, days, ages, treatments, control)
    # Teams set each treatment against the control alone.
    if len(treatments) == 1 or not events.has_groups:
        return series
    kept = VariantSeries(
        sequential_users=primary.rules.procedure.sequential_users,
        procedures=(earlier, primary.rules.procedure),
        hold=primary.hold,
        by_day=_each(days, Moments.packed),
        by_days_since_exposure=_each(ages, Moments.packed),
    )
    return replace(series, variants=kept)


def pair_over_time(analysis: Analysis, variant: str, against: str) -> TimeSeries:
    """From a stored analysis. One with no `variant_series` has only the comparisons with the control."""
    spec = analysis.provenance.spec
    kept = analysis.variant_series
    if kept is None:
        return TimeSeries(
            [point for point in analysis.by_day if point.variant == variant],
            [point for point in analysis.by_days_since_exposure if point.variant == variant],
        )
    earlier, latest = kept.procedures or [Procedure(spec.alpha, kept.sequential_users)] * 2
    rules = Rules(spec.online.metric, latest, unit=spec.unit)
    days = _each(kept.by_day, Moments.unpacked)
    ages = _each(kept.by_days_since_exposure, Moments.unpacked)
    return _compared(OnlineEvidence(rules, {}, spec.cuped, kept.hold), earlier, days, ages, [variant], against)


def position_rates(online: OnlineSide, alpha: float) -> list[PositionRate]:
    if (events := online.groups) is None:
        return []
    rates = []
    for position, arms in by_position(events.tallied, events.positions).items():
        for variant, phases in arms.items():
            users = total(phases)
            impressions = round(users.users * users.mean[DENOMINATOR])
            rates.append(
                PositionRate(position, variant, impressions, users.ratio(), arm_interval(users, Procedure(alpha)))
            )
    return rates


def _each(steps: Mapping[S, Mapping[str, list[A]]], change: Callable[[A], B]) -> dict[S, dict[str, list[B]]]:
    return {step: {name: list(map(change, phases)) for name, phases in arms.items()} for step, arms in steps.items()}


def _compared(
    evidence: OnlineEvidence,
    earlier: Procedure,
    days: Mapping[date, Arms],
    ages: Mapping[int, Arms],
    variants: list[str],
    against: str,
) -> TimeSeries:
    """The days before the last are read by the `earlier` test, as they were at the time."""
    last = max(days, default=None)
    shared = {field.name for field in fields(Point)}

    def points(at: OnlineEvidence) -> Iterator[dict[str, Any]]:
        for variant in variants:
            side = at.compare(variant, against)
            numbers = {name: value for name, value in vars(side).items() if name in shared}
            people = sum(total(at.arms[name]).members for name in (variant, against))
            yield {**numbers, "variant": variant, "users": people or side.observations}

    def on(day: date) -> OnlineEvidence:
        return replace(evidence if day == last else evidence.tested_by(earlier), arms=days[day])

    return TimeSeries(
        [DayPoint(**point, day=day) for day in days for point in points(on(day))],
        [
            AgePoint(**point, days_since_exposure=age)
            for age, arms in ages.items()
            for point in points(replace(evidence, arms=arms, cuped=False))
        ],
    )
