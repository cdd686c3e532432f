"""A small run of the study in docs/reference/benchmarks.md, and the evidence against numbers worked out apart."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from benchmarks.mechanisms import CLEAN, PLANTED
from benchmarks.planted_causes import found, run
from tests.samples import OFFLINE, START, TRUTH, analyse, event, load_offline, ranked, traffic, write


@pytest.mark.parametrize(("code", "mechanism"), [(code, m) for code, ms in PLANTED.items() for m in ms])
def test_a_planted_cause_is_among_the_first_two(code, mechanism):
    assert code in found(run(mechanism, 1))[:2]


@pytest.mark.parametrize("mechanism", CLEAN)
def test_a_clean_experiment_has_none_and_every_check_runs_on_it(mechanism):
    # These runs agree for no user, so there is no placebo.
    others = {cause.code: cause.status for cause in run(mechanism, 0).causes if cause.status != "clear"}
    assert others == {"not_the_ranking": "not_checked"}


def cause(analysis, code):
    return next(each for each in analysis["causes"] if each["code"] == code)


def deep_hits(pusula):
    """The new model always has its hit second; the old one has it first for 30% of users, and else not at all."""
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    old = ranked(0, 0.3).query("item_id != 'hit' or rank == 1")
    new = ranked(0, 0).assign(rank=lambda run: run.item_id.map({"x": 1, "hit": 2, "y": 3}))
    for model, lists in (("old", old), ("new", new)):
        pusula("import", "run", model, write(model, lists), "--truth", "march")


@pytest.mark.parametrize(("rates", "status"), [((0.3, 0.1), "found"), ((0.1, 0.3), "clear")])
def test_a_correction_gives_evals_numbers_and_is_no_cause_when_the_sides_agree(pusula, rates, status):
    deep_hits(pusula)
    analysis = analyse(pusula, traffic(rates=rates).query("position == 1"), offline=OFFLINE)
    direct = pusula.json("eval", "truth.csv", "old", "new", "-m", "MRR", "-m", "MRR@1")["comparisons"]
    cutoff = cause(analysis, "cutoff_mismatch")
    assert (cutoff["before"]["value"], cutoff["after"]["value"]) == approx((direct[0]["diff"], direct[1]["diff"]))
    assert cutoff["after"]["ci"] == approx(direct[1]["diff_ci"])
    assert (cutoff["status"], "trails by" in cutoff["evidence"]) == (status, True)

    grid = analysis["grid"]
    states = [grid["cells"][metric]["ctr"] for metric in ("MRR", "MRR@1")]
    assert states == (["reversal", "agree"] if status == "found" else ["agree", "reversal"])
    assert grid["exploratory"]
    assert grid["offline"]["MRR@1"]["p_adjusted"] > grid["offline"]["MRR@1"]["p"]


@pytest.mark.parametrize("missing", ["item_id", "position", "request_id", ["item_id", "position", "request_id"]])
def test_a_missing_column_fails_nothing(pusula, missing):
    load_offline(pusula, old=0.3, new=0.6)
    analysis = analyse(pusula, traffic(rates=(0.3, 0.2)).drop(columns=missing), offline=OFFLINE)
    assert (analysis["verdict"]["state"], len(analysis["causes"])) == ("reversal", 16)
    assert cause(analysis, "leakage")["status"] == "not_checked"


def test_in_search_the_lists_served_are_matched_by_query(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    events = [
        event(f"{variant}{n}", "impression", variant, query_id=f"u{n}", item_id=item, position=position, seconds=n)
        for variant, items in (("a", ["x", "y", "hit"]), ("b", ["x", "other", "another"]))
        for n in range(100)
        for position, item in enumerate(items, 1)
    ]
    serving = cause(analyse(pusula, events, offline=OFFLINE), "serving_mismatch")
    assert (serving["status"], serving["evidence"][:31]) == ("found", "33.3% of the items shown as new")


@pytest.mark.usefixtures("each_database")
def test_examples_show_both_lists_the_truth_and_what_happened(pusula):
    load_offline(pusula, old=0.0, new=1.0)
    pusula("import", "items", write("items.csv", "id,title\nhit,Old title\nx,Çaydanlık\n"))
    pusula("import", "items", write("items.csv", "id,title,released\nhit,Kilim,2024-01-01\n"))
    log = traffic(users=200)
    fan = log[log.variant == "a"].user_id.iloc[0]
    keen = [
        event(fan, kind, "a", item_id="x", days=13, seconds=n) for n in range(30) for kind in ("impression", "click")
    ]
    examples = analyse(pusula, pd.concat([log, pd.DataFrame(keen)]), offline=OFFLINE)["examples"]
    example = next(each for each in examples if each["variant"] == "a")
    assert (example["query"], example["offline"]) == (fan, {"b": 1, "a": approx(1 / 3)})
    assert [item["title"] for item in example["lists"]["a"]] == ["Çaydanlık", None, "Kilim"]
    assert [(item["item"], item["grade"]) for item in example["truth"]] == [("hit", 1)]
    assert next(item for item in example["shown"] if item["item"] == "x")["clicks"] == 30
    assert {each["variant"] for each in examples} == {"a", "b"}


def test_leakage_follows_from_times_alone(pusula):
    pusula("import", "truth", "march", write("t.csv", TRUTH.assign(timestamp=START - pd.Timedelta(days=5))))
    for model, rate, until in (("old", 0.3, "2025-03-01"), ("new", 0.6, "2025-02-26")):
        pusula("import", "run", model, write("r.csv", ranked(0, rate)), "--truth", "march", "--trained-until", until)
    assert cause(analyse(pusula, traffic(users=50), offline=OFFLINE), "leakage")["status"] == "clear"
    pusula("import", "run", "new", "r.csv", "--truth", "march", "--trained-until", "2025-02-27")
    variants = [{"name": "a", "model": "old"}, {"name": "b", "model": "new@2"}]
    first = analyse(pusula, traffic(users=50), offline=OFFLINE, variants=variants)["causes"][0]
    assert (first["code"], first["status"]) == ("leakage", "found")


def test_depth_does_not_depend_on_how_impressions_are_stamped(pusula):
    deep_hits(pusula)
    log = traffic().drop(columns="request_id")
    log["timestamp"] += pd.to_timedelta(50 * log.position, "ms")
    assert "in the top 3," in cause(analyse(pusula, log, offline=OFFLINE), "cutoff_mismatch")["evidence"]


def test_a_long_tail_is_not_taken_for_new_items(pusula):
    """Every judged item is judged once, so clicks on items that the ground truth lacks are no surprise."""
    truth = TRUTH.assign(item_id=TRUTH.query_id + "hit", timestamp=START - pd.Timedelta(days=30))
    pusula("import", "truth", "march", write("t.csv", truth))
    for model, rate in (("old", 0.3), ("new", 0.6)):
        run = ranked(0, rate)
        pusula(
            "import", "run", model, write("r.csv", run.assign(item_id=run.query_id + run.item_id)), "--truth", "march"
        )
    log = traffic(rates=(0.3, 0.2))
    assert cause(analyse(pusula, log, offline=OFFLINE), "stale_truth")["status"] == "clear"
    pusula("import", "items", write("i.csv", pd.DataFrame({"item": range(50), "released": "2025-02-10"})))
    assert cause(pusula.json("analyze", "feed"), "stale_truth")["status"] == "found"


def test_a_harm_that_grows_is_not_a_fading_effect(pusula):
    log = traffic(users=1500, days=(0, 14))
    age = log.timestamp - log.groupby("user_id").timestamp.transform("min")
    lost = (log.variant == "b") & (log.type == "click") & (age > pd.Timedelta(days=6)) & (log.position > 1)
    assert cause(analyse(pusula, log[~lost]), "novelty_effect")["status"] == "clear"


def test_bots_with_the_same_count_are_all_heavy(pusula):
    bots = [event(f"bot{n}", "impression", "b", hours=s) for n in range(12) for s in range(300)]
    heavy = cause(analyse(pusula, pd.concat([traffic(), pd.DataFrame(bots)]), exclude={"bots": False}), "heavy_users")
    assert (heavy["status"], "without the 12 most active" in heavy["evidence"]) == ("found", True)


def test_other_lists_that_score_as_well_are_no_serving_mismatch(pusula):
    """A model that is trained again each night serves other items than its run has, and the same hits."""
    load_offline(pusula, old=0.3, new=0.6)
    events = [
        event(
            f"{variant}{query}",
            "impression",
            variant,
            query_id=query,
            position=rank,
            item_id=item.replace("x", "fresh"),
        )
        for variant, run in (("a", ranked(0, 0.3)), ("b", ranked(1, 0.6)))
        for query, item, rank in run.itertuples(index=False)
    ]
    serving = cause(analyse(pusula, events, offline=OFFLINE), "serving_mismatch")
    assert (serving["status"], serving["after"]["value"]) == ("clear", approx(serving["before"]["value"]))


def test_closing_up_the_lists_is_no_popularity_bias(pusula):
    """Every item is drawn uniformly. The old model has more hits, but they lie just below the cut-off."""
    rng, runs = np.random.default_rng(0), {"old": [], "new": []}
    lists = {f"u{n}": rng.choice(400, 31, replace=False) for n in range(1500)}
    for user, (hit, *others) in lists.items():
        runs["new"] += [(user, item) for item in ([hit, *others] if rng.random() < 0.3 else others)]
        runs["old"] += [(user, item) for item in (*others[:10], hit, *others[10:])]
    truth = pd.DataFrame([(user, items[0]) for user, items in lists.items()], columns=["query_id", "item_id"])
    pusula("import", "truth", "march", write("truth.csv", truth))
    for model, rows in runs.items():
        run = pd.DataFrame(rows, columns=["query_id", "item_id"])
        pusula(
            "import",
            "run",
            model,
            write("run.csv", run.assign(rank=run.groupby("query_id").cumcount() + 1)),
            "--truth",
            "march",
        )
    analysis = analyse(pusula, traffic(rates=(0.3, 0.2)), offline=OFFLINE | {"metric": "Recall@10"})
    popularity = cause(analysis, "popularity_bias")
    assert (analysis["verdict"]["state"], popularity["status"]) == ("reversal", "clear")
    assert popularity["share_explained"] < 0.5
