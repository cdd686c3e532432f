"""What migration 0012 makes of results that were stored with no advice."""

import pytest
import sqlalchemy as sa
from alembic import command

from pusula.actions.analysis.stored import find_analysis, listings
from pusula.actions.foresight.candidates.boards import stored_candidates
from pusula.actions.leaderboards.leaderboard import stored_leaderboard
from pusula.data.store import results, schema
from pusula.data.store.tables import analyses
from pusula.times import utc_now
from tests.actions.analysis.test_interleaving import mixed
from tests.samples import analyse, leaves, load_labelled_for_old, traffic

CASES = {
    "a win": ("ship", lambda: traffic(rates=(0.1, 0.3)), {}),
    "a loss": ("keep", lambda: traffic(rates=(0.3, 0.1)), {}),
    "a win that harms a guardrail": (
        "keep",
        lambda: traffic(rates=(0.1, 0.3)).query("type != 'save' or variant != 'b'"),
        {"online": {"guardrails": ["save_rate"]}},
    ),
    "running": ("wait", lambda: traffic(users=100), {"end": None}),
    "invalid": ("check", lambda: traffic(rates=(0.1, 0.3, 0.1, 0.1)).replace({"variant": {"c": "a", "d": "a"}}), {}),
    "interleaved": ("wait", mixed, {"design": "interleaving"}),
}


def upgraded_again(workspace):
    with workspace.database.write() as connection:
        command.downgrade(schema.alembic_config(connection), "0011")
    schema.upgrade(workspace.database)


@pytest.mark.parametrize("case", CASES)
def test_a_result_comes_through_whole_and_with_the_advice_that_an_analysis_gives(pusula, workspace, case):
    advice, events, fields = CASES[case]
    earlier = analyse(pusula, events(), surface="all", **fields)
    assert earlier["verdict"]["advice"] == advice
    for name in ("advice", "recommendation", "reason", "impact"):
        del earlier["verdict"][name]
    with workspace.database.write() as connection:
        connection.execute(analyses.update().values(result=earlier, verdict=earlier["verdict"]))
    upgraded_again(workspace)
    with workspace.database.read() as connection:
        assert find_analysis(connection, "feed").verdict.advice == advice
        assert listings(connection, utc_now())[0].verdict.advice == advice
        assert dict(leaves(connection.scalar(sa.select(analyses.c.result)))).items() >= dict(leaves(earlier)).items()


def test_comparisons_that_were_not_checked_for_unjudged_items_name_no_winner(pusula, workspace):
    load_labelled_for_old(pusula)
    earlier = pusula.json("leaderboard", "labels")
    del earlier["evaluation"]["conventions"]["corrected_for"]
    assert "worse" in [each.pop("outcome") for each in earlier["evaluation"]["comparisons"]]
    with workspace.database.write(results.SUMMARIES_LOCK) as connection:
        stamp = results.Stamp("earlier", utc_now())
        results.save_summary(connection, "leaderboard", "labels", stamp, earlier)
        results.save_summary(connection, "candidates", "labels", stamp, {"found": "Advice by other rules."})
    upgraded_again(workspace)
    with workspace.database.read() as connection:
        comparisons = stored_leaderboard(connection, "labels").evaluation.comparisons
        assert {each.outcome for each in comparisons} == {"unsettled", "unclear"}
        assert "other rules" not in stored_candidates(connection, "labels")
    assert "worse" in [each["outcome"] for each in pusula.json("leaderboard", "labels")["evaluation"]["comparisons"]]
