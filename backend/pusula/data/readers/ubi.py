"""Queries and events of User Behavior Insights as Pusula's events, also in the shapes that OpenSearch exports."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from pusula.data.readers.nested import from_cell
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, PLACEHOLDERS
from pusula.data.readers.protocols import (
    NOT_AN_OBJECT,
    Fields,
    Translator,
    arm_in,
    carried,
    first_of,
    is_impression,
    object_in,
)
from pusula.data.readers.raw import Message

UBI_NAMES = {"click_through": "click"}
# OpenSearch's plugin wrote the second up to 2.18.0.1, and its manual had the third.
_HITS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
_BULK_ACTIONS = ({"index"}, {"create"})


def documents_in(sent: object) -> Iterator[object]:
    """A `_search` response has many, and the action line of a bulk request has none."""
    if not isinstance(sent, dict):
        yield sent
    elif isinstance(hits := object_in(sent, "hits").get("hits"), list):
        yield from (each.get("_source", each) if isinstance(each, dict) else each for each in hits)
    elif sent.keys() not in _BULK_ACTIONS:
        yield sent.get("_source", sent)


class UbiTranslator(Translator):
    """The user is `user_id`, or else the client. A query often comes from a service, so its events say whose it is."""

    def __init__(self, names: Mapping[str, str], received: datetime | None = None, first_position: int = 1) -> None:
        super().__init__(UBI_NAMES, names, received)
        self._first_position = first_position
        # For each search, the user and the client that its events name.
        self._searchers: dict[str, tuple[object, object]] = {}
        # For each search and item, what its impression event says of its team. The query's hits may be kept instead.
        self._carried: dict[tuple[str, str], dict[str, Any]] = {}
        self.nobodys = 0

    def learn(self, sent: object) -> Message:
        """Give it every document before any is translated, if they can be read twice."""
        for event in documents_in(sent):
            if isinstance(event, dict) and "action_name" in event and (user := first_of(event, "user_id", "client_id")):
                search = str(event.get("query_id"))
                known = self._searchers.get(search)
                if known is None or (event.get("user_id") and str(user) not in PLACEHOLDERS):
                    self._searchers[search] = user, first_of(event, "client_id")
            if isinstance(event, dict) and (own := carried(attributes := object_in(event, "event_attributes"))):
                self._carried[str(event.get("query_id")), str(object_in(attributes, "object").get("object_id"))] = own
        return Message(sent)

    def __call__(self, sent: object) -> Message:
        messages = [self._translated(each) for each in documents_in(sent)]
        if faulty := next((each for each in messages if each.fault), None):
            return Message(sent if len(messages) == 1 else faulty.sent, fault=faulty.fault)
        return Message(sent, [record for each in messages for record in each.records])

    def _translated(self, document: object) -> Message:
        if not isinstance(document, dict):
            return Message(document, fault=NOT_AN_OBJECT)
        search, is_event = first_of(document, "query_id"), "action_name" in document
        if not is_event and search is None:
            return Message(
                document, fault="neither a UBI event, which has action_name, nor a query, which has query_id."
            )
        user, anonymous = self._ids(document, search, is_event=is_event)
        if user is None:
            return Message(document, fault="a UBI event needs client_id or user_id.")
        attributes = object_in(document, "event_attributes" if is_event else "query_attributes")
        record = arm_in(attributes) | {
            "timestamp": first_of(document, "timestamp") or self._received,
            "user_id": user,
            "anonymous_id": anonymous if isinstance(anonymous, str | int | float) else None,
            "request_id": search,
            "query_id": first_of(document, "user_query"),
            "surface": first_of(document, "application"),
            "session_id": first_of(document, "session_id"),
        }
        hits = first_of(document, *_HITS)
        if is_event:
            record |= {
                "type": self._type(document["action_name"]),
                "item_id": object_in(attributes, "object").get("object_id"),
                "position": _ordinal(attributes),
                "value": first_of(attributes, "value"),
                **carried(attributes),
            }
        elif isinstance(hits, list) and hits:
            top = self._first_position + _offset(document)
            teams = attributes.get("teams") or [None] * len(hits)
            if not isinstance(teams, list) or len(teams) != len(hits):
                return Message(document, fault="query_attributes.teams must be a list with a team for each hit.")
            items = [
                {"item_id": hit, "position": n, **self._carried.get((str(search), str(hit)), {})}
                | carried({"team": team})
                for n, (hit, team) in enumerate(zip(hits, teams, strict=True), top)
            ]
            record |= {"type": "impression", "items": items}
        elif hits in (None, []):
            record |= {"type": "exposure" if record["variant"] is not None else "search", "event_id": f"query {search}"}
        else:
            return Message(document, fault=f"{next(name for name in _HITS if name in document)} must be a list.")
        return Message(document, _once(record, search, is_event=is_event))

    def _ids(self, document: Fields, search: object, *, is_event: bool) -> tuple[object, object]:
        """The user id and the anonymous id. The reader takes the second where the first is a placeholder."""
        own = first_of(document, "user_id")
        client = first_of(document, "client_id")
        searcher, their_client = self._searchers.get(str(search), (None, None)) if search is not None else (None, None)
        if is_event:
            others = [client, searcher, their_client]
        else:
            others = [searcher, their_client, client, first_of(document, "session_id")]
        user = own or next(filter(None, others), None)
        if user is not None and str(user) not in PLACEHOLDERS:
            return user, (client if own else None) or (their_client if user == searcher else None)
        stand_in = next((each for each in others if each and str(each) not in NO_ANONYMOUS_ID), None)
        if stand_in or is_event:
            return user, stand_in
        # Leaving out the searches that led to nothing would raise click-through.
        self.nobodys += 1
        return user or f"search {search}", f"search {search}"


def _once(record: dict[str, Any], search: object, *, is_event: bool) -> list[dict[str, object]]:
    """With one id, an item that is both among a query's hits and an impression event counts once.

    Whichever came first is kept, so the variant goes in an exposure too.
    """
    if not is_impression(record["type"]) or search is None or ("items" not in record and record["item_id"] is None):
        return [record]
    shared = {name: value for name, value in record.items() if name not in ("items", "item_id", "position", "team")}
    exposure = shared | {"type": "exposure", "event_id": f"{'arm' if is_event else 'query'} {search}"}
    return [record | {"event_id": f"hits {search}"}, *([] if record["variant"] is None else [exposure])]


def _ordinal(attributes: Fields) -> object:
    """Up to UBI 1.2 it is an object, {"index": n}."""
    ordinal = object_in(attributes, "position").get("ordinal")
    return ordinal.get("index", ordinal) if isinstance(ordinal, dict) else ordinal


def _offset(query: Fields) -> int:
    """How many hits came before this page, as the request to OpenSearch, Elasticsearch or Solr says."""
    places = (from_cell(query.get("query")), query.get("query_attributes"))
    found = (str(first_of(each, "from", "start", "offset")) for each in places if isinstance(each, dict))
    return next((int(each) for each in found if each.isdecimal() and len(each) < 8), 0)
