"""Forecasts for a question or for an experiment, and the lift to expect once it has been measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis.history.first_forecast import FirstForecast, history_for, offline_gains, recorded
from pusula.actions.analysis.history.past_tests import past_tests
from pusula.actions.analysis.result import Analysis
from pusula.data.store import properties
from pusula.errors import InputError, suggestion
from pusula.methods.definition.metrics import built_in
from pusula.methods.ranking.names import canonical_name
from pusula.methods.stats.difference import Interval
from pusula.methods.track_record.forecast import Forecast, History, as_lift, as_lifts, log_error
from pusula.methods.track_record.predictors import Observation
from pusula.methods.track_record.regression import Mixture
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Outcome


@dataclass(frozen=True, kw_only=True)
class ShrunkLift:
    """A measured gain, and what to expect after shipping. Winners are partly picked for luck."""

    variant: str | None = None
    metric: str
    measured: float
    lift: float
    interval_80: Interval
    interval_95: Interval
    p_win: float
    summary: str


@dataclass(frozen=True, kw_only=True)
class Answer(Forecast):
    simulated: bool
    shrunk: ShrunkLift | None = None


@dataclass(frozen=True)
class Expectations:
    """For one experiment. The shrunk lifts follow the track record as it grows, and never enter the verdict."""

    recorded: FirstForecast | None
    shrunk: list[ShrunkLift]


def answer(
    connection: sa.Connection,
    online: str,
    offline: str | None,
    lift: float | None,
    measured: tuple[float | None, float | None] = (None, None),
) -> Answer:
    """`measured` is an online lift and its standard error."""
    result, error = measured
    if (offline is None) != (lift is None) or (result is None) != (error is None):
        raise InputError("Give the offline metric with its lift, and a measured lift with its standard error.")
    if not all(-1 < each < 1e6 for each in (lift, result) if each is not None) or not (
        error is None or 0 < error < 1e6
    ):
        raise InputError("A lift must be above −100%, and a standard error above 0. Write 5% as 0.05 or 5%.")
    if error is not None and error >= 1:
        raise InputError(f"A standard error of {error:g} means {error:.0%}. Write 2% as 0.02 or 2%.")
    past = past_tests(connection)
    online = online.lower() if built_in(online.lower()) else online
    history = History(past, online, offline and canonical_name(offline))
    found = history.forecast(lift)
    asked = (
        (online, {n for each in past for n in each.online}),
        (history.offline, {n for each in past for n in each.offline}),
    )
    hints = "".join(suggestion(name, known) for name, known in asked if name and name not in known)
    shrunk = None
    if result is not None and found.lift is not None:
        shrunk = describe(
            history.expected(lift).given(math.log1p(result), log_error(result, error) or 0), online, result
        )
    found = replace(found, summary=found.summary + hints)
    return Answer(**vars(found), simulated=properties.is_simulated(connection), shrunk=shrunk)


def expectations(connection: sa.Connection, analysis: Analysis) -> Expectations:
    decided = [name for name, outcome in analysis.outcomes.items() if outcome in (Outcome.BETTER, Outcome.WORSE)]
    past = past_tests(connection) if decided else []
    metric = analysis.provenance.spec.online.metric
    found = ((name, true_gain(past, analysis, name)) for name in decided)
    shrunk = [
        replace(describe(each[1], metric, each[0]), variant=name) for name, each in found if not isinstance(each, str)
    ]
    return Expectations(recorded(connection, analysis.experiment), shrunk)


def measured_gain(analysis: Analysis, variant: str) -> tuple[float, float | None] | None:
    """In the primary metric, with its standard error."""
    metric = analysis.provenance.spec.online.metric
    row = next((row for row in analysis.online if (row.metric, row.variant) == (metric, variant)), None)
    if row is None or row.lift is None or row.hold or analysis.verdict.state is State.INVALID:
        return None
    return -row.lift if analysis.provenance.metrics[metric].lower_is_better else row.lift, row.lift_se


def true_gain(past: Sequence[Observation], analysis: Analysis, variant: str) -> tuple[float, Mixture] | str:
    """The measured gain, and the true one on the log scale. As text, why there is none."""
    if (measured := measured_gain(analysis, variant)) is None:
        return "it is invalid" if analysis.verdict.state is State.INVALID else "it has no lift that can be read"
    gain, gain_error = measured
    others = [each for each in past if each.experiment != analysis.experiment]
    history, offline = history_for(others, analysis, offline_gains(analysis).get(variant))
    if history.lack or not (error := log_error(gain, gain_error)):
        return "the track record is too short" if history.lack else "it has no lift that can be read"
    return gain, history.expected(offline).given(math.log1p(gain), error)


def describe(true: Mixture, metric: str, measured: float) -> ShrunkLift:
    lift = as_lift(true.mean)
    middle = as_lifts(true.interval(0.8))
    return ShrunkLift(
        metric=metric,
        measured=measured,
        lift=lift,
        interval_80=middle,
        interval_95=as_lifts(true.interval(0.95)),
        p_win=true.above(0),
        summary=f"The measured gain in {metric} is {phrasing.lift(measured)}. Given your past experiments, expect "
        f"about {phrasing.lift(lift)} after shipping (80% chance: {phrasing.lift_interval(middle)}).",
    )
