"""The numbers for each user that online metrics are made from, and how a definition writes them."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from pusula.methods.definition.filters import Clause

TallyMeasure = Literal[
    "count", "value", "any", "activity", "lists", "ranked_lists", "empty_lists", "reciprocal_rank", "ndcg"
]
LIST_MEASURES = ("lists", "ranked_lists", "empty_lists", "reciprocal_rank", "ndcg")
# The types of event that stand for a list, whether or not it had any item.
LIST_EVENTS = ("search", "response")


@dataclass(frozen=True)
class Tally:
    """One number for each user, from their events of one type (None: any but an exposure, or for `activity` any).

    `opens` and `closes` are microseconds after the user's first exposure.
    """

    event: str | None
    measure: TallyMeasure = "count"
    opens: int | None = None
    closes: int | None = None
    # The property that `value` sums, if not the event's own value.
    amount: str | None = None
    clauses: tuple[Clause, ...] = ()
    # An event counts only if it has a number of its own in each of these properties.
    needed: tuple[str, ...] = ()
    # Further sums that are added to this one, each with its `sign`.
    terms: tuple["Tally", ...] = ()
    sign: Literal[1, -1] = 1

    @property
    def parts(self) -> list["Tally"]:
        return [replace(self, terms=()), *(replace(each, opens=self.opens, closes=self.closes) for each in self.terms)]

    @property
    def numbers(self) -> list[str]:
        """The properties that it reads as an event's own number."""
        return list(dict.fromkeys([*filter(None, [self.amount]), *self.needed]))

    @property
    def properties(self) -> list[str]:
        return [*(name for each in self.parts for name in each.numbers), *(clause.name for clause in self.clauses)]

    @property
    def subject(self) -> str | None:
        """The type of the events whose properties it reads."""
        return "impression" if self.measure in LIST_MEASURES else self.event

    @property
    def described_by(self) -> tuple[str | None, ...]:
        """Its subject, and for lists also the types of event that describe an empty one."""
        return ("impression", "exposure", *LIST_EVENTS) if self.measure in LIST_MEASURES else (self.event,)

    @property
    def events_in_words(self) -> str:
        return f"{self.event}s" if self.event in ("click", "save") else f'"{self.event}" events'


def terms_of(text: str) -> list[tuple[Literal[1, -1], str]]:
    """Each sum with its sign. Only sums of properties are joined, since a type's own name may have a dash."""
    first, *rest = re.split(r"(?<=\))\s*([-−+])\s*(?=[^()]*[^()\s]\()", text)
    if event_and_property(first)[1] is None:
        return [(1, text)]
    return [(1, first), *((1 if sign == "+" else -1, term) for sign, term in zip(rest[::2], rest[1::2], strict=True))]


def event_and_property(text: str) -> tuple[str, str | None]:
    """The event type, and the property of it. With a space before the bracket, as in `Played (web)`, it is all type."""
    summed = re.fullmatch(r"([^()]*[^()\s])\((.+)\)", text)
    return (summed[2].strip(), summed[1]) if summed else (text, None)
