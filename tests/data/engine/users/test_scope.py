"""Which surfaces count, and how far the data reaches."""

import pandas as pd
import pytest
from pytest import approx

from tests.samples import START, analyse, check, event, exposed, load_events, row, spec_file, traffic, write


def shop(users=200):
    """Each user sees 2 widget items and 8 in the feed. Half of b click the widget, a quarter of a; all click the feed.

    Before the start, everyone sees the feed alone. No click names more than its item.
    """
    events = []
    for variant, every in (("a", 4), ("b", 2)):
        for n in range(users):
            user = f"{variant}{n}"
            events += [
                event(user, "impression", variant, item_id=f"w{p}", position=p, surface="widget") for p in (1, 2)
            ]
            events += [event(user, "impression", item_id=f"f{p}", position=p, surface="feed") for p in range(1, 9)]
            events += [event(user, "click", item_id=item, seconds=5) for item in ("f1", "w1")[: 1 + (n % every == 0)]]
            events += [
                event(user, kind, item_id="f1", surface="feed", days=-1)
                for kind in ("impression", "click")[: 1 + n % 2]
            ]
    return pd.DataFrame(events).convert_dtypes()


def values(analysis, metric):
    return row(analysis, metric)["control_value"], row(analysis, metric)["value"]


METRICS = {
    "feed_ctr": {"type": "ratio", "of": "click", "per": "impression", "surface": "feed"},
    "whole_ctr": {"type": "ratio", "of": "click", "per": "impression", "surface": "all"},
    "widget_clicks": {"type": "mean", "of": "click", "surface": "widget"},
}


def test_each_metric_counts_its_own_place(pusula):
    unplaced = pd.DataFrame([event(f"b{n}", "click", item_id="elsewhere") for n in range(10)])
    online = {"secondary": [*METRICS, "clicks_per_user", "click_mrr"]}
    analysis = analyse(pusula, pd.concat([shop(), unplaced]), metrics=METRICS, online=online)
    assert analysis["surfaces"] == ["widget"]
    expected = {
        "ctr": (50 / 400, 110 / 400),
        "click_mrr": (50 / 200, 100 / 200),
        "feed_ctr": (200 / 1600, 210 / 1600),
        "whole_ctr": (250 / 2000, 310 / 2000),
        "clicks_per_user": (250 / 200, 310 / 200),
        "widget_clicks": (50 / 200, 100 / 200),
    }
    assert {name: values(analysis, name) for name in expected} == {
        name: approx(each) for name, each in expected.items()
    }
    # The feed's history is no history of the widget's.
    assert row(analysis, "ctr")["diff"] == approx(60 / 400)
    assert check(analysis, "imbalance_before_exposure")["status"] == "not_checked"
    assert [(each["position"], each["ctr"]) for each in analysis["by_position"] if each["variant"] == "a"] == [
        (1, 0.25),
        (2, 0),
    ]
    assert check(analysis, "actions_without_surface")["explanation"].startswith("10 of 560 actions")
    assert "That leaves out feed: 80.0% of impressions" in pusula("analyze", "feed", "--headline")


@pytest.mark.parametrize(
    ("tagged", "surfaces", "status"),
    [
        ({"a0": "a"}, ["widget"], "ok"),
        ({"a0": "a", "b0": "b"}, ["widget"], "ok"),
        ({"a0": "a", "a1": "a", "b0": "b", "b1": "b"}, ["feed", "widget"], "warning"),
    ],
)
def test_a_surface_needs_one_percent_of_every_variants_users(pusula, tagged, surfaces, status):
    strays = pd.DataFrame([event(user, "impression", variant, surface="feed") for user, variant in tagged.items()])
    analysis = analyse(pusula, pd.concat([shop(), strays]))
    assert (analysis["surfaces"], check(analysis, "surfaces")["status"]) == (surfaces, status)


@pytest.mark.parametrize(
    ("surface", "surfaces", "control", "words"),
    [
        (None, None, 250 / 2000, "2 surfaces are counted together"),
        ("all", None, 250 / 2000, None),
        (["widget"], ["widget"], 50 / 400, None),
        ("widgets", ["widgets"], None, "Did you mean widget?"),
    ],
)
def test_an_experiment_that_only_exposures_name(pusula, surface, surfaces, control, words):
    log = pd.concat(
        [shop().drop(columns=["experiment", "variant"]), pd.DataFrame(exposed("a", 200) + exposed("b", 200))]
    )
    analysis = analyse(pusula, log, surface=surface)
    seen = check(analysis, "surfaces")
    assert (analysis["surfaces"], values(analysis, "ctr")[0]) == (surfaces, control)
    assert (seen["status"], (words or "") in f"{seen['explanation']} {seen['advice']}") == (
        "warning" if words else "ok",
        True,
    )


def test_changing_the_surface_after_the_start_is_an_amendment(pusula):
    analyse(pusula, shop(20))
    assert "surface: none → feed" in pusula.refuses("experiment", "apply", spec_file(surface="feed"))
    pusula("experiment", "apply", spec_file(surface="feed"), "--amend", "It was the feed")
    assert "name this experiment on widget" in check(pusula.json("analyze", "feed"), "surfaces")["explanation"]
    assert "stands alone" in pusula.refuses("experiment", "apply", spec_file(surface=["all", "feed"]))


def test_plans_and_truths_count_the_same_surfaces(pusula):
    load_events(pusula, shop())
    for command in (["plan", "--lift", "10%"], ["aa"]):
        by_flag, by_key = pusula.json(*command, "--surface", "widget"), pusula.json(*command, spec_file())
        assert [(each["surfaces"], each["value"]) for each in (by_flag, by_key)] == [
            (["widget"], approx(150 / 800))
        ] * 2
        assert "Did you mean widget?" in pusula.refuses(*command, "--surface", "widgit")
    assert "every surface (feed and widget)" in pusula("plan", "--lift", "10%")
    given = ["--propensities", write("p.csv", "position,propensity\n1,1\n")]
    assert "800 impressions on widget" in pusula("truth-from-clicks", "one", "--surface", "widget", *given)
    assert "on feed and widget" in pusula("truth-from-clicks", "both", *given)
    pusula("experiment", "apply", spec_file(surface="widget"))
    assert "800 impressions on widget" in pusula("truth-from-clicks", "own", "--experiment", "feed", *given)


def test_words_for_no_value_are_no_surface_and_no_request(pusula):
    shown = [
        event("u", "impression", "b", item_id="x", position=1, request_id="NULL", surface="home", days=d)
        for d in (0, 2)
    ]
    events = [*exposed("a", 1), *shown, event("u", "click", item_id="x", request_id="\\N", surface="null", seconds=1)]
    pusula("experiment", "apply", spec_file(surface="home", online={"secondary": ["click_mrr"]}))
    said = load_events(pusula, pd.DataFrame(events).convert_dtypes())
    assert '2 rows have the request_id "NULL", which is read as missing' in said
    analysis = pusula.json("analyze", "feed")
    assert [row(analysis, name)["value"] for name in ("ctr", "click_mrr")] == [0.5, 0.5]


def test_one_event_from_a_wrong_clock_does_not_extend_the_data(pusula):
    log = traffic(days=(0, 6)).query("timestamp < '2025-03-09'")
    online = {"metric": "return_3d"}
    before, plan = analyse(pusula, log, online=online), pusula.json("plan", "--lift", "5%")
    late = log[log.type == "impression"].iloc[0].to_dict() | {"timestamp": START + pd.Timedelta(days=13, hours=23)}
    load_events(pusula, [late])
    after = pusula.json("analyze", "feed")
    assert (row(after, "return_3d"), after["health"]["newest_event"]) == (
        row(before, "return_3d"),
        before["health"]["newest_event"],
    )
    assert check(after, "stale_data")["status"] == "warning"
    assert pusula.json("plan", "--lift", "5%") == plan
