"""The record of imports, and the rows that they set aside."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.errors import ConflictError, NotFoundError
from pusula.store import tables
from pusula.store.tables import imports

_IN_FORCE = sa.and_(imports.c.added > 0, imports.c.undone_at.is_(None))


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


@dataclass(frozen=True)
class SetAsideRow:
    file: str
    line: int
    column: str | None
    cause: str
    content: str


@dataclass(frozen=True)
class Extent:
    """Identifies a set of imports: they are never changed, and their ids are never used again."""

    imports: int
    rows: int
    newest_import: int | None
    id_sum: int
    # Changes when users are joined or erased, which may touch any import.
    revision: int = 0


def begin(connection: sa.Connection, kind: str, files: Sequence[str], options: dict[str, Any], now: datetime) -> int:
    row = {
        "kind": kind,
        "files": list(files),
        "options": options,
        "created_at": now,
        "token": secrets.token_hex(8),
    }
    statement = imports.insert().values(**row, added=0, duplicates=0, set_aside=0, digest="")
    return int(connection.execute(statement.returning(imports.c.id)).scalar_one())


def finish(connection: sa.Connection, import_id: int, **totals: int | str | None) -> None:
    connection.execute(imports.update().where(imports.c.id == import_id).values(**totals))


def with_digest(connection: sa.Connection, kind: str, digest: str) -> int | None:
    same = sa.and_(imports.c.kind == kind, imports.c.digest == digest, imports.c.undone_at.is_(None))
    query: sa.Select[int] = sa.select(sa.func.max(imports.c.id))
    return connection.scalar(query.where(same))


def of_file(connection: sa.Connection, digest: str) -> list[Import]:
    """The imports in force that read a file with this digest."""
    query = _select().where(_IN_FORCE, sa.cast(imports.c.options, sa.Text).contains(digest))
    return [Import(*row) for row in connection.execute(query)]


def latest_options(connection: sa.Connection, kind: str) -> dict[str, Any]:
    query = sa.select(imports.c.options).where(imports.c.kind == kind, _IN_FORCE).order_by(imports.c.id.desc())
    return connection.scalar(query.limit(1)) or {}


def tokens(connection: sa.Connection, kind: str) -> dict[str, int]:
    """The token and id of each import whose rows are in force."""
    query = sa.select(imports.c.token, imports.c.id).where(imports.c.kind == kind, _IN_FORCE)
    return {row.token: row.id for row in connection.execute(query)}


def extent(connection: sa.Connection, kind: str, period: tuple[int, int] | None = None) -> Extent:
    """The imports of a kind; with a period, those that have events in it."""
    totals = (
        sa.func.count(),
        sa.func.sum(imports.c.added),
        sa.func.max(imports.c.id),
        sa.func.sum(imports.c.id),
    )
    query = sa.select(*totals).where(imports.c.kind == kind, _IN_FORCE)
    if period:
        query = query.where(imports.c.latest >= period[0], imports.c.earliest < period[1])
    count, rows, newest, id_sum = connection.execute(query).one()
    joins = connection.scalar(sa.select(sa.func.sum(imports.c.id)).where(imports.c.kind == "aliases", _IN_FORCE))
    return Extent(count, int(rows or 0), newest, int(id_sum or 0), int(joins or 0))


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


def undo(connection: sa.Connection, import_id: int, now: datetime) -> None:
    found = get(connection, import_id)
    table = {"events": tables.events, "users": tables.user_attributes, "history": tables.history}.get(found.kind)
    if table is None:
        raise ConflictError(f"Import {import_id} made a version, and versions stay. Import the right file instead.")
    if found.undone_at:
        raise ConflictError(f"Import {import_id} is already undone.")
    connection.execute(table.delete().where(table.c.import_id == import_id))
    connection.execute(imports.update().where(imports.c.id == import_id).values(undone_at=now))


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(imports.c[field.name] for field in fields(Import)))
