"""Whose a row of attributes or outcomes is, in a file that also has anonymous ids."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.imports.spool import Spool
from pusula.data.readers import placeholders
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID
from pusula.data.readers.table import Reader
from pusula.data.sources.visitors import find_catch_alls


def with_visitors(rows: Spool, reader: Reader) -> Iterator[pa.Table]:
    """The rows without `anonymous_id`. It becomes the `user_id` where that is absent, or is the file's catch-all."""
    if "anonymous_id" not in reader.theirs:
        yield from rows
        return
    catch_alls: frozenset[str] = frozenset()
    if "user_id" in reader.theirs:
        with rows.queried() as (session, name):
            catch_alls = find_catch_alls(lambda query: session.sql(query).fetchall(), name)
    for table in rows:
        users = placeholders.without(table["anonymous_id"], [*NO_ANONYMOUS_ID, *catch_alls])
        if "user_id" in table.column_names:
            users = pc.coalesce(placeholders.without(table["user_id"], catch_alls), users)
            table = table.drop_columns("user_id")
        for row in table.filter(users.is_null()).to_pylist():
            cause = "neither the user id nor the anonymous id stands for one user."
            reader.problems.add(reader.name, row.pop("line"), reader.theirs["anonymous_id"], cause, row)
        yield table.drop_columns("anonymous_id").append_column("user_id", users).filter(users.is_valid())
