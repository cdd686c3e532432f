"""Erase one person."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import Field

from pusula.actions.imports.waiting import store_waiting, store_waiting_if_free
from pusula.data.engine.days.summaries import forget_users
from pusula.data.readers.placeholders import PLACEHOLDERS
from pusula.data.readers.values import stored_ids
from pusula.data.sources.aliases import owners
from pusula.data.sources.visitors import stored_catch_alls
from pusula.data.store import aliases, audit, datasets, erased_ids, erasure, imports
from pusula.data.workspace import Workspace
from pusula.errors import InputError, suggestion
from pusula.methods.definition.fields import Definition, DryRun, Name
from pusula.times import to_micros, utc_now

_KEPT_OUT = "What this user did until now stays out of later imports. That needs the secret key, so keep a copy of it."
_IN_A_LAKE = "Pusula skips an erased user's rows in the lake, but never changes its files. Delete them there."


class ErasureRequest(Definition):
    user_id: str
    keep: list[Name] = Field([], description="Ground truths whose queries are not users.")
    dry_run: DryRun = False


@dataclass(frozen=True)
class Erasure:
    dry_run: bool
    # Rows, by where they were.
    removed: dict[str, int]
    notes: list[str]


def erase_user(workspace: Workspace, request: ErasureRequest, *, actor: str = "") -> Erasure:
    """Erase a user and the anonymous ids that are theirs alone, and keep them out. The audit log does not name them."""
    if (stored := stored_ids([request.user_id])[0]) is None:
        raise InputError("No user can have this id: it is empty, or has a character that cannot be stored.")
    if stored in PLACEHOLDERS:
        raise InputError(f'"{stored}" is a placeholder, and no user. Erase a visitor by their anonymous id.')
    # A batch that waits was acknowledged, so it is erased like any other. Its joins may name more of their ids.
    workspace.database.wait_until_free()
    store_waiting(workspace)
    erased = _erase(workspace, stored, request, actor)
    # What came during the erasure is checked against it, and leaves the inbox.
    store_waiting_if_free(workspace)
    return erased


def _erase(workspace: Workspace, stored: str, request: ErasureRequest, actor: str) -> Erasure:
    copy = workspace.copy
    dry_run = request.dry_run
    notes = [_IN_A_LAKE] if workspace.settings.lake else []
    with workspace.session(local=True) as session, nullcontext() if dry_run else copy.lock():
        with workspace.database.write(imports.LOCK) as connection:
            catch_alls = {*PLACEHOLDERS, *stored_catch_alls(connection)} - {stored}
            with copy.watching(session, connection) as tokens:
                erased = erasure.remove(
                    connection,
                    workspace.database.keyring,
                    _ids_of(connection, stored, catch_alls),
                    catch_alls=catch_alls,
                    keep=_checked_truths(connection, request.keep),
                    now=None if dry_run else to_micros(utc_now()),
                )
            rows = sum(erased.removed.values())
            if dry_run:
                connection.rollback()
                return Erasure(dry_run, erased.removed, notes)
            audit.record(connection, actor, "user", "(erased)", f"Erased {rows:,} rows.", utc_now())
            copy.begin_erasure()
        copy.erase(session, tokens, erased)
        forget_users(session, copy.folder, erased.ids)
        copy.end_erasure()
    return Erasure(dry_run, erased.removed, [_KEPT_OUT, *notes])


def forget_lost_key(workspace: Workspace, actor: str = "") -> bool:
    """Forget the erased ids that no key at hand can recognise. False if there are none."""
    with workspace.database.write(imports.LOCK) as connection:
        if lost := erased_ids.missing_keys(connection, workspace.database.keyring):
            erased_ids.forget(connection, lost)
            imports.count_erasure(connection)
            audit.record(connection, actor, "user", "(erased)", "Forgot the ids that a lost key kept out.", utc_now())
    return bool(lost)


def _ids_of(connection: sa.Connection, user_id: str, catch_alls: set[str]) -> set[str]:
    joined = owners([pair for pair in aliases.leading_to(connection, user_id) if catch_alls.isdisjoint(pair)])
    return {user_id, *(anonymous for anonymous, owner in joined.items() if owner == user_id)}


def _checked_truths(connection: sa.Connection, names: Collection[str]) -> Collection[str]:
    truths = datasets.truth_names(connection)
    for name in set(names) - set(truths):
        raise InputError(f'There is no ground truth "{name}" to keep.{suggestion(name, truths)}')
    return names
