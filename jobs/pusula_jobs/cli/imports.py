"""`pusula import ...` and `pusula imports ...`."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pusula import phrasing
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import DryRun, Encoding, MinGrade, Renames, SkipBad, Timezone, open_workspace

if TYPE_CHECKING:
    from pusula.imports.transaction import ImportOptions, Report
    from pusula.workspace import Workspace

app = typer.Typer(help="Load files. An import is all or nothing, and repeating it adds nothing.", no_args_is_help=True)
record_app = typer.Typer(help="Look at past imports, or undo one.", no_args_is_help=True)
erasure_app = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE", help="A file, a folder of them, or - for standard input.")]
Truth = Annotated[str, typer.Option(metavar="NAME", help="The ground truth that this belongs to.")]
OfExperiment = Annotated[str | None, typer.Option(metavar="KEY", help="The experiment of rows that name none.")]
Types = Annotated[
    list[str] | None, typer.Option("--type", metavar="OURS=THEIRS", help="Read the event type THEIRS as OURS.")
]
FirstPosition = Annotated[int, typer.Option(min=0, max=1, help="The position of a list's top item.")]
ImportId = Annotated[int, typer.Argument(metavar="ID")]


def _common_options(
    renames: Renames = None,
    timezone: Timezone = "UTC",
    encoding: Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
    columns: options.Columns = None,
    delimiter: options.Delimiter = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column unread.")] = None,
    dry_run: DryRun = False,
    skip_bad: SkipBad = False,
) -> "ImportOptions":
    from pusula.imports.transaction import ImportOptions

    return ImportOptions(
        options.reading(
            renames,
            encoding,
            decimal,
            timezone,
            date_order=date_order,
            sheet=sheet,
            columns=columns,
            delimiter=delimiter,
            ignore=ignore or (),
        ),
        dry_run,
        skip_bad,
    )


def import_command(load: Callable[..., "Report"]) -> Callable[..., "Report"]:
    """Register a function of a workspace, the common options and its own parameters as a command."""
    common = inspect.signature(_common_options).parameters
    parameters = [*list(inspect.signature(load).parameters.values())[2:], *common.values()]

    def command(**given: Any) -> None:
        how = _common_options(**{name: given.pop(name) for name in common})
        with open_workspace() as workspace, terminal.progress() as progress:
            report = load(workspace, replace(how, progress=progress), **given)
        show_report(report)

    # Typer reads a command's options from its signature.
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    app.command(load.__name__, help=load.__doc__)(command)
    return load


@import_command
def truth(
    workspace: "Workspace",
    how: "ImportOptions",
    name: str,
    file: File,
    min_grade: MinGrade = None,
    train: Annotated[Path | None, typer.Option(metavar="FILE", help="The training side, for the audit.")] = None,
) -> "Report":
    """A ground truth: query_id, item_id, [grade], [timestamp]; or TREC qrels."""
    from pusula.imports.offline import import_truth

    return import_truth(workspace, name, file, min_grade, train, how)


@import_command
def run(
    workspace: "Workspace",
    how: "ImportOptions",
    model: str,
    file: File,
    truth: Truth,
    trained_until: Annotated[str | None, typer.Option(metavar="TIME", help="The end of the training data.")] = None,
) -> "Report":
    """A model's ranked lists: query_id, item_id, and rank or score; or a TREC run."""
    from pusula.imports.offline import import_run

    until = options.time_or_none(trained_until, "--trained-until", how.read.timezone)
    return import_run(workspace, model, file, truth, until, how)


@import_command
def scores(workspace: "Workspace", how: "ImportOptions", file: File, truth: Truth) -> "Report":
    """Offline results computed elsewhere: model, metric, value, [query_id]."""
    from pusula.imports.offline import import_scores

    return import_scores(workspace, file, truth, how)


@import_command
def events(
    workspace: "Workspace",
    how: "ImportOptions",
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    experiment: OfExperiment = None,
    types: Types = None,
    source: Annotated[str, typer.Option(metavar="NAME", help="The system that gave the events their ids.")] = "default",
    first_position: FirstPosition = 1,
) -> "Report":
    """Exposures, impressions, clicks, saves, visits and your own types: timestamp, user_id, type, ..."""
    from pusula.imports.events import EventOptions, import_events
    from pusula.readers.folders import data_files

    how = replace(how, read=replace(how.read, first_position=first_position))
    return import_events(workspace, data_files(files), EventOptions(experiment, our_types(types), source), how)


@import_command
def ubi(
    workspace: "Workspace",
    how: "ImportOptions",
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    experiment: OfExperiment = None,
    types: Types = None,
    first_position: FirstPosition = 1,
) -> "Report":
    """User Behavior Insights queries and events, as JSON or JSON Lines."""
    from pusula.imports.events import EventOptions
    from pusula.imports.ubi import import_ubi
    from pusula.readers.folders import data_files

    how = replace(how, read=replace(how.read, first_position=first_position))
    return import_ubi(workspace, data_files(files), EventOptions(experiment, our_types(types)), how)


def our_types(given: list[str] | None) -> dict[str, str]:
    return options.mapping("--type", [(theirs, ours) for ours, theirs in options.pairs("--type", given)])


@import_command
def outcomes(workspace: "Workspace", how: "ImportOptions", key: str, file: File) -> "Report":
    """A finished test as one row for each user: variant, [user_id], metrics and segments. It ends the experiment."""
    from pusula.imports.outcomes import import_outcomes

    return import_outcomes(workspace, key, file, how)


@import_command
def users(workspace: "Workspace", how: "ImportOptions", file: File) -> "Report":
    """Attributes for segments: user_id, [valid_from], and a column for each attribute."""
    from pusula.imports.users import import_users

    return import_users(workspace, file, how)


@import_command
def items(workspace: "Workspace", how: "ImportOptions", file: File) -> "Report":
    """Titles for the examples, and release dates: item_id, [title], [released]."""
    from pusula.imports.items import import_items

    return import_items(workspace, file, how)


@import_command
def history(workspace: "Workspace", how: "ImportOptions", file: File) -> "Report":
    """Past experiments, for the track record: experiment, side, metric, lift, [low, high]."""
    from pusula.imports.history import import_history

    return import_history(workspace, file, how)


@record_app.command("list")
def list_imports(limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50, as_json: options.AsJson = False) -> None:
    """The latest imports."""
    from pusula.store import imports

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = imports.recent(connection, limit)
    if as_json:
        terminal.print_typed(found)
        return
    rows = [
        [
            str(i.id),
            phrasing.moment(i.created_at),
            i.kind + (" (undone)" if i.undone_at else ""),
            ", ".join(i.files),
        ]
        + [f"{count:,}" for count in (i.added, i.duplicates, i.set_aside)]
        for i in found
    ]
    terminal.table(["id", "when", "kind", "files", "added", "known", "set aside"], rows, left=4)


@record_app.command("set-aside")
def set_aside(import_id: ImportId) -> None:
    """The rows that an import set aside, as CSV."""
    from pusula.exports import write_csv
    from pusula.store import imports

    with open_workspace() as workspace, workspace.database.read() as connection:
        rows = (tuple(vars(row).values()) for row in imports.set_aside(connection, import_id))
        write_csv(sys.stdout, ["file", "line", "column", "cause", "content"], rows)


@record_app.command()
def undo(import_id: ImportId) -> None:
    """Remove the events, user attributes or history that an import added, or withdraw the versions that it made."""
    from pusula.imports.undoing import undo_import

    with open_workspace() as workspace:
        terminal.say(undo_import(workspace, import_id).summary)


@record_app.command()
def restore(import_id: ImportId) -> None:
    """Bring back a ground truth, a run, scores, outcomes or items that were withdrawn."""
    from pusula.imports.undoing import restore_import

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
    """Erase a user for good: events, attributes, joined ids, offline rows, and the columnar copy of them."""
    from pusula.imports import removal

    with open_workspace() as workspace:
        removed = removal.erase_user(workspace, user_id, keep or (), dry_run=dry_run).removed
    terminal.say(
        ("Dry run: would erase" if dry_run else "Erased") + (":" if removed else " nothing: no row has this id.")
    )
    terminal.bullets(f"{what}: {rows:,}" for what, rows in removed.items())
    if workspace.settings.lake:
        terminal.say(
            "Pusula never changes the lake's files. Until you remove the user there, analyses still count them."
        )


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
