import sqlite3
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import exposed, load_events, spec_file

QUERY = "SELECT * FROM events"


def failing(pusula):
    return [(run["job"], run["subject"]) for run in pusula.json("job", "list")["failing"] if run["job"] != "traffic"]


def create_table(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE events AS SELECT '2025-03-04 10:00' timestamp, 'u' user_id, 'click' type")


def set_source(pusula, path, *options):
    pusula("source", "add", "shop", f"sqlite:///{path}", "--query", QUERY, "--cursor", "timestamp", *options)


@pytest.fixture
def broken(pusula, tmp_path):
    path = tmp_path / "private-folder.db"
    set_source(pusula, path)
    pusula.run("job", "run", "source")
    assert failing(pusula) == [("source", "shop")]
    return path


def test_only_an_admin_reads_why_a_source_or_a_delivery_failed(broken, pusula, workspace, mailbox):
    mailbox.refused.add("ada@example.com")
    pusula("subscription", "add", f"{mailbox.url}&to=ada@example.com")
    pusula.run("report", "--week", "2025-W11", "--send")
    reasons = [run["error"] for run in pusula.json("job", "list")["failing"]]
    private = ("ada@example.com", "451", reasons[-1][-20:])
    admin = TestClient(create_app(workspace), "http://localhost")
    reader = TestClient(admin.app, "http://localhost", headers={"authorization": f"Bearer {pusula.key('write')}"})
    for address in ("/jobs", "/jobs?export=job-runs", "/api/v1/jobs", "/api/v1/job-runs"):
        assert [each in admin.get(address).text for each in private] == [True] * 3, address
        assert [each in reader.get(address).text.replace(".451", "") for each in private[::2]] == [False] * 2, address
        assert "the report for 2025-W11" in reader.get(address).text
    assert "admin" in reader.get("/api/v1/job-runs/1").json()["error"]


@pytest.mark.parametrize("fix", ["pulled by hand", "edited"])
def test_a_source_that_is_fixed_is_failing_no_more(broken, pusula, tmp_path, fix):
    if fix == "edited":
        create_table(tmp_path / "other.db")
        set_source(pusula, tmp_path / "other.db", "--replace")
    else:
        create_table(broken)
        pusula("source", "sync", "shop")
    assert failing(pusula) == []


def test_an_analysis_that_was_made_by_hand_since_is_failing_no_more(pusula):
    load_events(pusula, exposed("a", 5) + exposed("b", 5))
    pusula("experiment", "apply", spec_file(online={"metric": "ctrr"}))
    pusula.run("job", "run", "analysis")
    assert failing(pusula) == [("analysis", "feed")]
    pusula("experiment", "apply", spec_file(), "--amend", "A typo.")
    pusula("analyze", "feed")
    assert failing(pusula) == []


def test_the_audit_log_says_what_changed_in_a_source(pusula):
    set_source(pusula, "shop.db")
    set_source(pusula, "shop.db?timeout=7", "--replace", "--every", "2h")
    change = pusula.json("audit-log")[0]["change"]
    assert change == "Changed (every: 15m → 2h; a new password or option in its address)."


def test_the_source_form_says_how_to_write_a_time_and_keeps_the_address(workspace):
    form = {"name": "shop", "url": "sqlite:///shop.db", "query": QUERY, "cursor": "at"}
    form |= dict.fromkeys(("every", "overlap", "timeout"), "an hour")
    reply = TestClient(create_app(workspace), "http://localhost").post("/settings/sources", data=form)
    assert (reply.status_code, "[1-9]" in reply.text, 'value="sqlite:///shop.db"' in reply.text) == (422, False, True)
    assert "Pull every: Write it in minutes" in reply.text
