from datetime import timedelta
from pathlib import Path

import pytest
from pytest import approx

from pusula.actions.leaderboards.leaderboard import RANKED_BY
from pusula.data.store import results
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
    assert "--train" in site.page("/leaderboard?metric=Gini@5").text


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


def test_one_from_an_earlier_release_names_no_winner_and_is_computed_again(pusula, workspace):
    load_labelled_for_old(pusula)
    earlier = pusula.json("leaderboard", "labels")
    del earlier["evaluation"]["conventions"]["corrected_for"]
    for each in earlier["evaluation"]["comparisons"]:
        del each["outcome"]
    with workspace.database.write(results.SUMMARIES_LOCK) as connection:
        stamp = results.Stamp("earlier", utc_now())
        results.save_summary(connection, "leaderboard", "labels", stamp, earlier)
        results.save_summary(connection, "candidates", "labels", stamp, {"found": "Advice by other rules."})
    site = Site(workspace)
    assert "An earlier release" in site.page("/leaderboard").text
    assert "other rules" not in site.page("/leaderboard/candidates?truth=labels").text
    pusula("worker", "--once")
    assert outcomes(site.json("/api/v1/leaderboards/labels"))["new"] == "unsettled"
    assert "after an upgrade" in site.page("/leaderboard").text
    assert "after an upgrade" not in pusula("leaderboard", "labels")


def test_the_weekly_report_names_a_recent_leaderboard_that_needs_labels(pusula):
    load_labelled_for_old(pusula)
    load_offline(pusula, weak=0.2, strong=0.7)
    pusula("report", "--week", f"{utc_now() - timedelta(weeks=1):%G-W%V}", "--out", "out")
    text = next(Path("out").glob("*.md")).read_text()
    assert ("Unsettled: new against old" in text, "march" in text) == (True, False)
