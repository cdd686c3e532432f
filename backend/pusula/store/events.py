"""Look up events by their identity."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from pusula.store.tables import events

_KEYS_AT_ONCE = 10_000
_LOOK_UP = "SELECT identity, part, user_id, type FROM events WHERE identity"


@dataclass(slots=True)
class Known:
    user_id: str
    type: str
    parts: set[int]


def any_stored(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(events.c.part).limit(1)) is not None


def known(connection: sa.Connection, identities: Sequence[bytes]) -> dict[bytes, Known]:
    found: dict[bytes, Known] = {}
    for start in range(0, len(identities), _KEYS_AT_ONCE):
        some = identities[start : start + _KEYS_AT_ONCE]
        if connection.dialect.name == "sqlite":
            rows = connection.exec_driver_sql(f"{_LOOK_UP} IN ({', '.join('?' * len(some))})", tuple(some))
        else:
            rows = connection.exec_driver_sql(f"{_LOOK_UP} = ANY(%s)", (list(some),))
        for identity, part, user_id, kind in rows:
            found.setdefault(identity, Known(user_id, kind, set())).parts.add(part)
    return found
