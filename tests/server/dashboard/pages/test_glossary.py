import pytest

from tests.samples import spec_file


def test_a_metric_on_a_result_leads_to_its_definition(site):
    assert "An online metric. Clicks over impressions." in site.page(site.page("/experiments/won").link("ctr")).text


@pytest.mark.parametrize(
    ("metric", "words"),
    [("nDCG@5", "the top 5 of each list"), ("P@k", "the top k of each list"), ("bliss", "no definition of it")],
)
def test_the_metric_that_is_asked_for_is_explained(site, metric, words):
    assert words in site.page(f"/glossary?metric={metric}").text


def test_an_experiments_own_metric_is_explained_from_its_definition(own_site, pusula):
    metrics = {"hides": {"type": "mean", "of": "hide", "window": "7d", "lower_is_better": True}}
    pusula("experiment", "apply", spec_file(metrics=metrics))
    words = "The mean of hide for each user. Within 7d of first exposure. Lower is better."
    assert words in own_site.page("/glossary?metric=hides&experiment=feed").text
    assert words not in own_site.page("/glossary?metric=hides").text
