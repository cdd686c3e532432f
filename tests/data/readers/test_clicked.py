"""Logs with no row for a click."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from tests.actions.imports.doors import read
from tests.data.readers.saving import WAYS, saved
from tests.samples import copied, write

VISITS = pd.DataFrame({"timestamp": "2026-11-03 09:00", "user_id": ["u", "v"], "event_id": ["e1", "e2"]})
ROWS = VISITS.merge(pd.DataFrame({"item_id": list("abc"), "position": [1, 2, 3]}), how="cross")
FLAGS = [0, 1, 1, 0, 0, 0]
LISTS = [list("abc")] * 2


def assert_read(pusula, workspace, file, *options):
    """Both users were shown a, b and c, and u clicked the last two."""
    assert "Added 8 events" in pusula("import", "events", file, *options)
    shown = copied(workspace, "SELECT user_id, item_id, position FROM events WHERE type = 'impression' ORDER BY ALL")
    assert shown == [(user, item, place) for user in "uv" for place, item in enumerate("abc", 1)]
    clicks = copied(workspace, "SELECT user_id, item_id, position FROM events WHERE type = 'click' ORDER BY ALL")
    assert clicks == [("u", "b", 2), ("u", "c", 3)]


@pytest.mark.parametrize(
    ("way", "cells"),
    [
        *((way, FLAGS) for way in WAYS),
        ("parquet", list(map(bool, FLAGS))),
        ("german.csv", [None, 1.0, 1.0, None, 0.0, None]),
        ("csv", ["no", "Yes", "DOĞRU", "f", "FALSE", "NULL"]),
        ("csv", [["b", "c"]] * 3 + [[]] * 3),
    ],
)
def test_a_flagged_row_is_an_impression_and_a_click(pusula, workspace, way, cells):
    file = saved(ROWS.assign(was_clicked=cells), way)
    assert "--map clicked=was_clicked" in pusula.refuses("import", "events", file)
    assert_read(pusula, workspace, file, "--map", "clicked=was_clicked")


@pytest.mark.parametrize(
    ("way", "shown", "clicked"),
    [
        *((way, LISTS, [["b", "c"], []]) for way in WAYS),
        ("jsonl", LISTS, [[0, 1, 1], [0, 0, 0]]),
        ("jsonl", LISTS, [["c", "b", "b"], None]),
        ("csv", ["a|b|c"] * 2, ["b|c", None]),
    ],
)
def test_a_list_shown_with_a_list_clicked(pusula, workspace, way, shown, clicked):
    file = saved(VISITS.assign(shown=shown, clicks=clicked), way)
    assert "--map clicked=clicks" in pusula.refuses("import", "events", file)
    assert "--map item_id=" in pusula.refuses("import", "events", file, "--map", "clicked=clicks")
    assert_read(pusula, workspace, file, "--map", "clicked=clicks", "--map", "item_id=shown")


@pytest.mark.parametrize("theirs", ["hit", "items.hit"])
def test_each_item_of_a_list_has_its_flag(pusula, workspace, theirs):
    items = [[{"id": item, "hit": user == "u" and item != "a"} for item in "abc"] for user in "uv"]
    assert_read(pusula, workspace, saved(VISITS.assign(items=items), "jsonl"), "--map", f"clicked={theirs}")


def test_beside_a_type_only_impressions_are_clicked_and_a_repeat_adds_nothing(pusula):
    log = pd.concat([ROWS.assign(type="view", hit=FLAGS), VISITS.assign(type="order", hit=1, event_id=None)])
    command = ("import", "events", write("e.csv", log), "--map", "clicked=hit", "--type", "impression=view")
    assert "impression 6, click 2, order 2" in pusula(*command)
    assert "Added 0 events" in pusula(*command)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (ROWS.assign(click=FLAGS), "--map=type=click --type=click=1 --type=impression=0", "--map clicked=click"),
        (ROWS.assign(click=range(6)), "--map=clicked=click", '"2" is not a flag'),
        (VISITS.assign(items=LISTS, click=[["z"], []]), "--map=clicked=click", "not among the items shown"),
        (VISITS.assign(items=LISTS, click=[1, 0]), "--map=clicked=click", "not among the items shown"),
    ],
)
def test_what_would_give_a_wrong_rate_is_refused(pusula, table, options, words):
    assert words in pusula.refuses("import", "events", write("e.csv", table), *options.split())


def test_a_lake_reads_the_flag_too(monkeypatch):
    ROWS.assign(hit=FLAGS).to_parquet("lake.parquet")
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    monkeypatch.setenv("PUSULA_LAKE_COLUMNS", '{"clicked": "hit"}')
    assert read("SELECT type, count(*) FROM events GROUP BY 1 ORDER BY 1") == [("click", 2), ("impression", 6)]


def test_one_clicked_id_as_pandas_writes_it_and_a_list_that_is_empty(pusula):
    log = pd.DataFrame({"timestamp": "2026-11-03", "user": list("uvw"), "items": [[10, 11], [10], []]})
    said = pusula("import", "events", write("e.csv", log.assign(hit=[11, None, None])), "--map", "clicked=hit")
    assert "impression 3, click 1, exposure 1" in said


def test_a_sql_source_reads_the_flag_too(pusula):
    with closing(sqlite3.connect("theirs.db")) as theirs:
        ROWS.assign(hit=FLAGS).to_sql("log", theirs, index=False)
    query = ("--query", "SELECT * FROM log", "--cursor", "timestamp", "--map", "clicked=hit")
    pusula("source", "add", "shop", "sqlite:///theirs.db", *query)
    pusula("source", "sync", "shop")
    assert read("SELECT type, count(*) FROM events GROUP BY 1 ORDER BY 1") == [("click", 2), ("impression", 6)]
