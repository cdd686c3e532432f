"""Register an experiment, or change its definition."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from pusula import phrasing
from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.inputs import read_inputs
from pusula.actions.analysis.inputs.offline_sources import OfflineSources, find_sources
from pusula.actions.experiments import record
from pusula.actions.experiments.forfeiting import final_look_warnings
from pusula.actions.experiments.overtaken import overtaken_warnings
from pusula.actions.foresight.candidates.assess import warnings_before
from pusula.actions.track_record.track_record import how_it_has_done
from pusula.data.store import experiments, expiry, results
from pusula.data.store.database import Database
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError, suggestion
from pusula.methods.definition import lifecycle
from pusula.methods.definition.fields import Amendment, Definition, DryRun, Instant
from pusula.methods.definition.lifecycle import Change
from pusula.methods.definition.metrics import OnlineMetric, find_metric
from pusula.methods.definition.revision import Revision, revise
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.names import canonical_name, is_error_measure
from pusula.times import utc_now

_LARGEST_RATIO = 20


class ApplyRequest(Definition):
    amend: Amendment = None
    phase_start: Instant | None = Field(None, description="When new weights began. By default now.")
    correct_weights: bool = Field(False, description="The earlier weights were wrong, and never held.")
    dry_run: DryRun = False

    @property
    def revision(self) -> Revision:
        return Revision(amend=self.amend, phase_start=self.phase_start, correct_weights=self.correct_weights)


@dataclass(frozen=True)
class Applied:
    key: str
    result: Literal["registered", "updated", "unchanged"]
    changes: list[Change]
    warnings: list[str]
    # How its offline metric has done against its online metric in earlier experiments.
    track_record: str | None


def apply_experiment(
    workspace: Workspace,
    spec: ExperimentSpec,
    request: ApplyRequest,
    *,
    actor: str = "",
    only_new: bool = False,
    seen: int | None = None,
) -> Applied:
    """Register or update an experiment, and say what the stored data holds against it."""
    now = utc_now()
    applied = store_definition(
        workspace.database,
        spec,
        now,
        request.revision,
        actor=actor,
        dry_run=request.dry_run,
        only_new=only_new,
        seen=seen,
    )
    return replace(applied, warnings=[*applied.warnings, *warnings_before(workspace, spec, now)])


def store_definition(
    database: Database,
    spec: ExperimentSpec,
    now: datetime,
    revision: Revision,
    *,
    actor: str = "",
    dry_run: bool = False,
    only_new: bool = False,
    seen: int | None = None,
) -> Applied:
    """`seen` is as for `record.change`."""
    with database.write(experiments.LOCK) as connection:
        if only_new:
            _refuse_taken(connection, spec.key)
        if seen is not None:
            record.refuse_unseen(experiments.get(connection, spec.key), seen)
        before = experiments.find(connection, spec.key)
        after = revise(before, spec, now, revision) if before else lifecycle.register(spec, now)
        spec = after.spec
        if after != before:
            record.save(connection, before, after, actor)
        inputs = read_inputs(connection, spec.key, now)
        warnings = _warnings(connection, spec, inputs.offline, inputs.defined) + _lost_variants(connection, spec)
        warnings += overtaken_warnings(connection, after, now) + final_look_warnings(connection, before, after.end, now)
        if dry_run:
            connection.rollback()
    with database.read() as connection:
        track_record = _track_record(connection, spec)
    if before is None:
        return Applied(spec.key, "registered", [], warnings, track_record)
    return Applied(
        spec.key,
        "unchanged" if after == before else "updated",
        after.history[len(before.history) :],
        warnings,
        track_record,
    )


def check_experiment(
    connection: sa.Connection, spec: ExperimentSpec, now: datetime, revision: Revision | None
) -> Applied:
    """What applying it would say. With no `revision` it must be new. Unlike a dry run, this only reads."""
    defined = experiments.shared_metrics(connection) | spec.metrics
    warnings = _warnings(connection, spec, find_sources(connection, spec), defined) + _lost_variants(connection, spec)
    if revision is None:
        _refuse_taken(connection, spec.key)
        return Applied(spec.key, "registered", [], warnings, _track_record(connection, spec))
    before = experiments.get(connection, spec.key)
    after = revise(before, spec, now, revision)
    changes = after.history[len(before.history) :]
    warnings += final_look_warnings(connection, before, after.end, now)
    return Applied(spec.key, "updated" if changes else "unchanged", changes, warnings, _track_record(connection, spec))


def _refuse_taken(connection: sa.Connection, key: str) -> None:
    if experiments.find(connection, key):
        raise ConflictError(f'There is already an experiment "{key}". Choose another key.')


def _track_record(connection: sa.Connection, spec: ExperimentSpec) -> str | None:
    if spec.offline is None:
        return None
    return how_it_has_done(connection, canonical_name(spec.offline.metric), spec.online.metric)


def _warnings(
    connection: sa.Connection, spec: ExperimentSpec, offline: OfflineSources, defined: Mapping[str, OnlineMetric]
) -> list[str]:
    """An experiment may come before its data, so what an analysis would refuse is only a warning here."""
    warnings = [*offline.notes, *([offline.error] if offline.error else [])]
    for name in spec.online.roles:
        try:
            find_metric(name, defined)
        except InputError as error:
            brief = f'The online metric "{name}" is not known yet. It can be a column of the imported outcomes.'
            warnings.append(str(error) if spec.start else brief)
    if days := expired.during(spec, spec.end or utc_now(), expiry.lost_days(connection)):
        warnings.append(f"The events {expiry.dates(days)} have expired, so no new result can be computed.")
    if spec.test == "fixed" and spec.start and not spec.end:
        warnings.append("A fixed test gives no online result until it has ended, and this one has no end.")
    if spec.offline and not spec.offline.lower_is_better and is_error_measure(spec.offline.metric):
        warnings.append(f"A lower {spec.offline.metric} is usually better. If so, set offline.lower_is_better.")
    return warnings + _of_weights(spec) + _of_design(connection, spec, defined)


def _of_weights(spec: ExperimentSpec) -> list[str]:
    """Weights are scaled, so 50 and 5 are allowed. But unless they are a small ratio, they were meant to make 100."""
    given = {variant.name: variant.weight or 0 for variant in spec.variants}
    weights = list(given.values())
    whole = sum(weights)
    is_ratio = len(set(weights)) == 1 or all(weight in range(_LARGEST_RATIO) for weight in weights)
    if (
        spec.test_design.dealt_weights(given) != given
        or is_ratio
        or any(math.isclose(whole, each, rel_tol=0.02) for each in (1, 100))
    ):
        return []
    split = " to ".join(map(phrasing.percent, spec.shares.values()))
    return [f"The weights add up to {whole:g}, so users are split {split}."]


def _lost_variants(connection: sa.Connection, spec: ExperimentSpec) -> list[str]:
    analysis = results.current_analysis(connection, spec.key)
    return [
        f'{phrasing.count(arm["users"], "user")} entered as "{name}". Without that name they will not count.'
        for name, arm in (analysis["variants"] if analysis else {}).items()
        if arm["users"] and name not in spec.names
    ]


def _of_design(connection: sa.Connection, spec: ExperimentSpec, defined: Mapping[str, OnlineMetric]) -> list[str]:
    design = spec.test_design
    design.check_metrics(spec.online.roles, defined)
    if not design.has_groups and (earlier := experiments.find(connection, spec.key)) and earlier.has_outcomes:
        raise ConflictError(f"{spec.key} has imported outcomes, and {design.name} needs events. Undo that import.")
    if spec.follows:
        if (earlier := experiments.find(connection, spec.follows)) is None:
            known = suggestion(spec.follows, experiments.keys(connection))
            return [f'It follows "{spec.follows}", which is not registered.{known}']
        if not earlier.spec.test_design.only_screens:
            return [f'It follows "{spec.follows}", which is not an interleaving test.']
    return design.remarks(spec.weights)
