"""DuckDB's copy of a lake: it has an import's events, and a new file costs only its own rows."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pusula.data.sources import lake_copy, lake_repeats
from pusula.data.sources.source import EVENT_COLUMNS
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from tests.samples import copied, event

_COMPARED = ", ".join(name for name in EVENT_COLUMNS.names if name != "import_id")


@pytest.fixture(params=["large files", "small files"])
def sizes(request, monkeypatch):
    if request.param == "large files":
        monkeypatch.setattr(lake_copy, "_SMALL_ROWS", 1)


def put(name, rows):
    Path("lake").mkdir(exist_ok=True)
    pd.DataFrame(rows).to_parquet(f"lake/{name}.parquet")


def events(monkeypatch, lake="lake"):
    monkeypatch.setenv("PUSULA_LAKE", lake)
    with Workspace(load_settings()) as workspace:
        return sorted(copied(workspace, f"SELECT user_key, {_COMPARED} FROM events"), key=repr)


def cached_files():
    folder = load_settings().home / "columnar" / "lake"
    return {path for kind in ("parts", "bundles") for path in (folder / kind).glob("*/*.parquet")}


def clicks(day, ids, **further):
    return [event(f"u{n}", "click", days=day, event_id=f"e{n}", **further) for n in ids]


@pytest.mark.usefixtures("sizes")
def test_a_new_file_leaves_the_others_as_they_are(pusula, monkeypatch):
    put("a", clicks(0, range(5)))
    put("b", clicks(1, range(4, 9)))
    assert len(events(monkeypatch)) == 9
    before = cached_files()
    put("c", clicks(2, [0, 8, 9]))
    assert len(events(monkeypatch)) == 10
    assert before < cached_files()


@pytest.mark.usefixtures("sizes")
def test_a_repeat_counts_once_its_first_has_gone(pusula, monkeypatch):
    put("a", clicks(0, [1, 2]))
    put("b", clicks(1, [2, 3]))
    both = events(monkeypatch)
    Path("lake/a.parquet").unlink()
    alone = events(monkeypatch)
    assert [len(both), len(alone), len(set(both) & set(alone))] == [3, 2, 1]


@pytest.mark.usefixtures("sizes")
def test_files_that_come_one_by_one_give_an_imports_events(pusula, monkeypatch):
    words = [event("ann", "click", item_id=item, surface=surface) for item in ("NULL", "NA") for surface in ("", "NA")]
    signed_out = [event("0", "click", seconds=n, anonymous_id=f"phone{n}") for n in range(14)]
    files = {
        "a": [*clicks(0, range(4), plan="pro"), *words, *signed_out[:4]],
        "b": [event("bob", "impression", hours=hours, item_id="x", position=1) for hours in (0, 0, 5, 30)],
        # With these, 0 is seen to be a catch-all id, also in the first file.
        "c": [*signed_out[3:], event("null", "click", anonymous_id="tablet"), *words[:1]],
        "d": clicks(1, range(2, 6), plan="free"),
    }
    with monkeypatch.context() as in_a_lake:
        in_a_lake.setenv("PUSULA_HOME", "other")
        for name, rows in files.items():
            put(name, rows)
            found = events(in_a_lake)
    for name in files:
        pusula("import", "events", f"lake/{name}.parquet")
    assert found == events(monkeypatch, "")
    assert len(found) == 6 + 4 + 14 + 4 + 1


@pytest.mark.usefixtures("sizes")
def test_a_damaged_or_lost_file_is_made_again(pusula, monkeypatch):
    put("a", clicks(0, range(3)))
    put("b", clicks(0, range(2, 5)))
    expected = events(monkeypatch)
    for harm in (Path.unlink, lambda path: path.write_bytes(b"damaged")):
        for path in cached_files():
            harm(path)
        assert events(monkeypatch) == expected


def test_repeated_keys_are_found_across_ranges(monkeypatch, tmp_path):
    monkeypatch.setattr(lake_repeats, "_KEYS_AT_ONCE", 100)
    monkeypatch.setattr(lake_repeats, "_ROWS_AT_ONCE", 64)
    rng = np.random.default_rng(0)
    keys = np.append(rng.choice(rng.integers(2**63, size=900), 1000), [0, 0, 2**63 - 1, 2**63 - 1])
    values, counts = np.unique(keys, return_counts=True)
    with duckdb.connect() as session:
        session.register("keys", pa.table({"key": keys}))
        found = lake_repeats.repeated_keys(session, "FROM keys", len(keys), tmp_path)
        assert [key for (key,) in session.sql(f"FROM {found} ORDER BY 1").fetchall()] == values[counts > 1].tolist()
