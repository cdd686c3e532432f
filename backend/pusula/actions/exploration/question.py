"""What is asked. The command line, the API, the page and the Python client all build this."""

import hashlib
import json
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from pusula import phrasing
from pusula.methods.definition.fields import Name, Period
from pusula.methods.definition.files import checked
from pusula.methods.definition.filters import Filter, describe_filter

MOST_METRICS, MOST_CONDITIONS = 10, 10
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
    by: Name | None = Field(None, description="The property to break the metrics down by, or day.")
    keep_bots: bool = Field(False, description="Count likely bots too.")

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        for name in _NOT_PROPERTIES.keys() & set(self.properties):
            raise ValueError(f"{name} cannot filter or break down. {_NOT_PROPERTIES[name].rstrip('.')}")
        return self

    @property
    def properties(self) -> list[str]:
        return list(dict.fromkeys([*self.where, *filter(None, [self.by])]))

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()[:20]

    def describe(self) -> str:
        """To follow the metrics' names."""
        parts = [
            self.by and f"by {self.by}",
            self.where and f"where {describe_filter(self.where)}",
            self.since and f"from {phrasing.moment(self.since)}",
            self.until and f"until {phrasing.moment(self.until)}",
            self.keep_bots and "with likely bots",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


def ask(fields: Mapping[str, object]) -> Question:
    return checked(Question, {name: value for name, value in fields.items() if value not in (None, "")})
