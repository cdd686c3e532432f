"""Events that are pulled from a query in another database."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pusula import phrasing
from pusula.errors import ConflictError, InputError, suggestion
from pusula.imports import cursors
from pusula.imports.events import EventOptions, store_events
from pusula.imports.names import check_name
from pusula.imports.sql_connection import parsed_url, pulled, shown_url
from pusula.imports.transaction import Importing, ImportOptions, Report
from pusula.readers.layouts import EVENTS
from pusula.readers.nested import from_cell
from pusula.readers.problems import Problem, Problems
from pusula.readers.raw import ReadOptions
from pusula.readers.reading import Reading
from pusula.readers.table import Reader
from pusula.store import audit, imports, sql_sources
from pusula.store.sql_sources import Progress, SourceDefinition, SqlSource
from pusula.workspace import Workspace

SOURCE_JOB = "source"
# What may change without making a stored row look new.
_HARMLESS = {"every", "overlap", "experiment"}
_BAD_ROWS_REMEMBERED = 20_000


@dataclass(frozen=True, kw_only=True)
class SourceListing:
    name: str
    # Without its password and its options.
    url: str
    definition: SourceDefinition
    position: str | None
    synced_at: datetime | None
    # By the last pull that succeeded.
    added: int
    error: str | None


def listing(source: SqlSource) -> SourceListing:
    progress = source.progress
    return SourceListing(
        name=source.definition.name,
        url=source.shown_url,
        definition=source.definition,
        position=progress.position,
        synced_at=progress.synced_at,
        added=progress.added,
        error=progress.error,
    )


def add_source(
    workspace: Workspace,
    url: str,
    definition: SourceDefinition,
    now: datetime,
    *,
    actor: str = "",
    replacing: bool = False,
) -> tuple[SourceListing, list[str]]:
    """The source, and warnings. A database that does not answer now may do so later, so that is only a warning."""
    check_name("source", definition.name)
    address, options, warnings = parsed_url(url).render_as_string(hide_password=False), _read_options(definition), []
    Reader(EVENTS, definition.name, options)
    try:
        with pulled(address, definition, None, limit=0) as result:
            columns = list(result.keys())
    except InputError as error:
        warnings.append(f"It could not be tried, and the worker will keep trying. {error}")
    else:
        definition = definition.model_copy(update={"cursor": _cursor_among(columns, definition.cursor)})
        if not Reading(definition.name, EVENTS, options, Problems()).has_columns(columns):
            raise InputError(f"The query has {EVENTS.lacks(columns, options)}")
    with workspace.database.write(sql_sources.LOCK) as connection:
        before = sql_sources.every(connection).get(definition.name)
        if before and not replacing:
            raise ConflictError(f'There is already a source "{definition.name}". To change it, pass --replace.')
        stored = imports.of_stream(connection, _stream(definition.name))
        progress = _carried(before, definition, stored) if before else Progress()
        if progress.floor and before and progress.floor != before.progress.floor:
            warnings.append(
                f"Read in the new way, its earlier rows could count twice, so only rows after {progress.floor} will be "
                f"pulled. To read them all anew, {_undoing(stored)} and sync with --from-start."
            )
        elif stored and not before:
            warnings.append(
                "An earlier source of this name stored events. If this one reads any of those rows in another way, "
                f"they will count twice: first {_undoing(stored)}."
            )
        source = SqlSource(workspace.database.keyring.encrypt(address), shown_url(address), definition, progress)
        sql_sources.save(connection, source)
        audit.record(connection, actor, "source", definition.name, f"Set to read {source.shown_url}.", now)
    return listing(source), warnings


def _carried(before: SqlSource, definition: SourceDefinition, stored: list[int]) -> Progress:
    """A source's progress under its new definition."""
    old, progress = before.definition, replace(before.progress, error=None)
    if old.model_dump(exclude=_HARMLESS) == definition.model_dump(exclude=_HARMLESS):
        return progress
    if stored and (old.cursor.lower() != definition.cursor.lower() or progress.position is None):
        raise ConflictError(
            f"With another cursor, the rows that {old.name} has stored could count twice. First {_undoing(stored)}, "
            "or add a source of another name whose query gives only later rows."
        )
    return replace(progress, floor=progress.position) if stored else Progress()


def _stream(name: str) -> str:
    return f"source {name}"


def _undoing(stored: list[int]) -> str:
    return f"undo its imports ({phrasing.some(list(map(str, stored)))})"


def remove_source(workspace: Workspace, name: str, now: datetime, actor: str = "") -> SourceListing:
    """The events that it brought stay."""
    with workspace.database.write(sql_sources.LOCK) as connection:
        source = sql_sources.get(connection, name)
        sql_sources.remove(connection, name)
        audit.record(connection, actor, "source", name, "Removed.", now)
    workspace.database.empty_log()
    return listing(source)


def sync_source(workspace: Workspace, name: str, now: datetime, *, from_start: bool = False) -> Report:
    """All of a pull is stored, or none of it. The cursor moves afterwards. A row that comes again is a repeat."""
    with workspace.database.read() as connection:
        source, stored = sql_sources.get(connection, name), imports.of_stream(connection, _stream(name))
    if from_start and source.progress.floor and stored:
        raise ConflictError(f"{name} was changed, so its earlier rows could count twice. First {_undoing(stored)}.")
    pull = _Pull(replace(source, progress=Progress()) if from_start else source, now)
    try:
        report = pull.into(workspace)
    except InputError as error:
        _record(workspace, source, replace(source.progress, error=str(error)))
        raise InputError(f"The source {name} could not be read. {error}") from None
    _record(workspace, source, replace(pull.progress, synced_at=now, added=report.added, error=None))
    return report


class _Pull:
    def __init__(self, source: SqlSource, now: datetime) -> None:
        self._source, self._now, self.progress = source, now, source.progress
        self._greatest: Any = None

    def into(self, workspace: Workspace) -> Report:
        definition, known, bad_rows = self._source.definition, set(self.progress.bad_rows), list[str]()
        url = workspace.database.keyring.decrypt(self._source.encrypted_url)
        options = ImportOptions(_read_options(definition), skip_bad=True)
        with Importing(workspace, "events", options, stream=_stream(definition.name)) as importing:

            def set_aside_once(problem: Problem) -> None:
                digest = hashlib.sha256(repr((problem.cause, problem.content)).encode()).hexdigest()[:16]
                bad_rows.append(digest)
                if digest not in known:
                    importing.set_aside(problem)

            importing.problems = Problems(set_aside_once)
            tables = importing.reader(EVENTS, _stream(definition.name)).rows(self._rows(url))
            store_events(importing, tables, EventOptions(definition.experiment, definition.types, definition.name))
            self.progress = replace(self.progress, bad_rows=bad_rows[:_BAD_ROWS_REMEMBERED])
            return importing.report

    def _rows(self, url: str) -> Iterator[list[tuple[int, object]]]:
        definition, done = self._source.definition, 0
        since = cursors.starting_value(self.progress, definition.overlap, self._now)
        with pulled(url, definition, since, after=cursors.floor(self.progress)) as result:
            columns = list(result.keys())
            cursor = _cursor_among(columns, definition.cursor)
            # A counter or a time of loading would be a property that differs on every event.
            is_ours = columns.index(cursor) in EVENTS.match(columns, definition.map).values()
            for part in result.partitions():
                rows = [dict(zip(columns, row, strict=True)) for row in part]
                self._note_greatest([row[cursor] if is_ours else row.pop(cursor) for row in rows])
                _read_lists(rows, {"items", definition.map.get("item_id", "items")}.intersection(columns))
                yield list(enumerate(rows, done + 1))
                done += len(rows)
        self.progress = cursors.advanced(self.progress, self._greatest, cursor)

    def _note_greatest(self, values: list[Any]) -> None:
        usable = cursors.up_to_now(values, self._source.definition.cursor, self._now)
        try:
            self._greatest = max((each for each in (self._greatest, *usable) if each is not None), default=None)
        except TypeError:
            raise InputError(f'The cursor "{self._source.definition.cursor}" has values of several types.') from None


def _read_lists(rows: list[dict[str, Any]], columns: set[str]) -> None:
    """SQLite and MySQL give a JSON list as text."""
    for name in columns:
        for row in rows:
            if isinstance(cell := from_cell(row.get(name)), list):
                row[name] = cell


def _read_options(definition: SourceDefinition) -> ReadOptions:
    return ReadOptions(
        definition.map, definition.timezone, first_position=definition.first_position, types=definition.types
    )


def _cursor_among(columns: list[str], cursor: str) -> str:
    for name in sorted(columns, key=lambda name: name != cursor):
        if name.lower() == cursor.lower():
            return name
    raise InputError(
        f'The query has no column "{cursor}" for the cursor.{suggestion(cursor, columns)} It has: {", ".join(columns)}.'
    )


def _record(workspace: Workspace, source: SqlSource, progress: Progress) -> None:
    """Unless the source was changed or removed in the meantime."""
    with workspace.database.write(sql_sources.LOCK) as connection:
        present = sql_sources.every(connection).get(source.definition.name)
        if present and (present.encrypted_url, present.definition) == (source.encrypted_url, source.definition):
            sql_sources.save(connection, replace(present, progress=progress))
