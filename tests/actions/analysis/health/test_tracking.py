import re

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.server.app import create_app
from tests.samples import START, analyse, check, row, spec_file, traffic

BAD_DAY = "2025-03-06"


def on(log, day):
    return log.timestamp.dt.floor("D") == day


def week(**options):
    return traffic(users=2500, days=(0, 7), **options)


def without_clicks(log, day=BAD_DAY, variants=("b",)):
    return log[~(on(log, day) & (log.type == "click") & log.variant.isin(variants))]


def analysed(pusula, log, **fields):
    return analyse(pusula, log, **{"end": "2025-03-10", "surface": "all", **fields})


def test_a_day_without_clicks_is_an_alarm_and_its_exclusion_mends_it(pusula):
    log = without_clicks(week())
    broken = analysed(pusula, log)
    gap = check(broken, "tracking_gap")
    assert (broken["verdict"]["state"], gap["status"]) == ("invalid", "alarm")
    assert gap["exclude"] == f"exclude: {{dates: [{BAD_DAY}]}}"
    marked = [each for each in broken["health"]["daily"] if each["is_gap"]]
    assert [(each["day"], each["variant"], each["count"]) for each in marked] == [(BAD_DAY, "b", 0)]

    mended = spec_file(end="2025-03-10", surface="all", exclude={"dates": [BAD_DAY]})
    assert "--amend" in pusula.refuses("experiment", "apply", mended)
    pusula("experiment", "apply", mended, "--amend", "No clicks were logged")
    after = pusula.json("analyze", "feed")
    counts = log[~on(log, BAD_DAY)].groupby(["type", "variant"]).size()
    assert [row(after, "ctr")[name] for name in ("control_value", "value")] == approx(
        list(counts["click"] / counts["impression"])
    )
    assert (after["variants"], after["counted"]["excluded_events"]) == (broken["variants"], on(log, BAD_DAY).sum())
    assert (check(after, "tracking_gap")["status"], row(after, "ctr")["outcome"]) == ("ok", "unclear")


@pytest.mark.parametrize("kind", ["click", "impression"])
def test_events_logged_twice_for_a_day(pusula, kind):
    log = week()
    twice = log[on(log, BAD_DAY) & (log.type == kind) & (log.variant == "b")]
    assert analysed(pusula, pd.concat([log, twice]))["health"]["gap_days"] == [BAD_DAY]


@pytest.mark.parametrize(("rates", "variants"), [((0.15, 0.35), ["b"]), ((0.2, 0.2), ["a", "b"])])
def test_a_gap_that_changes_no_outcome_or_hits_every_variant_only_warns(pusula, rates, variants):
    analysis = analysed(pusula, without_clicks(week(rates=rates), variants=variants))
    assert (check(analysis, "tracking_gap")["status"], analysis["health"]["gap_days"]) == ("warning", [BAD_DAY])


def test_two_days_are_too_few_to_pass(pusula):
    log = week()
    analysis = analysed(pusula, log[log.timestamp < START + pd.Timedelta(days=2)], end="2025-03-05")
    assert check(analysis, "tracking_gap")["status"] == "not_checked"


def test_an_outage_can_be_accepted_as_real_and_that_can_be_taken_back(pusula, workspace):
    analysed(pusula, without_clicks(week()))
    site = TestClient(create_app(workspace), "http://127.0.0.1")
    assert "Accept it as real" in site.get("/experiments/feed/health").text

    pusula("experiment", "accept", "feed", "--reason", "The model server was down")
    accepted = pusula.json("analyze", "feed")
    assert (check(accepted, "tracking_gap")["status"], row(accepted, "ctr")["outcome"]) == ("warning", "worse")
    assert "The model server was down" in site.get("/experiments/feed").text

    site.post(
        "/api/v1/experiments/feed/accept", json={"reason": "It was the logs", "withdraw": True}
    ).raise_for_status()
    assert pusula.json("analyze", "feed")["verdict"]["state"] == "invalid"


def test_nothing_is_accepted_in_a_sound_experiment(pusula):
    analysed(pusula, week())
    assert "no tracking gap" in pusula.refuses("experiment", "accept", "feed", "--reason", "In case")


@pytest.mark.parametrize(
    ("fault", "before", "after"), [("lost", "harmed", "not known"), ("doubled", "within", "harmed")]
)
def test_a_gap_that_decides_a_guardrail_is_an_alarm(pusula, fault, before, after):
    log = traffic(users=9000, days=(0, 5))
    saves = (log.type == "save") & (log.variant == "b")
    if fault == "lost":
        log = log[~(saves & on(log, BAD_DAY))]
    else:
        kept = log[~saves | (log.index % 5 > 0)]
        log = pd.concat([kept, *[log[saves & on(log, BAD_DAY)]] * 2])
    online = {"guardrails": ["save_rate"], "guardrail_margins": {"save_rate": "3%"}}
    gap = check(analysed(pusula, log, end="2025-03-08", online=online), "tracking_gap")
    assert gap["status"] == "alarm"
    assert re.search(rf'save_rate for "b" is \S+ \({after}\) and not \S+ \({before}', gap["explanation"])


@pytest.mark.parametrize("lost", [None, "2025-03-12"])
def test_users_who_enter_without_a_visit_make_no_gap_of_the_first_days(pusula, lost):
    rng = np.random.default_rng(0)
    users = np.arange(4000)
    visitors = rng.choice(users, 6000)
    log = pd.DataFrame(
        {"user": [*users, *visitors], "type": ["exposure"] * len(users) + ["impression"] * len(visitors)}
    )
    log["timestamp"] = START + pd.to_timedelta(rng.integers(21 * 86_400, size=len(log)), "s")
    log = log.assign(user_id="u" + log.user.astype(str), variant=np.where(log.user % 2, "a", "b"), item_id="i")
    log["experiment"] = np.where(log.type == "exposure", "feed", None)
    log = log[~(on(log, lost) & (log.type == "impression"))].drop(columns="user")
    found = analysed(pusula, log, end="2025-03-24", online={"metric": "clicks_per_user"})
    assert found["health"]["gap_days"] == ([lost] if lost else [])


def test_a_gap_that_inflates_a_true_win_withholds_the_advice_and_gives_the_size_without_it(pusula):
    log = week(rates=(0.2, 0.24))
    log = log[~(on(log, BAD_DAY) & (log.type == "impression") & (log.variant == "b") & (log.request_id % 10 > 0))]
    found = analysed(pusula, log)
    counts = log[~on(log, BAD_DAY)].groupby(["type", "variant"]).size()
    rates = counts["click"] / counts["impression"]
    assert (check(found, "tracking_gap")["status"], found["verdict"]["advice"]) == ("warning", "check")
    assert f'Without that day, ctr for "b" is {rates["b"] / rates["a"] - 1:+.1%}' in found["verdict"]["reason"]
