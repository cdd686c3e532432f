"""Events, from files, from HTTP batches and from SQL sources."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.imports.loading import storing
from pusula.actions.imports.loading.notes import EventNotes
from pusula.actions.imports.loading.options import DEFAULT_SOURCE, UBI_SOURCE, EventOptions, Rereading
from pusula.actions.imports.loading.rows import EventRows
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.background import Backlog
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.problems import Problem, quoted
from pusula.data.readers.raw import ReadOptions
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError

__all__ = [
    "DEFAULT_SOURCE",
    "UBI_SOURCE",
    "EventOptions",
    "Rereading",
    "import_events",
    "receive_events",
    "store_events",
]

_IS_ERASED = "its user has been erased, so it was not stored."


def import_events(workspace: Workspace, paths: Sequence[Path], naming: EventOptions, options: ImportOptions) -> Report:
    options = replace(options, read=replace(options.read, types=naming.types))
    with Importing(workspace, "events", options) as importing, closing(Backlog()) as hashing:
        rows = EventRows(importing, naming, hashing)
        notes = EventNotes(naming)
        same_names = len({path.name for path in paths}) < len(paths)
        for path in paths:
            reader = importing.reader(EVENTS, str(path) if same_names else path.name)
            for table in importing.read(reader, path):
                added = rows.add(table)
                _refuse_unread_list(importing.files[-1], added)
                notes.watch(table, added)
            if path.is_file():
                with path.open("rb") as file:
                    rows.digests[hashlib.file_digest(file, "sha256").hexdigest()] = reader.name
        importing.require_rows(rows.spool)
        storing.store(rows, notes=notes.written)
        return importing.report


def receive_events(
    workspace: Workspace,
    records: Sequence[object],
    source: str,
    read: ReadOptions | None = None,
    *,
    token: str | None = None,
    put_off: Callable[[], None] | None = None,
) -> tuple[Report, list[Problem]]:
    """Store a batch that was sent. A bad record never costs the others. Its problem's `line` is its index.

    If the database is busy, the batch is only checked and counted, and `put_off` must keep it for later.
    Such a batch comes again with a `token`; see `Importing`.
    """
    options = ImportOptions(read or ReadOptions(), skip_bad=True)
    with Importing(workspace, "events", options, stream=source, token=token) as importing:
        importing.problems.sent = dict(enumerate(records))
        table = importing.reader(EVENTS, "HTTP").records(records)
        rows = _rows_of(importing, [table], EventOptions(source=source))
        try:
            _store_any(rows)
        except BusyError:
            if put_off is None:
                raise
            storing.count_without_storing(rows)
            put_off()
        erased = (Problem("HTTP", line, None, _IS_ERASED, "") for line in rows.erased_lines)
        return importing.report, sorted([*importing.bad_rows(), *erased], key=lambda problem: problem.line)


def store_events(
    importing: Importing, tables: Iterable[pa.Table], naming: EventOptions, rereading: Rereading | None = None
) -> None:
    """Store what a stream gave, in which there may be nothing new."""
    _store_any(_rows_of(importing, tables, naming), rereading)


def _rows_of(importing: Importing, tables: Iterable[pa.Table], naming: EventOptions) -> EventRows:
    rows = EventRows(importing, naming)
    for table in filter(len, tables):
        rows.add(table)
    return rows


def _store_any(rows: EventRows, rereading: Rereading | None = None) -> None:
    if rows.spool.rows or rows.importing.report.first_problems:
        storing.store(rows, rereading)


def _refuse_unread_list(file: str, rows: pa.Table) -> None:
    """Of impressions with no item. Counted once, a list of ten would make click-through ten times too high."""
    if not rows["item_id"].null_count or rows["other"].null_count == len(rows):
        return
    is_bare = pc.and_(pc.equal(rows["type"], "impression"), rows["item_id"].is_null())
    names = pc.extract_regex(rows["other"].filter(is_bare), r'"(?P<name>[^"]*)":"\[[^"]*(?:\\"[^"]*)*\]"').drop_null()
    for found in names[:1].to_pylist():
        raise InputError(
            f"{file}: an impression has no item, and a list in {quoted(found['name'])}. If "
            f"that list has its items, pass --map item_id={found['name']}. If not, pass --ignore {found['name']}. "
            "Nothing was stored."
        )
