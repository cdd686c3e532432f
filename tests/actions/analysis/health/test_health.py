import pandas as pd
import pytest

from tests.samples import (
    OFFLINE,
    START,
    TWO,
    analyse,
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

SURFACES = ["home", "search"]


def flagged(analysis):
    return {each["code"]: each["status"] for each in analysis["health"]["checks"] if each["advice"]}


def test_a_sound_experiment_raises_nothing(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    online = {"guardrails": ["saves_per_user"]}
    analysis = analyse(pusula, traffic(rates=(0.25, 0.15)), surface=SURFACES, offline=OFFLINE, online=online)
    assert flagged(analysis) == {}
    assert [each["code"] for each in analysis["health"]["checks"] if each["status"] != "ok"] == [
        "unit",
        "sample_ratio_by_segment",
        "empty_lists",
        "exclusions",
        "missing_numbers",
    ]
    assert (analysis["verdict"]["state"], analysis["verdict"]["harmed_guardrails"]) == ("reversal", ["saves_per_user"])
    assert "new beat old offline" in pusula("analyze", "feed")


def test_three_arms_registered_and_users_in_only_two(pusula):
    analysis = analyse(pusula, traffic(rates=(0.1, 0.3)), variants=[*TWO, {"name": "c"}])
    assert row(analysis, "ctr")["outcome"] == "unclear"
    assert (analysis["verdict"]["state"], analysis["verdict"]["online_leader"]) == ("invalid", None)
    assert '"c" has 0' in analysis["verdict"]["summary"]


@pytest.mark.parametrize(("end", "state"), [("2025-03-17", "invalid"), (None, "inconclusive")])
def test_a_running_experiment_needs_the_sequential_alarm(pusula, end, state):
    analysis = analyse(pusula, exposed("a", 1080) + exposed("b", 920), end=end, test="sequential")
    assert analysis["health"]["srm_p"] < 0.001 < analysis["health"]["srm_sequential_p"]
    assert analysis["verdict"]["state"] == state


@pytest.mark.parametrize(("both", "status"), [(9, "warning"), (10, "alarm")])
def test_users_in_several_variants(pusula, both, status):
    events = exposed("a", 45) + exposed("b", 55 - both) + exposed("a", both, "x") + exposed("b", both, "x", days=1)
    analysis = analyse(pusula, events)
    assert flagged(analysis)["multi_variant_users"] == status
    assert (analysis["verdict"]["state"] == "invalid") == (status == "alarm")


def test_a_split_that_is_even_overall_but_not_by_day_or_segment(pusula):
    events = (
        exposed("a", 150, "p")
        + exposed("b", 50, "q")
        + exposed("a", 50, "r", days=13)
        + exposed("b", 150, "s", days=13)
    )
    users = pd.DataFrame([{"user_id": e["user_id"], "app": "old" if e["user_id"] < "r" else "new"} for e in events])
    pusula("import", "users", write("u.csv", users))
    analysis = analyse(pusula, events, segments=["app"])
    assert flagged(analysis) == dict.fromkeys(
        ["sample_ratio_by_day", "sample_ratio_by_segment", "metric_values"], "warning"
    )
    assert "2025-03-03 and 2025-03-16" in check(analysis, "sample_ratio_by_day")["explanation"]


def clicks_of_b(log):
    return log.user_id.isin(log[log.variant == "b"].user_id) & (log.type == "click")


FAULTS = {
    "unknown_variants": lambda log: pd.concat([log, pd.DataFrame(exposed("B", 3))]),
    "imbalance_before_exposure": lambda log: log[~(clicks_of_b(log) & (log.timestamp < START))],
    "clicks_without_impression": lambda log: log.assign(item_id=log.item_id.where(log.type != "click", 999)),
    "events_before_exposure": lambda log: pd.concat(
        [log, pd.DataFrame([event(f"n{n}", "click", "a") for n in range(300)])]
    ),
    "stale_data": lambda log: log[log.timestamp < START + pd.Timedelta(days=10)],
}


@pytest.mark.parametrize("code", FAULTS)
def test_each_fault_raises_its_own_warning_alone(pusula, code):
    log = FAULTS[code](traffic().convert_dtypes().astype({"variant": object}))
    assert flagged(analyse(pusula, log, surface=SURFACES)) == {code: "warning"}


def test_a_variant_that_breaks_saving_harms_the_guardrail(pusula):
    log = traffic()
    analysis = analyse(pusula, log[(log.type != "save") | (log.variant != "b")], online={"guardrails": ["save_rate"]})
    assert (row(analysis, "save_rate")["value"], analysis["verdict"]["harmed_guardrails"]) == (0, ["save_rate"])


def test_a_running_fixed_tests_guardrails_allow_for_daily_looks(pusula):
    saves = [event(f"{variant}{n}", "save") for variant, savers in (("a", 100), ("b", 75)) for n in range(savers)]
    events, online = exposed("a", 300) + exposed("b", 300) + saves, {"guardrails": ["saves_per_user"]}
    running = analyse(pusula, events, end="2999-01-01", online=online)
    assert (row(running, "saves_per_user")["p"] < 0.05, running["verdict"]["harmed_guardrails"]) == (True, [])
    ended = [each | {"experiment": "ended"} for each in events]
    pusula("experiment", "apply", spec_file(key="ended", online=online))
    load_events(pusula, [each for each in ended if each["type"] == "exposure"])
    assert pusula.json("analyze", "ended")["verdict"]["harmed_guardrails"] == ["saves_per_user"]
