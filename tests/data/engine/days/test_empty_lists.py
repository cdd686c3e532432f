import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pusula.actions.exploration.product import update_product
from pusula.times import utc_now
from tests.samples import analyse, check, event, load_events, row, spec_file

ONLINE = {"metric": "click_mrr"}


def searches(users=150, kinds=("response",), empty=(0, 2), requests=True):
    """Each user makes five searches. The last two are hard: they get no click, and in "b" no result."""
    rows = []
    for variant, empties in zip("ab", empty, strict=True):
        for user, search in np.ndindex(users, 5):
            at = {"days": (user + search) % 13, "seconds": user + 300 * search, "query_id": f"q{search}"}
            at |= {"request_id": f"{variant}{user}-{search}"} if requests else {}
            name = f"{variant}{user}"
            rows += [event(name, kind, variant, platform=("ios", "web")[user % 2], **at) for kind in kinds]
            if search < 5 - empties:
                shown = {"surface": "search", "platform": ("ios", "web")[user % 2]}
                rows += [event(name, "impression", variant, item_id=f"i{n}", position=n, **shown, **at) for n in (1, 2)]
            if search < 3 and user % 3:
                rows.append(event(name, "click", item_id=f"i{user % 3}", **at | {"seconds": at["seconds"] + 9}))
    return pd.DataFrame(rows).convert_dtypes()


# Of five lists, three are clicked: at the top by a third of the users, and second by another third.
MRR = 3 / 5 * (1 + 1 / 2) / 3


def values(found):
    return [found["control_value"], found["value"]]


@pytest.mark.parametrize(
    ("kinds", "requests"),
    [(["response"], True), (["search", "response", "exposure"], True), (["search", "response"], False)],
)
def test_an_empty_list_scores_nothing_and_harms_the_default_guardrail(pusula, kinds, requests):
    analysis = analyse(pusula, searches(kinds=kinds, requests=requests), online={"secondary": ["click_mrr"]})
    assert (values(row(analysis, "click_mrr")), values(row(analysis, "empty_rate"))) == (approx([MRR] * 2), [0, 0.4])
    assert row(analysis, "ctr")["outcome"] == "better"
    assert (analysis["verdict"]["harmed_guardrails"], analysis["verdict"]["advice"]) == (["empty_rate"], "keep")


@pytest.mark.parametrize("lacking", ["impression", "response"])
def test_request_ids_on_one_side_only(pusula, lacking):
    log = searches(users=60)
    analysis = analyse(pusula, log.assign(request_id=log.request_id.where(log.type != lacking)), online=ONLINE)
    assert values(row(analysis, "empty_rate")) == [0, 0.4]


def test_two_kinds_of_request_id_make_no_list_empty(pusula):
    log = searches(empty=(0, 0), users=400)
    log.loc[log.type == "response", "request_id"] += "-server"
    analysis = analyse(pusula, log, online=ONLINE)
    assert (values(row(analysis, "empty_rate")), analysis["verdict"]["guardrails"][0]["status"]) == (
        [0, 0],
        "within_margin",
    )


def test_a_user_whose_every_search_is_empty_enters(pusula):
    analysis = analyse(
        pusula, searches(users=60, empty=(0, 5)).query("type != 'click' or user_id < 'b'"), online=ONLINE
    )
    assert ([arm["users"] for arm in analysis["variants"].values()], row(analysis, "click_mrr")["value"]) == (
        [60, 60],
        0,
    )


def test_searches_whose_results_are_never_logged_are_no_lists(pusula):
    log = searches(users=60, empty=(0, 0)).query("type != 'response'").drop(columns="query_id")
    typed = [event(f"b{user}", "search", days=1, hours=5, query_id="lamp") for user in range(60)]
    analysis = analyse(pusula, pd.concat([log, pd.DataFrame(typed)]), online=ONLINE)
    assert (values(row(analysis, "click_mrr")), analysis["verdict"]["guardrails"]) == (approx([MRR] * 2), [])
    assert check(analysis, "empty_lists")["status"] == "not_checked"


def test_explore_product_and_plans_count_them(engine, pusula, workspace, monkeypatch):
    log = searches(users=60)
    pusula("experiment", "apply", spec_file(online=ONLINE))
    load_events(pusula, log)
    days = [day for day in update_product(workspace, utc_now()).days if day.surface == "search" and not day.model]
    assert np.mean([day.empty_rate for day in days]) == approx(0.2, abs=0.01)
    assert pusula.json("plan", "--lift", "5%", "-m", "click_mrr", "--surface", "search")["value"] == approx(MRR)

    log.to_parquet("lake.parquet")
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    rows = pusula.json("explore", "feed", "-m", "empty_rate", "--by", "query_id", "--where", "platform=ios")["rows"]
    found = {each["group"]: (each["users"], each["value"]) for each in rows if each["variant"] == "b"}
    assert found == {f"q{n}": (30, n >= 3) for n in range(5)}


def test_a_teams_own_empty_rate_comes_first(pusula):
    own = {"empty_rate": {"type": "mean", "of": "response"}}
    analysis = analyse(pusula, searches(users=30), metrics=own, online={"secondary": ["empty_rate"]})
    assert (row(analysis, "empty_rate")["value"], check(analysis, "empty_lists")["status"]) == (5, "not_checked")


def test_an_impression_with_no_item_among_ranked_ones_is_an_empty_list(pusula):
    log = searches(users=60)
    blanks = log[~log.request_id.isin(log[log.type == "impression"].request_id)].assign(
        type="impression", surface="search"
    )
    analysis = analyse(pusula, pd.concat([log[log.type != "response"], blanks]), online=ONLINE)
    assert (values(row(analysis, "click_mrr")), values(row(analysis, "empty_rate"))) == (approx([MRR] * 2), [0, 0.4])
