"""Segment's tracking API. Its clients drop a whole batch on a 400, so a bad message is set aside with a 200."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, HTTPException, Request

from pusula.actions.access.roles import Permission
from pusula.actions.imports.sent_batches import SentBatch
from pusula.data.workspace import Workspace
from pusula.server.access import TAKES_KEY, authorise, check_csrf
from pusula.server.api.bodies import SEGMENT_BATCH, SEGMENT_MESSAGE
from pusula.server.api.intake import IN_TURN, AnyJson, Receipt, described, receive
from pusula.server.dependencies import Home, workspace_of


@dataclass(frozen=True)
class SegmentReceipt(Receipt):
    success: bool = True


def _may_ingest(request: Request, sent: AnyJson) -> None:
    key = sent.get("writeKey") if isinstance(sent, dict) else None
    caller = authorise(request, Permission.INGEST, key if isinstance(key, str) else None)
    check_csrf(caller, request.headers.get("x-csrf-token"))


router = APIRouter(prefix="/v1", tags=["segment"], dependencies=[TAKES_KEY, Depends(_may_ingest), IN_TURN])
post = partial(router.post, response_model_exclude_none=True)
settings_router = APIRouter(tags=["segment"])

# The browser's SDK uses the first letters.
_KINDS = {kind[0]: kind for kind in ("track", "page", "screen", "identify", "alias", "group")}


@settings_router.get("/v1/projects/{key}/settings")
def segment_settings(key: str, request: Request) -> dict[str, Any]:
    """What the browser's and the phones' SDKs ask for first. It tells them to send their events here."""
    authorise(request, Permission.INGEST, key)
    own = urlsplit(workspace_of(request).settings.public_url or str(request.base_url))
    destination = {"apiKey": key, "apiHost": f"{own.netloc}/v1", "protocol": own.scheme}
    # An SDK would send a sample of its own figures to Segment.
    return {"integrations": {"Segment.io": destination}, "plan": {}, "metrics": {"sampleRate": 0}}


@post("/webhook", openapi_extra=described(SEGMENT_MESSAGE))
def segment_webhook(sent: AnyJson, home: Home) -> SegmentReceipt:
    """For Segment's Webhooks destination: a message of any type, or a list of them."""
    return _receive(home, sent if isinstance(sent, list) else [sent], is_relayed=True)


@post("/b", include_in_schema=False)
@post("/import", include_in_schema=False)
@post("/batch", openapi_extra=described(SEGMENT_BATCH))
def segment_batch(sent: AnyJson, home: Home) -> SegmentReceipt:
    """A batch of messages. The key is the Basic user name, or `writeKey` in the body."""
    if not isinstance(sent, dict) or not isinstance(sent.get("batch"), list):
        raise HTTPException(400, 'The body must be an object with a list of messages under "batch".')
    shared = {name: sent[name] for name in ("sentAt", "context") if name in sent}
    return _receive(home, sent["batch"], shared)


@post("/{kind}", openapi_extra=described(SEGMENT_MESSAGE))
def segment_message(
    kind: Literal["track", "page", "screen", "identify", "alias", "group", "t", "p", "s", "i", "a", "g"],
    sent: AnyJson,
    home: Home,
) -> SegmentReceipt:
    """One message."""
    return _receive(home, [sent | {"type": _KINDS[kind[0]]} if isinstance(sent, dict) else sent])


def _receive(
    home: Workspace, messages: list[Any], shared: dict[str, Any] | None = None, *, is_relayed: bool = False
) -> SegmentReceipt:
    for message in messages:
        # A message that is set aside is kept as it was sent, and others may read it.
        if isinstance(message, dict):
            message.pop("writeKey", None)
    batch = SentBatch.arriving(home.settings, "segment", messages, "segment")
    return SegmentReceipt(**vars(receive(home, replace(batch, shared=shared or {}, is_relayed=is_relayed))))
