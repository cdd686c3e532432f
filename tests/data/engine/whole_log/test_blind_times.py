from pytest import approx

from pusula.actions.exploration.product import levels_between, update_product
from pusula.times import as_utc, utc_now
from tests.samples import START, event, load_events


def test_a_click_through_counts_no_click_of_a_time_without_impressions(pusula, workspace):
    """Impressions are logged from noon of the third day. 20 of those 100 are clicked, and 300 clicks come before."""
    early = [event(f"u{n}", "click", item_id="x", days=day, hours=6) for n in range(100) for day in range(3)]
    shown = [event(f"u{n}", "impression", item_id="i", days=2, hours=12) for n in range(100)]
    clicks = [event(f"u{n}", "click", item_id="i", days=2, hours=12, seconds=5) for n in range(20)]
    load_events(pusula, early + shown + clicks)

    explored = pusula.json("explore", "--metric", "ctr", "--metric", "clicks_per_user")
    assert [row["value"] for row in explored["rows"]] == approx([0.2, 3.2])
    assert explored["warnings"] == []
    assert "on 2 days (2025-03-03 to 2025-03-04)" in " ".join(explored["notes"])
    assert [day.ctr for day in update_product(workspace, utc_now()).days] == approx([0.2])
    week = [as_utc(START.to_pydatetime()), as_utc(START.replace(day=10).to_pydatetime())]
    assert levels_between(workspace, week)[0][0].ctr == approx(0.2)
