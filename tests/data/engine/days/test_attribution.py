"""The engine's ties and lists, against the rules worked one event at a time."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pusula.actions.imports.aliases import join_users
from pusula.data.engine.days import summaries
from pusula.data.engine.days.log import open_log
from pusula.data.sources.source import LATEST
from pusula.times import to_micros
from tests.samples import START, analyse, event, exposed, load_events, row, spec_file

DAY, MINUTE = pd.Timedelta(days=1), pd.Timedelta(minutes=1)
TAKEN = ["surface", "position", "query_id"]
# Each lies on an edge of a rule, from some other one: midnight, a minute, 24 hours.
SECONDS = [d * 86_400 + s for d in range(4) for s in (-61, -60, -30, 0, 0, 1, 30, 60, 61, 7200)]


def messy(seed, users=40, events=1500):
    """Few ids and few times, so that near misses and ties are common. `value` numbers the rows."""
    rng = np.random.default_rng(seed)

    def some(*values):
        return pd.Series(rng.choice(np.array(values, object), events), dtype=object)

    return pd.DataFrame(
        {
            "timestamp": START + pd.to_timedelta(rng.choice(SECONDS, events), "s"),
            "user_id": [f"u{n}" for n in rng.integers(users, size=events)],
            "type": some("impression", "impression", "impression", "click", "save", "exposure"),
            "item_id": some("a", "b", "c", None),
            "request_id": some("r", "s", "t", "u", None, None),
            "surface": some("home", "home", "search", None),
            "position": some(1, 2, 3, None, None),
            "query_id": some("q", "q", "q", "p", None),
            "value": np.arange(events),
        }
    )


def slowly(action, shown):
    """The surface, position and query that an action ends up with, and whether it was tied."""
    own = [getattr(action, name) for name in TAKEN]
    if action.type == "exposure" or (action.item_id is None and action.request_id is None):
        return *own, False

    def agrees(impression, names=("item_id", "request_id", "surface")):
        pairs = ((getattr(action, name), getattr(impression, name)) for name in names)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    def lowest_first(impression):
        cells = impression.position, impression.surface, impression.request_id, impression.query_id
        return abs(impression.timestamp - action.timestamp), [(cell is None, cell or 0) for cell in cells]

    before = [i for i in shown if agrees(i) and action.timestamp - DAY <= i.timestamp <= action.timestamp]
    after = [i for i in shown if agrees(i) and action.timestamp < i.timestamp <= action.timestamp + MINUTE]
    is_far = not (before or after)
    if is_far:
        shown = [i for i in shown if action.request_id and i.request_id == action.request_id]
        before = [i for i in shown if agrees(i) and i.timestamp <= action.timestamp]
        after = [i for i in shown if agrees(i) and i.timestamp > action.timestamp]
    if not (before or after):
        return *own, False
    tied = min(before or after, key=lowest_first)
    offered = [getattr(tied, name) for name in TAKEN]
    if action.item_id is None and tied.request_id is None:
        offered[1] = None
    elif action.item_id is None:
        day = action.timestamp.floor("D")
        near = [i for i in shown if is_far or day - DAY <= i.timestamp < day + DAY + MINUTE]
        whole = [i for i in near if i.request_id == tied.request_id and agrees(i, ["surface"])]
        values = [{getattr(i, name) for i in whole} for name in TAKEN]
        offered = [each.pop() if len(each) == 1 else None for each in values]
    return *(theirs if mine is None else mine for mine, theirs in zip(own, offered, strict=True)), True


@pytest.mark.parametrize(
    ("seed", "at_once", "cut"), [(0, 1, None), (1, 10**6, None), (2, 1, 86_430), (3, 700, 172_800)]
)
def test_ties_follow_the_rules_whatever_days_are_built_together(pusula, workspace, monkeypatch, seed, at_once, cut):
    monkeypatch.setattr(summaries, "_EVENTS_AT_ONCE", at_once)
    log, owners = messy(seed), {f"u{n}": f"u{n + 10}" for n in range(6)}
    end = START + pd.Timedelta(seconds=cut or 10**6)

    def ours(session):
        with workspace.snapshot(session) as snapshot:
            others = open_log(snapshot, 0, to_micros(end.to_pydatetime()) if cut else LATEST).others
        rows = session.sql(f"SELECT value, {', '.join(TAKEN)}, impression IS NOT NULL FROM {others}").fetchall()
        return {number: tuple(rest) for number, *rest in rows}

    # The summaries are built on half of the events and no joins first, so that stale ones would show.
    load_events(pusula, log[::2])
    workspace.reading(ours)
    load_events(pusula, log[1::2])
    workspace.reading(ours)
    join_users(workspace, owners.items())
    expected = {}
    for _, own in log[log.timestamp < end].groupby(log.user_id.replace(owners)):
        shown = list(own[own.type == "impression"].itertuples())
        expected |= {each.value: slowly(each, shown) for each in own[own.type != "impression"].itertuples()}
    assert 0.3 < np.mean([each[-1] for each in expected.values()]) < 0.8
    assert workspace.reading(ours) == expected


def page(first, request, *clicked, user="u", **more):
    """Three items from a position on, and clicks that name only their item."""
    more = {"surface": "feed", "seconds": 0} | more
    shown = [
        event(user, "impression", "b", item_id=f"{request}{n}", position=n, request_id=request, **more)
        for n in range(first, first + 3)
    ]
    return shown + [event(user, "click", item_id=f"{request}{n}", seconds=more["seconds"] + 5) for n in clicked]


@pytest.mark.parametrize(
    ("second", "mrr"),
    [
        ({"seconds": 1800}, 1 / 2),
        ({"seconds": 1801}, (1 / 2 + 1 / 5) / 2),
        ({"seconds": 9, "surface": "search"}, (1 / 2 + 1 / 5) / 2),
        ({"seconds": 9, "query_id": "shoes"}, (1 / 2 + 1 / 5) / 2),
    ],
)
def test_a_request_that_continues_the_positions_is_the_same_list(pusula, second, mrr):
    events = [*exposed("a", 1), *page(1, "x", 2), *page(4, "y", 5, **second)]
    analysis = analyse(pusula, pd.DataFrame(events).convert_dtypes(), online={"metric": "click_mrr"})
    assert row(analysis, "click_mrr")["value"] == approx(mrr)


def test_a_feed_is_one_list_across_midnight_and_a_reload_starts_another(pusula):
    pages = [*page(1, "x", seconds=86_300), *page(4, "y", 5, seconds=86_398), *page(7, "z", 9, seconds=86_500)]
    events = [*exposed("a", 1), *pages, *page(1, "again", seconds=86_600)]
    analysis = analyse(pusula, pd.DataFrame(events).convert_dtypes(), online={"secondary": ["click_mrr", "click_ndcg"]})
    ndcg = (1 / math.log2(6) + 1 / math.log2(10)) / (1 + 1 / math.log2(3))
    assert [row(analysis, name)["value"] for name in ("click_mrr", "click_ndcg")] == approx([1 / 5 / 2, ndcg / 2])


def test_positions_that_repeat_or_lie_deep_are_each_counted(pusula):
    positions = [1, 1, 1, 3, 60, 61, 200, None]
    shown = [event("u", "impression", "b", item_id=f"i{n}", position=at) for n, at in enumerate(positions)]
    events = [*exposed("a", 1), *shown, event("u", "click", item_id="i5")]
    analysis = analyse(pusula, pd.DataFrame(events).convert_dtypes(), online={"secondary": ["click_mrr"]})
    assert [row(analysis, name)["value"] for name in ("ctr", "click_mrr")] == approx([1 / 8, 1 / 61])
    assert {each["position"]: each["impressions"] for each in analysis["by_position"] if each["variant"] == "b"} == {
        1: 3,
        3: 1,
    }


@pytest.mark.usefixtures("real_sessions")
def test_a_bot_that_is_shown_the_same_items_fits_in_little_memory(pusula, monkeypatch):
    """Setting each click against each impression of its item would make 40 million rows, and no disk is allowed."""
    seconds = np.repeat(np.arange(20_000), 10)
    shown = pd.DataFrame(event("bot", "impression", "a") | {"item_id": np.tile(range(10), 20_000)})
    shown = shown.assign(timestamp=START + pd.to_timedelta(seconds, "s"), position=shown.item_id + 1, surface="home")
    pd.concat([shown, shown[:2000].assign(type="click", position=None, surface=None)]).to_parquet("bot.parquet")
    pusula("import", "events", "bot.parquet")
    pusula("experiment", "apply", spec_file(online={"secondary": ["click_mrr"]}))
    monkeypatch.setenv("PUSULA_MEMORY_MB", "256")
    opened = summaries.summarise

    def without_disk(snapshot, *more):
        snapshot.session.execute("SET max_temp_directory_size = '1KiB'")
        return opened(snapshot, *more)

    monkeypatch.setattr("pusula.data.engine.days.log.summarise", without_disk)
    analysis = pusula.json("analyze", "feed")
    assert [row(analysis, name)["control_value"] for name in ("ctr", "click_mrr")] == approx([0.01, 0.01])
