"""Metrics that sum a property, count only some events, or take a percentile; and the spread of what was served."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from benchmarks.percentile_coverage import coverage
from pusula.data.engine.users.properties import holds
from pusula.methods.definition.filters import Exclusion, clauses_of
from tests.samples import START, analyse, check, event, exposed, row, spec_file, traffic, write

SLOW = {"type": "percentile", "of": "latency_ms(response)", "percentile": 90, "lower_is_better": True}


def during(log):
    return log[log.variant.notna() & (log.timestamp < START + pd.Timedelta(days=14))]


def with_responses(log, slower):
    rng, lists = np.random.default_rng(1), log[log.position.eq(1) & (log.type == "impression")]
    of_user = rng.lognormal(5, 0.4, 5000)[lists.user_id.str[1:].astype(int)]
    latency = (of_user * rng.lognormal(0, 0.4, len(lists)) * np.where(lists.variant == "b", slower, 1)).round(1)
    return pd.concat([log, lists.assign(type="response", latency_ms=latency, item_id=None)], ignore_index=True)


def test_a_filter_takes_text_from_the_impression_and_a_sum_takes_no_number(pusula):
    log = traffic().assign(platform=lambda rows: np.where(rows.request_id % 3, "web", "ios"))
    log["dwell_ms"] = np.where((log.type == "click") & (log.index % 4 == 0), np.nan, log.index % 900)
    metrics = {
        "ios_ctr": {"type": "ratio", "of": "click", "per": "impression", "where": {"platform": "ios"}},
        "long_ctr": {"type": "ratio", "of": "click", "per": "impression", "where": {"dwell_ms": {"min": 500}}},
        "dwell": {"type": "ratio", "of": "dwell_ms(click)", "per": "click"},
        "ios_mrr": {"type": "mrr", "where": {"platform": "ios"}},
    }
    logged = log.assign(platform=log.platform.where(log.type == "impression"))
    analysis = analyse(pusula, logged, metrics=metrics, online={"metric": "ios_ctr", "secondary": list(metrics)})
    own = during(log).query("variant == 'b'")
    for name, kept in (("ios_ctr", own.platform == "ios"), ("long_ctr", own.dwell_ms >= 500)):
        counts = own[kept].type.value_counts()
        assert row(analysis, name)["value"] == approx(counts["click"] / counts["impression"])
    clicks, ios = own[own.type == "click"], own[own.platform == "ios"]
    assert row(analysis, "dwell")["value"] == approx(clicks.dwell_ms.mean())
    best = ios[ios.type == "click"].groupby("request_id").position.min()
    assert row(analysis, "ios_mrr")["value"] == approx((1 / best).sum() / ios.request_id.nunique())
    assert analysis["by_day"][-1]["value"] == approx(row(analysis, "ios_ctr")["value"])
    assert "where platform is ios" in analysis["counted"]["summary"]
    assert any("have no number in dwell_ms" in note for note in analysis["notes"])


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ({"type": "mean", "of": "dwel_ms(click)"}, 'no event has the property "dwel_ms". Did you mean dwell_ms?'),
        ({"type": "mean", "of": "dwell_ms(save)"}, 'no save event has the property "dwell_ms"'),
        ({"type": "mean", "of": "price(click)"}, 'One has "1,5"'),
        ({"type": "mean", "of": "click", "where": {"os": {"not": "ios"}}}, 'no event has the property "os"'),
        ({"type": "ratio", "of": "click", "per": "impression", "where": {"score": {"min": 1}}}, "never takes a number"),
        (SLOW, 'no event has the property "latency_ms"'),
    ],
)
def test_a_property_that_no_event_has_is_never_a_zero(pusula, metric, words):
    log = traffic(users=100)
    for name, kind, value in (
        ("dwell_ms", "click", 5),
        ("price", "click", "1,5"),
        ("score", "impression", log.position),
    ):
        log[name] = np.where(log.type == kind, value, None)
    analysis = analyse(pusula, log, metrics={"own": metric}, online={"guardrails": ["own"]})
    assert (row(analysis, "own")["value"], analysis["verdict"]["guardrails"][0]["status"]) == (None, "unknown")
    assert words in " ".join(analysis["notes"])


@pytest.mark.parametrize(("slower", "status"), [(1.4, "harmed"), (1, "within_margin")])
def test_p90_latency_as_a_guardrail(pusula, slower, status):
    log = with_responses(traffic(users=2000), slower)
    online = {"guardrails": ["slow"], "guardrail_margins": {"slow": "20%"}}
    analysis = analyse(pusula, log, metrics={"slow": SLOW}, online=online)
    expected = during(log).groupby("variant").latency_ms.quantile(0.9)
    assert [row(analysis, "slow")[name] for name in ("control_value", "value")] == approx(list(expected))
    assert analysis["verdict"]["guardrails"][0]["status"] == status


def test_a_percentile_as_the_primary_metric_is_exact_in_each_segment(pusula):
    log = with_responses(traffic(), 1.5).assign(odd=lambda rows: rows.user_id.str[-1].isin(list("13579")))
    analysis = analyse(pusula, log, metrics={"slow": SLOW}, online={"metric": "slow"}, segments=["odd"])
    expected = during(log).query("variant == 'b'").groupby("odd").latency_ms.quantile(0.9)
    found = {each["value"].lower(): each["online"][0]["value"] for each in analysis["segments"][0]["values"]}
    assert (found, row(analysis, "slow")["outcome"]) == (
        approx({"false": expected[False], "true": expected[True]}),
        "worse",
    )
    assert "is a percentile" in pusula.refuses(
        "plan", spec_file(metrics={"slow": SLOW}, online={"metric": "slow"}), "--lift", "5%"
    )


def test_numbers_that_one_variant_logs_less_often_are_a_warning(pusula):
    log = traffic(users=1500)
    log["dwell_ms"] = np.where(log.index % np.where(log.variant == "b", 2, 5) > 0, 900, np.nan)
    dwell = {"type": "ratio", "of": "dwell_ms(click)", "per": "click"}
    metrics = {"dwell": dwell, "known": dwell | {"where": {"dwell_ms": {"min": 0}}}}
    analysis = analyse(pusula, log, metrics=metrics, online={"secondary": list(metrics)})
    assert (check(analysis, "missing_numbers")["status"], row(analysis, "known")["value"]) == ("warning", approx(900))


def test_percentile_intervals_cover_on_skewed_clustered_users():
    replicates = 500
    for rate in coverage(0.9, users=400, replicates=replicates):
        assert rate == approx(0.95, abs=3 * (0.95 * 0.05 / replicates) ** 0.5)


def test_what_was_served_stands_beside_the_runs(pusula):
    pusula("import", "truth", "march", write("t.csv", "user,item\nu,w\nv,w\nu,x\nu,y\nv,z\n"))
    for model in ("old", "new"):
        run = write("r.csv", "user,item,rank\nu,w,1\nu,y,2\nv,x,1\n")
        pusula("import", "run", model, run, "--truth", "march")
    served = {"a": "wwwx", "b": "wxyq"}
    log = [
        event(f"{v}{n}", "impression", v, item_id=item, position=1) for v in served for n, item in enumerate(served[v])
    ]
    spread = analyse(pusula, log, offline={"truth": "march"})["item_spread"]
    found = {(each["variant"], each["side"]): (each["coverage"], each["gini"], each["popularity"]) for each in spread}
    # Gini is the mean absolute difference of the five counts over twice their mean. Only w had two users.
    assert found["a", "served"] == approx((2 / 5, 28 / 40, 7 / 4))
    assert found["b", "served"] == approx((4 / 5, 8 / 40, 4 / 4))
    assert found["a", "offline"] == approx((2 / 5, 12 / 20, 3 / 2))


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"stars": 5}, ["5", "5.0", "5,00", "5.000000e+00"]),
        ({"stars": 5.0}, ["5", "5.0", "5,00", "5.000000e+00"]),
        ({"stars": {"not": [5, 4.5]}}, ["05", "5,000", "five"]),
        ({"app_version": 4.5}, ["4.5"]),
    ],
    ids=str,
)
def test_a_filter_finds_a_number_however_the_file_wrote_it(where, found):
    cells = ["5", "5.0", "5,00", "5.000000e+00", "4.5", "4,5", "4.50", "05", "5,000", "five"]
    (clause,) = clauses_of(Exclusion(users=where).users)
    rows = duckdb.sql(f"SELECT x FROM unnest({cells}) t(x) WHERE {holds(clause, 'x')}").fetchall()
    assert [cell for (cell,) in rows] == found


def test_a_filter_on_a_number_in_a_csv_file(pusula):
    reviews = [event(f"{v}{n}", "review", stars=4.0 + (v == "b" or n == 0), hours=1) for v in "ab" for n in range(2)]
    metrics = {"five": {"type": "proportion", "of": "review", "where": {"stars": 5}}}
    log = [*exposed("a", 4), *exposed("b", 4), *reviews]
    found = row(analyse(pusula, log, metrics=metrics, online={"metric": "five"}), "five")
    assert (found["control_value"], found["value"]) == (0.25, 0.5)
