"""Register experiments and shared metrics, and record what becomes of them.

Each change goes in the audit log under `actor`; with none, it came from the command line.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis import stored as stored_results
from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.inputs import read_inputs
from pusula.actions.analysis.inputs.offline_sources import OfflineSources, find_sources
from pusula.actions.track_record.track_record import how_it_has_done
from pusula.data.store import audit, experiments, expiry, job_runs, results
from pusula.data.store.database import Database, hold
from pusula.errors import ConflictError, InputError, suggestion
from pusula.methods.definition import lifecycle
from pusula.methods.definition.lifecycle import AcceptedGap, Change, Experiment
from pusula.methods.definition.metrics import OnlineMetric, find_metric
from pusula.methods.definition.revision import Revision, revise
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.names import canonical_name
from pusula.times import utc_now


class UnseenChangeError(ConflictError):
    """Someone else acted first."""


@dataclass(frozen=True)
class Applied:
    key: str
    result: Literal["registered", "updated", "unchanged"]
    changes: list[Change]
    warnings: list[str]
    # How its offline metric has done against its online metric in earlier experiments.
    track_record: str | None


def apply_experiment(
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
    """`seen` is as for `change_experiment`."""
    with database.write(experiments.LOCK) as connection:
        if only_new:
            _refuse_taken(connection, spec.key)
        if seen is not None:
            _refuse_unseen(experiments.get(connection, spec.key), seen)
        before = experiments.find(connection, spec.key)
        after = revise(before, spec, now, revision) if before else lifecycle.register(spec, now)
        if after != before:
            _save(connection, before, after, actor)
        inputs = read_inputs(connection, spec.key, now)
        warnings = _warnings(connection, spec, inputs.offline, inputs.defined) + _lost_variants(connection, spec)
        if dry_run:
            connection.rollback()
    with database.read() as connection:
        record = _track_record(connection, spec)
    if before is None:
        return Applied(spec.key, "registered", [], warnings, record)
    return Applied(
        spec.key,
        "unchanged" if after == before else "updated",
        after.history[len(before.history) :],
        warnings,
        record,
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
    changes = revise(before, spec, now, revision).history[len(before.history) :]
    return Applied(spec.key, "updated" if changes else "unchanged", changes, warnings, _track_record(connection, spec))


def change_experiment(
    database: Database,
    key: str,
    change: Callable[[Experiment], Experiment],
    *,
    actor: str = "",
    seen: int | None = None,
) -> Experiment:
    """`seen` is the length of the history that the caller acts on. If there is more by now, nothing is changed."""
    with database.write(experiments.LOCK) as connection:
        before = experiments.get(connection, key)
        if seen is not None:
            _refuse_unseen(before, seen)
        after = change(before)
        _save(connection, before, after, actor)
    return after


def why_it_stays(connection: sa.Connection, experiment: Experiment, now: datetime) -> str | None:
    """Only a mistake can be deleted: an experiment that no user is known to have entered."""
    key = experiment.spec.key
    if experiment.has_outcomes:
        return f"{key} has outcomes. Undo their import first."
    if results.ever_had_users(connection, key):
        return f"Users have entered {key}, so it stays on the record. Abandon it instead."
    if expired.during(experiment.spec, experiment.end or now, expiry.lost_days(connection)):
        return None
    stamp = results.analysis_stamp(connection, key)
    if experiment.has_started(now) and (stamp and stamp.fingerprint) != read_inputs(connection, key, now).stamp:
        return f"{key} has no current analysis, so it is not known whether users have entered it."
    return None


def delete_experiment(database: Database, key: str, now: datetime, *, actor: str = "") -> Experiment:
    with database.write(experiments.LOCK) as connection:
        if reason := why_it_stays(connection, deleted := experiments.get(connection, key), now):
            raise ConflictError(reason)
        experiments.remove(connection, key)
        hold(connection, job_runs.LOCK)
        job_runs.forget(connection, stored_results.ANALYSIS_JOB, [key])
        audit.record(connection, actor, "experiment", key, "Deleted.", now)
    return deleted


def accept_gap(
    database: Database, key: str, reason: str, now: datetime, *, withdraw: bool = False, actor: str = ""
) -> Experiment:
    """Accept the differences in tracking that the current analysis shows. Another raises the alarm again."""
    if withdraw:
        return change_experiment(
            database, key, lambda each: lifecycle.withdraw_acceptance(each, reason, now), actor=actor
        )
    with database.read() as connection:
        analysis = stored_results.find_analysis(connection, key)
    checks = analysis.health.checks if analysis else []
    accepted = AcceptedGap(
        days=analysis.health.gap_days if analysis else [],
        reason=reason,
        checks=[check.code for check in checks if check.can_be_accepted and check.code != "tracking_gap"],
    )
    if not (accepted.days or accepted.checks):
        raise ConflictError(f"The latest analysis of {key} shows no tracking gap or other finding to accept.")
    return change_experiment(database, key, lambda each: lifecycle.accept_gap(each, accepted, now), actor=actor)


def apply_metrics(
    database: Database,
    metrics: Mapping[str, OnlineMetric],
    now: datetime,
    *,
    actor: str = "",
    amend: str | None = None,
    dry_run: bool = False,
) -> list[str]:
    """Returns the names that are new or changed.

    Redefining a started experiment's primary metric or guardrail amends it.
    """
    with database.write(experiments.LOCK) as connection:
        stored = experiments.shared_metrics(connection)
        changed = {name: metric for name, metric in metrics.items() if stored.get(name) != metric}
        redefined: dict[str, str] = {}
        for name in changed.keys() & stored.keys():
            old, new = (
                m.model_dump_json(exclude={"description"}, exclude_defaults=True) for m in (stored[name], changed[name])
            )
            redefined |= {name: f"{name}: {old} → {new}"} if old != new else {}
        final = stored_results.final_results(connection, now)
        for experiment in experiments.every(connection):
            spec, name = experiment.spec, experiment.spec.online.metric
            judged = (each for each in dict.fromkeys([name, *experiment.guardrails]) if each not in spec.metrics)
            details = {each: redefined[each] for each in judged if each in redefined}
            if not details or not experiment.has_started(now) or spec.key in final:
                continue
            if name in details and not (amend and amend.strip()):
                raise ConflictError(
                    f"{name} is the primary metric of {spec.key}, which has started. Give the new definition "
                    'another name, or give a reason with --amend "..." (the amend parameter in the API).'
                )
            amended = experiment.noting(Change("amended", now, list(details.values()), amend))
            _save(connection, experiment, amended, actor)
        experiments.save_shared_metrics(connection, changed)
        for name, metric in changed.items():
            audit.record(
                connection, actor, "metric", name, f"Defined as {metric.model_dump_json(exclude_defaults=True)}", now
            )
        if dry_run:
            connection.rollback()
    return list(changed)


def _refuse_if_final(connection: sa.Connection, before: Experiment, after: Experiment) -> None:
    key = before.spec.key
    for provenance in stored_results.final_results(connection, after.history[-1].at, key).values():
        if stored_results.is_out_of_date(replace(provenance, caveats=len(before.caveats)), after, {}):
            raise expired.final_result(key)


def _save(connection: sa.Connection, before: Experiment | None, after: Experiment, actor: str) -> None:
    if before:
        _refuse_if_final(connection, before, after)
    experiments.save(connection, after)
    for change in after.history[len(before.history) if before else 0 :]:
        audit.record(connection, actor, "experiment", after.spec.key, change.describe(), change.at)


def _refuse_unseen(experiment: Experiment, seen: int) -> None:
    if unseen := experiment.history[seen:]:
        raise UnseenChangeError(
            f"Nothing was saved, because {experiment.spec.key} changed after you opened this page. "
            + " ".join(change.describe().rstrip(".") + "." for change in unseen[-3:])
        )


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
    return warnings + _of_design(connection, spec, defined)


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
