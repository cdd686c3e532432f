"""Events in: Pusula's own, and those of User Behavior Insights."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ValidationError

from pusula.actions.imports.events import DEFAULT_SOURCE, UBI_SOURCE
from pusula.actions.imports.sent_batches import SentBatch
from pusula.errors import InputError
from pusula.methods.definition.fields import Name
from pusula.methods.definition.files import describe_errors
from pusula.server.access import MAY_INGEST
from pusula.server.api.bodies import EVENT_BATCH, UBI_DOCUMENTS
from pusula.server.api.intake import IN_TURN, AnyJson, Receipt, described, receive
from pusula.server.dependencies import Home

router = APIRouter(tags=["events"], dependencies=[MAY_INGEST])
post = partial(router.post, response_model_exclude_none=True)


class EventBatch(BaseModel):
    events: list[Any]
    source: Name = DEFAULT_SOURCE


@post("/events", openapi_extra=described(EVENT_BATCH))
def post_events(sent: AnyJson, home: Home, _: None = IN_TURN) -> Receipt:
    """Store a batch. A bad event is set aside with its reason, and never costs the others."""
    if not isinstance(sent, dict):
        raise InputError('The body must be an object with a list under "events".')
    try:
        batch = EventBatch.model_validate(sent)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(include_input=False))) from None
    return receive(home, SentBatch.arriving(home.settings, "events", batch.events, batch.source))


# Where ubi.js posts, given /api/v1 as its address.
@post("/ubi_events", include_in_schema=False)
@post("/ubi_queries", include_in_schema=False)
@post("/ubi", openapi_extra=described(UBI_DOCUMENTS))
def post_ubi(sent: AnyJson, home: Home, _: None = IN_TURN) -> Receipt:
    """Store User Behavior Insights queries and events, one or a list of them."""
    documents = sent if isinstance(sent, list) else [sent]
    return receive(home, SentBatch.arriving(home.settings, "ubi", documents, UBI_SOURCE))
