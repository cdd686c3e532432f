"""Filters. Each maps properties to a value, a list of values, `{not: ...}` or `{min: ..., max: ...}`; all must hold."""

import csv
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.definition.fields import Definition, Name, Text
from pusula.methods.definition.files import describe_errors


def _spelled(value: object) -> object:
    # A value that was taken from a DataFrame is one of NumPy's.
    value = value.item() if hasattr(value, "item") else value
    return str(value).lower() if isinstance(value, bool) else value


def _shape(given: object) -> str:
    return "test" if isinstance(given, dict | NumberRange) else "list" if isinstance(given, list) else "value"


_Value = Annotated[Text, BeforeValidator(_spelled)]
_Values = Annotated[list[_Value], Field(min_length=1, max_length=10_000)]


class NumberRange(Definition):
    """Both ends are included."""

    model_config = ConfigDict(serialize_by_alias=True)

    other_than: _Value | _Values | None = Field(None, alias="not")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if self.other_than is None and self.min is None and self.max is None:
            raise ValueError('give "not", "min" or "max"')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing would match")
        return self


Condition = Annotated[
    Annotated[_Value, Tag("value")] | Annotated[_Values, Tag("list")] | Annotated[NumberRange, Tag("test")],
    Discriminator(_shape),
]
Filter = dict[Name, Condition]
_FILTER: TypeAdapter[Filter] = TypeAdapter(Filter)
_Filters = Annotated[list[Filter], Field(max_length=20)]


def _one_or_list(given: object) -> str:
    return "list" if isinstance(given, list) else "test"


class Exclusion(Definition):
    users: Annotated[Annotated[Filter, Tag("test")] | Annotated[_Filters, Tag("list")], Discriminator(_one_or_list)] = (
        Field(
            {},
            description="A filter on each user's properties, or a list of which any may match.",
        )
    )
    dates: list[date] = Field([], max_length=400, description="UTC days whose events do not count.")
    bots: bool | None = Field(
        None,
        description="false keeps likely bots. true leaves them out even where that decides the result.",
    )

    @property
    def filters(self) -> list[Filter]:
        return [each for each in (self.users if isinstance(self.users, list) else [self.users]) if each]


@dataclass(frozen=True)
class Clause:
    """What one property must be. A missing value is none of those listed, and within no range."""

    name: str
    among: tuple[str, ...] | None = None
    other_than: tuple[str, ...] = ()
    min: float | None = None
    max: float | None = None
    # For the groups of a breakdown, whose values come from the data and are compared just as they are.
    has_value: bool | None = None

    @property
    def needs_value(self) -> bool:
        return bool(self.has_value) or (self.among, self.min, self.max) != (None, None, None)


def clauses_of(conditions: Filter) -> tuple[Clause, ...]:
    return tuple(
        Clause(name, None, tuple(listed([] if each.other_than is None else each.other_than)), each.min, each.max)
        if isinstance(each, NumberRange)
        else Clause(name, tuple(listed(each)))
        for name, each in conditions.items()
    )


def parse_filter(lines: Iterable[str]) -> Filter:
    """From conditions as they are typed: `platform=ios,android`, `traffic!=bot` or `dwell_ms>=1000`."""
    found: dict[str, dict[str, object]] = {}
    excluded: dict[str, list[str]] = {}
    for line in filter(str.strip, lines):
        typed = re.fullmatch(r"([^=<>\n]*?[^=<>!\s])\s*(==?|!=|>=|<=)\s*([^=<>\s].*)", line.strip())
        if typed is None:
            raise InputError(
                f'"{line}" is not a condition. Write platform=ios,android, traffic!=bot, age>=18 or age<=30. '
                "In a shell, put one with > or < in quotes."
            )
        name, sign, rest = typed.groups()
        field = {"!=": "not", ">=": "min", "<=": "max"}.get(sign, "among")
        values = split(rest)
        own = found.setdefault(name, {})
        if field == "not":
            values = [*excluded.get(name, []), *values]
            excluded[name] = values
        if (field in own and field != "not") or (own and "among" in (field, *own)):
            raise InputError(
                f'"{name}" has two conditions that do not combine. '
                f"List the values to keep, as in {name}=a,b, or give each end of a range once."
            )
        own[field] = rest if field in ("min", "max") else values
    try:
        return _FILTER.validate_python({name: each.get("among", each) for name, each in found.items()})
    except ValidationError as error:
        faults = ({**each, "loc": each["loc"][:1]} for each in error.errors())
        raise InputError(f"In the filter, {describe_errors(faults)}") from None


def filter_lines(conditions: Filter) -> list[str]:
    """As `parse_filter` reads them."""
    lines = []
    for name, each in conditions.items():
        if not isinstance(each, NumberRange):
            lines.append(f"{name}={joined(listed(each))}")
            continue
        lines += [] if each.other_than is None else [f"{name}!={joined(listed(each.other_than))}"]
        lines += [f"{name}{sign}{end:.15g}" for sign, end in ((">=", each.min), ("<=", each.max)) if end is not None]
    return lines


def joined(values: Iterable[str]) -> str:
    """With commas between them, and quotes around one that has a comma itself."""
    return ", ".join('"' + each.replace('"', '""') + '"' if re.search(r'[,"]|^$', each) else each for each in values)


def split(text: str) -> list[str]:
    return [each.strip() for each in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])]


def exclusion_line(exclusion: Exclusion) -> str:
    """A whole `exclude` for the experiment's definition, so that pasting it over the present one loses nothing."""

    def written(value: object) -> str:
        if isinstance(value, NumberRange):
            value = value.model_dump(exclude_none=True)
        if not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        pairs = (f"{name if name == 'user_id' else written(name)}: {written(each)}" for name, each in value.items())
        return f"{{{', '.join(pairs)}}}"

    users = ", ".join(map(written, exclusion.filters))
    days = ", ".join(map(str, sorted(set(exclusion.dates))))
    parts = [
        users and f"users: {f'[{users}]' if exclusion.filters[1:] else users}",
        days and f"dates: [{days}]",
        "" if exclusion.bots is None else f"bots: {written(exclusion.bots)}",
    ]
    return f"exclude: {{{', '.join(filter(None, parts))}}}"


def listed(values: str | list[str]) -> list[str]:
    return [values] if isinstance(values, str) else values


def describe_filter(conditions: Filter) -> str:
    """To follow "where". It names no user, since results outlive an erasure."""

    def either(name: str, values: str | list[str]) -> str:
        if name == "user_id":
            return f"among {len(listed(values)):,} listed"
        return phrasing.some(listed(values)).replace(" and ", " or ")

    parts = []
    for name, condition in conditions.items():
        if not isinstance(condition, NumberRange):
            parts.append(f"{name} is {either(name, condition)}")
            continue
        if condition.other_than is not None:
            parts.append(f"{name} is not {either(name, condition.other_than)}")
        ends = (("least", condition.min), ("most", condition.max))
        parts += [f"{name} is at {word} {end:.12g}" for word, end in ends if end is not None]
    return " and ".join(parts)
