import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.processes import serving
from tests.samples import spec_file


def test_the_demo_shows_each_kind_of_verdict_in_a_home_of_its_own(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_DATABASE_URL", "not a database")
    first = pusula("demo", "--no-serve")
    assert first.endswith(pusula("demo", "--no-serve"))
    assert [path.name for path in Path("home").iterdir()] == ["demo"]

    monkeypatch.delenv("PUSULA_DATABASE_URL")
    monkeypatch.setenv("PUSULA_HOME", "home/demo")
    listed = pusula.json("experiment", "list")["items"]
    assert {each["key"]: (each["status"], each["verdict"]["state"]) for each in listed} == {
        "best-sellers": ("stopped", "reversal"),
        "nightly-refit": ("stopped", "reversal"),
        "slow-model": ("stopped", "reversal"),
        "new-app": ("stopped", "invalid"),
        "simpler-model": ("running", "inconclusive"),
        "similar-items": ("stopped", "agree"),
    }
    assert listed[0]["verdict"]["harmed_guardrails"] == ["saves_per_user"]
    causes = [pusula.json("analyze", each["key"])["causes"][0]["code"] for each in listed[:3]]
    assert causes == ["popularity_bias", "leakage", "serving_mismatch"]
    assert pusula.json("track-record")["records"][0]["best"] == "MRR@10"
    for command in (["analyze", "best-sellers"], ["leaderboard", "holdout"], ["plan", "--lift", "5%"]):
        assert pusula(*command).startswith("Simulated data.")


def test_the_demo_never_writes_into_real_data(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_HOME", "demo")
    pusula("experiment", "apply", spec_file())
    monkeypatch.setenv("PUSULA_HOME", ".")
    assert "holds real data" in pusula.refuses("demo", "--no-serve")


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_an_analyst_finds_the_reversal_in_a_browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with serving("demo") as (_, address), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        page.locator(".listings a").first.click()
        expect(page.locator(".verdict")).to_contain_text("popularity beat item-knn offline")
        expect(page.get_by_text("Simulated data")).to_be_visible()
        expect(page.locator(".verdict")).to_contain_text("Likeliest cause: popularity bias")
        page.get_by_text("Examples: where").click()
        expect(page.locator(".example").first).to_contain_text("Ground truth")
        offline, online = (page.locator(".columns .card").nth(n).bounding_box() for n in (0, 1))
        assert (offline["y"], offline["x"] < online["x"]) == (online["y"], True)
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.get_by_role("link", name="Track record").click()
        expect(page.get_by_text("MRR@10 is the offline metric to trust")).to_be_visible()
    assert complaints == []
    assert all(url.startswith(address) for url in requests)
