"""A batch is what one transaction adds to an import: a whole file, or one HTTP request.

Each import owns a range of numbers, and its batches take them in the order in which they commit. An event's id
is one of its batch's numbers, so events need no index to be found by import, and a few ranges say exactly what
the columnar copy holds. A batch's token is random: with it, the copy can tell a range from one with the same
numbers in another database, in a restored one, or before an erasure.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from pusula.data.store.tables import batches, imports

# Event 420000000007 belongs to import 42. Part of the stored format.
PER_IMPORT = 10**10
_IDS_AT_ONCE = 5000
_TAKE = (
    imports.update()
    .where(imports.c.id == sa.bindparam("import_id"))
    .values(numbered=imports.c.numbered + sa.bindparam("size"))
    .returning(imports.c.numbered)
)


@dataclass(frozen=True)
class Span:
    """The numbers of one batch, or of several in a row, with the token of the last."""

    start: int
    stop: int
    token: str

    @property
    def import_id(self) -> int:
        return self.start // PER_IMPORT

    @property
    def offset(self) -> int:
        return self.start % PER_IMPORT


def add(connection: sa.Connection, import_id: int, size: int) -> Span:
    """The import's row stays locked until the commit, which is what keeps its batches in order."""
    size = max(size, 1)
    stop = import_id * PER_IMPORT + connection.scalar(_TAKE, {"import_id": import_id, "size": size})
    span = Span(stop - size, stop, _new_token())
    connection.execute(batches.insert(), {"id": stop, "token": span.token})
    return span


def tokens(connection: sa.Connection, stops: Collection[int]) -> dict[int, str]:
    """The token of the batch that ends at each of `stops`, where there is one."""
    found: dict[int, str] = {}
    wanted = list(stops)
    for start in range(0, len(wanted), _IDS_AT_ONCE):
        query = sa.select(batches).where(batches.c.id.in_(wanted[start : start + _IDS_AT_ONCE]))
        found |= {row.id: row.token for row in connection.execute(query)}
    return found


def mark_changed(connection: sa.Connection, import_id: int) -> None:
    """No copy of this import's rows is good any more."""
    connection.execute(batches.update().where(of_import(batches.c.id, import_id)).values(token=_new_token()))


def keep_last(connection: sa.Connection, import_id: int) -> None:
    """For an import that has no events left. A live product makes a batch with every request."""
    own = of_import(batches.c.id, import_id)
    last = sa.select(sa.func.max(batches.c.id)).where(own).scalar_subquery()
    connection.execute(batches.delete().where(own, batches.c.id < last))


def of_import(number: sa.ColumnElement[int], import_id: int) -> sa.ColumnElement[bool]:
    return _between(number, import_id * PER_IMPORT, (import_id + 1) * PER_IMPORT)


def rows_of(table: sa.Table, span: Span) -> sa.ColumnElement[bool]:
    if "id" in table.c:
        return _between(table.c.id, span.start, span.stop)
    return (table.c.import_id == span.import_id) & _between(table.c.batch, span.offset, span.stop % PER_IMPORT)


def _between(number: sa.ColumnElement[int], start: int, stop: int) -> sa.ColumnElement[bool]:
    return number.between(sa.literal(start, sa.BigInteger), sa.literal(stop - 1, sa.BigInteger))


def _new_token() -> str:
    return secrets.token_hex(8)
