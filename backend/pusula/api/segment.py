"""Segment's tracking API. Its clients drop a whole batch on a 400, so a bad message is set aside with a 200."""

from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request

from pusula.access.roles import Permission
from pusula.api.access import TAKES_KEY, authorise, check_csrf
from pusula.api.intake import IN_TURN, AnyJson, Receipt, described, receive
from pusula.api.shapes import Home
from pusula.readers.protocols import SegmentTranslator
from pusula.times import utc_now
from pusula.workspace import Workspace


@dataclass(frozen=True)
class SegmentReceipt(Receipt):
    success: bool = True


def _may_ingest(request: Request, sent: AnyJson) -> None:
    key = sent.get("writeKey") if isinstance(sent, dict) else None
    caller = authorise(request, Permission.INGEST, key if isinstance(key, str) else None)
    check_csrf(caller, request.headers.get("x-csrf-token"))


router = APIRouter(prefix="/v1", tags=["segment"], dependencies=[TAKES_KEY, Depends(_may_ingest), IN_TURN])

_BATCH = {"type": "object", "properties": {"batch": {"type": "array", "items": {"type": "object"}}}}


@router.post("/batch", openapi_extra=described(_BATCH | {"required": ["batch"]}))
def segment_batch(sent: AnyJson, home: Home) -> SegmentReceipt:
    """A batch of messages. The key is the Basic user name, or `writeKey` in the body."""
    if not isinstance(sent, dict) or not isinstance(sent.get("batch"), list):
        raise HTTPException(400, 'The body must be an object with a list of messages under "batch".')
    return _receive(home, sent["batch"])


@router.post("/{kind}", openapi_extra=described({"type": "object"}))
def segment_message(
    kind: Literal["track", "page", "screen", "identify", "alias", "group"], sent: AnyJson, home: Home
) -> SegmentReceipt:
    """One message."""
    return _receive(home, [sent | {"type": kind} if isinstance(sent, dict) else sent])


def _receive(home: Workspace, messages: list[Any]) -> SegmentReceipt:
    for message in messages:
        # A message that is set aside is kept as it was sent, and others may read it.
        if isinstance(message, dict):
            message.pop("writeKey", None)
    return SegmentReceipt(
        **vars(receive(home, messages, "segment", SegmentTranslator(home.settings.event_names, utc_now())))
    )
