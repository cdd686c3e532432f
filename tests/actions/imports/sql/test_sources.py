"""Events pulled from SQLite, and from real PostgreSQL and MariaDB servers."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.actions.imports.sql.connection import parsed_url
from pusula.data.store import job_runs
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.times import to_micros
from pusula_jobs import worker
from pusula_jobs.worker import Worker
from tests.processes import eventually
from tests.samples import copied

QUERY = "SELECT id, at AS timestamp, who AS user_id, 'click' AS type, ':a 100%' AS note FROM clicks -- every one\n;"
RANKED = QUERY.replace("SELECT id,", "SELECT id, place AS position,")
NOON = datetime(2025, 3, 4, 12, tzinfo=UTC)
on_each_server = pytest.mark.parametrize("warehouse", ["sqlite", "postgresql", "mariadb"], indirect=True)


class Warehouse:
    def __init__(self, url):
        self.url, self._rows = url, 0
        self._engine = sa.create_engine(parsed_url(url), poolclass=sa.NullPool)
        time = "datetime" if url.startswith("mysql") else "timestamp"
        self.run(f"CREATE TABLE clicks (id bigint, at {time}, who text, place int)")

    def run(self, statement):
        with self._engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def add(self, who, hours=0, place="NULL", number=None):
        self._rows += 1
        user, time = f"'{who}'" if who else "NULL", f"'{NOON + timedelta(hours=hours):%F %T}'"
        self.run(f"INSERT INTO clicks VALUES ({number or self._rows}, {time}, {user}, {place})")

    @contextmanager
    def locked(self):
        lock = {"sqlite": "BEGIN EXCLUSIVE", "postgresql": "LOCK TABLE clicks", "mysql": "LOCK TABLES clicks WRITE"}
        with self._engine.connect() as connection:
            connection.exec_driver_sql(lock[self._engine.name])
            yield


@pytest.fixture(params=["sqlite", "postgresql"])
def warehouse(request, tmp_path):
    if request.param == "sqlite":
        return request.getfixturevalue("file")
    return Warehouse(request.getfixturevalue({"postgresql": "postgres"}.get(request.param, "mariadb")).new_database())


@pytest.fixture
def file(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/theirs.db")


def set_source(pusula, warehouse, *options, query=QUERY, cursor="timestamp", name="shop"):
    return pusula("source", "add", name, warehouse.url, "--replace", "--query", query, "--cursor", cursor, *options)


def pull(pusula, warehouse, *options, name="shop", **definition):
    set_source(pusula, warehouse, *options, name=name, **definition)
    return pusula("source", "sync", name)


def users(workspace):
    return [user for (user,) in copied(workspace, "SELECT user_id FROM events ORDER BY 1")]


@pytest.mark.parametrize("cursor", ["timestamp", "ID"])
def test_new_and_late_rows_come_once(pusula, workspace, warehouse, cursor):
    for who in ("ann", "ann", None):
        warehouse.add(who)
    pusula("source", "add", "shop", warehouse.url, "--query", QUERY, "--cursor", cursor)
    assert "Set aside 1 bad row" in pusula("source", "sync", "shop")
    warehouse.add("bob", hours=1)
    warehouse.add("late", hours=-3)
    said = pusula("source", "sync", "shop")
    assert ("Added 2 events" in said, "bad row" in said) == (True, False)
    assert "Added 0 events" in pusula("source", "sync", "shop", "--from-start")
    assert users(workspace) == ["ann", "ann", "bob", "late"]
    assert copied(workspace, "SELECT DISTINCT property_of(properties, 'note') FROM events") == [(":a 100%",)]


def test_only_the_overlap_is_read_again_and_a_wrong_clock_stalls_nothing(pusula, workspace, warehouse):
    warehouse.add("old", hours=-500)
    warehouse.add("ann")
    pusula("source", "add", "shop", warehouse.url, "--query", QUERY, "--cursor", "timestamp")
    pusula("source", "sync", "shop")
    assert "1 already stored" in pusula("source", "sync", "shop")
    warehouse.add("wrong clock", hours=24 * 365 * 50)
    pusula("source", "sync", "shop")
    warehouse.add("next", hours=24)
    assert "Added 1 event" in pusula("source", "sync", "shop")
    warehouse.add("today", hours=(datetime.now(UTC) - NOON) / timedelta(hours=1))
    assert "Added 1 event" in pusula("source", "sync", "shop")


@on_each_server
@pytest.mark.parametrize("cursor", ["timestamp", "id", "seconds"])
def test_a_row_from_long_before_the_overlap_is_found_by_its_count(pusula, workspace, warehouse, cursor):
    query = QUERY.replace("SELECT id,", "SELECT id, 1700000000 + id AS seconds,")
    for day, who in enumerate(("ann", "bob", "cem")):
        warehouse.add(who, hours=day * 100, number=1 + day * 10**6)
    pull(pusula, warehouse, query=query, cursor=cursor)
    warehouse.add("late", hours=1, number=2)
    # Ann's range and the overlap are read again, and Bob's range is not.
    assert "Added 1 event; 2 already stored" in pusula("source", "sync", "shop")
    assert "Added 0 events; 1 already stored" in pusula("source", "sync", "shop")
    assert users(workspace) == ["ann", "bob", "cem", "late"]


def test_reading_a_day_again_brings_back_neither_an_erased_user_nor_expired_events(pusula, workspace, file):
    recent = (datetime.now(UTC) - NOON) // timedelta(hours=1) - 100
    for who, hours in (("expired", 0), ("erased", recent), ("ann", recent + 90)):
        file.add(who, hours)
    pull(pusula, file)
    pusula("erase-user", "erased")
    pusula("expire", "--days", 30)
    file.add("expired too", 0)
    file.add("late", recent)
    assert "Left out 1 row of erased users" in pusula("source", "sync", "shop")
    assert (users(workspace), pusula.json("imports", "list")[0]["added"]) == (["ann", "late"], 2)
    pusula("source", "sync", "shop", "--from-start")
    assert users(workspace) == ["ann", "expired", "expired too", "late"]


@pytest.mark.parametrize(
    ("query", "cursor"),
    [
        (QUERY.replace(" ", "  ", 3).replace("\n", "\r\n"), "timestamp"),
        (QUERY.replace("note", "x"), "timestamp"),
        (QUERY, "id"),
    ],
)
def test_an_edit_that_changes_no_event_blocks_no_row(pusula, workspace, file, query, cursor):
    file.add("dropped", hours=-900)
    file.add("ann", hours=-200)
    file.add("bob")
    pull(pusula, file)
    file.run("DELETE FROM clicks WHERE who = 'dropped'")
    file.add("late", hours=-100)
    pull(pusula, file, query=query, cursor=cursor)
    assert "Added 0 events" in pusula("source", "sync", "shop", "--from-start")
    assert users(workspace) == ["ann", "bob", "dropped", "late"]


@on_each_server
def test_an_edit_that_changes_the_events_counts_nothing_twice(pusula, workspace, warehouse):
    warehouse.add("ann")
    pull(pusula, warehouse)
    warehouse.add("bob", hours=1)
    changed = QUERY.replace("AS note", "AS item_id")
    pull(pusula, warehouse, query=changed)
    pusula("source", "sync", "shop")
    assert users(workspace) == ["ann", "bob"]
    assert "Rows up to 2025-03-04" in pusula.json("source", "list")[0]["warning"]
    assert "undo its imports (1)" in pusula.refuses("source", "sync", "shop", "--from-start")
    set_source(pusula, warehouse, query=changed, cursor="id")
    assert "could count twice" in pusula.refuses("source", "sync", "shop")
    pusula("imports", "undo", "1")
    assert "Added 2 events" in pusula("source", "sync", "shop")
    assert pusula.json("source", "list")[0]["warning"] is None


@on_each_server
@pytest.mark.parametrize("cursor", ["timestamp", "id"])
def test_a_changed_row_counts_once_and_a_further_row_of_its_time_counts_too(pusula, workspace, warehouse, cursor):
    def positions():
        pusula("source", "sync", "shop")
        return copied(workspace, "SELECT user_id, position FROM events ORDER BY 1, 2")

    for who, place in (("ann", 1), ("ann", 1), ("bob", 1)):
        warehouse.add(who, place=place)
    warehouse.add("cem", hours=100, place=1, number=10**6)
    pull(pusula, warehouse, query=RANKED, cursor=cursor)
    # Under a counter, Bob's first row is far from this one.
    warehouse.add("bob", place=2, number=10**6 + 1)
    stored = [("ann", 1), ("ann", 1), ("bob", 1), ("bob", 2), ("cem", 1)]
    assert positions() == stored
    warehouse.run("UPDATE clicks SET place = 7 WHERE id IN (1, 3, 1000000)")
    warehouse.add("late", place=1)
    assert positions() == positions() == [*stored, ("late", 1)]


@pytest.mark.usefixtures("each_database")
def test_changed_rows_hold_back_no_late_row_after_an_edit(pusula, workspace, file):
    file.add("ann", hours=-200, place=1)
    file.add("bob", place=1)
    pull(pusula, file, query=RANKED)
    file.run("UPDATE clicks SET place = 2, id = id + 1000000")
    file.add("late", hours=-100)
    assert "Added 1 event; 2 already" in pull(pusula, file, query=RANKED.replace("AS note", "AS surface"))
    said = pusula("source", "sync", "shop", "--from-start")
    assert ("Added 0 events; 3 already" in said, "2 rows have changed" in said) == (True, True)
    assert (users(workspace), pusula.json("source", "list")[0]["warning"]) == (["ann", "bob", "late"], None)


def test_rows_with_an_event_id_may_change_their_value_between_pulls(pusula, workspace, file):
    for _ in range(6):
        file.add("ann", place=1)
    pull(pusula, file, query=QUERY.replace("SELECT id,", "SELECT id AS event_id, place AS value,"))
    file.run("UPDATE clicks SET place = 2")
    assert "Added 0 events; 6 already" in pusula("source", "sync", "shop")
    assert copied(workspace, "SELECT sum(value) FROM events") == [(6,)]


def test_rows_that_an_edit_moves_past_the_cursor_do_not_count_twice(pusula, workspace, file):
    for who in ("ann", "bob", "cem"):
        file.add(who)
    pull(pusula, file)
    set_source(pusula, file, query=QUERY.replace("at AS", "datetime(at, '+3 hours') AS"))
    assert "could count twice" in pusula.refuses("source", "sync", "shop")
    assert len(users(workspace)) == 3


def test_a_new_address_is_read_from_the_start(pusula, workspace, file, tmp_path):
    file.add("tester", hours=1000)
    pull(pusula, file)
    production = Warehouse(f"sqlite:///{tmp_path}/production.db")
    for day in range(5):
        production.add("ann", hours=day * 24)
    assert "undo its imports (1)" in set_source(pusula, production)
    assert "Added 5 events" in pusula("source", "sync", "shop")


@pytest.mark.usefixtures("each_database")
def test_the_same_rows_under_another_name_count_once(pusula, workspace, file):
    for hours, who in enumerate(("ann", "bob", "cem")):
        file.add(who, hours)
    pull(pusula, file)
    pusula("source", "remove", "shop")
    file.add("dan", hours=30)
    set_source(pusula, file, "--timezone", "Asia/Tokyo", name="store")
    assert "could count twice" in pusula.refuses("source", "sync", "store")
    pull(pusula, file, name="store")
    pusula("source", "sync", "store", "--from-start")
    assert users(workspace) == ["ann", "bob", "cem", "dan"]


def test_two_sources_may_use_the_same_ids_for_other_events(pusula, workspace, file):
    file.add("ann")
    for name in ("click", "save"):
        pull(pusula, file, query=QUERY.replace("id,", "id AS event_id,", 1).replace("'click'", f"'{name}'"), name=name)
    assert users(workspace) == ["ann", "ann"]


def test_a_stray_position_of_0_is_set_aside_and_lists_from_0_are_refused(pusula, workspace, file):
    file.add("ann", place=2)
    pull(pusula, file, query=RANKED)
    file.add("stray", place=0)
    assert "Set aside 1 bad row" in pusula("source", "sync", "shop")
    file.add("bob", place=3)
    pusula("source", "sync", "shop")
    assert copied(workspace, "SELECT user_id, position FROM events ORDER BY 1") == [("ann", 2), ("bob", 3)]
    for number in range(6):
        file.add(f"top {number}", place=0)
    assert "7 rows have a position of 0" in pusula.refuses("source", "sync", "shop")


def test_a_source_that_gives_only_bad_rows_is_failing(pusula, workspace, file):
    def status():
        return pusula("source", "list").splitlines()[2].split()[-1]

    file.add(None)
    set_source(pusula, file)
    assert "Every row is bad" in pusula.refuses("source", "sync", "shop")
    set_source(pusula, file, "--every", "1h")
    assert status() == "waiting"
    file.add("ann")
    pusula("source", "sync", "shop")
    assert status() == "done"
    for _ in range(6):
        file.add(None, hours=1)
    for _ in range(2):
        assert "6 new rows were all set aside" in pusula.refuses("source", "sync", "shop")
    file.add("bob", hours=2)
    pusula("source", "sync", "shop")
    set_source(pusula, file, query=QUERY.replace("clicks", "gone"))
    assert status() == "failed"
    Worker(workspace).tick()
    pusula("source", "remove", "shop")
    with workspace.database.read() as connection:
        assert job_runs.failing(connection) == []


@on_each_server
def test_a_pull_gives_up_on_a_locked_table(pusula, warehouse):
    warehouse.add("ann")
    set_source(pusula, warehouse, "--timeout", "1s")
    with warehouse.locked():
        assert "timeout is 1 s" in pusula.refuses("source", "sync", "shop")
    assert "Added 1 event" in pusula("source", "sync", "shop")


def test_a_pull_gives_up_on_an_endless_query(pusula, file):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i AS id, i AS timestamp, "
    set_source(pusula, file, "--timeout", "1s", query=endless + "'u' AS user_id, 'click' AS type FROM n")
    assert "timeout is 1 s" in pusula.refuses("source", "sync", "shop")


def test_a_locked_table_holds_up_no_other_job(pusula, workspace, file, tmp_path, monkeypatch):
    def is_done(job, subject):
        with workspace.database.read() as connection:
            run = job_runs.latest_of(connection, job, subject)
        return run and run.status == "done"

    other = Warehouse(f"sqlite:///{tmp_path}/other.db")
    other.add("ann")
    set_source(pusula, file, name="a")
    set_source(pusula, other, name="b")
    monkeypatch.setattr(worker.signal, "signal", lambda *_: None)
    dismissed = threading.Event()
    quick = Workspace(workspace.settings.model_copy(update={"worker_seconds": 0.1}))
    running = threading.Thread(target=worker.run_until_stopped, args=(quick, dismissed.is_set))
    with quick:
        try:
            with file.locked():
                running.start()
                eventually(lambda: is_done("source", "b") and is_done("traffic", ""))
                with workspace.database.read() as connection:
                    assert job_runs.latest_of(connection, "source", "a").status == "running"
        finally:
            dismissed.set()
            running.join()


@pytest.mark.parametrize("zone", ["UTC", "Europe/Istanbul"])
def test_a_mysql_timestamp_is_read_as_the_instant_that_it_is(pusula, workspace, mariadb, zone):
    theirs = Warehouse(mariadb.new_database())
    theirs.run("ALTER TABLE clicks MODIFY at timestamp")
    # The server's zone is +03:00.
    theirs.add("ann", hours=3)
    pull(pusula, theirs, "--timezone", zone)
    assert copied(workspace, "SELECT timestamp FROM events") == [(to_micros(NOON),)]


def test_a_cursor_in_another_case_works_though_the_source_could_not_be_tried(pusula, workspace, postgres):
    theirs = Warehouse(postgres.new_database())
    theirs.add("ann")
    theirs.run("ALTER TABLE clicks RENAME TO later")
    set_source(pusula, theirs, cursor="ID")
    theirs.run("ALTER TABLE later RENAME TO clicks")
    for _ in range(2):
        pusula("source", "sync", "shop")
    assert users(workspace) == ["ann"]


def test_the_password_of_pusulas_own_database_is_not_sent(pusula, postgres, monkeypatch, tmp_path):
    theirs = Warehouse(postgres.new_database())
    theirs.url = postgres.with_password(theirs.url, "own")
    monkeypatch.setenv("PGPASSWORD", "own")
    monkeypatch.setenv("PGPASSFILE", str(passwords := tmp_path / "pgpass"))
    assert "no password supplied" in set_source(pusula, theirs)
    passwords.write_text("*:*:*:*:own\n")
    passwords.chmod(0o600)
    assert "Added 0 events" in pusula("source", "sync", "shop")


def test_any_error_of_a_driver_is_told_plainly(pusula, file, monkeypatch):
    assert "no dialect for nosuch" in pusula("source", "add", "a", "nosuch://", "--query", QUERY, "--cursor", "id")

    def refuse(*_, **__):
        raise LookupError("no credentials")

    set_source(pusula, file)
    connect = sa.Engine.connect
    monkeypatch.setattr(sa.Engine, "connect", lambda e: refuse() if "theirs" in str(e.url) else connect(e))
    assert "answered: no credentials" in pusula.refuses("source", "sync", "shop")


def test_text_that_does_not_sort_by_time_is_no_cursor(pusula, warehouse):
    query = "SELECT '30.11.2025 10:00' AS timestamp, 'u' AS user_id, 'click' AS type"
    pusula("source", "add", "shop", warehouse.url, "--query", query, "--cursor", "timestamp")
    assert "does not sort by time" in pusula.refuses("source", "sync", "shop")


def test_the_worker_pulls_shows_a_failure_and_tries_again(pusula, workspace, warehouse):
    def tick(minutes):
        Worker(workspace, clock=lambda: NOON + timedelta(minutes=minutes)).tick()

    site = TestClient(create_app(workspace), "http://127.0.0.1")
    warehouse.add("ann")
    site.post(
        "/settings/sources", data={"name": "shop", "url": warehouse.url, "query": QUERY, "cursor": "id"}
    ).raise_for_status()
    tick(0)
    warehouse.add("bob")
    tick(10)
    assert users(workspace) == ["ann"]
    warehouse.run("ALTER TABLE clicks RENAME TO gone")
    tick(16)
    assert all(
        "clicks" in page.text and "failing" in page.text for page in map(site.get, ("/jobs", "/settings/sources"))
    )
    warehouse.run("ALTER TABLE gone RENAME TO clicks")
    tick(22)
    assert (users(workspace), site.get("/api/v1/sources").json()["items"][0]["error"]) == (["ann", "bob"], None)
    site.delete("/api/v1/sources/shop").raise_for_status()
    assert (pusula.json("source", "list"), len(users(workspace))) == ([], 2)


def test_a_query_cannot_write(pusula, postgres):
    theirs = Warehouse(postgres.new_database())
    theirs.add("ann")
    theirs.run("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM clicks; SELECT 1' LANGUAGE sql")
    pusula("source", "add", "shop", theirs.url, "--query", QUERY.replace("id,", "wipe() AS id,", 1), "--cursor", "id")
    assert "read-only" in pusula.refuses("source", "sync", "shop")
    assert len(theirs.run("SELECT * FROM clicks")) == 1


def test_the_password_is_never_shown(pusula, workspace, postgres):
    url = sa.make_url(postgres.new_database()).set(
        username="nobody", password="s3cr/et", query={"application_name": "t0ken"}
    )
    said = pusula(
        "source", "add", "shop", url.render_as_string(hide_password=False), "--query", QUERY, "--cursor", "id"
    )
    assert "could not be tried" in said
    Worker(workspace).tick()
    site = TestClient(create_app(workspace), "http://127.0.0.1")
    pages = ("/jobs", "/settings/sources", "/settings/audit-log", "/api/v1/sources", "/api/v1/job-runs")
    said += (
        pusula.refuses("source", "sync", "shop")
        + pusula("source", "list")
        + "".join(site.get(each).text for each in pages)
    )
    assert ("nobody" in said, "s3cr" in said, "t0ken" in said) == (True, False, False)


@pytest.mark.parametrize(
    ("query", "cursor", "words"),
    [(QUERY, "idd", "Did you mean id?"), ("SELECT id, who FROM clicks", "id", "no column for timestamp")],
)
def test_a_query_that_cannot_work_is_refused_at_once(pusula, tmp_path, query, cursor, words):
    url = Warehouse(f"sqlite:///{tmp_path}/theirs.db").url
    assert words in pusula.refuses("source", "add", "shop", url, "--query", query, "--cursor", cursor)
    assert pusula.json("source", "list") == []
