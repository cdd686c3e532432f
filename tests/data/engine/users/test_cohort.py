from tests.data.engine.logs import FIRST_DAY, at, clicks, shown
from tests.samples import event


def test_a_user_enters_at_their_first_exposure_or_impression_in_the_period(logs):
    events = [event("u", "exposure", "a", seconds=-1), *shown("u", "a", [1], days=2)]
    events += [event("u", "exposure", "a", days=3), event("first", "exposure", "b")]
    events += [event("late", "exposure", "b", days=14), event("clicker", "click", "b")]
    assert logs.cohort(events).enrolment.entries == {(0, FIRST_DAY + 2, "a"): 1, (0, FIRST_DAY, "b"): 1}


def test_a_user_in_two_registered_variants_is_left_out_and_counted(logs):
    seen = {"both": "ab", "stray": "az", "unknown": "z"}
    found = logs.cohort([event(user, "exposure", each) for user in seen for each in seen[user]]).enrolment
    assert found.entries == {(0, FIRST_DAY, "a"): 1}
    assert (found.multi_variant, found.in_no_variant, found.unknown_variants) == (1, 1, {"z": 2})


def test_events_count_from_a_minute_before_exposure_until_just_before_the_end(logs):
    events = [event("u", "exposure", "a", days=1), *clicks("u", 2, -61, days=1), *clicks("u", 2, -1, days=14)]
    cohort = logs.cohort(events)
    counted = logs.rows(f"SELECT timestamp FROM {cohort.of_users(cohort.log.others)} WHERE type = 'click' ORDER BY 1")
    assert counted == [(at(1, -60),), (at(14, -1),)]


def test_weights_that_move_one_user_end_the_count_for_their_whole_phase(logs):
    events = [event("moved", "exposure", "a"), event("moved", "exposure", "b", days=8)]
    events += [event("stayed", "exposure", "b"), event("new", "exposure", "b", days=7)]
    cohort = logs.cohort([*events, *clicks("stayed", 2, -1, days=7), *clicks("new", 1, days=9)], phase_starts=[at(7)])
    assert cohort.enrolment.entries == {(0, FIRST_DAY, "a"): 1, (0, FIRST_DAY, "b"): 1, (1, FIRST_DAY + 7, "b"): 1}
    counted = logs.rows(f"SELECT timestamp FROM {cohort.of_users(cohort.log.others)} WHERE type = 'click' ORDER BY 1")
    assert counted == [(at(7, -1),), (at(9),)]
