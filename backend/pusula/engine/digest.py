"""A digest of all that an analysis reads. If it is the same, so is the result."""

import hashlib
from dataclasses import dataclass

from pusula.engine.cohort import Window
from pusula.engine.log import Log
from pusula.engine.past import Past
from pusula.engine.queries import Asked
from pusula.engine.segments import attribute_names
from pusula.sources.sql import digest_of, drop, one_row, table


@dataclass(frozen=True)
class Contents:
    digest: str
    events: int
    # The imports that the events came in, and the last one that gave these users an attribute.
    imports: list[int]
    users_import: int | None


def read_contents(log: Log, window: Window, asked: Asked | None, past: Past | None) -> Contents:
    """An analysis reads the events of the users who have one that names it, and their attributes.

    For the offline queries it also reads attributes, and the `past`. Nothing of any other user's can change it.
    """
    session = log.session

    def both(columns: str, condition: str) -> str:
        return f"""(
            SELECT {columns.format("events")} FROM {log.showings} WHERE {condition} UNION ALL
            SELECT {columns.format("1")} FROM {log.others} WHERE {condition}
        )"""

    named = table(session, "named", f"SELECT DISTINCT user_key FROM {both('user_key', window.is_named)}")
    is_theirs = f"user_key IN (SELECT user_key FROM {named})"
    events = session.sql(f"""
        SELECT import_id, sum(events), {digest_of("user_key", "digest")}
        FROM {both("user_key, import_id, digest, {} AS events", "true")} WHERE {is_theirs} GROUP BY 1 ORDER BY 1
    """).fetchall()
    read: list[object] = [events]
    users_import = None
    if log.attributes:
        users = f"SELECT user_key FROM {named}" + (f" UNION ALL SELECT user_key FROM {asked.table}" if asked else "")
        values = digest_of("user_key", "id_key", "attribute", "value", "valid_from", "import_id")
        query = f"SELECT max(import_id), {values} FROM {log.attributes} WHERE user_key IN ({users})"
        users_import, described = one_row(session, query)
        read += [described, attribute_names(log)]
    if past:
        clicked = (
            f"SELECT item_id FROM {log.others} WHERE type = 'click' AND timestamp >= {window.start - window.allowance}"
        )
        known = f"SELECT {digest_of('item_id')} FROM {past.items} WHERE item_id IN ({clicked} AND {is_theirs})"
        read += [one_row(session, known), past.has_items, past.unseen_share, past.seen.to_pydict()]
    drop(session, named)
    digest = hashlib.sha256(repr(read).encode()).hexdigest()
    return Contents(digest, sum(int(row[1]) for row in events), [row[0] for row in events if row[0]], users_import)
