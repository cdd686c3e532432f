"""Chromium on a real server."""

import re
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.processes import eventually, serving

_SCROLLING = """[...document.querySelectorAll(".scroll:not(:has(.preview)), pre")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML.slice(0, 150))"""


class Visit:
    def __init__(self, page, address):
        self.page, self.address = page, address

    def click(self, name, role="link"):
        self.page.get_by_role(role, name=name).first.click()

    def open(self, path):
        assert self.page.goto(self.address + path).ok

    def fill(self, fields):
        """By the first words of each label."""
        for label, value in fields.items():
            control = self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}(?![a-z])")).first
            if control.evaluate("each => each.tagName") == "SELECT":
                control.select_option(label=value)
            else:
                control.set_checked(value) if isinstance(value, bool) else control.fill(value)

    def press(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=name, exact=True).first.click()

    def reads(self, *words, where="main"):
        for each in words:
            expect(self.page.locator(where).first).to_contain_text(each)

    def lacks(self, *words):
        for each in words:
            expect(self.page.locator("main")).not_to_contain_text(each)

    def upload(self, kind, path):
        self.open("/data")
        self.page.get_by_label("What it holds").select_option(label=kind)
        self.page.get_by_label("File").set_input_files(path)
        self.press("Preview")

    def look(self, path=None):
        """Every chart is drawn, nothing runs off a phone or a desktop, and axe finds nothing serious."""
        page = self.page
        assert path is None or page.goto(self.address + path).ok
        page.wait_for_load_state()
        for width, scheme in ((390, "dark"), (1280, "light")):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(color_scheme=scheme)
            expect(page.locator(".chart:visible:not(.drawn)")).to_have_count(0, timeout=30_000)
            eventually(lambda width=width: page.evaluate("document.documentElement.scrollWidth") == width, 10)
            assert width > 400 or not (wide := page.evaluate(_SCROLLING)), (page.url, wide)
            found = Axe().run(page, options={"resultTypes": ["violations"], "iframes": False, "preload": False})
            serious = [each for each in found.response["violations"] if each["impact"] in ("serious", "critical")]
            assert not serious, [(page.url, each["id"], each["nodes"][0]["html"][:200]) for each in serious]


@contextmanager
def visiting(*command):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with serving(*command) as (_, address), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        complaints, requests = [], []
        # Chromium also logs the status of a refused form.
        page.on("console", lambda said: "status of 4" in said.text or complaints.append(f"{page.url}: {said.text}"))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: requests.append(request.url))
        yield Visit(page, address)
    assert not complaints, "\n".join(complaints)
    assert [url for url in requests if not url.startswith((address, "data:"))] == []
