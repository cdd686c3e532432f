import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from fastapi.testclient import TestClient
from pytest import approx

from pusula import connect, interleave
from pusula.server.app import create_app
from tests.samples import (
    OFFLINE,
    TWO,
    analyse,
    assert_same,
    check,
    event,
    load_events,
    load_offline,
    spec_file,
    traffic,
    write,
)

MIXED = {"design": "interleaving"}
THREE = [*TWO, {"name": "c", "model": "other"}]


def mixed(users=400, rates=(0.15, 0.25), lane="b", seed=0, prefix="u", first=None):
    """Lists of six, of which one item is shared. Clicks name only their item."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for visit in range(1 + rng.poisson(2)):
            who, at, request = (
                f"{prefix}{user}",
                {"days": int(rng.integers(14)), "hours": visit},
                f"{prefix}{user}-{visit}",
            )
            merged = interleave(["top", "c1", "c2", "c3"], ["top", "t1", "t2", "t3"], 6, first or request)
            for position, (item, team) in enumerate(merged, 1):
                shown = {"item_id": item, "position": position, "request_id": request, "surface": "home"}
                named = {"experiment": "feed", "team": {"control": "a", "treatment": lane}.get(team)}
                rows.append(event(who, "impression", **at, **shown, **named, platform=["ios", "web"][user % 2]))
                if rng.random() < rates[team == "treatment"]:
                    rows.append(event(who, "click", **at, seconds=5, item_id=item, dwell_ms=int(rng.integers(2000))))
    return pd.DataFrame(rows)


def leads(log, kept=lambda clicks: clicks):
    """Each user's d and credits, from the items' names."""
    clicks = kept(log[log.type == "click"])
    sides = clicks.item_id.map(lambda item: 0 if item == "top" else 1 if item[0] == "t" else -1)
    return [
        each.groupby(clicks.user_id).sum().reindex(log.user_id.unique(), fill_value=0) for each in (sides, sides.abs())
    ]


def shown(user, item, team, **more):
    return event(user, "impression", **({"experiment": "feed", "item_id": item, "team": team} | more))


def test_the_worked_example_among_everything_that_must_not_count(pusula):
    teams = {"x": "b", "y": "b", "z": "a", "same": "NULL"}
    events = [
        shown(u, item, team, position=n, request_id="r")
        for u in "pqrs"
        for n, (item, team) in enumerate(teams.items(), 1)
    ]
    clicks = {"p": ["x", "x", "y", "same"], "q": ["x"], "r": ["z", "never shown"], "s": ["z"]}
    events += [event(u, "click", seconds=n, item_id=i) for u, items in clicks.items() for n, i in enumerate(items, 1)]
    events += [
        event("s", "click", seconds=9, request_id="r", position=2),
        event("q", "click", seconds=9, request_id="r"),
    ]
    # Another test has the same names for its teams, and an exposure enrols nobody.
    events += [shown("q", "w", "b", experiment="other", hours=1), event("q", "click", hours=2, item_id="w")]
    analysis = analyse(pusula, [*events, event("t", "exposure", "b")], **MIXED)
    (found,) = analysis["preference"]
    assert (found["variant"], found["users"], found["credits"], found["control_credits"]) == ("b", 4, 4, 2)
    assert (found["preference"], found["outcome"]) == (approx(1 / 3), "unclear")
    assert found["p"] == approx(2 * scipy.stats.t.sf(0.7746, 3), abs=1e-4)
    assert (analysis["online"], analysis["observation"]) == ([], None)
    assert check(analysis, "uncredited_actions")["explanation"].startswith("2 of 11 clicks")


def test_it_equals_scipy_and_says_so_in_plain_words(pusula):
    load_offline(pusula, old=0.3, new=0.8)
    long = {"long": {"type": "mean", "of": "click", "where": {"dwell_ms": {"min": 1000}}}}
    fields = {"offline": OFFLINE, "segments": ["platform"], "metrics": long, "online": {"secondary": ["long"]}}
    analysis = analyse(pusula, log := mixed(), **MIXED, **fields)
    (found,), (other,), (d, credits) = analysis["preference"], analysis["other_preferences"], leads(log)
    assert (found["preference"], found["p"]) == approx((d.sum() / credits.sum(), scipy.stats.ttest_1samp(d, 0).pvalue))
    # At either end of Fieller's interval, the test of d − end·credits is just significant.
    assert [scipy.stats.ttest_1samp(d - end * credits, 0).pvalue for end in found["ci"]] == approx([0.05, 0.05])
    d_long, long_credits = leads(log, lambda clicks: clicks[clicks.dwell_ms >= 1000])
    assert other["preference"] == approx(d_long.sum() / long_credits.sum())
    assert (analysis["by_day"][-1]["diff"], analysis["by_day"][-1]["p"]) == approx((found["preference"], found["p"]))
    early = log[log.timestamp < "2025-03-06"]
    assert analysis["by_day"][2]["p"] == approx(scipy.stats.ttest_1samp(leads(early)[0], 0).pvalue)
    ios = leads(log[log.user_id.str[-1].isin(list("02468"))])
    assert analysis["segments"][0]["values"][0]["online"][0]["diff"] == approx(ios[0].sum() / ios[1].sum())
    verdict = analysis["verdict"]
    assert (verdict["state"], verdict["pairs"][0]["online"]["lift"]) == ("agree", None)
    assert not [each for each in analysis["health"]["checks"] if each["advice"]]
    assert {c["code"]: c["status"] for c in analysis["causes"]}["novelty_effect"] == "not_checked"
    told = pusula("analyze", "feed")
    assert f"it got {(1 + found['preference']) / 2:.1%} of the credited clicks" in told
    assert "Confirm new with an A/B test before you ship." in told
    assert pusula.json("analyze", "feed", "--headline")["preference"] == [found]
    assert connect().analysis("feed").preference.preference[0] == found["preference"]


def test_a_reversal_is_reported_as_a_preference(pusula):
    load_offline(pusula, old=0.3, new=0.8)
    analysis = analyse(pusula, mixed(rates=(0.25, 0.1)), **MIXED, offline=OFFLINE)
    assert analysis["verdict"]["state"] == "reversal"
    pusula("report", "--week", "2025-W11")
    report = Path("pusula-2025-W11.html").read_text("utf-8")
    assert "Users preferred old to new, though new won offline" in report
    assert "online preference -" in report
    assert "It takes an A/B test to confirm it" in report


def test_under_fifty_users_with_a_lead_it_is_unclear(pusula):
    events = [
        each
        for n in range(49)
        for each in (shown(n, "x", "b"), shown(n, "y", "a"), event(n, "click", seconds=1, item_id="x"))
    ]
    events += [shown("idle", "x", "b"), shown("idle", "y", "a"), shown("late", "x", "b"), shown("late", "y", "a")]
    assert analyse(pusula, events, **MIXED)["preference"][0]["outcome"] == "unclear"
    load_events(pusula, [event("late", "click", seconds=1, item_id="x")])
    assert pusula.json("analyze", "feed")["preference"][0]["outcome"] == "better"


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda: mixed(first=1), "team_leads"),
        (lambda: mixed(first=1).query("request_id.str.endswith('-0', na=False)"), "team_leads"),
        (lambda: mixed().query("item_id != 't2'"), "team_impressions"),
        (lambda: mixed().replace({"team": {"b": "B"}}), "team_impressions"),
    ],
)
def test_an_unfair_merge_is_invalid(pusula, spoil, code):
    analysis = analyse(pusula, spoil(), **MIXED)
    assert (analysis["verdict"]["state"], check(analysis, code)["status"]) == ("invalid", "alarm")
    assert analysis["preference"][0]["outcome"] == "unclear"


def test_without_teams_nothing_passes_and_a_mapped_column_brings_them(pusula):
    log = mixed()
    analysis = analyse(pusula, log.rename(columns={"team": "picked by"}), **MIXED)
    assert analysis["preference"][0]["preference"] is None
    assert [check(analysis, code)["status"] for code in ("teams", "team_leads")] == ["warning", "not_checked"]
    assert "Too few actions were credited" in pusula("analyze", "feed")
    pusula("imports", "undo", "1")
    assert "enrol nobody" not in pusula("import", "events", "events.csv", "--map", "team=picked by")
    d, credits = leads(log)
    assert pusula.json("analyze", "feed")["preference"][0]["preference"] == approx(d.sum() / credits.sum())


def test_lanes_have_their_own_users_and_holm_on_both_engines(pusula, engine, monkeypatch):
    logs = {"b": mixed(150), "c": mixed(150, (0.2, 0.2), "c", 1, "v")}
    log = pd.concat([*logs.values(), mixed(2, prefix="both"), mixed(2, lane="c", prefix="both", seed=5)])
    analysis = analyse(pusula, log.rename(columns={"team": "Team"}), **MIXED, variants=THREE, segments=["platform"])
    p = [scipy.stats.ttest_1samp(leads(each)[0], 0).pvalue for each in logs.values()]
    assert [(row["users"], row["p_adjusted"]) for row in analysis["preference"]] == [
        (150, approx(2 * p[0])),
        (150, approx(p[1])),
    ]
    assert (analysis["health"]["multi_variant_users"], check(analysis, "sample_ratio")["status"]) == (2, "ok")
    log.rename(columns={"team": "Team"}).to_parquet(write("lake/events.parquet", ""))
    for name, value in {"HOME": "other", "LAKE": "lake", "ENGINE": engine}.items():
        monkeypatch.setenv(f"PUSULA_{name}", value)
    pusula("experiment", "apply", "experiment.json")
    # These users entered in crowds, which each engine splits in its own way for the p of a turn.
    assert_same(pusula.json("analyze", "feed"), analysis, "computed_at", "provenance", "notes", "causes")


def test_the_logged_lane_says_what_the_word_treatment_means(pusula):
    names = [{"name": name} for name in ("control", "treatment", "treatment2")]
    lanes = [
        mixed(60, lane="treatment", prefix=f"{name}-", seed=n).assign(variant=name)
        for n, name in enumerate(("treatment", "treatment2"))
    ]
    lost = mixed(30, prefix="lost").assign(team=None)
    analysis = analyse(pusula, pd.concat([*lanes, lost]).replace({"team": {"a": "control"}}), **MIXED, variants=names)
    assert [row["preference"] for row in analysis["preference"]] == [
        approx(d.sum() / c.sum()) for d, c in map(leads, lanes)
    ]
    assert check(analysis, "lanes")["explanation"].startswith("30 of 150 users are in no lane")


def test_lists_that_lack_their_teams_are_told(pusula):
    log = pd.concat([mixed(60), mixed(60, prefix="bare").assign(team=None)])
    assert check(analyse(pusula, log, **MIXED), "teams")["status"] == "warning"


def test_exclusions_apply(pusula):
    log = mixed()
    analysis = analyse(pusula, log, **MIXED, exclude={"users": {"platform": "web"}, "dates": ["2025-03-05"]})
    log = log[log.user_id.str[-1].isin(list("02468"))]
    d, _ = leads(log, lambda clicks: clicks[clicks.timestamp.dt.day != 5])
    assert analysis["preference"][0]["p"] == approx(scipy.stats.ttest_1samp(d, 0).pvalue)


@pytest.mark.parametrize(
    "online", [{"metric": "return_7d"}, {"guardrails": ["saves_per_user"]}, {"secondary": ["return_14d"]}]
)
def test_what_needs_groups_of_users_is_refused_with_the_reason(pusula, online):
    assert "every user sees both models" in pusula.refuses("experiment", "apply", spec_file(**MIXED, online=online))


def test_other_jobs_that_compare_groups_are_refused(pusula):
    pusula("metrics", "apply", write("m.yaml", "metrics: {back: {type: retention, days: 3}}"))
    assert "cannot measure back" in pusula.refuses("experiment", "apply", spec_file(**MIXED, online={"metric": "back"}))
    analyse(pusula, mixed(20), **MIXED)
    outcomes = write("o.csv", "variant,clicks\na,1\n")
    for command in (["aa", "experiment.json"], ["import", "outcomes", "feed", outcomes]):
        assert "needs an A/B test" in pusula.refuses(*command)
    assert "design: interleaving → ab" in pusula.refuses("experiment", "apply", spec_file())


def test_the_route_and_every_protocol_carry_teams(pusula, workspace):
    pusula("experiment", "apply", spec_file(**MIXED, end=None))
    client = TestClient(
        create_app(workspace), "http://localhost", headers={"authorization": f"Bearer {pusula.key('write')}"}
    )
    asked = {"control": ["x", 7], "treatment": ["7", "y"], "k": 3, "seed": 1, "experiment": "feed"}
    answer = client.post("/api/v1/interleave", json=asked).json()
    assert [(slot["item_id"], slot["team"]) for slot in answer["items"]] == [(7, "b"), ("x", "a"), ("y", None)]
    at, later = {"timestamp": "2025-03-04T10:00:00Z"}, {"timestamp": "2025-03-04T10:00:09Z"}
    pairs = answer | {"items": interleave(["x"], [7], 2, 1)}
    events = [answer | at | {"user_id": "http"}, pairs | at | {"user_id": "pairs"}]
    events += [later | {"user_id": user, "type": "click", "item_id": 7} for user in ("http", "pairs")]
    products = [{"product_id": slot["item_id"], "team": slot["team"]} for slot in answer["items"]]
    track = {"type": "track", "userId": "segment"}
    batch = [
        track | at | {"event": "Product List Viewed", "properties": {"experiment_id": "feed", "products": products}},
        track | later | {"event": "Product Clicked", "properties": {"product_id": 7}},
    ]

    def ubi(user, action, when, **more):
        attributes = {"experiment": "feed", "object": {"object_id": "7"}, **more}
        return when | {"query_id": user, "client_id": user, "action_name": action, "event_attributes": attributes}

    def query(user, **more):
        return at | {
            "query_id": user,
            "client_id": user,
            "query_response_hit_ids": ["7", "x"],
            "query_attributes": {"experiment": "feed", **more},
        }

    documents = [query("hits", teams=["b", "a"]), query("events"), ubi("events", "impression", at, team="b")]
    documents += [ubi(user, "click", later) for user in ("hits", "events")]
    for path, body in (
        ("/api/v1/events", {"events": events}),
        ("/v1/batch", {"batch": batch}),
        ("/api/v1/ubi", documents),
    ):
        assert client.post(path, json=body).is_success
    (found,) = pusula.json("analyze", "feed")["preference"]
    assert (found["users"], found["credits"], found["control_credits"]) == (5, 5, 0)
    pusula("experiment", "stop", "feed")
    stopped = client.post("/api/v1/interleave", json=asked).json()
    assert (stopped["experiment"], [(s["item_id"], s["team"]) for s in stopped["items"]]) == (
        None,
        [("x", None), (7, None)],
    )


def test_an_ab_test_shows_the_stage_that_it_follows_and_the_record_counts_it(pusula, workspace):
    load_offline(pusula, old=0.8, new=0.3)
    # The interleaving test had the two models the other way round.
    turned = [{"name": "a", "model": "new"}, {"name": "b", "model": "old"}]
    pusula("experiment", "apply", spec_file(**MIXED, key="screen", variants=turned))
    load_events(pusula, mixed(rates=(0.25, 0.1), prefix="s").replace({"experiment": {"feed": "screen"}}))
    pusula("analyze", "screen")
    assert "Did you mean screen?" in pusula("experiment", "apply", spec_file(key="typo", follows="scren"))
    analyse(pusula, traffic(rates=(0.2, 0.3)), follows="screen", offline=OFFLINE)
    said = "new lost offline, won in interleaving and won in the A/B test."
    assert said in pusula("analyze", "feed")
    assert pusula.json("track-record")["stages"] == [
        {"stage": "offline", "right": 0, "wrong": 1, "no_call": 0},
        {"stage": "interleaving", "right": 1, "wrong": 0, "no_call": 0},
    ]
    client = TestClient(create_app(workspace), "http://localhost")
    assert said in client.get("/experiments/feed").text
    assert "interleaving called 1 right and 0 wrong" in client.get("/track-record").text
    for tab in ("", "/why", "/segments", "/health", "/definition", "/edit"):
        assert client.get(f"/experiments/screen{tab}").status_code == 200
    exported = client.get("/experiments/screen", params={"export": "verdict", "format": "json"}).json()["rows"][0]
    assert (exported["lift"], exported["preference"] < 0) == (None, True)
    assert next(e for e in pusula.json("experiment", "list")["items"] if e["key"] == "screen")["followed_by"] == [
        "feed"
    ]
    assert "Register the A/B test" not in client.get("/experiments/screen").text
    pusula("experiment", "decide", "screen", "--ab-test", "--reason", "Preferred")
    assert "Go on to an A/B test: Preferred" in client.get("/").text


def test_an_unconfirmed_win_leads_to_interleaving_and_plan_gives_both(pusula, workspace):
    load_offline(pusula, old=0.3, new=0.8)
    log = traffic(users=300)
    analysis = analyse(pusula, log, offline=OFFLINE, online={"guardrails": ["saves_per_user"]})
    assert "Interleaving" in analysis["next_step"]
    client = TestClient(create_app(workspace), "http://localhost")
    link = client.get("/experiments/feed").text.split('">Register an interleaving test')[0].split('href="')[-1]
    form = client.get(link.replace("&amp;", "&")).text
    assert ("It can be registered" in form, "design: interleaving" in form) == (True, True)
    ab, both = pusula.json("plan", "--lift", "2%", "--days", "60")["designs"]
    clicks = (log.type == "click").sum() / log.user_id.nunique()
    fixed = write("fixed.json", json.dumps({"key": "k", "variants": TWO, "test": "fixed", **MIXED}))
    own = pusula.json("plan", fixed, "--lift", "2%", "--days", "60")
    assert own["users_needed"] == approx((1.96 + 0.8416) ** 2 * 4 / clicks / 0.02**2, rel=0.01)
    assert (ab["design"], both["design"], "no item in common" in both["assumes"]) == ("ab", "interleaving", True)


def test_one_teams_lost_clicks_are_a_gap_and_leaving_its_days_out_mends_it(pusula):
    log = mixed(2500, rates=(0.2, 0.2))
    days = ["2025-03-06", "2025-03-07", "2025-03-08"]
    on_those_days = log.timestamp.dt.strftime("%Y-%m-%d").isin(days)
    log = log[~(on_those_days & (log.type == "click") & log.item_id.str.match(r"t\d"))]
    broken = analyse(pusula, log, **MIXED)
    assert (broken["verdict"]["state"], broken["health"]["gap_days"]) == ("invalid", days)
    assert {each["variant"] for each in broken["health"]["daily"] if each["is_gap"]} == {"b"}

    pusula("experiment", "apply", spec_file(**MIXED, exclude={"dates": days}), "--amend", "Clicks were lost")
    mended = pusula.json("analyze", "feed")
    lead, both = leads(log[~on_those_days[log.index]])
    assert mended["preference"][0]["preference"] == approx(lead.sum() / both.sum())
    assert (mended["preference"][0]["outcome"], check(mended, "tracking_gap")["status"]) == ("unclear", "ok")
