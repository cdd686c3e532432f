"""What the offline queries are, and how much each counts."""

import pandas as pd
from pytest import approx

from tests.samples import OFFLINE, analyse, event, load_offline, spec_file, traffic, write


def test_weights_by_traffic_can_turn_the_offline_lead(pusula):
    """old has its hit first for the head query alone, and new for the four others. Other hits are second."""
    lists_shown = {"head": 16, "t1": 1, "t2": 1, "t3": 1, "t4": 1}
    pusula("import", "truth", "march", write("t.csv", pd.DataFrame({"query_id": list(lists_shown), "item_id": "hit"})))
    for model in ("old", "new"):
        run = {query: ["hit", "x"][:: 1 if (query == "head") == (model == "old") else -1] for query in lists_shown}
        pusula("import", "run", model, write("r.json", pd.Series(run).to_json()), "--truth", "march")
    events = [
        event(f"{query}-{n}", "impression", "ab"[n % 2], query_id=query, item_id="x", position=1)
        for query, count in lists_shown.items()
        for n in range(count)
    ]
    assert analyse(pusula, events, offline=OFFLINE)["offline"][0]["lift"] == approx(0.9 / 0.6 - 1)
    pusula("experiment", "apply", spec_file(offline=OFFLINE | {"weights": "traffic"}), "--amend", "By traffic")
    assert pusula.json("analyze", "feed")["offline"][0]["lift"] == approx(0.6 / 0.9 - 1)


def test_queries_that_the_events_name_are_not_taken_for_users_with_the_same_ids(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    log = traffic(users=200)
    log["query_id"] = "u" + (log.request_id % 200).astype(str)
    segment = analyse(pusula, log, offline=OFFLINE, segments=["new_user"])["segments"][0]
    assert [bool(value["offline"]) for value in segment["values"]] == [False, False]


def test_a_missing_score_is_not_the_best_where_lower_is_better(pusula):
    rows = ["old,RMSE,q1,0.8", "old,RMSE,q2,0.9", "old,RMSE,q3,0.7", "new,RMSE,q1,1.0", "new,RMSE,q2,1.2"]
    scores = write("s.csv", "\n".join(["model,metric,query_id,value", *rows]))
    pusula("import", "scores", scores, "--truth", "march")
    pusula("experiment", "apply", spec_file(offline={"truth": "march", "metric": "RMSE", "lower_is_better": True}))
    assert pusula.json("analyze", "feed")["offline"][0]["diff"] == approx(1.1 - 0.85)
