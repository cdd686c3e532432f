"""Batches that were acknowledged while SQLite's one writer was busy. They wait in a small database beside it.

No transaction spans two files. So a batch's token is committed with its events, and only then does the batch leave
the inbox. Whoever finds it there after a crash, or at the same time, finds the token too.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from pusula.data.store.tables import inbox_tokens

_WAIT_SECONDS = 30
# Far longer than a backup takes, which may hold a batch that has been stored since.
_TOKENS_KEPT = timedelta(days=30)
# Part of the stored format. There is no write-ahead log, in which an erased user's events would linger.
_PRAGMAS = ("synchronous = EXTRA", "secure_delete = ON")
_CREATE = (
    "PRAGMA auto_vacuum = FULL",
    "CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, content BLOB NOT NULL)",
)


class AlreadyStoredError(Exception):
    """Another process has stored this batch, or one that was killed just afterwards."""


class Inbox:
    """Any number of processes may share one. Its file is made when the first batch has to wait."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _WAIT_SECONDS},
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
            hide_parameters=True,
        )
        # SQLite would have a process's threads poll.
        self._turn = threading.Lock()

    def add(self, content: bytes) -> None:
        """It is on the disk when this returns."""
        with self._connected() as connection:
            connection.exec_driver_sql("INSERT INTO batches VALUES (NULL, ?, ?)", (secrets.token_hex(16), content))

    def tokens(self) -> list[str]:
        """Those of the batches that wait, the oldest first."""
        if not self._path.exists():
            return []
        with self._connected() as connection:
            return list(connection.exec_driver_sql("SELECT token FROM batches ORDER BY id").scalars())

    def content(self, token: str) -> bytes | None:
        """None if the batch has left."""
        with self._connected() as connection:
            return connection.exec_driver_sql("SELECT content FROM batches WHERE token = ?", (token,)).scalar()

    def remove(self, token: str) -> None:
        with self._connected() as connection:
            connection.exec_driver_sql("DELETE FROM batches WHERE token = ?", (token,))

    def copied(self, path: Path) -> "Inbox":
        """Another inbox, with the batches that wait now."""
        if self._path.exists():
            with self._connected() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
        return Inbox(path)

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        with self._turn, self._engine.connect() as connection:
            for pragma in _PRAGMAS:
                connection.exec_driver_sql(f"PRAGMA {pragma}")
            if not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                for statement in _CREATE:
                    connection.exec_driver_sql(statement)
            yield connection


def mark_stored(connection: sa.Connection, token: str, now: datetime) -> None:
    """Call it in the transaction that stores the batch."""
    c = inbox_tokens.c
    if connection.scalar(sa.select(c.token).where(c.token == token)):
        raise AlreadyStoredError(token)
    connection.execute(inbox_tokens.delete().where(c.stored_at < now - _TOKENS_KEPT))
    connection.execute(inbox_tokens.insert().values(token=token, stored_at=now))
