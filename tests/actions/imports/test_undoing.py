import json

import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import OFFLINE, TRUTH, analyse, load_offline, ranked, spec_file, traffic, write

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.fixture
def api(workspace):
    return TestClient(create_app(workspace), "http://localhost/api/v1")


def test_a_withdrawn_run_gives_way_to_the_one_before_and_can_come_back(pusula, api):
    def offline():
        analysis = pusula.json("analyze", "feed")
        return analysis["offline"][0]["value"], " ".join(analysis["notes"])

    load_offline(pusula, old=0.3, new=0.6)
    pusula("import", "run", "new", write("r.csv", ranked(5, 1)), "--truth", "march")
    analyse(pusula, traffic(users=30), offline=OFFLINE)
    assert offline()[0] == 1
    assert "Withdrawn: the run new@2 on march. feed will be analysed again." in pusula("imports", "undo", 4)
    assert api.get("/experiments").json()["items"][0]["out_of_date"]
    value, notes = offline()
    first = (ranked(1, 0.6).query("rank == 1").item_id == "hit").mean()
    assert (value, "withdrawn: the run new@2" in notes) == (pytest.approx(first + (1 - first) / 3), True)
    assert "(new@3)" in pusula("import", "run", "new", write("r.csv", ranked(6, 0)), "--truth", "march")
    pusula("imports", "restore", 4)
    assert offline()[0] == 1
    assert "not undone" in pusula.refuses("imports", "restore", 4)


def test_what_a_later_import_also_brought_stays(pusula, api):
    train = write("train.csv", "user,item\nu1,x\n")
    for rows in (TRUTH, TRUTH[:50]):
        pusula("import", "truth", "march", write("t.csv", rows), "--train", train)
    for more in ("", "new,AUC,0.7\n"):
        pusula("import", "scores", write("s.csv", f"model,metric,value\nold,AUC,0.6\n{more}"), "--truth", "march")
    pusula("imports", "undo", 1)
    assert "Other imports also hold the AUC scores of old@1" in pusula("imports", "undo", 3)
    pusula("worker", "--once")
    assert [each["kind"] for each in api.get("/leaderboards/march").json()["datasets"]] == [
        "training",
        "truth",
        "scores",
        "scores",
    ]
    for number in (2, 4):
        pusula("imports", "undo", number)
    assert (api.get("/leaderboards").json()["items"], api.get("/leaderboards/march").status_code) == ([], 404)


def test_without_its_outcomes_an_experiment_counts_its_events_again(pusula):
    before = analyse(pusula, traffic(users=60))
    said = pusula(
        "import", "outcomes", "feed", write("o.csv", "user_id,variant,clicks,impressions\nu,a,1,2\nv,b,1,3\n")
    )
    assert "no longer from its events. To take that back, undo the import." in said
    assert pusula.json("analyze", "feed")["variants"]["a"]["users"] == 1
    pusula("imports", "undo", 2)
    assert pusula.json("analyze", "feed")["online"] == before["online"]


def test_a_column_can_be_left_unread(pusula, api):
    events = write("e.jsonl", json.dumps({"timestamp": "2025-03-04", "user": "u", "type": "click", "value": "n/a?"}))
    assert "no column" in pusula.refuses("import", "users", write("u.csv", "user,plan\nu,x\n"), "--ignore", "mail")
    assert "Added 1 event" in pusula("import", "events", events, "--ignore", "value")
    assert "Types read: click 1." in api.get("/imports").json()["items"][0]["notes"]
    pusula("experiment", "apply", spec_file())
    said = pusula("import", "outcomes", "feed", write("o.csv", "variant,mail,n\na,x@y.z,1\n"), "--ignore", "mail")
    assert ("Metrics: n." in said, "mail" in said) == (True, False)


def test_a_set_aside_event_keeps_all_that_was_sent_and_arrivals_follow_batches(api):
    good = {"timestamp": "2025-03-04", "user_id": "u", "type": "click", "event_id": "1"}
    bad = [good | {"timestamp": "never", "basket": {"size": 2}}, good | {"user_id": "v", "platform": "ios"}]
    times = []
    for batch in ([good], bad):
        api.post("/events", json={"events": batch}).raise_for_status()
        times.append(api.get("/imports").json()["items"][0]["received_at"])
    assert [json.loads(row["content"]) for row in api.get("/imports/1/set-aside").json()["items"]] == bad
    assert times[0] < times[1]
