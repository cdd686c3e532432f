"""The quick ways to number ids, against Python's dictionaries."""

import numpy as np
import pyarrow as pa
import pytest

from pusula.methods.ranking import ids
from pusula.methods.ranking.lists import build_run

RNG = np.random.default_rng(0)
SHORT = [f"é{number}" for number in RNG.integers(900, size=3000)]
COLUMNS = {
    "short": SHORT,
    "in runs": np.repeat(SHORT[:1200], 9).tolist(),
    "one long": [*SHORT, "more than eight bytes"],
    "one empty": [*SHORT, ""],
    "with NUL": [*SHORT, "a", "a\x00"],
}


@pytest.fixture(autouse=True, params=[6, 22], ids=["few slots", "many slots"])
def small_parts(request, monkeypatch):
    monkeypatch.setattr(ids, "_MOST_SLOT_BITS", request.param)
    monkeypatch.setattr(ids, "_ROWS_AT_ONCE", 700)


@pytest.mark.parametrize("name", COLUMNS)
def test_each_row_gets_its_own_id_back(name):
    texts = COLUMNS[name]
    column = pa.chunked_array([pa.array(["cut off", *texts[:1000]])[1:], [], texts[1000:]], pa.string())
    as_seen, in_order, any_order = ids.encode(column), ids.encode(column, ordered=True), ids.encode_in_any_order(column)
    for distinct, codes in (as_seen, in_order, any_order):
        assert distinct.take(codes).to_pylist() == texts
    assert as_seen[0].to_pylist() == list(dict.fromkeys(texts))
    assert in_order[0].to_pylist() == sorted(any_order[0].to_pylist()) == sorted(set(texts))


@pytest.mark.parametrize("least", [0, 10_000])
def test_an_id_is_found_at_its_first_place(monkeypatch, least):
    monkeypatch.setattr(ids, "_WORTH_SEARCHING_PACKED", least)
    among = SHORT[:1100]
    expected = [among.index(each) if each in among else -1 for each in SHORT]
    assert ids.places(pa.array(SHORT), pa.array(among)).tolist() == expected


def test_a_repeated_item_is_found_wherever_the_rows_are_cut(monkeypatch):
    monkeypatch.setattr("pusula.methods.ranking.lists._ROWS_AT_ONCE", 4)
    faults = []
    build_run(
        pa.table({"query_id": list("aaabbbbbbc"), "item_id": list("xyzxyzuvxx"), "rank": np.arange(10.0)}),
        faults.append,
    )
    assert [(fault.row, fault.earlier) for fault in faults] == [(8, 3)]
