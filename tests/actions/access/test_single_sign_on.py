"""Against an OpenID provider on loopback."""

import socket
from contextlib import contextmanager
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from pusula.actions.access import accounts
from pusula.data.workspace import open_workspace
from pusula.errors import InputError
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.openid_provider import CLIENT_SECRET

PASSWORD = "a long enough password"


@contextmanager
def browser(cookies=None):
    """A client of a server that has just started with the present settings."""
    with open_workspace() as workspace:
        yield TestClient(create_app(workspace), "http://127.0.0.1", follow_redirects=False, cookies=cookies)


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


def test_a_viewer_who_is_also_a_rater_reads_and_judges(company, pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_OIDC_ROLES", '{"staff": "viewer", "panel": "rater"}')
    expected = {"staff": (200, 403), "panel": (403, 200), "staff panel": (200, 200)}
    with browser() as client:
        for groups, statuses in expected.items():
            company.knows("7", email="ada@example.com", groups=groups.split())
            company.signs_in(client, "7")
            assert (status(client), client.get("/judge").status_code) == statuses
    assert roles(pusula) == {"ada@example.com": "reviewer"}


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


def test_a_code_needs_its_own_verifier_and_leads_to_no_other_site(company):
    company.knows("ada", groups=["staff"])
    with browser() as client:
        assert client.get(company.answer(client, "ada", code_challenge="x" * 43)).status_code == 401
        assert client.get(company.answer(client, "ada", next_page="//other.example")).headers["location"] == "/"


@pytest.mark.parametrize("claim", [{"iss": "https://other.example"}, {"exp": 1}, {"azp": "another client"}])
def test_a_token_of_another_issuer_time_or_client_is_refused(company, claim):
    company.knows("ada", groups=["staff"], **claim)
    with browser() as client:
        assert (company.signs_in(client, "ada").status_code, status(client)) == (401, 401)


def test_groups_can_be_at_a_path_and_outside_the_id_token(company, pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_OIDC_GROUPS_CLAIM", "realm_access.roles")
    company.knows("kim", groups=["platform"], realm_access={"roles": ["data"]}, only_on_request=["realm_access"])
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
            assert CLIENT_SECRET not in client.get("/settings").raise_for_status().text


@pytest.mark.parametrize(
    ("name", "value"), [("ROLES", ""), ("ROLES", '{"a": "boss"}'), ("ISSUER", ""), ("ISSUER", "http://login.example")]
)
def test_a_server_does_not_start_with_faulty_settings(company, monkeypatch, name, value):
    monkeypatch.setenv(f"PUSULA_OIDC_{name}", value)
    with pytest.raises(InputError, match=f"PUSULA_OIDC_{name}"), open_workspace() as workspace:
        create_app(workspace)


def test_the_log_has_the_groups_of_someone_who_is_refused(company, caplog):
    caplog.set_level("WARNING", logger="pusula")
    company.knows("guest", groups=["/platform"])
    with browser() as client:
        company.signs_in(client, "guest")
    assert [(each.person, each.groups) for each in caplog.records if hasattr(each, "groups")] == [
        ("guest", ["/platform"])
    ]
