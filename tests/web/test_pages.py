import re

import pytest
from fastapi.testclient import TestClient

from pusula.web.app import create_app
from pusula_jobs.worker import Worker
from tests.samples import OFFLINE, TWO, load_events, load_offline, spec_file, traffic, write


@pytest.fixture
def site(workspace):
    return TestClient(create_app(workspace), "http://127.0.0.1")


def test_an_empty_installation_shows_the_next_command_and_errors_are_pages(site):
    assert "pusula experiment apply" in site.get("/").text
    reply = site.get("/experiments/nothing")
    assert (reply.status_code, "<h1>Not found</h1>" in reply.text) == (404, True)


def test_disagreements_come_first_and_every_kind_of_experiment_has_a_page(site, pusula, workspace):
    load_offline(pusula, old=0.3, new=0.6)
    kinds = {
        "1-agree": ((0.15, 0.25), {}),
        "2-unconfirmed": ((0.2, 0.2), {}),
        "3-invalid": ((0.2, 0.2), {"variants": [*TWO, {"name": "c"}]}),
        "4-reversal": ((0.25, 0.15), {}),
        "5-no-offline": ((0.2, 0.2, 0.3), {"variants": [*TWO, {"name": "c"}], "offline": None}),
        "6-draft": (None, {"start": None, "end": None, "offline": None}),
        "7-broken": (None, {"online": {"metric": "ctrr"}}),
    }
    pusula("import", "users", write("u.csv", "user,plan\nu1,free\n1-agreeu2,paid\n"))
    for key, (rates, fields) in kinds.items():
        pusula("experiment", "apply", spec_file(**{"key": key, "offline": OFFLINE, "segments": ["plan"], **fields}))
        if rates:
            log = traffic(seed=1, rates=rates, days=(0, 14))
            load_events(pusula, log.assign(experiment=key, user_id=key + log.user_id))
    assert "Not analysed yet" in site.get("/experiments/1-agree").text
    Worker(workspace).tick()

    order = re.findall(r'href="/experiments/(\d)', site.get("/").text)
    assert order == list("4235176")
    pages = {key: site.get(f"/experiments/{key}").raise_for_status().text for key in kinds}
    assert "Did you mean ctr?" in pages["7-broken"]
    assert "do not act on these numbers" in pages["3-invalid"]
    assert "No offline result" in pages["5-no-offline"]
    assert "<circle" not in pages["6-draft"]


def test_names_stay_text(site, pusula, workspace):
    name = '<img src=x onerror="alert(1)"> ş? #1 %'
    pusula("experiment", "apply", spec_file(key=name, title=name, owner=name, variants=[{"name": name}, {"name": "b"}]))
    Worker(workspace).tick()
    overview = site.get("/").text
    page = site.get(re.search(r'href="(/experiments/[^"]+)"', overview)[1]).raise_for_status().text
    for text in (overview, page):
        assert "<img src=x" not in text
        assert "&lt;img src=x" in text
