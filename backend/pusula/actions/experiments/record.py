"""Save a change of an experiment. It goes in the audit log under `actor`; with none, it came from the command line."""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from pusula.actions.analysis import stored
from pusula.actions.analysis.inputs import expired
from pusula.data.store import audit, experiments
from pusula.data.store.database import Database
from pusula.errors import ConflictError
from pusula.methods.definition.lifecycle import Experiment


class UnseenChangeError(ConflictError):
    """Someone else acted first."""


def change(
    database: Database,
    key: str,
    step: Callable[[Experiment], Experiment],
    *,
    actor: str = "",
    seen: int | None = None,
    dry_run: bool = False,
) -> Experiment:
    """Take one step under the lock.

    `seen` is the length of the history that the caller acts on. If there is more by now, nothing is changed.
    """
    with database.write(experiments.LOCK) as connection:
        before = experiments.get(connection, key)
        if seen is not None:
            refuse_unseen(before, seen)
        after = step(before)
        save(connection, before, after, actor)
        if dry_run:
            connection.rollback()
    return after


def save(connection: sa.Connection, before: Experiment | None, after: Experiment, actor: str) -> None:
    if before:
        _refuse_if_final(connection, before, after)
    experiments.save(connection, after)
    for entry in after.history[len(before.history) if before else 0 :]:
        audit.record(connection, actor, "experiment", after.spec.key, entry.describe(), entry.at)


def refuse_unseen(experiment: Experiment, seen: int) -> None:
    if unseen := experiment.history[seen:]:
        raise UnseenChangeError(
            f"Nothing was saved, because {experiment.spec.key} changed after you opened this page. "
            + " ".join(entry.describe().rstrip(".") + "." for entry in unseen[-3:])
        )


def _refuse_if_final(connection: sa.Connection, before: Experiment, after: Experiment) -> None:
    key = before.spec.key
    for provenance in stored.final_results(connection, after.history[-1].at, key).values():
        if stored.is_out_of_date(replace(provenance, caveats=len(before.caveats)), after, {}):
            raise expired.final_result(key)
