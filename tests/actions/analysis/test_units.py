"""Variants that are dealt to accounts and to sessions. Expected values come from pandas and a plain jackknife."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pusula import connect
from tests.samples import (
    OFFLINE,
    START,
    analyse,
    assert_same,
    check,
    event,
    exposed,
    load_events,
    load_offline,
    row,
    spec_file,
    traffic,
    write,
)

METRICS = {
    "clicked": {"type": "proportion", "of": "click"},
    "typical": {"type": "percentile", "of": "value(save)", "percentile": 50},
}
SECONDARY = ["clicks_per_user", "clicked", "typical", "click_mrr", "return_7d"]


def by_account(seed=0, accounts=60, users=900, days=(0, 14)):
    """Uneven accounts, each with a variant and a click rate of its own."""
    rng = np.random.default_rng(seed)
    shown = traffic(seed, users, days=days).query("type == 'impression'").drop(columns="value")
    sizes = rng.lognormal(0, 0.8, accounts)
    account = rng.choice(accounts, users, p=sizes / sizes.sum())[shown.user_id.str[1:].astype(int)]
    variant = np.where(rng.permutation(accounts) % 2, "b", "a")[account]
    shown = shown.assign(account_id=account, variant=np.where(shown.experiment.notna(), variant, None))
    shown["platform"] = np.where(shown.user_id.str[1:].astype(int) % 3, "web", "ios")
    clicks = shown[rng.random(len(shown)) < rng.beta(3, 12, accounts)[account]].assign(type="click")
    clicks["timestamp"] += pd.Timedelta(seconds=7)
    saves = clicks.sample(frac=0.4, random_state=0).assign(type="save")
    log = pd.concat([shown, clicks, saves.assign(value=rng.lognormal(2, 1, len(saves)))], ignore_index=True)
    return log[log.timestamp < START + pd.Timedelta(days=14)]


def totals(log, unit):
    by_unit = log.assign(clicks=log.type == "click", shown=log.type == "impression").groupby(["variant", unit])
    found = by_unit[["clicks", "shown"]].sum().assign(users=by_unit.user_id.nunique())
    return found.assign(clickers=log[log.type == "click"].groupby(["variant", unit]).user_id.nunique()).fillna(0)


def jackknife(units, top, bottom):
    """The difference of two ratios, and its standard error."""
    variance = 0
    for _, arm in units.groupby("variant"):
        left_out = (arm[top].sum() - arm[top]) / (arm[bottom].sum() - arm[bottom])
        variance += (len(arm) - 1) / len(arm) * ((left_out - arm[top].sum() / arm[bottom].sum()) ** 2).sum()
    sums = units.groupby("variant").sum()
    return (sums[top] / sums[bottom]).diff()["b"], variance**0.5


def test_accounts_take_the_place_of_users_in_every_variance(pusula):
    log = by_account()
    # Only impressions name the account, as an export with gaps writes it.
    logged = log.assign(account_id=log.account_id.where(log.type == "impression"))
    online = {"secondary": SECONDARY}
    found = analyse(pusula, logged, unit="account_id", metrics=METRICS, online=online, segments=["platform"])
    units = totals(log, "account_id")

    for metric, parts in {
        "ctr": ("clicks", "shown"),
        "clicks_per_user": ("clicks", "users"),
        "clicked": ("clickers", "users"),
    }.items():
        assert (row(found, metric)["diff"], row(found, metric)["se"]) == approx(jackknife(units, *parts))
    assert {row(found, metric)["observations"] for metric in ("ctr", "click_mrr")} == {len(units)}
    assert row(found, "typical")["observations"] == log[log.type == "save"].account_id.nunique()
    assert found["variants"]["a"] == {"model": "old", "units": len(units.loc["a"]), "users": units.users["a"].sum()}
    assert (found["counted"]["units"], found["counted"]["users"]) == (len(units), log.user_id.nunique())
    assert [each["code"] for each in found["health"]["checks"] if each["advice"]] == ["surfaces"]
    assert found["by_day"][-1]["diff_ci"] == approx(row(found, "ctr")["diff_ci"])

    first_week = totals(log[log.timestamp < START + pd.Timedelta(days=7)], "account_id")
    assert found["by_day"][6]["diff"] == approx(jackknife(first_week, "clicks", "shown")[0])
    ios = found["segments"][0]["values"][1]
    on_ios = totals(log[log.platform == "ios"], "account_id")
    assert (ios["users"], ios["online"][0]["se"]) == approx(
        (on_ios.users.sum(), jackknife(on_ios, "clicks", "shown")[1])
    )
    explored = pusula.json("explore", "feed", "--where", "platform=ios")["rows"][1]
    assert explored["lift_ci"] == approx(ios["online"][0]["lift_ci"])
    assert connect().users("feed").groupby("unit_id").ctr_numerator.sum().sum() == units.clicks.sum()
    assert f"Accounts: {len(units.loc['a'])} in a" in pusula("analyze", "feed")


def test_a_mean_at_each_age_counts_idle_users(pusula):
    log = by_account(users=300, accounts=30)
    found = analyse(pusula, log, unit="account_id", online={"metric": "clicks_per_user"})
    age = (log.timestamp - log.groupby("user_id").timestamp.transform("min")) // pd.Timedelta(days=1)
    lived = log.groupby("user_id").timestamp.transform("min") + pd.Timedelta(days=3) <= log.timestamp.max()
    units = totals(log[lived & ((log.type != "click") | (age == 2))], "account_id")
    point = found["by_days_since_exposure"][2]
    assert (point["diff"], point["users"]) == approx((jackknife(units, "clicks", "users")[0], units.users.sum()))


def test_a_test_that_was_dealt_by_account_has_no_verdict_until_it_says_so(pusula):
    log = by_account(days=(-14, 14))
    log["team_id"] = log.account_id * 2 + log.user_id.str[1:].astype(int) % 2
    found = analyse(pusula, log)
    assert (found["verdict"]["state"], found["verdict"]["advice"]) == ("invalid", "check")
    assert "unit: account_id" in found["verdict"]["reason"]

    assert "needs an amendment" in pusula.refuses("experiment", "apply", spec_file(unit="account_id"))
    pusula("experiment", "apply", spec_file(unit="team_id"), "--amend", "A guess")
    assert "unit: account_id" in check(pusula.json("analyze", "feed"), "unit")["advice"]
    pusula("experiment", "apply", spec_file(unit="acount_id"), "--amend", "A slip")
    assert "mean account_id?" in pusula.json("analyze", "feed")["verdict"]["reason"]
    pusula("experiment", "apply", spec_file(unit="account_id"), "--amend", "It was dealt by account")
    found = pusula.json("analyze", "feed")
    assert found["verdict"]["advice"] == "keep"
    # An account's own click rate is known from before, and CUPED takes it out.
    assert (
        row(found, "ctr")["se"]
        < 0.7 * jackknife(totals(log.dropna(subset="variant"), "account_id"), "clicks", "shown")[1]
    )


def test_messy_ids_on_later_events_still_show_the_unit(pusula):
    log = by_account()
    spelt = np.where(log.timestamp < START + pd.Timedelta(days=7), log.account_id.astype(str), log.account_id * 1.0)
    log["account_id"] = np.select(
        [log.request_id % 4 == 0, log.request_id % 9 == 0], ["null", "unknown"], spelt.astype(str)
    )
    firsts = log.sort_values("timestamp").drop_duplicates("user_id")[["timestamp", "user_id", "experiment", "variant"]]
    exposures = firsts.assign(type="exposure", timestamp=firsts.timestamp - pd.Timedelta(seconds=2))
    found = analyse(pusula, pd.concat([exposures, log.assign(experiment=None, variant=None)]))

    assert "unit: account_id" in found["verdict"]["reason"]
    assert check(found, "sample_ratio")["status"] == "not_checked"


def test_history_widens_no_interval_without_cuped_and_two_spellings_are_asked_about(pusula):
    log = by_account(days=(-14, 14))
    log["account_id"] = np.where(log.platform == "ios", "a", "A") + log.account_id.astype(str)
    found = analyse(pusula, log, unit="account_id", cuped=False)

    assert row(found, "ctr")["se"] == approx(
        jackknife(totals(log.dropna(subset="variant"), "account_id"), "clicks", "shown")[1]
    )
    assert "upper and lower case" in check(found, "events_without_unit")["explanation"]


def test_properties_that_follow_the_variant_are_no_units(pusula):
    log = traffic(days=(0, 14))
    rng = np.random.default_rng(0)
    log["account_id"] = log.user_id.str[1:].astype(int) // 5
    log["nightly"] = log.variant + log.timestamp.dt.strftime("%d")
    log["latency_ms"] = np.where(log.variant == "b", 200, 50) + rng.integers(30, size=len(log))[log.request_id]
    log["ranker_id"] = log.variant + (log.account_id % 10).astype(str)
    log["layout"] = log.variant
    log["bucket"] = log.user_id.str[1:].astype(int) % 50 + 50 * (log.variant == "b")
    seen = check(analyse(pusula, log), "unit")
    assert (seen["status"], seen["explanation"]) == ("ok", "Variants were not dealt by account_id.")


def test_a_few_regions_with_one_variant_each_get_no_verdict_until_someone_says_why(pusula):
    found = analyse(pusula, by_account(accounts=16).rename(columns={"account_id": "region"}))
    assert found["verdict"]["advice"] == "check"
    assert "unit: region" in found["verdict"]["reason"]
    pusula("experiment", "accept", "feed", "--reason", "The variant picks the region")
    assert check(pusula.json("analyze", "feed"), "unit")["status"] == "warning"


def test_a_unit_may_be_a_user_attribute(pusula):
    log = by_account(users=400, accounts=40)
    pusula("import", "users", write("users.csv", log[["user_id", "account_id"]].drop_duplicates()))
    assert check(analyse(pusula, log.drop(columns="account_id")), "unit")["status"] == "alarm"

    pusula("experiment", "apply", spec_file(unit="account_id"), "--amend", "It was dealt by account")
    found = row(pusula.json("analyze", "feed"), "ctr")
    assert found["se"] == approx(jackknife(totals(log, "account_id"), "clicks", "shown")[1])


def by_session():
    log = traffic(users=300, days=(0, 13))
    session = log.user_id + log.groupby("request_id").timestamp.transform("min").dt.strftime("-%d")
    codes = pd.factorize(session)[0]
    return log.assign(session_id=session, variant=np.random.default_rng(0).choice(["a", "b"], codes.max() + 1)[codes])


def test_one_user_may_have_sessions_in_both_variants(pusula):
    log = by_session()
    load_offline(pusula, old=0.3, new=0.6)
    # A click takes its impression's session, and each impression has a score of its own.
    logged = log.assign(session_id=log.session_id.where(log.type != "click"), score=np.arange(len(log)))
    found = analyse(pusula, logged, unit="session_id", offline=OFFLINE, segments=["new_user"])
    units = totals(log, "session_id")

    assert (row(found, "ctr")["diff"], row(found, "ctr")["se"]) == approx(jackknife(units, "clicks", "shown"))
    assert (found["counted"]["units"], found["counted"]["users"]) == (len(units), log.user_id.nunique())
    assert found["health"]["multi_variant_users"] == 0
    new = next(each for each in found["segments"][0]["values"] if each["value"] == "true")
    assert new["users"] == log.user_id.nunique()
    assert sum(each["users"] for each in found["by_query"]["groups"]) == len(units)


def test_events_that_belong_to_no_unit_withhold_the_advice(pusula):
    log = by_session()
    orders = log[log.type == "save"].assign(type="order", session_id=None, item_id=None, request_id=None)
    metrics = {"orders": {"type": "mean", "of": "order"}}
    found = analyse(pusula, pd.concat([log, orders]), unit="session_id", metrics=metrics, online={"metric": "orders"})

    has_one = orders.user_id.map(log.groupby("user_id").session_id.nunique()) == 1
    assert found["verdict"]["advice"] == "check"
    assert f"{(~has_one).sum():,} of {len(orders):,} order events" in check(found, "events_without_unit")["explanation"]


def test_returns_cannot_be_judged_by_session(pusula):
    found = analyse(pusula, by_session(), unit="session_id", online={"guardrails": ["return_7d"]})
    assert check(found, "events_without_unit")["withholds_advice"]


def test_an_account_in_two_variants_is_left_out_whole_and_staff_one_by_one(pusula):
    events = [event(f"{v}{n}", "exposure", v, account_id=f"{v}{n // 3}", staff=n == 5) for v in "ab" for n in range(60)]
    events += [event("stray", "exposure", "b", account_id="a0"), *exposed("b", 2, "guest")]
    found = analyse(pusula, events, unit="account_id", exclude={"users": {"staff": True}})

    assert [(arm["units"], arm["users"]) for arm in found["variants"].values()] == [(19, 56), (20, 59)]
    assert found["health"]["multi_variant_users"] == 1


def test_outcomes_have_their_unit_in_a_column(pusula):
    log = by_account()
    users = totals(log, "user_id").reset_index().rename(columns={"shown": "impressions"})
    users["account_id"] = users.user_id.map(log.groupby("user_id").account_id.first())
    pusula("experiment", "apply", spec_file(start=None, end=None))
    pusula("import", "outcomes", "feed", write("outcomes.csv", users))
    assert "unit: account_id" in pusula.json("analyze", "feed")["verdict"]["reason"]

    pusula("experiment", "apply", spec_file(start=None, end=None, unit="account_id"), "--amend", "Dealt by account")
    found = pusula.json("analyze", "feed")
    assert row(found, "ctr")["se"] == approx(jackknife(totals(log, "account_id"), "clicks", "shown")[1])
    assert found["counted"]["units"] == log.account_id.nunique()


def test_plans_and_aa_checks_split_whole_accounts(pusula):
    log = by_account()
    load_events(pusula, log)
    by_user, by_unit = (
        pusula.json("plan", spec_file(unit=unit), "--lift", "30%") for unit in ("user_id", "account_id")
    )

    assert (by_unit["unit"], by_unit["users"]) == ("account_id", log.account_id.nunique())
    assert by_unit["sizes"][13]["detectable_lift"] > 2 * by_user["sizes"][13]["detectable_lift"]
    assert 0.02 < pusula.json("aa", spec_file(unit="account_id"), "--splits", 600)["false_positive_rate"] < 0.07


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_spark_gives_the_same_result_by_unit(pusula, engine, monkeypatch):
    log = by_session().query("user_id < 'u16'")
    log = log.assign(session_id=log.session_id.where(log.type != "click"), query_id=(log.request_id % 3).astype(str))
    log.to_parquet("lake.parquet", coerce_timestamps="us")
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    pusula("experiment", "apply", spec_file(unit="session_id", metrics=METRICS, online={"secondary": ["typical"]}))
    local = pusula.json("analyze", "feed")
    monkeypatch.setenv("PUSULA_ENGINE", "spark")

    assert local["counted"]["units"] == log.session_id.nunique()
    assert_same(pusula.json("analyze", "feed"), local, "computed_at", "provenance", "notes")
