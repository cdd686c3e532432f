"""Messages of Segment's tracking API as Pusula's events, and what other protocols share with it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.limits import LONGEST_OWN, check_length
from pusula.data.readers.raw import Message
from pusula.errors import InputError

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
_ITEM = ("item_id", "itemId", "product_id", "productId", "sku")
_PROPERTIES = {
    "item_id": _ITEM,
    "position": ("position",),
    "request_id": ("request_id", "requestId"),
    "query_id": ("query_id", "queryId", "query"),
    "surface": ("surface", "list_id", "listId"),
    "value": ("value", "revenue", "total"),
}
_ON_A_DEVICE = re.compile(r"analytics\.js|(@segment/)?analytics-(next|swift|ios|android|kotlin|react-native|flutter)")
# A smaller difference between two clocks may be only the time that the message took.
_ON_THE_WAY = timedelta(seconds=10)
NOT_AN_OBJECT = "expected an object with named fields."


class Translator:
    """Turns one message into records."""

    def __init__(self, built_in: Mapping[str, str], names: Mapping[str, str], received: datetime | None) -> None:
        """`names` maps their event names to our types. `received` dates a message that gives no time."""
        self._names = {name.casefold(): ours for name, ours in {**built_in, **names}.items()}
        self._received = received and received.isoformat()

    def _type(self, name: object) -> object:
        return self._names.get(name.strip().casefold(), name) if isinstance(name, str) else name


class SegmentTranslator(Translator):
    def __init__(
        self, names: Mapping[str, str], received: datetime, shared: Fields | None = None, *, is_relayed: bool = False
    ) -> None:
        """`shared` has what a batch says of all its messages. Those that Segment relays have corrected times."""
        super().__init__(SEGMENT_NAMES, names, received)
        self._now, self._shared, self._is_relayed = received, shared or {}, is_relayed
        # The pairs of an anonymous id and a user id that `identify` and `alias` name.
        self.joins: set[tuple[object, object]] = set()

    def _join(self, anonymous: object, user: object) -> None:
        if isinstance(anonymous, str | int | float) and isinstance(user, str | int | float):
            self.joins.add((anonymous, user))

    def _time(self, sent: Fields) -> object:
        """A device's clock may be wrong, and `sentAt` shows by how much. A server may be sending old events."""
        given = first_of(sent, "timestamp", "originalTimestamp")
        library = object_in(object_in(sent, "context"), "library") or object_in(
            object_in(self._shared, "context"), "library"
        )
        if given and not self._is_relayed and _ON_A_DEVICE.match(str(library.get("name"))):
            with suppress(ValueError, TypeError, OverflowError):
                error = self._now - datetime.fromisoformat(first_of(self._shared, "sentAt") or first_of(sent, "sentAt"))
                given = (datetime.fromisoformat(given) + error).isoformat() if abs(error) > _ON_THE_WAY else given
        return given or self._received

    def __call__(self, sent: object) -> Message:
        if not isinstance(sent, dict):
            return Message(sent, fault=NOT_AN_OBJECT)
        kind, properties = sent.get("type"), sent.get("properties") or {}
        if kind in ("identify", "alias", "group"):
            names = () if kind == "group" else ("anonymousId" if kind == "identify" else "previousId", "userId")
            try:
                for name in names:
                    check_length(name, str(sent.get(name)), LONGEST_OWN)
            except InputError as error:
                return Message(sent, fault=str(error))
            if names:
                self._join(*map(sent.get, names))
            return Message(sent)
        if kind not in ("track", "page", "screen"):
            return Message(sent, fault="type must be track, page, screen, identify, alias or group.")
        user = first_of(sent, "userId", "anonymousId")
        if user is None:
            return Message(sent, fault="a message needs userId or anonymousId.")
        if not isinstance(properties, dict):
            return Message(sent, fault="properties must be an object.")
        if kind == "track" and not sent.get("event"):
            return Message(sent, fault="a track message needs an event name.")
        record = {ours: first_of(properties, *theirs) for ours, theirs in _PROPERTIES.items()}
        # These two names are common, and a click must not be lost because they mean something else.
        record |= {name: None for name in ("position", "value") if not _is_number(record[name])}
        # A search's query may be an object. It stays among the properties.
        record |= {name: None for name, value in record.items() if name != "item_id" and isinstance(value, dict | list)}
        # In a shop's events, `variant` and `model` describe the product unless an experiment is named.
        record |= arm if (arm := arm_in(properties))["experiment"] is not None else {}
        record |= {
            "type": self._type(sent["event"] if kind == "track" else kind),
            "user_id": user,
            "anonymous_id": anonymous if isinstance(anonymous := sent.get("anonymousId"), str | int) else None,
            "event_id": sent.get("messageId"),
            "timestamp": self._time(sent),
            "properties": {name: v for name, v in properties.items() if name not in ("items", "products")} or None,
        }
        listed = first_of(properties, "items", "products")
        if is_impression(record["type"]) and isinstance(listed, list):
            record["items"] = [_listed(item) for item in listed]
        elif record["item_id"] is None and isinstance(listed, list) and len(listed) == 1:
            record["items"] = [_listed(listed[0])]
        return Message(sent, [record])


def arm_in(fields: Fields) -> dict[str, Any]:
    experiment = first_of(fields, "experiment", "experiment_id", "experimentId")
    variant = first_of(fields, "variation_id", "variationId", "variant", "variation_name")
    return {"experiment": experiment, "variant": variant, "model": first_of(fields, "model")}


def _listed(item: object) -> object:
    if not isinstance(item, dict):
        return item
    position = first_of(item, "position")
    placed = {"position": position} if _is_number(position) else {}
    return {"item_id": first_of(item, *_ITEM, "id"), **placed, **carried(item)}


def carried(fields: Fields) -> dict[str, Any]:
    """What an impression says of how its item was chosen."""
    return {name: value for name in EVENTS.properties if (value := first_of(fields, name)) is not None}


def is_impression(kind: object) -> bool:
    return isinstance(kind, str) and kind.strip().lower() == "impression"


def _is_number(value: object) -> bool:
    return bool(re.fullmatch(r"\s*-?\d+(\.\d+)?(e[-+]?\d+)?\s*", str(value)))


def first_of(fields: Fields, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def object_in(fields: Fields, name: str) -> Fields:
    found = fields.get(name)
    return found if isinstance(found, dict) else {}
