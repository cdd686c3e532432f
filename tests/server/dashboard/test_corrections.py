"""What a page says after a mistake, or a correction."""

import json

import pytest
from fastapi.testclient import TestClient

from pusula.actions.foresight.planning.profile import refresh_traffic
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.samples import TWO, analyse, event, exposed, load_events, spec_file, traffic, write


@pytest.fixture
def client(workspace):
    return TestClient(create_app(workspace), "http://localhost")


def test_the_forms_duration_is_that_of_its_surface(pusula, workspace, client):
    load_events(pusula, traffic())
    refresh_traffic(workspace, utc_now())
    form = {"key": "k", "variant_name": ["a", "b"], "expected_lift": "5"}
    pages = {name: client.get("/register", params=form | {"surface": name}).text for name in ("home", "all", "hoem")}
    expected = pusula.json("plan", "--lift", "5%", "--surface", "home")["summary"]
    assert (expected in pages["home"], expected in pages["all"]) == (True, False)
    assert "Did you mean home?" in pages["hoem"]


def test_new_outcomes_mark_the_result_and_withdrawing_the_last_removes_it(pusula, client):
    pusula(
        "experiment",
        "apply",
        write("e.json", json.dumps({"key": "gate", "variants": TWO, "online": {"metric": "won"}})),
    )
    pusula("import", "outcomes", "gate", write("o.csv", "variant,won\n" + "a,0\na,1\nb,1\nb,0\n" * 30))
    pusula("analyze", "gate")
    pusula("import", "outcomes", "gate", write("o.csv", "user_id,variant,won\nu,a,0\nv,b,1\n"))
    assert "This result is out of date" in client.get("/experiments/gate").text
    for number in (2, 1):
        pusula("imports", "undo", number)
    assert pusula.json("experiment", "list")["items"][0]["verdict"] is None


def test_undo_promises_the_rows_that_go(pusula, client):
    load_events(pusula, exposed("a", 100))
    load_events(pusula, exposed("a", 40))
    assert "60 rows will be removed" in client.get("/data/imports/1").text
    assert "60 rows were removed" in pusula("imports", "undo", 1)


def test_a_late_stop_and_a_lost_variant_are_told(pusula):
    analyse(pusula, [*exposed("a", 3), *exposed("b", 4)], end=None)
    renamed = spec_file(end=None, variants=[TWO[0], {"name": "c", "model": "new"}])
    said = pusula("experiment", "apply", renamed, "--dry-run")
    assert ('4 users entered as "b"' in said, "model:" in said) == (True, False)
    pusula("experiment", "stop", "feed", "--at", "2025-03-10")
    assert "its stop at 2025-03-10 was recorded only at" in pusula.json("analyze", "feed")["notes"][0]


def test_a_field_inside_an_object_is_a_segment(pusula, client):
    rows = [event(f"u{n}", "exposure", "ab"[n % 2], ctx={"app": {"os": "ios" if n < 3 else "web"}}) for n in range(8)]
    pusula("import", "events", write("e.jsonl", "\n".join(json.dumps(row, default=str) for row in rows)))
    pusula("experiment", "apply", spec_file(segments=["ctx.app.os"]))
    values = pusula.json("analyze", "feed")["segments"][0]["values"]
    assert {each["value"]: each["users"] for each in values} == {"ios": 3, "web": 5}
    pusula("experiment", "apply", spec_file(segments=["os"]))
    pusula("analyze", "feed")
    assert "No user has a value for os" in client.get("/experiments/feed/segments").text
