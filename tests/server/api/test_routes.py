import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from pusula_jobs.worker import Worker
from tests.samples import load_offline, spec, spec_file

pytestmark = pytest.mark.usefixtures("each_database")

CLICK = {"timestamp": "2025-03-04T10:00:00Z", "user_id": "u", "type": "click"}


@pytest.fixture
def api(workspace):
    return TestClient(create_app(workspace), "http://localhost/api/v1")


def test_a_file_and_a_request_register_the_same_experiment(api, pusula):
    least = {"key": "feed", "start": "2025-03-03", "variants": [{"name": 0}, {"name": "007"}]}
    assert api.post("/experiments", json=least).status_code == 201
    assert "unchanged" in pusula("experiment", "apply", spec_file(**least, end=None, test="hybrid"))
    stored = api.get("/experiments/feed").json()
    assert (stored["status"], [v["name"] for v in stored["spec"]["variants"]]) == ("running", ["0", "007"])
    assert api.post("/experiments", json=stored["spec"]).json()["result"] == "unchanged"


def test_an_experiments_life(api, workspace):
    api.post("/experiments", json=spec(end=None))
    assert api.get("/experiments/feed/analysis").status_code == 404
    changed = spec(end=None, test="sequential")
    assert api.post("/experiments", json=changed).json()["error"]["code"] == "conflict"
    assert (
        api.post("/experiments", json=changed, params={"amend": "daily looks"}).json()["changes"][0]["kind"]
        == "amended"
    )

    api.post("/events", json={"events": [{**CLICK, "type": "exposure", "experiment": "feed", "variant": "b"}, CLICK]})
    Worker(workspace).tick()
    assert api.get("/experiments/feed/analysis").json()["variants"]["b"]["users"] == 1
    assert api.post("/experiments/feed/stop").json()["status"] == "stopped"
    decided = api.post("/experiments/feed/decision", json={"action": "keep_control", "reason": "no gain"}).json()
    assert (decided["status"], decided["decision"]["reason"]) == ("decided", "no gain")
    assert api.get("/job-runs").json()["items"][0]["status"] == "done"


def test_one_bad_event_never_costs_the_others(api):
    bad = [
        {**CLICK, "timestamp": "soon"},
        "click",
        {"type": "click"},
        {**CLICK, "user_id": "a\x00"},
        {**CLICK, "position": 0},
        {},
    ]
    good = [{**CLICK, "event_id": 1, "device": {"os": "x"}}, {"Timestamp": 1741082400, "userId": 7, "type": "save"}]
    receipt = api.post("/events", json={"events": [*bad, *good, good[0]]}).json()
    assert (receipt["accepted"], receipt["duplicates"]) == (2, 1)
    assert [each["index"] for each in receipt["rejected"]] == list(range(len(bad)))
    assert receipt["rejected"][0]["reason"].lower().startswith('timestamp: "soon" is not a time')
    assert api.post("/events", json={"events": good}).json() == {"accepted": 0, "duplicates": 2, "rejected": []}
    assert api.post("/events", json={"events": []}).json()["accepted"] == 0

    (record,) = api.get("/imports").json()["items"]
    page = api.get(f"/imports/{record['id']}/set-aside", params={"limit": 4}).json()
    assert (len(page["items"]), page["next_offset"]) == (4, 4)


def test_a_list_sent_as_one_event_is_an_impression_for_each_item(api):
    shown = {**CLICK, "type": "impression", "event_id": "1", "items": ["a", "b", {"item_id": "c", "position": 9}]}
    receipt = api.post("/events", json={"events": [shown, shown, {**shown, "timestamp": "soon"}]}).json()
    assert (receipt["accepted"], receipt["duplicates"], [each["index"] for each in receipt["rejected"]]) == (3, 3, [2])


def test_the_worker_keeps_a_leaderboard_current(api, pusula, workspace):
    for rates, order in (({"old": 0.5, "new": 0.2}, ["old", "new"]), ({"old": 0.5, "new": 0.9}, ["new", "old"])):
        load_offline(pusula, **rates)
        Worker(workspace).tick()
        assert list(api.get("/leaderboards/march").json()["evaluation"]["runs"]) == order
    assert api.get("/leaderboards").json()["items"] == ["march"]


def test_shared_metrics(api):
    assert api.post("/metrics", json={"metrics": {"orders": {"type": "mean", "of": "order"}}}).json() == {
        "changed": ["orders"]
    }
    assert {"ctr", "orders"} <= set(api.get("/metrics").json())


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/experiments/nothing", None, 404, 'no experiment "nothing"'),
        ("GET", "/experiments/a%00b/analysis", None, 404, "no experiment"),
        ("GET", "/leaderboards/x", None, 404, "no leaderboard"),
        ("GET", f"/imports/{10**30}/set-aside", None, 404, "no import"),
        ("GET", "/imports?limit=0", None, 422, "limit"),
        ("GET", "/nowhere", None, 404, "Not Found"),
        ("POST", "/experiments", {"key": "x"}, 422, "variants: this field is required"),
        ("POST", "/events", {"events": 3}, 422, "events"),
    ],
)
def test_errors_have_one_shape(api, method, path, body, status, words):
    reply = api.request(method, path, json=body)
    assert reply.status_code == status
    assert words in reply.json()["error"]["message"]


def test_pages_of_other_sites_are_kept_out(api):
    assert api.get("/experiments", headers={"host": "shop.example"}).status_code == 403
    assert api.post("/experiments", json=spec(), headers={"origin": "http://shop.example"}).status_code == 403
    assert api.post("/experiments", json=spec(), headers={"origin": "http://localhost"}).status_code == 201


def test_openapi_types_every_reply(api):
    document = api.get("http://localhost/openapi.json").json()
    replies = [op["responses"][min(op["responses"])] for path in document["paths"].values() for op in path.values()]
    assert all(reply["content"].get("application/json", {"schema": "a file"})["schema"] for reply in replies)
    assert {"verdict", "health", "online", "offline"} <= set(
        document["components"]["schemas"]["Analysis"]["properties"]
    )
