import shutil

import pytest

from pusula.actions.imports.events import receive_events
from pusula.data.store import imports
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula.times import utc_now
from tests import samples


def add(workspace, *users):
    return receive_events(
        workspace, [{"timestamp": "2025-03-03", "user_id": u, "type": "click"} for u in users], users[0]
    )[0]


def copied(workspace):
    return [user for (user,) in samples.copied(workspace, "SELECT user_id FROM events ORDER BY 1")]


@pytest.mark.usefixtures("each_database")
def test_the_copy_follows_the_database_through_merges_and_an_undo(workspace):
    users = [f"u{n:02}" for n in range(20)]
    assert copied(workspace) == []
    for count, user in enumerate(users, 1):
        report = add(workspace, user)
        assert copied(workspace) == users[:count]
    with workspace.database.write() as connection:
        imports.undo(connection, report.import_id - 10, utc_now())
    assert copied(workspace) == users[:9] + users[10:]


@pytest.mark.parametrize("damage", ["deleted", "truncated", "manifest"])
def test_a_damaged_copy_is_rebuilt(workspace, damage):
    add(workspace, "u", "v")
    copied(workspace)
    folder = workspace.home / "columnar"
    if damage == "deleted":
        shutil.rmtree(folder)
    for path in folder.glob("events/*.parquet" if damage == "truncated" else "events/manifest"):
        path.write_bytes(path.read_bytes()[:20])
    assert copied(workspace) == ["u", "v"]


def test_a_copy_of_another_database_is_not_used(workspace, monkeypatch, tmp_path):
    add(workspace, "u")
    copied(workspace)
    monkeypatch.setenv("PUSULA_DATABASE_URL", f"sqlite:///{tmp_path}/other.db")
    with Workspace(load_settings()) as other:
        add(other, "v")
        assert copied(other) == ["v"]


def test_any_folder_name_will_do(monkeypatch, tmp_path):
    monkeypatch.setenv("PUSULA_HOME", str(tmp_path / "type=x" / "it's [100%] ş?"))
    with Workspace(load_settings()) as workspace:
        add(workspace, "u")
        assert copied(workspace) == ["u"]
