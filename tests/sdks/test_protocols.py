import asyncio
import json

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.data.store import database, tables
from pusula.server.api import intake
from pusula.server.app import create_app
from tests import samples
from tests.samples import spec, write

WHEN = "2025-03-04T10:00:00Z"
QUERY = {
    "query_id": "s1",
    "client_id": "c1",
    "user_query": "red shoes",
    "timestamp": WHEN,
    "query_response_hit_ids": ["007", 8],
    "query_attributes": {"experiment": "feed", "variant": "a"},
}


def action(name, item, position):
    attributes = {"object": {"object_id": item}, "position": {"ordinal": position}}
    return {"action_name": name, "query_id": "s1", "client_id": "c1", "user_id": "u1", "timestamp": WHEN} | {
        "event_attributes": attributes
    }


@pytest.fixture
def api(workspace):
    return TestClient(create_app(workspace), "http://localhost")


def copied(workspace, columns):
    return samples.copied(workspace, f"SELECT {columns} FROM events ORDER BY ALL")


@pytest.mark.parametrize("way", ["lines", "array", "http"])
def test_ubi_hits_are_impressions_and_count_once(way, api, pusula, workspace):
    documents = [QUERY, action("impression", 8, 2), {"_source": action("click_through", 8, 2)}]
    for _ in range(2):
        if way == "http":
            assert api.post("/api/v1/ubi", json=documents).json()["rejected"] == []
        else:
            text = json.dumps(documents) if way == "array" else "\n".join(map(json.dumps, documents))
            pusula("import", "ubi", write("ubi.json", text))
    assert copied(workspace, "type, item_id, position, user_id, request_id, query_id, variant") == [
        ("click", "8", 2, "u1", "s1", None, None),
        ("exposure", None, None, "u1", "s1", "red shoes", "a"),
        ("impression", "007", 1, "u1", "s1", "red shoes", "a"),
        ("impression", "8", 2, "u1", "s1", "red shoes", "a"),
    ]


def test_one_bad_segment_message_never_costs_the_batch(api, workspace):
    good = {"type": "track", "event": "Product Clicked", "userId": 7, "messageId": "m1", "timestamp": WHEN}
    good["properties"] = {"product_id": "x", "variant": "blue", "type": "shoe", "revenue": 2.5}
    bad = [None, {"type": "track", "event": "x"}, good | {"properties": 3}, good | {"type": "?", "writeKey": "hush"}]
    body = json.dumps({"batch": [*bad, good], "sentAt": "2030-01-01T00:00:00Z"})
    reply = api.post("/v1/batch", content=body, headers={"content-type": "text/plain"}).json()
    assert (reply["accepted"], [each["index"] for each in reply["rejected"]]) == (1, [0, 1, 2, 3])
    assert api.post("/v1/batch", content=body).json()["duplicates"] == 1
    assert api.post("/v1/page", json={"anonymousId": "d", "timestamp": WHEN}).json()["accepted"] == 1
    assert api.post("/v1/identify", json={"anonymousId": "d", "userId": 7}).json()["success"]
    assert copied(workspace, "type, user_id, item_id, variant, value, timestamp") == [
        ("click", "7", "x", None, 2.5, 1_741_082_400_000_000),
        ("visit", "7", None, None, None, 1_741_082_400_000_000),
    ]
    with workspace.database.read() as connection:
        kept = connection.scalars(sa.select(tables.set_aside_rows.c.content)).all()
    assert (len(kept), "hush" in str(kept)) == (4, False)


def test_features_follow_an_experiments_life(api):
    def feature():
        return api.get("/api/features/any").json()["features"].get("feed")

    api.post("/api/v1/experiments", json=spec(start=None, end=None))
    assert feature() is None
    assert not api.get("/api/v1/experiments/feed/assignment?user_id=u").json()["in_experiment"]
    api.post("/api/v1/experiments", json=spec(end=None))
    assert feature()["rules"][0].items() >= {"hashVersion": 2, "weights": [0.5, 0.5], "variations": ["a", "b"]}.items()
    unchanged = {"If-None-Match": api.get("/api/features/any").headers["etag"]}
    assert api.get("/api/features/any", headers=unchanged).status_code == 304
    api.post("/api/v1/experiments/feed/decision", json={"action": "ship", "variant": "b", "reason": "It won."})
    assert api.get("/api/features/any", headers=unchanged).status_code == 200
    assert feature() == {"defaultValue": "b", "rules": []}


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("each_database", ["postgresql"], indirect=True)
def test_overload_asks_for_a_retry_and_stores_nothing(workspace, monkeypatch):
    monkeypatch.setattr(database, "_BRIEF_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(intake, "QUEUE_SECONDS", 0.1)
    api = TestClient(app := create_app(workspace), "http://localhost")
    batch = {"events": [{"timestamp": WHEN, "user_id": "u", "type": "click"}]}
    with workspace.database.write("imports"):
        busy = api.post("/api/v1/events", json=batch)
    turns, app.state.intake = app.state.intake, asyncio.Semaphore(0)
    full = api.post("/api/v1/events", json=batch)
    assert [(each.status_code, each.headers["retry-after"]) for each in (busy, full)] == [(503, "5"), (429, "5")]
    app.state.intake = turns
    assert api.post("/api/v1/events", json=batch).json()["accepted"] == 1


@pytest.mark.parametrize(
    "odd", [b"[" * 100_000 + b"]" * 100_000, b'"\xff"', b"9" * 70_000], ids=["deep", "bytes", "digits"]
)
@pytest.mark.parametrize("route", ["/api/v1/events", "/v1/batch"])
def test_what_would_stop_a_json_parser_costs_one_event(api, route, odd):
    event = {"timestamp": WHEN, "user_id": "u", "type": "click", "properties": {"x": "ODD"}}
    if route == "/v1/batch":
        event |= {"type": "track", "event": "click", "userId": "u"}
    body = json.dumps({route.rpartition("/")[2]: [event, event]}).encode()
    receipt = api.post(route, content=body.replace(b'"ODD"', odd, 1)).json()
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [0])


def test_a_ubi_query_enrols_even_if_its_impressions_came_first(api, workspace):
    api.post("/api/v1/ubi", json=[action("impression", "007", 1), action("impression", 8, 2)])
    assert api.post("/api/v1/ubi", json=QUERY).json()["duplicates"] == 2
    assert ("exposure", "a") in copied(workspace, "type, variant")


def test_a_click_is_kept_whatever_its_value_and_position_mean(workspace):
    workspace.given_settings = workspace.settings = workspace.settings.model_copy(update={"first_position": 0})
    click = {"type": "track", "event": "Product Clicked", "userId": "u"}
    batch = [click | {"properties": each} for each in ({"position": "top", "value": "red"}, {"position": 0})]
    TestClient(create_app(workspace), "http://localhost").post("/v1/batch", json={"batch": batch})
    assert copied(workspace, "position, value") == [(1, None), (None, None)]
