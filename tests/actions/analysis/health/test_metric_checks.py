import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pusula.actions.analysis.answer.advice import open_question
from pusula.actions.analysis.result import ANALYSIS
from tests.samples import analyse, check, event, exposed, row, traffic

LATENCY = {"type": "ratio", "of": "latency_ms(response)", "per": "response", "lower_is_better": True}


def responses(slower=1.0, column="latency_ms"):
    """Three for each user. A third of those in b have no number."""
    rng = np.random.default_rng(0)
    rows = [
        event(f"{variant}{n}", "response", seconds=turn + 1, **{column: rng.gamma(9, 20) * factor})
        | ({column: None} if (variant, turn) == ("b", n % 3) else {})
        for variant, factor in (("a", 1), ("b", slower))
        for n in range(300)
        for turn in range(3)
    ]
    return pd.DataFrame([*exposed("a", 300), *exposed("b", 300), *rows])


def own(pusula, log, metric, role="metric"):
    online = {"metric": "own"} if role == "metric" else {"guardrails": ["own"]}
    return analyse(pusula, log, online=online, metrics={"own": metric}, surface="all")


def question(analysis):
    found = open_question(ANALYSIS.validate_python(analysis))
    return found and found.code


@pytest.mark.parametrize("column", ["latency_ms", "value"])
def test_an_event_with_no_number_is_in_neither_part_of_an_average(pusula, column):
    log = responses(1.15, column)
    analysis = own(pusula, log, LATENCY | {"of": f"{column}(response)"})
    means = list(log.groupby(log.user_id.str[0])[column].mean())
    assert [row(analysis, "own")[each] for each in ("control_value", "value")] == approx(means)
    assert (row(analysis, "own")["outcome"], question(analysis)) == ("worse", None)
    explored = pusula.json("explore", "feed", "--metric", f"{column}(response)/response")
    assert [each["value"] for each in explored["rows"]] == approx(means)


def test_a_variant_that_looks_better_and_lacks_more_numbers_is_not_shipped_unasked(pusula):
    analysis = own(pusula, responses(0.85), LATENCY)
    assert (row(analysis, "own")["outcome"], question(analysis)) == ("better", "missing_numbers")
    pusula("experiment", "accept", "feed", "--reason", "Cached responses have no latency")
    assert question(pusula.json("analyze", "feed")) is None


def test_where_selects_the_numerator_of_a_share(pusula):
    searches = [
        event(f"{variant}{n}", "search", seconds=turn + 1, hits=int(turn >= empty), app=["ios", "web"][n % 2])
        for variant, empty in (("a", 1), ("b", 2))
        for n in range(40)
        for turn in range(4 + 4 * (n % 2))
    ]
    share = {"type": "ratio", "of": "search", "per": "search", "where": {"hits": {"max": 0}}}
    found = row(own(pusula, [*exposed("a", 40), *exposed("b", 40), *searches], share), "own")
    assert (found["control_value"], found["value"]) == approx((1 / 6, 2 / 6))

    def explored(*options):
        return [each["value"] for each in pusula.json("explore", "feed", *options)["rows"]]

    assert explored("--where", "app=ios") == approx([1 / 4, 2 / 4])
    assert explored("--metric", "search/search", "--where", "hits<=0", "--by", "app") == approx(
        [1 / 8, 2 / 8, 1 / 4, 2 / 4]
    )
    assert "share" in pusula.refuses("explore", "feed", "--metric", "search/search")


@pytest.mark.parametrize("role", ["metric", "guardrail"])
@pytest.mark.parametrize(
    ("metric", "code"),
    [
        ({"type": "mean", "of": "prize(save)"}, "metric_values"),
        ({"type": "mean", "of": "saves"}, "metric_values"),
        ({"type": "ratio", "of": "save", "per": "view"}, "metric_values"),
        ({"type": "ratio", "of": "save", "per": "impression", "surface": ["home", "serach"]}, "surfaces"),
    ],
)
def test_a_metric_that_names_what_the_data_lacks_gives_no_advice(pusula, metric, code, role):
    analysis = own(pusula, traffic(users=200, rates=(0.1, 0.3)), metric, role)
    assert question(analysis) == code
    verdict = analysis["verdict"]
    assert (verdict["advice"], verdict["reason"].endswith(check(analysis, code)["advice"])) == ("check", True)


@pytest.mark.parametrize("metric", [{"type": "mean", "of": "crash"}, {"type": "retention", "days": 30}])
def test_a_guardrail_that_has_nothing_to_count_yet_needs_no_correction(pusula, metric):
    assert question(own(pusula, traffic(users=200, rates=(0.1, 0.3)), metric, "guardrail")) is None
