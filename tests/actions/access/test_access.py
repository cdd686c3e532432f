import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from pusula.actions.access import accounts, keys
from pusula.actions.access.roles import Role
from pusula.data.store import tables
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.processes import serving
from tests.samples import spec

PASSWORD = "a long enough password"
CLICK = {"timestamp": "2025-03-04T10:00:00Z", "user_id": "u", "type": "click"}

WRITERS = {"editor", "admin", "write key"}
READERS = {"viewer", "reviewer", "read key", *WRITERS}
KNOWN = {"ingest key", *READERS}
# The first pattern that fits a route says who may use it, so a new route is held to the last two.
RULES = {
    r"\w+ /(healthz|readyz|sign-in.*|openapi.json|scripts/.*)$": {"nobody", "rater", *KNOWN},
    r"\w+ /(sign-out|account)$": {"rater", "viewer", "reviewer", "editor", "admin"},
    r"\w+ /judge": {"rater", "reviewer", "editor", "admin"},
    # A rater is sent on to the judging page.
    r"GET /$": {"rater", *READERS},
    # Its key is in the path.
    r"GET /(api/features|sub)/": {"ingest key", "read key", "write key"},
    r"GET /v1/projects/": {"ingest key", "write key"},
    r"POST (/v1/|/api/v1/events|/api/v1/ubi)": {"ingest key", *WRITERS},
    r"\w+ /(settings|api/v1/(subscriptions|sources|delivery-attempts|expire|judge/ask))": {"admin"},
    r"POST /(explore|api/v1/(explore|interleave|replay|candidates))$": READERS,
    # They compute, and store nothing.
    r"POST /api/v1/experiments/.*/(analysis|users)$": READERS,
    r"GET /(register|data/upload|experiments/.*/edit)": WRITERS,
    r"GET ": READERS,
    r"(POST|PUT|DELETE) ": WRITERS,
}


@pytest.fixture
def app(workspace):
    for role in reversed(Role):
        accounts.add_account(workspace, accounts.NewAccount(name=role, role=role), PASSWORD)
    return create_app(workspace)


def visitor(app, **headers):
    return TestClient(app, "http://localhost", headers=headers, follow_redirects=False)


def signed_in(app, name):
    client = visitor(app)
    assert client.post("/sign-in", data={"name": name, "password": PASSWORD}).status_code == 303
    client.headers["x-csrf-token"] = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/account").text)[1]
    return client


def test_every_route_with_every_role_and_with_none(app, pusula):
    clients = {"nobody": visitor(app)} | {str(role): signed_in(app, role) for role in Role}
    for scope in ("ingest", "read", "write"):
        clients[f"{scope} key"] = visitor(app, authorization=f"Bearer {pusula.key(scope)}")
    routes = {f"{m} {each.path}" for each in iter_route_contexts(app.routes) for m in each.methods or () if m != "HEAD"}
    assert len(routes) > 70
    wrong = []
    for route in sorted(routes, key=lambda route: ("sign-out" in route, route)):
        method, path = re.sub(r"\{.*?\}", "1", route).split()
        allowed = next(who for pattern, who in RULES.items() if re.match(pattern, route))
        for who, client in clients.items():
            reply = client.request(method, path, json={} if method == "POST" else None)
            is_sent_away = reply.headers.get("location", "").startswith("/sign-in?")
            is_refused = (reply.status_code in (401, 403) and path != "/sign-in") or is_sent_away
            if is_refused == (who in allowed) or reply.status_code == 500:
                wrong.append((route, who, reply.status_code))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("path", ["/api/v1/experiments", "/v1/track", "/jobs/run"])
def test_a_session_changes_nothing_without_its_token_or_from_another_site(app, path):
    client = signed_in(app, "editor")
    assert client.post(path, json=spec()).status_code != 403
    assert client.post(path, json=spec(), headers={"origin": "https://other.example"}).status_code == 403
    del client.headers["x-csrf-token"]
    assert client.post(path, json=spec()).status_code == 403


def test_guessing_a_password_is_throttled(app):
    client = visitor(app)
    statuses = [client.post("/sign-in", data={"name": "admin", "password": str(n)}).status_code for n in range(12)]
    assert (statuses[0], statuses[-1]) == (401, 429)
    assert client.post("/sign-in", data={"name": "admin", "password": PASSWORD}).headers["retry-after"]


def test_a_key_is_stored_hashed_audited_and_revocable(app, pusula, workspace):
    key = pusula.key("write")
    client = visitor(app, authorization=f"Bearer {key}")
    assert client.post("/api/v1/experiments", json=spec()).status_code == 201
    pusula("key", "revoke", 1)
    assert "revoked" in client.get("/api/v1/experiments").json()["error"]["message"]
    assert [entry["kind"] for entry in pusula.json("audit-log")][:3] == ["key", "experiment", "key"]
    stored = b"".join(path.read_bytes() for path in workspace.home.glob("pusula.db*"))
    assert (key.encode() in stored, PASSWORD.encode() in stored, b"$argon2id$" in stored) == (False, False, True)


@pytest.mark.usefixtures("app")
def test_no_secret_reaches_the_log(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_LOG_LEVEL", "debug")
    key = pusula.key("ingest")
    with Path("log").open("w+") as log:
        with serving("serve", "--no-worker", stderr=log) as (_, address):
            assert httpx2.get(f"{address}/api/features/{key}").status_code == 200
            assert httpx2.post(f"{address}/v1/track", json={"writeKey": key}).status_code == 200
            httpx2.post(f"{address}/sign-in", data={"name": "admin", "password": PASSWORD})
        log.seek(0)
        written = log.read()
    assert ("/api/features/" in written, key in written, PASSWORD in written) == (True, False, False)


def test_with_no_account_a_server_for_a_network_lets_nobody_in(workspace):
    assert visitor(create_app(workspace, loopback_only=False)).get("/api/v1/experiments").status_code == 401


def test_limits_are_refused_with_their_cause(workspace):
    api = visitor(create_app(workspace))
    swollen = gzip.compress(json.dumps({"events": [], "padding": " " * (33 << 20)}).encode())
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    for reply, words in (
        (api.post("/api/v1/events", content=swollen, headers=headers), "over 32 MiB, once decompressed"),
        (api.post("/api/v1/events", json={"events": [{}] * 50_001}), "at most 50,000 events"),
    ):
        assert (reply.status_code, words in reply.json()["error"]["message"]) == (413, True)
    deep = json.loads("[" * 40 + "]" * 40)
    receipt = api.post("/api/v1/events", json={"events": [CLICK | {"x": deep}, CLICK | {"item_id": "i" * 2001}, CLICK]})
    nested, long = (each["reason"] for each in receipt.json()["rejected"])
    assert (receipt.json()["accepted"], "32" in nested, "2,000" in long) == (1, True, True)


def test_schemathesis_finds_no_server_error(postgres, monkeypatch):
    monkeypatch.setenv("PUSULA_DATABASE_URL", postgres.new_database())
    with serving("serve", "--no-worker") as (_, address):
        httpx2.post(f"{address}/api/v1/experiments", json=spec(key="0"))
        options = "--checks not_a_server_error --max-examples 4 --seed 1 --phases fuzzing --no-color"
        # With no worker, readiness rightly answers 503.
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}/openapi.json", *options.split()]
        run = subprocess.run([*command, "--exclude-path", "/readyz"], capture_output=True, text=True, check=False)
    assert (run.returncode, "passed" in run.stdout) == (0, True), run.stdout[-6000:] + run.stderr


def test_a_password_reset_lifts_the_lock(app):
    client = visitor(app)
    statuses = [client.post("/sign-in", data={"name": "viewer", "password": "x"}).status_code for _ in range(6)]
    signed_in(app, "admin").post("/settings/accounts/password", data={"account": "viewer", "password": PASSWORD})
    assert statuses[-1] == 429
    assert client.post("/sign-in", data={"name": "viewer", "password": PASSWORD}).status_code == 303


@pytest.mark.usefixtures("each_database")
def test_a_key_shows_its_maker_and_its_last_use_and_waits_for_no_writer(app, pusula, workspace):
    _, secret = keys.create_key(workspace, keys.NewKey(name="shop", scope="read"), actor="editor")
    client = visitor(app, authorization=f"Bearer {secret}")
    with workspace.database.write() as connection:
        connection.execute(tables.api_keys.update().values(name="shop"))
        assert client.get("/api/v1/experiments").status_code == 200
    assert pusula.json("key", "list")[0]["last_used_at"] is None
    before = utc_now()
    client.get("/api/v1/experiments")
    (key,) = keys.list_keys(workspace)
    assert (key.created_by, before <= key.last_used_at <= utc_now()) == ("editor", True)


@pytest.mark.parametrize(("answer", "status"), [("revoke", 401), ("keep", 200)])
def test_removing_an_account_asks_about_its_keys(app, pusula, workspace, answer, status):
    _, secret = keys.create_key(workspace, keys.NewKey(name="shop", scope="read"), actor="editor")
    admin = signed_in(app, "admin")
    assert "--keys revoke" in pusula.refuses("account", "remove", "editor")
    asked = admin.post("/settings/accounts/remove", data={"name": "editor"})
    assert (asked.status_code, f'name="its_keys" value="{answer}"' in asked.text) == (409, True)
    assert admin.post("/settings/accounts/remove", data={"name": "editor", "its_keys": answer}).status_code == 303
    assert "editor" not in [each["name"] for each in pusula.json("account", "list")]
    assert visitor(app, authorization=f"Bearer {secret}").get("/api/v1/experiments").status_code == status


@pytest.mark.usefixtures("each_database")
def test_the_audit_log_can_be_filtered(app, pusula, workspace):
    keys.create_key(workspace, keys.NewKey(name="100% Shop", scope="read"), actor="editor")
    admin = signed_in(app, "admin")
    for name, value, entries in (
        ("who", "editor", 1),
        ("kind", "account", len(Role)),
        ("search", "% shop", 1),
        ("until", "2020-01-01", 0),
        ("since", "2020-01-01", len(Role) + 1),
    ):
        rows = admin.get("/settings/audit-log", params={name: value, "export": "audit-log", "format": "json"}).json()
        assert (len(pusula.json("audit-log", f"--{name}", value)), len(rows["rows"])) == (entries, entries)
