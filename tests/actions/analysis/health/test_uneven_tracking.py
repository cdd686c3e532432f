"""Unless a test gives them other rates, both variants are alike, so any clear lift is a fault's."""

import pandas as pd
import pytest
from pytest import approx

from tests.samples import analyse, check, row, traffic

LOG = traffic(seed=3, users=4000, days=(0, 14)).convert_dtypes()
ONE_VISIT = LOG[LOG.request_id == LOG.groupby("user_id").request_id.transform("min")]
REVENUE = {"online": {"metric": "revenue"}, "metrics": {"revenue": {"type": "mean", "of": "value(save)"}}}


def some(log, variant, one_in):
    return (log.variant == variant) & (log.user_id.str[1:].astype(int) % one_in == 0)


def with_a_wrong_clock(log, by):
    is_late = some(log, "a", 4) & (log.type == "impression")
    return log.assign(timestamp=log.timestamp + is_late.astype(int) * pd.Timedelta(by))


def analysed(pusula, log, **fields):
    return analyse(pusula, log, **{"surface": "all", "start": "2025-02-25", "end": "2025-03-24", **fields})


@pytest.mark.parametrize("by", ["2min", "3D", "-3D"])
def test_a_click_belongs_to_the_request_that_it_names_whatever_the_clocks_say(pusula, by):
    log = with_a_wrong_clock(ONE_VISIT, by)
    log.loc[log.type != "impression", ["position", "surface"]] = None
    analysis = analysed(pusula, log, online={"secondary": ["click_mrr"]}, allowance_seconds=0)
    shown, clicks = (ONE_VISIT[ONE_VISIT.type == kind] for kind in ("impression", "click"))
    ctr = clicks.groupby("variant").size() / shown.groupby("variant").size()
    best = 1 / clicks.groupby(["variant", "request_id"]).position.min()
    mrr = best.groupby("variant").sum() / shown.groupby("variant").request_id.nunique()
    for name, expected in (("ctr", ctr), ("click_mrr", mrr)):
        assert [row(analysis, name)[each] for each in ("control_value", "value")] == approx(list(expected))
    assert {check(analysis, code)["status"] for code in ("events_before_exposure", "clicks_without_impression")} == {
        "ok"
    }


def unplaced(log):
    is_bare = some(log, "b", 3) & (log.type == "save")
    return log.assign(**{name: log[name].mask(is_bare) for name in ("item_id", "request_id", "surface")})


FAULTS = {
    "a wrong clock": ("events_before_exposure", with_a_wrong_clock(ONE_VISIT, "2min").drop(columns="request_id"), {}),
    "lost lists": (
        "clicks_without_impression",
        LOG[~((LOG.variant == "b") & (LOG.type == "impression") & (LOG.position == 2))],
        {},
    ),
    "clicks twice": ("repeated_events", pd.concat([LOG, LOG[some(LOG, "b", 5) & (LOG.type == "click")]]), {}),
    "lists twice": ("repeated_events", pd.concat([LOG, LOG[some(LOG, "a", 5) & (LOG.type == "impression")]]), {}),
    "no value": ("missing_numbers", LOG.assign(value=LOG.value.mask(some(LOG, "a", 3))), REVENUE),
    "no property": (
        "missing_numbers",
        LOG.assign(price=LOG.value.mask(some(LOG, "a", 3))),
        {
            "online": {"metric": "big"},
            "metrics": {"big": {"type": "mean", "of": "save", "where": {"price": {"min": 3}}}},
        },
    ),
    "no surface": (
        "actions_without_surface",
        unplaced(LOG),
        {"online": {"metric": "home"}, "metrics": {"home": {"type": "mean", "of": "save", "surface": "home"}}},
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_one_variant_is_no_lift_until_it_is_accepted(pusula, fault):
    code, log, fields = FAULTS[fault]
    analysis = analysed(pusula, log, **fields)
    assert analysis["online"][0]["p"] < 0.05
    assert [each["code"] for each in analysis["health"]["checks"] if each["status"] == "alarm"] == [code]

    pusula("experiment", "accept", "feed", "--reason", "It is meant")
    accepted = pusula.json("analyze", "feed")
    assert (check(accepted, code)["status"], accepted["online"][0]["hold"]) == ("warning", None)


def test_a_fault_that_is_far_smaller_than_the_lift_only_warns(pusula):
    log = traffic(users=3000, rates=(0.15, 0.3), days=(0, 14))
    analysis = analysed(pusula, pd.concat([log, log[some(log, "b", 10) & (log.type == "click")]]))
    assert (check(analysis, "repeated_events")["status"], row(analysis, "ctr")["outcome"]) == ("warning", "better")


@pytest.mark.parametrize("grows_with_the_lift", [True, False])
def test_a_fault_that_both_variants_share_is_not_uneven_beside_a_real_lift(pusula, grows_with_the_lift):
    log = traffic(users=3000, rates=(0.15, 0.3), days=(0, 14))
    strays = log[log.type == ("click" if grows_with_the_lift else "impression")].sample(1500, random_state=0)
    analysis = analysed(pusula, pd.concat([log, strays.assign(type="click", item_id=999)]))
    assert check(analysis, "clicks_without_impression")["explanation"].startswith("1,500 of")
    assert row(analysis, "ctr")["outcome"] == "better"


def test_a_lift_that_was_there_before_exposure_is_an_alarm(pusula):
    log = traffic(users=3000)
    in_a = log.user_id.isin(log[log.variant == "a"].user_id)
    analysis = analyse(pusula, log[~(in_a & (log.type == "click") & (log.index % 4 == 0))], surface="all")
    assert (row(analysis, "ctr")["p"] < 0.05, check(analysis, "imbalance_before_exposure")["status"]) == (True, "alarm")
