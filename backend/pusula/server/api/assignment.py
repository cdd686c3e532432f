"""Who gets which variant: asked for one user, or as rules for GrowthBook's SDKs."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from pusula.actions.access.roles import Permission
from pusula.data.store import experiments
from pusula.data.workspace import Workspace
from pusula.methods.definition import assignment
from pusula.methods.definition.lifecycle import Experiment
from pusula.server.access import MAY_READ, authorise
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter(tags=["assignment"])

_STREAM, _LOOK_SECONDS = "text/event-stream", 2
# A stream ends after this long, so a key that was revoked is asked for again.
_STREAM_SECONDS = 3600
_Id = Annotated[str | None, Query(max_length=1000, pattern=r"\S")]


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Rule(_Camel):
    key: str
    seed: str
    # The SDKs default to version 1, which is biased.
    hash_version: Literal[2] = 2
    hash_attribute: str = "id"
    coverage: float = 1
    weights: list[float]
    ranges: list[tuple[float, float]]
    variations: list[str]
    meta: list[dict[str, str]]


class Feature(_Camel):
    default_value: str
    rules: list[Rule]


class Features(BaseModel):
    features: dict[str, Feature]


@router.get("/api/v1/experiments/{key}/assignment", dependencies=[MAY_READ])
def get_assignment(key: str, home: Home, user_id: _Id = None, unit_id: _Id = None) -> assignment.Assignment:
    """A user's variant and model. An experiment with a unit needs `unit_id`, such as the account's id.

    It records nothing: send an exposure when the user meets the variant.
    """
    with home.database.read() as connection:
        return assignment.assign(experiments.get(connection, key), user_id, utc_now(), unit_id)


@router.get("/api/features/{client_key}", response_model=Features, responses={304: {"description": "Unchanged."}})
def get_features(client_key: str, request: Request, home: Home) -> Response:
    """A feature for each experiment that has started, whose value is the variant's name. Any key will do."""
    authorise(request, Permission.ASSIGN, client_key)
    body = _features(home).encode()
    tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    headers = {"ETag": tag, "Cache-Control": "no-cache", "x-sse-support": "enabled"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, media_type="application/json", headers=headers)


@router.get("/sub/{client_key}", response_class=StreamingResponse, responses={200: {"content": {_STREAM: {}}}})
async def follow_features(client_key: str, request: Request, home: Home) -> StreamingResponse:
    """The features as server-sent events, at once and after each change. It ends in time, and the SDK comes back."""
    await run_in_threadpool(authorise, request, Permission.ASSIGN, client_key)
    state = request.app.state

    async def latest() -> str:
        """All the streams share one reading of the database."""
        if time.monotonic() - state.features[0] >= _LOOK_SECONDS:
            state.features = time.monotonic(), await run_in_threadpool(_features, home)
        return str(state.features[1])

    async def events() -> AsyncIterator[str]:
        sent, ends = await run_in_threadpool(_features, home), time.monotonic() + _STREAM_SECONDS
        yield f"retry: 1000\nevent: features\ndata: {sent}\n\n"
        while time.monotonic() < ends and not state.is_stopping():
            await asyncio.sleep(_LOOK_SECONDS)
            # A comment keeps a proxy from closing a quiet connection.
            yield ":\n\n" if (body := await latest()) == sent else f"event: features\ndata: {(sent := body)}\n\n"

    return StreamingResponse(events(), media_type=_STREAM, headers={"X-Accel-Buffering": "no"})


def _features(home: Workspace) -> str:
    with home.database.read() as connection:
        every, now = experiments.every(connection), utc_now()
    live = (each for each in every if each.spec.start and each.has_started(now))
    return Features(features={each.spec.key: _feature(each, now) for each in live}).model_dump_json()


def _feature(experiment: Experiment, now: datetime) -> Feature:
    """After a ramp a variant may have several ranges. It is then listed once for each, under the same key."""
    key, ranges = experiment.spec.key, assignment.ranges_in_force(experiment, now)
    # An SDK runs no experiment that has one variation.
    ranges += [(1.0, 1.0, ranges[0][2])] if len(ranges) == 1 else []
    names = [name for _, _, name in ranges]
    rule = Rule(
        key=key,
        seed=key,
        hash_attribute=experiment.spec.unit if experiment.spec.has_units else "id",
        weights=[round(high - low, 15) for low, high, _ in ranges],
        ranges=[(low, high) for low, high, _ in ranges],
        variations=names,
        meta=[{"key": name} for name in names],
    )
    return Feature(default_value=assignment.fallback(experiment), rules=[rule] if ranges else [])
