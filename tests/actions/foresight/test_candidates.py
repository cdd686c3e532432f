import html
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from benchmarks import mechanisms
from benchmarks.worlds import World
from pusula.actions.foresight.candidates.boards import Setup, compare_candidates
from pusula.actions.foresight.replay.result import Contest
from pusula.methods.verdicts.sides import Outcome
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.postgres import postgresql_only
from tests.samples import START, TRUTH, event, load_events, load_labelled_for_old, ranked, spec_file, traffic, write


@pytest.mark.parametrize(
    "code", ["leakage", "popularity_bias", "cutoff_mismatch", "seen_items", "population_shift", None]
)
def test_a_planted_cause_is_warned_of_before_the_test_and_a_sound_win_is_not(code, tmp_path):
    world = World(3)
    (mechanisms.PLANTED[code][-1] if code else mechanisms.CLEAN[0])(world, 1)
    found = world.assess(tmp_path)
    assert code in [each.code for each in found.found] if code else found.warnings == []
    assert found.advice.startswith(("Do not test", "Doubt") if code else "It is worth a test")
    assert [need.design for need in found.needs] == ["ab", "interleaving"]


@pytest.fixture
def board(pusula):
    pusula("import", "truth", "march", write("truth.csv", TRUTH.assign(timestamp=START - timedelta(days=30))))
    for model, rate, until in (
        ("old", 0.3, "2025-01-01"),
        ("new", 0.7, "2025-01-01"),
        ("leaky", 0.9, "2025-02-20"),
        ("poor", 0.05, "2025-01-01"),
    ):
        pusula(
            "import",
            "run",
            model,
            write("r.csv", ranked(len(model), rate)),
            "--truth",
            "march",
            "--trained-until",
            until,
        )


@pytest.mark.usefixtures("board")
def test_with_no_events_it_says_what_it_could_not_check_and_registering_warns_alike(pusula):
    assert "Choose one of" in pusula.refuses("candidates", "march")
    found = {each["model"]: each for each in pusula.json("candidates", "march", "--production", "old")["candidates"]}
    assert [(name, each["design"]) for name, each in found.items()] == [
        ("new", "interleaving"),
        ("leaky", None),
        ("poor", None),
    ]
    assert re.search(r"[1-5] of 7 checks could run", found["new"]["advice"])
    assert (found["new"]["replay"], found["new"]["forecast"]["lift"], found["new"]["needs"]) == (None, None, [])
    variants = [{"name": "a", "model": "old"}, {"name": "b", "model": "leaky"}]
    said = pusula("experiment", "apply", spec_file(variants=variants, offline={"truth": "march"}, start=None, end=None))
    assert found["leaky"]["warnings"][0] in said


@postgresql_only
@pytest.mark.usefixtures("each_database", "board")
def test_the_page_is_set_up_kept_by_the_worker_and_leads_to_the_form(pusula, workspace):
    load_events(pusula, traffic())
    pusula("worker", "--once")
    client, address = TestClient(create_app(workspace), "http://localhost"), "/leaderboard/candidates?truth=march"
    assert "No experiment shows which model is in production" in client.get(address).text
    assert (
        "This is out of date"
        in client.post(address, data={"truth": "march", "production": "old", "surface": "home"}).text
    )
    pusula("worker", "--once")
    page = client.get(address).text
    assert ("Against old on home" in page, "new is worth a test" in page, "out of date" in page) == (True, True, False)
    links = [html.unescape(each) for each in re.findall(r'href="(/register[^"]+)"', page)]
    form = client.get(next(each for each in links if "leaky-ab" in each)).text
    assert all(
        words in form for words in ("It can be registered", "model: leaky", "surface:", "Leakage: leaky was trained")
    )
    asked = {"truth": "march", "production": "old", "surface": "home"}
    advice = [each["advice"] for each in client.post("/api/v1/candidates", json=asked).json()["candidates"]]
    assert advice == [each["advice"] for each in client.get(f"{address}&export=candidates&format=json").json()["rows"]]


def test_a_copy_of_production_does_not_win_on_a_log_that_explores(pusula):
    """Half of the users were shown a poor item at random, so both runs beat the log."""
    rng, users, events = np.random.default_rng(0), [f"u{n}" for n in range(2000)], []
    for user in users:
        item = ("hit", "x")[rng.integers(2)]
        events += [event(user, "impression", item_id=item, position=1, propensity=0.5)]
        events += [event(user, "click", item_id=item, seconds=5)] * int(rng.random() < {"hit": 0.4, "x": 0.1}[item])
    load_events(pusula, events)
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    for model, item, served in (("old", "hit", users), ("copy", "hit", users), ("half", "x", users[:900])):
        run = pd.DataFrame({"query_id": served, "item_id": item, "rank": 1})
        pusula("import", "run", model, write("r.csv", run), "--truth", "march")
    found = pusula.json("candidates", "march", "--production", "old")
    contests = {each["model"]: each["against_the_log"] for each in found["candidates"]}
    assert {model: (each["against"], each["outcome"]) for model, each in contests.items()} == {
        "copy": ("old", "unclear"),
        "half": ("old", "worse"),
    }
    assert [note[:14] for note in found["notes"] if "no list for" in note] == ["Replay of half"]


def test_a_huge_lead_with_no_training_time_is_doubted_and_a_loser_is_named(pusula):
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    for model, rate in (("old", 0.02), ("undated", 0.99)):
        pusula("import", "run", model, write("r.csv", ranked(1, rate)), "--truth", "march")
    for models, words in ((("old", "undated"), "leakage was not checked"), (("undated", "old"), "old trails undated")):
        fields = {"key": models[0], "variants": [{"name": each} for each in models], "start": None, "end": None}
        assert words in pusula("experiment", "apply", spec_file(**fields, offline={"truth": "march", "metric": "MRR"}))


def test_a_win_on_the_log_does_not_clear_a_model_that_may_have_leaked(pusula, workspace):
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    for model, rate in (("old", 0.02), ("undated", 0.99)):
        pusula("import", "run", model, write("r.csv", ranked(1, rate)), "--truth", "march")
    setup = Setup(truth="march", production="old", offline_metric="MRR")
    (found,) = compare_candidates(workspace, setup, utc_now()).candidates
    won = Contest(
        run="undated",
        against=None,
        diff=0.1,
        diff_ci=(0.05, 0.15),
        outcome=Outcome.BETTER,
        winner="undated",
        reason=None,
    )
    assert not replace(found, against_the_log=won).is_advised
    assert replace(found, against_the_log=won, causes=[]).is_advised


def test_a_candidate_whose_items_have_no_grade_is_not_turned_down(pusula):
    load_labelled_for_old(pusula)
    pusula("import", "run", "odd", write("odd.csv", ranked(0, 1)), "--truth", "labels")
    found = {each["model"]: each for each in pusula.json("candidates", "labels", "--production", "old")["candidates"]}
    assert [(name, each["outcome"], each["offline"]["outcome"], each["design"]) for name, each in found.items()] == [
        ("new", "unsettled", "unsettled", "interleaving"),
        ("turned", "worse", "worse", None),
    ]
    first_cause = found["new"]["causes"][0]
    assert (first_cause["code"], first_cause["status"]) == ("unjudged_items", "found")
    assert "unjudged items" in found["new"]["forecast"]["reason"]


def test_unjudged_items_that_could_hide_a_gain_are_named_though_the_runs_are_level(pusula):
    """Both have one hit. The other item is a miss for old, and unjudged for new."""
    queries = range(30)
    rows = "".join(f"q{n},hit,1\nq{n},miss,0\n" for n in queries)
    pusula("import", "truth", "labels", write("t.csv", f"query,item,grade\n{rows}"))
    for model, second in (("old", "miss"), ("new", "fresh")):
        rows = "".join(f"q{n},hit,1\nq{n},{second},2\n" for n in queries)
        pusula("import", "run", model, write("r.csv", f"query,item,rank\n{rows}"), "--truth", "labels")
    (found,) = pusula.json("candidates", "labels", "--production", "old")["candidates"]
    assert (found["outcome"], found["needs_labels"], found["design"]) == ("unclear", True, "interleaving")


def test_the_offline_side_has_only_possible_values_in_its_intervals(pusula):
    """Student's interval for six losses of 1 and two ties is −1.137 to −0.363."""
    pusula("import", "truth", "march", write("truth.csv", TRUTH[:8]))
    for model, hits in (("old", 7), ("new", 1)):
        rows = "".join(f"u{n},{'hit' if n < hits else 'x'},1\n" for n in range(8))
        pusula("import", "run", model, write("r.csv", f"query,item,rank\n{rows}"), "--truth", "march")
    (found,) = pusula.json("candidates", "march", "--production", "old")["candidates"]
    assert found["offline"]["diff_ci"] == pytest.approx([-1, -0.363], abs=5e-4)
