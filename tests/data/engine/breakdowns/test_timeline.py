from pytest import approx

from pusula.data.engine.breakdowns.timeline import Timeline, timeline_facts
from pusula.data.engine.sums.tallies import FactRatio
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition.metrics import find_metric
from tests.data.engine.logs import FIRST_DAY, clicks, totals
from tests.samples import event

# u enters at noon, and clicks once within 24 hours and twice just after. v enters a day later.
EVENTS = [event("u", "exposure", "a", hours=12), *clicks("u", 3, -1, days=1, hours=12)]
EVENTS += [event("v", "exposure", "a", days=1, hours=12), event("v", "click", days=2, hours=12)]


def timeline(logs, name):
    tallied, metric = logs.tallied(EVENTS, name), find_metric(name, {})
    daily = tallied.gatherer.by_user_and_day(timeline_facts(FactRatio.of(metric, Scope())))
    return Timeline(tallied, daily, metric, tallied.columns[name])


def test_each_day_has_all_users_so_far_with_their_totals_so_far(logs):
    days = [arms["a"][0] for arms in timeline(logs, "clicks_per_user").by_day(FIRST_DAY + 2).values()]
    assert [totals([each]) for each in days] == [(1, 0, 1), (2, 3, 2), (2, 4, 2)]
    # The sample variances of (3, 0) and of (3, 1).
    assert [each.variance(each.influence()) for each in days[1:]] == approx([4.5, 2])


def test_with_a_window_a_user_enters_on_the_day_that_it_closes(logs):
    days = timeline(logs, "return_2d").by_day(FIRST_DAY + 2)
    assert {day - FIRST_DAY: totals(arms["a"]) for day, arms in days.items()} == {2: (1, 1, 1)}


def test_an_age_is_24_hours_from_exposure_among_users_who_have_lived_through_them(logs):
    ages = timeline(logs, "clicks_per_user").by_age()
    assert {age: totals(arms["a"]) for age, arms in ages.items()} == {0: (2, 1, 2), 1: (1, 2, 1)}
