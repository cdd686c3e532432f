from pathlib import Path

from pusula.times import utc_now
from tests.openid_provider import CLIENT_SECRET
from tests.server.dashboard.browsing import visiting


def test_a_wrong_state_a_changed_group_and_an_expired_token(company, monkeypatch):
    def sign_in(subject):
        visit.click("Continue with your company account")
        visit.page.locator("input[name=subject]").fill(subject)
        visit.page.locator("input[name=subject]").press("Enter")
        visit.page.wait_for_url(f"{visit.address}/**")
        visit.page.context.clear_cookies(domain="localhost")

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
    assert ("expired_token" in written, CLIENT_SECRET in written) == (True, False)
