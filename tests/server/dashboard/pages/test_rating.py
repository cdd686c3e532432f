"""What a rater can do and see."""

import re
from collections import Counter

import pytest
from fastapi.testclient import TestClient

from pusula.actions.access import accounts
from pusula.actions.access.roles import Role
from pusula.server.app import create_app
from tests.judging import GRADES, comparison, drawn, load_search, result, write

PASSWORD = "a long password"


class Rater:
    def __init__(self, app, name):
        self.client = TestClient(app, "http://localhost")
        self.landing = self.client.post("/sign-in", data={"name": name, "password": PASSWORD})
        self.token = re.search(r'data-token="(\w+)"', self.landing.text)[1]

    def hand(self):
        return re.findall(r'data-pair="(\w+)"', self.client.get("/judge").text)

    def send(self, **fields):
        return self.client.post("/judge", data={"truth": "search", **fields}, headers={"X-CSRF-Token": self.token})


@pytest.fixture
def raters(pusula, workspace):
    load_search(pusula)
    pictures = [(item, "https://pictures.example/a.png") for _, item in GRADES if item.endswith("0")]
    pictures += [(item, "https://x.example; script-src *") for _, item in GRADES if item.endswith("1")]
    pusula("import", "items", write("items.csv", pictures, "item_id", "image_url"))
    drawn(pusula, 20)
    for name, role in (("ada", Role.ADMIN), ("ann", Role.RATER), ("bob", Role.RATER)):
        accounts.add_account(workspace, accounts.NewAccount(name=name, role=role), PASSWORD)
    app = create_app(workspace)
    return Rater(app, "ann"), Rater(app, "bob")


def test_a_rater_sees_pairs_and_nothing_else(raters):
    ann, _ = raters
    assert ann.landing.url.path == "/judge"
    assert not re.search(r"\b(old|new|rank|Leaderboard)\b", ann.landing.text)
    assert ann.landing.headers["content-security-policy"].endswith("img-src 'self' https://pictures.example")
    assert ann.client.post("/judge", data={"truth": "search", "do": "undo"}).status_code == 403
    assert ann.client.post("/sign-out", data={"csrf_token": ann.token}).url.path == "/sign-in"


def test_two_raters_share_the_work_and_some_pairs(each_database, raters, pusula):
    graded = Counter()
    for _ in range(3):
        for rater, hand in [(rater, rater.hand()) for rater in raters]:
            graded.update(hand)
            assert {rater.send(pair=pair, grade=len(graded) % 4).status_code for pair in hand * 2} == {204}
    assert Counter(graded.values()) == {1: 16, 2: 4}
    assert [rater.hand() for rater in raters] == [[], []]
    assert result(pusula)["raters"]["shared"] == 4
    assert pusula.json("leaderboard", "search")["evaluation"]["runs"]["new"]["unjudged"] == 190

    ann, _ = raters
    assert ann.send(pair=next(iter(graded)), grade=9).status_code == 422
    ann.send(do="undo")
    assert len(ann.hand()) == 1
    for each in pusula.json("imports", "list"):
        if each["kind"] == "labels":
            pusula("imports", "undo", each["id"])
    assert comparison(pusula)["unjudged"] == 210
