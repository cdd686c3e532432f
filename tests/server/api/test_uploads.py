import gzip

import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import spec_file


@pytest.fixture
def api(workspace):
    return TestClient(create_app(workspace), "http://localhost/api/v1")


def test_a_training_pipeline_posts_its_results(api, pusula):
    truth = api.post("/uploads/truth?name=march", content=gzip.compress(b"user;item\nu1;a\nu2;b\n"))
    assert truth.json()["versions"] == ["march@1"]
    run = {"file": ("run.jsonl", b'{"user": "u1", "items": ["x", "a"]}\n')}
    assert api.post("/uploads/run?model=old&truth=march", files=run).json()["added"] == 2
    scores = "model,metric,value\nnew,MRR,0.5\n"
    assert api.post("/uploads/scores?truth=march", content=scores).json()["added"] == 1
    pusula("experiment", "apply", spec_file(offline={"truth": "march", "metric": "MRR"}))
    (row,) = pusula.json("analyze", "feed")["offline"]
    assert (row["control_value"], row["value"]) == (0.25, 0.5)


def test_a_bad_file_names_its_line_and_an_import_can_be_undone(api):
    events = "timestamp,user,type\n2025-03-04,u,click\nnever,u,click\n"
    refused = api.post("/uploads/events", content=events)
    assert (refused.status_code, "line 3" in refused.json()["error"]["message"]) == (422, True)
    import_id = api.post("/uploads/events?skip_bad=true", content=events).json()["import_id"]
    assert api.post("/erasures", json={"user_id": "u", "dry_run": True}).json()["removed"]["events"] == 1
    assert [api.post(f"/imports/{import_id}/undo").status_code for _ in range(2)] == [200, 409]
