"""Segment's and GrowthBook's own browser SDKs, in Chromium, on a page of another origin. Every host is loopback."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from pusula.times import to_micros
from tests.processes import eventually, serving_in_a_thread
from tests.samples import copied, spec_file, write
from tests.server.dashboard.browsing import new_page

MODULES = Path(__file__).parent / "browser" / "node_modules"


@contextmanager
def shop(pusula, monkeypatch):
    """Yields a page of the shop, and Pusula's address and an ingest key."""
    if not MODULES.is_dir():
        pytest.skip("it needs make sdks")
    shutil.copytree(MODULES / "@segment/analytics-next/dist/umd", "shop")
    shutil.copy(MODULES / "@growthbook/growthbook/dist/bundles/index.min.js", "shop/growthbook.js")
    write(
        "shop/index.html",
        '<!doctype html><title>Shop</title><script src="index.js"></script><script src="growthbook.js"></script>',
    )
    monkeypatch.setenv("PUSULA_ADMIN_PASSWORD", "a long enough password")
    pusula("account", "ensure", "ada")
    requests = []
    with (
        ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path("shop").resolve())
        ) as site,
        serving_in_a_thread() as address,
        new_page() as page,
    ):
        Thread(target=site.serve_forever, daemon=True).start()
        page.route(
            lambda url: not url.startswith("http://127.0.0.1:"),
            lambda route: (requests.append(route.request.url), route.abort()),
        )
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        yield page, {"address": address, "key": pusula.key("ingest")}
        site.shutdown()
    assert requests == []


@pytest.mark.parametrize("delivery", [None, {"strategy": "batching", "config": {"size": 2, "timeout": 200}}])
def test_segments_sdk_delivers_from_a_device_with_a_slow_clock(pusula, workspace, monkeypatch, delivery):
    script = """async ({address, key, delivery}) => {
        const own = {apiHost: address.replace("http://", "") + "/v1", protocol: "http"};
        own.deliveryStrategy = delivery ?? undefined;
        const options = {integrations: {"Segment.io": own}};
        const analytics = AnalyticsNext.AnalyticsBrowser.load({writeKey: key, cdnURL: address}, options);
        await analytics.page();
        const products = [{product_id: "a"}, {product_id: "b"}];
        await analytics.track("Product List Viewed", {list_id: "home", products});
        await analytics.identify("ann");
        await analytics.track("Product Clicked", {product_id: "b"});
        await analytics.track("Products Searched", {query: {text: "lamp"}});
    }"""
    with shop(pusula, monkeypatch) as (page, pusulas):
        page.clock.set_system_time(datetime.now(UTC) - timedelta(minutes=5))
        page.evaluate(script, pusulas | {"delivery": delivery})
        eventually(lambda: page.wait_for_timeout(100) or len(copied(workspace, "SELECT 1 FROM events")) == 5, 30)
    found = copied(workspace, "SELECT user_id, type, item_id, timestamp FROM events ORDER BY 2, 3")
    kinds = [("Products Searched", None), ("click", "b"), ("impression", "a"), ("impression", "b"), ("visit", None)]
    assert [row[:3] for row in found] == [("ann", *each) for each in kinds]
    assert min(row[3] for row in found) > to_micros(datetime.now(UTC) - timedelta(minutes=2))


def test_a_long_lived_growthbook_client_learns_of_new_weights_and_of_a_stop(pusula, monkeypatch):
    def weighted(*weights):
        return spec_file(end=None, variants=[{"name": n, "weight": w} for n, w in zip("ab", weights, strict=True)])

    script = """async ({address, key}) => {
        window.flags = new growthbook.GrowthBook({apiHost: address, clientKey: key, attributes: {id: "u1"}});
        await flags.init({streaming: true});
    }"""
    pusula("experiment", "apply", weighted(1, 0))
    with shop(pusula, monkeypatch) as (page, pusulas):

        def reads():
            return page.evaluate("[flags.evalFeature('feed').value, flags.evalFeature('feed').source]")

        page.evaluate(script, pusulas)
        assert reads() == ["a", "experiment"]
        pusula("experiment", "apply", weighted(0, 1))
        eventually(lambda: reads() == ["b", "experiment"], 20)
        pusula("experiment", "stop", "feed")
        eventually(lambda: reads() == ["a", "defaultValue"], 20)
