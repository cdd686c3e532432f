"""One simulated search experiment, checked against sums made in pandas."""

import json
import shutil
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from pytest import approx

import pusula as library
from benchmarks.search_worlds import DEPTH, GROUPS, START, SearchWorld, register
from pusula.actions.analysis.run import analyze, still_holds
from pusula.actions.analysis.stored import find_analysis
from pusula.actions.reports import items
from pusula.data.store.erased_searches import forget_searches
from pusula.data.store.tables import analyses
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import Settings
from pusula.times import utc_now
from tests.samples import write

pytestmark = pytest.mark.xdist_group("searches")

LOSER = "red shoes 5"
ODD = "<b>it's</b> 2"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searches")
    world = SearchWorld(users=2000, queries=600, judged=100)
    world.names[2] = ODD
    world.appeal *= 1.5
    world.effect[world.group == "better"] = 1.4
    world.effect[world.group == "worse"] = 0.6
    world.effect[world.group == "not_in_truth"] = 0.8
    world.effect[world.is_part_number] = 0.1
    world.effect[5] = 0.1
    searches = world.searches()
    with Workspace(Settings(home=folder / "home", database_url=None)) as workspace:
        world.load(workspace, folder, world.events(searches))
        analysis = analyze(workspace, "study")
    searches = searches.assign(group=world.group[searches["query"]], shown=DEPTH * ~searches.is_empty)
    return SimpleNamespace(home=folder / "home", world=world, searches=searches, analysis=analysis)


@pytest.fixture
def copy(study, tmp_path):
    shutil.copytree(study.home, tmp_path / "home")
    with Workspace(Settings(home=tmp_path / "home", database_url=None)) as workspace:
        yield workspace


def ctr_of(searches):
    """The control's and the treatment's, and the standard error of their difference by the delta method."""
    rates = []
    variance = 0
    for _, own in searches.groupby("arm"):
        users = own.groupby("user")[["clicks", "shown"]].sum()
        rates.append(users.clicks.sum() / users.shown.sum())
        variance += ((users.clicks - rates[-1] * users.shown) / users.shown.mean()).var() / len(users)
    return *rates, variance**0.5


def test_each_group_has_the_numbers_of_its_searches(study):
    found = study.analysis.by_query
    assert [row.group for row in found.groups] == list(GROUPS)
    for row in found.groups:
        own = study.searches[study.searches.group == row.group]
        control, value, error = ctr_of(own)
        assert (row.control, row.value, row.lift) == approx((control, value, value / control - 1))
        assert (row.queries, row.users, row.lists) == (own["query"].nunique(), own.user.nunique(), len(own))
        assert (row.empty_rate, row.rates_differ) == (approx(own[own.arm].is_empty.mean()), False)
        if row.outcome == "unclear":
            assert row.lift_ci[1] - row.lift_ci[0] == approx(2 * 1.96 * error / control, rel=0.15)
    assert [row.outcome for row in found.groups] == ["better", "worse", "unclear", "unclear", "worse"]
    assert found.matched == approx((study.searches.group != "not_in_truth").mean())
    assert found.summaries["new"].count("where the offline test") == 1
    assert f"lost on the {1 - found.matched:.0%} of searches that the ground truth lacks" in found.summaries["new"]
    assert "It may have done the same where the result is unclear." in found.summaries["new"]
    assert {cause.code: cause.status for cause in study.analysis.causes}["not_the_ranking"] == "clear"


def test_the_planted_query_and_class_are_found(study):
    found = study.analysis.by_query
    (loser,) = (row for row in found.queries if row.state == "reversal")
    own = study.searches[study.searches["query"] == 5]
    treated = own[own.arm]
    assert (loser.query_id, loser.offline_diff > 0) == (LOSER, True)
    assert loser.clicks_gained == approx(treated.clicks.sum() - len(treated) * own[~own.arm].clicks.mean())
    assert [each.grade for each in loser.shown["old"]] == [1, 2, 3, 0, 0]
    top = loser.shown["new"][0]
    assert (top.title, top.impressions, top.clicks) == ("Shoe 25", (~treated.is_empty).sum(), treated.click_0.sum())
    assert {row.group for row in found.classes if row.outcome == "worse"} >= {"tail", "part number"}
    assert {row.metric: row.outcome for row in found.predictors}["P@5"] == "unclear"
    assert {"nDCG@5", "DCG@5"} <= {row.metric for row in found.predictors if row.slope and row.slope > 0}


def test_no_interval_goes_below_the_loss_of_everything(study):
    found = study.analysis.by_query
    assert min(row.lift_ci[0] for row in (*found.groups, *found.classes, *found.queries) if row.lift_ci) >= -1


def test_a_rare_search_is_not_stored_and_erasures_make_one_rare(study, copy, pusula):
    users = study.searches.groupby("query").user.nunique()
    with copy.database.read() as connection:
        stored = json.dumps(find_analysis(connection, "study"), default=lambda each: getattr(each, "__dict__", ""))
    assert [name for name in study.world.names[users.index[users < 25]] if f'"{name}"' in stored.lower()] == []
    with copy.database.write() as connection:
        forget_searches(connection, [(f"gone{n}", LOSER.upper()) for n in range(users[5] - 25)])
        assert LOSER in {row.query_id for row in find_analysis(connection, "study").by_query.queries}
    pusula("erase-user", f"u{study.searches[study.searches['query'] == 5].user.iloc[0]}")
    with copy.database.read() as connection:
        left = {row.query_id for row in find_analysis(connection, "study").by_query.queries}
    assert {row.query_id for row in study.analysis.by_query.queries} - left == {LOSER}


def test_every_door_gives_the_same_answer(study, copy, pusula):
    found = study.analysis.by_query
    summary = found.summaries["new"]
    site = TestClient(create_app(copy), "http://127.0.0.1")
    page = site.get("/experiments/study/where?query=999").text
    assert (summary in page, "&lt;b&gt;it" in page, ODD in page) == (True, True, False)
    tables = library.connect(copy.home).analysis("study").by_query
    for name, column in (("groups", "lift"), ("classes", "lift"), ("queries", "lift"), ("predictors", "queries")):
        exported = site.get(f"/experiments/study/where?export={name}&format=json").json()["rows"]
        expected = sorted(getattr(row, column) for row in getattr(found, name))
        assert sorted(row[column] for row in exported) == sorted(tables[name][column]) == expected
    assert items.where(study.analysis) == [("Where", summary)]
    assert LOSER not in summary
    assert LOSER in pusula("analyze", "study", "--details")
    pusula("import", "queries", write("more.csv", "query_id,kind\nred shoes 1,brand\n"))
    assert not still_holds(copy, "study", utc_now())


def test_list_metrics_count_empty_lists_and_need_no_offline_side(study, copy):
    searches = study.searches
    register(copy, offline=None, online={"metric": "click_mrr"})
    found = analyze(copy, "study").by_query
    own = searches[searches["query"] == 5]
    reciprocal = (own[[f"click_{n}" for n in range(DEPTH)]] / np.arange(1, DEPTH + 1)).max(axis=1)
    (loser,) = (row for row in found.queries if row.query_id == LOSER)
    assert (loser.control, loser.value) == approx(tuple(reciprocal.groupby(own.arm).mean()))
    assert (loser.outcome, loser.state, found.groups, found.predictors) == ("worse", "inconclusive", [], [])


def test_explore_reads_items_columns_two_properties_and_losses(study, copy):
    client = library.connect(copy.home)
    events = study.world.events(study.searches).query("item_id >= 0 and item_id < 500")
    events["variant"] = events.user_id.map(events.dropna(subset="variant").groupby("user_id").variant.first())
    counts = pd.crosstab([events.item_id % 3, events.variant], events.type)
    with pytest.warns(UserWarning, match="item.category"):
        table = client.explore("study", by=["new_user", "item.category"]).set_index(["group", "variant"])
    for (category, variant), row in counts.iterrows():
        assert table.value[f"true / c{category}", variant] == approx(row.click / row.impression)
    with pytest.warns(UserWarning, match="query_id"):
        table = client.explore("study", by="query_id", groups=30, sort="loss").query("variant == 'new'")
    assert (len(table), table.gained.is_monotonic_increasing, LOSER in set(table.group[:4])) == (31, True, True)


def test_a_notebook_gets_each_users_totals_as_of_a_time(study, copy):
    early = study.searches[study.searches.second < 7 * 86_400]
    as_of = START + timedelta(7)
    client = library.connect(copy.home)
    users = client.users("study", as_of=as_of).set_index("user_id")
    expected = early.groupby("u" + early.user.astype(str)).shown.sum()
    assert users.ctr_denominator.to_dict() == expected.to_dict()
    totals = users.groupby("variant")[["ctr_numerator", "ctr_denominator"]].sum()
    online = client.analysis("study", as_of=as_of).online.set_index("metric")
    assert online.value["ctr"] == approx(totals.ctr_numerator["new"] / totals.ctr_denominator["new"])


def test_asking_for_a_past_analysis_stores_nothing(copy):
    site = TestClient(create_app(copy), "http://127.0.0.1")
    answer = site.post("/api/v1/experiments/study/analysis", json={"as_of": (START + timedelta(2)).isoformat()})
    assert answer.json()["by_query"]["groups"]
    with copy.database.read() as connection:
        assert connection.scalars(sa.select(analyses.c.origin)).all() == ["request"]


def test_no_segment_or_note_names_a_rare_search(copy):
    metrics = {"odd": {"type": "mean", "of": "query_id(impression)"}}
    register(copy, segments=["query_id"], online={"secondary": ["odd"]}, metrics=metrics)
    analysis = analyze(copy, "study", as_of=START + timedelta(4))
    users = {each.value: each.users for each in analysis.segments[0].values}
    assert users.pop("(other)") > 0
    users.pop("(unknown)", None)
    assert min(users.values()) >= 25
    (note,) = (note for note in analysis.notes if "query_id" in note)
    assert note.endswith('"query_id".')
