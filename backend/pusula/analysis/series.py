"""The primary metric over time, and click-through by position."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from pusula.agreement.sides import OnlineEvidence
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.result import AgePoint, DayPoint, Point, PositionRate
from pusula.engine.positions import by_position
from pusula.engine.timeline import Timeline
from pusula.stats.moments import DENOMINATOR, total
from pusula.stats.procedure import Procedure
from pusula.stats.two_sample import arm_interval
from pusula.times import DAY, date_of


def over_time(online: OnlineSide) -> tuple[list[DayPoint], list[AgePoint]]:
    if online.events is None or (tallied := online.events.tallied).reach is None:
        return [], []
    metric = online.metrics[online.primary.rules.metric]
    if metric.percentile:
        return [], []
    timeline = Timeline(tallied, online.events.daily, metric, online.primary_columns)
    by_day = [
        DayPoint(**point, day=date_of(day))
        for day, arms in timeline.by_day(tallied.reach.last // DAY).items()
        for point in _points(online.within(arms))
    ]
    by_age = [
        AgePoint(**point, days_since_exposure=age)
        for age, arms in timeline.by_age().items()
        for point in _points(replace(online.within(arms), cuped=False))
    ]
    return by_day, by_age


def position_rates(online: OnlineSide, alpha: float) -> list[PositionRate]:
    if (events := online.events) is None:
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


def _points(evidence: OnlineEvidence) -> Iterator[dict[str, Any]]:
    control, *treatments = evidence.arms
    shared = {field.name for field in fields(Point)}
    for variant in treatments:
        side = evidence.compare(variant, control)
        numbers = {name: value for name, value in vars(side).items() if name in shared}
        yield {**numbers, "variant": variant, "users": side.observations}
