"""API keys."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.actions.access.roles import Scope, digest
from pusula.data.store import audit
from pusula.data.store.tables import api_keys
from pusula.errors import ConflictError, InputError, NotFoundError

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Key:
    id: int
    name: str
    scope: Scope
    prefix: str
    created_at: datetime
    revoked_at: datetime | None

    @property
    def label(self) -> str:
        return f"{self.name} (key {self.id})"


def create(connection: sa.Connection, name: str, scope: Scope, actor: str, now: datetime) -> tuple[Key, str]:
    """Also returns the secret, which cannot be had again."""
    name = name.strip()
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A key needs a name of 1 to {_LONGEST_NAME} characters, which says what uses it.")
    secret = f"pusula_{scope}_{secrets.token_hex(24)}"
    row = {"name": name, "scope": scope, "prefix": secret[:-42], "digest": digest(secret), "created_at": now}
    key = _key(connection.execute(api_keys.insert().values(row).returning(api_keys)).one())
    audit.record(connection, actor, "key", key.label, f"Created with the scope {scope}.", now)
    return key, secret


def revoke(connection: sa.Connection, key_id: int, actor: str, now: datetime) -> Key:
    key = next((key for key in every(connection) if key.id == key_id), None)
    if key is None:
        raise NotFoundError(f"There is no key {key_id}.")
    if key.revoked_at:
        raise ConflictError(f"Key {key_id} is already revoked.")
    connection.execute(api_keys.update().where(api_keys.c.id == key_id).values(revoked_at=now))
    audit.record(connection, actor, "key", key.label, "Revoked.", now)
    return key


def every(connection: sa.Connection) -> list[Key]:
    return [_key(row) for row in connection.execute(sa.select(api_keys).order_by(api_keys.c.id.desc()))]


def find(connection: sa.Connection, secret: str) -> Key | None:
    row = connection.execute(sa.select(api_keys).where(api_keys.c.digest == digest(secret))).first()
    return _key(row) if row else None


def _key(row: sa.Row[*tuple[Any, ...]]) -> Key:
    return Key(row.id, row.name, Scope(row.scope), row.prefix, row.created_at, row.revoked_at)
