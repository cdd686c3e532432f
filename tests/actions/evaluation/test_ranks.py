"""Runs whose ranks have gaps, or that have none."""

from math import log2

import pandas as pd
import pytest
from pytest import approx

import pusula as library
from pusula.data.readers.offline.inputs import load_run
from pusula.data.readers.raw import ReadOptions
from tests.data.readers.saving import WAYS, saved
from tests.samples import write

TRUTH = pd.DataFrame({"query": ["p", "q"], "item": ["a", "b"]})
HITS = TRUTH.assign(rank=[4, 11])
UNRANKED = pd.DataFrame({"query": list("pqpq"), "item": list("zbay")})


@pytest.fixture(autouse=True)
def truth(own_home):
    write("truth.csv", TRUTH)


def mrr(pusula, *arguments, truth="truth.csv"):
    runs = pusula.json("eval", truth, *arguments, "-m", "MRR@10")["runs"]
    return [run["metrics"]["MRR@10"]["mean"] for run in runs.values()]


def ranks(given, meaning=None):
    table = pd.DataFrame({"query": "q", "item": range(len(given)), "rank": given})
    return load_run(table, options=ReadOptions(ranks=meaning)).rank.tolist()


@pytest.mark.parametrize("way", WAYS)
def test_gaps_are_places_or_only_an_order(pusula, way):
    run = saved(HITS, way)
    asked = pusula.refuses("eval", "truth.csv", run)
    assert ("--ranks exact" in asked, "--ranks order" in asked) == (True, True)
    assert mrr(pusula, run, "--ranks", "exact") + mrr(pusula, run, "--ranks", "order") == [1 / 8, 1]


@pytest.mark.parametrize(
    "given", [[0, 1, 2, 3], [1, 2, 2, 4], [1, 2, 2, 3], [1, 2.5, 2.5, 4], [1, 3, 3, 4], [0, 0, 2, 3]]
)
def test_ranks_from_zero_and_ties_are_no_gaps(given):
    assert ranks(given) == ranks(given, "exact") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("given", "places"), [([0, 2], [1, 3]), ([5, 5, 6, 9], [5, 6, 7, 9]), ([2, 3], [2, 3]), ([1, 1e30], [1, 10**7])]
)
def test_exact_ranks(given, places):
    assert ranks(given, "exact") == places
    with pytest.raises(library.InputError, match="gaps"):
        ranks(given)


def test_every_metric_sees_the_skipped_ranks_as_unjudged_items():
    truth = {"p": {"a": 2, "n": 0}, "q": {"b": 1}}
    whole = {"p": ["n", "u", "v", "a"], "q": [*"cdefghijkl", "b"]}
    judged = pd.concat([HITS, pd.DataFrame({"query": ["p"], "item": ["n"], "rank": [1]})])
    metrics = ["P@5", "MAP", "nDCG@20", "RBP", "ERR", "bpref", "Judged@5", "MRR(judged=only)"]
    sparse, full = (library.evaluate(truth, run, metrics, ranks="exact") for run in (judged, whole))
    assert (sparse.metrics, sparse.unjudged, sparse.missing) == (full.metrics, full.unjudged, 0)


def test_a_stored_run_keeps_its_gaps(pusula):
    pusula("import", "truth", "t", "truth.csv")
    command = ("import", "run", "m", write("run.csv", HITS), "--truth", "t")
    assert "--ranks exact" in pusula.refuses(*command)
    pusula(*command, "--ranks", "exact")
    pusula("import", "run", "rows", write("rows.csv", UNRANKED), "--truth", "t", "--ranks", "rows")
    runs = pusula.json("leaderboard", "t")["evaluation"]["runs"]
    assert runs["m"]["metrics"]["nDCG@10"]["mean"] == approx(1 / log2(5) / 2)
    assert runs["rows"]["metrics"]["MRR@10"]["mean"] == 0.75


def test_an_engine_asks_about_gaps_too(pusula):
    truth, engine = saved(TRUTH, "parquet", "truth"), ("--engine", "duckdb")
    assert "--ranks order" in pusula.refuses("eval", truth, run := saved(HITS, "parquet"), *engine)
    assert mrr(pusula, run, *engine, "--ranks", "order", truth=truth) == [1]
    assert mrr(pusula, saved(UNRANKED.assign(rank=[0, 0.5, 1, 0.5]), "parquet"), *engine, truth=truth) == [0.5]


@pytest.mark.parametrize("way", WAYS)
def test_the_order_of_the_rows(pusula, way):
    assert "--ranks rows" in pusula.refuses("eval", "truth.csv", run := saved(UNRANKED, way))
    assert mrr(pusula, run, "--ranks", "rows") == [0.75]


def test_rows_do_not_reorder_another_run_unasked(pusula):
    runs = write("scored.csv", UNRANKED.assign(score=[1, 9, 2, 1])), write("rows.csv", UNRANKED)
    assert mrr(pusula, runs[0], "--ranks", "rows") == [0.75]
    assert "scored.csv: its rows are not in the order" in pusula.refuses("eval", "truth.csv", *runs, "--ranks", "rows")
    write("scored.csv", UNRANKED.assign(score=[1, 9, 2, 1]).sort_values("score", ascending=False))
    assert mrr(pusula, *runs, "--ranks", "rows") == [1, 0.75]
