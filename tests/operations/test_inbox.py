"""Events that are sent while SQLite's writer is busy are acknowledged, and then stored once."""

import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest
from fastapi.testclient import TestClient

from pusula.actions.imports import waiting
from pusula.actions.imports.sent_batches import SentBatch
from pusula.data.store import database, transfer
from pusula.data.store.inbox import Inbox
from pusula.server.app import create_app
from tests.processes import eventually, serving
from tests.samples import write

WHEN = "2025-03-04T10:00:00Z"
EVENTS = "/api/v1/events"
CSV = f"timestamp,user_id,type\n{WHEN},file,click\n"
# An import that has written its events, and stops before it commits.
STUCK_IMPORT = """
import sys
from pusula.data.store import imports
from pusula_jobs import cli

imports.count = lambda *_: (print(flush=True), sys.stdin.read())
cli.run(["import", "events", sys.argv[1]])
"""


def clicks(*users, when=WHEN):
    """They have no ids, so nothing but their content tells a repeat."""
    return {"events": [{"timestamp": when, "user_id": user, "type": "click"} for user in users]}


def rows(path, query="SELECT user_id FROM events ORDER BY 1"):
    with closing(sqlite3.connect(path)) as connection:
        return [row[0] if len(row) == 1 else row for row in connection.execute(query)]


def totals(path):
    return rows(path, "SELECT sum(added), sum(duplicates), sum(set_aside) FROM imports WHERE kind = 'events'")[0]


@contextmanager
def busy(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def path(workspace):
    return workspace.home / "pusula.db"


@pytest.fixture
def api(workspace, monkeypatch):
    """Nothing is stored in the background unless a test enters it."""
    for module in (database, waiting):
        monkeypatch.setattr(module, "HELD_UP_SECONDS", 0.02)
    monkeypatch.setattr(waiting, "_POLL_SECONDS", 0.02)
    return TestClient(create_app(workspace), "http://localhost")


def test_a_batch_waits_and_then_shows_by_itself(api, workspace, path):
    with api:
        assert api.post(EVENTS, json=clicks("a")).json() == {"accepted": 1, "duplicates": 0, "rejected": []}
        with busy(path):
            receipt = api.post(EVENTS, json=clicks("a", "b", "", "b")).json()
            assert "pusula_batches_waiting 1.0" in api.get("/metrics").text
        eventually(lambda: not workspace.inbox.tokens())
    assert (receipt["accepted"], receipt["duplicates"], receipt["waiting"]) == (2, 1, True)
    assert [each["index"] for each in receipt["rejected"]] == [2]
    assert rows(path) == ["a", "b", "b"]
    assert totals(path) == (3, 1, 1)


def test_every_route_stores_the_same_as_without_the_wait(api, workspace, path, pusula):
    track = {"type": "track", "event": "Product Clicked", "anonymousId": "phone", "timestamp": WHEN}
    query = {"query_id": "q", "timestamp": WHEN, "user_query": "é", "query_response_hit_ids": ["x", "y"]}
    click = {"query_id": "q", "timestamp": WHEN, "action_name": "click", "client_id": "c"}
    listed = {"timestamp": WHEN, "user_id": "u", "type": "impression", "items": ["x", {"item_id": "y"}], "own": [1.5]}
    sent = {
        EVENTS: {"events": [listed, {"user_id": "\ud800"}, 7], "source": "web"},
        "/api/v1/ubi": [query, click],
        "/api/v1/ubi_events": click | {"client_id": "d"},
        "/v1/batch": {"batch": [track, {"type": "identify", "anonymousId": "phone", "userId": "ada"}]},
        "/v1/t": track | {"anonymousId": "tablet"},
        "/v1/webhook": track | {"userId": "bob", "anonymousId": "laptop"},
        "/v1/alias": {"previousId": "old", "userId": "bob"},
    }

    def send():
        return [api.post(route, content=json.dumps(body)).json() for route, body in sent.items()]

    def stored():
        events = sorted((row[1:] for row in rows(path, "SELECT * FROM events")), key=repr)
        return events, sorted(rows(path, "SELECT anonymous_id, user_id FROM aliases"))

    direct_receipts = send()
    direct = stored()
    for import_id in rows(path, "SELECT id FROM imports"):
        pusula("imports", "undo", import_id)
    with busy(path):
        receipts = send()
    assert stored() == ([], [])
    waiting.store_waiting(workspace)
    assert receipts == [each | {"waiting": True} for each in direct_receipts]
    assert stored() == direct
    assert list(map(len, direct)) == [9, 3]


def test_a_message_with_no_time_keeps_the_time_that_it_came(workspace, path):
    """The content is in the stored format, which later releases must read too."""
    workspace.inbox.add(
        b'{"protocol":"segment","records":[{"type":"track","event":"Liked","userId":"u"}],"source":"segment",'
        b'"received":"2025-03-04T10:00:00+00:00","event_names":{"Liked":"save"},"first_position":1,'
        b'"shared":{},"is_relayed":false}'
    )
    waiting.store_waiting(workspace)
    assert rows(path, "SELECT timestamp, type FROM events") == [(1_741_082_400_000_000, "save")]


def test_a_batch_that_was_stored_and_not_removed_is_not_stored_again(api, workspace, path, pusula, monkeypatch):
    with busy(path):
        api.post(EVENTS, json=clicks("a", ""))
    with monkeypatch.context() as patched:
        patched.setattr(Inbox, "remove", lambda *_: None)
        waiting.store_waiting(workspace)
        assert totals(path) == (1, 0, 1)
        pusula("imports", "undo", 1)
    waiting.store_waiting(workspace)
    assert (rows(path), workspace.inbox.tokens()) == ([], [])


def test_a_batch_that_fails_stays_and_holds_up_no_other(api, workspace, path):
    workspace.inbox.add(b"{}")
    with busy(path):
        api.post(EVENTS, json=clicks("a"))
    assert not waiting.store_waiting_if_free(workspace)
    assert (rows(path), len(workspace.inbox.tokens())) == (["a"], 1)


def test_an_erasure_reaches_the_batches_that_wait(api, workspace, path):
    """Also an event from a clock that is ahead, and one under an anonymous id whose join waits too."""
    with busy(path):
        api.post(EVENTS, json=clicks("zed-user", "zed-phone", "ada"))
        api.post(EVENTS, json=clicks("zed-user", when="2150-01-01"))
        api.post("/v1/identify", json={"anonymousId": "zed-phone", "userId": "zed-user"})
    assert api.post("/api/v1/erasures", json={"user_id": "zed-user"}).json()["removed"]["events"] == 3
    assert not [each for each in workspace.home.rglob("*") if each.is_file() and b"zed-" in read(each)]
    with busy(path):
        receipt = api.post(EVENTS, json=clicks("zed-phone", "bob")).json()
    waiting.store_waiting(workspace)
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [0])
    assert rows(path) == ["ada", "bob"]
    assert b"zed-" not in read(workspace.home / "pusula.db.inbox")


def read(file):
    """In another process, since closing a database's file would drop this one's locks on it."""
    return subprocess.run(["cat", file], capture_output=True, check=True).stdout


def test_a_backup_has_the_batches_that_wait(api, workspace, path, pusula, monkeypatch):
    with busy(path):
        api.post(EVENTS, json=clicks("a", "b", ""))
        pusula("db", "backup", "during.db")
    write_backup = transfer.write_backup

    def overtaken(*arguments):
        waiting.store_waiting(workspace)
        write_backup(*arguments)

    monkeypatch.setattr(waiting, "store_waiting_if_free", lambda _: True)
    monkeypatch.setattr(transfer, "write_backup", overtaken)
    pusula("db", "backup", "overtaken.db")
    monkeypatch.setenv("PUSULA_HOME", "restored")
    pusula("db", "restore", "during.db")
    for each in (path, "overtaken.db", Path("restored/pusula.db")):
        assert (rows(each), totals(each)) == (["a", "b"], (2, 0, 1))


def test_a_command_stores_what_a_stopped_server_left(api, path, pusula):
    with busy(path):
        api.post(EVENTS, json=clicks("a"))
        pusula("imports", "list")
    assert rows(path) == []
    pusula("imports", "list")
    assert rows(path) == ["a"]


def test_a_batch_that_could_never_count_is_refused(api, workspace, path, monkeypatch):
    monkeypatch.setattr(workspace, "given_settings", workspace.settings.model_copy(update={"lake": "lake"}))
    with busy(path):
        assert api.post(EVENTS, json=clicks("a")).status_code == 409
    assert workspace.inbox.tokens() == []


def test_an_upload_waits_for_its_turn(workspace, path, monkeypatch):
    monkeypatch.setattr(database, "_BRIEF_WAIT_SECONDS", 0.01)
    api = TestClient(create_app(workspace), "http://localhost")
    with ThreadPoolExecutor(1) as pool, busy(path):
        upload = pool.submit(api.post, "/api/v1/uploads/events", content=CSV)
        with pytest.raises(TimeoutError):
            upload.result(timeout=0.5)
    assert upload.result().json()["added"] == 1


def test_two_servers_and_an_import_are_killed(workspace, path):
    command = [sys.executable, "-c", STUCK_IMPORT, write("events.csv", CSV)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as importing,
        serving("serve", "--no-worker") as (first, one),
        serving("serve", "--no-worker", dying_after=f"{SentBatch.__module__}.SentBatch.store_once") as (second, other),
    ):
        importing.stdout.readline()
        for address, user in ((one, "a"), (other, "b"), (one, "c"), (other, "a")):
            assert httpx2.post(address + EVENTS, json=clicks(user), timeout=60).json()["waiting"]
        first.kill()
        first.wait()
        importing.kill()
        # It dies between its first commit and the removal of that batch from the inbox.
        assert second.wait(60) == -signal.SIGKILL
    assert (rows(path), len(workspace.inbox.tokens())) == (["a"], 4)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(waiting.store_waiting, [workspace] * 3))
    assert (rows(path), workspace.inbox.tokens()) == (["a", "b", "c"], [])
