"""What a report or an alert says, in a shape that every format can lay out."""

from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["bad", "care", "good", "plain"]


@dataclass(frozen=True)
class Chart:
    # A PNG, in base 64.
    png: str
    description: str


@dataclass(frozen=True, kw_only=True)
class Item:
    title: str
    text: str
    # Small print under the title.
    about: str | None = None
    link: str | None = None
    tag: str | None = None
    tone: Tone = "plain"
    chart: Chart | None = None
    # Labelled lines under the text.
    facts: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    title: str
    items: list[Item]
    note: str | None = None
    # A short form gives its items in full, as it does the first section's.
    is_urgent: bool = False


@dataclass(frozen=True, kw_only=True)
class Document:
    subject: str
    kicker: str
    finding: str
    summary: str
    simulated: bool
    sections: list[Section]
    footer: str
