import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from tests.samples import OFFLINE, analyse, copied, load_offline, traffic


def test_everything_works_in_transaction_mode(postgres, pusula, monkeypatch):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with postgres.behind_pgbouncer(program, postgres.new_database()) as url:
        monkeypatch.setenv("PUSULA_DATABASE_URL", url)
        load_offline(pusula, old=0.3, new=0.6)
        log = traffic(users=300, rates=(0.15, 0.35))
        assert analyse(pusula, log, offline=OFFLINE)["verdict"]["state"] == "agree"
        with Workspace(load_settings()) as workspace, TestClient(create_app(workspace), "http://localhost") as client:

            def use(n):
                events = [{"timestamp": "2025-03-04", "user_id": f"new{n}", "type": "visit"}]
                sent = client.post("/api/v1/events", json={"events": events})
                return sent.status_code, client.get("/experiments/feed").status_code

            with ThreadPoolExecutor(3) as clients:
                assert set(clients.map(use, range(15))) == {(200, 200)}
            assert copied(workspace, "SELECT count(*) FROM events") == [(len(log) + 15,)]
        pusula(
            "source",
            "add",
            "own",
            url,
            "--query",
            "SELECT timestamp, user_id, type FROM events LIMIT 5",
            "--cursor",
            "timestamp",
        )
        pusula("worker", "--once")
        pusula("erase-user", "u1")
        pusula("db", "backup", "backup.db")
        assert pusula.json("expire", "--days", 30)["final"] == ["feed"]
        assert pusula.json("job", "runs", "--failed") == []
