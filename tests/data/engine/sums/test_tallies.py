from pusula.data.engine.sums.tallies import last_full_day
from tests.data.engine.logs import clicks, totals
from tests.samples import event, exposed


def test_a_user_with_no_clicks_counts_as_zero_and_history_is_the_14_days_before_the_allowance(logs):
    # Of each pair of clicks, one is a second outside the history and the other just inside it.
    events = [*exposed("a", 2), *clicks("a0", 3), *clicks("a0", 2, -61), *clicks("a0", 2, -61, days=-14)]
    (arm,) = logs.tallied(events).arms()["clicks_per_user"]["a"]
    assert (totals([arm]), totals([arm.earlier()])) == ((2, 3 + 1, 2), (2, 1 + 1, 2))


def test_a_return_is_from_24_hours_until_the_window_closes_among_users_who_are_past_it(logs):
    returns = {"a0": {"days": 1, "seconds": -1}, "a1": {"days": 1}, "a2": {"days": 2}}
    events = [*exposed("a", 3), *(event(user, "click", **after) for user, after in returns.items())]
    events += [event("young", "exposure", "a", seconds=1), event("young", "click", days=1, hours=5)]
    assert totals(logs.tallied(events, "return_2d").arms()["return_2d"]["a"]) == (3, 1, 3)


def test_a_trailing_day_needs_five_percent_of_the_median_days_users():
    usual = {1: 100, 2: 1, 3: 100, 4: 100}
    assert [last_full_day(usual | {9: users}) for users in (4, 5)] == [4, 9]
