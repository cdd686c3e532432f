import gzip
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from benchmarks.incomplete_labels import collections, tally
from pusula.errors import InputError
from pusula.methods.ranking.names import CORE, parse_metric


def published(path):
    """trec_eval's values for the metrics that both have. Its rbp reads uninitialised variables."""
    text = gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()
    values = {}
    for name, query, value in (line.split() for line in text.splitlines()):
        with suppress(InputError):
            metric = parse_metric(name).name
            if metric != "RBP":
                values.setdefault(metric, {})[query] = float(value)
    return values


@pytest.mark.parametrize(
    ("folder", "expected", "truth", "run", "options"),
    [
        ("trec_eval", "out.test.aq", "qrels.test", "results.test", []),
        ("trec_eval", "out.test.aq", "qrels.test.with-comments", "results.test", []),
        ("trec_eval", "out.test.aqc", "qrels.test", "results.trunc", []),
        ("trec_eval", "out.test.aql", "qrels.rel_level", "results.test", ["--min-grade", 2]),
        *(
            ("cast19", f"{run}.expected.txt.gz", "qrels.txt.gz", f"{run}.trec.gz", [])
            for run in ("raw", "cv", "oracle")
        ),
    ],
)
def test_values_equal_trec_evals(pusula, shared, folder, expected, truth, run, options):
    values = published(shared / folder / expected)
    assert len(values) >= 20
    metrics = [f"--metric={name}" for name in values]
    result = pusula.json("eval", shared / folder / truth, shared / folder / run, "--per-query", *metrics, *options)
    for name, theirs in values.items():
        score = result["runs"][run]["metrics"][name]
        ours = {**score["per_query"], "all": score["mean"]}
        assert {query: ours[query] for query in theirs} == approx(theirs, abs=5.001e-5), name


@pytest.mark.parametrize(
    ("truth", "options", "means", "p"),
    [
        ("truth_self_selected.csv", ["-m", "nDCG@10"], [0.110610, 0.067221], 0.001163),
        ("truth_randomised.csv", ["-m", "nDCG@5", "--judged-only"], [0.322048, 0.382345], 0.001153),
    ],
)
def test_coat_table(pusula, shared, truth, options, means, p):
    coat = shared / "coat"
    result = pusula.json("eval", coat / truth, coat / "knn_liked.csv.gz", coat / "bias_knn.csv.gz", *options)
    assert [run["metrics"][options[1]]["mean"] for run in result["runs"].values()] == approx(means, abs=5e-7)
    assert result["comparisons"][0]["p"] == approx(p, abs=5e-7)
    assert result["comparisons"][0]["outcome"] == ("better" if means[1] > means[0] else "worse")


def test_coats_ground_truths_pick_opposite_winners(pusula, shared):
    coat = shared / "coat"
    runs = [f"{name}={coat / name}.csv.gz" for name in ("knn_liked", "bias_knn")]
    second = ["--against", coat / "truth_randomised.csv", "--against-metric", "nDCG(judged=only)@5"]
    report = pusula("audit", coat / "truth_self_selected.csv", *runs, *second)
    assert "opposite winners: knn_liked wins on truth_self_selected.csv" in report
    assert "bias_knn wins on truth_randomised.csv" in report


def test_coats_stored_leaderboards_say_so_too(pusula, shared):
    for truth in ("self_selected", "randomised"):
        pusula("import", "truth", truth, shared / "coat" / f"truth_{truth}.csv")
        for model in ("knn_liked", "bias_knn"):
            pusula("import", "run", model, shared / "coat" / f"{model}.csv.gz", "--truth", truth)
    board = pusula.json("leaderboard", "self_selected")
    assert board["evaluation"]["runs"]["knn_liked"]["metrics"]["nDCG@10"]["mean"] == approx(0.110610, abs=5e-7)
    agreement, as_they_are = board["audit"]["agreements"]
    assert "could be chance" in as_they_are["message"]
    assert agreement["orders"] == [["knn_liked", "bias_knn"], ["bias_knn", "knn_liked"]]
    assert agreement["opposite_winners"]


def test_dl21_names_no_wrong_winner_whichever_run_was_labelled(shared):
    nist = next(collections(shared))
    full = nist.comparisons(nist.grades)
    assert tally(full, full)["unsettled"] == 0
    shown = pa.table(pd.read_csv(shared / "dl21" / "shown.csv", dtype={"query_id": str}))
    for labels, judged_only in ((shown, False), (shown, True), (nist.labels_of("uogTrPC"), False)):
        counts = tally(nist.comparisons(labels, judged_only=judged_only), full)
        assert (counts["wrong by p alone"] > 10, counts["called wrongly"]) == (True, 0)


def test_casts_deep_pool_settles_every_comparison(shared):
    *_, cast = collections(shared)
    assert {each.outcome for each in cast.comparisons(cast.grades, [*CORE, "nDCG@3", "MAP"]).values()} == {"better"}
