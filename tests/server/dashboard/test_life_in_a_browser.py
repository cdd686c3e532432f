"""An experiment's life, and mistakes in it, with no file and no command."""

import csv
import io
import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.postgres import postgresql_only
from tests.samples import OFFLINE, TWO, analyse, load_events, load_offline, spec_file, traffic, write
from tests.server.dashboard.browsing import visiting


@postgresql_only
@pytest.mark.usefixtures("each_database")
def test_register_start_ramp_amend_stop_and_resume(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.open("/")
        visit.click("Register one")
        visit.fill({"Key": "feed", "Control model": "old", "Variant 2 model": "new", "Offline metric": "MRR"})
        visit.fill({"Control weight": "0,5", "Variant 2 weight": "50%", "Margin": "150", "Surfaces": "home, search"})
        visit.press("Define a metric")
        visit.fill(
            {"Name": "spent", "Type": "Mean: a total for each user", "Of": "value(save)", "Only where": "surface=home"}
        )
        visit.press("Register")
        visit.reads("Ground truth: The other offline fields need one.", "Margin, in %: It must be less than 100%.")
        expect(page.get_by_label("Control weight")).to_have_value("0,5")
        visit.look()
        visit.fill({"Ground truth": "march", "Margin": "0,5", "Guardrails": "spent"})
        page.get_by_role("button", name="Register").dblclick()
        visit.reads("feed is registered.", "Draft")
        spec = pusula.json("experiment", "show", "feed")["spec"]
        assert ([each["weight"] for each in spec["variants"]], spec["online"]["margin"]) == ([50, 50], 0.005)
        assert (spec["surface"], spec["metrics"]["spent"]["where"]) == (["home", "search"], {"surface": ["home"]})

        pusula("worker", "--once")
        visit.open("/")
        visit.reads("Not started")
        visit.lacks("Offline wins not confirmed")
        visit.click("feed")
        visit.press("Start now")
        visit.reads("It has started.", "Running", "This result is out of date.", "No worker is running")

        visit.click("Edit")
        visit.fill({"Variant 2 weight": "150", "Online metric": "save_rate", "Days to leave out": "2025-03-04"})
        visit.press("Save")
        visit.reads("this needs a reason", "Online metric: ctr → save_rate")
        visit.lacks("--amend")
        visit.look()
        visit.fill({"Reason for the change": "Saves are the goal.", "Start": "2025-03-03"})
        visit.press("Save")
        visit.reads("Saved. New phase", "Saves are the goal.")

        visit.click("Stop…")
        visit.look()
        visit.press("Stop the experiment")
        visit.reads("It is stopped")
        visit.click("Definition")
        visit.fill({"Reason": "The wrong tab."})
        visit.press("Resume the experiment")
        visit.reads("is taken back", "Running")
        visit.click("Definition")
        with page.expect_download() as download:
            visit.click("Download it as a file")
        assert "feed is unchanged" in pusula("experiment", "apply", download.value.path())


@postgresql_only
@pytest.mark.usefixtures("each_database")
def test_an_old_result_keeps_its_names_and_a_decision_asks_first(pusula):
    load_offline(pusula, old=0.3, new=0.6, third=0.4)
    variants = [*TWO, {"name": "c", "model": "third"}]
    pusula("experiment", "apply", spec_file(offline=OFFLINE, variants=variants, owner="Search"))
    pusula("experiment", "apply", spec_file(key="other", owner="Ads"))
    load_events(pusula, traffic(users=900, rates=(0.3, 0.15, 0.3)))
    pusula("job", "run", "analysis")
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.open("/experiments/feed")
        visit.fill({"Variant": "third", "Against": "new"})
        visit.press("Show")
        visit.reads("Over time: ctr, third against new")

        visit.fill({"Decision": "Ship new (b)", "Reason": "It won offline."})
        visit.press("Record the decision")
        visit.reads("Nothing is recorded yet. new lost to")
        visit.look()
        pusula("experiment", "decide", "feed", "--keep-control", "--reason", "Fewer clicks.")
        visit.fill({"I have read that": True})
        visit.press("Record the decision")
        visit.reads("Nothing was saved", "Decided (keep old): Fewer clicks.")
        expect(page.get_by_label("Reason")).to_have_value("It won offline.")
        page.reload()
        visit.reads("Keep old: Fewer clicks.")

        visit.click("Edit")
        visit.fill({"Variant 2 name": "b2", "Online metric": "save_rate", "Reason for the change": "A typo."})
        pusula("experiment", "apply", spec_file(offline=OFFLINE, variants=variants, owner="Ranking"))
        visit.press("Save")
        visit.reads("Nothing was saved", "Owner: Search → Ranking")
        visit.press("Save")
        visit.reads("This result is out of date.", "lift in ctr", "Ranking")
        visit.look("/?owner=Ranking")
        visit.reads("Online: ctr", "Out of date", "Keep old: Fewer clicks.", "1 of 1 experiment")
        expect(page.locator(".counts b")).to_have_text(["1"])
        (row,) = csv.DictReader(
            io.StringIO(page.request.get(f"{page.url}&export=experiments").body().decode("utf-8-sig"))
        )
        assert (row["decision"], row["reason"], row["online_metric"]) == ("keep_control", "Fewer clicks.", "ctr")


@postgresql_only
@pytest.mark.usefixtures("each_database")
def test_every_upload_can_be_taken_back(pusula):
    pusula("experiment", "apply", spec_file(end=None, test="sequential"))
    judged = [{"who": {"id": "u1"}, "film": {"sku": "a"}, "score": 0}]
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        visit.upload("Ground truth", write("truth.json", json.dumps(judged)))
        assert {"who.id", "film.sku"} < set(
            page.locator("#sources option").evaluate_all("all => all.map(each => each.value)")
        )
        visit.fill({"Name": "march", "query_id": "who.id", "item_id": "film.sku", "score": True, "Encoding": "klingon"})
        page.get_by_label("Training side").set_input_files(write("train.csv", "who.id,film.sku\nu1,b\n"))
        visit.press("Import")
        visit.reads('Unknown encoding "klingon"', "train.csv is attached")
        visit.fill({"Encoding": ""})
        visit.press("Preview again")
        visit.look()
        page.get_by_role("button", name="Import", exact=True).dblclick()
        visit.reads("Added 2 rows (march@1)", "Training side", "Version 1")
        visit.lacks("No item is relevant")
        for step in (page.reload, page.go_back, page.go_back):
            step()
            visit.lacks("Not found")
        assert len(pusula.json("imports", "list")) == 1

        visit.upload(
            "Outcomes",
            write("outcomes.csv", pd.DataFrame({"user_id": ["u", "v"], "variant": ["a", "b"], "bought": [0, 1]})),
        )
        visit.fill({"Experiment": "feed"})
        visit.press("Import")
        visit.reads("Nothing is stored yet. feed is running, and outcomes end it.")
        visit.fill({"Use these outcomes": True})
        visit.press("Import")
        assignment = f"{visit.address}/api/v1/experiments/feed/assignment?user_id=u"
        assert not page.request.get(assignment).json()["in_experiment"]
        page.get_by_text("Undo this import").click()
        visit.look()
        visit.press("Withdraw it")
        visit.reads("feed is now running.")
        assert page.request.get(assignment).json()["in_experiment"]

        def post(first, count):
            clicks = [
                {"timestamp": "2025-03-04", "user_id": f"u{n}", "type": "click"} for n in range(first, first + count)
            ]
            assert page.request.post(f"{visit.address}/api/v1/events", data={"events": clicks}).ok

        post(0, 6)
        visit.open("/data/imports/3")
        post(6, 500)
        page.get_by_text("Undo this import").click()
        visit.press("Remove its rows")
        visit.reads("now has 506 rows, and not the 6 that you saw. Nothing was removed.", "Its 506 rows")
        visit.press("Remove its rows")
        visit.reads("506 rows were removed.")


def test_a_leaderboard_and_a_query_take_any_metric(pusula):
    pusula(
        "import", "truth", "march", write("t.csv", "user,item\n" + "".join(f"u{n},i15\nu{n},lost\n" for n in range(30)))
    )
    for model, first in (("deep", 1), ("none", 16)):
        lists = [(f"u{n}", f"i{first + rank}", rank + 1) for n in range(30) for rank in range(20 if n else 3)]
        pusula(
            "import",
            "run",
            model,
            write("r.csv", pd.DataFrame(lists, columns=["user", "item", "rank"])),
            "--truth",
            "march",
        )
    pusula("worker", "--once")
    with visiting("serve", "--no-worker") as visit:
        visit.open("/leaderboard")
        visit.fill({"Metric, at any k": "recall@17"})
        visit.press("Show")
        visit.reads("deep wins on R@17, clearly ahead of none.", "Against deep, on R@17")
        visit.look()
        visit.open("/leaderboard/query?truth=march&run=deep&query=u1")
        visit.reads("further down the list: i15 (rank 15).", "not in the list: lost.")
        visit.fill({"Metrics": "RBP(p=0.9), MRR", "k": "15"})
        visit.press("Show")
        visit.reads("at rank 15", "MRR@15", "0.06667")
        visit.look()


def test_a_decision_opens_at_its_confirmation_and_a_refusal_at_its_reason(pusula):
    analyse(pusula, traffic(rates=(0.3, 0.1)), surface="all")
    with visiting("serve", "--no-worker") as visit:
        visit.open("/experiments/feed#decision")
        visit.fill({"Decision": "Ship new (b)", "Reason": "It is cheaper."})
        visit.press("Record the decision")
        expect(visit.page.get_by_role("alert")).to_be_in_viewport()
        visit.fill({"I have read that": True})
        visit.press("Record the decision")
        expect(visit.page.locator(".said")).to_be_in_viewport()
        visit.reads("Ship new: It is cheaper.", where=".said")
