"""The results of past experiments, whether they were analysed here or imported."""

import math

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.result import PROVENANCE, VERDICT
from pusula.data.store import history, results
from pusula.methods.track_record.forecast import log_error
from pusula.methods.track_record.predictors import Observation, OnlineResult
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Outcome

# Imported history names no margin, so it takes the default one.
_MARGIN = 0.01


OBSERVATION = TypeAdapter(Observation)


def read_observations(connection: sa.Connection) -> list[Observation]:
    """An experiment that is both in the history and analysed here counts once, as analysed."""
    found: dict[str, Observation] = {}
    for row in history.rows(connection):
        observation = found.setdefault(row.experiment, Observation(row.experiment, {}, {}))
        if row.side == "offline":
            observation.offline[row.metric] = row.lift
        else:
            observation.online[row.metric] = OnlineResult(row.lift, _outcome(row.low, row.high))
            if row.low is not None and row.high is not None and -1 < row.low < row.high:
                observation.errors[row.metric] = (math.log1p(row.high) - math.log1p(row.low)) / 3.92
    for key, document in results.current_observations(connection).items():
        found[key] = OBSERVATION.validate_python(document)
    return [found[key] for key in sorted(found)]


def past_tests(connection: sa.Connection) -> list[Observation]:
    """The track record, and the ended, valid A/B tests that it leaves out for having no offline side."""
    found = {each.experiment: each for each in read_observations(connection)}
    for key, documents in results.current_verdicts(connection, unobserved=True).items():
        verdict = VERDICT.validate_python(documents[0])
        provenance = PROVENANCE.validate_python(documents[1])
        spec = provenance.spec
        pair = verdict.pairs[0]
        at = results.analysis_stamp(connection, key)
        has_ended = provenance.has_outcomes or (at and provenance.end and provenance.end <= at.computed_at)
        if has_ended and verdict.state is not State.INVALID and pair.online.lift is not None:
            gain = -pair.online.lift if provenance.metrics[spec.online.metric].lower_is_better else pair.online.lift
            errors = {spec.online.metric: error} if (error := log_error(gain, pair.online.lift_se)) else {}
            online = {spec.online.metric: OnlineResult(gain, pair.online.outcome)}
            found[key] = Observation(key, {}, online, errors, pair.variant)
    return [found[key] for key in sorted(found)]


def _outcome(low: float | None, high: float | None) -> Outcome:
    if low is None or high is None:
        return Outcome.UNCLEAR
    if low > -_MARGIN and high < _MARGIN:
        return Outcome.FLAT
    return Outcome.BETTER if low > 0 else Outcome.WORSE if high < 0 else Outcome.UNCLEAR
