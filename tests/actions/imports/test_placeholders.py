"""A user id that stands for everyone who is signed out."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from pusula.actions.imports import events, spool
from pusula.data.readers import streams
from pusula.data.readers.placeholders import catch_alls
from tests.actions.imports.doors import STORING, logged_users, post, read, send, store_as_0_2_0
from tests.samples import analyse, check, event, load_events, row, spec_file, traffic, write

ZEROS = "00000000-0000-0000-0000-000000000000"
VISITORS = 120
# Each variant has 60 visitors and 5 users. In a, every fourth visitor clicks; in b, every second.
RIGHT = ({"a": 65, "b": 65}, 15 / 65, 30 / 65)


def log(word, ids=False):
    """Pairs of visitors act in the same second, so that only their anonymous ids tell their rows apart."""
    rows = []
    for number in range(VISITORS):
        variant, place = "ab"[number % 2], number // 2
        own = {"anonymous_id": f"cookie{number}", "seconds": place // 2 if word != "logged-out" else number}
        rows.append(event(word, "exposure", variant, **own))
        if place % (4 if variant == "a" else 2) == 0:
            rows.append(event(word, "click", hours=1, **own))
    rows += [event(f"u{n}", "exposure", "ab"[n % 2], anonymous_id=f"phone{n}") for n in range(10)]
    return [each | {"event_id": f"e{n}"} for n, each in enumerate(rows)] if ids else rows


@pytest.fixture
def result(pusula):
    def analysed():
        pusula("experiment", "apply", spec_file(online={"metric": "clicks_per_user"}, cuped=False))
        analysis = pusula.json("analyze", "feed")
        clicks = row(analysis, "clicks_per_user")
        users = {name: each["users"] for name, each in analysis["variants"].items()}
        return users, pytest.approx(clicks["control_value"]), pytest.approx(clicks["value"])

    return analysed


def unknown(pusula):
    pusula("experiment", "apply", spec_file(online={"metric": "clicks_per_user"}, cuped=False))
    count = check(pusula.json("analyze", "feed"), "unknown_users")["explanation"].split()[0]
    return 0 if count == "No" else int(count)


def users():
    return Counter(dict(read("SELECT user_id, count(*) FROM events GROUP BY 1")))


EXPECTED = Counter(each["anonymous_id"] if each["user_id"] == "x" else each["user_id"] for each in log("x"))


@pytest.mark.parametrize("word", ["null", "guest", "logged-out"])
@pytest.mark.parametrize("door", [*STORING, "lake"])
def test_each_visitor_is_a_user_through_every_door(pusula, monkeypatch, door, word):
    send(door, pusula, monkeypatch, log(word))
    if door != "lake":
        send(door, pusula, monkeypatch, log(word))
    assert users() == EXPECTED


@pytest.mark.parametrize("word", ["NULL", "undefined", "None", "\\N", "nan", "(not set)", ZEROS, "NA", "0", "-1"])
def test_the_usual_words(pusula, monkeypatch, word):
    monkeypatch.setattr(events, "_COPIED_AT_ONCE", 1)
    load_events(pusula, log(word))
    assert users() == EXPECTED


def test_a_lake_gives_the_right_value(pusula, monkeypatch, result):
    half = len(log("x")) // 2
    send("lake", pusula, monkeypatch, [*log(ZEROS)[:half], *log("0")[half:], event("0", "exposure", "a")])
    assert result() == RIGHT
    assert unknown(pusula) == 1


def test_each_engine_finds_the_visitors_of_a_lake(engine, pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    half = len(log("x")) // 2
    send("lake", pusula, monkeypatch, [*log(ZEROS)[:half], *log("0")[half:], *[event("null", "click")] * 9])
    assert logged_users() == EXPECTED + Counter({None: 9})


def test_a_catch_all_that_shows_itself_late_frees_the_first_visitors_too(pusula, monkeypatch):
    send("http", pusula, monkeypatch, log("guest")[:3])
    assert users() == {"guest": 3}
    send("http", pusula, monkeypatch, log("guest")[3:])
    assert users() == EXPECTED


def test_a_visitor_who_signs_in_is_one_user_and_a_real_0_keeps_its_devices(pusula):
    own = [event(user, "visit", anonymous_id=f"{user}-{n}", seconds=n) for user in ("0", "NA") for n in range(3)]
    load_events(pusula, [*log("guest"), *own, event(None, "visit", anonymous_id="0-1")])
    load_events(pusula, [event("ada", "visit", anonymous_id="cookie0")])
    found = users()
    assert (found["0"], found["NA"], found["ada"], found["cookie0"]) == (4, 3, 3, 0)


def test_an_anonymous_id_that_every_device_has_is_no_user(pusula):
    rows = [event(f"u{n}", "exposure", "a", anonymous_id="unknown") for n in range(10)]
    load_events(pusula, [*rows, event(None, "exposure", "a", anonymous_id="unknown")])
    assert (len(users()), unknown(pusula)) == (10, 1)


@pytest.mark.parametrize(
    ("partners", "expected"),
    [
        ({"x": 100, "u": 10}, {"x"}),
        ({"x": 99}, set()),
        ({"web": 900, "app": 300, "u": 4}, {"web", "app"}),
        # Everyone gets a new anonymous id with each visit.
        ({"0": 150} | {f"u{n}": 800 - 100 * n for n in range(7)}, set()),
        ({"0": 10, "bot": 90}, {"0"}),
        ({"0": 9}, set()),
    ],
)
def test_a_catch_all_has_far_more_anonymous_ids_than_a_person(partners, expected):
    assert catch_alls(partners.items()) == expected


@pytest.mark.parametrize("anonymous", [None, "NULL", ZEROS])
def test_a_file_with_no_usable_id_is_refused(pusula, anonymous):
    rows = [event("u", "click"), event("null", "click", anonymous_id=anonymous)]
    assert 'line 3, column "user_id"' in pusula.refuses("import", "events", write("e.csv", pd.DataFrame(rows)))


@pytest.mark.parametrize("door", ["http", "segment", "sql", "lake"])
def test_visitors_who_cannot_be_told_apart_withhold_the_advice(pusula, monkeypatch, door):
    known = [each | {"user_id": f"member {each['anonymous_id']}"} for each in log("x")]
    rows = [
        {name: cell for name, cell in each.items() if name != "anonymous_id"} for each in (*known, *log("null", True))
    ]
    send(door, pusula, monkeypatch, rows)
    assert unknown(pusula) == VISITORS + 45
    assert check(pusula.json("analyze", "feed"), "unknown_users")["withholds_advice"]
    assert "165 events are left out" in pusula("explore", "--metric", "clicks_per_user", "--since", "2025-03-01")
    if door != "lake":
        send(door, pusula, monkeypatch, log("null", True))
        assert unknown(pusula) == 0


@pytest.mark.parametrize(
    ("extra", "status", "withholds"),
    [
        # Against a lift of a half, three clicks decide nothing, and as many again as a variant has could.
        ([("click", None)] * 3, "ok", False),
        ([("click", None)] * 600, "warning", True),
        ([("click", "a")] * 600, "warning", True),
        # They are no part of the metric, or are those of people whom the experiment never reached.
        ([("logout", None)] * 1200, "warning", False),
        ([("click", None), ("impression", None)] * 600, "warning", False),
    ],
)
def test_advice_is_withheld_only_if_they_could_decide(pusula, extra, status, withholds):
    before = analyse(pusula, traffic(rates=(0.2, 0.3), days=(0, 14)))
    rows = [event("undefined", kind, variant, days=1, seconds=n) for n, (kind, variant) in enumerate(extra)]
    load_events(pusula, rows, "--skip-bad")
    analysis = pusula.json("analyze", "feed")
    assert analysis["provenance"]["fingerprint"] != before["provenance"]["fingerprint"]
    found = check(analysis, "unknown_users")
    assert (found["status"], found["withholds_advice"]) == (status, withholds)
    assert (analysis["verdict"]["advice"] == "ship") != withholds
    if withholds:
        pusula("experiment", "accept", "feed", "--reason", "They are our own monitors.")
        assert pusula.json("analyze", "feed")["verdict"]["advice"] == "ship"


def test_identify_with_a_placeholder_joins_no_one(pusula, monkeypatch):
    send("segment", pusula, monkeypatch, log(None))
    words = ("undefined", "anonymous")
    batch = [{"type": "identify", "userId": w, "anonymousId": f"cookie{n}"} for n in range(20) for w in words]
    post("/v1/batch", {"batch": batch}).raise_for_status()
    assert users() == EXPECTED


@pytest.mark.parametrize("word", ["null", "anonymous"])
def test_ubi_takes_the_client(pusula, word):
    documents = []
    for number in range(12):
        search = {"query_id": f"s{number}", "user_id": word, "timestamp": "2025-03-04"}
        documents += [search | {"query_response_hit_ids": ["a"]}, search | {"action_name": "click"}]
        documents[-1]["client_id"] = f"c{number}"
    pusula("import", "ubi", write("ubi.json", json.dumps(documents)))
    assert post("/api/v1/ubi", documents).json()["accepted"] == 0
    assert users() == {f"c{number}": 2 for number in range(12)}


@pytest.mark.parametrize("word", ["null", "guest"])
def test_outcomes_and_attributes_take_the_anonymous_id(pusula, word):
    rows = [{"user_id": word, "anonymous_id": f"c{n}", "variant": "ab"[n % 2], "kept": int(n < 5)} for n in range(20)]
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "kept"}))
    pusula("import", "outcomes", "feed", write("o.csv", pd.DataFrame(rows)))
    kept = row(pusula.json("analyze", "feed"), "kept")
    assert (kept["control_value"], kept["value"]) == pytest.approx((0.3, 0.2))
    pusula("import", "users", write("u.csv", pd.DataFrame(rows).drop(columns="variant")))
    assert read("SELECT count(DISTINCT user_id) FROM attributes") == [(20,)]


def test_outcomes_and_attributes_with_no_usable_id_are_refused(pusula):
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "kept"}))
    file = write("o.csv", "user_id,variant,kept\nnull,a,1\nnull,a,1\nu,b,0\n")
    assert "line 2" in pusula.refuses("import", "users", file)
    assert "--ignore user_id" in pusula.refuses("import", "outcomes", "feed", file)
    assert "Added 3 rows" in pusula("import", "outcomes", "feed", file, "--ignore", "user_id")


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize(
    ("each_database", "word", "ids"),
    [
        ("sqlite", "null", False),
        ("postgresql", ZEROS, True),
        ("postgresql", "guest", False),
        ("sqlite", "logged-out", True),
    ],
    indirect=["each_database"],
)
def test_what_0_2_0_stored_is_no_user_until_it_is_imported_again(pusula, monkeypatch, result, word, ids):
    store_as_0_2_0(pusula, monkeypatch, log(word, ids))
    store_as_0_2_0(pusula, monkeypatch, log(word, ids)[1:])
    if word != "logged-out":
        assert unknown(pusula) == VISITORS + 45
    assert result()[0] == {"a": 5, "b": 5}

    send("jsonl", pusula, monkeypatch, log(word, ids))
    assert (result(), unknown(pusula)) == (RIGHT, 0)
    assert sum(each["added"] for each in pusula.json("imports", "list")) == EXPECTED.total()
    pusula("imports", "undo", 1)
    assert (users(), unknown(pusula)) == (EXPECTED, 0)


def test_a_correction_in_many_parts_and_beside_a_mended_export_doubles_nothing(pusula, monkeypatch):
    store_as_0_2_0(pusula, monkeypatch, log("null"))
    send("csv", pusula, monkeypatch, log(None)[:50])
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 1000)
    send("csv", pusula, monkeypatch, log("null"))
    assert (users(), unknown(pusula)) == (EXPECTED, 0)
    assert sum(each["added"] for each in pusula.json("imports", "list")) == EXPECTED.total()


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("word", ["null", "NA", "guest"])
def test_the_anonymous_ids_that_0_1_0_kept_are_recovered(pusula, word):
    release = Path(__file__).parents[2] / "releases" / "0.1.0" / "pusula.db.gz"
    with closing(sqlite3.connect(write("old.db", gzip.decompress(release.read_bytes())))) as old, old:
        before = dict(old.execute("SELECT user_id, count(*) FROM events WHERE user_id LIKE 'u2_' GROUP BY 1"))
        change = "UPDATE events SET other = json_object('Anonymous ID', user_id), user_id = ? WHERE user_id LIKE 'u2_'"
        old.execute(change, [word])
    pusula("db", "restore", "old.db")
    assert len(before) == 10
    assert users().items() >= before.items()


def test_a_placeholder_is_no_item_and_no_query(pusula):
    load_events(pusula, [event("u", "click", item_id=word, query_id=word) for word in ("NULL", "NA")])
    assert read("SELECT item_id, query_id FROM events ORDER BY 1") == [("NA", "NA"), (None, None)]
