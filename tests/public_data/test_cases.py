"""The simulated logs beside the public data sets, against the values that come with them."""

import shlex

import pytest
from pytest import approx

from tests.samples import row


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
