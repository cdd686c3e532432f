from pathlib import Path

import pytest
import sqlalchemy as sa

from pusula.data.store import tables
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from tests.samples import OFFLINE, analyse, exposed, load_events, load_offline, traffic, write


def everything():
    with Workspace(load_settings()) as workspace, workspace.database.read() as connection:
        return {t.name: sorted(map(repr, connection.execute(sa.select(t)))) for t in tables.metadata.sorted_tables}


def test_from_sqlite_to_postgresql_and_back_through_a_backup(pusula, postgres, monkeypatch, tmp_path):
    load_offline(pusula, old=0.3, new=0.6)
    log = traffic(users=80).assign(note='a "quoted", \\N ş\nline')
    verdict = analyse(pusula, log, offline=OFFLINE)["verdict"]
    pusula.key("read")
    pusula("report", "--week", "2025-W11")
    before, url = everything(), postgres.new_database()
    pusula("db", "backup", "of-sqlite.db")
    pusula("db", "move", url)
    assert "Use an empty one" in pusula.refuses("db", "move", url)

    monkeypatch.setenv("PUSULA_DATABASE_URL", url)
    assert everything() == before
    pusula("db", "backup", "of-postgresql.db")
    assert "never replaces" in pusula.refuses("db", "backup", "of-postgresql.db")
    assert "Added 0 events" in load_events(pusula, log)
    assert pusula.json("analyze", "feed")["verdict"]["summary"] == verdict["summary"]
    assert "Added 2 events" in load_events(pusula, exposed("a", 2))

    monkeypatch.delenv("PUSULA_DATABASE_URL")
    for name in ("of-sqlite.db", "of-postgresql.db"):
        monkeypatch.setenv("PUSULA_HOME", str(tmp_path / f"home-{name}"))
        pusula("db", "restore", name)
        assert everything() == before


@pytest.mark.parametrize("keep", [0, 50, 20_000])
def test_a_backup_that_was_cut_short_restores_nothing(pusula, monkeypatch, tmp_path, keep):
    load_events(pusula, exposed("a", 3))
    pusula("db", "backup", "whole.db")
    write("cut.db", Path("whole.db").read_bytes()[:keep])
    monkeypatch.setenv("PUSULA_HOME", str(tmp_path / "new"))
    assert "not a whole backup" in pusula.refuses("db", "restore", "cut.db")
    assert pusula.json("imports", "list") == []
