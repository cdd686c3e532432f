import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pusula as library
from tests.samples import TRUTH, ranked, write


@pytest.fixture
def files():
    runs = {
        "old": ranked(1, 0.6),
        "worse": ranked(2, 0.3),
        "alike": ranked(3, 0.58),
        "best": ranked(0, 1),
        "last": ranked(0, 0),
    }
    for name, table in {"truth": TRUTH, **runs}.items():
        write(f"{name}.csv", table)


@pytest.mark.parametrize(
    ("runs", "status"),
    [("old worse", 3), ("old alike", 0), ("worse old", 0), ("old alike worse", 3), ("best last", 3), ("old old", 0)],
)
def test_a_run_that_is_significantly_worse_fails(pusula, files, runs, status):
    named = [f"{place}={name}.csv" for place, name in enumerate(runs.split())]
    found, out, err = pusula.run("eval", "truth.csv", *named, "-m", "P@5", "--fail-if-worse", "mrr", "--json")
    assert (found, "is worse than 0 on MRR" in err, '"P@5"' in out) == (status, status == 3, True)


def test_a_gate_that_could_never_fail_is_refused(pusula, files):
    assert "at least two" in pusula.refuses("eval", "truth.csv", "old.csv", "--fail-if-worse", "MRR")
    assert "which are worse" in pusula.refuses("eval", "truth.csv", "old.csv", "best.csv", "--fail-if-worse", "Gini@10")


def test_weights_give_weighted_means_and_can_turn_the_gate(pusula, files):
    values = library.compare(TRUTH, {"old": "old.csv", "worse": "worse.csv"}, "MRR").per_query.to_pandas()
    values = values.pivot(index="query_id", columns="run", values="MRR")
    traffic = pd.Series(np.where(values.worse > values.old, 50, 1), values.index, name="count")
    write(
        "traffic.csv",
        pd.concat([traffic[:-1], traffic[:1], pd.Series({"unjudged": 9}, name="count")])
        .rename_axis("query")
        .reset_index(),
    )
    traffic.iloc[[0, -1]] = 2 * traffic.iloc[0], 0
    found = pusula.json(
        "eval", "truth.csv", "old.csv", "worse.csv", "--weights", "traffic.csv", "--fail-if-worse", "MRR"
    )
    means = [run["metrics"]["MRR"]["mean"] for run in found["runs"].values()]
    assert means == approx(list(np.average(values, axis=0, weights=traffic)))
    assert "1 of 200 queries have no weight" in " ".join(found["notes"])
    assert library.evaluate(TRUTH, "old.csv", "MRR", weights=traffic)["MRR"].mean == approx(means[0])


def test_one_query_with_nearly_all_the_weight_lets_no_broken_run_through(pusula, files):
    write("w.csv", TRUTH[["query_id"]].assign(weight=[10_000] + [1] * 199))
    assert (
        pusula.run("eval", "truth.csv", "old.csv", "last.csv", "--weights", "w.csv", "--fail-if-worse", "MRR")[0] == 3
    )


def test_equal_weights_change_nothing(files):
    runs = {"old": "old.csv", "alike": "alike.csv"}
    plain, weighted = (library.compare(TRUTH, runs, weights=each) for each in (None, dict.fromkeys(TRUTH.query_id, 7)))
    assert weighted.comparisons == plain.comparisons
    assert weighted.runs["old"].metrics["MRR@10"].ci == approx(plain.runs["old"].metrics["MRR@10"].ci)


@pytest.mark.parametrize(("rows", "words"), [("u1,-2", "line 2"), ("nobody,3", "no query of the ground truth")])
def test_unusable_weights_are_refused(pusula, files, rows, words):
    assert words in pusula.refuses(
        "eval", "truth.csv", "old.csv", "--weights", write("w.csv", f"query,weight\n{rows}\n")
    )


def test_a_notebook_shows_tables_in_which_names_stay_text(files):
    assert "<td>MRR</td><td>1.0000</td>" in library.evaluate(TRUTH, "best.csv", "MRR")._repr_html_()
    page = library.compare(TRUTH, {"old": "old.csv", "<b>new": "best.csv"}, "MRR")._repr_html_()
    assert "<td>&lt;b&gt;new</td><td>1.0000 ▲</td>" in page
