import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pusula.data.store import job_runs, reports
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula_jobs.jobs import scheduled_jobs
from pusula_jobs.worker import Worker

HOUR = timedelta(hours=1)


class Clock:
    def __init__(self, *when):
        self.now = datetime(*when, tzinfo=UTC)

    def __call__(self):
        return self.now


def archive(workspace):
    with workspace.database.read() as connection:
        return reports.recent(connection, 100)[::-1]


@pytest.mark.parametrize(("day", "time"), [("monday", "00:00"), ("sunday", "02:30")])
@pytest.mark.parametrize("weeks", [(11, 12, 13), (41, 42, 43), (51, 52)], ids=["spring", "autumn", "new year"])
def test_each_week_is_sent_once_across_a_change_of_the_clocks_or_the_year(monkeypatch, day, time, weeks):
    """In Berlin in 2025, 02:30 does not exist on 30 March, and comes twice on 26 October."""
    for name, value in (("TIMEZONE", "Europe/Berlin"), ("DAY", day), ("TIME", time)):
        monkeypatch.setenv(f"PUSULA_REPORT_{name}", value)
    monkeypatch.setattr("pusula.actions.reports.formats.as_pdf", lambda document: b"")
    # Noon on a Sunday. The first week's report is the next that is due, on Monday as on Sunday.
    clock = Clock(*date.fromisocalendar(2025, weeks[0], 7).timetuple()[:3], 12)
    end = clock.now + timedelta(weeks=len(weeks))
    with Workspace(load_settings()) as workspace:
        worker = Worker(workspace, [job for job in scheduled_jobs(workspace) if job.name == "report"], clock)
        worker.sign_in()
        while clock.now < end:
            worker.tick()
            is_near = clock.now.weekday() >= 5 and (clock.now.hour >= 21 or clock.now.hour < 3)
            clock.now += HOUR / 2 if is_near else 24 * HOUR if clock.now.weekday() < 4 else 3 * HOUR
        sent = {each.week: each.created_at.astimezone(ZoneInfo("Europe/Berlin")) for each in archive(workspace)}
    assert list(sent) == [f"2025-W{week:02}" for week in weeks]
    for week, when in sent.items():
        due = date.fromisocalendar(2025, int(week[-2:]), 1) + timedelta(days=7 if day == "monday" else 13)
        assert (when.date(), f"{when:%H:%M}") == (due, "03:30" if due == date(2025, 3, 30) else time)


def test_two_workers_catch_up_three_weeks_once(postgres, monkeypatch, pusula, hook):
    monkeypatch.setenv("PUSULA_DATABASE_URL", postgres.new_database())
    pusula("subscription", "add", hook.url)
    clock = Clock(2025, 3, 4)
    with Workspace(load_settings()) as one, Workspace(load_settings()) as other, ThreadPoolExecutor(2) as pool:
        workers = [Worker(one, clock=clock), Worker(other, clock=clock)]
        workers[0].sign_in()
        clock.now += timedelta(weeks=3)
        runs = sum(sum(pool.map(Worker.tick, workers)) for _ in range(2))
    assert sorted(each["title"][-9:-1] for each in hook.received) == ["2025-W10", "2025-W11", "2025-W12"]
    assert runs == 6


KILLED_WHILE_WRITING = """
import os, signal
from datetime import UTC, datetime
from pusula.settings import load_settings
from pusula.data.store import deliveries
from pusula.data.workspace import Workspace
from pusula_jobs.worker import Worker

deliveries.owe = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Worker(Workspace(load_settings()), clock=lambda: datetime(2025, 3, 10, 9, tzinfo=UTC)).tick()
"""


@pytest.mark.usefixtures("each_database")
def test_a_killed_workers_report_is_taken_over(workspace, pusula, hook):
    pusula("subscription", "add", hook.url)
    clock = Clock(2025, 3, 4)
    worker = Worker(workspace, clock=clock)
    worker.sign_in()
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], env=os.environ, check=False)
    assert (killed.returncode, archive(workspace)) == (-signal.SIGKILL, [])
    clock.now = datetime(2025, 3, 10, 9, 1, tzinfo=UTC)
    assert worker.tick() == 0
    clock.now += job_runs.LEASE
    worker.tick()
    assert (len(hook.received), [each.week for each in archive(workspace)]) == (1, ["2025-W10"])
