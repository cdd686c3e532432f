"""The track record, from ended experiments and from imported history."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.history.past_tests import past_tests, read_observations
from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.actions.track_record.followed import ended_stages
from pusula.actions.track_record.forecast_record import ForecastRecord, forecast_record
from pusula.data.store import experiments, properties, results
from pusula.data.store.database import Database
from pusula.data.store.results import Stamp
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.names import canonical_name
from pusula.methods.track_record.predictors import MetricRecord, Observation, track_record
from pusula.methods.track_record.stages import StageRecord, Stages, stage_records


@dataclass(frozen=True, kw_only=True)
class TrackRecord:
    computed_at: datetime
    simulated: bool
    # One for each online metric. Primary metrics come first, and then the best attested.
    records: list[MetricRecord]
    observations: list[Observation]
    # A/B tests that followed an interleaving test, and how each earlier stage did on them.
    followed: list[Stages] = field(default_factory=list)
    stages: list[StageRecord] = field(default_factory=list)
    forecasts: ForecastRecord | None = None


TRACK_RECORD = TypeAdapter(TrackRecord)


def records_of(observations: list[Observation], specs: list[ExperimentSpec]) -> list[MetricRecord]:
    """One for each online metric. The metrics that the experiments are judged by come first."""
    primary_online = {spec.online.metric for spec in specs}
    offline_uses = Counter(canonical_name(spec.offline.metric) for spec in specs if spec.offline)
    names = sorted({name for observation in observations if observation.offline for name in observation.online})
    records = [_most_used_first(track_record(observations, name), offline_uses) for name in names]
    return sorted(records, key=lambda record: (record.online_metric not in primary_online, -record.decided))


def _most_used_first(record: MetricRecord, uses: Counter[str]) -> MetricRecord:
    """Order the offline metrics by their use, while there are too few experiments to order them by merit."""
    if record.standing != "counts_only":
        return record
    return replace(record, predictors=sorted(record.predictors, key=lambda each: -uses[each.metric]))


def record_fingerprint(connection: sa.Connection, now: datetime) -> str | None:
    """None while there is nothing to record."""
    read = past_tests(connection), ended_stages(connection, now), results.summary_names(connection, "forecast")
    return fingerprint_of(*read) if any(read[:2]) else None


def update_track_record(database: Database, now: datetime) -> TrackRecord:
    with database.read() as connection:
        observations = read_observations(connection)
        specs = [each.spec for each in experiments.every(connection)]
        followed = ended_stages(connection, now)
        simulated = properties.is_simulated(connection)
        fingerprint = record_fingerprint(connection, now)
        forecasts = forecast_record(connection, past_tests(connection))
    record = TrackRecord(
        computed_at=now,
        simulated=simulated,
        records=records_of(observations, specs),
        observations=observations,
        followed=followed,
        stages=stage_records(followed),
        forecasts=forecasts,
    )
    with database.write(results.SUMMARIES_LOCK) as connection:
        document = TRACK_RECORD.dump_python(record, mode="json")
        results.save_summary(connection, "track record", "", Stamp(fingerprint or "", now), document)
    return record


def find_track_record(connection: sa.Connection) -> TrackRecord | None:
    document = results.summary(connection, "track record", "")
    return None if document is None else TRACK_RECORD.validate_python(document)


def how_it_has_done(connection: sa.Connection, offline: str, online: str) -> str:
    record = track_record(read_observations(connection), online)
    own = next((each for each in record.predictors if each.metric == offline and each.decided), None)
    if own is None:
        return f"{offline} has no track record against {online} yet."
    return own.describe(online) + (f" {record.best} has done better." if record.best not in (None, offline) else "")
