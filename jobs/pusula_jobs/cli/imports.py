"""`pusula imports ...` and `pusula erase-user`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import open_workspace

if TYPE_CHECKING:
    from pusula.actions.imports.transaction import Report

record_app = typer.Typer(help="Look at past imports, or undo one.", no_args_is_help=True)
erasure_app = typer.Typer()

ImportId = Annotated[int, typer.Argument(metavar="ID")]


@record_app.command("list")
def list_imports(limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50, as_json: options.AsJson = False) -> None:
    """The latest imports."""
    from pusula.data.store import imports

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
    from pusula.data.store import imports
    from pusula.exports import write_csv

    with open_workspace() as workspace, workspace.database.read() as connection:
        rows = (tuple(vars(row).values()) for row in imports.set_aside(connection, import_id))
        write_csv(sys.stdout, ["file", "line", "column", "cause", "content"], rows)


@record_app.command()
def undo(import_id: ImportId) -> None:
    """Remove the events, user attributes or history that an import added, or withdraw the versions that it made."""
    from pusula.actions.imports.undoing import undo_import

    with open_workspace() as workspace:
        terminal.say(undo_import(workspace, import_id).summary)


@record_app.command()
def restore(import_id: ImportId) -> None:
    """Bring back a ground truth, a run, scores, outcomes or items that were withdrawn."""
    from pusula.actions.imports.undoing import restore_import

    with open_workspace() as workspace:
        terminal.say(restore_import(workspace, import_id).summary)


@erasure_app.command("erase-user")
def erase_user(
    user_id: str,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="TRUTH", help="A ground truth whose queries are not users.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Erase a user's events, attributes, joined ids and offline rows for good, and keep them out of later imports."""
    from pusula.actions.imports import removal

    with open_workspace() as workspace:
        removed = removal.erase_user(workspace, user_id, keep or (), dry_run=dry_run).removed
    terminal.say(
        ("Dry run: would erase" if dry_run else "Erased") + (":" if removed else " nothing: no row has this id.")
    )
    terminal.bullets(f"{what}: {rows:,}" for what, rows in removed.items())
    if not dry_run:
        terminal.say(
            "What this user did until now stays out of later imports. That needs the secret key, so keep a copy of "
            f"{workspace.database.keyring.place}."
        )
    if workspace.settings.lake:
        terminal.say("Pusula skips an erased user's rows in the lake, but never changes its files. Delete them there.")


def show_report(report: "Report") -> None:
    terminal.say(report.describe())
    terminal.bullets(report.notes)
    if report.set_aside:
        where = "" if report.dry_run else f" Read them with: pusula imports set-aside {report.import_id}"
        terminal.say(
            f"{'Would set' if report.dry_run else 'Set'} aside {phrasing.count(report.set_aside, 'bad row')}.{where}"
        )
        terminal.bullets(
            f"{p.file}, line {p.line}" + (f', column "{p.column}"' if p.column else "") + f": {p.cause}"
            for p in report.first_problems
        )
