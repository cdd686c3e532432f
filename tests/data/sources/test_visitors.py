from itertools import product

import pyarrow as pa

from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, PLACEHOLDERS
from pusula.data.sources.sql import open_session, sent
from pusula.data.sources.visitors import by_visitor, visitors_of


def test_a_lake_and_the_database_find_the_same_visitor(tmp_path):
    ids = list(dict.fromkeys([None, "u1", "a1", "0", "guest", *PLACEHOLDERS, *NO_ANONYMOUS_ID]))
    users, anonymous = zip(*product(ids, ids), strict=True)
    rows = pa.table({"n": range(len(users)), "user_id": users, "anonymous_id": anonymous})
    found = visitors_of(rows, {"guest"}).to_pylist()
    with open_session(tmp_path, 128) as session:
        query = f"SELECT user_id FROM {by_visitor(sent(session, 'logged', rows), {'guest'})} ORDER BY n"
        assert [(each,) for each in found] == session.sql(query).fetchall()
    visitor = dict(zip(product(ids, ids), found, strict=True))
    assert [visitor[user, "a1"] for user in ("u1", "0", "guest", "null")] == ["u1", "0", "a1", "a1"]
    assert visitor["null", "guest"] is None
