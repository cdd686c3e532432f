"""The hybrid test. Expected values come from SciPy's Welch test, and from the same users under the other two tests."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from pusula.actions.analysis.run import analyze
from pusula.actions.experiments.registry import store_definition
from pusula.data.store import experiments
from pusula.data.store.tables import experiments as stored_experiments
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec
from tests.samples import START, TWO, event, load_events, row, write

BEGAN = START.to_pydatetime().replace(tzinfo=UTC)
CLICKED = {"metrics": {"clicked": {"type": "proportion", "of": "click"}}, "online": {"metric": "clicked"}}


def definition(**fields):
    return {"key": "feed", "start": "2025-03-03", "end": "2025-03-13", "variants": TWO, **CLICKED, **fields}


def apply(pusula, *options, **fields):
    return pusula.json("experiment", "apply", write("feed.json", json.dumps(definition(**fields))), *options)


def days_of(clickers, first_day=0, days=10):
    """Each day brings 100 new users to each variant, of whom so many click."""
    events = []
    for day in range(first_day, first_day + days):
        for variant, clicking in zip("ab", clickers, strict=True):
            for n in range(100):
                user = f"{variant}{day}-{n}"
                platform = "ios" if n % 4 == 0 else "web"
                events.append(event(user, "exposure", variant, days=day, seconds=600 * n, platform=platform))
                events += [event(user, "click", days=day, seconds=600 * n + 5)] * (n < clicking)
    return events


def welch(*clicks, users=1000):
    return stats.ttest_ind(*(np.arange(users) < each for each in reversed(clicks)), equal_var=False)


# z is 2.4 after ten days: clear at the final look, and not at any daily one.
NARROW_WIN = days_of((30, 35))


def test_the_final_look_is_a_fixed_test_with_four_fifths_of_alpha(pusula):
    load_events(pusula, NARROW_WIN)
    apply(pusula)

    found = pusula.json("analyze", "feed")
    result, expected = row(found, "clicked"), welch(300, 350)
    assert (found["test"], found["final_look"]["status"], found["verdict"]["advice"]) == ("hybrid", "taken", "ship")
    assert result["p"] == approx(expected.pvalue / 0.8)
    assert result["diff_ci"] == approx(list(expected.confidence_interval(0.96)))
    assert found["by_day"][-1]["p"] == approx(result["p"])

    before = pusula.json("analyze", "feed", "--as-of", "2025-03-12")
    assert (before["final_look"]["status"], before["verdict"]["advice"]) == ("ahead", "wait")
    assert (before["outlook"]["decision_date"], before["outlook"]["days_left"]) == ("2025-03-13", 1)
    assert found["by_day"][-2]["lift_ci"] == approx(row(before, "clicked")["lift_ci"])
    assert pusula.json("explore", "feed")["rows"][1]["p"] == approx(result["p"])


def test_daily_looks_spend_a_fifth_and_guardrails_keep_all_of_alpha(pusula):
    load_events(pusula, days_of((30, 42)))
    online = {"metric": "clicked", "guardrails": ["clicks_per_user"]}
    found = {}
    for test in ("hybrid", "sequential"):
        apply(pusula, "--amend", "To compare", test=test, online=online, segments=["platform"])
        found[test] = pusula.json("analyze", "feed", "--as-of", "2025-03-10")
    hybrid, sequential = found.values()

    assert row(hybrid, "clicked")["p"] == approx(row(sequential, "clicked")["p"] / 0.2)
    assert row(hybrid, "clicks_per_user")["p"] == approx(row(sequential, "clicks_per_user")["p"])
    assert hybrid["verdict"]["guardrails"] == sequential["verdict"]["guardrails"]
    web, web_sequential = (each["segments"][0]["values"][0]["online"][0] for each in found.values())
    assert web["p"] == approx(web_sequential["p"] / 0.2)
    # Tuned for its own size, a segment's interval has as many standard errors as the whole experiment's.
    widths = [np.ptp(each["diff_ci"]) / each["se"] for each in (web, row(hybrid, "clicked"))]
    assert widths[0] == approx(widths[1], rel=1e-3)


def test_with_no_end_the_test_is_sequential_and_a_later_end_earns_no_final_look(pusula):
    load_events(pusula, NARROW_WIN)
    apply(pusula, end=None)
    assert pusula.json("analyze", "feed")["test"] == "sequential"

    apply(pusula)
    found = pusula.json("analyze", "feed")
    assert (found["test"], found["final_look"], row(found, "clicked")["outcome"]) == ("sequential", None, "unclear")


def test_the_tuning_follows_the_first_day_and_then_stays(pusula):
    load_events(pusula, [event("tester", "exposure", "a"), *days_of((30, 30), first_day=3, days=7)])
    apply(pusula)
    # 200 users a day for 10 days: 200 × 10 ** 0.75, rounded.
    assert {
        pusula.json("analyze", "feed", "--as-of", f"2025-03-{day}")["sequential_users"] for day in ("08", "13")
    } == {1000}


def test_an_earlier_end_forfeits_the_final_look_until_it_is_moved_back(pusula):
    load_events(pusula, days_of((30, 35), days=12))
    apply(pusula, end="2025-03-15")

    (warning,) = apply(pusula)["warnings"]
    assert "forfeits" in warning
    found = pusula.json("analyze", "feed")
    assert (found["final_look"]["status"], row(found, "clicked")["outcome"]) == ("forfeited", "unclear")

    assert apply(pusula, end="2025-03-15")["warnings"] == []
    assert row(pusula.json("analyze", "feed"), "clicked")["outcome"] == "better"


@pytest.mark.parametrize(
    ("planned", "later", "outcome", "is_kept"),
    [
        ((30, 35), (30, 33), "better", True),
        # A fixed test on all twenty days would have p = 0.005.
        ((30, 34), (30, 34), "unclear", False),
        ((30, 35), (30, 45), "better", False),
    ],
)
def test_running_on_keeps_what_was_decided_and_earns_no_second_look(pusula, planned, later, outcome, is_kept):
    load_events(pusula, [*days_of(planned), *days_of(later, first_day=10)])
    apply(pusula)
    (warning,) = apply(pusula, end="2025-03-23")["warnings"]
    assert "no second" in warning

    found = pusula.json("analyze", "feed")
    result = row(found, "clicked")
    assert (result["outcome"], found["verdict"]["pairs"][0]["online"]["outcome"]) == (outcome, outcome)
    assert (found["final_look"]["status"], found["final_look"]["is_kept"]) == ("passed", is_kept)
    assert found["variants"]["a"]["users"] == 2000
    assert (result["p"] == approx(welch(300, 350).pvalue / 0.8)) == is_kept
    assert row(pusula.json("analyze", "feed", "--headline"), "clicked")["p"] == approx(result["p"])


def test_the_end_may_move_until_the_first_user_enters(pusula, workspace):
    for end, hours in (("2025-03-20", -24), ("2025-03-14", 12), ("2025-03-18", 36)):
        spec = ExperimentSpec(**definition(end=end))
        store_definition(workspace.database, spec, BEGAN + timedelta(hours=hours), Revision())
    load_events(pusula, days_of((30, 35), first_day=1))

    assert analyze(workspace, "feed").final_look.at == BEGAN + timedelta(days=11)


def test_a_stop_warns_first_and_forfeits(pusula):
    end = (datetime.now(UTC) + timedelta(days=5)).date().isoformat()
    load_events(pusula, NARROW_WIN)
    apply(pusula, end=end)

    assert f"before {end} forfeits" in pusula("experiment", "stop", "feed", "--dry-run")
    assert "forfeits" in pusula("experiment", "decide", "feed", "--keep-control", "--reason", "Bored", "--dry-run")
    assert pusula.json("analyze", "feed")["final_look"]["status"] == "ahead"
    assert "forfeits" in pusula("experiment", "stop", "feed")
    assert pusula.json("analyze", "feed")["final_look"]["status"] == "forfeited"


def test_new_outcomes_are_a_correction_and_more_users_are_running_on(pusula):
    def after(users, *clicks):
        rows = [(f"{v}{n}", v, int(n < each)) for v, each in zip("ab", clicks, strict=True) for n in range(users)]
        pusula("import", "outcomes", "feed", write("o.csv", pd.DataFrame(rows, columns=["user_id", "variant", "won"])))
        found = pusula.json("analyze", "feed")
        return found["final_look"]["status"], row(found, "won")["outcome"], row(found, "won")["p"]

    apply(pusula, start=None, end=None, metrics={}, online={"metric": "won"})
    assert after(1000, 300, 340) == ("taken", "unclear", approx(welch(300, 340).pvalue / 0.8))
    assert after(2000, 600, 680)[:2] == ("passed", "unclear")
    assert after(1000, 300, 350) == ("taken", "better", approx(welch(300, 350).pvalue / 0.8))
    assert after(2000, 600, 670) == ("passed", "better", approx(welch(300, 350).pvalue / 0.8))


def test_an_experiment_from_an_earlier_release_keeps_its_test_and_tuning(pusula, workspace):
    apply(pusula, test="sequential", sequential_users=5000)
    with workspace.database.write(experiments.LOCK) as connection:
        document = connection.scalar(stored_experiments.select().with_only_columns(stored_experiments.c.document))
        del document["keeps_its_test"], document["former_ends"], document["spec"]["unit"]
        connection.execute(stored_experiments.update().values(document=document))
    load_events(pusula, NARROW_WIN)

    assert apply(pusula)["result"] == "unchanged"
    found = pusula.json("analyze", "feed")
    assert (found["test"], found["sequential_users"]) == ("sequential", 5000)
    assert pusula.json("plan", "feed.json", "--lift", "20%")["test"] == "sequential"
    assert "needs an amendment" in pusula.refuses(
        "experiment", "apply", write("h.json", json.dumps(definition(test="hybrid")))
    )
