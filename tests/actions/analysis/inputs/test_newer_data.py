from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import OFFLINE, analyse, exposed, load_events, load_offline, ranked, write


def is_marked(pusula):
    return pusula.json("experiment", "list")["items"][0]["out_of_date"]


def test_an_import_an_undo_and_a_restoration_mark_a_result_until_it_is_computed_again(each_database, pusula, workspace):
    client = TestClient(create_app(workspace), "http://localhost")
    load_offline(pusula, old=0.3, new=0.6)
    analyse(pusula, exposed("a", 5) + exposed("b", 5), offline=OFFLINE)
    for step in (
        lambda: load_events(pusula, exposed("a", 3, "late")),
        lambda: client.post("/data/imports/5/undo"),
        lambda: client.post("/data/imports/3/undo"),
        lambda: client.post("/data/imports/3/restore"),
    ):
        assert not is_marked(pusula)
        step()
        assert (is_marked(pusula), "This result is out of date" in client.get("/experiments/feed").text) == (True, True)
        pusula("job", "run", "analysis")


def test_other_data_and_events_that_arrive_by_themselves_mark_nothing(pusula, workspace):
    analyse(pusula, exposed("a", 5) + exposed("b", 5))
    load_events(pusula, exposed("a", 3, "later", days=60))
    pusula("import", "run", "other", write("run.csv", ranked(0, 0.5)), "--truth", "april")
    click = {"timestamp": "2025-03-04T10:00:00Z", "user_id": "a1", "type": "click"}
    reply = TestClient(create_app(workspace), "http://localhost").post("/api/v1/events", json={"events": [click]})
    assert (reply.json()["accepted"], is_marked(pusula)) == (1, False)
