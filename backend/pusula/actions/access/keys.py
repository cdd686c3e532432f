"""Make, revoke and recognise API keys."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from pusula.actions.access.roles import LOCK, Scope, digest
from pusula.data.store import audit
from pusula.data.store.database import Database
from pusula.data.store.tables import api_keys
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, ConflictError, NotFoundError
from pusula.methods.definition.fields import Definition, Name
from pusula.times import utc_now

# A key's last use is recorded at most this often.
_USE_PRECISION = timedelta(minutes=1)


class NewKey(Definition):
    name: Name = Field(title="What will use the key")
    scope: Scope = Field(description="What the key may do.")


class RevocationRequest(Definition):
    key_id: int


@dataclass(frozen=True, kw_only=True)
class Key:
    id: int
    name: str
    scope: Scope
    prefix: str
    created_at: datetime
    # As the audit log names them.
    created_by: str | None
    last_used_at: datetime | None
    revoked_at: datetime | None

    @property
    def label(self) -> str:
        return f"{self.name} (key {self.id})"


def list_keys(workspace: Workspace) -> list[Key]:
    with workspace.database.read() as connection:
        return _every(connection)


def create_key(workspace: Workspace, request: NewKey, *, actor: str = "") -> tuple[Key, str]:
    """Make a key. This also returns its secret, which cannot be had again."""
    secret = f"pusula_{request.scope}_{secrets.token_hex(24)}"
    now = utc_now()
    insert = api_keys.insert().values(
        name=request.name,
        scope=request.scope,
        prefix=secret[:-42],
        digest=digest(secret),
        created_at=now,
        created_by=audit.actor_name(actor),
    )
    with workspace.database.write(LOCK) as connection:
        key = _key(connection.execute(insert.returning(api_keys)).one())
        audit.record(connection, actor, "key", key.label, f"Created with the scope {key.scope}.", now)
    return key, secret


def revoke_key(workspace: Workspace, request: RevocationRequest, *, actor: str = "") -> Key:
    with workspace.database.write(LOCK) as connection:
        key = next((key for key in _every(connection) if key.id == request.key_id), None)
        if key is None:
            raise NotFoundError(f"There is no key {request.key_id}.")
        if key.revoked_at:
            raise ConflictError(f"Key {key.id} is already revoked.")
        store_revocation(connection, key, actor)
    return key


def store_revocation(connection: sa.Connection, key: Key, actor: str) -> None:
    now = utc_now()
    connection.execute(api_keys.update().where(api_keys.c.id == key.id).values(revoked_at=now))
    audit.record(connection, actor, "key", key.label, "Revoked.", now)


def made_by(connection: sa.Connection, account: str, *, since: datetime) -> list[Key]:
    """An account's keys that still work. Those from before `since` were made by an earlier holder of its name."""
    working = (key for key in _every(connection) if not key.revoked_at)
    return [key for key in working if key.created_by == account and key.created_at >= since]


def find(connection: sa.Connection, secret: str) -> Key | None:
    row = connection.execute(sa.select(api_keys).where(api_keys.c.digest == digest(secret))).first()
    return _key(row) if row else None


def record_use(database: Database, key: Key, now: datetime) -> None:
    """Record that a key was used. No request waits or fails for this: if it cannot be written, a later use is."""
    if key.last_used_at and now - key.last_used_at < _USE_PRECISION:
        return
    with suppress(BusyError, sa.exc.DBAPIError), database.write(wait_seconds=0.001) as connection:
        connection.execute(api_keys.update().where(api_keys.c.id == key.id).values(last_used_at=now))


def _every(connection: sa.Connection) -> list[Key]:
    return [_key(row) for row in connection.execute(sa.select(api_keys).order_by(api_keys.c.id.desc()))]


def _key(row: sa.Row[*tuple[Any, ...]]) -> Key:
    return Key(
        id=row.id,
        name=row.name,
        scope=Scope(row.scope),
        prefix=row.prefix,
        created_at=row.created_at,
        created_by=row.created_by,
        last_used_at=row.last_used_at,
        revoked_at=row.revoked_at,
    )
