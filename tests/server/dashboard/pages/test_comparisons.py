from pytest import approx

from tests.samples import spec_file


def test_a_preference_shares_a_column_with_lifts_but_is_exported_apart(site):
    page = site.page("/experiments/mixed")
    shown = page.table("The comparisons behind the verdict", "Side", "Value", "Lift or preference")
    assert shown == [("offline", "0.7500", "+50.0%"), ("online", "n/a", "+50.0%")]
    offline, online = site.json("/experiments/mixed?export=verdict&format=json")["rows"]
    assert (offline["lift"], offline["preference"]) == (approx(0.5), None)
    assert (online["lift"], online["preference"], online["share_of_credits"]) == (None, approx(0.5), approx(0.75))


def test_a_result_keeps_the_variants_that_were_analysed_and_says_that_it_is_out_of_date(own_site, pusula):
    pusula("experiment", "apply", spec_file(start=None, end=None))
    pusula("analyze", "feed")
    assert "out of date" not in own_site.page("/experiments/feed").text
    pusula("experiment", "apply", spec_file(start=None, end=None, variants=[{"name": "x"}, {"name": "y"}]))
    page = own_site.page("/experiments/feed")
    assert "out of date" in page.text
    assert page.table("Every metric", "Variant") == [("b new",)]
