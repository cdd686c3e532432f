def test_the_checks_are_the_apis_with_those_that_could_not_run_last(site):
    page = site.page("/experiments/lost/health")
    checks = site.json(page.link("The whole analysis as JSON"))["health"]["checks"]
    passed, skipped = ([each["title"] for each in checks if each["status"] == s] for s in ("ok", "not_checked"))
    assert f"{len(passed)} of {len(checks)} checks passed, and {len(skipped)} could not run." in page.text
    assert [title for (title,) in page.table("Health checks", "Check")] == passed + skipped


def test_the_tables_count_the_users_and_their_impressions(site):
    page = site.page("/experiments/lost/health")
    users = page.table("Users in each variant", "Variant", "Users", "Share")
    assert users == [("a old", "400", "50.0%"), ("b leaky", "400", "50.0%")]
    positions = page.table("Click-through by position", "Position", "Variant", "Click-through")
    assert sorted(positions) == [("1", "a", "40.0%"), ("1", "b", "20.0%"), ("2", "a", "0.0%"), ("2", "b", "0.0%")]
    assert page.table("Impressions on each surface", "Surface", "Impressions") == [("home", "1,600")]
    assert page.table("Each variant on each day", "Count", "Out of") == [("40", "200"), ("20", "200")] * 4
