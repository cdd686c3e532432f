from pytest import approx

from tests.samples import TRUTH, ranked, write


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


def test_the_chosen_metric_goes_along_and_k_replaces_its_cut_off(site):
    page = site.page("/leaderboard?metric=P@5")
    assert "metric=P%405" in site.page(page.link("What to test")).link("Runs")
    one = site.page(page.link("One query") + "&run=old&query=u199&k=2")
    assert one.table("From sums to metrics", "Divided by") == [("2.000",)]


def test_an_error_is_ranked_lowest_first(own_site, pusula):
    scores = write("scores.csv", "model,metric,value\na,RMSE,0.9\nb,RMSE,0.7\nc,RMSE,0.8\n")
    pusula("import", "scores", scores, "--truth", "ratings")
    pusula("job", "run", "leaderboard")
    page = own_site.page("/leaderboard")
    assert (page.dots(), "b has the lowest RMSE" in page.text) == (approx([0.7, 0.8, 0.9]), True)


def test_a_run_whose_ids_match_nothing_says_so_at_either_import(pusula):
    def imported(**columns):
        return pusula("import", "run", "m", write("run.csv", ranked(0, 0.5).assign(**columns)), "--truth", "march")

    assert "shares no" not in imported(query_id=lambda run: run.query_id.str[1:])
    assert "shares no query" in pusula("import", "truth", "march", write("truth.csv", TRUTH))
    assert "shares no item" in imported(item_id=lambda run: "sku-" + run.item_id)
    assert "shares no" not in imported()
