"""Costs that a real process pays once, or for safety's sake, and that every test would pay again.

They are cut in the tests' own process only. A test that starts Pusula as a process gets it as users do.
"""

import gc
import sqlite3
import threading
from contextlib import closing
from functools import cache

import duckdb
import pytest
import sqlalchemy as sa
from argon2 import PasswordHasher, profiles

from pusula.actions.access import passwords
from pusula.data.store import schema
from pusula.data.store.database import Database, database_url
from pusula.data.store.keyring import Keyring

_CONNECT = duckdb.connect


def pytest_configure():
    gc.set_threshold(100_000)


def pytest_collection_finish():
    """What is loaded by now stays, so no search for garbage needs to go through it."""
    gc.freeze()


def migrate(folder, address=None):
    """Make a database with the real migrations, for tests to copy. With no address, it is SQLite's in the folder."""
    with closing(Database(database_url(folder, address), Keyring(folder))) as database:
        schema.upgrade(database)
        return database.url


@pytest.fixture(scope="session", autouse=True)
def shortcuts(tmp_path_factory):
    template = migrate(tmp_path_factory.mktemp("template")).database
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "ensure_current", _copying(template, schema.ensure_current))
        patch.setattr(passwords, "_HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))
        patch.setattr(duckdb, "connect", _sharing_instances(tmp_path_factory))
        sa.event.listen(sa.Pool, "checkout", _skip_waiting_for_the_disk)
        yield


@pytest.fixture
def real_sessions(monkeypatch):
    """Each DuckDB session has its own memory and all its threads, so rows come in no fixed order."""
    monkeypatch.setattr(duckdb, "connect", _CONNECT)


def _sharing_instances(tmp_path_factory):
    """Sessions with the same settings are connections to one DuckDB, with one thread. Each has its own tables."""

    @cache
    def instance(**config):
        spill = tmp_path_factory.mktemp("spill")
        return _CONNECT(config=config | {"threads": 1, "async_threads": 0, "temp_directory": str(spill)})

    def connect(*arguments, **options):
        config = dict(options.get("config", {}))
        if config.pop("temp_directory", None) is None:
            return _CONNECT(*arguments, **options)
        return instance(**config).cursor()

    return connect


def _copying(template, ensure_current):
    """An SQLite database with no tables gets them from the template."""
    lock = threading.Lock()

    def copy_first(database):
        if database.is_sqlite:
            with lock, closing(sqlite3.connect(database.url.database)) as new:
                if not new.execute("SELECT 1 FROM sqlite_master").fetchall():
                    with closing(sqlite3.connect(template)) as migrated:
                        migrated.backup(new)
        ensure_current(database)

    return copy_first


def _skip_waiting_for_the_disk(connection, *_):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")
