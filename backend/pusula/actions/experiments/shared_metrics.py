"""Online metrics that every experiment can name."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis import stored
from pusula.actions.experiments import record
from pusula.data.store import audit, experiments
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError
from pusula.methods.definition.fields import Amendment, Definition, DryRun
from pusula.methods.definition.lifecycle import Change
from pusula.methods.definition.metrics import OnlineMetric, listed_metrics
from pusula.methods.definition.spec import MetricsFile
from pusula.times import utc_now


class MetricsRequest(Definition):
    amend: Amendment = None
    dry_run: DryRun = False


@dataclass(frozen=True)
class MetricsApplied:
    # The names that are new or changed.
    changed: list[str]


def list_metrics(workspace: Workspace) -> dict[str, OnlineMetric]:
    with workspace.database.read() as connection:
        return listed_metrics(experiments.shared_metrics(connection))


def apply_metrics(
    workspace: Workspace, file: MetricsFile, request: MetricsRequest, *, actor: str = ""
) -> MetricsApplied:
    """Define metrics. To redefine a started experiment's primary metric or guardrail amends that experiment."""
    now = utc_now()
    with workspace.database.write(experiments.LOCK) as connection:
        before = experiments.shared_metrics(connection)
        changed = {name: metric for name, metric in file.metrics.items() if before.get(name) != metric}
        _amend_experiments(connection, _redefinitions(before, changed), request.amend, actor, now)
        experiments.save_shared_metrics(connection, changed)
        for name, metric in changed.items():
            definition = metric.model_dump_json(exclude_defaults=True)
            audit.record(connection, actor, "metric", name, f"Defined as {definition}", now)
        if request.dry_run:
            connection.rollback()
    return MetricsApplied(list(changed))


def _redefinitions(before: Mapping[str, OnlineMetric], after: Mapping[str, OnlineMetric]) -> dict[str, str]:
    """Each metric that now counts something else, with the change as a history shows it."""

    def counting(metric: OnlineMetric) -> str:
        return metric.model_dump_json(exclude={"description"}, exclude_defaults=True)

    return {
        name: f"{name}: {counting(before[name])} → {counting(metric)}"
        for name, metric in after.items()
        if name in before and counting(before[name]) != counting(metric)
    }


def _amend_experiments(
    connection: sa.Connection, redefined: Mapping[str, str], reason: str | None, actor: str, now: datetime
) -> None:
    final = stored.final_results(connection, now)
    for experiment in experiments.every(connection):
        spec = experiment.spec
        primary = spec.online.metric
        judged = [name for name in dict.fromkeys([primary, *experiment.guardrails]) if name not in spec.metrics]
        details = {name: redefined[name] for name in judged if name in redefined}
        if not details or not experiment.has_started(now) or spec.key in final:
            continue
        if primary in details and not reason:
            raise ConflictError(
                f"{primary} is the primary metric of {spec.key}, which has started. "
                "Give the new definition another name, or give a reason with --amend."
            )
        amended = experiment.noting(Change("amended", now, list(details.values()), reason))
        record.save(connection, experiment, amended, actor)
