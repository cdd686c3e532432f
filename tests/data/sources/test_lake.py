"""One set of events, analysed from the database, from a lake by DuckDB, and from it by two Spark executors."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from pusula.actions.analysis import stored
from pusula.actions.imports.aliases import join_users
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from tests.actions.imports.doors import logged_users, post
from tests.samples import (
    OFFLINE,
    assert_same,
    copied,
    event,
    exposed,
    load_events,
    load_offline,
    run_jobs,
    spec_file,
    traffic,
    write,
)

ODD = "it's \\ ${b} ş"


@pytest.mark.usefixtures("two_executors", "real_sessions")
def test_a_lake_gives_the_databases_analysis(engine, pusula, workspace, monkeypatch, tmp_path):
    log = traffic(seed=4, users=400, rates=(0.3, 0.2)).replace({"variant": {"b": ODD}})
    log["event_id"] = (
        log.type + log.request_id.astype(str) + np.where(log.type == "impression", "", log.position.astype(str))
    )
    log["model"] = np.where(log.request_id % 9, log.variant.map({"a": "old", ODD: "new"}), "fallback")
    log.loc[(log.type == "click") & (log.user_id == "u5"), "user_id"] = "phone"
    log["request_id"] = log.request_id.where(log.request_id % 4 > 0)
    # Actions that name little, a click before a sign-in, and an id whose accent stands apart from its letter.
    log.loc[(log.type == "click") & (log.index % 2 == 0), ["position", "surface"]] = None
    log.loc[(log.type == "save") & (log.index % 3 == 0), ["position", "surface", "item_id"]] = None
    log["anonymous_id"] = np.where(log.user_id == "u6", "gu\u0308l", None)
    log.loc[(log.type == "click") & (log.user_id == "u6"), ["user_id", "anonymous_id"]] = None, "gül"
    log = pd.concat([log, log[::50].assign(timestamp=log.timestamp[::50] + timedelta(seconds=1))])
    truth = pd.DataFrame([{"user": f"u{n}", "item": n % 50, "timestamp": "2025-02-25"} for n in range(300)])
    pusula("import", "truth", "march", write("truth.csv", truth))
    for model, every in (("old", 3), ("new", 2)):
        lists = [(f"u{n}", (n + rank + (n % every > 0) * 7) % 50, rank) for n in range(300) for rank in range(5)]
        run = write("run.csv", pd.DataFrame(lists, columns=["user", "item", "rank"]))
        pusula("import", "run", model, run, "--truth", "march")
    pusula("import", "users", write("u.csv", "user,plan\n" + "".join(f"u{n},p{n % 3}\n" for n in range(350))))
    join_users(workspace, [("phone", "u5")])
    fields = {
        "variants": [{"name": "a", "model": "old"}, {"name": ODD, "model": "new"}],
        "metrics": {"spend": {"type": "mean", "of": "value(save)", "cap": 95}},
        "online": {"guardrails": ["spend"], "secondary": ["click_mrr", "return_7d"]},
    }
    pusula("experiment", "apply", spec_file(offline=OFFLINE, segments=["plan"], **fields))
    load_events(pusula, log.astype(dict.fromkeys(("request_id", "item_id", "position"), "Int64")))
    expected = pusula.json("analyze", "feed")
    assert expected["verdict"]["state"] == "reversal"
    assert sum(cause["status"] != "not_checked" for cause in expected["causes"]) >= 9
    pusula("imports", "undo", pusula.json("imports", "list")[0]["id"])

    theirs = log.rename(columns={"user_id": "Kullanıcı no"}).replace({"type": {"click": "Opened", "save": "SAVE"}})
    theirs["timestamp"] = theirs.timestamp.dt.as_unit("ns")
    theirs.to_parquet(tmp_path / "lake", partition_cols=["type"], index=False)
    (tmp_path / "lake" / "_SUCCESS").touch()
    monkeypatch.setenv("PUSULA_LAKE", "lake")
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    monkeypatch.setenv("PUSULA_LAKE_COLUMNS", '{"user_id": "Kullanıcı no"}')
    monkeypatch.setenv("PUSULA_EVENT_NAMES", '{"Opened": "click"}')
    found = pusula.json("analyze", "feed")
    assert_same(found, expected, "computed_at", "provenance", "notes")
    assert any("repeated events" in note for note in found["notes"])
    if engine == "spark":
        from pyspark import SparkContext

        # The driver is listed too.
        assert len(SparkContext.getOrCreate().statusTracker().getExecutorInfos()) == 3


def test_runs_scored_in_place_give_the_same_numbers(engine, pusula):
    rng = np.random.default_rng(0)

    def pairs(queries, each):
        rows = [(query, f"d{item}") for query in queries for item in rng.choice(40, each, replace=False)]
        return pd.DataFrame(rows, columns=["query_id", "item_id"])

    truth = pairs(range(200), 4).assign(grade=lambda rows: rng.choice([-1, 0, 0.5, 1, 3], len(rows)))
    pd.concat([truth, truth[:3]]).to_parquet("truth.parquet")
    pairs(range(10, 220), 15).assign(score=lambda rows: rng.integers(60, size=len(rows))).to_parquet("a.parquet")
    pairs(range(200), 8).assign(rank=lambda rows: rows.index % 8).to_parquet("b.parquet")
    metrics = [f"-m{name}" for name in ("P@5", "R@10", "MRR@3", "MAP@10", "nDCG@10")]
    for options in (metrics, ["-mnDCG", "-mMAP", "--min-grade", "1"]):
        command = ("eval", "truth.parquet", "a.parquet", "b.parquet", *options)
        assert_same(pusula.json(*command, "--engine", engine), pusula.json(*command), "findings")


def test_faults_in_a_run_are_named(pusula):
    pd.DataFrame({"query_id": ["q"], "item_id": ["a"]}).to_parquet("truth.parquet")
    for columns, words in (
        ({"item_id": ["a", "a"], "rank": [1, 2]}, '"a" is listed twice'),
        ({"item_id": ["a", "b"], "score": [1, np.nan]}, "no usable score in 1"),
        ({"item_id": ["a", "b"]}, "rank or score"),
    ):
        pd.DataFrame({"query_id": "q", **columns}).to_parquet("run.parquet")
        assert words in pusula.refuses("eval", "truth.parquet", "run.parquet", "--engine", "duckdb")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"timestamp": "soon"}, "no readable time"),
        ({"position": 0}, "Positions count from 1"),
        ({"user_id": None}, "no readable time, user or type"),
    ],
)
def test_a_lake_that_would_be_misread_is_refused(pusula, monkeypatch, change, words):
    pusula("experiment", "apply", spec_file())
    pd.DataFrame(exposed("a", 3)).assign(**change).to_parquet("lake.parquet")
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    assert words in pusula.refuses("analyze", "feed")


def test_a_lake_is_refused_if_much_of_a_rare_type_is_unreadable(pusula, monkeypatch):
    pusula("experiment", "apply", spec_file())
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    monkeypatch.setenv("PUSULA_EVENT_NAMES", '{"bought": "order"}')
    orders = [event(None if n < 8 else f"a{n}", "bought") for n in range(20)]
    pd.DataFrame([*exposed("a", 1000), *orders]).to_parquet("lake.parquet")
    assert "8 of the 20 order events" in pusula.refuses("analyze", "feed")
    pd.DataFrame([*exposed("a", 1000), *orders[7:]]).to_parquet("lake.parquet")
    assert "rows that cannot be read" in pusula("analyze", "feed")


def test_a_redelivered_file_counts_once_as_in_an_import(engine, pusula, monkeypatch, tmp_path):
    (tmp_path / "lake").mkdir()
    files = {"a": ["twice", "twice", "once"], "b": ["twice", "once", "new"], "c": ["twice", "twice"]}
    for name, users in files.items():
        pd.DataFrame([event(user, "click") for user in users]).to_parquet(f"lake/{name}.parquet")
    pusula("import", "events", "lake")
    assert logged_users() == {"twice": 2, "once": 1, "new": 1}
    monkeypatch.setenv("PUSULA_LAKE", "lake")
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    assert logged_users() == {"twice": 2, "once": 1, "new": 1}
    if engine == "spark":
        monkeypatch.setenv("PUSULA_LAKE", (tmp_path / "lake").as_uri())
        (tmp_path / "lake" / "_delta_log").mkdir()
        assert "a Delta table" in pusula.refuses("explore")


def test_a_home_remembers_its_lake_and_takes_no_other_events(pusula, workspace, monkeypatch, tmp_path):
    pd.DataFrame([event("ann", "click")]).rename(columns={"user_id": "who"}).to_parquet("lake.parquet")
    load_events(pusula, [event("imported", "click")])
    with monkeypatch.context() as once:
        once.setenv("PUSULA_LAKE", "mistyped")
        pusula.refuses("explore")
    assert logged_users() == {"imported": 1}
    with monkeypatch.context() as once:
        once.setenv("PUSULA_LAKE", "lake.parquet")
        once.setenv("PUSULA_LAKE_COLUMNS", '{"user_id": "who"}')
        assert logged_users() == {"ann": 1}
    monkeypatch.chdir(tmp_path / "home")
    assert logged_users() == {"ann": 1}
    # This one was opened before, as a running worker is.
    assert copied(workspace, "SELECT user_id FROM events") == [("ann",)]
    assert "forget-lake" in pusula.refuses("import", "events", write("e.csv", pd.DataFrame([event("bob", "click")])))
    batch = [
        {"type": "track", "event": "click", "userId": "b"},
        {"type": "identify", "userId": "b", "anonymousId": "x"},
    ]
    assert post("/v1/batch", {"batch": batch}).status_code == 409
    assert [each["kind"] for each in pusula.json("imports", "list")] == ["aliases", "events"]
    pusula("db", "forget-lake")
    assert logged_users() == {"imported": 1}


def test_the_worker_notices_a_new_file(pusula, monkeypatch, tmp_path):
    pusula("experiment", "apply", spec_file(start="2025-03-03", end=None))
    (tmp_path / "lake").mkdir()
    monkeypatch.setenv("PUSULA_LAKE", "lake")
    with Workspace(load_settings()) as workspace:
        for hour, users in enumerate((3, 4)):
            pd.DataFrame(exposed("a", users, prefix=f"{users}-")).to_parquet(f"lake/{hour}.parquet")
            run_jobs(workspace, "lake", "analysis", now=datetime(2025, 3, 4, hour, tzinfo=UTC))
        with workspace.database.read() as connection:
            assert stored.find_analysis(connection, "feed").variants["a"].users == 7


def test_the_headline_is_the_full_analysiss_online_side(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    pusula("experiment", "apply", spec_file(offline=OFFLINE, online={"secondary": ["click_mrr", "return_7d"]}))
    load_events(pusula, traffic())
    quick, full = pusula.json("analyze", "feed", "--headline"), pusula.json("analyze", "feed")
    assert_same({"online": quick["online"]}, {"online": full["online"]})
    assert "click_mrr" in pusula("analyze", "feed", "--headline")
