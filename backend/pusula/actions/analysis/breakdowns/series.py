"""The primary metric over time, and click-through by position."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, TypeVar

from pusula.actions.analysis.result import AgePoint, Analysis, DayPoint, Point, PositionRate, VariantSeries
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.data.engine.breakdowns.positions import by_position
from pusula.data.engine.breakdowns.timeline import Timeline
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
class OverTime:
    by_day: list[DayPoint]
    by_age: list[AgePoint]
    variants: VariantSeries | None = None


def over_time(online: OnlineSide) -> OverTime:
    """Each variant against the control."""
    primary = online.primary
    metric = online.metrics[primary.rules.metric]
    if online.events is None or (tallied := online.events.tallied).reach is None or metric.percentile:
        return OverTime([], [])
    control, *treatments = primary.arms
    if mixed := online.interleaving:
        so_far = mixed.teams.by_day(mixed.credits[primary.rules.metric], tallied.reach.last // DAY)
        return _compared(primary, {date_of(day): arms for day, arms in so_far.items()}, {}, treatments, control)
    timeline = Timeline(tallied, online.events.daily, metric, online.primary_columns)
    days = {date_of(day): arms for day, arms in timeline.by_day(tallied.reach.last // DAY).items()}
    series = _compared(primary, days, ages := timeline.by_age(), treatments, control)
    if len(treatments) == 1:
        return series
    kept = VariantSeries(
        sequential_users=primary.rules.procedure.sequential_users,
        hold=primary.hold,
        by_day=_each(days, Moments.packed),
        by_days_since_exposure=_each(ages, Moments.packed),
    )
    return replace(series, variants=kept)


def pair_over_time(analysis: Analysis, variant: str, against: str) -> OverTime:
    """From a stored analysis. One with no `variant_series` has only the comparisons with the control."""
    spec, kept = analysis.provenance.spec, analysis.variant_series
    if kept is None:
        return OverTime(
            [point for point in analysis.by_day if point.variant == variant],
            [point for point in analysis.by_days_since_exposure if point.variant == variant],
        )
    rules = Rules(spec.online.metric, Procedure(spec.alpha, kept.sequential_users))
    days, ages = _each(kept.by_day, Moments.unpacked), _each(kept.by_days_since_exposure, Moments.unpacked)
    return _compared(OnlineEvidence(rules, {}, spec.cuped, kept.hold), days, ages, [variant], against)


def position_rates(online: OnlineSide, alpha: float) -> list[PositionRate]:
    if (events := online.events) is None or online.interleaving:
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
    evidence: OnlineEvidence, days: Mapping[date, Arms], ages: Mapping[int, Arms], variants: list[str], against: str
) -> OverTime:
    shared = {field.name for field in fields(Point)}

    def points(at: OnlineEvidence) -> Iterator[dict[str, Any]]:
        for variant in variants:
            side = at.compare(variant, against)
            numbers = {name: value for name, value in vars(side).items() if name in shared}
            yield {**numbers, "variant": variant, "users": side.observations}

    return OverTime(
        [DayPoint(**point, day=day) for day, arms in days.items() for point in points(replace(evidence, arms=arms))],
        [
            AgePoint(**point, days_since_exposure=age)
            for age, arms in ages.items()
            for point in points(replace(evidence, arms=arms, cuped=False))
        ],
    )
