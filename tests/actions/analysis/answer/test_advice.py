import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from benchmarks.advice_worlds import START, breaks, fades, shop
from pusula.server.app import create_app
from tests.samples import analyse, check, event, exposed, load_events, row, spec_file, traffic

END = "2025-03-24"
REVENUE = {"online": {"metric": "revenue"}, "metrics": {"revenue": {"type": "mean", "of": "value(order)"}}}


def found(analysis):
    return [cause["code"] for cause in analysis["causes"] if cause["status"] == "found"]


def rates(log):
    counts = log.groupby(["type", "variant"]).size()
    return list(counts["click"] / counts["impression"])


@pytest.mark.parametrize(
    ("chances", "fields", "advice"),
    [
        ((0.15, 0.25), {}, "ship"),
        ((0.25, 0.15), {}, "keep"),
        ((0.2, 0.2), {}, "keep"),
        ((0.2, 0.2), {"end": None, "test": "sequential"}, "wait"),
        ((0.15, 0.25), {"surface": "hom"}, "check"),
    ],
)
def test_each_advice(pusula, chances, fields, advice):
    verdict = analyse(pusula, traffic(rates=chances), **{"surface": "all"} | fields)["verdict"]
    assert (verdict["advice"], verdict["impact"] is None) == (advice, advice == "check")


def test_the_size_is_what_all_the_users_would_gain_in_a_week(pusula):
    log = traffic(rates=(0.15, 0.25), days=(0, 14))
    impact = analyse(pusula, log, surface="all")["verdict"]["impact"]
    per_user = log[log.type == "click"].groupby("variant").size() / log.groupby("variant").user_id.nunique()
    assert impact["change"] == approx((per_user["b"] - per_user["a"]) * log.user_id.nunique() / 2)
    assert (impact["what"], impact["per"], 0 < impact["ci"][0] < impact["change"]) == ("clicks", "week", True)


@pytest.mark.parametrize("day", [6, 16])
def test_a_build_that_breaks(pusula, workspace, day):
    log = shop(day, breaks(day), users=4000)
    analysis, date = analyse(pusula, log, end=END), START + pd.Timedelta(days=day)
    assert (analysis["verdict"]["advice"], analysis["health"]["losing_since"]) == ("check", f"{date:%Y-%m-%d}")
    assert found(analysis) == ["changed_over_time"]
    assert "2025-03-23" not in (check(analysis, "tracking_gap")["exclude"] or "")
    assert f"new@{day + 1}" in TestClient(create_app(workspace), "http://localhost").get("/experiments/feed").text

    that_day = rates(log[log.timestamp.dt.floor("D") == date])
    for each in (analysis["on_each_day"][day], analysis["by_model"][day]):
        assert [each["control_value"], each["value"]] == approx(that_day)
    by_day, by_model = (pusula.json("explore", "feed", "--by", by)["rows"] for by in ("day", "model"))
    assert [each["value"] for each in by_day if each["group"] == f"{date:%Y-%m-%d}"] == approx(that_day)
    assert [each["value"] for each in by_model if each["group"] == f"new@{day + 1}"] == approx(that_day, rel=0.03)


def test_a_days_interval_is_that_of_its_users(pusula):
    analysis = analyse(pusula, shop(1), end=END)
    explored = pusula.json("explore", "feed", "--by", "day")["rows"][1::2]
    widths = [np.mean([np.ptp(each["lift_ci"]) for each in rows]) for rows in (analysis["on_each_day"], explored)]
    assert (widths[0], check(analysis, "changed_over_time")["status"]) == (approx(widths[1], rel=0.08), "ok")


def test_novelty_is_no_turn(pusula):
    analysis = analyse(pusula, shop(3, fades, users=4000), end=END)
    assert (found(analysis), analysis["verdict"]["advice"]) == (["novelty_effect"], "check")


def test_a_broken_day_is_no_turn(pusula):
    log = shop(3, lambda day, age: np.where(day == 17, 0, 1.3))
    analysis = analyse(pusula, log, end=END)
    assert (check(analysis, "changed_over_time")["status"], analysis["verdict"]["advice"]) == ("ok", "ship")
    assert check(analysis, "tracking_gap")["exclude"] == "exclude: {dates: [2025-03-20]}"


def test_a_few_big_spenders_decide_until_they_are_capped_or_accepted(pusula):
    log = shop(4, users=6000, spending=0.5, wholesalers=7, buying=1.3)
    analysis = analyse(pusula, log, end=END, **REVENUE)
    assert (analysis["verdict"]["advice"], analysis["verdict"]["reason"][:14]) == ("check", "7 users decide")
    users = log.groupby("user_id").agg({"variant": "first", "value": "sum"})
    (rest,) = analysis["health"]["without_outliers"]
    assert [rest["control_value"], rest["value"]] == approx(
        list(users[users.value < 2000].groupby("variant").value.mean())
    )
    assert rest["outcome"] == "better"

    pusula("experiment", "accept", "feed", "--reason", "Wholesale is our business")
    assert pusula.json("analyze", "feed")["verdict"]["advice"] == "keep"
    cap = float(check(analysis, "outlier_users")["advice"].split("percentile ")[1][:4])
    capped = {"revenue": REVENUE["metrics"]["revenue"] | {"cap": cap}}
    pusula("experiment", "apply", spec_file(end=END, **REVENUE | {"metrics": capped}), "--amend", "Retail")
    assert pusula.json("analyze", "feed")["verdict"]["advice"] == "ship"


@pytest.mark.parametrize(
    ("of", "refund", "value", "advice"),
    [
        ("value(order) - value(refund)", 4, 6, None),
        ("value(order)+value(refund)", -4, 6, None),
        ("value(order) - fee(order) - value(refund)", 4, 5, None),
        ("value(order) - value(refund)", -4, 14, "Write +"),
        ("value(order) - value(refnud)", 4, 10, "Did you mean refund?"),
    ],
)
def test_net_revenue(pusula, of, refund, value, advice):
    events = [*exposed("a", 1), *exposed("b", 1), event("b0", "order", hours=1, value=10, fee=1)]
    events.append(event("b0", "refund", days=2, value=refund))
    analysis = analyse(pusula, events, online={"metric": "net"}, metrics={"net": {"type": "mean", "of": of}})
    assert row(analysis, "net")["value"] == value
    assert (
        advice in check(analysis, "metric_values")["advice"]
        if advice
        else not check(analysis, "metric_values")["advice"]
    )
    assert pusula.json("explore", "feed", "-m", f"{of}/user")["rows"][1]["value"] == value


def ramped(logs_every_visit=True):
    """From 5% to 50% after a week. Each visit leads to an order with a chance of 20%, or 30% with the treatment."""
    rng = np.random.default_rng(5)
    user = np.repeat(np.arange(3000), 1 + rng.poisson(2, 3000))
    seconds = rng.integers(14 * 86_400 - 10, size=len(user))
    is_treated = rng.random(3000)[user] < np.where(seconds < 7 * 86_400, 0.05, 0.5)
    visits = pd.DataFrame({"timestamp": START + pd.to_timedelta(seconds, "s"), "user_id": [f"u{n}" for n in user]})
    visits = visits.assign(type="exposure", experiment="feed", variant=np.where(is_treated, "b", "a"))
    orders = visits[rng.random(len(visits)) < np.where(is_treated, 0.3, 0.2)].assign(type="order", experiment=None)
    if not logs_every_visit:
        visits = visits.sort_values("timestamp").drop_duplicates(["user_id", "variant"])
    return pd.concat([visits, orders])


def analyse_ramp(pusula, log):
    fields = {"online": {"metric": "orders"}, "metrics": {"orders": {"type": "mean", "of": "order"}}}
    pusula(
        "experiment", "apply", spec_file(variants=[{"name": "a", "weight": 95}, {"name": "b", "weight": 5}], **fields)
    )
    pusula(
        "experiment",
        "apply",
        spec_file(variants=[{"name": "a"}, {"name": "b"}], **fields),
        "--phase-start",
        "2025-03-10",
    )
    load_events(pusula, log)
    return pusula.json("analyze", "feed")


def orders_per_user(log):
    return list(log[log.type == "order"].groupby("variant").size() / log.groupby("variant").user_id.nunique())


def test_after_a_ramp_everyone_counts_in_the_variant_that_they_then_had(pusula):
    log = ramped()
    analysis, is_late = analyse_ramp(pusula, log), log.timestamp >= "2025-03-10"
    phases = [[each["control_value"], each["value"], each["in_verdict"]] for each in analysis["by_phase"]]
    assert phases == [approx([*orders_per_user(log[~is_late]), False]), approx([*orders_per_user(log[is_late]), True])]
    assert [row(analysis, "orders")[name] for name in ("control_value", "value")] == approx(phases[1][:2])
    assert f"leaves out {(~is_late).mean():.1%} of the events" in analysis["counted"]["summary"]
    control, treatment = pusula.json("explore", "feed", "--since", "2025-03-12")["rows"]
    assert treatment["lift"] == approx(treatment["value"] / control["value"] - 1)
    assert treatment["lift_ci"][0] < 0.5 < treatment["lift_ci"][1]


def test_if_only_moved_users_are_exposed_again_the_earlier_users_stop_counting(pusula):
    log = ramped(logs_every_visit=False)
    analysis = analyse_ramp(pusula, log)
    assert [each["in_verdict"] for each in analysis["by_phase"]] == [True, True]
    newcomers = log[log.groupby("user_id").timestamp.transform("min") >= "2025-03-10"]
    rows = pusula.json("explore", "feed", "--since", "2025-03-10")["rows"]
    assert [each["value"] for each in rows] == approx(orders_per_user(newcomers))


def test_a_later_start_does_not_take_the_earlier_days_for_history(pusula):
    log = shop(6, breaks(10, 0.6, 1.0))
    analysis = analyse(pusula, log, start="2025-03-13", end=END)
    control, treatment = rates(log[log.timestamp >= "2025-03-13"])
    assert row(analysis, "ctr")["lift"] == approx(treatment / control - 1, abs=0.01)
    assert analysis["verdict"]["advice"] == "keep"


def test_a_build_that_breaks_in_the_afternoon_is_the_one_that_is_named(pusula):
    log = shop(7, breaks(20, 1.3, 0.4))
    log["timestamp"] += pd.Timedelta(hours=14)
    analysis = analyse(pusula, log[log.timestamp < END], end=END)
    assert (analysis["verdict"]["advice"], "when new@21 began" in analysis["verdict"]["reason"]) == ("check", True)
    last = analysis["by_model"][-1]
    expected = rates(log[log.timestamp.between("2025-03-23 14:00", END)])
    assert [last["control_value"], last["value"]] == approx(expected, rel=0.03)


def test_a_rate_that_wins_on_fewer_results_is_in_doubt_where_empty_lists_cannot_be_seen(pusula):
    log = shop(8, empty=(0.02, 0.2)).assign(query_id="lamp").query("type != 'response'")
    analysis = analyse(pusula, log, end=END)
    assert (row(analysis, "ctr")["outcome"], check(analysis, "empty_lists")["withholds_advice"]) == ("better", True)


def test_the_size_of_a_running_test_does_not_count_the_hours_after_its_newest_event(pusula):
    log = traffic(users=6000, rates=(0.15, 0.35), days=(0, 3))
    log = log[log.timestamp < START + pd.Timedelta(hours=51)]
    impact = analyse(pusula, log, surface="all", end=None, test="sequential")["verdict"]["impact"]
    per_user = log[log.type == "click"].groupby("variant").size() / log.groupby("variant").user_id.nunique()
    assert impact["change"] == approx((per_user["b"] - per_user["a"]) * log.user_id.nunique() * 168 / 51, rel=0.002)
