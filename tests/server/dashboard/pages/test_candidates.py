from urllib.parse import parse_qs, urlsplit

from pytest import approx

ADDRESS = "/leaderboard/candidates?truth=march"


def test_runs_are_set_against_the_shipped_model_and_neither_is_worth_a_test(site):
    page = site.page(ADDRESS)
    assert "Against new on search, no untested candidate has a lead that is free of doubt." in page.text
    assert "leaky Do not test it yet: it was trained on the ground truth's period" in page.text
    assert "old There is no ground to test it: it trails new offline." in page.text
    # A hit at rank 3 has an nDCG of 1/2, so a run with f of its 200 hits first has (200 + f)/400.
    rows = site.json(f"{ADDRESS}&export=candidates&format=json")["rows"]
    assert [row["offline_lift"] for row in rows] == approx([370 / 325 - 1, 250 / 325 - 1])
    assert "nDCG@10 +13.8%" in page.text


def test_a_candidates_link_fills_in_the_form(site):
    asked = parse_qs(urlsplit(site.page(ADDRESS).link("Register an A/B test")).query)
    assert (asked["variant_model"], asked["surface"], asked["truth"]) == (["new", "leaky"], ["search"], ["march"])
