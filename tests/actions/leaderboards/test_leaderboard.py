from datetime import timedelta
from pathlib import Path

import pytest
from pytest import approx

from pusula.actions.leaderboards.leaderboard import RANKED_BY
from pusula.times import utc_now
from tests.samples import TRUTH, load_labelled_for_old, load_offline, ranked, write
from tests.server.dashboard.pages.reading import Site


def outcomes(board, metric=RANKED_BY):
    return {each["run"]: each["outcome"] for each in board["evaluation"]["comparisons"] if each["metric"] == metric}


def test_no_run_wins_while_a_comparison_is_unsettled(pusula, workspace):
    load_labelled_for_old(pusula)
    board = pusula.json("leaderboard", "labels")
    assert outcomes(board) == {"turned": "worse", "new": "unsettled"}
    assert board["evaluation"]["runs"]["old"]["metrics"]["Coverage@10"]["mean"] is None
    site = Site(workspace)
    page = site.page("/leaderboard?metric=MAP@4")
    assert page.table("Against the highest", "Run", "Outcome") == [("turned", "worse"), ("new", "unsettled")]
    for text in (page.text, pusula("leaderboard", "labels")):
        assert ("do not settle" in text, " wins " in text) == (True, False)
    assert "training side" in site.page("/leaderboard?metric=Gini@5").text


def test_eval_gives_the_same_p_and_each_says_what_it_corrects_for(pusula):
    rates = {"top": 0.7, "middle": 0.6, "low": 0.2}
    load_offline(pusula, **rates)
    runs = [f"{name}={write(f'{name}.csv', ranked(seed, rate))}" for seed, (name, rate) in enumerate(rates.items())]
    command = ("eval", write("truth.csv", TRUTH), *runs)
    direct = pusula.json(*command)
    stored = pusula.json("leaderboard", "march")["evaluation"]
    assert [each["p"] for each in stored["comparisons"][:10]] == [each["p"] for each in direct["comparisons"]]
    assert [each["conventions"]["corrected_for"] for each in (direct, stored)] == [2, 3]
    assert "these 2 comparisons" in pusula(*command)
    assert "all 3 pairs" in pusula("leaderboard", "march")


@pytest.mark.parametrize(("scale", "highest"), [(1, 1), (100, 117.058)])
def test_reported_scores_are_bounded_unless_they_are_on_another_scale(pusula, scale, highest):
    rows = "".join(f"m,R@2,{scale * bool(n)},q{n}\n" for n in range(8))
    pusula("import", "scores", write("s.csv", f"model,metric,value,query\n{rows}"), "--truth", "march")
    assert pusula.json("leaderboard", "march")["reported"]["m"]["R@2"]["ci"][1] == approx(highest, abs=1e-3)


def test_the_weekly_report_names_a_recent_leaderboard_that_needs_labels(pusula):
    load_labelled_for_old(pusula)
    load_offline(pusula, weak=0.2, strong=0.7)
    pusula("report", "--week", f"{utc_now() - timedelta(weeks=1):%G-W%V}", "--out", "out")
    text = next(Path("out").glob("*.md")).read_text()
    assert ("Unsettled: new against old" in text, "march" in text) == (True, False)
