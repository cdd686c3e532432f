"""Splits, the leakage audit and the stored leaderboard."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from tests.samples import TRUTH, load_events, load_offline, ranked, traffic, write

LOG = """user,item,type,timestamp
ann,a,click,2025-03-01
ann,b,click,2025-03-02
bob,a,click,2025-03-03
bob,z,impression,2025-03-03
bob,c,click,2025-03-04
ann,c,click,2025-03-10
ann,c,save,2025-03-11
ann,a,save,2025-03-11
cem,d,click,2025-03-12
"""


def sides(pusula, *options, log=LOG):
    pusula("split", write("log.csv", log), "--out", "out", *options)
    train, truth = (pd.read_csv(f"out/{name}.csv") for name in ("train", "truth"))
    return sorted(zip(train.query_id, train.item_id, strict=True)), {
        (r.query_id, r.item_id): r.grade for r in truth.itertuples()
    }


def leakage(report):
    return {check["code"]: (check["status"], check["count"]) for check in report["leakage"]}


def test_time_split(pusula):
    train, truth = sides(pusula, "--test-from", "2025-03-10")
    assert train == [("ann", "a"), ("ann", "b"), ("bob", "a"), ("bob", "c")]
    assert truth == {("ann", "c"): 2, ("cem", "d"): 1}
    protocol = json.loads(Path("out/protocol.json").read_text())
    assert (protocol["method"], protocol["test_from"], protocol["grades"]) == (
        "time",
        "2025-03-10T00:00:00Z",
        {"click": 1, "save": 2},
    )
    assert leakage(pusula.json("audit", "out/truth.csv", "--train", "out/train.csv")) == {
        "shared_pairs": ("clear", 0),
        "future_training": ("clear", 0),
        "cold_users": ("found", 1),
        "cold_items": ("found", 1),
    }


def test_split_options(pusula):
    cut = ("--test-from", "2025-03-10")
    assert sides(pusula, *cut, "--keep-repeats", "--drop-cold-users")[1] == {("ann", "a"): 2, ("ann", "c"): 2}
    assert sides(pusula, *cut, "--grade", "click=3", "--until", "2025-03-12")[1] == {("ann", "c"): 3}
    assert sides(pusula, "--test-share", "50%")[1] == {("ann", "c"): 2, ("cem", "d"): 1}


def test_leave_last_out_leaks_the_future_and_the_audit_says_so(pusula):
    _, truth = sides(pusula, "--method", "leave-last-out")
    assert truth == {("ann", "c"): 2, ("bob", "c"): 1}
    # Ann's later save of a, and Cem's click, come after Bob's held-out click.
    assert leakage(pusula.json("audit", "out/truth.csv", "--train", "out/train.csv"))["future_training"] == ("found", 2)


def test_a_random_split_is_seeded_disjoint_and_blind_to_row_order(pusula):
    log = traffic(users=100)[["user_id", "item_id", "type"]]
    train, truth = sides(pusula, "--method", "random", log=log)
    assert (train, truth) == sides(pusula, "--method", "random", log=log[::-1])
    assert truth != sides(pusula, "--method", "random", "--seed", 1, log=log)[1]
    assert set(train).isdisjoint(truth)
    assert len(truth) / (len(truth) + len(set(train))) == approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        ("user,item\nu,a\n", [], "needs a timestamp column"),
        (LOG, ["--test-from", "2026-01-01"], "leaves the ground truth empty"),
        (LOG, ["--grade", "buy=1"], "No interaction has the type buy"),
        (LOG, ["--test-share", "2"], "between 0 and 1"),
    ],
)
def test_a_split_that_cannot_be_made(pusula, log, options, words):
    assert words in pusula.refuses("split", write("log.csv", log), "--out", "out", *options)
    assert not Path("out").exists()


def test_audit_of_runs(pusula):
    truth = write(
        "truth.csv", "user,item,grade,timestamp\nann,a,1,2025-03-10\nann,b,0,2025-03-10\nbob,a,1,2025-03-20\n"
    )
    train = write("train.csv", "user,item,timestamp\nann,a,2025-03-01\nbob,x,2025-03-01\n")
    run = write("r.csv", "user,item,rank\nann,a,1\nann,late,2\nbob,late,1\nbob,x,2\n")
    items = write("items.csv", "item_id,released\nlate,2025-03-15\n")
    report = pusula.json("audit", truth, run, "--train", train, "--items", items, "--trained-until", "r.csv=2025-03-11")
    found = leakage(report)
    assert (found["shared_pairs"], found["unreleased_items"]) == (("found", 1), ("found", 1))
    assert found["trained_past_start"][0] == "found"
    assert (report["judged_share"], report["last"]) == ({"r.csv": 0.25}, "2025-03-20T00:00:00Z")
    assert any("days old" in note for note in report["notes"])
    bare = leakage(pusula.json("audit", truth, run, "--trained-until", "2025-03-10"))
    assert (bare["trained_past_start"][0], bare["shared_pairs"][0]) == ("clear", "not_checked")


def test_concentration_on_popular_items(pusula):
    rows = [("u0", f"tail{n}") for n in range(9)] + [(f"u{n}", "hit") for n in range(11)]
    report = pusula.json("audit", write("t.csv", pd.DataFrame(rows, columns=["user", "item"])))
    assert report["popular_share"] == 11 / 20
    assert "favours models that recommend popular items" in report["notes"][0]


def test_a_split_of_stored_events_keeps_its_protocol_and_training_side(pusula):
    load_events(pusula, traffic(users=100))
    assert "march@1" in pusula("split", "--name", "march", "--test-from", "2025-03-10")
    assert "Added 0 rows" in pusula("split", "--name", "march", "--test-from", "2025-03-10")
    board = pusula.json("leaderboard", "march")
    assert board["protocol"]["test_from"] == "2025-03-10T00:00:00Z"
    assert leakage(board["audit"])["shared_pairs"] == ("clear", 0)


def test_leaderboard_orders_runs_and_agrees_with_eval(pusula):
    load_offline(pusula, weak=0.2, strong=0.7, middling=0.4)
    pusula("import", "scores", write("s.csv", "model,metric,value\nother,AUC,0.7\n"), "--truth", "march")
    board = pusula.json("leaderboard", "march")
    assert list(board["evaluation"]["runs"]) == ["strong", "middling", "weak"]
    direct = pusula.json("eval", write("t.csv", TRUTH), write("s.csv", ranked(1, 0.7)))["runs"]["s.csv"]["metrics"]
    assert board["evaluation"]["runs"]["strong"]["metrics"]["nDCG@10"] == direct["nDCG@10"]
    against_weak = next(c for c in board["evaluation"]["comparisons"] if (c["run"], c["metric"]) == ("weak", "nDCG@10"))
    assert against_weak["p_adjusted"] == approx(3 * against_weak["p"], abs=0)
    assert board["reported"] == {"other": {"AUC": {"mean": 0.7, "ci": None}}}
    assert "strong" in pusula("leaderboard", "march")


def test_an_event_log_splits_like_the_same_events_once_stored(pusula):
    log = traffic(users=60).assign(query_id="same", score=0.3)
    log = pd.concat([log, log[:1].assign(type="visit", item_id=None)]).convert_dtypes()
    from_file = sides(pusula, log=log)
    load_events(pusula, log)
    pusula("split", "--out", "stored")
    assert Path("stored/truth.csv").read_text() == Path("out/truth.csv").read_text()
    assert set(from_file[1].values()) == {1, 2}
    only_shown = write("shown.csv", "user,item,type\nu,a,impression\nu,b,click\n")
    assert (
        leakage(pusula.json("audit", write("t.csv", "user,item\nu,a\n"), "--train", only_shown))["shared_pairs"][0]
        == "clear"
    )


def test_a_split_keeps_its_threshold_and_its_time_zone(pusula):
    log = write("log.csv", "user,item,rating,timestamp\nu,a,5,2025-03-01\nu,b,4,2025-03-10 01:00\nu,c,1,2025-03-11\n")
    pusula("split", log, "--out", "out", "--min-grade", 4, "--test-from", "2025-03-10", "--timezone", "Europe/Istanbul")
    assert list(pd.read_csv("out/truth.csv").item_id) == ["b", "c"]
    assert "needs --min-grade" in pusula.refuses("audit", "out/truth.csv")


def test_release_dates_of_other_items_clear_no_run(pusula):
    truth = write("truth.csv", "user,item,timestamp\nann,a,2025-03-10\n")
    run = write("r.csv", "user,item,rank\nann,a,1\n")
    items = write("items.csv", "item_id,released\nother,2025-03-15\n")
    assert leakage(pusula.json("audit", truth, run, "--items", items))["unreleased_items"][0] == "not_checked"
