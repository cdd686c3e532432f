from dataclasses import dataclass

import pytest
from pytest import approx

from pusula.data.engine.users.bots import Bots, bot_ids
from tests.data.engine.logs import clicks, shown


@dataclass
class Found:
    ids: list[str]
    bots: Bots


def behaving(users, variant, days):
    return [
        event
        for user, (seen, clicked) in users.items()
        for event in (*shown(user, variant, range(1, seen + 1), days=days), *clicks(user, clicked, days=days))
    ]


def bots(logs, before=None, days_before=3, **suspects):
    """Each suspect has so many impressions and clicks. 300 others have 9 and 1, so n is 10."""
    users = {f"u{n}": (9, 1) for n in range(300)} | suspects
    cohort = logs.cohort([*behaving(users, "a", 0), *behaving(before or {}, None, -days_before)]).without_bots()
    found = cohort.enrolment.bots
    assert cohort.enrolment.entries.total() == len(users) - found.users.total()
    return Found(bot_ids(cohort.log, found), found)


def test_a_user_with_a_usual_click_rate_needs_over_25_times_the_events(logs):
    found = bots(logs, at_the_limit=(225, 25), over=(226, 25))
    assert (found.ids, found.bots.share_of_events) == (["over"], approx(251 / (3000 + 250 + 251)))


def test_a_very_active_user_who_clicks_a_twentieth_of_what_is_usual(logs):
    # One click in nine is usual, which would be 24 for 216 impressions.
    assert bots(logs, one_click=(216, 1), two_clicks=(216, 2)).ids == ["one_click"]


def test_a_user_who_clicks_four_in_five_needs_over_200_events(logs):
    # The last one counts towards what is usual, and five times 390/2810 is still under four in five.
    assert bots(logs, four_in_five=(115, 92), fewer=(115, 91), only_200=(110, 90)).ids == ["four_in_five"]


def test_crawlers_that_are_over_one_user_in_twenty(logs):
    assert len(bots(logs, **{f"crawler{n}": (210, 0) for n in range(40)}).ids) == 40


@pytest.mark.parametrize(
    ("past", "days_before", "left_out", "unsettled"),
    [((60, 0), 3, 1, 0), ((60, 6), 3, 0, 0), ((3, 0), 3, 0, 0), ((3, 0), 0.01, 1, 1), ((9, 1), 0.01, 0, 0)],
)
def test_behaviour_before_exposure_settles_it(logs, past, days_before, left_out, unsettled):
    found = bots(logs, {"suspect": past}, days_before, suspect=(300, 0)).bots
    assert (found.users.total(), found.unsettled.total(), found.people) == (left_out, unsettled, 1 - left_out)


def test_a_crawler_that_a_variant_has_calmed_is_still_a_bot(logs):
    assert bots(logs, {"calmed": (300, 0)}, calmed=(9, 0)).ids == ["calmed"]
