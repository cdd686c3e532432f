"""Chromium on a real server."""

import os
import re
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.processes import LASTING, eventually, serving, serving_in_a_thread
from tests.samples import write

_SCROLLING = """[...document.querySelectorAll(".scroll:not(:has(.preview)), pre")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML.slice(0, 150))"""
# Only the rules about serious faults run. Only the violations come back, since the whole result is slow to send.
_AXE = """(only) => {
    const slight = axe._audit.rules.filter((rule) => ["minor", "moderate"].includes(rule.impact));
    const rules = Object.fromEntries(slight.map((rule) => [rule.id, {enabled: false}]));
    const chosen = only ? {runOnly: only} : {rules};
    const options = {...chosen, resultTypes: ["violations"], iframes: false, preload: false};
    return axe.run(options).then((found) => found.violations);
}"""
# What a narrow, dark screen can break: colours, scrolling, and names that it hides. The desktop gets every rule.
_PHONE_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "link-name", "button-name"]
# Chromium reads only one list, so this one also has what Playwright would turn off.
_UNWANTED_FEATURES = (
    # They use the network.
    "AutofillServerCommunication,DialMediaRouteProvider,HttpsUpgrades,MediaRouter,OptimizationHints,Translate",
    "AimEnabled,HttpsFirstBalancedModeAutoEnable,NetworkTimeServiceQuerying,PreconnectToSearch",
    # They get in the way of driving it.
    "AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose",
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning",
    # They draw the browser's own controls.
    "GlobalMediaControls,InitialWebUI,LensOverlay,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,WebUIOmniboxPopup",
    "WebUIReloadButton",
    # They start a process or a frame for each page, or hold back its first clicks.
    "PaintHolding,ProactivelySwapBrowsingInstance,RenderDocument,SpareRendererForSitePerProcess",
)
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-site-isolation-trials",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
]
# The charts' script, by its file's name. A server takes seconds to make it, so it goes from one home to the next.
_bundles = {}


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
        page.evaluate(Axe().axe_script)
        for width, scheme, rules in ((390, "dark", _PHONE_RULES), (1280, "light", None)):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(color_scheme=scheme)
            expect(page.locator(".chart:visible:not(.drawn)")).to_have_count(0, timeout=30_000)
            eventually(lambda width=width: page.evaluate("document.documentElement.scrollWidth") == width, 10)
            assert width > 400 or not (wide := page.evaluate(_SCROLLING)), (page.url, wide)
            found = page.evaluate(_AXE, rules)
            assert not found, [(page.url, each["id"], each["nodes"][0]["html"][:200]) for each in found]


@cache
def _chromium():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    playwright = LASTING.enter_context(sync_playwright())
    return LASTING.enter_context(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS))


@contextmanager
def new_page():
    """A page with no cookies and no history, in the one Chromium of this process."""
    with _chromium().new_context() as context:
        yield context.new_page()


@contextmanager
def _server(command, stderr):
    """Only a worker, the demo and a log need a process."""
    if command == ("serve", "--no-worker") and stderr is None:
        with serving_in_a_thread() as address:
            yield address
    else:
        with serving(*command, stderr=stderr) as (_, address):
            yield address


@contextmanager
def visiting(*command, elsewhere=None, stderr=None):
    """`elsewhere` is another server of the test's that the browser may be sent to."""
    home = Path(os.environ["PUSULA_HOME"])
    if command[0] == "serve":
        for name, script in _bundles.items():
            write(home / name, script)
    with _server(command, stderr) as address, new_page() as page:
        complaints, requests = [], []
        # Chromium also logs the status of a refused form.
        page.on("console", lambda said: "status of 4" in said.text or complaints.append(f"{page.url}: {said.text}"))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: requests.append(request.url))
        yield Visit(page, address)
    _bundles.update({path.name: path.read_bytes() for path in home.rglob("vega-*.js.gz")})
    assert not complaints, "\n".join(complaints)
    assert [url for url in requests if not url.startswith((address, "data:", elsewhere or address))] == []
