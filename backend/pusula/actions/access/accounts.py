"""Accounts and their passwords."""

import re
import threading
import unicodedata
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from pusula.actions.access.roles import Role
from pusula.data.store import audit
from pusula.data.store.tables import accounts, sessions
from pusula.errors import ConflictError, InputError, NotFoundError

SHORTEST_PASSWORD, _LONGEST_PASSWORD = 10, 1000
_HASHER = PasswordHasher()
# Each hash takes 64 MiB.
_HASHING = threading.Semaphore(4)


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    created_at: datetime


def any_exists(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(accounts.c.name).limit(1)) is not None


def every(connection: sa.Connection) -> list[Account]:
    rows = connection.execute(sa.select(accounts).order_by(accounts.c.name))
    return [Account(row.name, Role(row.role), row.created_at) for row in rows]


def normal(name: str) -> str:
    """Case does not matter in a name, nor which of its forms a Turkish keyboard gives the letter i."""
    return unicodedata.normalize("NFC", name.strip()).replace("İ", "i").lower().replace("ı", "i")


def add(connection: sa.Connection, name: str, role: Role, password: str, actor: str, now: datetime) -> Account:
    name = normal(name)
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise InputError("An account's name is one word or a mail address, of at most 100 characters.")
    if password_hash(connection, name):
        raise ConflictError(f'There is already an account "{name}".')
    if role is not Role.ADMIN and not any_exists(connection):
        raise InputError("The first account must be an admin.")
    connection.execute(accounts.insert().values(name=name, role=role, password_hash=_hashed(password), created_at=now))
    audit.record(connection, actor, "account", name, f"Added as {role}.", now)
    return Account(name, role, now)


def set_password(connection: sa.Connection, name: str, password: str, actor: str, now: datetime) -> None:
    """Signs the account out everywhere."""
    name = _get(connection, name).name
    connection.execute(accounts.update().where(accounts.c.name == name).values(password_hash=_hashed(password)))
    connection.execute(sessions.delete().where(sessions.c.account == name))
    audit.record(connection, actor, "account", name, "Password changed.", now)


def set_role(connection: sa.Connection, name: str, role: Role, actor: str, now: datetime) -> None:
    account = _get(connection, name)
    if role is not account.role:
        _keep_an_admin(connection, account)
        connection.execute(accounts.update().where(accounts.c.name == account.name).values(role=role))
        audit.record(connection, actor, "account", account.name, f"Role: {account.role} → {role}.", now)


def remove(connection: sa.Connection, name: str, actor: str, now: datetime) -> None:
    account = _get(connection, name)
    _keep_an_admin(connection, account)
    connection.execute(sessions.delete().where(sessions.c.account == account.name))
    connection.execute(accounts.delete().where(accounts.c.name == account.name))
    audit.record(connection, actor, "account", account.name, "Removed.", now)


def password_hash(connection: sa.Connection, name: str) -> str | None:
    query: sa.Select[str] = sa.select(accounts.c.password_hash).where(accounts.c.name == name)
    return connection.scalar(query) if name.isprintable() else None


def matches(stored: str | None, password: str) -> bool:
    """With no hash it takes as long, so the time does not tell which names exist."""
    with _HASHING:
        if stored is None:
            _HASHER.hash(_bytes(password))
            return False
        try:
            return _HASHER.verify(stored, _bytes(password))
        except VerificationError:
            return False


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= _LONGEST_PASSWORD:
        raise InputError(f"A password needs {SHORTEST_PASSWORD} to {_LONGEST_PASSWORD:,} characters.")
    with _HASHING:
        return _HASHER.hash(_bytes(password))


def _bytes(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


def _get(connection: sa.Connection, name: str) -> Account:
    found = next((account for account in every(connection) if account.name == normal(name)), None)
    if found is None:
        raise NotFoundError(f'There is no account "{name}".')
    return found


def _keep_an_admin(connection: sa.Connection, leaving: Account) -> None:
    if [account for account in every(connection) if account.role is Role.ADMIN] == [leaving]:
        raise ConflictError(f"{leaving.name} is the only admin. Make another first.")
