"""Events in: Pusula's own, and those of User Behavior Insights."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ValidationError

from pusula.actions.imports.events import DEFAULT_SOURCE, UBI_SOURCE
from pusula.data.readers.ubi import UbiTranslator
from pusula.errors import InputError
from pusula.methods.definition.fields import Name
from pusula.methods.definition.files import describe_errors
from pusula.server.access import MAY_INGEST
from pusula.server.api.bodies import EVENT_BATCH, UBI_DOCUMENTS
from pusula.server.api.intake import IN_TURN, AnyJson, Receipt, described, receive
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter(tags=["events"], dependencies=[MAY_INGEST])


class EventBatch(BaseModel):
    events: list[Any]
    source: Name = DEFAULT_SOURCE


@router.post("/events", openapi_extra=described(EVENT_BATCH))
def post_events(sent: AnyJson, home: Home, _: None = IN_TURN) -> Receipt:
    """Store a batch. A bad event is set aside with its reason, and never costs the others."""
    if not isinstance(sent, dict):
        raise InputError('The body must be an object with a list under "events".')
    try:
        batch = EventBatch.model_validate(sent)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(include_input=False))) from None
    return receive(home, batch.events, batch.source)


# Where ubi.js posts, given /api/v1 as its address.
@router.post("/ubi_events", include_in_schema=False)
@router.post("/ubi_queries", include_in_schema=False)
@router.post("/ubi", openapi_extra=described(UBI_DOCUMENTS))
def post_ubi(sent: AnyJson, home: Home, _: None = IN_TURN) -> Receipt:
    """Store User Behavior Insights queries and events, one or a list of them."""
    documents = sent if isinstance(sent, list) else [sent]
    protocol = UbiTranslator(home.settings.event_names, utc_now(), home.settings.first_position)
    for each in documents:
        protocol.learn(each)
    return receive(home, documents, UBI_SOURCE, protocol)
