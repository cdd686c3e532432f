"""What OpenAPI says of the bodies that have no model, and an example of every body."""

import json
from typing import Any

from fastapi import FastAPI

from pusula.data.readers.layouts import EVENTS
from pusula.server.api.intake import MOST_EVENTS

Schema = dict[str, Any]


def _object(description: str, required: tuple[str, ...] = (), /, **fields: str | Schema) -> Schema:
    """A field that is given as its description is text."""
    properties = {name: {"type": "string", "description": f} if isinstance(f, str) else f for name, f in fields.items()}
    return {"type": "object", "description": description, "properties": properties, "required": list(required)}


def _list(description: str, items: Schema) -> Schema:
    return {"type": "array", "description": description, "items": items}


def _named(shape: str) -> Schema:
    return {"$ref": f"#/components/schemas/{shape}"}


_EVENT_FIELDS = {
    "timestamp": "When it happened: in ISO form, or as epoch seconds or milliseconds. With no zone it is UTC.",
    "user_id": "Who did it. It may be left out if there is an anonymous_id.",
    "anonymous_id": "A cookie or a device id. Beside a user_id, it joins the two.",
    "type": "exposure, impression, click, save, visit, or a type of your own.",
    "event_id": "Makes a retry count once.",
    "item_id": "The item that was shown or acted on.",
    "position": "Its place in the list, from 1.",
    "request_id": "Shared by the impressions of one list.",
    "query_id": "The search or the item that the list was made for.",
    "surface": "Where it happened, such as home or search.",
    "experiment": "With variant, an exposure or an impression enrols its user.",
    "variant": "The variant that the user has.",
    "model": "The model that really served the list.",
    "value": "A number, such as an order's price.",
}
_TYPES = {"position": "integer", "number": "number"}
_SHAPES = {
    "Event": _object(
        "One event. It needs a timestamp, a type and a user. Any other field is kept as a property.",
        **{
            c.name: {"type": _TYPES.get(c.kind, "string"), "description": _EVENT_FIELDS[c.name]} for c in EVENTS.columns
        },
        team="In an interleaved list, the variant that placed the item.",
        propensity={"type": "number", "description": "The chance that this item was shown at this position."},
        items=_list("For an impression, a whole list: ids or objects, from the top.", {}),
    ),
    "SegmentMessage": _object(
        "A message of Segment's tracking API.",
        type="track, page, screen, identify, alias or group.",
        event="For track: its name, such as Product Clicked or Experiment Viewed.",
        userId="The user. It may be left out if there is an anonymousId.",
        anonymousId="A cookie or a device id.",
        messageId="Makes a retry count once.",
        timestamp="In ISO form. By default, when it is received.",
        properties=_object("Such as product_id, position, list_id, experiment_id and variation_id."),
        context=_object("What the SDK says of itself and the device."),
        writeKey="An API key, if there is no Authorization header.",
    ),
    "UbiDocument": _object(
        "A query or an event of User Behavior Insights.",
        query_id="Ties a search to its events.",
        client_id="The browser or the device.",
        user_id="The user, if known.",
        timestamp="In ISO form.",
        user_query="For a query: what was searched for.",
        query_response_hit_ids=_list("For a query: the items shown, from the top.", {"type": "string"}),
        query_attributes=_object("For a query: such as experiment, variant, and the teams of its hits."),
        action_name="For an event: such as click or impression.",
        event_attributes=_object("For an event: object.object_id and position.ordinal."),
    ),
}
EVENT_BATCH = _object(
    "A bad event is set aside, and never costs the others.",
    ("events",),
    events=_list(f"Up to {MOST_EVENTS:,}.", _named("Event")),
    source="The system that gave the events their ids.",
)
SEGMENT_MESSAGE = _named("SegmentMessage")
SEGMENT_BATCH = _object(
    "What Segment's SDKs send.", ("batch",), batch=_list("The messages.", SEGMENT_MESSAGE), sentAt="When it was sent."
)
UBI_DOCUMENTS = _list("Queries and events. A single one needs no list.", _named("UbiDocument"))

_WHEN = "2026-11-02T09:30:00Z"
_SEEN = {"timestamp": _WHEN, "user_id": "u17", "surface": "home", "request_id": "r1"}
_SHOWN = _SEEN | {"type": "impression", "experiment": "home-feed", "variant": "treatment", "items": ["i4", "i9"]}
_TRACKED = {"type": "track", "event": "Product Clicked", "userId": "u17", "timestamp": _WHEN}
_PRODUCT = {"properties": {"product_id": "i9", "position": 2}}
_SEARCH = {"query_id": "q1", "client_id": "u17", "timestamp": _WHEN}
_MAIL = {"to": ["product@example.com"], "sender": "pusula@example.com", "host": "smtp.example.com"}
# By the name of the route's function.
_EXAMPLES: dict[str, object] = {
    "apply_experiment": {
        "key": "home-feed",
        "start": "2026-11-02",
        "variants": [{"name": "control", "model": "item-knn"}, {"name": "treatment", "model": "two-tower"}],
        "surface": "home",
        "offline": {"truth": "october", "metric": "nDCG@10"},
        "online": {"metric": "ctr", "guardrails": ["saves_per_user"]},
    },
    "stop_experiment": {"reason": "The new model is too slow."},
    "resume_experiment": {"reason": "It was stopped by mistake."},
    "record_decision": {"action": "ship", "variant": "treatment", "reason": "More clicks, and no harm to saves."},
    "withdraw_decision": {"reason": "It was meant for another experiment."},
    "accept_tracking_gap": {"reason": "The treatment really was down that day."},
    "apply_metrics": {"metrics": {"revenue": {"type": "mean", "of": "value(order)", "cap": 99.9}}},
    "analyse_as_of": {"as_of": "2026-11-09"},
    "read_user_totals": {"as_of": "2026-11-09"},
    "explore_now": {"metrics": ["ctr"], "where": {"surface": "home"}, "by": "position"},
    "interleave_lists": {"control": ["a", "b", "c"], "treatment": ["a", "c", "f"], "k": 4, "seed": "request-17"},
    "replay_runs": {"runs": ["two-tower"], "surface": "home"},
    "assess_candidates": {"truth": "october", "production": "item-knn", "surface": "home"},
    "draw_pairs": {"truth": "october", "runs": ["item-knn", "two-tower"], "count": 100},
    "set_guide": {"truth": "october", "guideline": "Would this shopper open it?", "grade": ["No=0", "Yes=1"]},
    "ask_model": {
        "truth": "october",
        "runs": ["item-knn", "two-tower"],
        "url": "http://localhost:8080/v1",
        "model": "my-model",
        "dry_run": True,
    },
    "erase_user": {"user_id": "u17", "dry_run": True},
    "expire_events": {"days": 180, "dry_run": True},
    "post_events": {"events": [_SHOWN, _SEEN | {"type": "click", "item_id": "i9", "dwell_ms": 5200}]},
    "post_ubi": [
        _SEARCH | {"user_query": "red shoes", "query_response_hit_ids": ["i4", "i9"]},
        _SEARCH | {"action_name": "click", "event_attributes": {"object": {"object_id": "i9"}}},
    ],
    "segment_batch": {"batch": [_TRACKED | _PRODUCT | {"messageId": "m1"}], "sentAt": _WHEN},
    "segment_message": _TRACKED | _PRODUCT | {"messageId": "m2"},
    "segment_webhook": _TRACKED | _PRODUCT | {"messageId": "m3"},
    "run_job": {"subject": "home-feed"},
    "add_subscription": {"mail": _MAIL | {"login": "pusula@example.com", "password": "PASSWORD"}, "owner": "Search"},
    "change_subscription": {"name": "Search team", "owner": "Search", "alerts": False},
    "set_source": {
        "name": "warehouse",
        "url": "sqlite:///warehouse.db",
        "query": "SELECT timestamp, user_id, type, item_id FROM events",
        "cursor": "timestamp",
    },
    "upload_events": f"timestamp,user_id,type,item_id\n{_WHEN},u17,save,i9\n",
    "upload_ubi": json.dumps(_SEARCH | {"query_id": "q2", "user_query": "hat", "query_response_hit_ids": ["i4"]}),
    "upload_truth": "query_id,item_id,grade\nu17,i9,1\n",
    "upload_run": "query_id,item_id,rank\nu17,i4,1\nu17,i9,2\n",
    "upload_scores": "model,metric,value\ntwo-tower,AUC,0.81\n",
    "upload_outcomes": "user_id,variant,clicks,impressions\nu17,control,1,20\nu18,treatment,3,25\n",
    "upload_users": "user_id,plan\nu17,paid\n",
    "upload_items": "item_id,title\ni9,Red shoes\n",
    "upload_queries": "query_id,text\nq1,red shoes\n",
    "upload_labels": "query_id,item_id,grade\nu17,i4,0\n",
    "upload_history": "experiment,side,metric,lift,low,high\nspring,offline,nDCG@10,4%,,\nspring,online,ctr,2%,1%,3%\n",
}


def add_examples(app: FastAPI) -> None:
    """The document is still made only when it is first asked for."""
    made = app.openapi

    def completed() -> Schema:
        document = made()
        document["components"]["schemas"] |= _SHAPES
        for operation in (each for path in document["paths"].values() for each in path.values()):
            if body := operation.get("requestBody"):
                name = operation["summary"].lower().replace(" ", "_")
                for media, content in body["content"].items():
                    content["example"] = {"file": _EXAMPLES[name]} if media.startswith("multipart") else _EXAMPLES[name]
        return document

    app.openapi = completed  # type: ignore[method-assign]
