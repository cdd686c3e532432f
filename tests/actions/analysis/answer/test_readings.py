"""What a result is said to mean: guardrails, advice, and no all-clear for what was not checked."""

from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.actions.analysis.result import ANALYSIS
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.samples import TWO, analyse, row, spec_file, traffic, write


def outcomes(pusula, online=(), **rates):
    """Each variant has 2,000 users, with these shares who bought and who stayed."""
    rows = [(name, n < 2000 * a, n < 2000 * b) for name, (a, b) in rates.items() for n in range(2000)]
    online = {"metric": "bought", "guardrails": ["stayed"], **dict(online)}
    pusula("experiment", "apply", spec_file(start=None, end=None, variants=[{"name": n} for n in rates], online=online))
    pusula("import", "outcomes", "feed", write("o.csv", pd.DataFrame(rows, columns=["variant", "bought", "stayed"])))
    return ANALYSIS.validate_python(pusula.json("analyze", "feed"))


# With half staying, the lift's interval reaches about 1.96·√(2·0.25/2000)/0.5 = 6.2% each way.
@pytest.mark.parametrize(
    ("stayed", "margin", "status", "advice"),
    [
        (0.5, "1%", "unknown", "Ship b."),
        (0.5, "7%", "within_margin", "Ship b."),
        (0.4, "7%", "harmed", "Do not ship b before the harm to stayed"),
    ],
)
def test_a_guardrail_is_harmed_within_its_margin_or_not_yet_known(pusula, stayed, margin, status, advice):
    analysis = outcomes(pusula, {"guardrail_margins": {"stayed": margin}}, a=(0.2, 0.5), b=(0.3, stayed))
    assert [each.status for each in analysis.verdict.guardrails] == [status]
    assert analysis.verdict.recommendation.startswith(advice)
    assert ("not known: a harm of up to 6.0%" in analysis.verdict.reason) == (status == "unknown")


def test_a_losers_harm_does_not_block_the_winner(pusula):
    analysis = outcomes(pusula, a=(0.2, 0.5), b=(0.3, 0.5), c=(0.1, 0.3))
    assert (analysis.verdict.harmed_guardrails, analysis.verdict.recommendation) == (["stayed"], "Ship b.")


def test_a_removed_guardrail_is_judged_until_a_reason_is_given(pusula):
    outcomes(pusula, a=(0.2, 0.5), b=(0.3, 0.4))
    without = spec_file(start=None, end=None, variants=[{"name": "a"}, {"name": "b"}], online={"metric": "bought"})
    for options, harmed, note in (((), ["stayed"], "still judged"), (("--amend", "Badly logged"), [], "Badly logged")):
        pusula("experiment", "apply", without, *options)
        analysis = pusula.json("analyze", "feed")
        assert analysis["verdict"]["harmed_guardrails"] == harmed
        assert any(each.startswith("Amended") and note in each for each in analysis["notes"])


def test_a_margin_cannot_be_widened_by_removing_the_guardrail_and_adding_it_again(pusula):
    outcomes(pusula, a=(0.2, 0.5), b=(0.3, 0.4))
    fields = {"start": None, "end": None, "variants": [{"name": "a"}, {"name": "b"}]}
    pusula("experiment", "apply", spec_file(**fields, online={"metric": "bought"}))
    wide = {"metric": "bought", "guardrails": ["stayed"], "guardrail_margins": {"stayed": "50%"}}
    assert "stayed: 0.01 → 0.5" in pusula.refuses("experiment", "apply", spec_file(**fields, online=wide))
    pusula("report", "--week", week := f"{utc_now():%G-W%V}")
    assert "still judged" in Path(f"pusula-{week}.md").read_text(encoding="utf-8")


def test_an_earlier_end_is_an_early_stop(pusula):
    log = traffic(rates=(0.2, 0.24))
    assert analyse(pusula, log)["test"] == "fixed"
    moved = analyse(pusula, log, end="2025-03-12")
    pusula("experiment", "apply", spec_file(end="2025-03-12", test="sequential"), "--amend", "To compare")
    assert row(moved, "ctr")["p"] == approx(row(pusula.json("analyze", "feed"), "ctr")["p"])
    assert any("early stop" in note for note in moved["notes"])


@pytest.fixture
def pages(workspace):
    site = TestClient(create_app(workspace), "http://127.0.0.1")
    return lambda: " ".join(site.get(f"/experiments/feed{page}").text for page in ("", "/why", "/health"))


def test_an_experiment_with_no_events_gets_no_all_clear(pusula, pages):
    pusula("experiment", "apply", spec_file(online={"guardrails": ["saves_per_user"]}))
    said = pusula("analyze", "feed") + pages()
    assert "No check had the data to run" in said
    assert "No user has entered" in said
    assert not [
        words for words in ("no harm found", "result stands", "No check found", "checks passed") if words in said
    ]


def test_an_invalid_experiment_gets_no_all_clear(pusula, pages):
    analyse(pusula, traffic(), variants=[*TWO, {"name": "c"}])
    assert "its causes cannot be looked for" in pages()


@pytest.mark.parametrize(("rates", "label"), [((0.1, 0.3), "Online win"), ((0.3, 0.1), "Online loss")])
def test_with_no_offline_side_the_verdict_is_the_online_one(pusula, pages, rates, label):
    assert analyse(pusula, traffic(rates=rates))["verdict"]["state"] == "inconclusive"
    for said in (pusula("analyze", "feed"), pages()):
        assert (label.lower() in said.lower(), "inconclusive" in said.lower()) == (True, False)


def test_a_lift_that_cuped_moved_is_explained(pusula, pages):
    found = row(analyse(pusula, traffic()), "ctr")
    plain = f"{found['value'] / found['control_value'] - 1:+.1%} by the values alone"
    assert plain in " ".join(pusula("analyze", "feed").split())
    assert plain in pages()
