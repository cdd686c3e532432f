from pytest import approx

from pusula.engine.bots import BOT_FACTS, likely_bots
from pusula.engine.facts import ACTIVITY
from tests.engine.logs import clicks, shown


def bots(logs, **suspects):
    """Each suspect has so many impressions and clicks. 300 others have 9 and 1, so n is 10."""
    users = {f"u{n}": (9, 1) for n in range(300)} | suspects
    events = [e for u, (seen, n) in users.items() for e in (*shown(u, "a", range(1, seen + 1)), *clicks(u, n))]
    return likely_bots(logs.tallied(events, also=[ACTIVITY, *BOT_FACTS]))


def test_a_user_with_a_usual_click_rate_needs_over_25_times_the_events(logs):
    found = bots(logs, at_the_limit=(225, 25), over=(226, 25))
    assert (found.ids, found.share_of_events) == (["over"], approx(251 / (3000 + 250 + 251)))


def test_a_very_active_user_who_clicks_a_twentieth_of_what_is_usual(logs):
    # One click in nine is usual, which would be 24 for 216 impressions.
    assert bots(logs, one_click=(216, 1), two_clicks=(216, 2)).ids == ["one_click"]


def test_a_user_who_clicks_four_in_five_needs_over_200_events(logs):
    # The last one counts towards what is usual, and five times 390/2810 is still under four in five.
    assert bots(logs, four_in_five=(115, 92), fewer=(115, 91), only_200=(110, 90)).ids == ["four_in_five"]
