import json

import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.server.app import create_app
from tests.samples import row, write

TRAVEL_OPTIONS = [
    "--experiment",
    "travel-2018",
    "--map",
    "event_id=id",
    "--map",
    "user_id=userID",
    "--map",
    "item_id=objectID",
    "--map",
    "type=eventType",
    "--map",
    "timestamp=date",
    "--map",
    "variant=recVariant",
    "--map",
    "surface=position",
    "--type",
    "impression=object_shown_in_list",
    "--type",
    "click=object_opened_from_list",
    "--type",
    "order=object_ordered",
]


@pytest.mark.usefixtures("each_database")
def test_travel_agency(pusula, shared, workspace):
    folder = shared / "travel_agency"
    pusula("experiment", "apply", folder / "experiment.yaml")
    pusula("import", "scores", folder / "offline_scores.csv", "--truth", "travel-2018")
    pusula("import", "events", folder / "events.csv.gz", *TRAVEL_OPTIONS)
    analysis = pusula.json("analyze", "travel-2018")

    expected = json.loads((folder / "expected.json").read_text())
    assert {name: arm["users"] for name, arm in analysis["variants"].items()} == expected["users"]
    assert analysis["health"]["srm_p"] == approx(expected["srm_p"], rel=1e-6)
    for metric, variants in expected["online"].items():
        for variant, numbers in variants.items():
            for name, value in numbers.items():
                assert row(analysis, metric, variant)[name] == approx(value, rel=1e-6), (metric, variant, name)
    verdict = analysis["verdict"]
    assert (verdict["state"], verdict["offline_leader"], verdict["online_leader"]) == ("reversal", "5", "6")
    assert not verdict["offline_interval"]
    ran = {cause["code"] for cause in analysis["causes"] if cause["status"] != "not_checked"}
    assert (
        {"metric_conflict", "heavy_users"}
        <= ran
        <= {"metric_conflict", "heavy_users", "objective_mismatch", "novelty_effect", "changed_over_time"}
    )
    assert all(cause["evidence"].startswith("Needs ") for cause in analysis["causes"] if cause["code"] not in ran)
    assert (len(analysis["causes"]), set(analysis["grid"]["cells"])) == (16, {"MRR", "nDCG", "AUC"})
    assert analysis["health"]["gap_days"] == []
    assert analysis["grid"]["cells"]["MRR"]["ctr"] == "reversal"
    observed = analysis["observation"]
    assert (observed["offline"]["MRR"] > 0, observed["online"]["ctr"]["outcome"]) == (True, "worse")

    client = TestClient(create_app(workspace), "http://localhost")
    assert client.get("/api/v1/experiments/travel-2018/analysis").json() == analysis
    assert "arm-5 beat arm-6 offline (MRR +28.0%) but lost online" in client.get("/experiments/travel-2018").text


def cookie_cats(pusula, shared, test=""):
    definition = f"""
        key: cats
        variants: [{{name: gate_30}}, {{name: gate_40}}]
        online: {{metric: retention_7, secondary: [retention_1, sum_gamerounds, capped]}}
        metrics: {{capped: {{type: mean, of: sum_gamerounds, cap: 99.9}}}}
        {test}
    """
    pusula("experiment", "apply", write("cats.yaml", definition))
    pusula("import", "outcomes", "cats", shared / "cookie_cats" / "cookie_cats.csv.gz", "--map", "variant=version")
    return pusula.json("analyze", "cats")


def test_cookie_cats(pusula, shared):
    analysis = cookie_cats(pusula, shared, "test: fixed")
    assert [arm["users"] for arm in analysis["variants"].values()] == [44_700, 45_489]
    assert analysis["health"]["srm_p"] == approx(0.008608, abs=5e-7)
    week = row(analysis, "retention_7", "gate_40")
    assert [week[name] for name in ("control_value", "value", "diff", "p")] == approx(
        [0.190201, 0.182000, -0.008201, 0.001557], abs=5e-7
    )
    assert week["diff_ci"] == approx([-0.013282, -0.003121], abs=5e-7)
    assert week["lift_ci"] == approx([-0.06890, -0.01664], abs=5e-6)
    others = [row(analysis, name, "gate_40")["p"] for name in ("retention_1", "sum_gamerounds", "capped")]
    assert others == approx([0.07441, 0.3759, 0.8834], abs=5e-5)
    assert "gate_40 lost to gate_30 online" in analysis["verdict"]["summary"]


def test_cookie_cats_read_sequentially(pusula, shared):
    analysis = cookie_cats(pusula, shared, "test: sequential\n        sequential_users: 5000")
    assert row(analysis, "retention_7", "gate_40")["p"] == approx(0.0833, abs=5e-5)


def test_cookie_cats_is_clear_by_default(pusula, shared):
    week = row(cookie_cats(pusula, shared), "retention_7", "gate_40")
    assert (week["p"], week["outcome"]) == (approx(0.001557 / 0.8, abs=1e-6), "worse")
