"""The forecasts that were recorded when experiments started, and how they turned out."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis.history.first_forecast import recorded
from pusula.methods.stats.difference import Interval
from pusula.methods.track_record.predictors import Observation


@dataclass(frozen=True, kw_only=True)
class ForecastScore:
    experiment: str
    metric: str
    forecast: float
    interval_80: Interval
    p_win: float
    measured: float
    is_inside: bool
    # It did not say that it could not be relied on.
    is_trusted: bool
    is_late: bool


@dataclass(frozen=True)
class ForecastRecord:
    summary: str
    experiments: list[ForecastScore]


def forecast_record(connection: sa.Connection, past: Sequence[Observation]) -> ForecastRecord | None:
    """None until an experiment with a forecast has ended."""
    scored = []
    for each in (each for each in past if each.variant):
        made = recorded(connection, each.experiment)
        said = made.forecasts.get(each.variant or "") if made else None
        if made and said and said.interval_80 and (result := each.online.get(said.online_metric)):
            scored.append(
                ForecastScore(
                    experiment=each.experiment,
                    metric=said.online_metric,
                    forecast=said.lift or 0,
                    interval_80=said.interval_80,
                    p_win=said.p_win or 0,
                    measured=result.lift,
                    is_inside=said.interval_80[0] <= result.lift <= said.interval_80[1],
                    is_trusted=said.is_trusted,
                    is_late=made.is_late,
                )
            )
    if not scored:
        return None
    right = sum(each.forecast * each.measured > 0 for each in scored)
    late = sum(each.is_late for each in scored)
    summary = (
        f"Of {phrasing.count(len(scored), 'forecast')}, {right} had the direction right, and "
        f"{sum(each.is_inside for each in scored)} had the measured lift inside the 80% interval. A measured lift has "
        "noise of its own, so expect somewhat under 80% inside."
    )
    return ForecastRecord(summary + (f" {late} of them were made after the start." if late else ""), scored)
