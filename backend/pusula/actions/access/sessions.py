"""Signing in and out."""

import math
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.access import accounts, passwords
from pusula.actions.access.roles import LOCK, Caller, Role, digest
from pusula.data.store import tables
from pusula.data.store.tables import sessions
from pusula.data.store.tables import sign_in_attempts as attempts
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.settings import Settings

_LIFETIME = timedelta(days=14)
_WINDOW = timedelta(minutes=15)
# Failures allowed in the window. The limit on a name alone is high, since anyone could use it to lock its owner out.
_FOR_NAME_AT_ADDRESS, _FOR_ADDRESS, _FOR_NAME = 5, 50, 100


@dataclass(frozen=True)
class Session:
    secret: str
    lifetime: timedelta


class ThrottledError(InputError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"Too many failed attempts. Try again in {phrasing.count(-(-self.seconds // 60), 'minute')}.")


def sign_in(workspace: Workspace, name: str, password: str, address: str, now: datetime) -> Session | None:
    """Start a session by password. There is none for a wrong name or password, or if that password is switched off."""
    database = workspace.database
    name = accounts.normal(name)
    same_name, same_address = attempts.c.name_digest == digest(name), attempts.c.address == address
    # An attempt counts as failed until it succeeds, so that guesses sent at once cannot pass the limit.
    with database.write(LOCK) as connection:
        connection.execute(attempts.delete().where(attempts.c.at <= now - _WINDOW))
        limits = (same_name & same_address, _FOR_NAME_AT_ADDRESS), (same_address, _FOR_ADDRESS), (same_name, _FOR_NAME)
        for these, most in limits:
            latest = sa.select(attempts.c.at).where(these).order_by(attempts.c.at.desc())
            if oldest := connection.scalar(latest.offset(most - 1).limit(1)):
                raise ThrottledError(oldest + _WINDOW - now)
        connection.execute(attempts.insert().values(name_digest=digest(name), address=address, at=now))
        stored = _password_hash(connection, workspace.settings, name)
    if not passwords.matches(stored, password):
        return None
    with database.write(LOCK) as connection:
        if _password_hash(connection, workspace.settings, name) != stored:
            return None
        connection.execute(attempts.delete().where(same_name, same_address))
        return start(connection, name, now, _LIFETIME)


def start(connection: sa.Connection, account: str, now: datetime, lifetime: timedelta) -> Session:
    secret = secrets.token_urlsafe(32)
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
    connection.execute(sessions.insert().values(digest=digest(secret), account=account, expires_at=now + lifetime))
    return Session(secret, lifetime)


def sign_out(workspace: Workspace, secret: str) -> None:
    with workspace.database.write(LOCK) as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest(secret)))


def find_caller(connection: sa.Connection, settings: Settings, secret: str, now: datetime) -> Caller | None:
    """Whose session this is. A session ends when its way of signing in is switched off."""
    is_allowed = _may_use_password(settings)
    if settings.oidc_issuer:
        is_allowed |= tables.accounts.c.issuer == settings.oidc_issuer
    query = sa.select(sessions.c.account, tables.accounts.c.role).join_from(sessions, tables.accounts).where(is_allowed)
    row = connection.execute(query.where(sessions.c.digest == digest(secret), sessions.c.expires_at > now)).first()
    return Caller(row.account, Role(row.role), digest(f"csrf {secret}")) if row else None


def _password_hash(connection: sa.Connection, settings: Settings, name: str) -> str | None:
    account = tables.accounts.c
    query: sa.Select[str] = sa.select(account.password_hash).where(account.name == name, _may_use_password(settings))
    return connection.scalar(query) if name.isprintable() else None


def _may_use_password(settings: Settings) -> sa.ColumnElement[bool]:
    is_local = tables.accounts.c.issuer.is_(None)
    return is_local if settings.passwords == "everyone" else is_local & (tables.accounts.c.role == Role.ADMIN)


def is_required(connection: sa.Connection, settings: Settings) -> bool:
    """Whether everyone must sign in or send a key. That is so once there is an account or a provider."""
    return bool(settings.oidc_issuer) or accounts.any_exists(connection)
