"""`pusula import ...`: a command for each kind of import."""

from pathlib import Path
from typing import Annotated

import typer

from pusula.actions.imports.kinds import KINDS, Given, TruthUpload, Upload
from pusula.actions.imports.waiting import store_waiting_if_free
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Command, Spelling, argument, takes
from pusula_jobs.cli.text.imports import show_report

app = new_app()
import_app = add_group(app, "import", "Load files. An import is all or nothing, and repeating it adds nothing.")

_FILE = "A file, a folder of them, or - for standard input."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE)]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILE)]
_METAVARS = {
    "map": "OURS=THEIRS",
    "type": "OURS=THEIRS",
    "ignore": "COLUMN",
    "columns": "A,B,C",
    "experiment": "KEY",
    "grade": "WORD=GRADE",
    "rater": "NAME",
}


def _from_files(request: Upload, files: Files) -> None:
    _load(request, files)


def _from_file(request: Upload, file: File) -> None:
    _load(request, [file])


def _with_training(
    request: Upload,
    file: File,
    train: Annotated[Path | None, typer.Option(metavar="FILE", help="The training side.")] = None,
) -> None:
    _load(request, [file], train)


def _load(request: Upload, paths: list[Path], train: Path | None = None) -> None:
    with open_workspace() as workspace, terminal.progress() as progress:
        report = request.load(workspace, Given(paths, train, progress=progress))
        store_waiting_if_free(workspace)
    show_report(report)


def _command(kind: type[Upload]) -> Command:
    spellings = {name: Spelling(metavar) for name, metavar in _METAVARS.items()}
    if kind.first:
        spellings[kind.first] = argument(_METAVARS.get(kind.first, kind.first.upper()))
    if kind is TruthUpload:
        return takes(kind, **spellings)(_with_training)
    return takes(kind, **spellings)(_from_files if kind.takes_several else _from_file)


for _name, _kind in KINDS.items():
    _columns = f" Columns: {_kind.layout.described}." if _kind.layout else ""
    import_app.command(_name, help=f"{_kind.__doc__}{_columns}")(_command(_kind))
