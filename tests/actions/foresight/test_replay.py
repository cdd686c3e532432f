import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.server.app import create_app
from tests.samples import TRUTH, assert_same, event, load_events, write


def run_file(name, lists):
    rows = [(query, item, rank) for query, items in lists.items() for rank, item in enumerate(items, 1)]
    return write(name, pd.DataFrame(rows, columns=["query_id", "item_id", "rank"]))


def shown(user, items, clicked=(), **more):
    rows = [event(user, "impression", item_id=item, position=n, **more) for n, item in enumerate(items, 1)]
    return rows + [event(user, "click", seconds=9, item_id=item) for item in clicked]


def test_the_worked_example_with_propensities(pusula):
    clicks, chances = [1, 0, 1, 1, 0, 0], [0.5, 0.25, 0.5, 0.5, 0.5, 0.5]
    load_events(
        pusula,
        [
            e
            for n in range(6)
            for e in shown(n, "a" if n < 2 else "b", ("a" if n < 2 else "b") * clicks[n], propensity=chances[n])
        ],
    )
    found = pusula.json("replay", run_file("new.csv", dict.fromkeys(range(6), "a")))["runs"]["new.csv"]
    assert (found["ctr"], found["effective_clicks"], found["range"], found["usable"]) == (
        approx(1 / 3),
        approx(0.9),
        None,
        False,
    )
    assert "too few effective clicks" in found["reason"]


def test_the_worked_example_without(pusula):
    load_events(pusula, shown("u", "abc", "bb"))
    looks = write("looks.csv", "position,propensity\n1,1\n2,0.5\n3,0.25\n")
    # The candidate has c only below the deepest position shown.
    found = pusula.json("replay", run_file("new.csv", {"u": "badc"}), "--propensities", looks)["runs"]["new.csv"]
    assert (found["range"], found["ctr"], found["usable"]) == (approx([0.6667, 0.7619], abs=5e-5), None, False)


@pytest.mark.parametrize(("log", "policy"), [("random", "bts"), ("bts", "random"), ("random", "random")])
def test_open_bandit_pipelines_values(pusula, shared, log, policy):
    expected = json.loads((shared / "obd" / "expected.json").read_text())[f"{log} log, {policy} policy"]
    rows = pd.read_csv(shared / "obd" / f"men_{log}.csv.gz").rename_axis("user_id").reset_index()
    load_events(pusula, pd.concat([rows.assign(type="impression"), rows[rows.click == 1].assign(type="click")]))
    chances = pd.read_csv(shared / "obd" / "men_bts_policy.csv")
    found = pusula.json("replay", write("p.csv", chances if policy == "bts" else chances.assign(probability=1 / 34)))
    own, contest = found["runs"]["p.csv"], found["comparisons"][0]
    names = {"ctr": "obp_snipw", "se": "se", "mean_weight": "mean_weight", "effective_clicks": "effective_clicks"}
    assert [own[name] for name in names] == approx([expected[name] for name in names.values()], rel=1e-6)
    assert (own["usable"], contest["outcome"]) == (not expected["refused"], "unclear")
    assert contest["diff"] == approx(expected["diff_from_logger"], abs=1e-9)


def personalised(users=1500):
    """Each user likes one item, which is shown third. Looks halve at each position."""
    rng, events, liked = np.random.default_rng(0), [], {}
    for n in range(users):
        items = liked[f"u{n}"] = list(rng.permutation(list("abcdef"))[:3])
        clicked = [item for item, chance in zip(items, (0.2, 0.1 / 2, 0.9 / 4), strict=True) if rng.random() < chance]
        events += shown(f"u{n}", items, clicked, surface="home") + shown(f"u{n}", "x", "x", surface="search", seconds=1)
    return pd.DataFrame(events), liked


def test_ranges_equal_pandas_on_both_engines(pusula, engine, monkeypatch):
    log, liked = personalised(600)
    load_events(pusula, log)
    run_file("new.csv", {user: [items[2], items[0], "z"] for user, items in liked.items()})
    found = pusula.json("replay", "new.csv", "--surface", "home")
    home = (
        log[log.surface == "home"]
        .merge(log.loc[log.type == "click", ["user_id", "item_id"]].assign(c=1), how="left")
        .fillna({"c": 0})
    )
    ends = []
    # The click rate does not fall, so 1/position is a guess too.
    for looks in (
        *(home.groupby("position").c.mean() ** power for power in (1, 0.5, 0.25)),
        {1: 1, 2: 1 / 2, 3: 1 / 3},
    ):
        own, seen = home.position.map(looks), home.position.map({3: looks[1], 1: looks[2], 2: 0})
        low = (seen / own * home.c).mean()
        ends += [low, low + 2 * (1 - seen.sum() / own.sum()) * home.c.mean()]
    assert found["runs"]["new.csv"]["range"] == approx([min(ends), max(ends)])
    log.to_parquet(write("lake/events.parquet", ""))
    for name, value in {"HOME": "other", "LAKE": "lake", "ENGINE": engine}.items():
        monkeypatch.setenv(f"PUSULA_{name}", value)
    assert_same(pusula.json("replay", "new.csv", "--surface", "home"), found, "notes")


def test_stored_runs_and_the_guards(pusula, workspace):
    log, liked = personalised()
    load_events(pusula, log)
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    runs = {"same": liked, "leaky": liked, "other": dict.fromkeys(liked, "xyz"), "half": dict(list(liked.items())[::2])}
    for name, lists in runs.items():
        until = "2025-03-10" if name == "leaky" else "2025-03-01"
        pusula("import", "run", name, run_file("r.csv", lists), "--truth", "march", "--trained-until", until)
    found = pusula.json("replay", *runs, "--surface", "home")
    assert found["runs"]["same"]["range"] == approx([found["logged_ctr"]] * 2)
    reasons = [found["runs"][name]["reason"] for name in runs]
    assert [(reason or "")[:22] for reason in reasons] == [
        "",
        "It was trained until 2",
        "None of its items is i",
        "It has no list for 50.",
    ]
    assert {each["outcome"] for each in found["comparisons"]} == {"unclear"}
    assert pusula.json("replay", "half", "--surface", "home", "--covered-only")["runs"]["half"]["usable"]
    assert "Say which surface" in pusula.json("replay", "same")["runs"]["same"]["reason"]
    asked = {"runs": list(runs), "surface": "home"}
    assert_same(TestClient(create_app(workspace), "http://localhost").post("/api/v1/replay", json=asked).json(), found)
    for arguments, words in (
        (["sane"], "Did you mean same?"),
        (["same", "--surface", "hoem"], "Did you mean home?"),
        (["same", "--since", "2026-01-01"], "No impression"),
        (
            [write("p.csv", "item_id,position,probability\na,1,0.7\nb,1,0.7\n")],
            "line 3: the probabilities at this position add up",
        ),
    ):
        assert words in pusula.refuses("replay", *arguments)


def test_a_randomised_log_names_the_winner_and_faulty_propensities_do_not(pusula):
    rng, events = np.random.default_rng(1), []
    for n in range(1200):
        item = "ab"[rng.integers(2)]
        events += shown(f"u{n}", item, item * int(rng.random() < {"a": 0.1, "b": 0.3}[item]), chance=0.5)
    load_events(pusula, events, "--map", "propensity=chance")
    files = [write(f"{item}.csv", f"item_id,position,probability\n{item},1,1\n") for item in "ab"]
    found = pusula.json("replay", *files)
    assert [each["outcome"] for each in found["comparisons"]] == ["worse", "better", "better"]
    assert found["runs"]["b.csv"]["ci"][0] < 0.3 < found["runs"]["b.csv"]["ci"][1]
    load_events(pusula, [each for n in range(50) for each in shown(f"v{n}", "a", propensity=50)])
    assert "50 impressions have a propensity that is not" in pusula.json("replay", *files)["runs"]["a.csv"]["reason"]


def test_bots_are_left_out_unless_they_are_kept(pusula):
    log, liked = personalised(200)
    run_file("new.csv", liked | {"crawler": "abc"})
    load_events(pusula, log)
    clean = pusula.json("replay", "new.csv", "--surface", "home")
    load_events(pusula, [e for n in range(150) for e in shown("crawler", "abc", surface="home", hours=n)])
    found = pusula.json("replay", "new.csv", "--surface", "home")
    assert_same(found, clean | {"likely_bots": ["crawler"]}, "notes")
    kept = ["replay", "new.csv", "--surface", "home", "--keep-bots"]
    assert pusula.json(*kept)["impressions"] == clean["impressions"] + 450
    assert_same(pusula.json(*kept, "--exclude", "user_id=crawler"), clean, "notes")
    assert 'No user has the property "trafic"' in pusula.refuses("replay", "new.csv", "--exclude", "trafic=bot")


def test_a_file_that_does_not_fit_the_log_is_told_why(pusula):
    load_events(pusula, [e for n in range(60) for e in shown(f"u{n}", "abc", "a", propensity=1)])
    users = [f"u{n}" for n in range(60)]
    for items, words in (("xyz", "None of its items is in the log"), ("a", "Its lists end at position 1")):
        assert words in pusula("replay", run_file("r.csv", dict.fromkeys(users, items)))
    assert "--map probability=" in pusula.refuses("replay", write("p.csv", "item_id,position,prob\na,1,1\n"))
    pusula("replay", write("p.csv", "item_id,position,probability\na,0,1\n"), "--first-position", 0)
