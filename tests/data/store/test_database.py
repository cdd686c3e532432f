from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from pusula.actions.imports.events import receive_events
from pusula.data.store import schema, tables
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula_jobs import cli

CLICK = {"timestamp": "2025-03-03", "user_id": "u", "type": "click"}


def stored_events(connection):
    return connection.scalar(sa.select(sa.func.count()).select_from(tables.events))


@pytest.mark.usefixtures("each_database")
class TestOnEachDatabase:
    def test_migrations_give_the_declared_schema_and_can_be_undone(self, workspace):
        with workspace.database.write() as connection:
            config = schema.alembic_config(connection)
            assert schema.revision(connection) == ScriptDirectory.from_config(config).get_current_head() == schema.HEAD
            assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
            command.downgrade(config, "base")
            assert sa.inspect(connection).get_table_names() == ["alembic_version"]
        schema.ensure_current(workspace.database)
        with workspace.database.read() as connection:
            assert stored_events(connection) == 0

    def test_a_newer_database_is_refused(self, workspace, pusula):
        with workspace.database.write() as connection:
            connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        assert "Upgrade Pusula" in pusula.refuses("imports", "list")
        assert "Upgrade Pusula" in pusula.refuses("db", "upgrade")

    def test_a_read_sees_one_moment(self, workspace):
        with workspace.database.read() as connection:
            assert stored_events(connection) == 0
            receive_events(workspace, [CLICK], "default")
            assert stored_events(connection) == 0

    def test_simultaneous_first_use_and_batches_count_each_event_once(self):
        def send(_):
            with Workspace(load_settings()) as workspace:
                return receive_events(workspace, [{**CLICK, "event_id": n} for n in range(300)], "default")[0].added

        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(send, range(4))) == 300


def test_a_bad_address_is_refused_without_showing_the_password(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_DATABASE_URL", "mysql://me:secret@localhost/x")
    message = pusula.refuses("imports", "list")
    assert "postgresql://" in message
    assert "secret" not in message


def test_a_database_that_cannot_be_opened_is_one_line(postgres, monkeypatch, capsys):
    monkeypatch.setenv("PUSULA_DATABASE_URL", postgres.new_database() + "_absent")
    assert cli.run(["imports", "list"]) == 1
    assert "does not exist" in capsys.readouterr().err
