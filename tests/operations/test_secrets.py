"""The addresses of sources and subscriptions are in no table, no file of the database and no backup."""

import gzip
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from fastapi.testclient import TestClient

from pusula.data.store import audit, schema, tables
from pusula.data.store.database import Database, database_url
from pusula.data.store.keyring import Keyring
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from pusula.times import utc_now
from tests.postgres import free_port
from tests.samples import exposed, load_events, write

RELEASES = Path(__file__).parents[1] / "releases"
QUERY = "SELECT 1 AS id, '2025-03-03' AS timestamp, 'ann' AS user_id, 'click' AS type"


def add_source(pusula, *options):
    """The secret is in an option, since SQLite takes no password."""
    sqlite3.connect("theirs.db").close()
    url = "sqlite:///file:theirs.db?uri=true&token=secret-password"
    pusula("source", "add", "shop", url, "--query", QUERY, "--cursor", "id", *options)


def stored_bytes(home):
    with Workspace(load_settings()) as workspace, workspace.database.read() as connection:
        rows = [connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables]
        files = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    return repr(rows).encode() + files


@pytest.mark.usefixtures("each_database")
def test_no_address_is_stored_in_the_clear(pusula, hook, tmp_path):
    add_source(pusula)
    down = f"postgresql://reader:secret-password@127.0.0.1:{free_port()}/shop"
    pusula("source", "add", "down", down, "--query", QUERY, "--cursor", "id")
    pusula("subscription", "add", hook.address)
    assert "already sends there" in pusula.refuses("subscription", "add", hook.address)
    pusula("subscription", "test", 1)
    hook.status = 500
    pusula.run("report", "--week", "2025-W11", "--send")
    said = pusula("worker", "--once")
    pusula("db", "backup", "backup.db")

    assert hook.paths == ["/hooks/secret-token?sig=secret-signature"]
    assert [(each["added"], bool(each["error"])) for each in pusula.json("source", "list")] == [(0, True), (1, False)]
    assert pusula.json("subscription", "attempts")[0]["error"]
    backup = Path("backup.db").read_bytes()
    assert b"secret-" not in stored_bytes(tmp_path / "home") + backup + said.encode()
    key_file = tmp_path / "home" / "secret.key"
    assert key_file.read_bytes().strip() not in backup
    assert key_file.stat().st_mode & 0o077 == 0


@pytest.fixture
def restored(pusula, hook, monkeypatch, tmp_path):
    """A new home that has everything but the key. Gives what the restore said."""
    add_source(pusula)
    pusula("subscription", "add", hook.address)
    pusula("db", "backup", "backup.db")
    monkeypatch.setenv("PUSULA_HOME", "new")
    return pusula("db", "restore", "backup.db")


def test_without_the_key_only_the_addresses_are_unusable(restored, pusula, hook):
    assert all(word in restored for word in ("secret.key", "PUSULA_SECRET_KEY", "shop"))
    assert "secret.key" in pusula.refuses("source", "sync", "shop")
    assert "secret.key" in pusula.refuses("subscription", "test", 1)
    assert "Added 3 events" in load_events(pusula, exposed("a", 3))
    pusula("worker", "--once")
    with Workspace(load_settings()) as workspace:
        site = TestClient(create_app(workspace), "http://localhost")
        for page in ("/settings/sources?edit=shop", "/settings/subscriptions?edit=1"):
            assert "secret.key" in site.get(page).raise_for_status().text

    add_source(pusula, "--replace")
    pusula("subscription", "add", hook.address, "--replace", 1)
    assert "Added 1 event" in pusula("source", "sync", "shop")
    pusula("subscription", "test", 1)
    assert "secret.key" not in pusula("source", "list")


@pytest.mark.parametrize("way", ["file", "setting", "beside a newer key"])
def test_the_key_can_be_put_back(restored, pusula, hook, monkeypatch, way):
    key = Path("home/secret.key").read_text()
    if way == "file":
        shutil.copy("home/secret.key", "new")
    elif way == "setting":
        monkeypatch.setenv("PUSULA_SECRET_KEY", key)
    else:
        pusula("subscription", "add", hook.url)
        write("new/secret.key", Path("new/secret.key").read_text() + key)
        pusula("subscription", "test", 2)
    pusula("subscription", "test", 1)
    assert "Added 1 event" in pusula("source", "sync", "shop")


def test_a_key_from_the_setting_is_written_nowhere_and_must_be_long(pusula, hook, monkeypatch, tmp_path):
    monkeypatch.setenv("PUSULA_SECRET_KEY", "short")
    assert "PUSULA_SECRET_KEY" in pusula.refuses("subscription", "add", hook.address)
    assert pusula.json("subscription", "list") == []
    monkeypatch.setenv("PUSULA_SECRET_KEY", "long" * 8)
    pusula("subscription", "add", hook.address)
    assert b"longlong" not in stored_bytes(tmp_path / "home")
    assert not (tmp_path / "home" / "secret.key").exists()


def test_those_who_need_a_key_at_once_get_the_same_one(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: Keyring(tmp_path).current().name, range(8)))) == 1


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("way", ["upgrade", "restore"])
def test_an_upgrade_leaves_no_address_in_the_file(pusula, hook, tmp_path, release, way):
    content = gzip.decompress((RELEASES / release / "pusula.db.gz").read_bytes())
    with closing(sqlite3.connect(write("home/pusula.db" if way == "upgrade" else "old.db", content))) as old, old:
        # A long address that is replaced leaves its text in free pages.
        old.execute("PRAGMA secure_delete = OFF")
        for url in ("secret-former " * 20_000, hook.address):
            old.execute("UPDATE subscriptions SET url = ?", [url])
    pusula("db", "upgrade") if way == "upgrade" else pusula("db", "restore", "old.db")
    assert b"secret-" not in stored_bytes(tmp_path / "home")
    pusula("subscription", "test", 1)
    assert len(hook.received) == 1


@pytest.mark.usefixtures("each_database")
def test_stored_addresses_are_migrated_both_ways(pusula, workspace, hook):
    add_source(pusula)
    pusula("subscription", "add", hook.address)
    listed = pusula.json("source", "list")
    with workspace.database.write() as connection:
        command.downgrade(schema.alembic_config(connection, workspace.database.keyring), "0007")
        assert connection.scalar(sa.text("SELECT url FROM subscriptions")) == hook.address
    pusula("db", "upgrade")

    assert b"secret-" not in stored_bytes(workspace.home)
    assert pusula.json("source", "list") == listed
    assert "Added 1 event" in pusula("source", "sync", "shop")
    pusula("subscription", "test", 1)


@pytest.mark.parametrize("is_removed", [False, True])
def test_an_upgrade_leaves_no_address_in_the_files_of_postgresql(postgres, tmp_path, is_removed):
    def has_secret():
        with database.write() as connection:
            connection.exec_driver_sql("CHECKPOINT")
            files = connection.exec_driver_sql("""
                SELECT pg_read_binary_file(concat_ws('/', 'base', oid, name))
                FROM pg_database, pg_ls_dir('base/' || oid) AS name WHERE datname = current_database()
            """)
            return any(b"secret-" in content for content in files.scalars())

    with closing(Database(database_url(tmp_path, postgres.new_database()), Keyring(tmp_path))) as database:
        with database.write() as connection:
            command.upgrade(schema.alembic_config(connection), "0007")
            for name in "abc":
                connection.exec_driver_sql(
                    f"INSERT INTO sql_sources VALUES ('{name}', 'mysql://u:secret-{name}@h/d', '{{}}', '{{}}')"
                )
        with database.write() as connection:
            # The planner's statistics keep samples of a column, also of rows that have gone since.
            connection.exec_driver_sql("ANALYZE sql_sources")
            connection.exec_driver_sql(f"DELETE FROM sql_sources WHERE {is_removed}")
            audit.record(connection, "", "source", "a", "Set.", utc_now())
        assert has_secret()
        schema.upgrade(database)
        assert not has_secret()
