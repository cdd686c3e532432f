from pusula.data.engine.users.past import read_past
from tests.data.engine.logs import at
from tests.samples import event

TRUTH_PERIOD = at(-60), at(-50)


def test_seen_items_are_the_asked_users_clicks_and_saves_before_the_ground_truth(logs):
    events = [event("u", kind, item_id=kind, days=-60, seconds=-1) for kind in ("click", "save", "impression")]
    events += [event("u", "click", item_id="in the truth", days=-60), event("v", "click", item_id="theirs", days=-61)]
    past = read_past(logs.log(events), logs.asked("u"), TRUTH_PERIOD)
    assert sorted(past.seen["item_id"].to_pylist()) == ["click", "save"]


def test_known_items_are_anyones_up_to_the_ground_truths_end(logs):
    # One item has 98 users and two have one each. So by Good and Turing, 2 in 100 would go to unseen items.
    events = [event(f"u{n}", "click", item_id="popular", days=-70) for n in range(98)]
    events += [event("v", "impression", item_id="rare", days=days) for days in (-70, -69)]
    events += [event("v", "click", item_id=item, days=-50, seconds=n) for n, item in enumerate(["last", "too new"])]
    past = read_past(logs.log(events), logs.asked("u0"), TRUTH_PERIOD)
    assert logs.rows(f"SELECT item_id FROM {past.items} ORDER BY 1") == [("last",), ("popular",), ("rare",)]
    assert past.unseen_share == 2 / 100
