"""The record of imports, and the rows that they set aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.errors import ConflictError, NotFoundError
from pusula.store import batches, events, properties, tables
from pusula.store.batches import PER_IMPORT, Span
from pusula.store.database import hold
from pusula.store.tables import event_days, imports
from pusula.times import DAY, to_micros, utc_now

# Imports share this lock. Undo and erasure hold it alone, so that no import relies on a row that they remove.
LOCK = "imports"
_IN_FORCE = sa.and_(imports.c.added > 0, imports.c.undone_at.is_(None))
_UNDONE_FROM = {"users": tables.user_attributes, "history": tables.history, "aliases": tables.aliases}
_COUNTS = ("added", "duplicates", "set_aside")
_OF_STREAM = sa.select(imports.c.id).where(imports.c.stream == sa.bindparam("name"))
_COUNT = (
    imports.update()
    .where(imports.c.id == sa.bindparam("import_id"))
    .values({name: imports.c[name] + sa.bindparam(f"more_{name}") for name in _COUNTS})
    .values(digest=sa.func.coalesce(sa.bindparam("new_digest", type_=sa.Text), imports.c.digest))
)
_JOINS_COUNTED = 100


@dataclass(frozen=True)
class Import:
    id: int
    kind: str
    files: list[str]
    options: dict[str, Any]
    added: int
    duplicates: int
    set_aside: int
    created_at: datetime
    undone_at: datetime | None

    @property
    def can_be_undone(self) -> bool:
        return self.undone_at is None and self.kind in ("events", *_UNDONE_FROM)


@dataclass(frozen=True)
class SetAsideRow:
    file: str
    line: int
    column: str | None
    cause: str
    content: str


@dataclass(frozen=True)
class Extent:
    """Identifies what a set of imports holds: their ids are never used again, and they only grow."""

    imports: int
    rows: int
    newest_import: int | None
    id_sum: int
    # Joins and erasures may touch any import.
    joins: tuple[int, ...] = ()
    erasures: int = 0


def begin(
    connection: sa.Connection,
    kind: str,
    files: Sequence[str],
    options: dict[str, Any],
    now: datetime,
    stream: str | None = None,
) -> int:
    """With a `stream`, the import that the stream's batches of this day in UTC add to, one batch at a time."""
    hold(connection, LOCK, shared=True)
    name = stream and f"{kind} {now.date()} {stream}"
    if name:
        hold(connection, name)
        if import_id := connection.scalar(_OF_STREAM, {"name": name}):
            return int(import_id)
    row = {"kind": kind, "files": list(files), "options": options, "created_at": now, "stream": name, "digest": ""}
    statement = imports.insert().values(**row, **dict.fromkeys(_COUNTS, 0), numbered=0)
    return int(connection.execute(statement.returning(imports.c.id)).scalar_one())


def count(
    connection: sa.Connection,
    import_id: int,
    added: int,
    duplicates: int,
    set_aside: int = 0,
    digest: str | None = None,
) -> None:
    """Add to an import's totals. `digest` is that of the rows just set aside."""
    more = {"more_added": added, "more_duplicates": duplicates, "more_set_aside": set_aside}
    connection.execute(_COUNT, {"import_id": import_id, **more, "new_digest": digest})


def with_digest(connection: sa.Connection, kind: str, digest: str) -> int | None:
    same = sa.and_(imports.c.kind == kind, imports.c.digest == digest, imports.c.undone_at.is_(None))
    query: sa.Select[int] = sa.select(sa.func.max(imports.c.id))
    return connection.scalar(query.where(same))


def mentioning(connection: sa.Connection, digest: str) -> list[Import]:
    """The imports, but for those undone, that have this digest among their options."""
    query = _select().where(imports.c.undone_at.is_(None), sa.cast(imports.c.options, sa.Text).contains(digest))
    return [Import(*row) for row in connection.execute(query)]


def latest_options(connection: sa.Connection, kind: str) -> dict[str, Any]:
    query = sa.select(imports.c.options).where(imports.c.kind == kind, _IN_FORCE).order_by(imports.c.id.desc())
    return connection.scalar(query.limit(1)) or {}


def spans(connection: sa.Connection, kind: str) -> list[Span]:
    """The numbers taken so far by each import whose rows are in force."""
    last = tables.batches.c
    query = sa.select(imports.c.id, last.id, last.token).where(imports.c.kind == kind, _IN_FORCE)
    query = query.join(tables.batches, last.id == imports.c.id * PER_IMPORT + imports.c.numbered)
    rows = connection.execute(query.order_by(imports.c.id))
    return [Span(import_id * PER_IMPORT, stop, token) for import_id, stop, token in rows]


def extent(connection: sa.Connection, kind: str, period: tuple[int, int] | None = None) -> Extent:
    """The imports of a kind; with a period, their events on its days."""
    if period is None:
        held = sa.select(imports.c.id, imports.c.added.label("rows")).where(imports.c.kind == kind, _IN_FORCE)
    else:
        c, (start, end) = event_days.c, period
        held = sa.select(c.import_id.label("id"), sa.func.sum(c.events).label("rows")).group_by(c.import_id)
        held = held.where(c.day.between(start // DAY, end // DAY), c.latest >= start, c.earliest < end)
    each = held.subquery().c
    totals = sa.select(sa.func.count(), sa.func.sum(each.rows), sa.func.max(each.id), sa.func.sum(each.id))
    number, rows, newest, id_sum = connection.execute(totals).one()
    joins = _joins(connection, period[1]) if period else ()
    return Extent(number, int(rows or 0), newest, int(id_sum or 0), joins, erasures(connection))


def erasures(connection: sa.Connection) -> int:
    """Grows with each erasure, so that results are computed again."""
    return int(properties.get(connection, "erasures") or 0)


def count_erasure(connection: sa.Connection) -> None:
    properties.put(connection, "erasures", str(erasures(connection) + 1))


def set_aside_between(connection: sa.Connection, start: datetime, end: datetime) -> list[Import]:
    c = imports.c
    query = _select().where(c.set_aside > 0, c.undone_at.is_(None), c.created_at >= start, c.created_at < end)
    return [Import(*row) for row in connection.execute(query.order_by(c.id))]


def recent(connection: sa.Connection, limit: int, offset: int = 0) -> list[Import]:
    query = _select().order_by(imports.c.id.desc()).limit(limit).offset(offset)
    return [Import(*row) for row in connection.execute(query)]


def get(connection: sa.Connection, import_id: int) -> Import:
    row = connection.execute(_select().where(imports.c.id == import_id)).first() if abs(import_id) < 2**63 else None
    if row is None:
        raise NotFoundError(f"There is no import {import_id}. List them with: pusula imports list")
    return Import(*row)


def set_aside(
    connection: sa.Connection, import_id: int, limit: int | None = None, offset: int = 0
) -> Iterator[SetAsideRow]:
    rows = tables.set_aside_rows.c
    query = sa.select(rows.file, rows.line, rows.column_name, rows.cause, rows.content)
    query = query.where(rows.import_id == get(connection, import_id).id).order_by(rows.file, rows.line)
    result = connection.execute(query.limit(limit).offset(offset), execution_options={"yield_per": 10_000})
    return (SetAsideRow(*row) for row in result)


def undo(connection: sa.Connection, import_id: int, now: datetime) -> int:
    """Returns how many of its events stay, as another import's that also held them."""
    hold(connection, LOCK)
    found = get(connection, import_id)
    if found.undone_at:
        raise ConflictError(f"Import {import_id} is already undone.")
    if not found.can_be_undone:
        raise ConflictError(f"Import {import_id} made a version, and versions stay. Import the right file instead.")
    connection.execute(imports.update().where(imports.c.id == import_id).values(undone_at=now, stream=None))
    connection.execute(tables.batches.delete().where(batches.of_import(tables.batches.c.id, import_id)))
    if (table := _UNDONE_FROM.get(found.kind)) is not None:
        connection.execute(table.delete().where(table.c.import_id == import_id))
        return 0
    gained = events.remove_import(connection, import_id)
    for heir_id, rows in gained.items():
        count(connection, heir_id, added=rows, duplicates=-rows)
    return gained.total()


def _joins(connection: sa.Connection, end: int) -> tuple[int, ...]:
    """A live product joins users all day. A period that is long over follows a busy day's joins in ever larger
    steps, and exactly once the day has ended; or every past experiment would be analysed without pause.
    """
    query = sa.select(imports.c.id, imports.c.added, imports.c.created_at).where(imports.c.kind == "aliases", _IN_FORCE)
    now, rows = utc_now(), connection.execute(query).all()
    is_over = end < to_micros(now) - DAY
    today = sum(row.added for row in rows if is_over and row.created_at.date() == now.date())
    steps = today if today <= _JOINS_COUNTED else _JOINS_COUNTED + today.bit_length()
    return sum(row.id for row in rows), sum(row.added for row in rows) - today + steps


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(imports.c[field.name] for field in fields(Import)))
