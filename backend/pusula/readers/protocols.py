"""Messages of Segment's tracking API and of User Behavior Insights, as Pusula's events."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pusula.readers.raw import Message

Fields = Mapping[str, Any]

SEGMENT_NAMES = {
    "Experiment Viewed": "exposure",
    "Product List Viewed": "impression",
    "Product Clicked": "click",
    "Product Added to Wishlist": "save",
    "Application Opened": "visit",
    "page": "visit",
    "screen": "visit",
}
UBI_NAMES = {"click_through": "click"}
_ITEM = ("item_id", "itemId", "product_id", "productId", "sku")
_PROPERTIES = {
    "item_id": _ITEM,
    "position": ("position",),
    "request_id": ("request_id", "requestId"),
    "query_id": ("query_id", "queryId", "query"),
    "surface": ("surface", "list_id", "listId"),
    "value": ("value", "revenue", "total"),
}
_NOT_AN_OBJECT = "expected an object with named fields."


class Translator:
    """Turns one message into records, and notes the ids that turn out to be one person's."""

    def __init__(self, built_in: Mapping[str, str], names: Mapping[str, str], received: datetime | None) -> None:
        """`names` maps their event names to our types. `received` dates a message that gives no time."""
        self._names = {name.casefold(): ours for name, ours in {**built_in, **names}.items()}
        self._received = received and received.isoformat()
        self.joins: set[tuple[object, object]] = set()

    def _type(self, name: object) -> object:
        return self._names.get(name.strip().casefold(), name) if isinstance(name, str) else name

    def _join(self, anonymous: object, user: object) -> None:
        if isinstance(anonymous, str | int | float) and isinstance(user, str | int | float):
            self.joins.add((anonymous, user))


class SegmentTranslator(Translator):
    def __init__(self, names: Mapping[str, str], received: datetime) -> None:
        super().__init__(SEGMENT_NAMES, names, received)

    def __call__(self, sent: object) -> Message:
        if not isinstance(sent, dict):
            return Message(sent, fault=_NOT_AN_OBJECT)
        kind, properties = sent.get("type"), sent.get("properties") or {}
        if kind in ("identify", "alias", "group"):
            if kind != "group":
                self._join(sent.get("anonymousId" if kind == "identify" else "previousId"), sent.get("userId"))
            return Message(sent)
        if kind not in ("track", "page", "screen"):
            return Message(sent, fault="type must be track, page, screen, identify, alias or group.")
        user = _first(sent, "userId", "anonymousId")
        if user is None:
            return Message(sent, fault="a message needs userId or anonymousId.")
        if not isinstance(properties, dict):
            return Message(sent, fault="properties must be an object.")
        if kind == "track" and not sent.get("event"):
            return Message(sent, fault="a track message needs an event name.")
        record = {ours: _first(properties, *theirs) for ours, theirs in _PROPERTIES.items()}
        # These two names are common, and a click must not be lost because they mean something else.
        record |= {name: None for name in ("position", "value") if not _is_number(record[name])}
        # In a shop's events, `variant` and `model` describe the product unless an experiment is named.
        record |= arm if (arm := _arm(properties))["experiment"] is not None else {}
        record |= {
            "type": self._type(sent["event"] if kind == "track" else kind),
            "user_id": user,
            "anonymous_id": anonymous if isinstance(anonymous := sent.get("anonymousId"), str | int) else None,
            "event_id": sent.get("messageId"),
            # A clock corrected by sentAt would move a backfill to the present.
            "timestamp": _first(sent, "timestamp", "originalTimestamp") or self._received,
            "properties": {name: v for name, v in properties.items() if name not in ("items", "products")} or None,
        }
        listed = _first(properties, "items", "products")
        if _is_impression(record["type"]) and isinstance(listed, list):
            record["items"] = [_listed(item) for item in listed]
        return Message(sent, [record])


class UbiTranslator(Translator):
    """The user is the client, which is all that a query names. An event that names both joins them."""

    def __init__(self, names: Mapping[str, str], received: datetime | None = None) -> None:
        super().__init__(UBI_NAMES, names, received)

    def __call__(self, sent: object) -> Message:
        document = sent.get("_source", sent) if isinstance(sent, dict) else sent
        if not isinstance(document, dict):
            return Message(sent, fault=_NOT_AN_OBJECT)
        search, user = _first(document, "query_id"), _first(document, "client_id", "user_id")
        if "action_name" not in document and search is None:
            return Message(sent, fault="neither a UBI event, which has action_name, nor a query, which has query_id.")
        if user is None:
            return Message(sent, fault="a UBI document needs client_id or user_id.")
        self._join(document.get("client_id"), document.get("user_id"))
        attributes = _object(document, "event_attributes" if "action_name" in document else "query_attributes")
        record = _arm(attributes) | {
            "timestamp": _first(document, "timestamp") or self._received,
            "user_id": user,
            "request_id": search,
            "query_id": _first(document, "user_query"),
            "surface": _first(document, "application"),
            "session_id": _first(document, "session_id"),
        }
        hits = document.get("query_response_hit_ids")
        if "action_name" in document:
            record |= {
                "type": self._type(document["action_name"]),
                "item_id": _object(attributes, "object").get("object_id"),
                "position": _object(attributes, "position").get("ordinal"),
                "value": _first(attributes, "value"),
            }
        elif isinstance(hits, list) and hits:
            record |= {"type": "impression", "items": hits}
        elif hits in (None, []):
            record |= {"type": "exposure" if record["variant"] is not None else "search", "event_id": f"query {search}"}
        else:
            return Message(sent, fault="query_response_hit_ids must be a list.")
        if (
            not _is_impression(record["type"])
            or search is None
            or ("items" not in record and record["item_id"] is None)
        ):
            return Message(sent, [record])
        # With one id, an item that is both among a query's hits and an impression event counts once. Whichever
        # came first is kept, so the variant goes in an exposure too.
        shared = {name: value for name, value in record.items() if name not in ("items", "item_id", "position")}
        exposure = [] if record["variant"] is None else [shared | {"type": "exposure", "event_id": f"query {search}"}]
        return Message(sent, [record | {"event_id": f"hits {search}"}, *exposure])


def _arm(fields: Fields) -> dict[str, Any]:
    experiment = _first(fields, "experiment", "experiment_id", "experimentId")
    variant = _first(fields, "variation_id", "variationId", "variant", "variation_name")
    return {"experiment": experiment, "variant": variant, "model": _first(fields, "model")}


def _listed(item: object) -> object:
    if not isinstance(item, dict):
        return item
    position = _first(item, "position")
    return {"item_id": _first(item, *_ITEM, "id")} | ({} if not _is_number(position) else {"position": position})


def _is_impression(kind: object) -> bool:
    return isinstance(kind, str) and kind.strip().lower() == "impression"


def _is_number(value: object) -> bool:
    return bool(re.fullmatch(r"\s*-?\d+(\.\d+)?(e[-+]?\d+)?\s*", str(value)))


def _first(fields: Fields, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _object(fields: Fields, name: str) -> Fields:
    found = fields.get(name)
    return found if isinstance(found, dict) else {}
