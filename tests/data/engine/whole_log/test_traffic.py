from pusula.data.engine.whole_log.traffic import interactions, latest_days, logged_lists
from tests.data.engine.logs import FIRST_DAY, at, clicks, shown
from tests.samples import event, exposed


def test_the_latest_days_end_on_the_last_full_day_on_which_users_were_shown_things(logs):
    # One user is under 5% of 21.
    events = [each for day in range(3) for each in exposed("a", 21, days=day)]
    logs.add([*events, *exposed("a", 1, days=9), *(event(f"a{n}", "click", days=5) for n in range(21))])
    with logs.snapshot() as snapshot:
        assert latest_days(snapshot, 2, at(14)) == (FIRST_DAY + 1, FIRST_DAY + 2)
        assert latest_days(snapshot, 7, at(2)) == (FIRST_DAY, FIRST_DAY + 1)
        assert latest_days(snapshot, 7, at()) is None


def test_an_impression_is_clicked_at_most_once_and_a_save_counts_as_a_click(logs):
    events = [*shown("u", None, [1, 2]), *clicks("u", 2, item_id="i1"), event("u", "save", item_id="i2")]
    log = logs.log([*events, *shown("u", None, [1], days=2)])
    found = logged_lists(log, log.events("impressions"), "user_id").to_pydict()
    assert (found["impressions"], found["clicks"], found["saves"]) == ([2, 1], [1, 1], [0, 1])


def test_an_interaction_that_names_no_query_has_that_of_its_impression(logs):
    logs.add([*shown("u", None, [1], query_id="shoes"), *(event("u", "click", item_id=i) for i in ("i1", "i9"))])
    with logs.snapshot() as snapshot:
        found = interactions(snapshot, ["Click"], "query_id").to_pydict()
    assert (found["query_id"], found["item_id"]) == (["shoes"], ["i1"])
