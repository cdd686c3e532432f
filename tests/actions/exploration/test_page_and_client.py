import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pandas.testing import assert_frame_equal
from pytest import approx

import pusula as library
from pusula.server.app import create_app
from tests.processes import serving_in_a_thread
from tests.samples import OFFLINE, analyse, event, load_events, load_offline, row, run_jobs, traffic

ODD = "<b>it's</b>"


@pytest.fixture
def analysis(pusula):
    load_offline(pusula, old=0.3, new=0.6)
    log = traffic(rates=(0.3, 0.2))
    log["platform"] = np.where(log.user_id < "u3", "ios", ODD)
    return analyse(pusula, log, offline=OFFLINE, segments=["platform"])


def test_the_page_asks_a_worker_and_keeps_the_answer(analysis, pusula, workspace):
    site = TestClient(create_app(workspace), "http://127.0.0.1")
    form = {"experiment": "feed", "metric": ["ctr", "value(save)/user\r\n"], "by": "platform", "where": "position<=2"}
    waiting = site.post("/explore", data=form)
    assert ("Waiting for a worker" in waiting.text, "No worker is running" in waiting.text) == (True, True)
    run_jobs(workspace, "exploration")
    address = str(waiting.url).removesuffix("#answer")
    page = site.get(address).text
    assert ("Exploratory" in page, "&lt;b&gt;it" in page, ODD in page, "has changed" in page) == (
        True,
        True,
        False,
        False,
    )
    asked = pusula.json("explore", "feed", "-mctr", "-mvalue(save)/user", "--by=platform", "--where=position<=2")
    exported = site.get(f"{address}&export=exploration&format=json").json()["rows"]
    assert [each["lift"] for each in exported] == approx([each["lift"] for each in asked["rows"]])
    assert "Waiting" not in site.post("/explore", data=form).text

    load_events(pusula, [event("u1", "click", days=3)])
    assert "has changed since this answer" in site.get(address).text
    pusula("erase-user", "u1")
    assert "no kept answer" in site.get(address).text


def test_a_mistake_on_the_page_keeps_what_was_typed_and_fails_no_job(analysis, workspace):
    site = TestClient(create_app(workspace), "http://127.0.0.1")
    refused = site.post("/explore", data={"metric": "ctr", "where": "platform is ios"})
    assert (refused.status_code, "is not a condition" in refused.text, ">platform is ios<" in refused.text) == (
        422,
        True,
        True,
    )
    address = site.post("/explore", data={"metric": "ctr", "by": "platfrom"}).url
    run_jobs(workspace, "exploration")
    assert "Did you mean platform?" in site.get(str(address)).text
    assert site.get("/api/v1/job-runs?status=failed").json()["items"] == []


def test_a_home_and_a_server_give_the_same_tables(analysis, pusula):
    def tables(client):
        found = client.analysis("feed")
        explored = client.explore("feed", metrics=["ctr"], where={"platform": {"not": "web"}}, by="surface")
        return found, [
            client.experiments(),
            found.online,
            found.offline,
            found.causes,
            found.by_day,
            found.segments,
            explored,
        ]

    with serving_in_a_thread() as address, pytest.warns(UserWarning, match="can influence surface"):  # noqa: PT031
        remote = library.connect(address, key=pusula.key("read"))
        (local, ours), (served, theirs) = tables(library.connect()), tables(remote)
        with pytest.raises(library.InputError, match="Did you mean feed"):
            remote.analysis("fed")
    for one, other in zip(ours, theirs, strict=True):
        assert len(one)
        assert_frame_equal(one, other)
    assert (local.verdict, local.verdict.state) == (served.verdict, "reversal")
    assert local.online.set_index("metric").lift["ctr"] == approx(row(analysis, "ctr")["lift"])
    assert ours[0].start[0] == pd.Timestamp("2025-03-03", tz="UTC")


def test_a_home_is_analysed_again_when_its_data_has_changed(analysis, pusula):
    before = library.connect("home").analysis("feed").online.observations[0]
    load_events(pusula, [event("newcomer", "exposure", "a")])
    assert library.connect("home").analysis("feed").online.observations[0] == before + 1


def test_a_folder_that_is_no_home_is_refused_and_left_alone(tmp_path):
    with pytest.raises(library.InputError, match="no Pusula database"):
        library.connect("typo")
    assert not (tmp_path / "typo").exists()
