"""Nothing acknowledged is lost or counted twice, and no result comes from partial data."""

import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import sqlalchemy as sa

from pusula.actions.analysis import stored
from pusula.actions.imports import events
from pusula.data.store import tables
from tests.actions.imports.doors import post
from tests.processes import DYING, eventually, serving
from tests.samples import copied, exposed, load_events, spec_file, traffic, write


def killed_after(function, *arguments):
    run = subprocess.run(
        [sys.executable, "-c", DYING, function, *map(str, arguments)], capture_output=True, check=False
    )
    assert run.returncode == -signal.SIGKILL, run.stderr


def counts(workspace):
    """In the database, and in the columnar copy."""
    with workspace.database.read() as connection:
        in_database = connection.scalar(sa.select(sa.func.count()).select_from(tables.events))
    return in_database, copied(workspace, "SELECT count(*) FROM events")[0][0]


def batch(number, size=50):
    return {"events": [{**each, "timestamp": "2025-03-04"} for each in exposed("a", size, prefix=f"{number}-")]}


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize(
    ("moment", "is_stored"),
    [("pusula.data.store.events.add", False), ("pusula.data.sources.copy.EarlyCopy.close", True)],
)
def test_killed_during_an_import(pusula, workspace, moment, is_stored):
    log = traffic(users=100)
    killed_after(moment, "import", "events", write("events.csv", log))
    assert counts(workspace) == (len(log) * is_stored,) * 2
    load_events(pusula, log)
    assert counts(workspace) == (len(log),) * 2


@pytest.mark.parametrize("moment", ["pusula.data.store.events.add", "pusula.actions.imports.events._Load.store"])
def test_killed_during_an_http_batch(workspace, moment):
    """Before its commit, and between the commit and the reply."""
    with serving("serve", "--no-worker", dying_after=moment) as (process, address):
        with pytest.raises(httpx2.TransportError):
            httpx2.post(f"{address}/api/v1/events", json=batch(1), timeout=60)
        assert process.wait() == -signal.SIGKILL
    assert post("/api/v1/events", batch(1)).status_code == 200
    assert counts(workspace) == (50, 50)


@pytest.mark.parametrize(
    "moment",
    [
        "pathlib.Path.write_bytes",
        "pusula.data.sources.cache.write",
        "pusula.data.sources.pieces.Pieces.save",
        "pusula.data.store.results.save_analysis",
    ],
)
def test_killed_during_a_write_of_the_copy_or_an_analysis(pusula, workspace, moment):
    pusula("experiment", "apply", spec_file())
    load_events(pusula, exposed("a", 3))
    pusula("analyze", "feed")
    load_events(pusula, exposed("a", 5))
    killed_after(moment, "analyze", "feed")
    with workspace.database.read() as connection:
        assert stored.find_analysis(connection, "feed").variants["a"].users == 3
    assert pusula.json("analyze", "feed")["variants"]["a"]["users"] == 5


def test_a_full_disk(pusula, workspace):
    """A limit on the size of files fails a write in the same way."""

    def on_a_full_disk(limit, *arguments):
        def fill():
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        command = [sys.executable, "-B", "-m", "pusula_jobs", *map(str, arguments)]
        run = subprocess.run(command, preexec_fn=fill, capture_output=True, text=True, check=False)
        assert (run.returncode, run.stderr[:7], "Traceback" in run.stderr) == (1, "Error: ", False), run.stderr

    log = traffic(users=1500)
    pusula("experiment", "apply", spec_file())
    on_a_full_disk(1 << 20, "import", "events", write("events.csv", log))
    assert counts(workspace) == (0, 0)
    load_events(pusula, log)
    on_a_full_disk(100_000, "analyze", "feed")
    with workspace.database.read() as connection:
        assert stored.find_analysis(connection, "feed") is None
    assert counts(workspace) == (len(log),) * 2


def test_two_servers_two_workers_and_an_import_outlive_a_crash_of_postgresql(postgres, pusula, monkeypatch, request):
    monkeypatch.setenv("PUSULA_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("PUSULA_WORKER_SECONDS", "0.3")
    pusula("experiment", "apply", spec_file())
    acknowledged, statuses, client = [], set(), httpx2.Client(timeout=60)

    def send(address, numbers):
        for number in numbers:
            while True:
                statuses.add(status := client.post(f"{address}/api/v1/events", json=batch(number)).status_code)
                if status == 200:
                    break
            acknowledged.append(number)

    with serving("serve") as (_, one), serving("serve") as (_, other), client, ThreadPoolExecutor(4) as pool:
        # The ranges overlap, so both servers get the same batches at about the same time.
        senders = [
            pool.submit(send, address, range(start, start + 20)) for address in (one, other) for start in (0, 10)
        ]
        eventually(lambda: len(acknowledged) > 10)
        postgres.crash_and_restart()
        load_events(pusula, exposed("a", 500, prefix="file"))
        assert [sender.result() for sender in senders] == [None] * 4
        assert counts(request.getfixturevalue("workspace")) == (2000, 2000)
        # A lease that the crash cut off would last two minutes.
        with request.getfixturevalue("workspace").database.write() as connection:
            connection.execute(tables.job_runs.delete())
        route = f"{other}/api/v1/experiments/feed/analysis"
        eventually(lambda: httpx2.get(route).json().get("variants", {}).get("a", {}).get("users") == 2000)
    assert statuses == {200, 503}


def test_a_batch_that_commits_late_is_not_missed(postgres, monkeypatch, request):
    monkeypatch.setenv("PUSULA_DATABASE_URL", postgres.new_database())
    workspace, count = request.getfixturevalue("workspace"), events.imports.count

    def overtaken(*arguments):
        monkeypatch.setattr(events.imports, "count", count)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(events.receive_events, workspace, batch(2, 7)["events"], "quick").result()
        assert counts(workspace) == (7, 7)
        count(*arguments)

    monkeypatch.setattr(events.imports, "count", overtaken)
    events.receive_events(workspace, batch(1)["events"], "slow")
    assert counts(workspace) == (57, 57)
