"""Events that are pulled from a query in another database."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from pusula import phrasing
from pusula.actions.imports.names import check_name
from pusula.actions.imports.sql.connection import open_query, parsed_url, shown_url
from pusula.actions.imports.sql.overlap import stored_imports
from pusula.actions.imports.sql.pull import PartlyReadError, Pull, undoing
from pusula.actions.imports.sql.rows import STRAY_ROWS, cursor_among, read_options
from pusula.actions.imports.transaction import Report
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.problems import Problems
from pusula.data.readers.reading import Reading
from pusula.data.readers.table import Reader
from pusula.data.store import audit, job_runs, sql_sources
from pusula.data.store.database import hold
from pusula.data.store.sql_sources import Progress, SourceDefinition, SqlSource
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError
from pusula.times import utc_now

SOURCE_JOB = "source"
# What may change without making a stored row look new.
_HARMLESS = {"every", "overlap", "experiment", "timeout"}
# A quoted text, a comment to the end of its line, or a word.
_SQL_PART = re.compile(r"""'[^']*'|"[^"]*"|--[^\r\n]*|[^\s'"]+|\S""")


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
    # Says which rows are not pulled, if any.
    warning: str | None

    @property
    def status(self) -> str:
        return "failed" if self.error else "done" if self.synced_at else "waiting"


@dataclass(frozen=True)
class SavedSource:
    source: SourceListing
    warnings: list[str]


def list_sources(workspace: Workspace) -> list[SourceListing]:
    with workspace.database.read() as connection:
        return [_listing(source) for source in sql_sources.every(connection).values()]


def _listing(source: SqlSource) -> SourceListing:
    progress = source.progress
    return SourceListing(
        name=source.definition.name,
        url=source.shown_url,
        definition=source.definition,
        position=progress.position,
        synced_at=progress.synced_at,
        added=progress.added,
        error=progress.error,
        warning=_warning(progress),
    )


def _warning(progress: Progress) -> str | None:
    return progress.floor and (
        f"Rows up to {progress.floor} now look different from the stored events. They could count twice, so they are "
        "not pulled, and neither are late rows among them. To read them all anew, undo the source's imports."
    )


def add_source(
    workspace: Workspace,
    url: str,
    definition: SourceDefinition,
    *,
    actor: str = "",
    replacing: bool = False,
) -> SavedSource:
    """Set a source. A database that does not answer now may do so later, so that is only a warning."""
    check_name("source", definition.name)
    address = parsed_url(url).render_as_string(hide_password=False)
    options = read_options(definition)
    Reader(EVENTS, definition.name, options)
    warnings, failure = [], None
    try:
        with open_query(address, definition) as query:
            columns = query.columns
    except InputError as error:
        failure = str(error)
        warnings.append(f"It could not be tried, and the worker will keep trying. {error}")
    else:
        definition = definition.model_copy(update={"cursor": cursor_among(columns, definition.cursor)})
        if not Reading(definition.name, EVENTS, options, Problems()).has_columns(columns):
            raise InputError(f"The query has {EVENTS.lacks(columns, options)}")
    with workspace.database.write(sql_sources.LOCK) as connection:
        before = sql_sources.every(connection).get(definition.name)
        if before and not replacing:
            raise ConflictError(f'There is already a source "{definition.name}". To change it, pass --replace.')
        shown = shown_url(address)
        progress = replace(_carried(before, shown, definition) if before else Progress(), error=failure)
        stored = stored_imports(connection).get(progress.stored_as or definition.name)
        if before and stored and before.shown_url != shown:
            warnings.append(f"The events from {before.shown_url} stay. If they should not count, {undoing(stored)}.")
        source = SqlSource(workspace.database.keyring.encrypt(address), shown, definition, progress)
        sql_sources.save(connection, source)
        if not failure:
            hold(connection, job_runs.LOCK)
            job_runs.forget_failures(connection, SOURCE_JOB, definition.name)
        said = f"Added, to read {shown}: {_one_line(definition.query)}"
        if before:
            has_new_login = workspace.database.keyring.find(before.encrypted_url) != address
            said = _changes(before, source, has_new_login=has_new_login)
        audit.record(connection, actor, "source", definition.name, said, utc_now())
    return SavedSource(_listing(source), warnings)


def _changes(before: SqlSource, after: SqlSource, *, has_new_login: bool) -> str:
    """What an edit changed, for the audit log. It has no password and no option of the address."""
    old = {"address": before.shown_url} | before.definition.model_dump()
    new = {"address": after.shown_url} | after.definition.model_dump()
    changes = [f"{name}: {_one_line(old[name])} → {_one_line(new[name])}" for name in new if old[name] != new[name]]
    if has_new_login and before.shown_url == after.shown_url:
        changes.append("a new password or option in its address")
    return f"Changed ({'; '.join(changes)})." if changes else "Saved with no change."


def _one_line(value: object) -> str:
    return "none" if value is None else " ".join(str(value).split())


def _carried(before: SqlSource, shown: str, definition: SourceDefinition) -> Progress:
    """A source's progress under its new address and definition. It waits for a pull to show whether they work."""
    progress = replace(before.progress, synced_at=None)
    if _reading(before.definition) != _reading(definition):
        progress = replace(progress, counts=None, is_compared=False)
    if before.definition.cursor.lower() != definition.cursor.lower():
        progress = replace(progress, position=None, floor=None)
    if before.shown_url != shown:
        # The floor may be needed in a copy of the same database, and would hide rows of another.
        is_compared = progress.is_compared and not progress.floor
        progress = replace(progress, position=None, floor=None, counts=None, is_compared=is_compared)
    return progress


def _reading(definition: SourceDefinition) -> object:
    """All that decides which events its rows become."""
    return definition.model_dump(exclude=_HARMLESS) | {"query": _SQL_PART.findall(definition.query)}


def remove_source(workspace: Workspace, name: str, *, actor: str = "") -> SourceListing:
    """The events that it brought stay."""
    with workspace.database.write(sql_sources.LOCK) as connection:
        source = sql_sources.get(connection, name)
        sql_sources.remove(connection, name)
        hold(connection, job_runs.LOCK)
        job_runs.forget(connection, SOURCE_JOB, [name])
        audit.record(connection, actor, "source", name, "Removed.", utc_now())
    workspace.database.empty_log()
    return _listing(source)


def sync_source(workspace: Workspace, name: str, now: datetime, *, from_start: bool = False) -> Report:
    """All of a pull is stored, or none of it. The cursor moves afterwards. A row that comes again is a repeat."""
    with workspace.database.read() as connection:
        source = sql_sources.get(connection, name)

    def pulled(*, whole_moments: bool) -> tuple[Pull, Report]:
        with open_query(workspace.database.keyring.decrypt(source.encrypted_url), source.definition) as query:
            pull = Pull(workspace, source, query, now, from_start=from_start)
            return pull, pull.run(whole_moments=whole_moments)

    try:
        try:
            pull, report = pulled(whole_moments=False)
        except PartlyReadError:
            pull, report = pulled(whole_moments=True)
    except InputError as error:
        _record(workspace, source, replace(source.progress, error=str(error)))
        raise InputError(f"The source {name} could not be read. {error}") from None
    progress = replace(pull.progress, synced_at=now, added=report.added, error=_only_bad_rows(pull.progress))
    _record(workspace, source, progress)
    if progress.error:
        raise InputError(f"The source {name} could not be read. {progress.error}")
    report.notes += filter(None, [_warning(progress)])
    return report


def _only_bad_rows(progress: Progress) -> str | None:
    if progress.bad_in_a_row <= STRAY_ROWS:
        return None
    return (
        f"Its last {phrasing.count(progress.bad_in_a_row, 'new row')} were all set aside. Its latest import lists them."
    )


def _record(workspace: Workspace, source: SqlSource, progress: Progress) -> None:
    """Unless the source was changed or removed in the meantime."""
    with workspace.database.write(sql_sources.LOCK) as connection:
        present = sql_sources.every(connection).get(source.definition.name)
        if present and (present.encrypted_url, present.definition) == (source.encrypted_url, source.definition):
            sql_sources.save(connection, replace(present, progress=progress))
