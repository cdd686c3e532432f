"""The record of imports, and the rows that they set aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.data.store import batches, events, properties, tables
from pusula.data.store.batches import PER_IMPORT, Span
from pusula.data.store.database import hold
from pusula.data.store.tables import event_days, imports
from pusula.data.store.tables.columns import UtcTime
from pusula.errors import ConflictError, NotFoundError
from pusula.times import DAY

# Imports share this lock. Undo and erasure hold it alone, so that no import relies on a row that they remove.
LOCK = "imports"
_IN_FORCE = sa.and_(imports.c.added > 0, imports.c.undone_at.is_(None))
_UNDONE_FROM = {"users": tables.user_attributes, "history": tables.history}
_COUNTS = ("added", "duplicates", "set_aside")
_OF_STREAM = sa.select(imports.c.id).where(imports.c.stream == sa.bindparam("name"))
_COUNT = (
    imports.update()
    .where(imports.c.id == sa.bindparam("import_id"))
    .values({name: imports.c[name] + sa.bindparam(f"more_{name}") for name in _COUNTS})
    .values(digest=sa.func.coalesce(sa.bindparam("new_digest", type_=sa.Text), imports.c.digest))
    .values(received_at=sa.func.coalesce(sa.bindparam("now", type_=UtcTime), imports.c.received_at))
)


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
    # What its report said. None for one that grows through a day, or that release 0.1.0 made.
    notes: list[str] | None
    # When its latest batch came.
    received_at: datetime | None
    # Its events that have expired. They are no longer among those `added`.
    expired: int

    @property
    def is_versioned(self) -> bool:
        """To undo such an import withdraws its versions. Their rows stay, so it can be restored."""
        return self.kind not in ("events", "aliases", *_UNDONE_FROM)


@dataclass(frozen=True)
class SetAsideRow:
    file: str
    line: int
    column: str | None
    cause: str
    content: str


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
    received_at: datetime | None = None,
) -> None:
    """Add to an import's totals. `digest` is that of the rows just set aside."""
    more = {"more_added": added, "more_duplicates": duplicates, "more_set_aside": set_aside}
    connection.execute(_COUNT, {"import_id": import_id, **more, "new_digest": digest, "now": received_at})


def set_notes(connection: sa.Connection, import_id: int, notes: list[str]) -> None:
    connection.execute(imports.update().where(imports.c.id == import_id).values(notes=notes))


def last_arrival(connection: sa.Connection) -> datetime | None:
    latest = sa.func.max(sa.func.coalesce(imports.c.received_at, imports.c.created_at))
    found: datetime | None = connection.scalar(sa.select(latest).where(imports.c.undone_at.is_(None)))
    return found


def is_growing(connection: sa.Connection, import_id: int, now: datetime) -> bool:
    """Whether batches that come today still join it."""
    stream = connection.scalar(sa.select(imports.c.stream).where(imports.c.id == import_id))
    return stream is not None and stream.split(" ")[1] == str(now.date())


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
    """The numbers taken so far by each import that has rows of a kind in force. Events may bring aliases too."""
    last, holds = tables.batches.c, sa.and_(imports.c.kind == kind, _IN_FORCE)
    if kind == "aliases":
        holds = sa.exists().where(tables.aliases.c.import_id == imports.c.id)
    query = sa.select(imports.c.id, last.id, last.token).where(holds)
    query = query.join(tables.batches, last.id == imports.c.id * PER_IMPORT + imports.c.numbered)
    rows = connection.execute(query.order_by(imports.c.id))
    return [Span(import_id * PER_IMPORT, stop, token) for import_id, stop, token in rows]


def events_stored(connection: sa.Connection) -> int:
    return int(
        connection.scalar(sa.select(sa.func.sum(imports.c.added)).where(imports.c.kind == "events", _IN_FORCE)) or 0
    )


def events_state(connection: sa.Connection, start: int, end: int) -> tuple[object, ...]:
    """Changes whenever an import or an undo may have changed the events of a period.

    Imports only grow, and their ids are never used again. While `end` falls among a day's events, it matters too.
    """
    c = event_days.c
    query = sa.select(c.import_id, sa.func.sum(c.events), sa.func.max(c.latest)).group_by(c.import_id)
    query = query.where(c.day.between(start // DAY, end // DAY), c.latest >= start, c.earliest < end)
    rows = connection.execute(query.order_by(c.import_id))
    return tuple((import_id, int(events), min(latest, end)) for import_id, events, latest in rows)


def under_older_rules(connection: sa.Connection, rules: int, first: int, last: int) -> set[int]:
    """The imports that have events between two times, and were read by earlier rules than these."""
    overlapping = sa.select(event_days.c.import_id).where(event_days.c.day.between(first // DAY, last // DAY))
    rows = connection.execute(sa.select(imports.c.id, imports.c.options).where(imports.c.id.in_(overlapping)))
    return {import_id for import_id, options in rows if options.get("rules", 1) < rules}


def erasures(connection: sa.Connection) -> int:
    """Grows with each erasure, which may have touched anything."""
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
        raise NotFoundError(f"There is no import {import_id}.")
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
    connection.execute(imports.update().where(imports.c.id == import_id).values(undone_at=now, stream=None))
    if found.is_versioned:
        return 0
    connection.execute(tables.batches.delete().where(batches.of_import(tables.batches.c.id, import_id)))
    table = _UNDONE_FROM.get(found.kind, tables.aliases)
    connection.execute(table.delete().where(table.c.import_id == import_id))
    if found.kind != "events":
        return 0
    gained = events.remove_import(connection, import_id)
    for heir_id, rows in gained.items():
        count(connection, heir_id, added=rows, duplicates=-rows)
    return gained.total()


def restore(connection: sa.Connection, import_id: int) -> None:
    found = get(connection, import_id)
    if not found.undone_at:
        raise ConflictError(f"Import {import_id} is not undone.")
    if not found.is_versioned:
        raise ConflictError(f"The rows of import {import_id} were removed. Import its file again.")
    connection.execute(imports.update().where(imports.c.id == import_id).values(undone_at=None))


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(imports.c[field.name] for field in fields(Import)))


def by_stream(connection: sa.Connection) -> dict[str, list[int]]:
    """Each stream's imports that hold events, or did until those expired. A repeat counts, as an undo leaves it."""
    c, found = imports.c, dict[str, list[int]]()
    query = sa.select(c.id, c.stream).where(c.kind == "events", c.stream.is_not(None))
    for number, name in connection.execute(query.where(c.added + c.duplicates + c.expired > 0).order_by(c.id)):
        found.setdefault(name.split(" ", 2)[2], []).append(number)
    return found


def undone_count(connection: sa.Connection, source: str) -> int:
    """How many of the imports of events from one source have been undone."""
    query = sa.select(imports.c.options).where(imports.c.kind == "events", imports.c.undone_at.is_not(None))
    return sum(options.get("source") == source for options in connection.scalars(query))
