"""Queries that are users or items, the placebo, interleaving, and an invalid experiment."""

import numpy as np
import pandas as pd
from pytest import approx

from tests.samples import START, TWO, analyse, exposed, load_events, spec_file, write

# For each query in turn: the rank of its relevant item in the new run. In the old run it is second.
RANKS = {"better": 1, "worse": 3, "same_list": 2}


def load_runs(pusula, queries):
    pusula("import", "truth", "t", write("t.csv", pd.DataFrame({"query_id": queries, "item_id": "hit"})))
    for model, ranks in (("old", [2, 2, 2]), ("new", list(RANKS.values()))):
        lists = [np.insert(np.array(["x", "y"], object), ranks[n % 3] - 1, "hit") for n in range(len(queries))]
        rows = [
            (query, item, rank) for query, own in zip(queries, lists, strict=True) for rank, item in enumerate(own, 1)
        ]
        run = write("run.csv", pd.DataFrame(rows, columns=["query_id", "item_id", "rank"]))
        pusula("import", "run", model, run, "--truth", "t")


def shown(users, variants="ab"):
    """Four lists of three items for each user."""
    user, visit, slot = np.indices((users, 4, 3)).reshape(3, -1)
    columns = {"timestamp": START + pd.to_timedelta(visit * 50 + user % 24, "h"), "user_id": [f"u{n}" for n in user]}
    columns |= {"type": "impression", "item_id": slot, "position": slot + 1, "request_id": user * 4 + visit}
    log = pd.DataFrame(columns | {"experiment": "feed", "variant": np.array(list(variants))[user // 3 % len(variants)]})
    return log, user, visit


def with_clicks(log, chance):
    log["is_clicked"] = np.random.default_rng(0).random(len(log)) < chance
    return pd.concat([log, log[log.is_clicked].assign(type="click")]).drop(columns="is_clicked")


def test_a_feed_with_no_queries_says_what_to_log(pusula):
    analysis = analyse(pusula, [*exposed("a", 3), *exposed("b", 3)])
    assert (analysis["by_query"], "query_id" in analysis["by_query_note"]) == (None, True)


def test_users_as_queries_show_a_loss_that_is_not_the_ranking(pusula):
    load_runs(pusula, [f"u{n}" for n in range(900)])
    log, user, _ = shown(1200, "abc")
    events = with_clicks(log, np.where(log.variant == "b", 0.2, 0.4))
    variants = [*TWO, {"name": "c", "model": "old"}]
    analysis = analyse(pusula, events, variants=variants, offline={"truth": "t", "metric": "nDCG@3"})
    log["group"] = np.where(user < 900, np.array(list(RANKS))[user % 3], "not_in_truth")
    rates = log.groupby(["variant", "group"]).is_clicked.mean()
    groups = {(row["variant"], row["group"]): row for row in analysis["by_query"]["groups"]}
    assert [group for variant, group in groups if variant == "c"] == ["same_list", "not_in_truth"]
    for group in (*RANKS, "not_in_truth"):
        row = groups["b", group]
        assert (row["control"], row["value"]) == approx((rates["a", group], rates["b", group]))
        assert (row["outcome"], row["share_of_difference"]) == ("worse", approx(0.25, abs=0.07))
    assert {row["outcome"] for row in analysis["by_query"]["predictors"]} == {"unclear"}
    assert analysis["by_query"]["queries"] == []
    assert "not_the_ranking" in [cause["code"] for cause in analysis["causes"] if cause["status"] == "found"]


def test_an_invalid_experiment_names_no_winning_item(engine, pusula, monkeypatch):
    items = [f"Item{n}" for n in range(12)]
    load_runs(pusula, items)
    log, user, visit = shown(900, "aab")
    log["query_id"] = np.array(items)[(user // 9 + visit) % 12]
    events = with_clicks(log, np.where(log.variant == "b", 0.1, 0.5))
    events.to_parquet("lake.parquet")
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    pusula("experiment", "apply", spec_file(offline={"truth": "t", "metric": "nDCG@3", "query": "item"}))
    found = pusula.json("analyze", "feed")["by_query"]
    rates = log[log.variant == "b"].groupby("query_id").is_clicked.mean()
    assert {row["query_id"]: row["value"] for row in found["queries"]} == approx(rates.to_dict())
    assert {row["state"] for row in found["queries"]} == {"invalid"}
    assert {row["outcome"] for name in ("groups", "classes", "queries", "predictors") for row in found[name]} == {
        "unclear"
    }


def test_interleaving_gives_a_preference_in_each_group_and_in_explore(pusula):
    searches = [f"q{n}" for n in range(18)]
    load_runs(pusula, searches)
    log, user, visit = shown(1000)
    query = (user + 5 * visit) % 18
    is_new = np.random.default_rng(1).random(len(log)) < 0.5
    log = log.assign(query_id=np.array(searches)[query], team=np.where(is_new, "b", "a"), variant=None)
    events = with_clicks(log, np.where(is_new, np.array([0.6, 0.15, 0.35])[query % 3], 0.35))
    load_events(pusula, events)
    pusula("experiment", "apply", spec_file(design="interleaving", offline={"truth": "t", "metric": "nDCG@3"}))
    found = pusula.json("analyze", "feed")["by_query"]
    credits = pd.Series(np.where(is_new, 1, -1))[log.is_clicked]
    expected = credits.groupby(query[log.is_clicked] % 3).mean()
    assert [row["preference"] for row in found["groups"]] == approx(expected.tolist())
    assert [row["outcome"] for row in found["groups"]] == ["better", "worse", "unclear"]
    assert (found["predictors"][0]["outcome"], found["queries"][0]["state"]) == ("predicts", "agree")
    assert (
        sum(each["clicks"] for each in found["queries"][0]["shown"]["b"])
        == (log.is_clicked & is_new & (log.query_id == found["queries"][0]["query_id"])).sum()
    )
    rows = pusula.json("explore", "feed", "--by", "query_id")["rows"]
    assert {row["group"]: row["preference"] for row in rows} == approx(credits.groupby(log.query_id).mean().to_dict())
