from pytest import approx

VERDICT = "The comparisons behind the verdict"


def test_a_reversal_leads_with_the_answer_and_links_to_its_cause(site):
    page = site.page("/experiments/lost")
    assert "leaky beat old offline (MRR +80.0%) but lost online (ctr -50.0%)." in page.text
    assert page.link("leakage").startswith("/experiments/lost/why")
    assert page.table(VERDICT, "Side", "Value", "Lift", "Reading") == [
        ("offline", "0.9000", "+80.0%", "better"),
        ("online", "0.1000", "-50.0%", "worse"),
    ]


def test_the_interval_is_the_apis_and_users_add_up_day_by_day(site):
    page, analysis = site.page("/experiments/won"), site.json("/api/v1/experiments/won/analysis")
    low, high = analysis["verdict"]["pairs"][0]["online"]["lift_ci"]
    assert page.table(VERDICT, "Interval")[1] == (f"{low:+.1%} to {high:+.1%}",)
    days = page.table("All users up to each day", "Day", "Users", "Lift")
    assert days == [(f"2025-03-0{3 + day}", str(200 * (day + 1)), "+50.0%") for day in range(4)]


def test_the_charts_have_a_dot_for_each_lift_and_none_for_a_draft(site):
    assert site.page("/experiments/lost").dots() == approx([0.9 / 0.5 - 1, 0.1 / 0.2 - 1])
    assert site.page("/experiments/draft").dots() == []


def test_an_interleaving_result_gives_credits_and_leads_to_an_ab_test(site):
    page = site.page("/experiments/mixed")
    assert "it got 75.0% of the credited clicks" in page.text
    # (120 − 40) / 160
    assert page.table("Preferences", "Users", "Its credits", "Preference")[0] == ("400", "120", "+50.0%")
    assert 'name="follows" value="mixed"' in site.page(page.link("Register the A/B test")).markup


def test_an_unknown_experiment_is_a_page_too(site):
    assert "<h1>Not found</h1>" in site.page("/experiments/nothing", 404).markup
