"""Signing in and out."""

import math
import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.access import accounts
from pusula.actions.access.roles import LOCK, Caller, Role, digest
from pusula.data.store import tables
from pusula.data.store.database import Database
from pusula.data.store.tables import sessions
from pusula.data.store.tables import sign_in_attempts as attempts
from pusula.errors import InputError

LIFETIME = timedelta(days=14)
_WINDOW = timedelta(minutes=15)
# Failures allowed in the window. The limit on a name alone is high, since anyone could use it to lock its owner out.
_FOR_NAME_AT_ADDRESS, _FOR_ADDRESS, _FOR_NAME = 5, 50, 100


class ThrottledError(InputError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"Too many failed attempts. Try again in {phrasing.count(-(-self.seconds // 60), 'minute')}.")


def sign_in(database: Database, name: str, password: str, address: str, now: datetime) -> str | None:
    """The secret of a new session, or None for a wrong name or password."""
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
        stored = accounts.password_hash(connection, name)
    if not accounts.matches(stored, password):
        return None
    secret = secrets.token_urlsafe(32)
    with database.write(LOCK) as connection:
        if accounts.password_hash(connection, name) != stored:
            return None
        connection.execute(attempts.delete().where(same_name, same_address))
        connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
        connection.execute(sessions.insert().values(digest=digest(secret), account=name, expires_at=now + LIFETIME))
    return secret


def sign_out(connection: sa.Connection, secret: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.digest == digest(secret)))


def find_caller(connection: sa.Connection, secret: str, now: datetime) -> Caller | None:
    query = sa.select(sessions.c.account, tables.accounts.c.role).join_from(sessions, tables.accounts)
    row = connection.execute(query.where(sessions.c.digest == digest(secret), sessions.c.expires_at > now)).first()
    return Caller(row.account, Role(row.role), digest(f"csrf {secret}")) if row else None
