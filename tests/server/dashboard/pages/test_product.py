def test_each_surface_has_its_days_with_the_latest_first(site):
    # Each day has 1,000 impressions, and 60 + 100 + 40 clicks.
    page = site.page("/product")
    assert "the product had 4,000 impressions, with a click-through of 20.0%." in page.text
    assert sorted(page.table("Each day", "Day", "Users", "Click-through")[:3]) == [
        ("2025-03-06 home", "200", "15.0%"),
        ("2025-03-06 related", "100", "20.0%"),
        ("2025-03-06 search", "200", "25.0%"),
    ]
    assert "lost started; mixed started; won started." in page.text


def test_a_surface_and_a_period_narrow_the_headline_and_the_link_to_explore(site):
    page = site.page("/product?surface=home&days=2")
    assert "From 2025-03-05 to 2025-03-06, home had 800 impressions, with a click-through of 15.0%." in page.text
    assert page.link("Explore this period").endswith("since=2025-03-05&until=2025-03-07&where=surface%3D%22home%22")
