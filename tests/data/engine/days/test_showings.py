from pusula.data.engine.days.showings import positions_in, shown_at, summarise_showings
from tests.data.engine.logs import shown
from tests.samples import event


def summary(logs, events):
    return summarise_showings(logs.session, logs.log(events).events("impressions"))


def test_a_list_is_one_row_for_each_sixty_positions(logs):
    rows = logs.rows(f"SELECT block, slots FROM {summary(logs, shown('u', 'a', [1, 3, 60, 61, 121]))} ORDER BY 1")
    assert [positions_in(*row) for row in rows] == [[1, 3, 60], [61], [121]]


def test_a_repeated_position_counts_twice_and_a_missing_one_counts_only_in_the_total(logs):
    events = [event("u", "impression", item_id=f"i{n}", position=at) for n, at in enumerate([1, 1, 3, 61, None])]
    sums = ", ".join(f"sum({shown_at(position)})" for position in (1, 2, 3, 61))
    assert logs.rows(f"SELECT {sums}, sum(events) FROM {summary(logs, events)}") == [(2, 0, 1, 1, 5)]
