"""A refresh uses what earlier ones kept, on disk and in memory, and gives what plain queries give."""

import gc
import shutil
import threading
import weakref
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from pusula.actions.analysis import run, stored
from pusula.actions.analysis.inputs import opening
from pusula.actions.analysis.result import ANALYSIS
from pusula.actions.expiry.retention import ExpiryRequest, expire
from pusula.actions.imports.aliases import join_users
from pusula.actions.imports.removal import ErasureRequest, erase_user
from pusula.data.engine.days import memory
from pusula.data.engine.days.log import Log
from pusula.data.sources import cache, keeper
from pusula.data.store import imports
from pusula_jobs.jobs import Job
from pusula_jobs.worker import Worker
from tests.samples import (
    OFFLINE,
    analysis_job,
    assert_same,
    event,
    load_events,
    load_offline_of_shown_items,
    spec_file,
    write,
)
from tests.samples import traffic as all_traffic


class Home:
    """A running experiment that has a fifth of the users, and a worker."""

    def __init__(self, pusula, workspace):
        self.pusula = pusula
        self.workspace = workspace
        self.partials = workspace.copy.folder / "partials"
        self.now = datetime(2025, 3, 10, tzinfo=UTC)
        self._worker = Worker(workspace, analysis_job(workspace), lambda: self.now)
        load_offline_of_shown_items(pusula, "2025-02-28")
        self.apply()
        log = all_traffic(users=400, days=(-3, 7))
        log.loc[log.user_id.str[1:].astype(int) >= 80, ["experiment", "variant"]] = None
        load_events(pusula, pd.concat([log, pd.DataFrame([event("u1", "click", item_id=1, days=-90)])]))

    def apply(self, **fields):
        spec = spec_file(offline=OFFLINE, segments=["plan"], test="sequential", **fields)
        self.pusula("experiment", "apply", spec, "--amend", "A test")

    def show(self, user, **when):
        shown = event(user, "impression", item_id=49, position=1, surface="home", **when)
        load_events(self.pusula, [shown])

    def tick(self):
        self.now += timedelta(hours=2)
        return self._worker.tick()

    def refreshed(self):
        assert self.tick() == 1
        with self.workspace.database.read() as connection:
            return ANALYSIS.dump_python(stored.find_analysis(connection, "feed"), mode="json")

    def plain(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(keeper, "FEWEST_ROWS", np.inf)
            patch.setattr(memory, "MOST_BYTES", 0)
            return ANALYSIS.dump_python(run.analyze(self.workspace, "feed", now=self.now, store=False), mode="json")


@pytest.fixture
def home(pusula, workspace, monkeypatch):
    monkeypatch.setattr(keeper, "FEWEST_ROWS", 0)
    # Some of the days fit, and some do not.
    monkeypatch.setattr(memory, "MOST_BYTES", 400_000)
    made = Home(pusula, workspace)
    made.refreshed()
    return made


def test_a_new_hour_reads_no_earlier_impression_and_enrols_once(home, monkeypatch):
    home.show("newcomer", variant="a", days=7, hours=2)
    home.refreshed()
    before = set(home.partials.iterdir())
    enrolments = []
    enrol = opening.enrol_by_unit
    monkeypatch.setattr(opening, "enrol_by_unit", lambda *given: enrolments.append(1) or enrol(*given))
    home.show("newcomer", variant="a", days=7, hours=4)
    found = home.refreshed()
    after = set(home.partials.iterdir())
    # The latest period of each of the three questions: the items shown, the pairs, and the first lists.
    assert len(after - before) == len(before - after) == 3 < len(before & after)
    assert len(enrolments) == 1
    assert_same(found, home.plain(), "computed_at")
    home.show("outsider", days=7)
    assert home.tick() == 0


def test_after_each_kind_of_change_a_refresh_equals_plain_queries(pusula, workspace, home):
    def late_events():
        home.show("u3", days=5)
        home.show("u5-phone", days=4)
        # An earlier exposure makes more of a user's old events count.
        load_events(pusula, [event(f"u{n}", "exposure", "a", hours=1) for n in (100, 101, 102)])

    def undo():
        with workspace.database.read() as connection:
            pusula("imports", "undo", imports.recent(connection, 1)[0].id)

    def join_and_attributes():
        join_users(workspace, [("u5-phone", "u5"), ("u110", "u6")])
        pusula("import", "users", write("users.csv", "user_id,plan\nu5,paid\nu6,free\n"))

    def damage():
        first, *others = sorted(home.partials.iterdir())
        first.unlink()
        for path in others[::2]:
            path.write_bytes(path.read_bytes().replace(b"PAR1", b"PAR2"))
        shutil.rmtree(workspace.copy.folder / "summaries")
        home.show("u7", days=7)

    def expiry():
        assert expire(workspace, ExpiryRequest(days=60), home.now).events == 1
        assert not list(home.partials.glob("*"))

    def edit():
        home.apply(surface="home", exclude={"dates": ["2025-03-05"]})

    for change in (late_events, undo, join_and_attributes, damage, edit, expiry):
        change()
        assert_same(home.refreshed(), home.plain(), "computed_at", "notes")


def test_a_refresh_follows_a_user_who_gains_a_second_unit(pusula, home):
    teams = pd.DataFrame({"user_id": [f"u{n}" for n in range(80)], "team": range(80)})
    pusula("import", "users", write("users.csv", teams))
    home.apply(unit="team")
    home.refreshed()
    # Their earlier events name no team, and now belong to none.
    for team in ("x", "y"):
        load_events(pusula, [event("u3", "exposure", "a", days=7, team=team, event_id=team)])
    found = home.refreshed()
    assert found["counted"]["units"] == found["counted"]["users"] + 1
    assert_same(found, home.plain(), "computed_at", "notes")


def test_an_erased_user_is_in_nothing_that_a_refresh_keeps(workspace, home):
    def kept_users():
        tables = map(pq.read_table, home.partials.glob("*"))
        return {user for rows in tables if "user_id" in rows.column_names for user in rows["user_id"].to_pylist()}

    user = min(kept_users())
    erase_user(workspace, ErasureRequest(user_id=user))
    assert (kept_users(), workspace.copy.memory) == (set(), {})
    assert_same(home.refreshed(), home.plain(), "computed_at", "notes")
    assert kept_users()
    assert user not in kept_users()
    assert workspace.copy.memory
    assert all(map(cache.is_intact, workspace.copy.memory))


def test_small_subjects_run_two_at_a_time_and_others_alone(workspace):
    both = threading.Barrier(2, timeout=30)
    steps = []

    def work(workspace, subject, now):
        steps.append(subject)
        if subject != "large":
            both.wait()
        steps.append(subject)

    def due(connection, now):
        return ((subject, "once") for subject in ("a", "b", "large", "c", "d"))

    assert Worker(workspace, [Job("analysis", due, work, small=lambda connection: set("abcd"))]).tick() == 5
    assert [set(steps[start : start + 2]) for start in range(0, 10, 2)] == [
        *[{"a", "b"}] * 2,
        {"large"},
        *[{"c", "d"}] * 2,
    ]


def test_an_analysis_frees_its_rows_without_the_collector_of_cycles(workspace, home, monkeypatch):
    logs = []
    set_apart = Log.set_apart
    monkeypatch.setattr(Log, "set_apart", lambda log, users: logs.append(weakref.ref(log)) or set_apart(log, users))
    gc.disable()
    try:
        run.analyze(workspace, "feed", now=home.now, store=False)
        assert [each() for each in logs] == [None]
    finally:
        gc.enable()
