"""The engine's numbers, against the same definitions worked in pandas and tested by tea-tasting."""

import math

import pandas as pd
import pytest
import tea_tasting
from pytest import approx
from scipy import stats

from tests.samples import START, analyse, event, exposed, load_events, row, spec_file, traffic, write

DEFINED = {
    "revenue": {"type": "mean", "of": "value(save)"},
    "basket": {"type": "ratio", "of": "value(save)", "per": "save"},
    "saved": {"type": "proportion", "of": "save"},
    "home_ctr": {"type": "ratio", "of": "click", "per": "impression", "surface": "home"},
    "early_clicks": {"type": "mean", "of": "click", "window": "3d"},
    "clicked_again": {"type": "retention", "of": "click", "days": 5},
}
COLUMNS = {
    "ctr": ("clicks", "shown"),
    "save_rate": ("saves", "shown"),
    "clicks_per_user": ("clicks", None),
    "saves_per_user": ("saves", None),
    "revenue": ("value", None),
    "basket": ("value", "saves"),
    "saved": ("saved", None),
    "home_ctr": ("home_clicks", "home_shown"),
}
DAY = pd.Timedelta(days=1)


def with_ages(events):
    events = events[events.timestamp < START + 14 * DAY]
    first = (
        events[(events.type == "impression") & events.variant.notna()]
        .sort_values("timestamp")
        .groupby("user_id")
        .first()
    )
    events = events[events.user_id.isin(first.index)]
    return first, events.assign(age=events.timestamp - events.user_id.map(first.timestamp))


def tallies(first, events):
    is_a = {kind: events.type == kind for kind in ("impression", "click", "save")}
    home = events.surface == "home"
    columns = {
        "shown": is_a["impression"],
        "clicks": is_a["click"],
        "saves": is_a["save"],
        "value": events.value.fillna(0),
    }
    columns |= {"home_shown": is_a["impression"] & home, "home_clicks": is_a["click"] & home}
    table = pd.DataFrame(columns).groupby(events.user_id).sum().reindex(first.index, fill_value=0).astype(float)
    return table.assign(saved=(table.saves > 0).astype(float), variant=first.variant)


def assert_matches(ours, table, *columns):
    theirs = tea_tasting.RatioOfMeans(*columns).analyze(table, "a", "b", "variant")
    assert (ours["diff"], ours["p"]) == approx((theirs.effect_size, theirs.pvalue), rel=1e-9), ours["metric"]


@pytest.mark.parametrize("cuped", [False, True])
def test_every_kind_of_metric(pusula, cuped):
    log = traffic(rates=(0.2, 0.24))
    secondary = [*COLUMNS, "early_clicks", "clicked_again", "return_7d"]
    analysis = analyse(pusula, log, cuped=cuped, metrics=DEFINED, online={"secondary": secondary})

    first, events = with_ages(log)
    allowance = pd.Timedelta(seconds=60)
    earlier = tallies(first, events[events.age.between(-14 * DAY - allowance, -allowance, "left")]).add_prefix("old_")
    during = tallies(first, events[events.age >= -allowance]).join(earlier)
    for metric, (top, bottom) in COLUMNS.items():
        history = (f"old_{top}", bottom and f"old_{bottom}") if cuped else ()
        assert_matches(row(analysis, metric), during, top, bottom, *history)

    def windowed(opens, days):
        table = tallies(first, events[events.age.between(opens, days * DAY, "left")]).join(earlier)
        table = table.assign(back=1.0 * (table.shown + table.clicks + table.saves > 0), again=1.0 * (table.clicks > 0))
        return table[first.timestamp + days * DAY <= events.timestamp.max()]

    assert_matches(
        row(analysis, "early_clicks"), windowed(-allowance, 3), "clicks", None, "old_clicks" if cuped else None
    )
    assert_matches(row(analysis, "return_7d"), windowed(DAY, 7), "back")
    assert_matches(row(analysis, "clicked_again"), windowed(DAY, 5), "again")

    rows = [each for each in analysis["online"] if each["role"] == "secondary"]
    assert [r["p_adjusted"] for r in rows] == approx(list(stats.false_discovery_control([r["p"] for r in rows])))


def test_who_enters_and_which_events_count(pusula):
    events = [
        event("ann", "exposure", "a", days=1),
        event("ann", "click", days=1, seconds=-61),
        event("ann", "click", days=1, seconds=-60),
        event("ann", "click", days=14, seconds=-1),
        event("ann", "click", days=14),
        event("bob", "impression", "b", seconds=-1),
        event("bob", "impression", "a"),
        event("cem", "click", "a"),
        event("deniz", "exposure", "a"),
        event("deniz", "exposure", "b", days=3),
        event("ece", "exposure", "b", days=14),
        event("fay", "exposure", "b"),
        {**event("fay", "exposure", "a"), "experiment": "another"},
        event("gus", "exposure", "B"),
    ]
    analysis = analyse(pusula, events, online={"metric": "clicks_per_user"})
    assert [arm["users"] for arm in analysis["variants"].values()] == [2, 1]
    assert (analysis["health"]["multi_variant_users"], analysis["health"]["unknown_variant_users"]) == (1, 1)
    clicks = row(analysis, "clicks_per_user")
    assert (clicks["control_value"], clicks["value"], clicks["p"], clicks["reason"]) == (1, 0, None, "one_observation")


def test_users_too_new_to_have_returned_neither_dilute_nor_inflate(pusula):
    old = exposed("a", 4) + exposed("b", 4) + [event(user, "visit", days=2) for user in ("a0", "b0", "b1")]
    not_returns = [event("a1", "visit", hours=23), event("a2", "exposure", "a", days=2), event("a3", "visit", days=7)]
    new = (
        exposed("a", 20, "idle", days=6)
        + exposed("b", 20, "keen", days=6)
        + [event(f"keen{n}", "visit", days=8) for n in range(20)]
    )
    week = row(analyse(pusula, old + not_returns + new, online={"metric": "return_7d"}), "return_7d")
    assert (week["control_value"], week["value"], week["observations"]) == (0.25, 0.5, 8)


def test_a_late_event_changes_the_next_result_and_a_retry_does_not(pusula):
    events = [*exposed("a", 2), *exposed("b", 2), event("b0", "click", days=12, event_id="1")]
    values = [row(analyse(pusula, events, online={"metric": "clicks_per_user"}), "clicks_per_user")["value"]]
    for later in (event("b1", "click", days=5, event_id="2"), event("b1", "click", days=6, event_id="2")):
        load_events(pusula, [later])
        values.append(row(pusula.json("analyze", "feed"), "clicks_per_user")["value"])
    assert values == [0.5, 1, 1]


@pytest.mark.parametrize("buyers", [2, 4])
def test_a_sparse_metric_is_not_capped_to_nothing(pusula, buyers):
    orders = [event(f"{'ab'[n % 2]}{n}", "order", value=50) for n in range(buyers)]
    metrics = {"spend": {"type": "mean", "of": "value(order)", "cap": 99}}
    analysis = analyse(
        pusula, exposed("a", 200) + exposed("b", 200) + orders, metrics=metrics, online={"metric": "spend"}
    )
    assert row(analysis, "spend")["value"] == approx(50 * buyers / 400)
    assert "spend is not capped" in " ".join(analysis["notes"])


def test_a_ratios_parts_are_capped_over_the_same_users(pusula):
    log = traffic()
    metrics = {"capped": {"type": "ratio", "of": "click", "per": "impression", "cap": 90}}
    analysis = analyse(pusula, log, cuped=False, metrics=metrics, online={"metric": "capped"})
    first, events = with_ages(log)
    users = tallies(first, events[events.age >= -pd.Timedelta(seconds=60)])
    parts = users[["clicks", "shown"]]
    scale = (parts.quantile(0.9) / parts).min(axis=1).clip(upper=1)
    assert (scale < 1).mean() > 0.1
    assert_matches(row(analysis, "capped"), users.assign(**parts.mul(scale, axis=0)), "clicks", "shown")


@pytest.mark.parametrize("with_requests", [True, False])
def test_ranking_metrics_of_the_lists_shown(pusula, with_requests):
    events = exposed("a", 1)
    for request, clicked in enumerate(["y", "xzz", ""]):
        named = {"hours": request, **({"request_id": request} if with_requests else {})}
        events += [
            event("u", "impression", "b", item_id=item, position=n, seconds=n / 10, **named)
            for n, item in enumerate("xyz", 1)
        ]
        events += [event("u", "click", item_id=item, seconds=n + 1, **named) for n, item in enumerate(clicked)]
    analysis = analyse(pusula, pd.DataFrame(events).convert_dtypes(), online={"secondary": ["click_mrr", "click_ndcg"]})
    second = 1 / math.log2(3)
    assert row(analysis, "click_mrr")["value"] == approx((1 / 2 + 1 + 0) / 3)
    assert row(analysis, "click_ndcg")["value"] == approx((second + 1.5 / (1 + second)) / 3)
    rates = {
        rate["position"]: (rate["impressions"], rate["ctr"])
        for rate in analysis["by_position"]
        if rate["variant"] == "b"
    }
    assert rates == {1: (3, approx(1 / 3)), 2: (3, approx(1 / 3)), 3: (3, approx(2 / 3))}


@pytest.mark.parametrize("metric", ["ctr", "saved", "revenue"])
def test_each_day_equals_the_result_as_of_its_end(pusula, metric):
    analysis = analyse(pusula, traffic(), metrics=DEFINED, online={"metric": metric}, test="sequential")
    days = {point["day"]: point for point in analysis["by_day"]}
    assert len(days) == 14
    for day, then in (
        ("2025-03-06", pusula.json("analyze", "feed", "--as-of", "2025-03-07")),
        ("2025-03-16", analysis),
    ):
        for name in ("value", "diff_ci", "lift_ci", "p"):
            assert days[day][name] == approx(row(then, metric)[name])


def test_the_last_day_of_a_windowed_or_capped_metric_is_its_result(pusula):
    metrics = {"m": {"type": "mean", "of": "value(save)", "window": "2d", "cap": 95}}
    analysis = analyse(pusula, traffic(), metrics=metrics, online={"metric": "m"})
    assert (analysis["by_day"][0]["day"], analysis["by_day"][-1]["p"]) == (
        "2025-03-05",
        approx(row(analysis, "m")["p"]),
    )


def test_by_days_since_exposure(pusula):
    log = traffic()
    points = analyse(pusula, log, online={"metric": "clicks_per_user"})["by_days_since_exposure"]
    first, events = with_ages(log)
    users = tallies(first, events[events.age // DAY == 3])[first.timestamp + 4 * DAY <= events.timestamp.max()]
    assert (points[3]["days_since_exposure"], points[3]["users"]) == (3, len(users))
    assert_matches({**points[3], "metric": "day 3"}, users, "clicks")


def test_names_stay_text_in_queries(pusula):
    odd = "it's'); DROP TABLE events; -- {x} %s"
    variants = [{"name": odd}, {"name": "b"}]
    metrics = {odd: {"type": "mean", "of": odd, "surface": odd}}
    pusula("import", "users", write("u.csv", pd.DataFrame({"user_id": ["x0"], odd: [odd]})))
    events = [*exposed(odd, 2, "x"), *exposed("b", 2), event("x0", odd, surface=odd)]
    analysis = analyse(pusula, events, variants=variants, metrics=metrics, online={"metric": odd}, segments=[odd])
    assert row(analysis, odd)["control_value"] == 0.5
    assert analysis["segments"][0]["values"][0]["value"] == odd


def test_shared_metrics_serve_every_experiment(pusula):
    assert "Unknown online metric" in pusula("experiment", "apply", spec_file(online={"metric": "hides"}))
    load_events(
        pusula,
        exposed("a", 60)
        + exposed("b", 60)
        + [event(f"{v}{n}", "hide") for v, k in (("a", 55), ("b", 30)) for n in range(k)],
    )
    assert 'Unknown online metric "hides"' in pusula.refuses("analyze", "feed")
    pusula("metrics", "apply", write("m.yaml", "metrics: {hides: {type: mean, of: hide, lower_is_better: true}}"))
    assert row(pusula.json("analyze", "feed"), "hides")["outcome"] == "better"
    write("m.yaml", "metrics: {hides: {type: mean, of: hide}}")
    assert "primary metric of feed" in pusula.refuses("metrics", "apply", "m.yaml")
    pusula("metrics", "apply", "m.yaml", "--amend", "hiding is good now")
    assert "hiding is good now" in pusula.json("analyze", "feed")["notes"][0]
