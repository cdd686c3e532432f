"""What to test, once users have seen a candidate."""

from datetime import timedelta

import pytest

from pusula.times import utc_now
from tests.samples import OFFLINE, TWO, analyse, load_offline, ranked, spec_file, traffic, write
from tests.server.dashboard.pages.reading import Site

ADDRESS = "/leaderboard/candidates?truth=march"


@pytest.fixture(autouse=True)
def runs(pusula):
    load_offline(pusula, old=0.3, new=0.7)


def candidate(pusula, *options):
    (found,) = pusula.json("candidates", "march", *options)["candidates"]
    return found["model"], found["design"], found["tested"] and found["tested"]["finding"]


@pytest.mark.parametrize(
    ("rates", "fields", "finding"),
    [
        ((0.3, 0.1), {}, "lost"),
        ((0.1, 0.3), {}, "won"),
        ((0.2, 0.2), {}, "unclear"),
        ((0.2, 0.2), {"end": None, "test": "sequential"}, "running"),
    ],
)
def test_a_run_that_users_have_seen_is_not_worth_another_test(pusula, rates, fields, finding):
    analyse(pusula, traffic(rates=rates), offline=OFFLINE, surface="all", **fields)
    assert candidate(pusula) == ("new", None, finding)


def test_a_loss_does_not_hold_on_another_surface_or_for_a_new_build(pusula):
    analyse(pusula, traffic(rates=(0.3, 0.1)), offline=OFFLINE, surface="home")
    again = spec_file(key="again", start=None, end=None, offline=OFFLINE, surface="home")
    assert "new did worse than old in the A/B test feed" in pusula("experiment", "apply", again, "--dry-run")
    assert candidate(pusula, "--surface", "search")[2] is None
    pusula("import", "run", "new", write("run.csv", ranked(9, 0.8)), "--truth", "march")
    _, design, finding = candidate(pusula)
    assert (design is not None, finding) == (True, "lost")


@pytest.mark.parametrize("production", ["", "old"])
def test_a_shipped_model_becomes_production_whatever_was_saved(pusula, workspace, production):
    site = Site(workspace)
    analyse(pusula, traffic(rates=(0.1, 0.3)), offline=OFFLINE, surface="all")
    pusula("job", "run", "leaderboard")
    assert " selected" not in site.page(ADDRESS).markup
    site.client.post(ADDRESS, data={"truth": "march", "production": production, "offline_metric": "MRR"})
    pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "It won.")
    assert candidate(pusula) == ("old", None, "replaced")


def test_a_launch_outranks_a_test_that_began_before_it(pusula):
    analyse(pusula, traffic(rates=(0.1, 0.3)), offline=OFFLINE, surface="all")
    pusula("experiment", "apply", spec_file(key="later", start="2025-03-10", variants=[TWO[0], {"name": "c"}]))
    pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "It won.")
    assert pusula.json("candidates", "march")["production"] == "new"


@pytest.mark.parametrize(("field", "text"), [("offline_metric", "nDGC@10"), ("online_metric", "ctrr")])
def test_a_misspelt_metric_is_not_saved(pusula, workspace, field, text):
    pusula("job", "run", "leaderboard")
    reply = Site(workspace).client.post(ADDRESS, data={"truth": "march", field: text})
    assert (reply.status_code, "Did you mean" in reply.text, f'value="{text}"' in reply.text) == (422, True, True)
    assert pusula.json("audit-log", "--kind", "candidates") == []


def test_an_interleaving_test_asks_to_be_stopped_once_its_ab_test_has_started(pusula, workspace):
    def follow(start):
        return pusula("experiment", "apply", spec_file(start=start, end=None, test="sequential", follows="screen"))

    def to_decide():
        return [row["key"] for row in site.json("/?export=experiments&format=json")["rows"] if row["needs_decision"]]

    site = Site(workspace)
    pusula("experiment", "apply", spec_file(key="screen", design="interleaving", end=None, test="sequential"))
    assert ("still mixes" in follow(str(utc_now() + timedelta(days=2))), to_decide()) == (False, [])
    assert ("still mixes" in follow("2025-03-10"), to_decide()) == (True, ["screen"])
    assert all("Stop it, and go on" in site.page(f"/experiments/{key}").text for key in ("feed", "screen"))
    assert "has shipped new" in pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "It won.")
    assert "Stop it, and ship new" in site.page("/experiments/feed").text
    pusula("experiment", "stop", "screen")
    assert ("Running or planned" in site.page("/").text, to_decide()) == (False, [])
