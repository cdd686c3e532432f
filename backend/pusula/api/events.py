"""Events in."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from pusula.api.shapes import Home
from pusula.experiments.fields import Name
from pusula.imports.events import DEFAULT_SOURCE, receive_events

router = APIRouter(tags=["events"])

MOST_EVENTS = 50_000


class EventBatch(BaseModel):
    events: Annotated[list[Any], Field(max_length=MOST_EVENTS, description="Objects with the events file's columns.")]
    source: Name = DEFAULT_SOURCE


@dataclass(frozen=True)
class Rejected:
    index: int
    reason: str


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int
    rejected: list[Rejected]


@router.post("/events")
def post_events(batch: EventBatch, home: Home) -> Receipt:
    """Store a batch. A bad event is set aside with its reason, and never costs the others."""
    report, problems = receive_events(home, batch.events, batch.source)
    rejected = (Rejected(p.line, f"{p.column}: {p.cause}" if p.column else p.cause) for p in problems)
    return Receipt(report.added, report.duplicates, list(dict.fromkeys(rejected)))
