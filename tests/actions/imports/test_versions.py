"""Ground truths, runs and scores: their versions, and which of them an experiment keeps to."""

import pandas as pd
import pytest
from pytest import approx

from pusula.actions.imports import spool
from pusula.data.readers import streams
from tests.samples import OFFLINE, TRUTH, exposed, load_events, load_offline, ranked, spec_file, write

pytestmark = pytest.mark.usefixtures("each_database")


def versions(analysis):
    return {each["name"]: each["version"] for each in analysis["provenance"]["datasets"]}


def test_the_same_content_is_one_version_however_it_is_ordered_or_cut_up(pusula, monkeypatch):
    run = ranked(0, 0.5)
    assert "march@1" in pusula("import", "truth", "march", write("t.csv", TRUTH))
    assert "old@1" in pusula("import", "run", "old", write("r.csv", run), "--truth", "march")
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 2000)
    monkeypatch.setattr(spool, "_ROWS_AT_ONCE", 64)
    assert "Added 0 rows" in pusula("import", "truth", "march", write("t.csv", pd.concat([TRUTH, TRUTH[:5]])[::-1]))
    assert "Added 0 rows" in pusula(
        "import", "run", "old", write("r.csv", run.sample(frac=1, random_state=0)), "--truth", "march"
    )
    assert "march@2" in pusula("import", "truth", "march", "t.csv", "--min-grade", 1)


def test_a_repeat_far_from_its_first_row_names_both_lines(pusula, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 2000)
    run = write("r.csv", pd.concat([ranked(0, 1), ranked(0, 1)[:1]]))
    message = pusula.refuses("import", "run", "old", run, "--truth", "march")
    assert 'line 602, column "item_id": item "hit" of query "u0" is listed here and on line 2' in message
    assert "Added 600 rows" in pusula("import", "run", "old", run, "--truth", "march", "--skip-bad")


def test_an_analysis_keeps_its_versions_until_the_file_names_others(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    pusula("experiment", "apply", spec_file(offline=OFFLINE))
    load_events(pusula, exposed("a", 5) + exposed("b", 5))
    first = pusula.json("analyze", "feed")

    pusula("import", "truth", "march", write("t.csv", TRUTH[:100]))
    pusula("import", "run", "new", write("r.csv", ranked(5, 0.0)), "--truth", "march")
    second = pusula.json("analyze", "feed")
    assert second["offline"] == first["offline"]
    assert versions(second) == {"march": 1, "old": 1, "new": 1}
    assert "To use new@2, name that version" in " ".join(second["notes"])

    by_hand = [{"name": "a", "model": "old"}, {"name": "b", "model": "new@2"}]
    pusula("experiment", "apply", spec_file(offline={**OFFLINE, "truth": "march@2"}, variants=by_hand))
    third = pusula.json("analyze", "feed")
    assert (versions(third), third["offline"][0]["value"]) == ({"march": 2, "old": 1, "new": 2}, approx(1 / 3))

    pusula("experiment", "apply", spec_file(offline=OFFLINE))
    assert versions(pusula.json("analyze", "feed")) == versions(first)
    pusula("experiment", "apply", spec_file(offline={**OFFLINE, "truth": "march@7"}))
    assert "no version 7" in pusula.refuses("analyze", "feed")


def test_nothing_is_pinned_before_the_start(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    pusula("experiment", "apply", spec_file(offline=OFFLINE, start="2999-01-01", end=None))
    assert pusula.json("analyze", "feed")["verdict"]["offline_leader"] == "b"
    pusula("import", "run", "new", write("r.csv", ranked(5, 0.0)), "--truth", "march")
    assert pusula.json("analyze", "feed")["verdict"]["offline_leader"] == "a"


def test_scores_for_each_query_give_what_the_runs_give(pusula):
    files = [write("t.csv", TRUTH), write("old", ranked(0, 0.3)), write("new", ranked(1, 0.6))]
    direct = pusula.json("eval", *files, "-m", "MRR", "--per-query")
    for model, run in direct["runs"].items():
        rows = [(model, "recip_rank", v, q) for q, v in run["metrics"]["MRR"]["per_query"].items()]
        scores = pd.DataFrame(rows, columns=["model", "metric", "value", "query_id"])
        pusula("import", "scores", write("s.csv", scores), "--truth", "march")
    pusula("experiment", "apply", spec_file(offline=OFFLINE))
    analysis = pusula.json("analyze", "feed")
    assert analysis["offline"][0]["diff_ci"] == approx(direct["comparisons"][0]["diff_ci"])
    assert analysis["verdict"]["offline_interval"]


def test_a_reported_metric_may_be_better_when_lower(pusula):
    pusula("import", "scores", write("s.csv", "model,metric,value\nold,RMSE,0.9\nnew,RMSE,0.8\n"), "--truth", "march")
    pusula("experiment", "apply", spec_file(offline={"truth": "march", "metric": "RMSE", "lower_is_better": True}))
    assert pusula.json("analyze", "feed")["verdict"]["offline_leader"] == "b"


def test_refusals(pusula):
    scores = write("s.csv", "model,metric,value\nold,MRR,0.1\nnew,MRR,0.2\nold,mrr,0.3\n")
    assert "line 4" in pusula.refuses("import", "scores", scores, "--truth", "march")
    assert "ends like a version" in pusula.refuses("import", "truth", "march@2", write("t.csv", TRUTH))
    assert "needs --min-grade" in pusula.refuses("import", "truth", "x", write("t.csv", "user,item,rating\nu,i,1\n"))
    assert "No such file" in pusula.refuses("import", "truth", "x", "absent.csv")
    assert pusula.json("imports", "list") == []


def test_a_run_keeps_its_training_date_and_an_items_best_rank(pusula):
    run = (
        "import",
        "run",
        "m",
        write("r.csv", "user,item,rank\nu0,hit,9\nu0,x,2\nu0,hit,1\n"),
        "--truth",
        "march",
        "--skip-bad",
    )
    pusula("import", "truth", "march", write("t.csv", TRUTH[:1]))
    pusula(*run, "--trained-until", "2025-01-01")
    assert "m@1" in pusula(*run)
    assert pusula.json("leaderboard", "march")["evaluation"]["runs"]["m"]["metrics"]["MRR@10"]["mean"] == 1
