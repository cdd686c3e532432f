"""`pusula imports ...`."""

import sys
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.imports.undoing import restore_import, undo_import
from pusula.data.store import imports
from pusula.exports import write_csv
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.terminal import AsJson, Limit

app = new_app()
record_app = add_group(app, "imports", "Look at past imports, or undo one.")

ImportId = Annotated[int, typer.Argument(metavar="ID")]


@record_app.command("list")
def list_imports(limit: Limit = 50, as_json: AsJson = False) -> None:
    """The latest imports."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = imports.recent(connection, limit)
    if as_json:
        terminal.print_typed(found)
        return
    rows = [
        [
            str(i.id),
            phrasing.moment(i.created_at),
            i.kind + (" (undone)" if i.undone_at else f" ({i.expired:,} expired)" if i.expired else ""),
            ", ".join(i.files),
        ]
        + [f"{count:,}" for count in (i.added, i.duplicates, i.set_aside)]
        for i in found
    ]
    terminal.table(["id", "when", "kind", "files", "added", "known", "set aside"], rows, left=4)


@record_app.command("set-aside")
def set_aside(import_id: ImportId) -> None:
    """The rows that an import set aside, as CSV."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        rows = (tuple(vars(row).values()) for row in imports.set_aside(connection, import_id))
        write_csv(sys.stdout, ["file", "line", "column", "cause", "content"], rows)


@record_app.command()
def undo(import_id: ImportId) -> None:
    """Remove the events, user attributes or history that an import added, or withdraw the versions that it made."""
    with open_workspace() as workspace:
        terminal.say(undo_import(workspace, import_id).summary)


@record_app.command()
def restore(import_id: ImportId) -> None:
    """Bring back a ground truth, a run, scores, outcomes or items that were withdrawn."""
    with open_workspace() as workspace:
        terminal.say(restore_import(workspace, import_id).summary)
