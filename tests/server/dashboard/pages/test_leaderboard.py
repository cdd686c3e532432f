from pytest import approx


def test_runs_are_ranked_and_a_leader_that_may_have_leaked_does_not_win(site):
    page = site.page("/leaderboard?metric=MRR")
    assert "leaky has the highest MRR, but it may have seen the answers." in page.text
    assert page.dots() == approx([0.9, 0.75, 0.5])
    # 0.75/0.9 and 0.5/0.9; and 170 − 125 and 170 − 50 queries.
    against = page.table("Against the leader", "Run", "Lift", "Queries won", "Lost")
    assert against == [("new", "-16.7%", "0", "45"), ("old", "-44.4%", "0", "120")]


def test_one_query_shows_what_each_rank_adds(site):
    page = site.page("/leaderboard/query?truth=march&run=old&query=u199&metric=MRR")
    ranks = page.table("The list, rank by rank", "Item", "Judgment", "MRR@10")
    assert ranks == [("x", "unjudged", "0"), ("y", "unjudged", "0"), ("hit", "relevant", "0.3333")]
    assert "query=u198" in page.link("Previous query")


def test_a_misspelt_metric_is_refused_with_a_suggestion(site):
    assert "Did you mean nDCG" in site.page("/leaderboard?metric=nDGC@10", 422).text
