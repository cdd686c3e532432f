"""People's paths through the dashboard, in Chromium."""

import csv
import io

from playwright.sync_api import expect

from tests.processes import eventually
from tests.samples import OFFLINE, load_events, load_offline, spec_file, traffic, write
from tests.server.dashboard.browsing import visiting


def test_an_analyst_goes_from_the_overview_to_a_cause_an_example_and_an_export(demo, monkeypatch):
    monkeypatch.setenv("PUSULA_HOME", str(demo / "home"))
    with visiting("demo") as visit:
        page = visit.page
        visit.look("/")
        expect(page.get_by_text("Simulated data")).to_be_visible()
        visit.click("Best-sellers on the home page")
        expect(page.locator(".verdict")).to_contain_text("popularity beat item-knn offline")
        visit.look()
        offline, online = (page.locator(".columns .card").nth(n).bounding_box() for n in (0, 1))
        assert (offline["y"], offline["x"] < online["x"]) == (online["y"], True)
        visit.click("popularity bias")
        expect(page.get_by_text("Popularity bias is the likeliest cause")).to_be_visible()
        expect(page.locator(".lists").first).to_contain_text("Ground truth")
        visit.look()
        page.get_by_text("checks saw").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").last.click()
        assert len(list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))) == 16
        for name in (
            "Where",
            "Segments",
            "Health and data",
            "Definition",
            "Track record",
            "What was shipped",
            "Leaderboard",
            "What to test",
            "One query",
            "Glossary",
            "Reports",
        ):
            visit.click(name)
            visit.look()
        visit.click("do not ship")
        # One chart for each of the demo's six reversals.
        expect(page.frame_locator("iframe").get_by_role("img")).to_have_count(6)
        visit.look("/product?by=model")
        visit.click("Explore this period")
        page.get_by_label("Break down by").fill("habit")
        visit.click("Explore", "button")
        expect(page.locator(".verdict")).to_contain_text("By habit, ctr runs from", timeout=60_000)
        visit.look()
        for path in ("/jobs", "/docs", "/settings", "/settings/subscriptions", "/settings/audit-log"):
            visit.look(path)


def test_an_engineer_registers_uploads_and_reads_the_result(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_WORKER_SECONDS", "0.3")
    load_offline(pusula, old=0.3, new=0.6)
    log = traffic(rates=(0.3, 0.15)).rename(columns={"user_id": "Müşteri"})
    file = write("events.csv", log.to_csv(sep=";", index=False) + "never;u1;1;home;feed;a;1;click;1;\n")
    with visiting("serve") as visit:
        page = visit.page
        visit.look("/")
        visit.click("Register an experiment")
        fields = {"Key": "feed", "Start": "2025-03-03", "End": "2025-03-17", "Ground truth": "march"}
        fields |= {"Control name": "a", "Control model": "old", "Variant 2 name": "b", "Variant 2 model": "new"}
        for label, value in (fields | {"Offline metric": OFFLINE["metric"], "Online metric": "ctrr"}).items():
            page.locator("label", has_text=label).first.locator("input").fill(value)
        expect(page.locator("#checks")).to_contain_text("Did you mean ctr?")
        page.get_by_label("Online metric").first.fill("ctr")
        expect(page.locator("#checks")).to_contain_text("truth: march")
        visit.look()
        visit.click("Register", "button")

        visit.look("/data")
        page.get_by_label("File").set_input_files(file)
        visit.click("Preview", "button")
        page.get_by_label("user_id (needed)").fill("Müşteri")
        page.get_by_label("Set bad rows aside").check()
        visit.look()
        visit.click("Import", "button")
        expect(page.locator("main")).to_contain_text(f"{len(log):,}")
        visit.look()
        visit.look(f"/data/imports/{pusula.json('imports', 'list')[0]['id']}")
        expect(page.locator("table")).to_contain_text("never")

        eventually(lambda: "but lost online" in page.goto(f"{visit.address}/experiments/feed").text())
        page.get_by_label("Decision").select_option(index=1)
        page.get_by_label("Reason").fill("Users clicked less.")
        visit.click("Record the decision", "button")
        expect(page.locator("main")).to_contain_text("Users clicked less.")


def test_odd_names_and_twelve_variants_break_no_page(pusula):
    key, long = '<img src=x onerror="alert(1)"> İğüş?#%', "W" * 200
    names = [long, "<script>alert(1)<\\script>", "çÇğĞıİöÖşŞüÜ", "'; datum.x", *"efghijkl"]
    load_offline(pusula, **{long: 0.3, names[1]: 0.6})
    variants = [{"name": name, "model": name} for name in names]
    pusula(
        "import", "users", write("u.csv", f"user,{long}\n" + "".join(f"u{n},{'xy'[n % 2] * 200}\n" for n in range(900)))
    )
    pusula(
        "experiment",
        "apply",
        spec_file(key=key, title=long, owner=long, variants=variants, offline=OFFLINE, segments=[long]),
    )
    log = traffic(users=1500, rates=(0.3, 0.1, *[0.2] * 10), days=(0, 14))
    load_events(
        pusula, log.assign(experiment=key, variant=log.variant.map(dict(zip("abcdefghijkl", names, strict=True))))
    )
    pusula("worker", "--once")
    with visiting("serve", "--no-worker") as visit:
        visit.look("/")
        visit.click(long)
        expect(visit.page.locator("main")).to_contain_text(key)
        visit.look()
        for name in ("Why", "Segments", "Health and data", "Leaderboard", "Jobs"):
            visit.click(name)
            visit.look()


def test_an_admin_sets_up_access_subscribes_and_runs_a_job(pusula, hook):
    password = "a long enough password"
    load_events(pusula, traffic(users=5))
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.look("/settings")
        page.get_by_label("Account name").fill("ada")
        page.get_by_label("Password").fill(password)
        visit.click("Add the account", "button")
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill(password)
        visit.look()
        visit.click("Sign in", "button")

        visit.click("Settings")
        page.get_by_label("What will use the key").fill("web-app")
        visit.click("Make the key", "button")
        expect(page.locator("main")).to_contain_text("pusula_")
        visit.look()
        visit.click("Subscriptions")
        visit.click("Webhook")
        page.get_by_label("Where to").fill(hook.address)
        visit.click("Subscribe", "button")
        expect(page.locator("main")).to_contain_text("webhook at 127.0.0.1")
        assert "secret-token" not in page.content()

        visit.click("Jobs")
        page.get_by_role("row", name="Archive a finished week").get_by_role("button", name="Run now").click()
        expect(page.locator("main")).to_contain_text("queued")
        pusula("worker", "--once")
        assert [each["title"].startswith("A quiet week") for each in hook.received] == [True]
        assert "pusula_" in page.request.get(f"{visit.address}/metrics").text()

        visit.look("/data/imports/1")
        page.get_by_text("Undo this import").click()
        visit.click("Remove its rows", "button")
        expect(page.locator("main")).to_contain_text("was undone")
        visit.look("/account")
        visit.click("Sign out", "button")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
