import pytest

from pusula.data.engine import user_sums
from pusula.data.engine.user_sums import Amounts, UserTable, sum_by_user


@pytest.fixture(autouse=True, params=["arrays", "joins"])
def each_way(request, monkeypatch):
    """Spark adds up with joins, and DuckDB can run those too."""
    monkeypatch.setattr(user_sums, "is_local", lambda _: request.param == "arrays")


def test_parts_add_to_one_sum_and_a_user_with_no_rows_has_zero(logs):
    first = Amounts(logs.table(number=[1, 1, 3], price=[0.5, 0.25, -2.0]), {"n": "1", "spent": "price"})
    second = Amounts(logs.table(number=[3]), {"n": "10"})
    users = UserTable(logs.table(number=[3, 1, 2]))
    found = sum_by_user(logs.session, users, [first, second], {"n": "INT", "spent": "DOUBLE"})
    assert logs.rows(f"SELECT number, n, spent FROM {found} ORDER BY 1") == [(1, 2, 0.75), (2, 0, 0), (3, 11, -2)]


def test_a_second_pass_keeps_the_sums_of_the_first(logs):
    users, rows = UserTable(logs.table(number=[1, 2])), logs.table(number=[2, 2])
    for name, amount in (("once", "1"), ("thrice", "3")):
        users = sum_by_user(logs.session, users, [Amounts(rows, {name: amount})], {name: "INT"})
    assert logs.rows(f"SELECT once, thrice FROM {users} ORDER BY number") == [(0, 0), (2, 6)]
