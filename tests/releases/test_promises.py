"""Programs written against a release keep working, and what it stored opens whole."""

import gzip
import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from pusula.settings import load_settings
from pusula.web.app import create_app
from pusula.workspace import Workspace
from tests.releases.interface import breaks, interface
from tests.releases.record import PASSWORD, report_digest, row_counts
from tests.samples import leaves, write

each_release = pytest.mark.parametrize(
    "release",
    sorted(path.parent for path in Path(__file__).parent.glob("*/interface.txt.gz")),
    ids=lambda path: path.name,
)


def unpacked(release, name):
    return gzip.decompress((release / f"{name}.gz").read_bytes())


@each_release
def test_the_interface_keeps_all_that_was_released(release, workspace):
    released = unpacked(release, "interface.txt").decode().splitlines()
    assert breaks(released, interface(create_app(workspace).openapi())) == []


def test_a_removal_and_a_new_demand_are_breaks_and_an_addition_is_none():
    released = ["a", "a takes --x", "a requires --x", "b"]
    assert breaks(released, ["a", "a takes --x", "a takes --y", "b", "c", "c requires --z"]) == []
    assert breaks(released, ["a", "b", "b requires --y"]) == ["a takes --x", "b requires --y"]


@each_release
@pytest.mark.usefixtures("each_database")
def test_a_releases_database_opens_whole(release, pusula, tmp_path):
    expected = json.loads(unpacked(release, "expected.json"))
    if load_settings().database_url:
        pusula("db", "restore", write("backup.db", unpacked(release, "pusula.db")))
    else:
        write(tmp_path / "home" / "pusula.db", unpacked(release, "pusula.db"))
        pusula("db", "upgrade")
    with Workspace(load_settings()) as workspace:
        assert row_counts(workspace).items() >= expected["rows"].items()
        app = create_app(workspace)
        api = TestClient(app, "http://localhost/api/v1", headers={"Authorization": f"Bearer {expected['key']}"})
        for route, reply in expected["replies"].items():
            assert dict(leaves(api.get(f"/{route}").json())).items() >= dict(leaves(reply)).items(), route
        assert report_digest(api) == expected["report"]
        signed_in = TestClient(app, "http://localhost").post("/sign-in", data={"name": "admin", "password": PASSWORD})
        assert "Simulated" in signed_in.raise_for_status().text
    assert "Added 0 events" in pusula("import", "events", write("all.csv", unpacked(release, "all.csv")), "--skip-bad")
    again, before = pusula.json("analyze", "feed"), expected["replies"]["experiments/feed/analysis"]
    assert (again["verdict"]["state"], again["variants"]) == (before["verdict"]["state"], before["variants"])
