"""Everything that an analysis depends on, as it stands at one moment."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import version

import sqlalchemy as sa

from pusula.analysis.offline_sources import OfflineSources, find_sources
from pusula.analysis.result import DataVersion, Provenance
from pusula.engine.cohort import HISTORY, Window
from pusula.experiments.lifecycle import Experiment
from pusula.experiments.metrics import OnlineMetric, find_metric
from pusula.stats.procedure import Procedure
from pusula.store import datasets, experiments, imports, properties
from pusula.store.datasets import Dataset, Label
from pusula.store.imports import Extent
from pusula.times import SECOND, to_micros

# A lake grows every day. This long after an experiment ends, that no longer has it analysed again.
_LAKE_SETTLES = timedelta(days=7)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    experiment: Experiment
    as_of: datetime
    defined: dict[str, OnlineMetric]
    offline: OfflineSources
    outcomes: Dataset | None
    items: list[Dataset]
    events: Extent
    users: Extent
    simulated: bool
    # How the lake stands, while that still matters to this experiment.
    lake: str

    @property
    def is_running(self) -> bool:
        return not self.experiment.has_ended(self.as_of)

    @property
    def stopped_early(self) -> bool:
        """Stopping a fixed test ahead of its plan, or with none, is a look that the test does not allow."""
        planned = self.experiment.spec.end
        return not self.is_running and not self.outcomes and (planned is None or self.as_of < planned)

    @property
    def procedure(self) -> Procedure:
        spec = self.experiment.spec
        is_sequential = spec.test == "sequential" or self.stopped_early
        return Procedure(spec.alpha, spec.sequential_users if is_sequential else None)

    @property
    def window(self) -> Window:
        spec = self.experiment.spec
        starts = [to_micros(phase.start) for phase in self.experiment.phases if phase.start and not self.outcomes]
        start, end = to_micros(spec.start or self.as_of), to_micros(self.as_of)
        return Window(spec.key, spec.names, start, end, spec.allowance_seconds * SECOND, starts)

    def metrics(self) -> dict[str, OnlineMetric]:
        """The online metrics in use, the primary first. An unknown name is an InputError."""
        return {name: find_metric(name, self.defined) for name in self.experiment.spec.online.roles}

    @property
    def used(self) -> list[Dataset]:
        return [*self.offline.used, *([self.outcomes] if self.outcomes else []), *self.items]

    @property
    def fingerprint(self) -> str:
        """Changes whenever the result could. A running experiment's also changes with the date."""
        experiment, spec = self.experiment, self.experiment.spec
        return fingerprint_of(
            spec.model_dump_json(),
            [(phase.start and to_micros(phase.start), phase.shares) for phase in experiment.phases],
            experiment.end and to_micros(experiment.end),
            [self.defined[name].model_dump_json() for name in spec.online.roles if name in self.defined],
            [dataset.id for dataset in self.used],
            self.offline.notes,
            self.offline.error,
            self.events,
            self.users,
            self.lake,
            experiment.has_started(self.as_of),
            self.is_running and self.as_of.date().isoformat(),
        )

    def provenance(self) -> Provenance:
        return Provenance(
            pusula_version=pusula_version(),
            fingerprint=self.fingerprint,
            spec=self.experiment.spec,
            phases=self.experiment.phases,
            end=self.experiment.end,
            metrics=self.metrics(),
            datasets=[data_version(dataset) for dataset in self.used],
            event_imports=self.events.imports,
            events=self.events.rows,
            last_event_import=self.events.newest_import,
            last_users_import=self.users.newest_import,
        )


def read_inputs(connection: sa.Connection, key: str, now: datetime, as_of: datetime | None = None) -> Inputs:
    experiment = experiments.get(connection, key)
    spec = experiment.spec
    as_of = min(moment for moment in (now, as_of, experiment.end) if moment)
    outcomes = datasets.newest(datasets.named(connection, key)).get(Label("outcomes", key))
    nothing = Extent(0, 0, None, 0)
    events, lake = nothing, "" if outcomes else properties.lake_signature(connection)
    if spec.start and not outcomes:
        earliest = to_micros(spec.start) - spec.allowance_seconds * SECOND - HISTORY
        events = imports.extent(connection, "events", (earliest, to_micros(as_of)))
    return Inputs(
        experiment=experiment,
        as_of=as_of,
        defined=_with_columns(experiments.shared_metrics(connection) | spec.metrics, outcomes),
        offline=find_sources(connection, spec),
        outcomes=outcomes,
        items=datasets.item_files(connection) if spec.offline else [],
        events=events,
        users=imports.extent(connection, "users") if (spec.segments or spec.offline) and not outcomes else nothing,
        simulated=properties.is_simulated(connection),
        lake=lake if now < as_of + _LAKE_SETTLES else lake and "settled",
    )


def _with_columns(defined: dict[str, OnlineMetric], outcomes: Dataset | None) -> dict[str, OnlineMetric]:
    """Each numeric column is a mean under its own name.

    A definition of that name comes first. If it is written for events, the column keeps its direction and cap.
    """
    columns = [name for name, kind in (outcomes.details.columns if outcomes else ()) if kind == "metric"]
    metrics = dict(defined)
    for name in columns:
        own = defined.get(name)
        if own is None or own.numerator.event not in columns or own.closes or own.surface:
            kept = {"lower_is_better": own.lower_is_better, "cap": own.cap} if own else {}
            metrics[name] = OnlineMetric(type="mean", of="column").model_copy(update={"of": name, **kept})
    return metrics


def data_version(dataset: Dataset) -> DataVersion:
    name = f"{dataset.model or dataset.name} {dataset.metric}".strip()
    return DataVersion(dataset.kind, name, dataset.version, dataset.digest, dataset.rows)


def fingerprint_of(*inputs: object) -> str:
    """Names what a stored result was computed from. A new version of Pusula makes every result due again."""
    return hashlib.sha256(repr((pusula_version(), *inputs)).encode()).hexdigest()[:20]


@cache
def pusula_version() -> str:
    return version("pusula")
