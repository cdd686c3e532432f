from pusula.data.engine.breakdowns.daily import daily_facts, daily_rates, daily_ratios
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition.metrics import BUILT_IN
from pusula.methods.stats.gaps import Cell
from tests.data.engine.logs import FIRST_DAY, clicks, shown

EVENTS = [*shown("u", "a", [1, 2, 3]), *clicks("u", 2), *shown("v", "a", [1]), *clicks("v", 1, days=1)]


def test_each_event_type_that_a_metric_uses_is_watched():
    metrics = [BUILT_IN["click_mrr"], BUILT_IN["saves_per_user"]]
    shown, unshown = (list(daily_ratios(metrics, Scope(), has_impressions=has)) for has in (True, False))
    assert shown == ["impressions per active user", "clicks per impression", "saves per impression"]
    assert unshown == ["clicks per active user", "saves per active user"]


def test_a_days_rate_sums_over_the_users_who_were_active_on_it(logs):
    tallied, ratios = logs.tallied(EVENTS), daily_ratios([BUILT_IN["ctr"]], Scope(), has_impressions=True)
    found = daily_rates(tallied, tallied.gatherer.by_user_and_day(daily_facts(ratios)), ratios)
    assert found.active == {(FIRST_DAY, 0): 2, (FIRST_DAY + 1, 0): 1}
    assert found.rates["clicks per impression"][FIRST_DAY, 0] == Cell(y=2, d=3 + 1, yy=4, yd=2 * 3, dd=9 + 1)
