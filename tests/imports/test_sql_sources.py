"""Events pulled from SQLite and from a real PostgreSQL."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.web.app import create_app
from pusula_jobs.worker import Worker
from tests.samples import copied

QUERY = "SELECT id, at AS timestamp, who AS user_id, 'click' AS type, ':a 100%' AS note FROM clicks -- every one\n;"
NOON = datetime(2025, 3, 4, 12, tzinfo=UTC)


class Warehouse:
    def __init__(self, url):
        self.url, self._rows = url, 0
        self._engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
        self.run("CREATE TABLE clicks (id bigint, at timestamp, who text)")

    def run(self, statement):
        with self._engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def add(self, who, hours=0):
        self._rows += 1
        user = f"'{who}'" if who else "NULL"
        self.run(f"INSERT INTO clicks VALUES ({self._rows}, '{NOON + timedelta(hours=hours):%F %T}', {user})")


@pytest.fixture(params=["sqlite", "postgresql"])
def warehouse(request, tmp_path):
    is_file = request.param == "sqlite"
    return Warehouse(
        f"sqlite:///{tmp_path}/theirs.db" if is_file else request.getfixturevalue("postgres").new_database()
    )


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


def test_a_changed_source_counts_nothing_twice(pusula, workspace, warehouse):
    warehouse.add("ann")
    pusula("source", "add", "shop", warehouse.url, "--query", QUERY, "--cursor", "timestamp")
    pusula("source", "sync", "shop")
    change = ("source", "add", "shop", warehouse.url, "--replace", "--query", QUERY.replace("AS note", "AS surface"))
    assert "could count twice" in pusula.refuses(*change, "--cursor", "id")
    pusula(*change, "--cursor", "timestamp")
    warehouse.add("bob", hours=1)
    for _ in range(2):
        pusula("source", "sync", "shop")
    assert users(workspace) == ["ann", "bob"]
    assert "undo its imports (1)" in pusula.refuses("source", "sync", "shop", "--from-start")
    pusula("imports", "undo", "1")
    assert "Added 2 events" in pusula("source", "sync", "shop", "--from-start")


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
