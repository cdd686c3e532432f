"""`pusula import ...`: a command for each kind in pusula.actions.imports.kinds."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperGroup

from pusula_jobs.cli import terminal
from pusula_jobs.cli.imports import show_report
from pusula_jobs.cli.options import open_workspace

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from pusula.actions.imports.kinds import Upload

_FILE = "A file, a folder of them, or - for standard input."
_METAVARS = {
    "map": "OURS=THEIRS",
    "type": "OURS=THEIRS",
    "ignore": "COLUMN",
    "columns": "A,B,C",
    "experiment": "KEY",
    "grade": "WORD=GRADE",
}


class _Kinds(TyperGroup):
    """The commands are made when they are asked for, since loading the importers would slow every other command."""

    @property
    def commands(self) -> Any:
        return _commands()

    @commands.setter
    def commands(self, _: object) -> None:
        pass


app = typer.Typer(
    cls=_Kinds, help="Load files. An import is all or nothing, and repeating it adds nothing.", no_args_is_help=True
)


@cache
def _commands() -> Any:
    from pusula.actions.imports.kinds import KINDS

    made = typer.Typer(rich_markup_mode=None)
    for name, kind in KINDS.items():
        columns = f" Columns: {kind.layout.described}." if kind.layout else ""
        made.command(name, help=f"{kind.__doc__}{columns}")(_command(kind))
    return typer.main.get_group(made).commands


def _command(kind: "type[Upload]") -> Callable[..., None]:
    from pusula.actions.imports.kinds import Given, TruthUpload
    from pusula.methods.definition.files import checked

    def command(file: Path | list[Path], train: Path | None = None, **fields: object) -> None:
        how = checked(kind, {name: value for name, value in fields.items() if value not in (None, "")})
        with open_workspace() as workspace, terminal.progress() as progress:
            report = how.load(workspace, Given(file if isinstance(file, list) else [file], train, progress=progress))
        show_report(report)

    declared: dict[str, tuple[object, object]] = {}
    if kind.first:
        first = typer.Argument(metavar=_METAVARS.get(kind.first, kind.first.upper()))
        declared[kind.first] = Annotated[str, first], ...
    if kind.takes_several:
        declared["file"] = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILE)], ...
    else:
        declared["file"] = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE)], ...
    if kind is TruthUpload:
        declared["train"] = Annotated[Path | None, typer.Option(metavar="FILE", help="The training side.")], None
    # The kind's own fields come before those that all share.
    for name, field in reversed(kind.model_fields.items()):
        declared.setdefault(name, _option(name, field))
    # Typer reads a command's options from its signature.
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default) in declared.items()
    ]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


def _option(name: str, field: "FieldInfo") -> tuple[object, object]:
    """A value is passed on as text, and the kind checks it."""
    flag, annotation = f"--{name.replace('_', '-')}", field.annotation
    choices = [word for each in get_args(annotation) if get_origin(each) is Literal for word in get_args(each)]
    option = typer.Option(
        flag, metavar=_METAVARS.get(name) or "|".join(choices) or name.upper(), help=field.description
    )
    if annotation is bool:
        return Annotated[bool, option], False
    if get_origin(annotation) is list:
        return Annotated[list[str] | None, option], None
    return Annotated[str | None, option], ... if field.is_required() else field.default
