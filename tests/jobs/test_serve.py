import os
import signal
import socket
import sys
import time

import httpx2
import pytest
import sqlalchemy as sa

from pusula.actions.jobs.job_queue import RunRequest, request_run
from pusula.data.store import job_runs
from pusula.data.store.tables import workers
from pusula.data.store.workers import presence
from pusula.times import utc_now
from pusula_jobs.supervisor import supervised_worker
from tests.processes import eventually, serving
from tests.samples import spec, write


def test_serve_starts_a_worker_that_analyses_new_events(monkeypatch):
    monkeypatch.setenv("PUSULA_WORKER_SECONDS", "0.3")
    exposure = {"timestamp": "2025-03-04", "user_id": "u", "type": "exposure", "experiment": "feed", "variant": "b"}
    with serving("serve") as (process, address), httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
        assert address.startswith("http://127.0.0.1:")
        assert client.get("/healthz").status_code == 200
        client.post("/api/v1/experiments", json=spec()).raise_for_status()
        client.post("/api/v1/events", json={"events": [exposure]}).raise_for_status()
        eventually(
            lambda: client.get("/api/v1/experiments/feed/analysis").json().get("variants", {}).get("b", {}).get("users")
        )
        worker = client.get("/api/v1/job-runs").json()["items"][0]["worker"]
        assert int(worker.split()[1]) != process.pid
    assert process.returncode == 0


def test_the_worker_does_not_outlive_a_killed_server():
    with serving("serve") as (process, address):
        httpx2.get(f"{address}/healthz", trust_env=False, timeout=60)
        process.kill()
        # The worker shares the server's output, which therefore ends only when both are gone.
        assert process.communicate(timeout=90)[0] == ""


def test_a_port_in_use_is_bad_input(pusula):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert pusula.refuses("serve", "--port", taken.getsockname()[1]).startswith("Error: Cannot listen")


def test_a_worker_that_dies_is_replaced_and_pages_say_so_meanwhile(workspace):
    def alive():
        with workspace.database.read() as connection:
            names = connection.scalars(sa.select(workers.c.name).where(~workers.c.stopped))
            return [int(name.split()[1]) for name in names]

    with serving("serve") as (_, address), httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
        (first,) = eventually(alive)
        assert "No worker is running" not in client.get("/").text
        os.kill(first, signal.SIGKILL)
        eventually(lambda: "No worker is running" in client.get("/").text)
        assert eventually(alive) != [first]
        assert "No worker is running" not in client.get("/").text
        # A zombie would still take a signal.
        with pytest.raises(ProcessLookupError):
            os.kill(first, 0)


def test_a_launcher_between_the_server_and_its_worker_changes_nothing(workspace, monkeypatch):
    """On Windows, a virtual environment's python.exe starts the real one as its child."""
    launcher = write("python", f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n').resolve()
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    monkeypatch.setenv("PUSULA_WORKER_SECONDS", "0.2")

    def read(function, *arguments):
        with workspace.database.read() as connection:
            return function(connection, *arguments)

    with supervised_worker(workspace):
        eventually(lambda: read(presence, utc_now()).alive)
        time.sleep(1.5)
        (run,) = request_run(workspace, "track-record", RunRequest()).runs
        eventually(lambda: read(job_runs.get, run.id).status == "done")
        assert read(sa.Connection.scalar, sa.select(sa.func.count()).select_from(workers)) == 1
    assert read(presence, utc_now()).alive == 0
