"""Take data out again: one import, or one person."""

from collections.abc import Collection
from dataclasses import dataclass

from pusula.errors import InputError, suggestion
from pusula.imports.names import check_name
from pusula.sources.aliases import owners
from pusula.store import audit, datasets, erasure, imports
from pusula.times import utc_now
from pusula.workspace import Workspace


@dataclass(frozen=True)
class Undone:
    import_id: int
    # Events that stay, since another import holds them too.
    kept: int


@dataclass(frozen=True)
class Erased:
    dry_run: bool
    # Rows, by where they were.
    removed: dict[str, int]


def undo_import(workspace: Workspace, import_id: int, actor: str = "") -> Undone:
    with workspace.database.write() as connection:
        kept = imports.undo(connection, import_id, utc_now())
        audit.record(connection, actor, "import", str(import_id), "Undone.", utc_now())
    return Undone(import_id, kept)


def erase_user(
    workspace: Workspace, user_id: str, keep: Collection[str] = (), actor: str = "", *, dry_run: bool = False
) -> Erased:
    """Erase a user and the anonymous ids that are theirs alone. The audit log does not name them."""
    user_id = user_id.strip()
    check_name("user id", user_id)
    with workspace.database.write(imports.LOCK) as connection:
        truths = datasets.truth_names(connection)
        for name in set(keep) - set(truths):
            raise InputError(f'There is no ground truth "{name}" to keep.{suggestion(name, truths)}')
        joined = owners(erasure.joins_leading_to(connection, user_id))
        ids = {user_id, *(anonymous for anonymous, owner in joined.items() if owner == user_id)}
        removed = erasure.remove(connection, ids, keep)
        if dry_run:
            connection.rollback()
        elif removed:
            audit.record(connection, actor, "user", "(erased)", f"Erased {sum(removed.values()):,} rows.", utc_now())
    if not dry_run:
        workspace.copy.purge()
        workspace.database.empty_log()
    return Erased(dry_run, removed)
