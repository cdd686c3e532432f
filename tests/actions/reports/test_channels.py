import io
import json

import pytest
from fastapi.testclient import TestClient

from pusula.actions.reports import chat
from pusula.actions.reports.channels import open_channel
from pusula.data.store.reports import Message
from pusula.server.app import create_app
from tests.receivers import LOGIN, PASSWORD, certificate, mail_server
from tests.samples import spec_file

LINE = "• <!channel> [çğş](http://x) <at>all</at> 日本語 " * 3


def message(lines):
    return Message(
        "S" * 180, "<p>x</p>", {"text": "\n".join([LINE] * lines), "brief": "\n".join([LINE] * (lines // 2))}
    )


@pytest.fixture
def api(workspace):
    return TestClient(create_app(workspace), "http://localhost/api/v1")


@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_mail_over_tls_gives_the_servers_reason(security, pusula, tmp_path, monkeypatch):
    files = certificate(tmp_path)
    with mail_server(security, files) as mailbox:

        def tested(password, *more):
            monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
            server = ("--host", "127.0.0.1", "--port", mailbox.port, "--security", security, "--login", LOGIN)
            pusula("subscription", "add-mail", "a+b@example.com", "--from", "p@example.com", *server, *more)
            return pusula.run("subscription", "test", 1)[:2]

        assert "certificate verify failed" in tested(PASSWORD)[1]
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        status, said = tested("wrong", "--replace", 1)
        assert (status, "answered 535 5.7.8 Authentication credentials invalid" in said) == (1, True)
        assert tested(PASSWORD, "--replace", 1) == (0, "The test reached a+b@example.com.\n")
        mailbox.refused = {"a+b@example.com"}
        assert "answered 451 Try again later" in tested(PASSWORD, "--replace", 1)[1]


@pytest.mark.parametrize("login", ["ada@example.com:secret", "ada:sec#ret", "ada:sec/ret", "ada:sec:ret"])
def test_a_login_that_would_break_its_url_is_refused(pusula, login):
    assert "%40" in pusula.refuses(
        "subscription", "add", f"mailtos://{login}@127.0.0.1?from=p@example.com&to=a@example.com"
    )


@pytest.mark.parametrize("form", ["url", "address"])
@pytest.mark.parametrize(("status", "words"), [(302, "It redirects"), (410, "channel_is_archived"), (307, None)])
def test_only_a_post_that_was_taken_has_arrived(hook, form, status, words):
    hook.status = status
    reason = open_channel(getattr(hook, form)).send(message(1), "", None, is_alert=False)
    assert len(hook.received) == (words is None)
    assert reason is None if words is None else words in reason and str(status) in reason and "secret" not in reason


@pytest.mark.parametrize("lines", [1, 300, 5000])
def test_messages_fit_slack_and_teams(hook, lines):
    for service in ("slack", "teams"):
        assert open_channel(f"{service}+{hook.address}").send(message(lines), "", "http://site", is_alert=True) is None
    slack, teams = hook.received
    assert hook.paths == ["/hooks/secret-token?sig=secret-signature"] * 2
    header, *sections, _ = (block["text"] for block in slack["blocks"])
    assert (len(header["text"]), len(slack["blocks"]) <= 50, "attachments" in slack) == (150, True, False)
    assert all(each["type"] == "plain_text" and 0 < len(each["text"]) <= 3000 for each in sections)
    blocks = teams["attachments"][0]["content"]["body"]
    assert (len(json.dumps(teams)) <= 28_000, [each["wrap"] for each in blocks]) == (True, [True, True])
    text = blocks[1]["text"]
    assert ("\n" in text.replace("\n\n", "").rstrip("…\n"), "](" in text, "<at>" in text) == (False, False, False)


def test_discords_limit_includes_the_title():
    content = open_channel(f"discord://{'1' * 18}/{'a' * 68}")._as_text(message(40))
    assert 1900 < len(content["title"]) + len(content["body"]) <= 2000
    assert chat.fitted(message(2), 10_000) == message(2).digest["text"]


@pytest.mark.usefixtures("each_database")
def test_a_changed_subscription_is_sent_what_it_was_owed(api, pusula, mailbox, hook):
    def state():
        report = api.get("/reports").json()["items"][0]
        return report["state"], report["sent"]

    mail = {"sender": "p@example.com", "host": "127.0.0.1", "port": mailbox.port, "security": "none"}
    pusula("report", "--week", "2025-W11")
    assert state() == ("not_sent", False)
    api.post("/subscriptions", json={"webhook": hook.address}).raise_for_status()
    hook.status = 302
    assert "It reached no one." in pusula.run("report", "--week", "2025-W11", "--send")[1]
    assert state() == ("failed", False)
    mailbox.refused = {"typo@example.com"}
    for second, after in (("typo@example.com", "partly_sent"), ("two@example.com", "sent")):
        api.put("/subscriptions/1", json={"mail": mail | {"to": ["one@example.com", second]}}).raise_for_status()
        pusula("worker", "--once")
        assert state() == (after, True)
    assert [to for to, _ in mailbox.messages] == [["one@example.com"], ["two@example.com"]]
    assert api.get("/job-runs?status=failed").json()["items"] == []


def test_a_report_gives_no_advice_on_what_is_decided_and_names_an_unknown_owner(pusula, tmp_path):
    pusula("experiment", "apply", spec_file(owner="Search"))
    assert "1 decision needed" in pusula("report", "--week", "2025-W11")
    pusula("experiment", "decide", "feed", "--keep-control", "--reason", "No gain.")
    assert "decision needed" not in pusula("report", "--week", "2025-W11")
    assert "Keep old: No gain." in (tmp_path / "pusula-2025-W11.md").read_text()
    assert 'No experiment has the owner "Serch"' in pusula("report", "--week", "2025-W11", "--owner", "Serch")


def test_mail_reaches_an_address_with_an_apostrophe_or_a_foreign_domain(pusula, mailbox):
    server = ("--host", "127.0.0.1", "--port", mailbox.port, "--security", "none", "--from", "d'a@example.com")
    pusula("subscription", "add-mail", "x.o'y@example.com", "ada@şirket.example", "b@example.com", *server)
    pusula("subscription", "test", 1)
    # The standard library encodes this domain alike.
    expected = ["x.o'y@example.com", f"ada@{'şirket.example'.encode('idna').decode()}", "b@example.com"]
    assert [to for (to,), _ in mailbox.messages] == expected
    assert mailbox.messages[0][1]["from"].addresses[0].addr_spec == "d'a@example.com"
    assert "ASCII" in pusula.refuses("subscription", "add-mail", "şule@example.com", *server)


@pytest.mark.parametrize("address", ["x.o'y@example.com", "a!b@example.com", "a{b}@example.com", "_a=b@example.com"])
def test_an_unusual_address_in_any_part_of_a_url_is_the_recipient(address):
    for url in (
        f"mailto://127.0.0.1/{address}?from=p@example.com",
        f"mailto://127.0.0.1?from=p@example.com&to={address}",
    ):
        assert open_channel(url).recipients == [address]


@pytest.mark.parametrize("other", ["şule@example.com", "team", "team@"])
def test_a_url_with_an_address_that_would_get_nothing_is_refused(pusula, mailbox, other):
    assert f'"{other}"' in pusula.refuses("subscription", "add", f"{mailbox.url}&to=ada@example.com,{other}")


@pytest.mark.usefixtures("each_database")
def test_sending_again_reaches_whoever_lacks_the_report_and_the_audit_log_names_nobody(pusula, api, mailbox):
    def send():
        api.post("/jobs/report/run", json={"subject": "2025-W11"})
        pusula("worker", "--once")
        return [to for (to,), _ in mailbox.messages]

    mailbox.refused.add("b@example.com")
    pusula("subscription", "add", f"{mailbox.url}&to=a@example.com,b@example.com")
    assert send() == ["a@example.com"]
    mailbox.refused.clear()
    assert send() == ["a@example.com", "b@example.com"]
    pusula("subscription", "add", f"{mailbox.url}&to=a@example.com,c@example.com", "--replace", 1)
    assert send() == ["a@example.com", "b@example.com", "c@example.com"]
    pusula("subscription", "remove", 1)
    log = pusula("audit-log")
    assert ("@example.com" in log, "1 added, 1 removed" in log) == (False, True)
