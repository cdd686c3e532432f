"""A row's own position is where its list starts."""

import json

import pytest

from tests.actions.imports.doors import STORING, read, send, store_as_0_2_0
from tests.samples import event, write


def page(**fields):
    return event("u", "impression", **{"items": ["a", "b"], "request_id": "r"} | fields)


def shown():
    return read("SELECT item_id, position FROM events WHERE type = 'impression' ORDER BY 2, 1")


@pytest.mark.parametrize("first", [1, 0])
@pytest.mark.parametrize("door", [*STORING, "lake"])
def test_a_later_page_goes_on_from_its_position(pusula, monkeypatch, door, first):
    pages = [page(position=10 + first), page(items=["x"]), page(items=["y"], position=first)]
    send(door, pusula, monkeypatch, pages, first)
    assert shown() == [("x", 1), ("y", 1), ("a", 11), ("b", 12)]


def test_a_click_on_its_first_item_has_that_rank(pusula, monkeypatch):
    send("jsonl", pusula, monkeypatch, [page(position=11), event("u", "click", item_id="a", seconds=5)])
    assert "click_mrr is 0.09091" in pusula("explore", "--metric", "click_mrr", "--since", "2025-03-01")


@pytest.mark.parametrize(
    ("fields", "options", "positions"),
    [
        ({"Position": "11"}, [], [11, 12]),
        ({"offset": 10.0}, ["--map", "position=offset", "--first-position", "0"], [11, 12]),
        ({"page": {"top": 11}}, ["--map", "position=page.top"], [11, 12]),
        ({"position": "NULL"}, [], [1, 2]),
        ({"position": 11, "items": ["a", {"id": "b", "position": 15}]}, [], [11, 15]),
    ],
)
def test_other_ways_to_write_it(pusula, fields, options, positions):
    pusula("import", "events", write("e.jsonl", json.dumps(page(**fields), default=str)), *options)
    assert shown() == list(zip("ab", positions, strict=True))


@pytest.mark.parametrize("position", [0, -1, 1.5, "top"])
def test_no_part_of_a_list_with_a_bad_position_is_stored(pusula, monkeypatch, position):
    (receipt,) = send("http", pusula, monkeypatch, [page(position=position)])
    assert (receipt["accepted"], len(receipt["rejected"])) == (0, 1)
    assert "position" in pusula.refuses(
        "import", "events", write("e.jsonl", json.dumps(page(position=position), default=str))
    )


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("ids", [False, True])
def test_importing_again_moves_what_0_2_0_stored(pusula, monkeypatch, ids):
    # Numbered from the top, the second page's first row is the same as the first page's.
    pages = [page(items=["a", "x"], event_id="1" if ids else None), page(event_id="2" if ids else None)]
    store_as_0_2_0(pusula, monkeypatch, pages)
    pages[1]["position"] = 11
    for _ in range(2):
        assert "Added 0 events" in send("jsonl", pusula, monkeypatch, pages)
        assert shown() == [("a", 1), ("x", 2), ("a", 11), ("b", 12)]


def test_a_second_page_never_moves_a_first_page_that_was_read_rightly(pusula, monkeypatch):
    send("http", pusula, monkeypatch, [page()])
    send("http", pusula, monkeypatch, [page(position=11)])
    assert [position for _, position in shown()] == [1, 2, 11, 12]
