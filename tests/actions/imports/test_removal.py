import json

import pandas as pd
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.actions.imports import events
from pusula.actions.imports.aliases import join_users
from pusula.actions.imports.removal import ErasureRequest, erase_user
from pusula.data.sources import pieces
from pusula.data.store import tables
from pusula.server.app import create_app
from pusula.times import day_number
from tests.samples import OFFLINE, START, analyse, copied, event, load_events, load_offline, traffic, write


def results(pusula):
    analysis = pusula.json("analyze", "feed")
    return analysis["variants"], [(row["metric"], pytest.approx(row["value"])) for row in analysis["online"]]


@pytest.mark.usefixtures("each_database")
def test_an_undo_leaves_what_the_other_imports_alone_would_have(pusula, monkeypatch):
    monkeypatch.setattr(events, "_COPIED_AT_ONCE", 1)
    log = traffic(users=100, days=(0, 14)).sort_values("timestamp")
    first, second = log[: len(log) * 2 // 3], log[len(log) // 3 :]
    analyse(pusula, second)
    alone = results(pusula)
    pusula("imports", "undo", 1)
    load_events(pusula, first)
    load_events(pusula, second)
    assert results(pusula) != alone
    assert "Other imports also hold" in pusula("imports", "undo", 2)
    assert results(pusula) == alone
    assert "Added 0 events" in load_events(pusula, second)
    assert "already undone" in pusula.refuses("imports", "undo", 2)


@pytest.mark.usefixtures("each_database")
def test_an_erased_user_is_in_no_table_and_no_file(pusula, workspace):
    user, device = "zeynep-4471", "phone-9902"
    log = traffic(users=60).replace({"user_id": {"u1": user, "u2": device}})
    load_offline(pusula, old=0.3, new=0.6)
    pusula("import", "truth", "other", write("t.csv", f"user,item\n{user},a\nu3,b\n"))
    pusula("import", "users", write("u.csv", f"user,plan\n{user},free\nu3,paid\n"))
    join_users(workspace, [(device, user), ("kiosk", user), ("kiosk", "u3")])
    load_events(pusula, [event("kiosk", "visit"), {**event(user, "click"), "timestamp": "never"}], "--skip-bad")
    before = analyse(pusula, log, offline=OFFLINE, segments=["plan"])
    load_events(pusula, [*log.to_dict("records"), {**log.iloc[0], "user_id": "newcomer"}])
    theirs = int(log.user_id.isin([user, device]).sum())

    assert f"events: {theirs}" in pusula("erase-user", user, "--dry-run")
    assert "offline rows" not in pusula("erase-user", user, "--dry-run", "--keep", "other")
    said = pusula("erase-user", user)
    assert all(part in said for part in (f"events: {theirs}", "rows set aside: 1", "offline rows of other: 1"))

    with workspace.database.read() as connection:
        everything = repr([connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables])
    assert "kiosk" in everything
    files = b"".join(path.read_bytes() for path in workspace.home.rglob("*") if path.is_file())
    parquet = "".join(pd.read_parquet(path).to_csv() for path in workspace.home.rglob("*.parquet"))
    for name in (user, device):
        assert name not in everything + parquet
        assert name.encode() not in files
    # Undoing the first import hands its events to the second, which must have lost the user too.
    pusula("imports", "undo", pusula.json("imports", "list")[1]["id"])
    assert copied(workspace, "SELECT count(*) FROM events") == [(len(log) - theirs + 2,)]
    assert copied(workspace, "SELECT count(*) FROM events WHERE user_id = 'kiosk'") == [(1,)]
    assert user not in json.dumps(after := pusula.json("analyze", "feed"))
    assert after["variants"] != before["variants"]
    assert "nothing" in pusula("erase-user", user)


@pytest.mark.usefixtures("each_database")
def test_an_import_of_nothing_new_still_keeps_its_events_through_anothers_undo(pusula):
    clicks = [event("u", "click", seconds=s) for s in range(3)]
    for rows in (clicks, clicks[:2], clicks[:2]):
        load_events(pusula, rows)
    assert [each["added"] for each in pusula.json("imports", "list")] == [0, 3]
    assert "also hold 2 events" in pusula("imports", "undo", 1)


@pytest.mark.parametrize(
    "user", ["".join(map(str, range(140)))[:300], "two\nlines", 'a "b", c\\', "é" * 40_000], ids=range(4)
)
@pytest.mark.usefixtures("each_database")
def test_any_id_that_can_be_stored_can_be_erased(pusula, workspace, user):
    rows = [event(each, "click") for each in (user, f"x{user}")]
    lines = [json.dumps(each, default=str) for each in (*rows, {**rows[0], "timestamp": "never"})]
    api = TestClient(create_app(workspace), "http://localhost/api/v1")
    for erase in (
        lambda: pusula("erase-user", user),
        lambda: api.post("/erasures", json={"user_id": user}).raise_for_status(),
    ):
        pusula("import", "events", write("e.jsonl", "\n".join(lines)), "--skip-bad")
        erase()
        assert copied(workspace, "SELECT user_id FROM events") == [(f"x{user}",)]
        assert not any(each["set_aside"] for each in pusula.json("imports", "list"))


@pytest.mark.usefixtures("each_database")
def test_a_user_with_very_many_ids_can_be_erased(pusula, workspace):
    """They are more than a statement of SQLite's can have parameters."""
    devices = 33_000
    analyse(pusula, [event("u", "visit", anonymous_id=f"d{n}") for n in range(devices)])
    load_events(
        pusula, [event("d7", "click"), event("v", "click"), event("d9", "click", timestamp="never")], "--skip-bad"
    )
    said = pusula("erase-user", "u")
    assert all(part in said for part in (f"events: {devices + 1:,}", f"joined ids: {devices:,}", "rows set aside: 1"))
    assert copied(workspace, "SELECT user_id FROM events") == [("v",)]


def test_an_erasure_rebuilds_only_the_days_that_it_touches(pusula, workspace, monkeypatch):
    monkeypatch.setattr(pieces, "_SMALL_ROWS", 1)
    visit = [event("guest", kind, days=5, hours=12, item_id="1") for kind in ("impression", "click")]
    analyse(pusula, [*traffic(users=100, days=(0, 14)).to_dict("records"), *visit])

    def files(folder):
        return {path.name for path in (workspace.copy.folder / folder).glob("*.parquet")}

    copies, summaries = files("events"), files("summaries")
    pusula("erase-user", "guest")
    pusula("analyze", "feed")
    # That day's impressions and its other events. The next day's clicks may be tied to that day's impressions.
    assert (len(copies), len(files("events") - copies)) == (28, 2)
    rebuilt = {int(name.split(".")[1]) - day_number(START.date()) for name in files("summaries") - summaries}
    assert rebuilt == {5, 6}


def test_the_next_command_finishes_an_erasure_that_was_killed(pusula, workspace, monkeypatch):
    def files_with_the_user():
        files = (path for path in workspace.home.rglob("*.parquet") if b"killed-user" in path.read_bytes())
        return len(list(files))

    def die(*_):
        raise SystemExit

    load_events(pusula, [event("killed-user", "click"), event("bob", "click")])
    copied(workspace, "SELECT * FROM events")
    monkeypatch.setattr(workspace.copy, "erase", die)
    with pytest.raises(SystemExit):
        erase_user(workspace, ErasureRequest(user_id="killed-user"))
    assert files_with_the_user() > 0
    assert "nothing" in pusula("erase-user", "killed-user", "--dry-run")
    assert files_with_the_user() == 0
    assert copied(workspace, "SELECT user_id FROM events") == [("bob",)]
