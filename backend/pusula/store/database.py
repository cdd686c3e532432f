"""Connections and transactions, on SQLite or PostgreSQL."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from pusula.errors import InputError

# SQLite has one writer, and an import of many millions of rows holds that place for minutes.
_SQLITE_WAIT_SECONDS = 1800


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self._engine = sa.create_engine(url, connect_args={"timeout": _SQLITE_WAIT_SECONDS}, hide_parameters=True)
            sa.event.listen(self._engine, "connect", _prepare_sqlite)
            # Switching a new file to WAL fails at once, with no wait, if another process is doing the same.
            with FileLock(f"{url.database}.lock"), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        else:
            arguments = {"connect_timeout": 10}
            self._engine = sa.create_engine(url, pool_pre_ping=True, connect_args=arguments, hide_parameters=True)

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
    def write(self, lock: str | None = None) -> Iterator[sa.Connection]:
        """Commits unless an exception leaves it or it is rolled back. Writers naming one `lock` take turns."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif lock:
                number = sa.literal(zlib.crc32(f"pusula {lock}".encode()), sa.BigInteger)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
            yield connection
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()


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


def _prepare_sqlite(connection: Any, _: object) -> None:
    # The driver's own BEGIN comes too late for reads and schema changes, so transactions are begun above.
    connection.isolation_level = None
    for pragma in (
        "synchronous = FULL",
        "foreign_keys = ON",
        "cache_size = -65536",
        "journal_size_limit = 67108864",
    ):
        connection.execute(f"PRAGMA {pragma}")
