"""Outcomes where only the old model's lists are labelled, and the answers that are withheld."""

import csv
import io

import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import pusula as library
from tests.samples import TRUTH, assert_same, labelled_for_old, ranked, write

LABELS, RUNS = labelled_for_old()
CATALOGUE_METRICS = ["Coverage@4", "Gini@4", "Novelty@4", "AvgPopularity@4"]


@pytest.fixture
def files():
    for name, table in {"truth": LABELS, **RUNS}.items():
        write(f"{name}.csv", table)
        table.to_parquet(f"{name}.parquet")


def outcomes(*names, truth=LABELS, metrics="nDCG@4", **options):
    result = library.compare(truth, {name: RUNS[name] for name in names}, metrics, **options)
    return [each.outcome for each in result.comparisons]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_grade": 2},
        {"judged_only": True},
        {"test": "randomisation"},
        {"weights": {f"q{n}": 1 + n % 5 for n in range(60)}},
        {"metrics": "MAP"},
        {"metrics": "bpref"},
        {"metrics": "MRR"},
        {"metrics": "ERR"},
        {"metrics": "nDCG(gain=binary)@4", "min_grade": 1},
    ],
    ids=str,
)
def test_unjudged_items_leave_a_loss_unsettled_and_judged_ones_do_not(options):
    assert outcomes("old", "new", "turned", **options) == ["unsettled", "worse"]
    assert outcomes("new", "old", **options) + outcomes("turned", "old", **options) == ["unsettled", "better"]


@pytest.mark.parametrize(("grade", "outcome"), [(2, "better"), (0, "worse")])
def test_labelling_both_lists_settles_it(grade, outcome):
    more = RUNS["new"].drop(columns="rank").assign(grade=grade)
    assert outcomes("old", "new", truth=pd.concat([LABELS, more])) == [outcome]


def test_a_ground_truth_of_relevant_items_alone_is_read_as_it_is():
    assert outcomes("old", "new", truth=LABELS[LABELS.grade > 0]) == ["worse"]


def test_skipping_unjudged_items_does_not_make_a_winner_of_the_run_that_has_them():
    truth = {query: {"bad": 0, "good": 1} for query in range(30)}
    runs = {"old": dict.fromkeys(truth, ("bad", "good")), "padded": dict.fromkeys(truth, ("x", "y", "good"))}
    (found,) = library.compare(truth, runs, "MRR@3", judged_only=True).comparisons
    assert (found.diff, found.outcome) == (1 - 1 / 2, "unsettled")


@pytest.mark.parametrize(("runs", "status"), [("old new", 4), ("old new turned", 3), ("new old", 0)])
def test_the_gate_tells_unsettled_from_worse(pusula, files, runs, status):
    paths = [f"{name}.csv" for name in runs.split()]
    assert pusula.run("eval", "truth.csv", *paths, "--fail-if-worse", "nDCG@4")[0] == status


def test_no_format_marks_a_winner_that_is_unsettled(pusula, files):
    command = ("eval", "truth.csv", "old.csv", "new.csv", "--format")
    for style in ("table", "markdown", "latex"):
        text = pusula(*command, style)
        assert "Unsettled" in text
        assert not any(mark in text for mark in ("▲", "▼", "arrow"))
    rows = csv.DictReader(io.StringIO(pusula.run(*command, "csv")[1]))
    assert {(row["run"], row["outcome"]) for row in rows} == {("old.csv", ""), ("new.csv", "unsettled")}


def test_an_engine_gives_the_same_outcomes(engine, pusula, files):
    command = ("eval", "truth.parquet", "old.parquet", "new.parquet", "turned.parquet", "-mnDCG@4", "-mR@2")
    in_place = pusula.json(*command, "--engine", engine)
    assert [each["outcome"] for each in in_place["comparisons"]] == ["unsettled", "worse"] * 2
    assert_same(in_place, pusula.json(*command), "findings")


def test_an_unsettled_lead_is_no_side_of_a_conflict():
    """`early` has the best item first, and then items with no grade. It would lead on MRR, and `old` on precision."""
    truth = {query: {"a": 0, "b": 1, "c": 1, "d": 1} for query in range(30)}
    runs = {"old": dict.fromkeys(truth, tuple("abcd")), "early": dict.fromkeys(truth, tuple("bxyz"))}
    assert library.compare(truth, runs, ["MRR@4", "P@4"]).findings == []
    labelled = {query: grades | dict.fromkeys("xyz", 0) for query, grades in truth.items()}
    found = library.compare(labelled, runs, ["MRR@4", "P@4"]).findings
    assert [(each.kind, each.decided) for each in found] == [("metrics", True), ("cutoff", True)]


def test_a_second_ground_truth_does_not_oppose_an_unsettled_lead(pusula, files):
    write("full.csv", pd.concat([LABELS, RUNS["new"].drop(columns="rank").assign(grade=2)]))
    audit = pusula.json("audit", "truth.csv", "old.csv", "new.csv", "--against", "full.csv")
    (agreement,) = audit["agreements"]
    assert (agreement["opposite_winners"], "unsettled" in agreement["message"]) == (False, True)
    assert "pusula judge draw" in audit["notes"][0]


def test_a_pool_is_no_catalogue_and_a_metric_that_describes_lists_gets_no_mark():
    runs = {name: RUNS[name] for name in ("old", "new")}
    pooled = library.compare(LABELS, runs, CATALOGUE_METRICS)
    assert {score.mean for run in pooled.runs.values() for score in run.metrics.values()} == {None}
    assert {each.reason for each in pooled.comparisons} == {"no_catalogue"}
    training = {f"u{n}": ["a", "w"][: 1 + n % 2] for n in range(10)}
    known = library.compare(LABELS, runs, [*CATALOGUE_METRICS, "Judged@4"], training=training)
    assert known.runs["old"].metrics["Coverage@4"].mean == 4 / 5
    assert {each.outcome for each in known.comparisons} == {"unclear"}
    assert not set("▲▼") & set(known._repr_html_())


def test_relevant_search_results_are_no_catalogue_either():
    truth = {query: [f"doc{query}"] for query in range(100)}
    assert library.evaluate(truth, truth, "Coverage@1")["Coverage@1"].mean is None


@pytest.mark.parametrize("in_place", [[], ["--engine", "duckdb"]])
def test_intervals_hold_only_possible_values(pusula, in_place):
    """Student's interval for seven ones and a zero is 0.5794 to 1.1706."""
    TRUTH[:8].to_parquet("truth.parquet")
    for name, hits in {"most": range(1, 8), "one": [1]}.items():
        rows = [(f"u{n}", "hit" if n in hits else "x", 1) for n in range(8)]
        pd.DataFrame(rows, columns=["query_id", "item_id", "rank"]).to_parquet(f"{name}.parquet")
    result = pusula.json("eval", "truth.parquet", "most.parquet", "one.parquet", "-m", "R@2", *in_place)
    low, high = stats.ttest_1samp([0] + [1] * 7, 0).confidence_interval()
    intervals = [run["metrics"]["R@2"]["ci"] for run in result["runs"].values()]
    assert intervals == [approx([low, 1]), approx([0, 1 - low])]
    assert high > 1
    (versus,) = result["comparisons"]
    assert (versus["diff_ci"][0], versus["lift_ci"][0]) == (-1, -1)


def test_weighted_intervals_are_bounded_and_dcg_is_not_capped():
    truth = {query: {"a": 3} for query in range(8)}
    run = {query: ["a" if query else "x"] for query in truth}
    result = library.evaluate(truth, run, ["P@1", "DCG@1"], weights={query: 1 + query for query in truth})
    assert (result["P@1"].ci[1], result["DCG@1"].ci[1] > 3) == (1, True)


@pytest.mark.parametrize(("column", "spelling"), [("query_id", "user-{}"), ("item_id", "{}.0")])
def test_a_run_with_other_ids_gets_no_score_and_does_not_pass_the_gate(pusula, column, spelling):
    numbered = ranked(0, 0.5).replace({"item_id": {"hit": "1", "x": "2", "y": "3"}})
    write("truth.csv", TRUTH.assign(item_id=1))
    write("good.csv", numbered)
    write("odd.csv", numbered.assign(**{column: numbered[column].map(spelling.format)}))
    result = pusula.json("eval", "truth.csv", "good.csv", "odd.csv", "-m", "MRR")
    assert result["runs"]["odd.csv"]["metrics"]["MRR"]["mean"] is None
    assert [(each["outcome"], each["reason"]) for each in result["comparisons"]] == [("unclear", "ids_differ")]
    assert pusula.run("eval", "truth.csv", "odd.csv", "good.csv", "--fail-if-worse", "MRR")[0] == 2


def test_the_gate_does_not_pass_when_nothing_is_relevant(pusula, files):
    assert pusula.run("eval", "truth.csv", "old.csv", "turned.csv", "--min-grade", 9, "--fail-if-worse", "MRR")[0] == 2
