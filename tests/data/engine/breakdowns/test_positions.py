from pytest import approx

from pusula.data.engine.breakdowns.positions import by_position, position_ratios, reweighted
from pusula.data.engine.sums.tallies import FactRatio
from pusula.data.engine.users.census import take_census
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition.metrics import BUILT_IN
from tests.data.engine.logs import shown, tally, totals
from tests.samples import event


def test_a_position_counts_the_users_who_saw_it_down_to_the_twentieth(logs):
    cohort = logs.cohort([*shown("u", "a", [1, 20, 21]), *shown("v", "a", [1]), event("u", "click", item_id="i20")])
    ratios = position_ratios(take_census(cohort), Scope())
    found = by_position(tally(cohort, also=[fact for each in ratios.values() for fact in each.facts]), ratios)
    assert {position: totals(arms["a"]) for position, arms in found.items()} == {1: (2, 0, 2), 20: (1, 1, 1)}


def test_longer_lists_lower_the_rate_only_until_positions_are_held_equal(logs):
    events = [*shown("u", "a", [1, 2]), *shown("v", "b", [1, 2, 3, 4])]
    tallied = logs.tallied([*events, *(event(user, "click", item_id="i1") for user in "uv")], "ctr")
    (b,) = reweighted(tallied, take_census(tallied.cohort), FactRatio.of(BUILT_IN["ctr"], Scope()), reference=0)["b"]
    assert (b.ratio(), b.earlier().ratio()) == approx((1 / 4, 1 / 2))
