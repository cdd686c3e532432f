from pusula.data.engine.whole_log.periods import measure_periods
from tests.data.engine.logs import at, shown
from tests.samples import event


def test_a_user_counts_once_in_the_whole_and_a_click_with_no_surface_only_there(logs):
    events = [*shown("u", None, [1, 2, 3], surface="home"), *shown("u", None, [4], surface="side")]
    events += [event("u", "click", item_id=item, seconds=5) for item in ("i4", "never shown")]
    found = measure_periods(logs.log([*events, *shown("v", None, [1], surface="home", days=1)]), [at(), at(1)])
    figures = {surface: (f.users, f.impressions, f.clicks.ratio()) for (_, surface, _), f in found.figures.items()}
    assert figures == {None: (1, 4, 2 / 4), "home": (1, 3, 0), "side": (1, 1, 1)}


def test_no_surface_has_a_rate_if_many_clicks_could_be_from_any(logs):
    events = [*shown("u", None, [1, 2], surface="home"), event("u", "click", seconds=5)]
    found = measure_periods(logs.log(events), [at(), at(1)])
    assert {surface: f.clicks.ratio() for (_, surface, _), f in found.figures.items()} == {None: 1 / 2, "home": None}


def test_a_return_is_within_seven_days_of_the_periods_end_and_unknown_until_then(logs):
    events = [each for user in ("soon", "late", "never") for each in shown(user, None, [1])]
    events += [event("soon", "click", days=8, seconds=-1), event("late", "click", days=8)]
    found = measure_periods(logs.log([*events, *shown("next", None, [1], days=1)]), [at(), at(1), at(2)])
    assert [found.figures[period, None, None].returned for period in (0, 1)] == [1, None]
