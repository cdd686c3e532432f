"""Undo an import, or restore one. An experiment that this affects has it in its history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.imports import versions
from pusula.data.store import aliases, audit, datasets, experiments, expiry, imports, labels, results
from pusula.data.store.database import hold
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError
from pusula.methods.definition import lifecycle
from pusula.methods.definition.lifecycle import Change
from pusula.times import utc_now


@dataclass(frozen=True)
class Undone:
    import_id: int
    # Events that stay, since another import holds them too.
    kept: int
    removed: int
    summary: str


@dataclass(frozen=True)
class Restored:
    import_id: int
    summary: str


def undo_import(workspace: Workspace, import_id: int, actor: str = "", *, expected: int | None = None) -> Undone:
    """With `expected`, it is refused unless the import has that many rows."""
    now = utc_now()
    with _locked(workspace) as connection:
        found = imports.get(connection, import_id)
        if expected not in (None, found.added) and not found.undone_at:
            raise ConflictError(
                f"Import {import_id} now has {phrasing.count(found.added, 'row')}, and not the {expected:,} that you "
                "saw. Nothing was removed."
            )
        joins = aliases.count_of(connection, import_id) if found.kind == "events" else 0
        before, kept = _in_force(connection, import_id), imports.undo(connection, import_id, now)
        staying = _in_force(connection, import_id)
        gone = [each for each in before if each not in staying]
        withdrawn = found.added if found.kind == "labels" else sum(each.rows for each in gone if not each.extends)
        removed = withdrawn if found.is_versioned else found.added - kept
        told = [f"Import {import_id} is undone."]
        told += [f"Withdrawn: {_listed(gone)}."] if gone else []
        told += [f"Other imports also hold {_listed(staying)}."] if staying else []
        told += [] if found.is_versioned else [f"{phrasing.count(removed, 'row was', 'rows were')} removed."]
        told += [f"Other imports also hold {phrasing.count(kept, 'event')} of it, and keep them."] if kept else []
        joined = f"Its {phrasing.count(joins, 'join')} of an anonymous id to a user went too"
        told += [f"{joined}, unless another import has the same."] if joins else []
        told += _tell_experiments(connection, gone, "withdrawn", now)
        _extend_again(connection, found, now)
        audit.record(connection, actor, "import", str(import_id), "Undone.", now)
    return Undone(import_id, kept, removed, " ".join(told))


def restore_import(workspace: Workspace, import_id: int, actor: str = "") -> Restored:
    """Its versions come back under their own numbers."""
    now = utc_now()
    with _locked(workspace) as connection:
        before = _in_force(connection, import_id)
        imports.restore(connection, import_id)
        back = [each for each in _in_force(connection, import_id) if each not in before]
        told = [f"Import {import_id} is restored.", *_tell_experiments(connection, back, "restored", now)]
        _extend_again(connection, imports.get(connection, import_id), now)
        audit.record(connection, actor, "import", str(import_id), "Restored.", now)
    return Restored(import_id, " ".join(told))


def users_of(connection: sa.Connection, versions: list[Dataset]) -> dict[str, list[Dataset]]:
    """The experiments whose results rest on any of these, with those that each uses."""
    found: dict[str, list[Dataset]] = {}
    for each in versions:
        for key in [each.name] if each.kind == "outcomes" else datasets.pinned_by(connection, each):
            if experiments.find(connection, key):
                found.setdefault(key, []).append(each)
    return found


@contextmanager
def _locked(workspace: Workspace) -> Iterator[sa.Connection]:
    # In the order in which imports and analyses take them.
    with workspace.database.write(experiments.LOCK) as connection:
        hold(connection, versions.LOCK)
        hold(connection, imports.LOCK)
        yield connection


def _extend_again(connection: sa.Connection, changed: imports.Import, now: datetime) -> None:
    """The ground truth's newest version must hold the labels that are left."""
    if changed.kind in ("labels", "truth") and "truth" in changed.options:
        labels.extend(connection, changed.options["truth"], now)


def _in_force(connection: sa.Connection, import_id: int) -> list[Dataset]:
    own = datasets.of_import(connection, imports.get(connection, import_id).id)
    ids = {each.id for name in {each.name for each in own} for each in datasets.named(connection, name)}
    return [each for each in own if each.id in ids]


def _tell_experiments(connection: sa.Connection, changed: list[Dataset], what: str, now: datetime) -> list[str]:
    told, unless = [], ", unless its result is final" if expiry.lost_days(connection) else ""
    for key, used in users_of(connection, changed).items():
        before = experiments.get(connection, key)
        has_outcomes = any(each.kind == "outcomes" for each in datasets.named(connection, key))
        change = Change("changed", now, [f"{what}: {_listed(used)}"])
        after = lifecycle.with_outcomes(before, has_outcomes).noting(change)
        experiments.save(connection, after)
        if before.has_outcomes and not has_outcomes:
            results.retire(connection, key)
        status = after.status(now)
        told.append(
            f"{key} will be analysed again{unless}."
            if status is before.status(now)
            else f"{key} is now {status.words}."
        )
    return told


def _listed(versions: list[Dataset]) -> str:
    return phrasing.some(each.describe() for each in versions)
