import duckdb
import pyarrow as pa
import pytest

from pusula.actions.imports import spool


@pytest.fixture
def spilled(tmp_path, monkeypatch):
    """The numbers below 1,005. The last five are still in memory, and only they have a `name`."""
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 500)
    with spool.Spool(tmp_path) as rows:
        for start in range(0, 1000, 100):
            rows.add(pa.table({"n": range(start, start + 100)}))
        rows.add(pa.table({"name": list("abcab"), "n": range(1000, 1005)}))
        yield rows


def test_every_scan_sees_every_row(spilled):
    with spilled.queried() as (session, rows):
        pairs = f"SELECT count(*), sum(a.n), count(b.name) FROM {rows} a JOIN {rows} b USING (n)"
        assert [session.sql(pairs).fetchall() for _ in range(2)] == [[(1005, 504_510, 5)]] * 2
    assert sorted(spilled.distinct("name")) == ["a", "b", "c"]


def test_a_lost_file_is_an_error_and_not_fewer_rows(spilled, tmp_path):
    assert sum(map(len, spilled.grouped(["n"]))) == 1005
    next(tmp_path.glob("*/7.arrow")).unlink()
    with pytest.raises((duckdb.Error, OSError), match=r"7\.arrow"):
        list(spilled.grouped(["n"]))
