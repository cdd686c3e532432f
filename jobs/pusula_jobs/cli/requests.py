"""A command's options, made from its action's request. So the defaults, checks and help are those of the API."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from pusula.methods.definition.fields import Definition
from pusula.methods.definition.files import checked

Command = Callable[..., None]


@dataclass(frozen=True)
class Spelling:
    """How a field is typed, where that is not `--its-name VALUE`."""

    metavar: str | None = None
    flags: tuple[str, ...] = ()
    is_argument: bool = False
    # Makes the field's value from the texts of an option that may be repeated.
    parse: Callable[[list[str]], object] | None = None


def argument(metavar: str) -> Spelling:
    return Spelling(metavar, is_argument=True)


def takes(kind: type[Definition], **spellings: Spelling) -> Callable[[Command], Command]:
    """Put an option for each field in place of the command's parameter `request`, and pass the checked request."""

    def decorate(command: Command) -> Command:
        fields = {name: _Option(name, field, spellings.get(name, Spelling())) for name, field in _own_first(kind)}
        labels = {name: option.label for name, option in fields.items()}

        @wraps(command)
        def with_request(**given: Any) -> None:
            typed = {name: given.pop(name) for name in fields}
            values = {name: fields[name].value(text) for name, text in typed.items() if text not in (None, "")}
            command(request=checked(kind, values, labels), **given)

        parameters = []
        for own in inspect.signature(command).parameters.values():
            made = [option.parameter() for option in fields.values()] if own.name == "request" else [own]
            parameters += [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in made]
        # Typer reads a command's options from its signature.
        with_request.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(with_request)["__signature__"] = inspect.Signature(parameters)
        return with_request

    return decorate


@dataclass(frozen=True)
class _Option:
    name: str
    field: FieldInfo
    spelling: Spelling

    @property
    def flags(self) -> tuple[str, ...]:
        return self.spelling.flags or (f"--{self.name.replace('_', '-')}",)

    @property
    def label(self) -> str:
        return self._metavar().strip("[].") if self.spelling.is_argument else self.flags[0]

    def value(self, typed: Any) -> object:
        return self.spelling.parse(typed) if self.spelling.parse else typed

    def parameter(self) -> inspect.Parameter:
        """A value is passed on as text, and the request checks it. One that is left out is None."""
        typed: Any = str
        flags = self.flags
        if self.field.annotation is bool:
            typed = bool
            flags = (f"{flags[0]}/--no-{flags[0][2:]}",) if self.field.default else flags
        elif self.spelling.parse or list in map(get_origin, _parts(self.field.annotation)):
            typed = list[str]
        if self.spelling.is_argument:
            declared: Any = typer.Argument(metavar=self._metavar(), help=self._help())
        else:
            declared = typer.Option(*flags, metavar=None if typed is bool else self._metavar(), help=self._help())
        is_required = self.field.is_required()
        return inspect.Parameter(
            self.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=... if is_required else None,
            annotation=Annotated[typed if is_required else typed | None, declared],
        )

    def _metavar(self) -> str:
        parts = list(_parts(self.field.annotation))
        choices = [word for part in parts if get_origin(part) is Literal for word in get_args(part)]
        of_type = "TIME" if datetime in parts else "FILE" if Path in parts else "|".join(choices)
        return self.spelling.metavar or of_type or self.name.upper()

    def _help(self) -> str:
        has_default = not self.field.is_required() and self.field.default and self.field.annotation is not bool
        return f"{self.field.description or ''}{f' Default: {self.field.default}.' if has_default else ''}".strip()


def _parts(annotation: object) -> Iterator[object]:
    """A type, and those that it is made of."""
    yield annotation
    for inner in get_args(annotation):
        yield from _parts(inner)


def _own_first(kind: type[Definition]) -> list[tuple[str, FieldInfo]]:
    """A request's own fields come before those that it inherits."""
    fields: Mapping[str, FieldInfo] = kind.model_fields
    names = [name for base in kind.__mro__ for name in inspect.get_annotations(base) if name in fields]
    return [(name, fields[name]) for name in dict.fromkeys(names)]
