"""One installation: its folder, its database and its columnar copy."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

import duckdb
import sqlalchemy as sa

from pusula.data.sources import lake
from pusula.data.sources.cache import CacheChangedError
from pusula.data.sources.copy import ColumnarCopy
from pusula.data.sources.lake_files import open_engine
from pusula.data.sources.snapshot import Snapshot, take_snapshot
from pusula.data.sources.sql import Session, is_local, pattern
from pusula.data.store import erased_ids, known_lake, properties, schema
from pusula.data.store.database import Database, database_url
from pusula.data.store.inbox import Inbox
from pusula.data.store.keyring import Keyring
from pusula.errors import BusyError, ConflictError, InputError
from pusula.settings import Settings, load_settings
from pusula.times import utc_now

_ABANDONED_SECONDS = 2 * 24 * 3600
_MOST_STARTS = 8

T = TypeVar("T")


class Workspace:
    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        # As they were given, and with what the home remembers of its lake.
        self.given_settings = self.settings = settings
        self.home = settings.home.expanduser().resolve()
        self.scratch = self.home / "scratch"
        url = database_url(self.home, settings.database_url.get_secret_value() if settings.database_url else None)
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"PUSULA_HOME ({self.home}) cannot be used: {error.strerror}.") from None
        _clear_abandoned(self.scratch)
        secret_key = settings.secret_key.get_secret_value() if settings.secret_key else ""
        self.database = Database(url, Keyring(self.home, secret_key))
        try:
            (schema.upgrade if upgrade else schema.ensure_current)(self.database)
            with self.database.read() as connection:
                self.settings = known_lake.completed(connection, settings)
        except BaseException:
            self.database.close()
            raise
        self.inbox = Inbox(Path(f"{url.database}.inbox")) if self.database.is_sqlite else None
        self.copy = ColumnarCopy(self.home / "columnar", self.database, self.scratch)
        self.copy.finish_erasure()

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
    def snapshot(self, session: Session) -> Iterator[Snapshot]:
        """The database and the events at one moment: the lake's if there is one. Others wait for the block to end."""
        signature = self.look_at_lake(utc_now())
        settings, is_new = self.settings, False
        with ExitStack() as held:
            local = session if is_local(session) else held.enter_context(self.session(local=True))
            held.enter_context(self.copy.lock())
            connection, found = held.enter_context(self.database.read()), None
            if settings.lake:
                erased = erased_ids.opened(connection, self.database.keyring)
                found = lake.open_lake(local, session, settings, self.copy.folder / "lake", signature, erased)
                is_new = known_lake.remembered(connection) != known_lake.to_remember(settings)
            yield take_snapshot(local, session, connection, self.copy, found)
        # Only now, so that a mistyped lake or mapping is not remembered.
        if is_new:
            with self.database.write(known_lake.LOCK) as connection:
                known_lake.remember(connection, settings)

    def reading(self, work: Callable[[Session], T], *, local: bool = False) -> T:
        """Do work that reads events. It starts again if a file of the cache was damaged, or went while in use.

        DuckDB may run out of memory on work that usually fits. That gets one more try, on one thread, which needs less.
        """
        is_cramped = False
        for _ in range(_MOST_STARTS):
            try:
                with self.session(local=local) as session:
                    if is_cramped and is_local(session):
                        session.execute("SET threads = 1")
                    return work(session)
            except CacheChangedError:
                continue
            except duckdb.OutOfMemoryException:
                if is_cramped:
                    raise
                is_cramped = True
            except duckdb.Error as error:
                # DuckDB only ever reads from that folder, and its files were whole when they were handed over.
                if str(self.copy.folder) not in str(error) and pattern(self.copy.folder) not in str(error):
                    raise
        raise BusyError("The events kept changing while they were read, as under a long run of erasures. Try again.")

    def look_at_lake(self, now: datetime) -> str:
        """Record how the lake stands, which is how the worker learns that an analysis is due."""
        with self.database.read() as connection:
            recorded = properties.lake_signature(connection)
            # Another process may have begun or ceased to read a lake.
            self.settings = known_lake.completed(connection, self.given_settings)
            if not self.settings.lake and known_lake.remembered(connection) is not None:
                raise InputError(f"This home's events are in a lake. Set PUSULA_LAKE to it. {known_lake.WAY_BACK}")
        if (signature := lake.signature(self.settings, now)) != recorded:
            with self.database.write(known_lake.LOCK) as connection:
                properties.set_lake_signature(connection, signature)
        return signature

    def refuse_unread_events(self, connection: sa.Connection) -> None:
        if self.given_settings.lake or known_lake.remembered(connection) is not None:
            raise ConflictError(
                "This home reads its events from a lake, so these would never count. No event was stored. "
                f"Put them in the lake. {known_lake.WAY_BACK}"
            )

    def forget_lake(self) -> bool:
        """False if the home remembered none."""
        with self.database.write(known_lake.LOCK) as connection:
            had_one = known_lake.remembered(connection) is not None
            known_lake.forget(connection)
        return had_one


def open_workspace() -> Workspace:
    """The one that the environment's settings name."""
    return Workspace(load_settings())


def _clear_abandoned(scratch: Path) -> None:
    """A killed import cannot remove its own temporary files."""
    for folder in scratch.iterdir():
        try:
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
        except FileNotFoundError:
            continue
