"""Anonymous ids, and the users who were seen behind them. pusula.sources.aliases says what follows from them."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import sqlalchemy as sa

from pusula.data.store import bulk
from pusula.data.store.batches import Span
from pusula.data.store.tables import aliases

_IDS_AT_ONCE = 5000
_NAMES = ("anonymous_id", "user_id", "since")

# An anonymous id, a user id, and the time of the first event with both. None holds for all time.
Join = tuple[str, str, int | None]


def unknown(connection: sa.Connection, joins: Sequence[Join], import_id: int | None = None) -> list[Join]:
    """Those of `joins` that say more than what is stored, or than what one import has stored."""
    held: dict[tuple[str, str], list[int | None]] = {}
    for row in _stored(connection, sorted({anonymous for anonymous, _, _ in joins})):
        if import_id in (None, row.import_id):
            held.setdefault((row.anonymous_id, row.user_id), []).append(row.since)

    def is_known(anonymous: str, user: str, since: int | None) -> bool:
        return any(time is None or (since is not None and time <= since) for time in held.get((anonymous, user), ()))

    return [join for join in joins if not is_known(*join)]


def add(connection: sa.Connection, span: Span, joins: Sequence[Join]) -> int:
    rows = pa.table([list(cells) for cells in zip(*joins, strict=True)], _NAMES) if joins else pa.table({})
    return bulk.insert(connection, aliases, rows, import_id=span.import_id, batch=span.offset)


def count_of(connection: sa.Connection, import_id: int) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(aliases.c.import_id == import_id)) or 0


def leading_to(connection: sa.Connection, user_id: str) -> list[tuple[str, str]]:
    """Every join of every id that leads to this one, in any number of steps."""
    c, ids, frontier = aliases.c, {user_id}, {user_id}
    while frontier:
        queries = (sa.select(c.anonymous_id).where(c.user_id.in_(part)) for part in _parts(sorted(frontier)))
        frontier = {anonymous for query in queries for anonymous in connection.scalars(query)} - ids
        ids |= frontier
    return pairs_of(connection, ids - {user_id})


def pairs_of(connection: sa.Connection, anonymous_ids: Collection[str]) -> list[tuple[str, str]]:
    return sorted({(row.anonymous_id, row.user_id) for row in _stored(connection, sorted(anonymous_ids))})


def _stored(connection: sa.Connection, anonymous_ids: list[str]) -> Iterator[sa.Row[*tuple[object, ...]]]:
    for part in _parts(anonymous_ids):
        yield from connection.execute(sa.select(aliases).where(aliases.c.anonymous_id.in_(part))).all()


def _parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
