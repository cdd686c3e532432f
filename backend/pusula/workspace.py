"""One installation: its folder, its database and its columnar copy."""

import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from pusula.errors import InputError
from pusula.settings import Settings
from pusula.sources import lake
from pusula.sources.aliases import join_elsewhere
from pusula.sources.copy import ColumnarCopy
from pusula.sources.lake_files import open_engine
from pusula.sources.sql import Session, user_key
from pusula.store import imports, properties, schema
from pusula.store.database import Database, database_url
from pusula.times import utc_now

_ABANDONED_SECONDS = 2 * 24 * 3600


class Workspace:
    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        self.settings = settings
        self.home = settings.home.expanduser().resolve()
        self.scratch = self.home / "scratch"
        url = database_url(self.home, settings.database_url.get_secret_value() if settings.database_url else None)
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"PUSULA_HOME ({self.home}) cannot be used: {error.strerror}.") from None
        _clear_abandoned(self.scratch)
        self.database = Database(url)
        try:
            (schema.upgrade if upgrade else schema.ensure_current)(self.database)
        except BaseException:
            self.database.close()
            raise
        self.copy = ColumnarCopy(self.home / "columnar", self.database, self.scratch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def session(self, *, local: bool = False) -> AbstractContextManager[Session]:
        """Spark only ever reads a lake. Work that it cannot do asks for a `local` session."""
        if self.settings.engine == "spark" and not self.settings.lake:
            raise InputError("PUSULA_ENGINE=spark reads events from a lake. Set PUSULA_LAKE to their Parquet folder.")
        return open_engine("duckdb" if local else self.settings.engine, self.settings, self.scratch)

    @contextmanager
    def snapshot(self, session: Session, notes: list[str] | None = None) -> Iterator[sa.Connection]:
        """As ColumnarCopy.snapshot, with the lake's events if there is one. `notes` is told what that held."""
        self.look_at_lake(utc_now())
        if not self.settings.lake:
            with self.copy.snapshot(session) as connection:
                yield connection
            return
        note = lake.attach(session, self.settings, self.settings.lake)
        if notes is not None:
            notes.append(note)
        with self.session(local=True) as local, self.copy.snapshot(local) as connection:
            session.register("sent_users", local.sql("SELECT * EXCLUDE (user_key) FROM users").to_arrow_table())
            keyed = f"SELECT {user_key('user_id')} AS user_key, * FROM sent_users"
            session.execute(f"CREATE OR REPLACE TEMP TABLE users AS {keyed}")
            has_joins = imports.spans(connection, "aliases")
            events = join_elsewhere(local, session, "lake") if has_joins else "SELECT * FROM lake"
            session.execute(f"CREATE OR REPLACE TEMP VIEW events AS {events}")
            yield connection

    def look_at_lake(self, now: datetime) -> None:
        """Record how the lake stands, which is how the worker learns that an analysis is due."""
        with self.database.read() as connection:
            recorded = properties.lake_signature(connection)
        if (signature := lake.signature(self.settings, now)) != recorded:
            with self.database.write("lake") as connection:
                properties.set_lake_signature(connection, signature)


def _clear_abandoned(scratch: Path) -> None:
    """A killed import cannot remove its own temporary files."""
    for folder in scratch.iterdir():
        try:
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
        except FileNotFoundError:
            continue
