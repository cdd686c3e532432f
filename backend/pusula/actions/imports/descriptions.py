"""Import what is known about items and queries: their texts, and any other column."""

from pathlib import Path

from pusula.actions.imports.repeats import firsts
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import LOCK, Content
from pusula.data.readers.layouts import ITEMS, QUERIES, Layout
from pusula.data.readers.offline.inputs import rejecting
from pusula.data.readers.other_columns import packed_others
from pusula.data.store.datasets import ITEMS_LABEL, QUERIES_LABEL, Details, Label
from pusula.data.workspace import Workspace
from pusula.errors import InputError

# Stored digests of files with no further column were made from these alone.
_BARE_ITEM = ["item_id", "title", "released"]


def import_items(workspace: Workspace, path: Path, options: ImportOptions) -> Report:
    """Each file adds to the earlier ones, and overrides what they say of the same item."""
    return _import(workspace, path, options, layout=ITEMS, label=ITEMS_LABEL)


def import_queries(workspace: Workspace, path: Path, options: ImportOptions) -> Report:
    """Each file adds to the earlier ones, and overrides what they say of the same query."""
    return _import(workspace, path, options, layout=QUERIES, label=QUERIES_LABEL)


def _import(workspace: Workspace, path: Path, options: ImportOptions, *, layout: Layout, label: Label) -> Report:
    key, *described = layout.names
    with Importing(workspace, label.kind, options) as importing:
        reader, rows = importing.load(layout, path)
        content = Content(importing)
        has_others = len(next(iter(rows)).drop_columns("line").columns) > len(reader.theirs)
        if len(reader.theirs) == 1 and not has_others:
            raise InputError(f"{reader.name} has no column beside {reader.theirs[key]}. Add one, such as text.")
        is_bare = layout is ITEMS and not has_others and reader.theirs.keys() <= set(_BARE_ITEM)
        for table in map(layout.completed, rows.grouped([key], ["line"])):
            reject = rejecting(table, reader.name, importing.problems)
            table = table.append_column("other", packed_others(table))
            cause = f"this {key.removesuffix('_id')} is described differently"
            table = firsts(table, [key], [*described, "other"], reject, cause)
            content.add(table.select(_BARE_ITEM if is_bare else [key, *described, "other"]))
        if reader.ignored:
            importing.report.notes.append(f"Other columns kept: {', '.join(reader.ignored)}.")
        with importing.transaction({}, LOCK) as (connection, import_id):
            content.store(connection, import_id, label, Details())
        return importing.report
