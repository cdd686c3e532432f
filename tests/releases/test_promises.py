"""Programs written against a release keep working, and what it stored opens whole."""

import gzip
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from pusula.actions.analysis.history.past_tests import past_tests
from pusula.actions.analysis.run import analyze
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from tests.releases.interface import breaks, has_upgrade_step, interface, is_shown, manual_names
from tests.releases.record import PASSWORD, report_digest, row_counts
from tests.samples import copied, leaves, write

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"

each_release = pytest.mark.parametrize(
    "release",
    sorted(path.parent for path in Path(__file__).parent.glob("*/interface.txt.gz")),
    ids=lambda path: path.name,
)


def unpacked(release, name):
    return gzip.decompress((release / f"{name}.gz").read_bytes())


@each_release
def test_the_interface_keeps_what_the_manual_showed(release, workspace):
    released = unpacked(release, "interface.txt").decode().splitlines()
    manual = unpacked(release, "manual.txt").decode().splitlines()
    broken = breaks(released, interface(create_app(workspace).openapi()))
    changelog = CHANGELOG.read_text(encoding="utf-8")
    assert [line for line in broken if is_shown(line, manual) and not has_upgrade_step(line, changelog)] == []


@each_release
def test_the_manual_still_shows_what_it_showed(release, workspace):
    released = set(unpacked(release, "interface.txt").decode().splitlines())
    kept = released & set(interface(create_app(workspace).openapi()))
    then = set(unpacked(release, "manual.txt").decode().splitlines())
    now = set(manual_names())
    assert sorted(line for line in kept if is_shown(line, then) and not is_shown(line, now)) == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("pusula eval takes --judged-only", True),
        ("POST /api/v1/erasures body.keep", True),
        ("python evaluate takes truth at 0", True),
        ("GET /api/v1/experiments/{key}/analysis 200.verdict.state: reversal", True),
        ("GET /api/v1/experiments/{key}/analysis 200.provenance.fingerprint", False),
    ],
)
def test_only_what_the_manual_showed_is_promised(line, shown):
    manual = unpacked(Path(__file__).with_name("0.2.0"), "manual.txt").decode().splitlines()
    assert is_shown(line, manual) == shown


def test_a_break_needs_its_own_upgrade_step():
    changelog = "### To upgrade\n\n1. In `eval`, drop\n   `--old`.\n2. Run `audit`.\n\n### News\n\n- `split --old`\n"
    excused = [has_upgrade_step(f"pusula {command} takes --old", changelog) for command in ("eval", "audit", "split")]
    assert excused == [True, False, False]


def test_a_removal_and_a_new_demand_are_breaks_and_an_addition_is_none():
    released = ["a", "a takes --x", "a requires --x", "b"]
    assert breaks(released, ["a", "a takes --x", "a takes --y", "b", "c", "c requires --z"]) == []
    assert breaks(released, ["a", "b", "b requires --y"]) == ["a takes --x", "b requires --y"]


@each_release
@pytest.mark.usefixtures("each_database")
def test_a_releases_database_opens_whole(release, pusula, tmp_path):
    expected = json.loads(unpacked(release, "expected.json"))
    if (release / "secret.key.gz").exists():
        write(tmp_path / "home" / "secret.key", unpacked(release, "secret.key"))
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
        with workspace.database.read() as connection:
            ctr = expected["replies"]["experiments/feed/analysis"]["online"][0]
            errors = {each.experiment: each.errors for each in past_tests(connection)}
        assert (errors["feed"]["ctr"], list(errors["done"])) == (
            pytest.approx(ctr["lift_se"] / (1 + ctr["lift"])),
            ["kept"],
        )
        for key, counted in expected.get("counted", {}).items():
            assert analyze(workspace, key, store=False).users == counted
        assert report_digest(api) == expected["report"]
        signed_in = TestClient(app, "http://localhost").post("/sign-in", data={"name": "admin", "password": PASSWORD})
        assert "Simulated" in signed_in.raise_for_status().text
    assert "Added 0 events" in pusula("import", "events", write("all.csv", unpacked(release, "all.csv")), "--skip-bad")
    again, before = pusula.json("analyze", "feed"), expected["replies"]["experiments/feed/analysis"]
    assert (again["verdict"]["state"], again["test"]) == (before["verdict"]["state"], before["test"])
    assert dict(leaves(again["variants"])).items() >= dict(leaves(before["variants"])).items()


@pytest.mark.usefixtures("each_database")
def test_what_0_1_0_stored_is_counted_by_the_new_rules_and_says_so_once(pusula):
    with closing(sqlite3.connect(write("old.db", unpacked(Path(__file__).parent / "0.1.0", "pusula.db")))) as old, old:
        # As it stored an experiment on one of two surfaces, an anonymous_id column, and a join with a loose accent.
        old.execute("UPDATE events SET experiment = NULL, variant = NULL WHERE surface = 'search'")
        old.execute("""UPDATE events SET other = '{"Anonymous ID":"u2"}' WHERE user_id = 'u3'""")
        old.execute("UPDATE events SET user_id = 'gül' WHERE user_id = 'phone'")
        old.execute("UPDATE aliases SET anonymous_id = 'gu\u0308l'")
    pusula("db", "restore", "old.db")
    with Workspace(load_settings()) as workspace:
        assert copied(workspace, "SELECT count(*) FROM events WHERE user_id IN ('u2', 'gül')") == [(0,)]
        first, second = (" ".join(analyze(workspace, "feed", origin="worker").notes) for _ in range(2))
        assert re.search(r'computed again by new rules.* Pusula 0.1.0, ctr for "b" was 0.09621', first)
        assert "computed again" not in second
