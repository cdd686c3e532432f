import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.actions.exploration.product import update_product
from pusula.server.app import create_app
from pusula.times import utc_now
from tests.samples import analyse, check, event, row, spec_file, traffic, write

PEOPLE = traffic(users=1500, rates=(0.2, 0.16), days=(0, 13))
COUNTS = PEOPLE.groupby(["type", "variant"]).size()
RATES = list(COUNTS["click"] / COUNTS["impression"])


def crawling(users, variant, days=1):
    return pd.DataFrame(
        event(user, "impression", variant, days=days + n // 100, seconds=n // 10, item_id=n % 50, position=n % 10 + 1)
        for user in users
        for n in range(600)
    ).assign(surface="home")


def crawled(a=12, b=0):
    crawlers = [
        crawling([f"{variant}-bot{n}" for n in range(count)], variant) for variant, count in (("a", a), ("b", b))
    ]
    return pd.concat([PEOPLE, *crawlers]).convert_dtypes()


def values(found):
    return [found["control_value"], found["value"]]


def test_bots_in_both_variants_are_left_out_and_counted(pusula):
    analysis = analyse(pusula, crawled(7, 5), surface="all")
    assert values(row(analysis, "ctr")) == approx(RATES)
    assert (row(analysis, "ctr")["outcome"], check(analysis, "likely_bots")["status"]) == ("worse", "ok")
    assert (analysis["counted"]["bots"], len(analysis["health"]["likely_bots"])) == ({"a": 7, "b": 5}, 12)
    assert sum(arm["users"] for arm in analysis["variants"].values()) == PEOPLE.user_id.nunique()


@pytest.mark.parametrize(("answer", "outcome"), [(True, "worse"), (False, "better")])
def test_uneven_bots_that_decide_give_both_results_until_someone_says_which(pusula, workspace, answer, outcome):
    analysis = analyse(pusula, crawled(60), surface="all")
    assert (analysis["verdict"]["state"], check(analysis, "likely_bots")["status"]) == ("invalid", "alarm")
    assert values(row(analysis, "ctr")) == approx(RATES)
    with_bots = COUNTS["click", "a"] / (COUNTS["impression", "a"] + 60 * 600)
    assert values(analysis["health"]["with_bots"][0]) == approx([with_bots, RATES[1]])
    site = TestClient(create_app(workspace), "http://localhost")
    assert "a-bot0" in site.get("/experiments/feed/health").text
    assert "a-bot0" not in pusula("report")

    answered = spec_file(surface="all", exclude={"bots": answer})
    assert "--amend" in pusula.refuses("experiment", "apply", answered)
    pusula("experiment", "apply", answered, "--amend", "We looked")
    assert row(pusula.json("analyze", "feed"), "ctr")["outcome"] == outcome


def test_uneven_bots_that_crawled_before_exposure_need_no_answer(pusula):
    earlier = crawling([f"a-bot{n}" for n in range(30)], None, days=-8)
    analysis = analyse(pusula, pd.concat([crawled(30), earlier]), surface="all", cuped=False)
    assert (row(analysis, "ctr")["outcome"], values(row(analysis, "ctr"))) == ("worse", approx(RATES))


def test_people_whom_a_variant_makes_look_like_bots_still_count(pusula):
    log = traffic(users=1500)
    before = set(log[log.timestamp.between("2025-02-25", "2025-03-02") & (log.type == "click")].user_id)
    victims = sorted(before & set(log[log.variant == "b"].user_id))[:60]
    analysis = analyse(pusula, pd.concat([log, crawling(victims, "b")]).convert_dtypes(), surface="all")
    assert (row(analysis, "ctr")["lift_ci"][1] < -0.5, analysis["counted"]["bots"]) == (True, {})


def test_every_other_result_leaves_them_out_too(pusula, workspace):
    analyse(pusula, crawled(), surface="all")
    clicks, shown = COUNTS["click"].sum(), COUNTS["impression"].sum()
    assert [each["value"] for each in pusula.json("explore", "feed")["rows"]] == approx(RATES)
    assert pusula.json("explore")["rows"][0]["value"] == approx(clicks / shown)
    assert pusula.json("explore", "--keep-bots")["rows"][0]["value"] == approx(clicks / (shown + 12 * 600))
    assert pusula.json("explore", "feed", "--keep-bots")["rows"][0]["value"] < 0.8 * RATES[0]
    assert pusula.json("plan", "--lift", "5%")["value"] == approx(clicks / shown, rel=1e-3)
    days = [day for day in update_product(workspace, utc_now()).days if day.surface is day.model is None]
    assert sum(day.impressions for day in days) == shown


def test_outcomes_with_impressions_and_clicks(pusula):
    users = crawled(7, 5).groupby(["user_id", "variant"]).type.value_counts().unstack(fill_value=0).reset_index()
    pusula("experiment", "apply", spec_file(start=None, end=None))
    pusula("import", "outcomes", "feed", write("outcomes.csv", users))
    analysis = pusula.json("analyze", "feed")
    assert (values(row(analysis, "ctr")), analysis["counted"]["bots"]) == (approx(RATES), {"a": 7, "b": 5})


def test_an_erased_bot_is_named_in_no_stored_result(pusula, workspace):
    analyse(pusula, crawled(2, 2), surface="all")
    pusula("erase-user", "a-bot0")
    stored = TestClient(create_app(workspace), "http://localhost").get("/api/v1/experiments/feed/analysis").json()
    assert stored["health"]["likely_bots"] == ["a-bot1", "b-bot0", "b-bot1"]
