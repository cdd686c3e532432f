"""Erase one person."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass

import sqlalchemy as sa

from pusula.engine.summaries import forget_users
from pusula.errors import InputError, suggestion
from pusula.readers.values import stored_ids
from pusula.sources.aliases import owners
from pusula.store import aliases, audit, datasets, erasure, imports
from pusula.times import utc_now
from pusula.workspace import Workspace


@dataclass(frozen=True)
class Erased:
    dry_run: bool
    # Rows, by where they were.
    removed: dict[str, int]


def erase_user(
    workspace: Workspace, user_id: str, keep: Collection[str] = (), actor: str = "", *, dry_run: bool = False
) -> Erased:
    """Erase a user and the anonymous ids that are theirs alone. The audit log does not name them."""
    if (stored := stored_ids([user_id])[0]) is None:
        raise InputError("No user can have this id: it is empty, or has a character that cannot be stored.")
    copy = workspace.copy
    with workspace.session(local=True) as session, nullcontext() if dry_run else copy.lock():
        with workspace.database.write(imports.LOCK) as connection:
            with copy.watching(session, connection) as tokens:
                erased = erasure.remove(connection, _ids_of(connection, stored), _checked_truths(connection, keep))
            rows = sum(erased.removed.values())
            if dry_run:
                connection.rollback()
                return Erased(dry_run, erased.removed)
            if rows:
                audit.record(connection, actor, "user", "(erased)", f"Erased {rows:,} rows.", utc_now())
        copy.erase(session, tokens, erased)
        forget_users(session, copy.folder, erased.ids)
    workspace.database.empty_log()
    return Erased(dry_run, erased.removed)


def _ids_of(connection: sa.Connection, user_id: str) -> set[str]:
    joined = owners(aliases.leading_to(connection, user_id))
    return {user_id, *(anonymous for anonymous, owner in joined.items() if owner == user_id)}


def _checked_truths(connection: sa.Connection, names: Collection[str]) -> Collection[str]:
    truths = datasets.truth_names(connection)
    for name in set(names) - set(truths):
        raise InputError(f'There is no ground truth "{name}" to keep.{suggestion(name, truths)}')
    return names
