"""An admin's work, with a mail server and a webhook on loopback."""

import pytest
from playwright.sync_api import expect

from tests.postgres import postgresql_only
from tests.receivers import LOGIN, PASSWORD, certificate, mail_server
from tests.samples import spec_file, write
from tests.server.dashboard.browsing import visiting


@postgresql_only
@pytest.mark.usefixtures("each_database")
def test_a_failed_delivery_says_why_and_arrives_once_it_is_fixed(pusula, tmp_path, monkeypatch):
    files = certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    monkeypatch.setenv("PUSULA_PUBLIC_URL", "http://localhost")
    pusula("experiment", "apply", spec_file(owner="Search"))
    with mail_server("starttls", files) as mailbox, visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.open("/settings/subscriptions")
        visit.fill({"To": "team", "From": "pusula@example.com", "Mail server": "127.0.0.1", "Port": str(mailbox.port)})
        visit.fill({"Login": LOGIN, "Password": "not this one", "Only this owner": "Serch"})
        visit.press("Subscribe")
        visit.reads('To: "team" is not a mail address')
        visit.fill({"To": "team@example.com"})
        visit.press("Subscribe")
        visit.reads('No experiment has the owner "Serch". Did you mean Search?')
        visit.click("Edit")
        visit.fill({"Only this owner": ""})
        visit.press("Save")

        assert pusula.run("report", "--week", "2025-W11", "--send")[0] == 1
        visit.look("/reports")
        visit.reads("failed", "Did not reach 1 recipient.", where="table")
        visit.open("/jobs")
        visit.reads("the report for 2025-W11 to team@example.com", "answered 535")
        visit.open("/settings/subscriptions")
        visit.press("Test")
        visit.reads("answered 535", where=".said")
        visit.click("Edit")
        expect(page.get_by_label("Login")).to_have_value(LOGIN)
        visit.look()
        visit.fill({"Password": PASSWORD})
        visit.press("Save")
        visit.reads("1 unsent message is queued.")
        pusula("experiment", "decide", "feed", "--abandon", "--reason", "No traffic.")
        pusula("worker", "--once")
        ((to, mail),) = mailbox.messages
        assert (to, "Decided since this was written" in mail.get_body().get_content()) == (["team@example.com"], True)

        visit.look("/reports/2025-W11")
        visit.reads("Reached 1 recipient.", "feed (abandon)")
        # The report was written before the server had its port.
        link = page.frame_locator("iframe").get_by_role("link", name="feed").first
        link.evaluate("(each, to) => each.href = to + each.pathname", visit.address)
        link.click()
        expect(page).to_have_url(f"{visit.address}/experiments/feed")


def test_a_key_is_made_once_and_a_password_can_be_reset(pusula, monkeypatch):
    for name, role in (("ada", "admin"), ("deniz", "viewer")):
        with write("password", "the first password").open() as given:
            monkeypatch.setattr("sys.stdin", given)
            pusula("account", "add", name, "--role", role, "--password-stdin")
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.open("/settings")
        visit.fill({"Name": "ada", "Password": "the first password"})
        visit.press("Sign in")
        visit.fill({"What will use the key": "web-app"})
        page.get_by_role("button", name="Make the key").dblclick()
        visit.reads("pusula_ingest_", where=".secret")
        for step in (page.reload, page.go_back, page.go_forward):
            step()
        assert len(pusula.json("key", "list")) == 1

        visit.open("/settings")
        visit.fill({"Account name": "deniz", "Password": "the same name again", "Role": "editor"})
        visit.press("Add the account")
        visit.reads("There is already an account")
        expect(page.get_by_label("Role")).to_have_value("editor")
        page.reload()
        visit.fill({"Whose": "deniz", "New password": "the second password"})
        visit.press("Reset the password")
        visit.reads("deniz has a new password")
        visit.look()
        visit.open("/account")
        visit.press("Sign out")
        visit.fill({"Name": "deniz", "Password": "the second password"})
        visit.press("Sign in")
        visit.reads("An editor registers one")
