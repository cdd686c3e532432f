from math import log2

from pytest import approx

from pusula.data.engine.sums.lists import score_lists
from tests.data.engine.logs import at, shown
from tests.samples import event


def scores(logs, events, columns):
    return logs.rows(f"SELECT {columns} FROM {score_lists(logs.cohort(events))} ORDER BY timestamp")


def test_each_clicked_position_gains_one_and_a_list_with_no_click_scores_zero(logs):
    events = [*shown("u", "a", [1, 2, 3, 4]), *shown("idle", "a", [1, 2], hours=1)]
    events += [event("u", "click", item_id=item, seconds=n) for n, item in enumerate(["i4", "i2", "i2"])]
    ndcg = (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3))
    assert scores(logs, events, "reciprocal_rank, ndcg") == [approx((1 / 2, ndcg)), (0, 0)]


def test_a_page_continues_a_list_for_thirty_minutes_if_all_its_positions_are_deeper(logs):
    pages = {0: [1, 2], 1800: [3, 4], 1800 + 1801: [5, 6], 3700: [6, 7]}
    events = [e for after, page in pages.items() for e in shown("u", "a", page, request_id=f"r{after}", seconds=after)]
    assert [(time - at()) // 10**6 for (time,) in scores(logs, events, "timestamp")] == [0, 3601, 3700]


def test_one_request_on_two_surfaces_is_two_lists(logs):
    events = shown("u", "a", [1], request_id="r", surface="home")
    events += shown("u", "a", [2], request_id="r", surface="side", seconds=1)
    events += [event("u", "click", item_id="i2", seconds=5)]
    assert scores(logs, events, "surface, reciprocal_rank") == [("home", 0), ("side", 1 / 2)]
