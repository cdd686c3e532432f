import socket
import subprocess
import sys

import httpx2
import pytest

from tests.processes import eventually, serving
from tests.samples import spec


@pytest.mark.usefixtures("each_database")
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


def test_a_port_in_use_is_bad_input_with_no_traceback():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "pusula_jobs", "serve", "--port", str(taken.getsockname()[1])]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: Cannot listen")
