"""A stored result always equals a fresh one, and nothing else is computed again."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

from pusula.actions.analysis import compute, run, stored
from pusula.actions.analysis.result import ANALYSIS
from pusula.actions.imports.aliases import join_users
from pusula.actions.imports.removal import ErasureRequest, erase_user
from pusula.actions.reports.issuing import issue_report
from pusula.actions.reports.weeks import choose_week
from pusula.data.engine.days import summaries
from pusula.data.store import imports, reports
from pusula_jobs.worker import Worker
from tests.samples import (
    OFFLINE,
    analysis_job,
    assert_same,
    event,
    load_events,
    load_offline_of_shown_items,
    spec_file,
    traffic,
    write,
)

NOW = datetime(2025, 4, 1, tzinfo=UTC)


class Home:
    """An ended experiment with both sides, and a worker."""

    def __init__(self, pusula, workspace, log):
        self.pusula, self.workspace, self.now = pusula, workspace, NOW
        load_offline_of_shown_items(pusula, "2025-02-10")
        self.apply()
        load_events(pusula, log)
        jobs = analysis_job(workspace)
        self._worker = Worker(workspace, jobs, lambda: self.now)

    def apply(self, **fields):
        spec = spec_file(offline=OFFLINE, segments=["plan"], online={"secondary": ["click_mrr", "return_7d"]}, **fields)
        self.pusula("experiment", "apply", spec, "--amend", "A test")

    def tick(self):
        self.now += timedelta(minutes=1)
        return self._worker.tick()

    def stored(self):
        with self.workspace.database.read() as connection:
            return ANALYSIS.dump_python(stored.find_analysis(connection, "feed"), mode="json")

    def fresh(self, as_of=NOW):
        """From an empty cache, which is then put back as it was."""
        cache = self.workspace.copy.folder
        kept = cache.rename(cache.with_name("kept"))
        analysis = run.analyze(self.workspace, "feed", as_of=as_of, now=self.now)
        shutil.rmtree(cache)
        kept.rename(cache)
        return ANALYSIS.dump_python(analysis, mode="json")


@pytest.fixture
def home(pusula, workspace):
    made = Home(pusula, workspace, traffic(users=60))
    assert made.tick() == 1
    return made


@pytest.mark.usefixtures("real_sessions")
def test_after_any_change_the_stored_result_is_a_fresh_one(pusula, workspace):
    rng = np.random.default_rng(0)
    log = traffic(users=80, days=(-40, 16))
    bare = (log.type != "impression") & (rng.random(len(log)) < 0.6)
    log.loc[bare, ["surface", "position", "experiment", "variant"]] = None
    log.loc[bare & (rng.random(len(log)) < 0.4), "user_id"] += "-phone"
    log = log.sample(frac=1, random_state=0).convert_dtypes()
    home, late = Home(pusula, workspace, log[:600]), iter(range(600, len(log), 90))

    def user():
        return f"u{rng.integers(90)}"

    def arrive(**more):
        start = next(late)
        load_events(pusula, log[start : start + 100].assign(**more))

    def undo():
        with workspace.database.read() as connection:
            undoable = [each.id for each in imports.recent(connection, 50) if not each.undone_at and each.id > 4]
        return undoable and pusula("imports", "undo", rng.choice(undoable))

    def describe():
        plans = pd.DataFrame({"user_id": sorted({user() for _ in range(20)}), "plan": rng.choice(["free", "paid"])})
        pusula("import", "users", write("users.csv", plans))

    def join():
        join_users(workspace, [(f"{each}-phone", each) for each in (user(), user(), user())])

    def edit():
        home.apply(surface=str(rng.choice(["home", "all"])), end=f"2025-03-{rng.integers(12, 18)}T00:00:30")

    def sign_in():
        arrive(
            anonymous_id=lambda rows: rows.user_id.where(rows.user_id.str.endswith("phone"), rows.user_id + "-phone")
        )

    changes = [
        arrive,
        sign_in,
        undo,
        describe,
        join,
        edit,
        lambda: erase_user(workspace, ErasureRequest(user_id=user())),
    ]
    # The last undo comes after every other kind of change.
    for change in (*rng.permutation(changes), undo):
        change()
        home.tick()
        assert_same(home.stored(), home.fresh(), "computed_at")


def test_changes_to_other_users_compute_nothing(pusula, workspace, home, monkeypatch):
    before = home.stored()
    outsider = [
        event(user, kind, item_id=1, days=3) for user in ("zed", "zed-phone") for kind in ("impression", "click")
    ]
    for change in (
        lambda: load_events(pusula, outsider),
        lambda: load_events(pusula, [event("u1", "click", days=20)]),
        lambda: join_users(workspace, [("zed-phone", "zed")]),
        lambda: erase_user(workspace, ErasureRequest(user_id="zed")),
    ):
        change()
        assert (home.tick(), home.stored()) == (0, before)
    assert_same(before, home.fresh(), "computed_at")
    # Once that is known, no event is read to know it again.
    monkeypatch.setattr(run, "with_experiment", None)
    assert Worker(workspace, analysis_job(workspace), lambda: home.now).tick() == 0


def test_only_the_days_that_changed_are_summarised_again(pusula, workspace, home, monkeypatch):
    built, write_summary = [], summaries.cache.write

    def recorded(folder, stem, rows):
        if folder.name == "summaries":
            kind, day, _ = stem.split(".")
            built.append((kind, int(day) - 20_150))
        return write_summary(folder, stem, rows)

    def rebuilt_by(change):
        built.clear()
        change()
        home.tick()
        return sorted(built)

    monkeypatch.setattr(summaries.cache, "write", recorded)
    # Day 20,150 is the experiment's first.
    shown = [event("phone", "impression", item_id=1, days=4, hours=1), event("u1", "click", item_id=1, days=4, hours=2)]
    load_events(pusula, [event("u2", "visit", days=day, hours=9) for day in range(14)])
    home.tick()
    assert rebuilt_by(lambda: load_events(pusula, shown)) == [("others", 4), ("others", 5), ("showings", 4)]
    assert set(rebuilt_by(lambda: join_users(workspace, [("phone", "u1")]))) <= {
        ("others", 3),
        ("others", 4),
        ("others", 5),
        ("showings", -16),
    }
    assert rebuilt_by(lambda: join_users(workspace, [("tablet", "u2")])) == []
    assert {day for _, day in rebuilt_by(lambda: erase_user(workspace, ErasureRequest(user_id="phone")))} <= {3, 4, 5}


def test_an_old_backfill_is_analysed_and_later_events_stay_out_of_the_past(pusula, home):
    past = datetime(2025, 3, 10, tzinfo=UTC)
    seen = [event(f"u{n}", "click", item_id=n % 30, days=-200) for n in range(100)]
    before = home.stored()["causes"]
    load_events(pusula, seen)
    assert (home.tick(), home.stored()["causes"] != before) == (1, True)

    load_events(
        pusula,
        [event("new", "exposure", "a", seconds=-1, days=7), event("new", "click", item_id="late", seconds=-1, days=7)],
    )
    then = home.fresh(past)
    later = [event("new", "impression", "a", item_id="late", surface="elsewhere", days=7, seconds=1)]
    later += [event("u2", "click", anonymous_id="u3", item_id=f"z{n}", days=8) for n in range(50)]
    load_events(pusula, later)
    assert_same(home.fresh(past), then, "computed_at")
    assert_same(pusula.json("analyze", "feed", "--as-of", "2025-03-10"), then, "computed_at")


def test_erasing_a_user_changes_a_result_from_outcomes(pusula, workspace):
    pusula("experiment", "apply", spec_file(online={"metric": "spend"}))
    pusula("import", "outcomes", "feed", write("o.csv", "user_id,variant,spend\nann,a,1\nbo,a,3\ncy,b,2\ndi,b,4\n"))
    worker = Worker(workspace, analysis_job(workspace))
    worker.tick()
    erase_user(workspace, ErasureRequest(user_id="ann"))
    assert worker.tick() == 1
    with workspace.database.read() as connection:
        assert stored.find_analysis(connection, "feed").online[0].control_value == 3


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize(
    ("each_database", "step"),
    [("sqlite", "measure_online"), ("sqlite", "find_examples"), ("postgresql", "find_examples")],
    indirect=["each_database"],
)
def test_an_erasure_during_an_analysis_is_in_its_result(workspace, home, monkeypatch, step):
    user, original = home.stored()["examples"][0]["query"], getattr(compute, step)

    def interrupted(*arguments, **named):
        monkeypatch.setattr(compute, step, original)
        erase_user(workspace, ErasureRequest(user_id=user))
        return original(*arguments, **named)

    monkeypatch.setattr(compute, step, interrupted)
    run.analyze(workspace, "feed", now=home.now)
    assert f'"{user}"' not in json.dumps(home.stored())
    assert_same(home.stored(), home.fresh(), "computed_at")


def test_a_report_is_not_archived_with_a_failure_that_will_pass(workspace, home, monkeypatch):
    def unreadable(*arguments, **named):
        raise duckdb.IOException("The disk is full")

    monkeypatch.setattr(compute, "measure_online", unreadable)
    with pytest.raises(duckdb.IOException):
        issue_report(workspace, choose_week("2025-W10", workspace.settings, NOW, finished=True), NOW)
    with workspace.database.read() as connection:
        assert not reports.issued_weeks(connection)


def test_a_flipped_bit_in_any_cached_file_changes_no_number(pusula, workspace, home):
    pusula("import", "users", write("users.csv", "user,plan\nu1,free\nu2,paid\n"))
    join_users(workspace, [("u3", "u4")])
    expected, rng, cache = pusula.json("analyze", "feed"), np.random.default_rng(0), workspace.copy.folder
    folders = sorted(folder.name for folder in cache.iterdir())
    assert folders == ["aliases", "datasets", "events", "items", "summaries", "users"]
    for pattern in (*(f"{folder}/*.parquet" for folder in folders), "*/manifest", "*/*"):
        for path in cache.glob(pattern):
            content = bytearray(path.read_bytes())
            content[rng.integers(len(content))] ^= 1 << rng.integers(8)
            path.write_bytes(content)
        assert_same(pusula.json("analyze", "feed"), expected, "computed_at")
