"""Drawing a round and judging it, in Chromium."""

from playwright.sync_api import expect

from tests.judging import GRADES, comparison, load_search, write
from tests.processes import eventually
from tests.server.dashboard.browsing import visiting

PICTURE = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><circle r='8'/></svg>"


def test_a_round_is_drawn_judged_with_keys_and_read(pusula):
    load_search(pusula)
    items = [(item, f"<b>{item}</b>", PICTURE) for _, item in GRADES]
    pusula("import", "items", write("items.csv", items, "item_id", "title", "image_url"))
    with visiting("serve", "--no-worker") as visit:
        page = visit.page
        card = page.locator(".pair:visible")
        visit.open("/leaderboard/labels?truth=search")
        visit.fill({"Guideline": "Read it <all>."})
        visit.press("Save for everyone")
        visit.fill({"Pairs": "30"})
        visit.press("Draw a round")
        visit.click("Judge the drawn pairs")
        visit.reads("Read it <all>.", "0 of 30 done", "<b>d0")
        assert card.locator("img").evaluate("each => each.decode().then(() => each.naturalWidth)") == 9
        visit.look()

        first = card.get_attribute("data-pair")
        for key in "0u":
            page.keyboard.press(key)
        expect(card).to_have_attribute("data-pair", first)
        page.keyboard.press("s")
        for done in range(2, 31):
            if done == 10:
                # An answer that the server never got is sent by the next page.
                page.route("**/judge", lambda route: route.fulfill(status=429))
            item = card.locator(".item h2").inner_text()[3:-4]
            page.keyboard.press(str(GRADES[item[1:4], item]))
            if done == 10:
                visit.reads("kept in this browser")
                page.goto("about:blank")
                page.unroute("**/judge")
                visit.open("/judge")
            visit.reads(f"{done} of 30 done")
        expect(page.locator("#finished")).to_be_visible()
        eventually(lambda: comparison(pusula)["sampled"] == 29)
        visit.press("Look again at those I skipped")
        expect(card).to_have_attribute("data-pair", first)
        card.get_by_role("button", name="Perfect").click()
        visit.click("See the result")
        visit.reads("new is better than old on nDCG@10")
        visit.look()
