import pytest

from pusula.data.engine.users.census import counted_cohort, take_census
from tests.data.engine.logs import FIRST_DAY, clicks, shown
from tests.samples import event


@pytest.mark.parametrize(("timed", "moved"), [(9, 0), (8, 1)])
def test_a_midnight_event_counts_on_the_day_of_exposure_if_over_a_tenth_are_such(logs, timed, moved):
    events = [event("u", "exposure", "a", hours=9), event("u", "click"), *clicks("u", timed, hours=10)]
    cohort, census = counted_cohort(logs.cohort(events))
    assert (cohort.undated["click"], sum(each.events for each in census.acted)) == (moved, timed + moved)


def test_events_on_an_excluded_date_are_counted_apart(logs):
    events = [*shown("u", "a", [1, 2, 3], surface="home"), *shown("u", "a", [1, 2], surface="home", days=1)]
    census = take_census(logs.cohort(events, excluded_days=[FIRST_DAY]))
    assert (census.by_surface(), census.on_excluded_days) == ({"home": 2}, 3)
