"""Field types that experiment files, the API and stored definitions share."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    StringConstraints,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

from pusula.times import as_utc

ALL_SURFACES = "all"
_EARLIEST = datetime(1969, 12, 31, tzinfo=UTC)
_LATEST = datetime(3000, 1, 2, tzinfo=UTC)


class Definition(BaseModel):
    """A misspelt field is refused rather than ignored, and a number may stand where a name is meant."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass(frozen=True)
class OneOf:
    """Limits a text field to the names in a registry. Errors and the JSON schema are those of a Literal."""

    names: Callable[[], Collection[str]]

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._known, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {**handler(schema), "enum": list(self.names())}

    def _known(self, name: object) -> object:
        if isinstance(name, str) and name in self.names():
            return name
        *others, last = map(repr, self.names())
        raise PydanticKnownError("literal_error", {"expected": f"{', '.join(others)} or {last}"})


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("must not contain line breaks or control characters")
    return text


def _storable(text: str) -> str:
    if "\x00" in text:
        raise ValueError("must not contain NUL characters")
    return text


def _instant(value: object) -> object:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            raise ValueError(
                f'"{repr(value)[1:-1][:60]}" is not a time; write 2026-11-02 or 2026-11-02T09:30:00+03:00'
            ) from None
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if not isinstance(value, datetime):
        raise ValueError("write a time as text, such as 2026-11-02")
    # It is stored in UTC, so the limits allow for any offset from the first and the last day.
    if not _EARLIEST <= (value if value.tzinfo else as_utc(value)) < _LATEST:
        raise ValueError(f"the year {value.year} is out of range")
    return as_utc(value)


def _fraction(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            return float(value.strip()[:-1]) / 100
        except ValueError:
            raise ValueError("write it as 0.02 or 2%") from None
    return value


def _all_alone(surfaces: str | list[str]) -> str | list[str]:
    if isinstance(surfaces, list) and ALL_SURFACES in surfaces and len(surfaces) > 1:
        raise ValueError(f'"{ALL_SURFACES}" means every surface, so it stands alone')
    return surfaces


def written_as(pattern: str, advice: str) -> AfterValidator:
    """A check of a text's form, whose message is the `advice` and not the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def named_surfaces(surfaces: str | list[str]) -> tuple[str, ...] | None:
    """None for all."""
    names = [surfaces] if isinstance(surfaces, str) else surfaces
    return None if ALL_SURFACES in names else tuple(names)


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(_one_line)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=5000), AfterValidator(_storable)]
# One surface, several, or all.
Surfaces = Annotated[Name | Annotated[list[Name], Field(min_length=1, max_length=100)], AfterValidator(_all_alone)]
Instant = Annotated[datetime, BeforeValidator(_instant)]
Amendment = Annotated[Text | None, Field(description="Why something that was fixed at the start is changing.")]
DryRun = Annotated[bool, Field(description="Check everything, and change nothing.")]
# 0.01 or "1%". A lift may be negative.
Lift = Annotated[float, BeforeValidator(_fraction)]
Fraction = Annotated[float, Field(ge=0), BeforeValidator(_fraction)]


class Period(Definition):
    since: Instant | None = Field(None, description="From this time.")
    until: Instant | None = Field(None, description="Only before this time.")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.since and self.until and self.until <= self.since:
            raise ValueError("The period must end after it starts, and its end is not part of it")
        return self
