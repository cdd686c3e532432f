"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from pusula.data.store.bulk import driver_cursor
from pusula.data.store.keyring import Keyring
from pusula.errors import BusyError, InputError

# SQLite has one writer, and an import of many millions of rows holds that place for minutes.
LONG_WAIT_SECONDS = 3600.0
_BRIEF_WAIT_SECONDS = 3.0
_BUSY = "The database is busy with a long change, such as an import. Nothing was stored. Try again shortly."
# PostgreSQL's codes for a lock that was not granted in time, and for a deadlock.
_NOT_GRANTED = ("55P03", "40P01")
# A writer that waited this long in vain was behind a long change, and not behind a few batches.
HELD_UP_SECONDS = 1.0
_given_wait: ContextVar[float | None] = ContextVar("given_wait", default=None)


@contextmanager
def waiting_up_to(seconds: float) -> Iterator[None]:
    """How long each write in the block waits for its turn, before it gets a BusyError."""
    before = _given_wait.set(seconds)
    try:
        yield
    finally:
        _given_wait.reset(before)


class Database:
    def __init__(self, url: sa.URL, keyring: Keyring) -> None:
        self.url = url
        self.keyring = keyring
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._wait_seconds = LONG_WAIT_SECONDS
        self._writer = threading.Lock()
        # Whether a long change had the database, and no writer of this process has had a turn since.
        self.is_held_up = False
        if self.is_sqlite:
            self._engine = sa.create_engine(url, connect_args={"timeout": LONG_WAIT_SECONDS}, hide_parameters=True)
            sa.event.listen(self._engine, "connect", _prepare_sqlite)
            # Switching a new file to WAL fails at once, with no wait, if another process is doing the same.
            with FileLock(f"{url.database}.lock"), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        else:
            # Behind PgBouncer, the next transaction may have another connection, which lacks a prepared statement.
            arguments = {"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None}
            self._engine = sa.create_engine(url, pool_pre_ping=True, connect_args=arguments, hide_parameters=True)

    def wait_briefly(self) -> None:
        """From now on, a writer that cannot have its turn within a few seconds gets a BusyError. For a server."""
        self._wait_seconds = _BRIEF_WAIT_SECONDS

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Everything read inside sees the database as it stood at one moment."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            yield connection

    @contextmanager
    def write(self, lock: str | None = None, *, wait_seconds: float | None = None) -> Iterator[sa.Connection]:
        """Commits unless an exception leaves it or it is rolled back. Writers naming one `lock` take turns."""
        turn = self._sqlite_turn if self.is_sqlite else self._postgres_turn
        wait_seconds = wait_seconds or _given_wait.get() or self._wait_seconds
        try:
            with turn(wait_seconds) as connection:
                self.is_held_up = False
                if lock:
                    hold(connection, lock)
                yield connection
                connection.commit()
        except sa.exc.OperationalError as error:
            is_locked = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if is_locked or getattr(error.orig, "sqlstate", None) in _NOT_GRANTED:
                raise self._busy(wait_seconds) from None
            raise

    def wait_until_free(self) -> None:
        """Return once SQLite's writer has been free. It waits as long as a write would."""
        with self.write():
            pass

    def empty_log(self) -> bool:
        """SQLite's log holds earlier versions of pages, and so of erased rows. False if a reader still needs it."""
        if not self.is_sqlite:
            return True
        with self._engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BRIEF_WAIT_SECONDS * 1000:.0f}")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def vacuum(self, tables: Sequence[str]) -> None:
        """Write the tables anew, so that no earlier version of a row is left. SQLite writes its whole file."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("VACUUM")
            else:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
                # It holds samples of their columns. PostgreSQL skips it unless the role owns the database.
                connection.exec_driver_sql("VACUUM FULL pg_statistic")
        if not self.empty_log():
            raise BusyError("Another process is reading the database. Stop it, and run this command again.")

    def write_copy(self, path: Path) -> None:
        """For SQLite, the whole database at one moment, while others go on writing."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        self._engine.dispose()

    def _busy(self, waited: float) -> BusyError:
        self.is_held_up |= waited >= HELD_UP_SECONDS
        return BusyError(_BUSY)

    @contextmanager
    def _sqlite_turn(self, wait_seconds: float) -> Iterator[sa.Connection]:
        """A process's writers queue here: SQLite would have them poll, each with a connection that readers need."""
        deadline = time.monotonic() + wait_seconds
        if not self._writer.acquire(timeout=wait_seconds):
            raise self._busy(wait_seconds)
        try:
            with self._engine.connect() as connection:
                _set_busy_timeout(connection, max(deadline - time.monotonic(), min(wait_seconds, 1)))
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                finally:
                    # Readers get this connection next, and they may have to wait for a checkpoint.
                    _set_busy_timeout(connection, self._wait_seconds)
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def _postgres_turn(self, wait_seconds: float) -> Iterator[sa.Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {wait_seconds * 1000:.0f}")
            yield connection


def hold(connection: sa.Connection, lock: str, *, shared: bool = False) -> None:
    """Take a named lock until the transaction ends. SQLite's one writer needs none."""
    if connection.dialect.name != "sqlite":
        take = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        connection.exec_driver_sql(f"SELECT {take}({zlib.crc32(f'pusula {lock}'.encode())})")


def database_url(home: Path, configured: str | None) -> sa.URL:
    if not configured:
        return sa.URL.create("sqlite", database=str(home / "pusula.db"))
    try:
        url = sa.make_url(configured)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InputError("PUSULA_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME.")


def _set_busy_timeout(connection: sa.Connection, seconds: float) -> None:
    with driver_cursor(connection) as cursor:
        cursor.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")


def _prepare_sqlite(connection: Any, _: object) -> None:
    # The driver's own BEGIN comes too late for reads and schema changes, so transactions are begun above.
    connection.isolation_level = None
    for pragma in (
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
        "cache_size = -65536",
        # Pages that many small batches touch are then written back once, and not after every other batch.
        "wal_autocheckpoint = 10000",
        "journal_size_limit = 67108864",
    ):
        connection.execute(f"PRAGMA {pragma}")
