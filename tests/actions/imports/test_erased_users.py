"""An erased user stays erased."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

from pusula.actions.imports import spool
from pusula.actions.imports.loading import storing
from pusula.data.readers import streams
from pusula.data.store import tables
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from tests.actions.imports.doors import STORING, logged_users, post, read, send, store_as_0_2_0
from tests.samples import event, load_events, spec_file, write

USER, PHONE, LAPTOP = "zeynep-4471", "phone-9902", "laptop-5513"
LATER = pd.Timestamp("2100-01-01", tz="UTC")
MONDAY = [
    event("ada", "click", anonymous_id="kiosk"),
    event(USER, "click", anonymous_id="kiosk", seconds=1),
    event(None, "click", anonymous_id="kiosk", seconds=2),
    event(USER, "click", anonymous_id=PHONE, seconds=3),
    event("null", "click", anonymous_id=PHONE, seconds=4),
]
# Only this export shows that the laptop is theirs.
WEEK = [
    event(USER, "click", anonymous_id=LAPTOP, days=2),
    *MONDAY,
    event(None, "click", anonymous_id=LAPTOP, days=1),
    event(None, "click", anonymous_id=PHONE, days=1),
    event("ada", "click", days=1),
]
OTHERS = {"ada": 2, "kiosk": 1}


def everything():
    """All that the installation holds, as text."""
    with Workspace(load_settings()) as workspace, workspace.database.read() as connection:
        rows = repr([connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables])
        repeats = connection.scalars(sa.select(tables.repeated_events.c.parquet)).all()
    packed = [write(f"repeat-{n}.parquet", each) for n, each in enumerate(repeats)]
    return rows + "".join(pd.read_parquet(path).to_csv() for path in (*packed, *workspace.home.rglob("*.parquet")))


def assert_unnamed():
    held = everything()
    assert [name for name in (USER, PHONE, LAPTOP) if name in held] == []


@pytest.mark.parametrize("door", [*STORING, "lake"])
def test_old_events_return_through_no_door(pusula, monkeypatch, door):
    send(door, pusula, monkeypatch, MONDAY)
    logged_users()
    pusula("erase-user", USER)
    if door == "lake":
        shutil.rmtree("lake")
    said = send(door, pusula, monkeypatch, WEEK)
    assert logged_users() == OTHERS
    assert_unnamed()
    if door in ("http", "segment"):
        assert [each["index"] for each in said[0]["rejected"]] == [0, 2, 4, 5, 6, 7]
    elif door != "lake":
        assert "Left out 6 rows" in said
        # The laptop is remembered.
        send(door, pusula, monkeypatch, [event(None, "click", anonymous_id=LAPTOP, days=3)])
        assert logged_users() == OTHERS


def test_each_engine_skips_them_in_a_lake(engine, pusula, monkeypatch):
    pusula("erase-user", USER)
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    send("lake", pusula, monkeypatch, [*WEEK, event(USER, "click") | {"timestamp": LATER}])
    assert logged_users() == OTHERS | {USER: 1}


@pytest.mark.usefixtures("each_database")
def test_a_large_import_and_an_undo_bring_nothing_back(pusula, monkeypatch):
    monkeypatch.setattr(storing, "_COPIED_AT_ONCE", 1)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 1000)
    crowd = [event(USER if n % 3 else "bo", "click", seconds=n // 2, hours=1) for n in range(90)]
    load_events(pusula, MONDAY)
    load_events(pusula, [*MONDAY, *crowd[:30]])
    pusula("erase-user", USER)
    assert "Added 21 events; 12 already stored or repeated. Left out 66 rows" in load_events(pusula, [*crowd, *WEEK])
    for undone in (1, 2):
        assert logged_users() == OTHERS | {"bo": 30}
        pusula("imports", "undo", undone)
    assert logged_users() == OTHERS | {"bo": 30}
    assert_unnamed()


@pytest.mark.parametrize("door", ["http", "lake"])
def test_what_they_do_after_the_erasure_counts(pusula, monkeypatch, door):
    send(door, pusula, monkeypatch, MONDAY)
    pusula("erase-user", USER)
    new = [event(user, "click", anonymous_id=PHONE) | {"timestamp": LATER} for user in (USER, None)]
    send(door, pusula, monkeypatch, new if door == "lake" else [*MONDAY, *new])
    assert read(f"SELECT count(*), count(DISTINCT timestamp) FROM events WHERE user_id = '{USER}'") == [(2, 1)]


def test_a_retry_stays_out_though_it_has_no_time_or_one_from_a_clock_that_is_ahead(pusula):
    batch = [
        {"type": "track", "event": "click", "userId": USER, "messageId": "m1"},
        {"type": "track", "event": "click", "userId": "ahead", "timestamp": str(LATER)},
        {"type": "identify", "userId": USER, "anonymousId": PHONE},
    ]
    assert post("/v1/batch", {"batch": batch}).json()["accepted"] == 2
    for user in (USER, "ahead"):
        pusula("erase-user", user)
    assert post("/v1/batch", {"batch": batch}).json()["accepted"] == 0
    assert_unnamed()
    assert post("/v1/batch", {"batch": [batch[0] | {"messageId": "m2"}]}).json()["accepted"] == 1


@pytest.mark.usefixtures("each_database")
def test_their_events_under_a_catch_all_go_and_another_users_on_their_device_stay(pusula):
    rows = [event("out", "click", anonymous_id=each, seconds=n) for n, each in enumerate([*range(120), PHONE])]
    rows += [event(USER, "click", anonymous_id=PHONE), event("ada", "click", anonymous_id=LAPTOP)]
    load_events(pusula, rows)
    expected = logged_users() - Counter([USER, PHONE])
    for name in (USER, LAPTOP):
        pusula("erase-user", name)
    load_events(pusula, rows[-3:])
    assert logged_users() == expected
    assert_unnamed()
    assert "placeholder" in pusula.refuses("erase-user", "null")


def test_an_event_that_was_stored_as_no_ones_goes_once_it_turns_out_to_be_theirs(pusula, monkeypatch):
    store_as_0_2_0(pusula, monkeypatch, MONDAY[-1:])
    pusula("erase-user", PHONE)
    send("jsonl", pusula, monkeypatch, MONDAY[-1:])
    assert logged_users() == {}


@pytest.mark.parametrize("user", [USER, 'a "b", c', "7"])
def test_a_bad_row_that_names_them_is_not_kept(pusula, user):
    pusula("erase-user", user)
    rows = [{"user_id": each, "type": "click", "timestamp": "never", "position": 7} for each in (user, "ada")]
    assert len(post("/api/v1/events", {"events": rows}).json()["rejected"]) == 2
    assert [each["set_aside"] for each in pusula.json("imports", "list")] == [1]
    assert "ada" in pusula("imports", "set-aside", 1)


@pytest.mark.usefixtures("each_database")
def test_attributes_and_outcomes_stay_out(pusula):
    load_events(pusula, MONDAY)
    pusula("erase-user", USER)
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "kept"}))
    file = write("o.csv", f"user_id,variant,kept\n{USER},a,1\n{PHONE},b,1\nada,a,0\nbo,b,1\n")
    assert "Added 2 rows (feed@1). Left out 2 rows" in pusula("import", "outcomes", "feed", file)
    assert "Added 4 attribute values. Left out 4 rows" in pusula("import", "users", file)
    assert [each["users"] for each in pusula.json("analyze", "feed")["variants"].values()] == [1, 1]
    assert_unnamed()
    dated = write("u.csv", f"user_id,valid_from,plan\n{USER},2025-01-01,free\n{USER},2100-01-01,paid\n")
    pusula("import", "users", dated)
    assert read("SELECT value FROM attributes WHERE attribute = 'plan'") == [("paid",)]


def test_offline_rows_stay_out_only_where_the_queries_are_users(pusula):
    def left_out(kind, name, header, *options):
        file = write("rows.csv", f"{header},item_id,{'rank' if options else 'grade'}\n17,a,1\n18,a,1\n19,b,1\n")
        return pusula("import", kind, name, file, *options).count("Left out 1 row")

    for name in ("films", "searches"):
        pusula("import", "truth", name, write("t.csv", "query_id,item_id\n17,a\n18,a\n"))
    pusula("erase-user", "17", "--keep", "searches")
    truths = {"films": "query_id", "searches": "query_id", "songs": "user_id", "trec": "qid"}
    assert [left_out("truth", name, header) for name, header in truths.items()] == [1, 0, 1, 0]
    assert [left_out("run", "m", "query_id", "--truth", name) for name in truths] == [1, 0, 1, 0]


@pytest.fixture
def restored(pusula, monkeypatch):
    """A new home without the key. Gives what the restore said."""
    load_events(pusula, MONDAY)
    pusula("erase-user", USER)
    pusula("db", "backup", "backup.db")
    monkeypatch.setenv("PUSULA_HOME", "new")
    return pusula("db", "restore", "backup.db")


def test_without_the_key_nothing_on_users_is_taken_in(restored, pusula, monkeypatch):
    assert "secret.key" in restored
    with closing(sqlite3.connect("backup.db")) as backup:
        assert USER not in "".join(backup.iterdump())
    # Another erasure works, and makes a key of its own.
    pusula("erase-user", "bo")
    week = write("week.csv", pd.DataFrame(WEEK))
    for kind in ("events", "users"):
        assert "secret.key" in pusula.refuses("import", kind, week, "--skip-bad")
    assert post("/api/v1/events", {"events": [{"user_id": USER, "type": "a", "timestamp": 2e9}]}).status_code == 503
    with monkeypatch.context() as lake:
        send("lake", pusula, lake, WEEK)
        assert "secret.key" in pusula.refuses("explore")

    write("new/secret.key", Path("new/secret.key").read_text() + Path("home/secret.key").read_text())
    load_events(pusula, [*WEEK, event("bo", "click")])
    assert logged_users() == OTHERS


def test_a_lost_key_can_be_forgotten(restored, pusula):
    pusula("erase-user", "bo")
    pusula("db", "forget-lost-key")
    assert "Nothing was changed" in pusula("db", "forget-lost-key")
    load_events(pusula, [event(USER, "click"), event("bo", "click")])
    assert logged_users() == {"ada": 1, "kiosk": 1, USER: 1}


def test_erasures_move_with_the_database(pusula, postgres, monkeypatch):
    pusula("erase-user", USER)
    pusula("db", "move", url := postgres.new_database())
    monkeypatch.setenv("PUSULA_DATABASE_URL", url)
    load_events(pusula, WEEK)
    assert logged_users() == OTHERS
