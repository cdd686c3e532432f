"""What is asked. The command line, the API, the page and the Python client all build this."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pusula import phrasing
from pusula.methods.definition.fields import Name, Period
from pusula.methods.definition.files import checked
from pusula.methods.definition.filters import Filter, describe_filter

MOST_METRICS, MOST_CONDITIONS = 10, 10
MOST_GROUPS = 200
# The values of each property that get a group by default: of one, of one that is sorted by loss, and of two.
_VALUES, _VALUES_BY_LOSS, _VALUES_OF_TWO = 20, 100, 10
_NOT_PROPERTIES = {
    "timestamp": "For a period, give since and until. For each day, break down by day.",
    **dict.fromkeys(("event_id", "request_id", "anonymous_id"), "It names single events, lists or devices."),
}


class Question(Period):
    experiment: Name | None = Field(None, description="Compare its variants. Without one, every user counts.")
    metrics: list[Name] = Field(
        [],
        max_length=MOST_METRICS,
        description="A name, or one such as value(order)/user. By default the experiment's primary, or ctr.",
    )
    where: Filter = Field({}, max_length=MOST_CONDITIONS, description="Conditions that must all hold.")
    by: Name | Annotated[list[Name], Field(max_length=2)] | None = Field(
        None, description="The property to break the metrics down by, or day. Up to two."
    )
    groups: int | None = Field(None, ge=1, le=MOST_GROUPS, description="How many values of a property get a group.")
    sort: Literal["loss"] | None = Field(None, description="Put the groups in which a treatment lost most first.")
    keep_bots: bool = Field(False, description="Count likely bots too.")

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        for name in _NOT_PROPERTIES.keys() & set(self.properties):
            raise ValueError(f"{name} cannot filter or break down. {_NOT_PROPERTIES[name].rstrip('.')}")
        if self.sort and not (self.experiment and self.by):
            raise ValueError("to sort by loss, choose an experiment and a property to break it down by")
        return self

    @property
    def splits(self) -> list[str]:
        """The properties of the breakdown."""
        return [self.by] if isinstance(self.by, str) else list(dict.fromkeys(self.by or ()))

    @property
    def breakdown(self) -> str | None:
        """The same, in words."""
        return " and ".join(self.splits) or None

    @property
    def most_values(self) -> int:
        return self.groups or (_VALUES_OF_TWO if self.splits[1:] else _VALUES_BY_LOSS if self.sort else _VALUES)

    @property
    def properties(self) -> list[str]:
        return list(dict.fromkeys([*self.where, *self.splits]))

    @property
    def digest(self) -> str:
        unused = {name for name in ("groups", "sort") if getattr(self, name) is None}
        return hashlib.sha256(
            json.dumps(self.model_dump(mode="json", exclude=unused), sort_keys=True).encode()
        ).hexdigest()[:20]

    def describe(self) -> str:
        """To follow the metrics' names."""
        parts = [
            self.by and f"by {self.breakdown}",
            self.sort and "the largest loss first",
            self.where and f"where {describe_filter(self.where)}",
            self.since and f"from {phrasing.moment(self.since)}",
            self.until and f"until {phrasing.moment(self.until)}",
            self.keep_bots and "with likely bots",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


def ask(fields: Mapping[str, object]) -> Question:
    return checked(Question, {name: value for name, value in fields.items() if value not in (None, "")})
