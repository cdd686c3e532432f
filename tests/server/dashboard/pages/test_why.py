def test_the_planted_leak_is_the_likeliest_cause(site):
    page = site.page("/experiments/lost/why")
    assert "Leakage is the likeliest cause." in page.text
    assert "leaky was trained until 2025-02-20; the ground truth starts at 2025-02-01." in page.text
    causes = site.json("/api/v1/experiments/lost/analysis")["causes"]
    assert f"Of {len(causes)} checks, {sum(each['status'] == 'found' for each in causes)} found something" in page.text
    assert len(page.table("Every check", "Result")) == len(causes)


def test_the_grid_shows_that_the_reversal_depends_on_the_metric(site):
    # Both runs have every hit in their top 3. At rank 1 they have 50 and 170.
    text = site.page("/experiments/lost/why").text
    assert "P@1 +240.0% Reversal" in text
    assert "P@3 0.0% Online only" in text
