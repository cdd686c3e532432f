"""Items' titles and release dates."""

from pathlib import Path

from pusula.actions.imports.repeats import firsts
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import LOCK, Content
from pusula.data.readers.layouts import ITEMS
from pusula.data.readers.offline.inputs import rejecting
from pusula.data.store.datasets import ITEMS_LABEL, Details
from pusula.data.workspace import Workspace


def import_items(workspace: Workspace, path: Path, options: ImportOptions) -> Report:
    """Each file adds to the earlier ones, and overrides what they say of the same item."""
    with Importing(workspace, "items", options) as importing:
        reader, rows = importing.load(ITEMS, path)
        content = Content(importing)
        for table in map(ITEMS.completed, rows.grouped(["item_id"], ["line"])):
            reject = rejecting(table, reader.name, importing.problems)
            items = firsts(table, ["item_id"], ["title", "released"], reject, "this item is described differently")
            content.add(items.select(["item_id", "title", "released"]))
        with importing.transaction({}, LOCK) as (connection, import_id):
            content.store(connection, import_id, ITEMS_LABEL, Details())
        return importing.report
