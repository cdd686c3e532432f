import pyarrow as pa

from pusula.data.engine.whole_log import replay
from tests.data.engine.logs import at, clicks, shown


def impressions(logs, events):
    return replay.clicked_impressions(logs.log(events), at(), at(1), "true")


def policy(logs, *slots):
    """The same item, position and chance for every query."""
    rows = [dict(zip(replay.POLICY.names, (None, *slot), strict=True)) for slot in slots]
    return [(replay.send_policy(logs.session, pa.Table.from_pylist(rows, replay.POLICY)), None)]


def test_an_impression_is_clicked_once_and_a_propensity_is_above_zero_and_at_most_one(logs):
    events = [e for n, chance in enumerate([1, 0, 1.5, None], 1) for e in shown("u", None, [n], propensity=chance)]
    table = impressions(logs, [*events, *clicks("u", 2, item_id="i1")])
    found = logs.rows(f"SELECT clicked, propensity FROM {table} ORDER BY position")
    assert found == [(1, 1), (0, -1), (0, -1), (0, None)]


def test_a_weight_is_the_candidates_chance_at_that_position_over_the_logged_one(logs):
    table = impressions(logs, [*shown("u", None, [1, 2], propensity=0.25), *clicks("u", 1, item_id="i1")])
    weighted = replay.weigh_by_propensity(logs.session, table, policy(logs, ("i1", 1, 0.5), ("i2", 1, 0.5)))
    assert logs.rows(f"SELECT clicked, w_0 FROM {weighted.table} ORDER BY 1") == [(0, 0), (1, 0.5 / 0.25)]


def test_without_propensities_it_is_the_ratio_of_views_and_the_list_is_cut_at_the_logs_depth(logs):
    candidate, looks = policy(logs, ("i3", 1, 1.0), ("i1", 2, 1.0), ("i2", 4, 1.0)), {1: 1.0, 2: 0.5, 3: 0.25}
    weighted = replay.weigh_by_position(logs.session, impressions(logs, shown("u", None, [1, 2, 3])), candidate, looks)
    assert logs.rows(f"SELECT w_0 FROM {weighted.table} ORDER BY look DESC") == [(0.5 / 1,), (0,), (1 / 0.25,)]
