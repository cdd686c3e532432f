"""Anonymous ids, joined to the users who turned out to be behind them."""

import re
from collections.abc import Iterable

import pyarrow as pa
import sqlalchemy as sa

from pusula.imports.transaction import Importing, ImportOptions
from pusula.store import batches, bulk, tables
from pusula.workspace import Workspace

_IDS_AT_ONCE = 5000
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def join_users(workspace: Workspace, pairs: Iterable[tuple[str, str]], origin: str = "HTTP") -> int:
    """Record pairs of an anonymous id and a user id, and return how many are new.

    No event is changed; see pusula.sources.aliases. A pair that no event could match is passed over.
    """
    trimmed = {(anonymous.strip(), user.strip()) for anonymous, user in pairs}
    usable = {pair for pair in trimmed if all(pair) and pair[0] != pair[1] and not _UNSTORABLE.search("".join(pair))}
    if not usable:
        return 0
    with Importing(workspace, "aliases", ImportOptions(), stream=origin) as importing:
        importing.files.append(origin)
        with importing.transaction({}, "aliases") as (connection, import_id):
            if new := sorted(usable - _stored(connection, sorted({anonymous for anonymous, _ in usable}))):
                rows = pa.table([list(ids) for ids in zip(*new, strict=True)], ["anonymous_id", "user_id"])
                batch = batches.add(connection, import_id, len(new)).offset
                importing.report.added = bulk.insert(connection, tables.aliases, rows, import_id=import_id, batch=batch)
        return importing.report.added


def _stored(connection: sa.Connection, anonymous_ids: list[str]) -> set[tuple[str, str]]:
    c = tables.aliases.c
    parts = (anonymous_ids[start : start + _IDS_AT_ONCE] for start in range(0, len(anonymous_ids), _IDS_AT_ONCE))
    queries = (sa.select(c.anonymous_id, c.user_id).where(c.anonymous_id.in_(part)) for part in parts)
    return {(anonymous, user) for query in queries for anonymous, user in connection.execute(query)}
