"""SQL sources: what each one is, and how far it has been read."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import Field, StringConstraints, TypeAdapter

from pusula.data.store.tables.jobs import sql_sources
from pusula.errors import NotFoundError, suggestion
from pusula.methods.definition.fields import Definition, Name, written_as

LOCK = "sql sources"
_DURATION = r"[1-9]\d{0,4}[mhd]"
_Query = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000),
    written_as("[^\x00]*", "it must not contain NUL characters"),
]
_Interval = Annotated[str, written_as(_DURATION, "write it in minutes, hours or days, such as 15m, 2h or 1d")]
_Overlap = Annotated[
    str, written_as(rf"{_DURATION}|\d{{1,18}}", "write a time such as 90m, 24h or 7d, or a number for a counter")
]
_Timeout = Annotated[str, written_as(r"[1-9]\d{0,3}[sm]", "write it in seconds or minutes, such as 90s or 30m")]


class SourceDefinition(Definition):
    """All but its address."""

    name: Name
    query: _Query = Field(description="A SELECT that gives the columns of an events file.")
    cursor: Name = Field(description="One of its columns that grows as rows are added: a time or a number.")
    every: _Interval = Field("15m", description="How often to pull, such as 15m, 2h or 1d.")
    overlap: _Overlap | None = Field(
        None,
        description="How far back each pull starts, for late rows. By default 24h, or 10000 for a counter.",
    )
    map: dict[Name, Name] = Field({}, description="Our column names, to the query's.")
    types: dict[Name, Name] = Field({}, description="The query's event types, to ours.")
    timezone: Name = Field("UTC", description="For times that name none.")
    experiment: Name | None = Field(None, description="For rows that name none.")
    first_position: int = Field(1, ge=0, le=1, description="The position of a list's top item.")
    timeout: _Timeout = Field("10m", description="How long a pull waits for an answer, such as 90s or 30m.")


@dataclass(frozen=True)
class Progress:
    # The greatest value of the cursor so far, as text; and what kind of value it is.
    position: str | None = None
    kind: Literal["time", "date", "number", "text"] = "text"
    # Rows up to this value were stored under an earlier definition, and now look new.
    floor: str | None = None
    synced_at: datetime | None = None
    added: int = 0
    # Why the latest pull failed.
    error: str | None = None
    # Digests of the latest bad rows, which later pulls will read again.
    bad_rows: list[str] = field(default_factory=list)
    # How many rows were set aside since a pull last added an event.
    bad_in_a_row: int = 0
    has_positions: bool = False
    # Digests of the ranges that have been read; see pusula.actions.imports.sql.counts. With None, every row is read.
    counts: list[str] | None = None
    next_count: datetime | None = None
    # Whether its rows, as they are now defined, have been compared with its stored events.
    is_compared: bool = False
    # The name of an earlier source of the same rows, under which its events are stored.
    stored_as: str | None = None
    # How many of its imports had been undone. After one more, every row is read again.
    undone: int = 0


@dataclass(frozen=True)
class SqlSource:
    encrypted_url: str
    # Without its password and its options.
    shown_url: str
    definition: SourceDefinition
    progress: Progress


_PROGRESS = TypeAdapter(Progress)


def save(connection: sa.Connection, source: SqlSource) -> None:
    remove(connection, name := source.definition.name)
    documents = {
        "definition": source.definition.model_dump(),
        "progress": _PROGRESS.dump_python(source.progress, mode="json"),
    }
    address = {"url": source.encrypted_url, "shown_url": source.shown_url}
    connection.execute(sql_sources.insert().values(name=name, **address, **documents))


def remove(connection: sa.Connection, name: str) -> None:
    connection.execute(sql_sources.delete().where(sql_sources.c.name == name))


def every(connection: sa.Connection) -> dict[str, SqlSource]:
    return {
        row.name: SqlSource(
            encrypted_url=row.url,
            shown_url=row.shown_url,
            definition=SourceDefinition.model_validate(row.definition),
            progress=_PROGRESS.validate_python(row.progress),
        )
        for row in connection.execute(sa.select(sql_sources).order_by(sql_sources.c.name))
    }


def get(connection: sa.Connection, name: str) -> SqlSource:
    if name not in (known := every(connection)):
        raise NotFoundError(f'There is no source "{name}".{suggestion(name, known)}')
    return known[name]
