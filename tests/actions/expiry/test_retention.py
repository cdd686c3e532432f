from datetime import UTC, timedelta
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.actions.analysis.run import analyze
from pusula.actions.expiry import retention
from pusula.data.store import expiry, tables
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from pusula.times import to_micros, utc_now
from tests.postgres import postgresql_only
from tests.samples import (
    OFFLINE,
    START,
    TRUTH,
    analyse,
    assert_same,
    copied,
    event,
    load_events,
    load_offline,
    ranked,
    spec_file,
    traffic,
    write,
)  # fmt: skip

ORIGIN = START.to_pydatetime().replace(tzinfo=UTC)


def keeping_from(day):
    """The option that keeps the events from so many days after START."""
    return "--days", (utc_now().date() - START.date()).days - day


def on(day):
    return START + timedelta(days=day)


def stored(workspace, table):
    with workspace.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


@pytest.mark.usefixtures("each_database")
def test_it_is_off_by_default_and_a_dry_run_removes_nothing(pusula, workspace):
    load_events(pusula, log := traffic(users=50))
    pusula("worker", "--once")
    assert "Retention is off" in pusula.refuses("expire")
    assert "30 to 10,000 days" in pusula.refuses("expire", "--days", 3)
    assert pusula.json("expire", *keeping_from(0), "--dry-run")["events"] == (log.timestamp < START).sum()
    assert stored(workspace, tables.events) == len(log)


@pytest.mark.usefixtures("each_database")
def test_old_events_go_from_every_table_and_file_and_the_rest_stay(pusula, workspace):
    log = traffic(users=80)
    log.loc[log.timestamp < START, "user_id"] = "long-gone"
    load_events(pusula, log)
    load_events(pusula, [*log.to_dict("records"), {**log.iloc[0], "user_id": "newcomer", "timestamp": on(3)}])
    pusula("explore", "--metric", "ctr")
    kept = int((log.timestamp >= START).sum())

    assert pusula.json("expire", *keeping_from(0))["events"] == len(log) - kept
    assert [stored(workspace, each) for each in (tables.events, tables.event_keys)] == [kept + 1] * 2
    files = [pd.read_parquet(path) for path in workspace.home.rglob("*.parquet")]
    assert min(each.timestamp.min() for each in files if len(each)) >= to_micros(ORIGIN)
    assert not any(b"long-gone" in path.read_bytes() for path in workspace.home.rglob("*") if path.is_file())
    assert "to 2025-03-02 have expired" in pusula("explore", "--metric", "ctr")
    # The second import repeated the first, and its repeats have expired too.
    pusula("imports", "undo", 1)
    assert copied(workspace, "SELECT count(*) FROM events") == [(kept + 1,)]


@pytest.mark.usefixtures("each_database")
def test_another_homes_copy_notices(pusula, monkeypatch, workspace):
    load_events(pusula, log := traffic(users=50))
    url = workspace.database.url.render_as_string(hide_password=False)
    with Workspace(load_settings().model_validate({"home": "second", "database_url": url})) as second:
        assert copied(second, "SELECT count(*) FROM events") == [(len(log),)]
        pusula("expire", *keeping_from(0))
        assert copied(second, "SELECT count(*) FROM events") == [((log.timestamp >= START).sum(),)]


def test_a_running_experiment_keeps_all_that_it_reads(pusula):
    log = traffic(users=200, days=(-40, 15))
    before = analyse(pusula, log, end=None, test="sequential", segments=["new_user"])
    done = pusula.json("expire", "--days", 30)
    # 14 days of history, a minute for clocks, and a day for the impressions behind its first clicks.
    assert (done["before"], done["events"]) == (str(on(-16).date()), (log.timestamp < on(-16)).sum())
    assert done["spared"] == [{"experiment": "feed", "since": done["before"], "reason": "is running"}]
    assert_same(pusula.json("analyze", "feed"), before, "as_of", "computed_at", "outlook")


@pytest.mark.usefixtures("each_database")
def test_an_ended_experiment_is_spared_for_two_weeks_and_while_its_analysis_fails(pusula, workspace):
    pusula("experiment", "apply", spec_file(online={"metric": "misspelt"}))
    load_events(pusula, traffic(users=50))
    for day, reason in ((27, "ended less than 14 days ago"), (60, "has no final result, since its analysis fails")):
        done = retention.expire(workspace, retention.ExpiryRequest(days=30), ORIGIN + timedelta(days=day))
        assert (done.events, [each.reason for each in done.spared]) == (0, [reason])


@postgresql_only
@pytest.mark.usefixtures("each_database")
def test_results_reports_and_the_track_record_outlive_their_events(pusula, workspace, monkeypatch):
    load_offline(pusula, old=0.3, new=0.6)
    log = traffic(users=300, rates=(0.3, 0.15))
    analyse(pusula, log[log.timestamp < on(10)], offline=OFFLINE)
    # These come late, and the result is brought up to date with them before they go.
    load_events(pusula, log)
    whole = analyze(workspace, "feed", as_of=ORIGIN + timedelta(days=14)).online[0]
    pusula("report", "--week", "2025-W11")
    report = Path("pusula-2025-W11.pdf")
    archived = report.read_bytes()
    assert pusula.json("expire", "--days", 30)["final"] == ["feed"]
    final, record = pusula.json("analyze", "feed"), pusula.json("track-record")
    assert (final["online"][0]["lift"], len(record["observations"])) == (pytest.approx(whole.lift), 1)

    monkeypatch.setenv("PUSULA_RETENTION_DAYS", "30")
    load_events(pusula, [event("straggler", "exposure", "b", days=2)])
    pusula("erase-user", "nobody")
    pusula("worker", "--once")
    assert (stored(workspace, tables.events), pusula.json("job", "runs", "--failed")) == (0, [])
    assert pusula.json("analyze", "feed") == final
    assert_same(pusula.json("track-record"), record, "computed_at")
    assert "from the archive" in pusula("report", "--week", "2025-W11")
    assert report.read_bytes() == archived
    client = TestClient(create_app(workspace), "http://localhost")
    assert "This result is final" in client.get("/experiments/feed").text
    assert "have expired" in client.get("/data").text


def test_what_cannot_be_computed_is_refused_until_the_events_are_imported_again(pusula):
    before = analyse(pusula, log := traffic(users=100))
    pusula("expire", *keeping_from(5))
    amended = ("experiment", "apply", spec_file(online={"metric": "save_rate"}), "--amend", "The wrong metric.")
    for refused in (
        amended,
        ("explore", "feed"),
        ("analyze", "feed", "--as-of", "2025-03-12"),
        ("report", "--week", "2025-W10"),
    ):
        assert "expired" in pusula.refuses(*refused)
    pusula("experiment", "decide", "feed", "--keep-control", "--reason", "No gain.")
    load_events(pusula, log)
    assert_same(pusula.json("analyze", "feed"), before, "computed_at", "provenance")
    pusula(*amended)
    assert pusula.json("analyze", "feed")["online"][0]["metric"] == "save_rate"


def test_one_that_is_registered_later_says_what_it_lacks(pusula):
    load_events(pusula, traffic(users=100))
    pusula("expire", *keeping_from(0))
    pusula("experiment", "apply", spec_file())
    assert "so CUPED, new_user and the causes know less" in pusula("analyze", "feed")
    assert "have expired" in pusula("experiment", "apply", spec_file(key="earlier", start="2025-03-01"))
    assert "its events from 2025-03-01 to 2025-03-02 have expired" in pusula.refuses("analyze", "earlier")
    pusula("experiment", "delete", "earlier")


def test_losing_the_far_past_leaves_an_ended_experiments_causes_as_they_were(pusula):
    pusula("import", "truth", "march", write("truth.csv", TRUTH.assign(timestamp=on(-20))))
    for seed, model in enumerate(("old", "new")):
        pusula("import", "run", model, write("run.csv", ranked(seed, 0.3 + 0.3 * seed)), "--truth", "march")
    load_events(pusula, [event(f"u{n}", "click", days=-50, item_id="hit") for n in range(100)])
    before = analyse(pusula, traffic(users=200), offline=OFFLINE)
    assert (pusula.json("expire", *keeping_from(-30))["events"], before["causes"] != []) == (100, True)
    pusula("worker", "--once")
    assert pusula.json("analyze", "feed") == before
    pusula("explore", "feed")


def test_late_events_do_not_pass_for_an_expired_day(pusula):
    load_events(pusula, log := traffic(users=100))
    pusula("expire", *keeping_from(0))
    asked = ("plan", "--lift", "20%", "--days", 90)
    before = pusula.json(*asked)
    assert "have expired" in load_events(pusula, log[log.timestamp < START][::40])
    assert_same(pusula.json(*asked), before, "measured_at")
    assert "have expired" in pusula.refuses("explore", "--until", "2025-03-01")
    assert "too many as new" in pusula("explore", "--by", "new_user", "--since", "2025-03-03")
    assert "have expired" in pusula("truth-from-clicks", "clicks")


@pytest.mark.usefixtures("each_database")
def test_a_day_is_not_back_without_a_rare_type(pusula, workspace):
    def lost():
        with workspace.database.read() as connection:
            return len(expiry.lost_days(connection))

    clicks, orders = [event(f"u{n}", "click") for n in range(200)], [event("u1", "order")]
    load_events(pusula, clicks + orders)
    for _ in range(2):
        pusula("expire", "--days", 30)
        assert "of every type" in load_events(pusula, clicks)
        assert lost() == 1
    load_events(pusula, orders)
    assert lost() == 0
    pusula("imports", "undo", pusula.json("imports", "list")[0]["id"])
    assert lost() == 1


@pytest.mark.usefixtures("each_database")
def test_an_erasure_does_not_expire_a_restored_day_again(pusula):
    before = analyse(pusula, log := traffic(users=30))
    pusula("expire", "--days", 30)
    load_events(pusula, log)
    pusula("erase-user", log[log.variant.notna()].user_id.mode()[0])
    users = [
        sum(arm["users"] for arm in each["variants"].values()) for each in (before, pusula.json("analyze", "feed"))
    ]
    assert users[1] == users[0] - 1


def test_a_dry_run_never_says_less_than_then_goes(pusula):
    pusula("experiment", "apply", spec_file(online={"metric": "misspelt"}))
    load_events(pusula, log := traffic(users=30))
    assert pusula.run("job", "run", "analysis")[0] == 1
    pusula("experiment", "apply", spec_file(), "--amend", "A typo.")
    assert [pusula.json("expire", "--days", 30, *how)["events"] for how in (["--dry-run"], [])] == [len(log)] * 2
