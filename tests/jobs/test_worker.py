from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from pusula.actions.analysis import stored
from pusula.data.store import job_runs, tables
from pusula_jobs.jobs import Job
from pusula_jobs.worker import Worker
from tests.samples import analysis_job, exposed, load_events, spec_file

pytestmark = pytest.mark.usefixtures("each_database")


class Clock:
    now = datetime(2025, 3, 10, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **step):
        self.now += timedelta(**step)


@pytest.fixture
def clock():
    return Clock()


def read(workspace, query, *arguments):
    with workspace.database.read() as connection:
        return query(connection, *arguments)


def users(workspace):
    return read(workspace, stored.find_analysis, "feed").variants["a"].users


def test_it_analyses_only_what_has_something_new(pusula, workspace, clock):
    worker = Worker(workspace, analysis_job(workspace), clock)

    def runs():
        clock.advance(seconds=1)
        return worker.tick()

    pusula("experiment", "apply", spec_file())
    pusula("experiment", "apply", spec_file(key="old", start="2024-01-01", end="2024-02-01"))
    assert (runs(), runs()) == (2, 0)
    load_events(pusula, exposed("a", 3))
    assert (runs(), users(workspace)) == (1, 3)
    load_events(pusula, exposed("a", 3))
    assert runs() == 0
    pusula("imports", "undo", 1)
    assert (runs(), users(workspace)) == (1, 0)
    kept = read(
        workspace, lambda connection: connection.scalar(sa.select(sa.func.count()).select_from(tables.analyses))
    )
    assert kept == 2

    # Passing the end decides a fixed test, with no new data at all.
    clock.advance(days=8)
    assert runs() == 1
    clock.advance(days=1)
    assert runs() == 0


def test_a_result_as_of_the_past_does_not_replace_the_current_one(pusula, workspace):
    pusula("experiment", "apply", spec_file())
    load_events(pusula, exposed("a", 3, days=5))
    pusula("analyze", "feed")
    assert pusula.json("analyze", "feed", "--as-of", "2025-03-04")["variants"]["a"]["users"] == 0
    assert (users(workspace), Worker(workspace, analysis_job(workspace)).tick()) == (3, 0)


def test_one_broken_experiment_stops_no_other(pusula, workspace):
    pusula("experiment", "apply", spec_file(key="broken", online={"metric": "ctrr"}))
    pusula("experiment", "apply", spec_file())
    assert (Worker(workspace).tick(), Worker(workspace).tick(), users(workspace)) == (2, 0, 0)
    assert "Did you mean ctr?" in read(workspace, stored.analysis_errors)["broken"]
    pusula("experiment", "apply", spec_file(key="broken"), "--amend", "typo")
    pusula("analyze", "broken")
    assert read(workspace, stored.analysis_errors) == {}


def job(run, subjects=("s",)):
    return [Job("test", lambda connection, now: ((subject, "period") for subject in subjects), run)]


def test_two_workers_run_each_task_once(workspace):
    done, subjects = [], [str(n) for n in range(20)]
    jobs = job(lambda workspace, subject, now: done.append(subject), subjects)
    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(lambda _: Worker(workspace, jobs).tick(), range(2))) == 20
    assert sorted(done) == sorted(subjects)


def test_a_failure_is_retried_with_growing_waits_and_then_left(workspace, clock):
    worker, tried_at, start = Worker(workspace, job(lambda *_: 1 / 0), clock), [], clock.now
    for _ in range(90):
        tried_at += [(clock.now - start).seconds // 60] * worker.tick()
        clock.advance(minutes=1)
    assert tried_at == [0, 1, 6, 36]
    assert "ZeroDivisionError" in read(workspace, job_runs.failures, "test")["s"].error


def test_a_job_is_taken_over_only_once_its_lease_has_run_out(workspace, clock):
    rival = Worker(workspace, job(lambda *_: None), clock)

    def slow_then_killed(*_):
        for _ in range(3):
            clock.advance(seconds=90)
            first.renew()
            assert rival.tick() == 0
        raise SystemExit

    first = Worker(workspace, job(slow_then_killed), clock)
    with pytest.raises(SystemExit):
        first.tick()
    clock.advance(minutes=3)
    assert (rival.tick(), rival.tick()) == (1, 0)
