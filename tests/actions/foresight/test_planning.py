from datetime import UTC, date, datetime

import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from pusula.actions.analysis.run import analyze
from pusula.actions.foresight.planning.profile import refresh_traffic, stored_traffic, traffic_fingerprint
from pusula.actions.foresight.planning.sizing import estimate
from pusula.errors import InputError
from pusula.methods.definition.spec import ExperimentSpec
from tests.samples import START, analyse, event, load_events, spec_file, traffic

Z = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)


def test_a_plan_follows_the_textbook_formula_on_the_stored_users(pusula):
    log = traffic(users=2000, days=(0, 14))
    log = log[log.timestamp < START + pd.Timedelta(days=14)]
    load_events(pusula, log)
    draft = spec_file(cuped=False, online={"metric": "clicks_per_user"})
    clicks = (log.type == "click").groupby(log.user_id).sum()

    plan = pusula.json("plan", draft, "--lift", "10%")
    assert plan["sizes"][13]["detectable_lift"] == approx(Z * 2 * clicks.std() / clicks.mean() / 2000**0.5, rel=0.005)
    assert plan["extrapolated"]
    # Nearly all of these 2,000 users have come, so waiting brings few more.
    assert plan["days_needed"] is None
    assert plan["users_needed"] == approx(4 * (Z * clicks.std() / (0.1 * clicks.mean())) ** 2, rel=0.005)

    easy = pusula.json("plan", draft, "--lift", plan["sizes"][6]["detectable_lift"] + 1e-9)
    assert (easy["days_needed"], easy["extrapolated"]) == (7, False)
    assert pusula.json("plan", "-m", "clicks_per_user", "--lift", 0.1)["users_needed"] > plan["users_needed"]
    assert "days" in pusula("plan", "--lift", "10%")


def test_a_stored_profile_gives_the_plan_that_the_events_give(pusula, workspace):
    now = datetime(2025, 6, 1, tzinfo=UTC)
    spec = ExperimentSpec(key="draft", variants=[{"name": "a"}, {"name": "b"}])

    def fingerprint():
        with workspace.database.read() as connection:
            return traffic_fingerprint(connection, now)

    empty = refresh_traffic(workspace, now)
    assert empty.fingerprint == fingerprint()
    with pytest.raises(InputError, match="No exposures or impressions"):
        estimate(empty, spec, 0.1)

    load_events(pusula, traffic(users=500))
    assert empty.fingerprint != fingerprint()
    measured = refresh_traffic(workspace, now)
    with workspace.database.read() as connection:
        profile = stored_traffic(connection)
    assert profile == measured
    plan, scanned = estimate(profile, spec, 0.1), pusula.json("plan", "--lift", "10%")
    assert (plan.users_needed, plan.days_needed) == (scanned["users_needed"], scanned["days_needed"])

    own = ExperimentSpec(**spec.model_dump() | {"online": {"metric": "return_3d"}})
    with pytest.raises(InputError, match="pusula plan FILE"):
        estimate(profile, own, 0.1)


def test_aa_finds_the_nominal_rate_on_sound_data(pusula):
    load_events(pusula, traffic(users=2000))
    result = pusula.json("aa")
    assert (result["passed"], result["splits"]) == (True, 2000)
    assert result["false_positive_rate"] == approx(0.05, abs=0.015)


def test_aa_fails_a_skewed_metric_on_a_lopsided_split(pusula):
    orders = [event(f"u{n}", "order", value=1.05**n) for n in range(200)]
    load_events(pusula, [event(f"u{n}", "exposure") for n in range(1000)] + orders)
    variants = [{"name": "a", "weight": 95}, {"name": "b", "weight": 5}]
    draft = spec_file(
        variants=variants, online={"metric": "spend"}, metrics={"spend": {"type": "mean", "of": "value(order)"}}
    )
    assert "That is too many" in pusula("aa", draft)


def test_without_traffic_there_is_no_plan(pusula):
    assert "No exposures or impressions" in pusula.refuses("plan", "--lift", "2%")
    assert "--lift" in pusula.refuses("plan")


def test_a_running_experiment_says_when_it_is_likely_to_be_decided(pusula, workspace):
    analyse(pusula, traffic(users=2000), end=None, test="sequential", online={"expected_lift": 0.12})
    analysis = analyze(workspace, "feed", now=datetime(2025, 3, 8, tzinfo=UTC))
    outlook, users = analysis.outlook, sum(arm.users for arm in analysis.variants.values())
    assert outlook.detectable_lift > 0.12
    assert outlook.new_users_per_day == approx(users / 5, rel=0.01)
    assert outlook.days_left == approx((outlook.users_needed - users) / outlook.new_users_per_day, abs=1)
    assert (outlook.decision_date - date(2025, 3, 8)).days == outlook.days_left


def test_aa_needs_enough_users(pusula):
    load_events(pusula, traffic(users=10))
    assert "too few to test" in pusula.refuses("aa")
