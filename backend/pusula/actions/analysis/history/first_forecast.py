"""The forecast that is recorded when an experiment starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.history.past_tests import past_tests
from pusula.actions.analysis.result import Analysis
from pusula.data.store import experiments, results
from pusula.data.store.results import Stamp
from pusula.methods.ranking.names import canonical_name
from pusula.methods.track_record.forecast import Forecast, History
from pusula.methods.track_record.predictors import Observation

_LATE = timedelta(days=1)


@dataclass(frozen=True)
class FirstForecast:
    recorded_at: datetime
    # It was made over a day after the start, though only from the experiments that had ended by then.
    is_late: bool
    # For each treatment, against the control.
    forecasts: dict[str, Forecast]


RECORDED = TypeAdapter(FirstForecast)


def recorded(connection: sa.Connection, key: str) -> FirstForecast | None:
    document = results.summary(connection, "forecast", key)
    return None if document is None else RECORDED.validate_python(document)


def record_forecast(connection: sa.Connection, analysis: Analysis, now: datetime) -> None:
    """Once, at the first analysis after the start that has its offline side. The caller holds the lock."""
    spec = analysis.provenance.spec
    gains = offline_gains(analysis)
    if not spec.test_design.has_groups or not analysis.verdict.has_started or (spec.offline and not gains):
        return
    if results.summary_stamp(connection, "forecast", spec.key):
        return
    began = spec.start or now
    later = {each.spec.key for each in experiments.every(connection) if not each.has_ended(began)}
    past = [each for each in past_tests(connection) if each.experiment not in {spec.key, *later}]
    forecasts = {name: _forecast(past, analysis, gains.get(name)) for name in spec.names[1:]}
    made = FirstForecast(recorded_at=now, is_late=spec.start is None or now - began > _LATE, forecasts=forecasts)
    results.save_summary(connection, "forecast", spec.key, Stamp("", now), RECORDED.dump_python(made, mode="json"))


def _forecast(past: Sequence[Observation], analysis: Analysis, gain: float | None) -> Forecast:
    history, offline = history_for(past, analysis, gain)
    return history.forecast(offline)


def history_for(past: Sequence[Observation], analysis: Analysis, gain: float | None) -> tuple[History, float | None]:
    """With the offline gain, if enough past experiments have that metric. Otherwise the online lifts alone."""
    spec = analysis.provenance.spec
    if spec.offline and gain is not None and gain > -1:
        history = History(past, spec.online.metric, canonical_name(spec.offline.metric))
        if not history.lack:
            return history, gain
    return History(past, spec.online.metric), None


def offline_gains(analysis: Analysis) -> dict[str, float]:
    offline = analysis.provenance.spec.offline
    sign = -1 if offline and offline.lower_is_better else 1
    return {row.variant: sign * row.lift for row in analysis.offline if row.lift is not None}
