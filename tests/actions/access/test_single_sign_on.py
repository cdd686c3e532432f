"""Against an OpenID provider on loopback. It signs real tokens, and lets anyone in under the subject that they type."""

import base64
import hashlib
import json
import socket
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from fastapi.testclient import TestClient
from oidc_provider_mock import run_server_in_thread

from pusula.actions.access import accounts, provider
from pusula.data.workspace import open_workspace
from pusula.errors import InputError
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.server.dashboard.browsing import visiting

PASSWORD = "a long enough password"
SECRET = "the-client-secret"
ROLES = {"staff": "viewer", "data": "editor", "platform": "admin"}


class Provider:
    def __init__(self, server):
        self.address = f"http://localhost:{server.server_port}"

    def knows(self, subject, **claims):
        httpx2.put(f"{self.address}/users/{subject}", json=claims).raise_for_status()

    def answer(self, client, subject, **changes):
        """Start a sign-in, and return the address that the provider sends the browser back to."""
        asked = httpx2.URL(client.get("/sign-in/provider?next=/jobs").headers["location"]).copy_merge_params(changes)
        return httpx2.post(asked, data={"sub": subject}).headers["location"]

    def signs_in(self, client, subject):
        return client.get(self.answer(client, subject))


@pytest.fixture(scope="module")
def running():
    with run_server_in_thread(require_nonce=True) as server:
        yield Provider(server)


@pytest.fixture
def company(running, monkeypatch):
    settings = {"ISSUER": running.address, "CLIENT_ID": "pusula", "CLIENT_SECRET": SECRET, "ROLES": json.dumps(ROLES)}
    for name, value in settings.items():
        monkeypatch.setenv(f"PUSULA_OIDC_{name}", value)
    return running


@contextmanager
def browser(cookies=None):
    """A client of a server that has just started with the present settings."""
    with open_workspace() as workspace:
        yield TestClient(create_app(workspace), "http://localhost", follow_redirects=False, cookies=cookies)


def add_local(name, role):
    with open_workspace() as workspace:
        accounts.add_account(workspace, accounts.NewAccount(name=name, role=role), PASSWORD)


def status(client):
    return client.get("/api/v1/experiments").status_code


def roles(pusula):
    return {each["name"]: each["role"] for each in pusula.json("account", "list")}


def test_with_a_provider_and_no_account_nobody_is_let_in(company, pusula):
    company.knows("guest", groups=["suppliers", "Platform"])
    company.knows("nobody")
    with browser() as client:
        assert status(client) == 401
        assert [company.signs_in(client, who).status_code for who in ("guest", "nobody")] == [403, 403]
        assert (status(client), roles(pusula)) == (401, {})


@pytest.mark.usefixtures("each_database")
def test_the_groups_give_the_highest_role_at_each_sign_in(company, pusula):
    with browser() as laptop, browser() as phone:
        company.knows("7", email="Ada@example.com", groups=["staff", "platform", "data"])
        assert company.signs_in(laptop, "7").headers["location"] == "/jobs"
        assert (roles(pusula), laptop.get("/settings").status_code) == ({"ada@example.com": "admin"}, 200)
        company.knows("7", email="married@example.com", groups="staff")
        company.signs_in(phone, "7")
        assert (roles(pusula), laptop.get("/settings").status_code) == ({"ada@example.com": "viewer"}, 403)
        company.knows("7", groups=[])
        assert (company.signs_in(phone, "7").status_code, status(phone), status(laptop)) == (403, 401, 401)


def test_a_name_at_the_provider_takes_over_no_account(company, pusula):
    add_local("ada@example.com", "admin")
    with browser() as client:
        for subject in ("a", "b"):
            company.knows(subject, email="ada@example.com", groups=["staff"])
            company.signs_in(client, subject)
        assert client.get("/settings").status_code == 403
        assert client.post("/sign-in", data={"name": "ada@example.com-2", "password": ""}).status_code == 401
    assert roles(pusula) == {"ada@example.com": "admin", "ada@example.com-2": "viewer", "ada@example.com-3": "viewer"}
    assert "single sign-on" in pusula.refuses("account", "role", "ada@example.com-2", "admin")


def test_an_answer_counts_only_in_its_own_browser_with_its_own_nonce_and_once(company):
    company.knows("ada", groups=["staff"])
    with browser() as client, browser() as other:
        answer = company.answer(client, "ada")
        other.get("/sign-in/provider")
        assert other.get(answer).status_code == 400
        assert other.get(company.answer(other, "ada", nonce="another")).status_code == 401
        assert status(other) == 401
        other.cookies.update(client.cookies)
        assert (client.get(answer).status_code, other.get(answer).status_code) == (303, 401)


def test_the_code_is_traded_with_the_verifier_of_its_challenge(company, monkeypatch):
    """This provider does not check PKCE, so the test does, as RFC 7636 says."""
    company.knows("ada", groups=["staff"])
    bodies = []
    send = provider.OAuth2Session.send
    monkeypatch.setattr(provider.OAuth2Session, "send", lambda *a, **k: bodies.append(a[1].body) or send(*a, **k))
    with browser() as client:
        address = client.get("/sign-in/provider?next=//other.example").headers["location"]
        reply = client.get(httpx2.post(address, data={"sub": "ada"}).headers["location"])
    asked = dict(parse_qsl(urlsplit(address).query))
    (traded,) = (dict(parse_qsl(body)) for body in bodies if body)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(traded["code_verifier"].encode()).digest()).decode()
    assert (asked["code_challenge_method"], f"{asked['code_challenge']}=") == ("S256", challenge)
    assert reply.headers["location"] == "/"


def test_groups_can_be_at_a_path(company, pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_OIDC_GROUPS_CLAIM", "realm_access.roles")
    company.knows("kim", groups=["platform"], realm_access={"roles": ["data"]})
    with browser() as client:
        company.signs_in(client, "kim")
    assert roles(pusula) == {"kim": "editor"}


def test_a_session_ends_after_its_hours_and_with_its_provider(company, monkeypatch):
    company.knows("ada", groups=["staff"])
    with browser() as client:
        company.signs_in(client, "ada")
        for hours, expected in ((8.1, 401), (7.9, 200)):
            monkeypatch.setattr("pusula.server.access.utc_now", lambda hours=hours: utc_now() + timedelta(hours=hours))
            assert status(client) == expected
    monkeypatch.setenv("PUSULA_OIDC_ISSUER", f"{company.address}/another")
    with browser(client.cookies) as later:
        assert status(later) == 401


def test_a_local_admin_gets_in_while_the_provider_is_down_and_no_other_password_works(company, pusula, monkeypatch):
    add_local("root", "admin")
    add_local("deniz", "editor")
    company.knows("ada", groups=["platform"])
    with browser() as earlier:
        company.signs_in(earlier, "ada")
        assert earlier.post("/sign-in", data={"name": "deniz", "password": PASSWORD}).status_code == 303
    assert "only admin with a password" in pusula.refuses("account", "remove", "root")
    monkeypatch.setenv("PUSULA_PASSWORDS", "admins")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PUSULA_OIDC_ISSUER", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with browser(earlier.cookies) as client:
            assert (status(client), client.get("/sign-in/provider").status_code) == (401, 502)
            tried = [client.post("/sign-in", data={"name": name, "password": PASSWORD}) for name in ("deniz", "root")]
            assert [reply.status_code for reply in tried] == [401, 303]
            assert SECRET not in client.get("/settings").raise_for_status().text


@pytest.mark.parametrize(
    ("name", "value"), [("ROLES", ""), ("ROLES", '{"a": "boss"}'), ("ISSUER", ""), ("ISSUER", "http://login.example")]
)
def test_a_server_does_not_start_with_faulty_settings(company, monkeypatch, name, value):
    monkeypatch.setenv(f"PUSULA_OIDC_{name}", value)
    with pytest.raises(InputError, match=f"PUSULA_OIDC_{name}"), open_workspace() as workspace:
        create_app(workspace)


def test_in_a_browser_with_a_wrong_state_a_changed_group_and_an_expired_token(company, monkeypatch):
    def sign_in(subject):
        visit.click("Continue with your company account")
        visit.page.locator("input[name=sub]").fill(subject)
        with visit.page.expect_navigation():
            visit.page.locator("input[name=sub]").press("Enter")

    monkeypatch.setenv("PUSULA_LOG_LEVEL", "debug")
    company.knows("ada", email="ada@example.com", groups=["platform"])
    with Path("log").open("w") as log, visiting("serve", "--no-worker", elsewhere=company.address, stderr=log) as visit:
        visit.look("/settings")
        visit.click("Continue with your company account")
        visit.page.goto(f"{visit.address}/sign-in/callback?state=wrong&code=1")
        visit.reads("not started in this browser")

        visit.open("/settings")
        sign_in("ada")
        visit.reads("ada@example.com", "Single sign-on", "No admin has a password")
        visit.look()
        company.knows("ada", groups=["staff"])
        visit.open("/account")
        visit.press("Sign out")
        sign_in("ada")
        visit.open("/account")
        visit.reads("with the role viewer")

        visit.press("Sign out")
        company.knows("ada", groups=["staff"], exp=int(utc_now().timestamp()) - 600)
        sign_in("ada")
        visit.reads("expired_token")
        assert visit.page.request.get(f"{visit.address}/api/v1/experiments").status == 401
    written = Path("log").read_text()
    assert ("expired_token" in written, SECRET in written) == (True, False)
