import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from tests.samples import START, event, load_events, load_offline, spec_file, write

LOOKS = np.array([1, 0.5, 0.25])


def biased_log(users=400, looks=LOOKS):
    """Each user's three items have appeals of 0.8, 0.5 and 0.2, and mostly stand in that order."""
    rng = np.random.default_rng(0)
    visit = np.arange(users * 12)
    items = np.argsort(np.arange(3) + rng.normal(0, 1, (len(visit), 3)), axis=1)
    shown = pd.DataFrame(
        {"user_id": [f"u{n // 12}" for n in visit.repeat(3)], "position": np.tile([1, 2, 3], len(visit))}
    )
    shown["timestamp"] = START + pd.to_timedelta(visit.repeat(3) % 12, "h")
    shown["item_id"] = np.array(["hit", "x", "y"])[items.ravel()]
    shown = shown.assign(type="impression", experiment="feed", variant="a", model="old")
    clicked = rng.random(items.shape) < np.array([0.8, 0.5, 0.2])[items] * looks
    return pd.concat([shown, shown[clicked.ravel()].assign(type="click")])


@pytest.mark.usefixtures("each_database")
def test_estimated_propensities_recover_the_bias_and_runs_are_scored_again(pusula):
    load_offline(pusula, old=0.1, new=0.9)
    log = biased_log()
    load_events(pusula, log)
    naive = (log.type == "click").groupby(log.position).sum()
    assert naive[3] / naive[1] < 0.15

    output = pusula("truth-from-clicks", "clicks", "--rescore", "march")
    assert "almost wholly from the traffic of old" in output
    assert "assumes" in output
    board = pusula.json("leaderboard", "clicks")
    assert board["from_clicks"]["method"] == "same pair"
    assert list(board["from_clicks"]["propensities"].values()) == approx(LOOKS, rel=0.1)
    assert list(board["evaluation"]["runs"]) == ["new", "old"]
    assert "Added 0 rows" in pusula("truth-from-clicks", "clicks", "--rescore", "march")

    for key, warned in (("feed", True), ("later", False)):
        assert (
            "only repeats the online side"
            in pusula("experiment", "apply", spec_file(key=key, offline={"truth": "clicks"}))
        ) == warned


def test_each_surface_has_its_own_propensities(pusula):
    feed = biased_log().assign(surface="feed")
    grid = biased_log(looks=1).assign(surface="grid", user_id=lambda log: "g" + log.user_id)
    load_events(pusula, pd.concat([feed, grid]))
    pusula("truth-from-clicks", "clicks")
    with Workspace(load_settings()) as workspace, workspace.database.read() as connection:
        grades = pd.read_sql("SELECT query_id, item_id, grade FROM judgments", connection)
    # Corrected for position, an item's grade is its appeal on either surface.
    means = grades.groupby([grades.query_id.str[0], "item_id"]).grade.mean()
    assert list(means) == approx([0.8, 0.5, 0.2] * 2, abs=0.04)


def test_given_propensities_weight_the_grades(pusula):
    shown = [
        event("u", "impression", item_id=item, position=n, hours=h) for h in (0, 1) for n, item in enumerate("abc", 1)
    ]
    acts = [event("u", kind, item_id=item, seconds=5) for kind, item in (("click", "a"), ("click", "b"), ("save", "b"))]
    load_events(pusula, shown + acts)
    assert "--propensities" in pusula.refuses("truth-from-clicks", "clicks")
    pusula("import", "run", "m", write("r.csv", "user,item,rank\nu,a,1\nu,b,2\nu,c,3\n"), "--truth", "march")
    pusula(
        "truth-from-clicks",
        "clicks",
        "--rescore",
        "march",
        "--propensities",
        write("p.csv", "position,propensity\n1,0.8\n2,0.2\n"),
    )
    # a: one click in 2 looks. b: a save, worth 2, in 2 × 0.25 looks. c: nothing.
    a, b, second = 1 / 2, 2 / 0.5, 1 / np.log2(3)
    ndcg = pusula.json("leaderboard", "clicks")["evaluation"]["runs"]["m"]["metrics"]["nDCG@10"]["mean"]
    assert ndcg == approx((a + b * second) / (b + a * second))
    assert "at most 1" in pusula.refuses(
        "truth-from-clicks", "x", "--propensities", write("p.csv", "position,propensity\n1,0\n")
    )
    assert "None of these impressions" in pusula.refuses("truth-from-clicks", "x", "--experiment", "nothing")
