"""The quick way through a dictionary gives the rows that it holds, and leaves odd ones to the general way."""

import pytest

from pusula.data.readers.offline.in_memory import from_dictionary


@pytest.mark.parametrize(
    ("run", "rows"),
    [
        (
            {"q": {"a": 0.5, "é": 2}, "none": {}, "r": ["b", ""]},
            [("q", "a", 0.5), ("q", "é", 2), ("r", "b", 2), ("r", "", 1)],
        ),
        ({"q": {"a\x00b": 1}, "r": {"c": 2}}, [("q", "a\x00b", 1), ("r", "c", 2)]),
        ({"q": {7: 1, "a": None}, "r": {"b": float("nan")}}, [("q", "7", 1), ("q", "a", None), ("r", "b", None)]),
        ({"q": {"a": "1_0"}}, [("q", "a", "1_0")]),
    ],
    ids=["plain", "separator in an id", "mixed and missing", "text for a number"],
)
def test_the_rows_of_a_run(run, rows):
    assert [tuple(row.values()) for row in from_dictionary(run, "the run", is_run=True).to_pylist()] == rows
