"""Add, change and remove accounts. Each change goes in the audit log under `actor`."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from pusula import phrasing
from pusula.actions.access import keys, passwords
from pusula.actions.access.roles import LOCK, Role, digest
from pusula.data.store import audit
from pusula.data.store.tables import accounts, sessions, sign_in_attempts
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError, NotFoundError
from pusula.methods.definition.fields import Definition, Name
from pusula.times import utc_now


class AccountRequest(Definition):
    name: Name


class NewAccount(AccountRequest):
    role: Role | None = Field(None, description="By default the first is an admin, and others viewers.")


class RoleRequest(Definition):
    name: Name
    role: Role


class RemovalRequest(AccountRequest):
    keys: Literal["revoke", "keep"] | None = Field(None, description="What to do with the keys that the account made.")


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    created_at: datetime
    # The provider that vouches for it. None for a local account, which has a password.
    issuer: str | None


class KeysRemainError(ConflictError):
    def __init__(self, name: str, working: list[keys.Key]) -> None:
        self.name = name
        self.working = working
        listed = phrasing.some(key.label for key in working)
        super().__init__(f"{name} made keys that still work: {listed}. Pass --keys revoke or --keys keep.")


def list_accounts(workspace: Workspace) -> list[Account]:
    with workspace.database.read() as connection:
        return every(connection)


def add_account(workspace: Workspace, request: NewAccount, password: str, *, actor: str = "") -> Account:
    name = normal(request.name)
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise InputError("An account's name is one word or a mail address, of at most 100 characters.")
    hashed = passwords.hashed(password)
    now = utc_now()
    with workspace.database.write(LOCK) as connection:
        known = every(connection)
        if any(account.name == name for account in known):
            raise ConflictError(f'There is already an account "{name}".')
        is_first = all(account.issuer for account in known)
        role = request.role or (Role.ADMIN if is_first else Role.VIEWER)
        if is_first and role is not Role.ADMIN:
            raise InputError("The first account with a password must be an admin.")
        connection.execute(accounts.insert().values(name=name, role=role, password_hash=hashed, created_at=now))
        audit.record(connection, actor, "account", name, f"Added as {role}.", now)
    return Account(name=name, role=role, created_at=now, issuer=None)


def set_password(workspace: Workspace, request: AccountRequest, password: str, *, actor: str = "") -> None:
    """Give an account a new password. That signs it out everywhere, and forgets its failed sign-ins."""
    hashed = passwords.hashed(password)
    with workspace.database.write(LOCK) as connection:
        account = _get(connection, request.name)
        if account.issuer:
            raise ConflictError(f"{account.name} uses single sign-on, and has no password here.")
        connection.execute(accounts.update().where(accounts.c.name == account.name).values(password_hash=hashed))
        connection.execute(sign_in_attempts.delete().where(sign_in_attempts.c.name_digest == digest(account.name)))
        end_sessions(connection, account.name)
        audit.record(connection, actor, "account", account.name, "Password changed.", utc_now())


def set_role(workspace: Workspace, request: RoleRequest, *, actor: str = "") -> None:
    with workspace.database.write(LOCK) as connection:
        account = _get(connection, request.name)
        if account.issuer:
            raise ConflictError(f"{account.name} uses single sign-on. Change their groups at the provider.")
        if request.role is not account.role:
            _keep_a_local_admin(connection, account)
            store_role(connection, account.name, account.role, request.role, actor)


def remove_account(workspace: Workspace, request: RemovalRequest, *, actor: str = "") -> list[keys.Key]:
    """Remove an account, and return the keys that were revoked with it."""
    now = utc_now()
    with workspace.database.write(LOCK) as connection:
        account = _get(connection, request.name)
        _keep_a_local_admin(connection, account)
        working = keys.made_by(connection, account.name, since=account.created_at)
        if working and request.keys is None:
            raise KeysRemainError(account.name, working)
        revoked = working if request.keys == "revoke" else []
        for key in revoked:
            keys.store_revocation(connection, key, actor)
        end_sessions(connection, account.name)
        connection.execute(accounts.delete().where(accounts.c.name == account.name))
        kept = f" It leaves {phrasing.count(len(working), 'working key')}." if working and not revoked else ""
        audit.record(connection, actor, "account", account.name, f"Removed.{kept}", now)
    return revoked


def any_exists(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(accounts.c.name).limit(1)) is not None


def every(connection: sa.Connection) -> list[Account]:
    rows = connection.execute(sa.select(accounts).order_by(accounts.c.name))
    return [Account(name=row.name, role=Role(row.role), created_at=row.created_at, issuer=row.issuer) for row in rows]


def normal(name: str) -> str:
    """Case does not matter in a name, nor which of its forms a Turkish keyboard gives the letter i."""
    return unicodedata.normalize("NFC", name.strip()).replace("İ", "i").lower().replace("ı", "i")


def store_role(connection: sa.Connection, name: str, before: Role, after: Role, actor: str) -> None:
    connection.execute(accounts.update().where(accounts.c.name == name).values(role=after))
    audit.record(connection, actor, "account", name, f"Role: {before} → {after}.", utc_now())


def end_sessions(connection: sa.Connection, name: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.account == name))


def _get(connection: sa.Connection, name: str) -> Account:
    found = next((account for account in every(connection) if account.name == normal(name)), None)
    if found is None:
        raise NotFoundError(f'There is no account "{name}".')
    return found


def _keep_a_local_admin(connection: sa.Connection, leaving: Account) -> None:
    """Someone must be able to get in while the provider is down."""
    if [account for account in every(connection) if account.role is Role.ADMIN and not account.issuer] == [leaving]:
        raise ConflictError(f"{leaving.name} is the only admin with a password. Make another first.")
