"""The track record, from ended experiments and from imported history."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.inputs.inputs import Inputs, fingerprint_of
from pusula.actions.analysis.result import ANALYSIS, PROVENANCE, VERDICT
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.track_record.followed import ended_stages
from pusula.actions.track_record.forecast_record import ForecastRecord, forecast_record
from pusula.data.store import history, properties, results
from pusula.data.store.database import Database
from pusula.data.store.results import Stamp
from pusula.methods.track_record.forecast import log_error
from pusula.methods.track_record.predictors import Observation, OnlineResult, Record, track_record
from pusula.methods.track_record.stages import StageRecord, Stages, stage_records
from pusula.methods.verdicts.pairs import Pair, State
from pusula.methods.verdicts.sides import Evidence, Outcome, decide

# Imported history names no margin, so it takes the default one.
_MARGIN = 0.01


@dataclass(frozen=True, kw_only=True)
class TrackRecord:
    computed_at: datetime
    simulated: bool
    # One for each online metric, the best attested first.
    records: list[Record]
    observations: list[Observation]
    # A/B tests that followed an interleaving test, and how each earlier stage did on them.
    followed: list[Stages] = field(default_factory=list)
    stages: list[StageRecord] = field(default_factory=list)
    forecasts: ForecastRecord | None = None


TRACK_RECORD = TypeAdapter(TrackRecord)
OBSERVATION = TypeAdapter(Observation)


def observe(inputs: Inputs, offline: OfflineSide, online: OnlineSide, pair: Pair) -> Observation:
    """The pair that decides the verdict, read as it is there. If it has the control, the other is set against that."""
    is_turned = pair.variant == inputs.experiment.spec.names[0]
    best, control = (pair.against, pair.variant) if is_turned else (pair.variant, pair.against)
    turned = {Outcome.BETTER: Outcome.WORSE, Outcome.WORSE: Outcome.BETTER} if is_turned else {}

    def outcome(evidence: Evidence) -> Outcome:
        if evidence is online.primary:
            return turned.get(pair.online.outcome, pair.online.outcome)
        return decide(evidence.compare(best, control), evidence.rules).outcome

    def gain(evidence: Evidence) -> float | None:
        side = evidence.compare(best, control)
        return (
            evidence.rules.direction * side.diff / abs(side.control_value)
            if side.diff is not None and side.control_value
            else None
        )

    offline_gains = {name: lift for name, evidence in offline.every.items() if (lift := gain(evidence)) is not None}
    online_results = {
        name: OnlineResult(lift, outcome(evidence))
        for name, evidence in online.every.items()
        if (lift := gain(evidence)) is not None
    }
    errors = {
        name: error
        for name, result in online_results.items()
        if (error := log_error(result.lift, online.every[name].compare(best, control).lift_se))
    }
    spec = inputs.experiment.spec
    return Observation(spec.key, offline_gains, online_results, errors, best if control == spec.names[0] else None)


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
        observation = OBSERVATION.validate_python(document)
        found[key] = observation if "errors" in document else _with_errors(connection, observation)
    return [found[key] for key in sorted(found)]


def past_tests(connection: sa.Connection) -> list[Observation]:
    """The track record, and the ended, valid A/B tests that it leaves out for having no offline side."""
    found = {each.experiment: each for each in read_observations(connection)}
    for key, documents in results.current_verdicts(connection, unobserved=True).items():
        verdict, provenance = VERDICT.validate_python(documents[0]), PROVENANCE.validate_python(documents[1])
        spec, pair, at = provenance.spec, verdict.pairs[0], results.analysis_stamp(connection, key)
        has_ended = provenance.has_outcomes or (at and provenance.end and provenance.end <= at.computed_at)
        if has_ended and verdict.state is not State.INVALID and pair.online.lift is not None:
            gain = -pair.online.lift if provenance.metrics[spec.online.metric].lower_is_better else pair.online.lift
            errors = {spec.online.metric: error} if (error := log_error(gain, pair.online.lift_se)) else {}
            online = {spec.online.metric: OnlineResult(gain, pair.online.outcome)}
            found[key] = Observation(key, {}, online, errors, pair.variant)
    return [found[key] for key in sorted(found)]


def _with_errors(connection: sa.Connection, observation: Observation) -> Observation:
    """Release 0.1.0 kept them only in the analysis."""
    grid = ANALYSIS.validate_python(results.current_analysis(connection, observation.experiment)).grid
    errors = {name: log_error(side.lift, side.lift_se) for name, side in (grid.online if grid else {}).items()}
    return replace(observation, errors={name: error for name, error in errors.items() if error})


def records_of(observations: list[Observation]) -> list[Record]:
    """One for each online metric, the best attested first."""
    names = sorted({name for observation in observations if observation.offline for name in observation.online})
    return sorted((track_record(observations, name) for name in names), key=lambda record: -record.decided)


def record_fingerprint(connection: sa.Connection, now: datetime) -> str | None:
    """None while there is nothing to record."""
    read = past_tests(connection), ended_stages(connection, now), results.summary_names(connection, "forecast")
    return fingerprint_of(*read) if any(read[:2]) else None


def update_track_record(database: Database, now: datetime) -> TrackRecord:
    with database.read() as connection:
        observations, followed = read_observations(connection), ended_stages(connection, now)
        simulated, fingerprint = properties.is_simulated(connection), record_fingerprint(connection, now)
        forecasts = forecast_record(connection, past_tests(connection))
    record = TrackRecord(
        computed_at=now,
        simulated=simulated,
        records=records_of(observations),
        observations=observations,
        followed=followed,
        stages=stage_records(followed),
        forecasts=forecasts,
    )
    with database.write(results.SUMMARIES_LOCK) as connection:
        document = TRACK_RECORD.dump_python(record, mode="json")
        results.save_summary(connection, "track record", "", Stamp(fingerprint or "", now), document)
    return record


def how_it_has_done(connection: sa.Connection, offline: str, online: str) -> str:
    record = track_record(read_observations(connection), online)
    own = next((each for each in record.predictors if each.metric == offline and each.decided), None)
    if own is None:
        return f"{offline} has no track record against {online} yet."
    return own.describe(online) + (f" {record.best} has done better." if record.best not in (None, offline) else "")


def _outcome(low: float | None, high: float | None) -> Outcome:
    if low is None or high is None:
        return Outcome.UNCLEAR
    if low > -_MARGIN and high < _MARGIN:
        return Outcome.FLAT
    return Outcome.BETTER if low > 0 else Outcome.WORSE if high < 0 else Outcome.UNCLEAR
