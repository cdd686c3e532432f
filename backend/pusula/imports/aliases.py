"""Anonymous ids, joined to the users who turned out to be behind them."""

import re
from collections.abc import Iterable

import pyarrow as pa

from pusula.imports.transaction import Importing, ImportOptions
from pusula.store import bulk, tables
from pusula.workspace import Workspace

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def join_users(workspace: Workspace, pairs: Iterable[tuple[str, str]]) -> int:
    """Record pairs of an anonymous id and a user id, and return how many are new.

    No event is changed; see pusula.engine.aliases. A pair that no event could match is passed over.
    """
    trimmed = {(anonymous.strip(), user.strip()) for anonymous, user in pairs}
    usable = sorted(
        pair for pair in trimmed if all(pair) and pair[0] != pair[1] and not _UNSTORABLE.search("".join(pair))
    )
    if not usable:
        return 0
    rows = pa.table([list(ids) for ids in zip(*usable, strict=True)], ["anonymous_id", "user_id"])
    with Importing(workspace, "aliases", ImportOptions()) as importing:
        importing.files.append("HTTP")
        with importing.transaction({}) as (connection, import_id):
            importing.report.added = bulk.insert(connection, tables.aliases, rows, import_id=import_id)
        return importing.report.added
