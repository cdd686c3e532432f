"""The simulated logs beside the public data sets, against the values that come with them."""

import shlex
from pathlib import Path

import pytest
from pytest import approx

from tests.samples import check, row, write


def analysed(pusula, monkeypatch, folder):
    """Run a case's commands, the last of which is its analysis."""
    monkeypatch.chdir(folder)
    *steps, last = (shlex.split(line)[1:] for line in (folder / "cmd.sh").read_text().splitlines() if "|" not in line)
    for step in steps:
        pusula(*step)
    return pusula.json(*last)


@pytest.fixture
def case(pusula, shared, monkeypatch):
    return lambda name: analysed(pusula, monkeypatch, shared.parent / "cases" / name)


@pytest.mark.parametrize(
    ("name", "metric", "values"),
    [
        ("traffic/other-surfaces", "ctr", (0.101222, 0.134556)),
        ("traffic/clicks-without-surface", "home_ctr", (0.102667, 0.112333)),
        ("traffic/anonymous-then-signed-in", "revenue", (2.21, 2.21)),
        ("traffic/infinite-scroll", "click_mrr", (0.427037, 0.461466)),
        ("files/null-request-id", "click_mrr", (0.5, 0.5)),
    ],
)
def test_values(case, name, metric, values):
    analysis = case(name)
    found = row(analysis, metric, list(analysis["variants"])[1])
    assert (found["control_value"], found["value"]) == approx(values, abs=5e-7)


@pytest.mark.parametrize(
    ("name", "lift"),
    [
        ("date-only-orders", 0.125 / 0.35),
        ("negative-control", 0.5),
        ("unassigned-variant", 0.6),
    ],
)
def test_lifts(case, name, lift):
    found = case(f"files/{name}")["online"][0]
    assert (found["lift"], found["outcome"]) == (approx(lift), "better")


@pytest.mark.parametrize(
    ("name", "state", "causes"),
    [
        ("traffic/nightly-retraining", "agree", []),
        ("traffic/head-and-tail", "reversal", ["population_shift"]),
        ("traffic/infinite-scroll", "reversal", ["position_mix"]),
        ("files/rmse-missing-is-zero", "agree", []),
    ],
)
def test_verdicts_and_causes(case, name, state, causes):
    analysis = case(name)
    assert analysis["verdict"]["state"] == state
    assert [cause["code"] for cause in analysis["causes"] if cause["status"] == "found"] == causes


def amended(pusula, tmp_path, change):
    pusula("experiment", "apply", write(tmp_path / "x.yaml", change(Path("x.yaml").read_text())), "--amend", "Advised")
    return pusula.json("analyze", "x")


def test_a_broken_day(case, pusula, tmp_path):
    analysis = case("traffic/broken-day")
    assert analysis["verdict"]["state"] == "invalid"
    found = amended(pusula, tmp_path, lambda text: text + check(analysis, "tracking_gap")["exclude"])["online"][0]
    assert (found["control_value"], found["value"]) == approx((0.120843, 0.118718), abs=5e-7)


def test_queries_weighted_by_their_traffic(case, pusula, tmp_path):
    assert case("traffic/head-and-tail")["offline"][0]["lift"] == approx(0.92, abs=0.005)
    weighted = amended(pusula, tmp_path, lambda text: text.replace("truth: t", "truth: t, weights: traffic"))
    # As pandas gives it, from each query's nDCG and its impressions.
    assert (weighted["offline"][0]["lift"], weighted["verdict"]["state"]) == (approx(-0.449183, abs=1e-6), "agree")


def test_items_are_not_taken_for_users(case):
    analysis = case("traffic/items-as-queries")
    assert "population_shift" not in [cause["code"] for cause in analysis["causes"] if cause["status"] == "found"]
    assert not [value for value in analysis["segments"][0]["values"] if value["offline"]]


def test_ratings_below_the_threshold_earn_no_binary_gain(pusula, shared, monkeypatch):
    monkeypatch.chdir(shared.parent / "cases" / "traffic" / "ratings-as-gains")
    command = ("eval", "truth.csv", "good.csv", "bad.csv", "--min-grade", "4")
    assert "gain=binary" in pusula(*command, "-m", "ndcg@10")
    runs = pusula.json(*command, "-m", "nDCG(gain=binary)@10")["runs"].values()
    assert [score["mean"] for run in runs for score in run["metrics"].values()] == [1, 0]
