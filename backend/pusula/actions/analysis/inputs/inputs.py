"""Everything that an analysis depends on, as it stands at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import version

import sqlalchemy as sa

from pusula.actions.analysis.inputs.offline_sources import OfflineSources, find_sources
from pusula.actions.analysis.result import DataVersion
from pusula.data.engine.days.attribution import LOOK_BACK
from pusula.data.engine.window import Window
from pusula.data.sources.lake import BY_SPARK
from pusula.data.sources.source import EARLIEST
from pusula.data.store import datasets, experiments, expiry, imports, properties
from pusula.data.store.datasets import Dataset, Label
from pusula.digests import hashed
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.metrics import OnlineMetric, find_metric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.times import DAY, SECOND, day_number, to_micros

# What changed in a lake that Spark reads is not known. This long after an experiment ends, it is taken to be nothing.
_LAKE_SETTLES = timedelta(days=7)
# Raise it when an analysis gains a part, so that the worker computes stored ones again.
_CONTENTS = 2


@dataclass(frozen=True, kw_only=True)
class Inputs:
    experiment: Experiment
    as_of: datetime
    defined: dict[str, OnlineMetric]
    offline: OfflineSources
    # The oldest first.
    outcome_versions: list[Dataset]
    items: list[Dataset]
    queries: list[Dataset]
    simulated: bool
    # How many erasures there have been.
    erasures: int
    # How the events, joins, attributes and lake stand, as far as they could matter to this experiment.
    data_state: tuple[object, ...] = ()
    # Every day whose events have expired.
    lost_days: Sequence[int] = ()

    @property
    def outcomes(self) -> Dataset | None:
        return self.outcome_versions[-1] if self.outcome_versions else None

    @property
    def is_running(self) -> bool:
        return not self.experiment.has_ended(self.as_of)

    @property
    def stopped_early(self) -> bool:
        """Stopping a fixed test ahead of its plan, or with none, is a look that the test does not allow."""
        planned = max(filter(None, (self.experiment.spec.end, self.experiment.planned_end)), default=None)
        return not self.is_running and not self.outcomes and (planned is None or self.as_of < planned)

    @property
    def window(self) -> Window:
        spec = self.experiment.spec
        starts = [to_micros(phase.start) for phase in self.experiment.phases if phase.start and not self.outcomes]
        start = to_micros(spec.start or self.as_of)
        end = to_micros(self.as_of)
        return replace(window_of(spec, start, end), phase_starts=starts)

    def metrics(self) -> dict[str, OnlineMetric]:
        """The online metrics in use, the primary first. An unknown name is an InputError."""
        self.experiment.spec.test_design.check_metrics(self.experiment.roles, self.defined)
        return {name: find_metric(name, self.defined) for name in self.experiment.roles}

    @property
    def used(self) -> list[Dataset]:
        return [*self.offline.used, *([self.outcomes] if self.outcomes else []), *self.items, *self.queries]

    @property
    def definition(self) -> str:
        """A digest of everything but the events. A running experiment's also changes with the date."""
        experiment = self.experiment
        spec = self.experiment.spec
        return fingerprint_of(
            _CONTENTS,
            spec.model_dump_json(),
            [(phase.start and to_micros(phase.start), phase.shares) for phase in experiment.phases],
            experiment.end and to_micros(experiment.end),
            [change.describe() for change in experiment.caveats],
            {name: metric.model_dump_json() for name, metric in self.defined.items() if name in experiment.roles},
            (experiment.guardrails, experiment.planned_end and to_micros(experiment.planned_end)),
            [(each.end and to_micros(each.end), to_micros(each.until)) for each in experiment.former_ends],
            [(dataset.id, dataset.rows) for dataset in (*self.used, *self.outcome_versions)],
            self.offline.notes,
            self.offline.error,
            self.simulated,
            experiment.has_started(self.as_of),
            self.is_running and self.as_of.date().isoformat(),
        )

    @property
    def stamp(self) -> str:
        """Changes whenever the result could, and often when it could not. It takes no event to work out."""
        return fingerprint_of(self.definition, self.data_state)


def window_of(spec: ExperimentSpec, start: int, end: int) -> Window:
    exclude = spec.exclude or Exclusion()
    allowance = spec.allowance_seconds * SECOND
    days = sorted(set(map(day_number, exclude.dates)))
    return Window(
        spec.key,
        spec.names,
        start,
        end,
        allowance,
        excluded_users=exclude.filters,
        excluded_days=days,
        excluded_bots="none" if exclude.bots is False else "all",
        cuped=spec.cuped,
    )


def read_inputs(connection: sa.Connection, key: str, now: datetime, as_of: datetime | None = None) -> Inputs:
    return inputs_of(connection, experiments.get(connection, key), now, as_of)


def inputs_of(
    connection: sa.Connection, experiment: Experiment, now: datetime, as_of: datetime | None = None
) -> Inputs:
    """The experiment need not be registered."""
    spec = experiment.spec
    key = experiment.spec.key
    versions = [each for each in datasets.named(connection, key) if each.label == Label("outcomes", key)]
    outcomes = versions[-1] if versions else None
    kept = {name: each.definition for name, each in experiment.kept_guardrails.items() if each.definition}
    inputs = Inputs(
        experiment=experiment,
        as_of=min(moment for moment in (now, as_of, experiment.end) if moment),
        defined=_with_columns(experiments.shared_metrics(connection) | kept | spec.metrics, outcomes),
        offline=find_sources(connection, spec),
        outcome_versions=versions,
        items=datasets.item_files(connection) if spec.offline or not outcomes else [],
        queries=[] if outcomes else datasets.query_files(connection),
        simulated=properties.is_simulated(connection),
        erasures=imports.erasures(connection),
    )
    if outcomes:
        return inputs
    return replace(inputs, data_state=_data_state(connection, inputs, now), lost_days=expiry.lost_days(connection))


def _data_state(connection: sa.Connection, inputs: Inputs, now: datetime) -> tuple[object, ...]:
    window = inputs.window
    lake = properties.lake_signature(connection)
    # The causes look at what came before the ground truth, however long ago.
    start = EARLIEST if inputs.offline.truth else (window.earliest // DAY * DAY) - LOOK_BACK
    return (
        imports.events_state(connection, start, window.end),
        imports.spans(connection, "aliases"),
        imports.spans(connection, "users"),
        inputs.erasures,
        "settled" if lake.startswith(BY_SPARK) and now >= inputs.as_of + _LAKE_SETTLES else lake,
    )


def _with_columns(defined: dict[str, OnlineMetric], outcomes: Dataset | None) -> dict[str, OnlineMetric]:
    """Each numeric column is a mean under its own name.

    A definition of that name comes first. If it is written for events, the column keeps its direction and cap.
    """
    columns = [name for name, kind in (outcomes.details.columns if outcomes else ()) if kind == "metric"]
    metrics = dict(defined)
    for name in columns:
        own = defined.get(name)
        if (
            own is None
            or own.numerator.event not in columns
            or own.closes
            or own.is_on_surfaces
            or own.reads_properties
        ):
            kept = {"lower_is_better": own.lower_is_better, "cap": own.cap} if own else {}
            metrics[name] = OnlineMetric(type="mean", of="column").model_copy(update={"of": name, **kept})
    return metrics


def data_version(dataset: Dataset) -> DataVersion:
    name = f"{dataset.model or dataset.name} {dataset.metric}".strip()
    return DataVersion(dataset.kind, name, dataset.version, dataset.digest, dataset.rows)


def fingerprint_of(*inputs: object) -> str:
    """Names what a stored result was computed from. A new version of Pusula makes every result due again."""
    return hashed((pusula_version(), *inputs))


@cache
def pusula_version() -> str:
    return version("pusula")
